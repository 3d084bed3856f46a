// A Lua state that runs the generator's own modules, gen/lua/*.lua. One thread uses it at a time.
#ifndef GEN_SCRIPT_H
#define GEN_SCRIPT_H

#include <jansson.h>
#include <lua.h>

#include "gen/config/assets.h"

// With the whole standard library. Close it with lua_close.
lua_State *script_open(const assets *sources);

// Gives any state a `require` that finds only our modules, and the module `host.native`.
void script_add_modules(lua_State *lua, const assets *sources);

// Calls require(module)[function] with the elements of `arguments`, which it releases.
// Returns the first result, or NULL with the Lua error's message.
json_t *script_call(lua_State *lua, const char *module, const char *function, json_t *arguments,
                    failure *why);

#endif
