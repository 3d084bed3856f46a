#include "gen/config/script_text.h"

#include <lauxlib.h>
#include <stdbool.h>

#include "gen/base/memory.h"

static void append_string(lua_State *lua, int index, buffer *text) {
  size_t size = 0;
  const char *string = luaL_checklstring(lua, index, &size);
  buffer_append(text, string, size);
}

static void append_integer(lua_Integer value, buffer *text) {
  char digits[24], *const end = digits + sizeof digits, *first = end;
  lua_Unsigned left = value < 0 ? -(lua_Unsigned)value : (lua_Unsigned)value;
  do {
    *--first = (char)('0' + left % 10);
  } while (left /= 10);
  if (value < 0) *--first = '-';
  buffer_append(text, first, (size_t)(end - first));
}

static int refuse_value(lua_State *lua, int index) {
  const bool is_object = lua_istable(lua, index) || lua_isfunction(lua, index);
  return luaL_error(lua, "${%s} is %s%s, not a string or a whole number",
                    lua_tostring(lua, index + 1), is_object ? "a " : "",
                    is_object ? luaL_typename(lua, index) : luaL_tolstring(lua, index, NULL));
}

static int add_line(lua_State *lua) {
  buffer *text = lua_touserdata(lua, lua_upvalueindex(1));
  append_string(lua, 1, text);
  for (int value = 2, count = lua_gettop(lua); value < count; value += 3) {
    if (lua_type(lua, value) == LUA_TSTRING) {
      append_string(lua, value, text);
    } else {
      int is_whole = 0;
      const lua_Integer whole = lua_tointegerx(lua, value, &is_whole);
      if (!is_whole) return refuse_value(lua, value);
      append_integer(whole, text);
    }
    append_string(lua, value + 2, text);
  }
  buffer_append(text, "\n", 1);
  return 0;
}

static int take_text(lua_State *lua) {
  buffer *text = lua_touserdata(lua, lua_upvalueindex(1));
  lua_pushlstring(lua, text->data, text->size);
  buffer_free(text);
  return 1;
}

static int collect_text(lua_State *lua) {
  buffer_free(lua_touserdata(lua, 1));
  return 0;
}

int script_text_new(lua_State *lua) {
  *(buffer *)lua_newuserdatauv(lua, sizeof(buffer), 0) = (buffer){0};
  if (luaL_newmetatable(lua, "text")) {
    lua_pushcfunction(lua, collect_text);
    lua_setfield(lua, -2, "__gc");
  }
  lua_setmetatable(lua, -2);
  lua_pushvalue(lua, -1);
  lua_pushcclosure(lua, add_line, 1);
  lua_insert(lua, -2);
  lua_pushcclosure(lua, take_text, 1);
  return 2;
}
