#include "gen/config/script.h"

#include <fnmatch.h>
#include <lauxlib.h>
#include <lualib.h>

#include "gen/base/memory.h"
#include "gen/base/spelling.h"
#include "gen/config/lua_json.h"
#include "gen/config/script_text.h"

enum { COLLECT_AT_PERCENT = 800 };

static const embedded_file *find_asset(lua_State *lua, const char *path) {
  return assets_find(lua_touserdata(lua, lua_upvalueindex(1)), path);
}

// native.asset(path) -> text | nil
static int native_asset(lua_State *lua) {
  const embedded_file *file = find_asset(lua, luaL_checkstring(lua, 1));
  if (file) lua_pushlstring(lua, file->text, file->size);
  return file != NULL;
}

// native.assets(pattern) -> paths
static int native_assets(lua_State *lua) {
  const assets *all = lua_touserdata(lua, lua_upvalueindex(1));
  const char *pattern = luaL_checkstring(lua, 1);
  lua_newtable(lua);
  for (size_t i = 0; i < all->count; ++i) {
    if (fnmatch(pattern, all->files[i].path, FNM_PATHNAME)) continue;
    lua_pushstring(lua, all->files[i].path);
    lua_rawseti(lua, -2, (lua_Integer)lua_rawlen(lua, -2) + 1);
  }
  return 1;
}

// native.nearest(word, candidates) -> candidate | nil
static int native_nearest(lua_State *lua) {
  const char *word = luaL_checkstring(lua, 1);
  luaL_checktype(lua, 2, LUA_TTABLE);
  size_t count = lua_rawlen(lua, 2);
  const char **candidates = (const char **)lua_newuserdatauv(lua, count * sizeof(char *), 0);
  for (size_t i = 0; i < count; ++i) {
    luaL_argexpected(lua, lua_rawgeti(lua, 2, (lua_Integer)i + 1) == LUA_TSTRING, 2, "strings");
    candidates[i] = lua_tostring(lua, -1); // the table keeps it alive
    lua_pop(lua, 1);
  }
  lua_pushstring(lua, nearest_spelling(word, candidates, count));
  return 1;
}

static int require_module(lua_State *lua) {
  const char *name = luaL_checkstring(lua, 1);
  luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  int loaded = lua_gettop(lua);
  if (lua_getfield(lua, loaded, name) != LUA_TNIL) return 1;
  const char *path = luaL_gsub(lua, name, ".", "/");
  const char *chunk = lua_pushfstring(lua, "@gen/lua/%s.lua", path);
  if (!find_asset(lua, chunk + 1)) chunk = lua_pushfstring(lua, "@gen/ops/%s.lua", path);
  const embedded_file *file = find_asset(lua, chunk + 1);
  if (!file) return luaL_error(lua, "no module '%s' in gen/lua/ or gen/ops/", name);
  if (luaL_loadbufferx(lua, file->text, file->size, chunk, "t")) return lua_error(lua);
  lua_call(lua, 0, 1);
  lua_pushvalue(lua, -1);
  lua_setfield(lua, loaded, name);
  return 1;
}

// Outside a protected call we only push values, so the cause is a lack of memory.
static int panic(lua_State *lua) {
  (void)lua;
  exit_out_of_memory();
}

void script_add_modules(lua_State *lua, const assets *sources) {
  static const luaL_Reg native[] = {{"asset", native_asset},
                                    {"assets", native_assets},
                                    {"nearest", native_nearest},
                                    {"text", script_text_new},
                                    {0}};
  lua_atpanic(lua, panic);
  lua_pushlightuserdata(lua, (void *)sources);
  lua_pushcclosure(lua, require_module, 1);
  lua_setglobal(lua, "require");
  luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  luaL_getsubtable(lua, -1, "host.native");
  lua_pushlightuserdata(lua, (void *)sources);
  luaL_setfuncs(lua, native, 1);
  lua_pop(lua, 2);
}

lua_State *script_open(const assets *sources) {
  lua_State *lua = allocated(luaL_newstate());
  // Plans are garbage at once and little else is alive, so collecting often only costs time.
  lua_gc(lua, LUA_GCINC, COLLECT_AT_PERCENT, 0, 0);
  luaL_openlibs(lua);
  script_add_modules(lua, sources);
  return lua;
}

typedef struct call {
  const char *module, *function;
  const json_t *arguments;
} call;

static int protected_call(lua_State *lua) {
  const call *wanted = lua_touserdata(lua, 1);
  lua_getglobal(lua, "require");
  lua_pushstring(lua, wanted->module);
  lua_call(lua, 1, 1);
  lua_getfield(lua, -1, wanted->function);
  size_t count = json_array_size(wanted->arguments);
  for (size_t i = 0; i < count; ++i)
    push_json(lua, json_array_get(wanted->arguments, i));
  lua_call(lua, (int)count, 1);
  return 1;
}

json_t *script_call(lua_State *lua, const char *module, const char *function, json_t *arguments,
                    failure *why) {
  call wanted = {module, function, allocated(arguments)};
  json_t *result = NULL;
  lua_pushcfunction(lua, protected_call);
  lua_pushlightuserdata(lua, &wanted);
  if (lua_pcall(lua, 1, 1, 0) == LUA_OK)
    result = top_as_json(lua, why);
  else
    fail_with(why, EXIT_BAD_INPUT, "%s",
              lua_isstring(lua, -1) ? lua_tostring(lua, -1) : "a Lua error without a message");
  lua_pop(lua, 1);
  json_decref(arguments);
  return result;
}
