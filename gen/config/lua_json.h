// Plain data crosses between C and Lua as JSON values.
#ifndef GEN_LUA_JSON_H
#define GEN_LUA_JSON_H

#include <jansson.h>
#include <lua.h>

#include "gen/base/failure.h"

void push_json(lua_State *lua, const json_t *value);

// Converts the value on top of the stack. Sequences and empty tables become arrays, and whole
// floats integers. Fails on functions, cycles and numbers that are not finite.
json_t *top_as_json(lua_State *lua, failure *why);

// A member of an object that our own code built: "" or 0 if it is missing.
const char *text_member(const json_t *object, const char *key);
size_t size_member(const json_t *object, const char *key);

// On one line with sorted keys, so that equal values give equal text. The caller frees it.
// NULL if a string in it is not UTF-8.
char *canonical_json(const json_t *value);

#endif
