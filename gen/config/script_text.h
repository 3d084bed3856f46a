// The text that a template renders. It is gathered in C, since Lua would make a string of each
// number and each line.
#ifndef GEN_SCRIPT_TEXT_H
#define GEN_SCRIPT_TEXT_H

#include <lua.h>

// native.text, as gen/lua/host/native.lua declares it.
int script_text_new(lua_State *lua);

#endif
