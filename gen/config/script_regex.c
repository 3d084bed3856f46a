#include "gen/config/script_regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#define PCRE2_STATIC
#include <lauxlib.h>
#include <pcre2.h>

enum { MAX_STEPS = 1000000, MAX_HEAP_KIB = 16 << 10 };

// Lua holds all of PCRE2's memory, so the sandbox's limit counts it. It is freed with the state.
static void *allocate_in_lua(size_t size, void *lua) {
  void *block = lua_newuserdatauv(lua, size, 0);
  lua_rawsetp(lua, LUA_REGISTRYINDEX, block);
  return block;
}

static void free_in_lua(void *block, void *lua) {
  lua_pushnil(lua);
  lua_rawsetp(lua, LUA_REGISTRYINDEX, block);
}

// What all of a state's expressions share.
typedef struct matcher {
  pcre2_compile_context *compiling;
  pcre2_match_context *limits;
  pcre2_match_data *match;
} matcher;

static const matcher *matcher_of(lua_State *lua) {
  if (lua_getfield(lua, LUA_REGISTRYINDEX, "matcher") == LUA_TNIL) {
    pcre2_general_context *memory = pcre2_general_context_create(allocate_in_lua, free_in_lua, lua);
    matcher *made = lua_newuserdatauv(lua, sizeof *made, 0);
    *made = (matcher){pcre2_compile_context_create(memory), pcre2_match_context_create(memory),
                      pcre2_match_data_create(1, memory)};
    pcre2_set_match_limit(made->limits, MAX_STEPS);
    pcre2_set_heap_limit(made->limits, MAX_HEAP_KIB);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, LUA_REGISTRYINDEX, "matcher");
  }
  return lua_touserdata(lua, -1);
}

static int matches(lua_State *lua) {
  size_t size = 0;
  const char *subject = luaL_checklstring(lua, 1, &size);
  const matcher *shared = lua_touserdata(lua, lua_upvalueindex(1));
  const int result = pcre2_match(lua_touserdata(lua, lua_upvalueindex(2)), (PCRE2_SPTR)subject,
                                 size, 0, 0, shared->match, shared->limits);
  lua_pushboolean(lua, result >= 0);
  return result >= 0 || result == PCRE2_ERROR_NOMATCH;
}

int script_regex_new(lua_State *lua) {
  size_t size = 0, offset = 0;
  const char *pattern = luaL_checklstring(lua, 1, &size);
  const matcher *shared = matcher_of(lua);
  int error = 0;
  pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, size, PCRE2_ANCHORED | PCRE2_CASELESS,
                                   &error, &offset, shared->compiling);
  if (code) {
    lua_pushlightuserdata(lua, code);
    lua_pushcclosure(lua, matches, 2);
    return 1;
  }
  PCRE2_UCHAR message[256] = "";
  (void)pcre2_get_error_message(error, message, sizeof message);
  lua_pushnil(lua);
  lua_pushstring(lua, (const char *)message);
  return 2;
}
