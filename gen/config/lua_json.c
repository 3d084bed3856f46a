#include "gen/config/lua_json.h"

#include <lauxlib.h>
#include <math.h>

#include "gen/base/memory.h"

enum { MAX_DEPTH = 200, SLOTS_PER_LEVEL = 4 };

void push_json(lua_State *lua, const json_t *value) {
  luaL_checkstack(lua, SLOTS_PER_LEVEL, NULL);
  if (json_is_object(value)) {
    const char *key;
    json_t *member;
    lua_createtable(lua, 0, (int)json_object_size(value));
    json_object_foreach((json_t *)value, key, member) {
      push_json(lua, member);
      lua_setfield(lua, -2, key);
    }
  } else if (json_is_array(value)) {
    lua_createtable(lua, (int)json_array_size(value), 0);
    for (size_t i = 0; i < json_array_size(value); ++i) {
      push_json(lua, json_array_get(value, i));
      lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
  } else if (json_is_string(value)) {
    lua_pushlstring(lua, json_string_value(value), json_string_length(value));
  } else if (json_is_integer(value)) {
    lua_pushinteger(lua, json_integer_value(value));
  } else if (json_is_real(value)) {
    lua_pushnumber(lua, json_real_value(value));
  } else if (json_is_boolean(value)) {
    lua_pushboolean(lua, json_is_true(value));
  } else {
    lua_pushnil(lua);
  }
}

static json_t *convert(lua_State *lua, int depth, failure *why);

static bool is_sequence(lua_State *lua) {
  lua_Integer length = (lua_Integer)lua_rawlen(lua, -1), keys = 0;
  for (lua_pushnil(lua); lua_next(lua, -2); ++keys) {
    lua_pop(lua, 1);
    if (!lua_isinteger(lua, -1) || lua_tointeger(lua, -1) < 1 || lua_tointeger(lua, -1) > length) {
      lua_pop(lua, 1);
      return false;
    }
  }
  return keys == length;
}

static bool fill_array(lua_State *lua, json_t *array, int depth, failure *why) {
  lua_Integer length = (lua_Integer)lua_rawlen(lua, -1);
  for (lua_Integer i = 1; i <= length; ++i) {
    lua_rawgeti(lua, -1, i);
    json_t *item = convert(lua, depth, why);
    lua_pop(lua, 1);
    if (!item) return false;
    if (json_array_append_new(array, item)) exit_out_of_memory();
  }
  return true;
}

static bool fill_object(lua_State *lua, json_t *object, int depth, failure *why) {
  for (lua_pushnil(lua); lua_next(lua, -2);) {
    json_t *member = NULL;
    if (lua_isstring(lua, -2))
      member = convert(lua, depth, why);
    else
      fail_with(why, EXIT_BAD_INPUT, "a %s as a key is not data", luaL_typename(lua, -2));
    if (!member) {
      lua_pop(lua, 2);
      return false;
    }
    lua_copy(lua, -2, -1); // lua_tostring changes a number in place, which lua_next forbids
    if (json_object_set_new_nocheck(object, lua_tostring(lua, -1), member)) exit_out_of_memory();
    lua_pop(lua, 1);
  }
  return true;
}

static json_t *convert_table(lua_State *lua, int depth, failure *why) {
  if (depth > MAX_DEPTH || !lua_checkstack(lua, SLOTS_PER_LEVEL)) {
    fail_with(why, EXIT_BAD_INPUT, "a table that contains itself is not data");
    return NULL;
  }
  bool sequence = is_sequence(lua);
  json_t *value = allocated(sequence ? json_array() : json_object());
  if ((sequence ? fill_array : fill_object)(lua, value, depth + 1, why)) return value;
  json_decref(value);
  return NULL;
}

static json_t *convert(lua_State *lua, int depth, failure *why) {
  switch (lua_type(lua, -1)) {
  case LUA_TNIL:
    return json_null();
  case LUA_TBOOLEAN:
    return json_boolean(lua_toboolean(lua, -1));
  case LUA_TTABLE:
    return convert_table(lua, depth, why);
  case LUA_TSTRING: {
    size_t size = 0;
    const char *text = lua_tolstring(lua, -1, &size);
    return allocated(json_stringn_nocheck(text, size));
  }
  case LUA_TNUMBER: {
    int is_whole = 0;
    lua_Integer whole = lua_tointegerx(lua, -1, &is_whole);
    if (is_whole) return allocated(json_integer(whole));
    if (isfinite(lua_tonumber(lua, -1))) return allocated(json_real(lua_tonumber(lua, -1)));
    fail_with(why, EXIT_BAD_INPUT, "a number that is not finite is not data");
    return NULL;
  }
  default:
    fail_with(why, EXIT_BAD_INPUT, "a %s is not data", luaL_typename(lua, -1));
    return NULL;
  }
}

json_t *top_as_json(lua_State *lua, failure *why) {
  return convert(lua, 0, why);
}

const char *text_member(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

size_t size_member(const json_t *object, const char *key) {
  return (size_t)json_integer_value(json_object_get(object, key));
}

static int append_json(const char *data, size_t size, void *to) {
  buffer_append(to, data, size);
  return 0;
}

char *canonical_json(const json_t *value) {
  buffer text = {0};
  if (json_dump_callback(value, append_json, &text,
                         JSON_SORT_KEYS | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)))
    buffer_free(&text);
  return text.data;
}
