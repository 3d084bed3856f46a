// Perl-compatible regular expressions for Lua. Quantisers write theirs for Python's, which are
// nearly the same.
#ifndef GEN_SCRIPT_REGEX_H
#define GEN_SCRIPT_REGEX_H

#include <lua.h>

// native.regex, as gen/lua/host/native.lua declares it.
int script_regex_new(lua_State *lua);

#endif
