// The generator's matrix atoms against the output of AMD's calculator, where that is at hand.
#include <lauxlib.h>
#include <lualib.h>
#include <unistd.h>

#include "tests/support/unit.h"

static const char TABLES[] = "../shared/layouts";

TEST(atoms_follow_amds_tables) {
  if (access(TABLES, R_OK) != 0) skip();
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  assert_int_equal(luaL_loadfile(lua, "tests/atoms_against_tables.lua"), LUA_OK);
  lua_pushstring(lua, TABLES);
  if (lua_pcall(lua, 1, 1, 0) != LUA_OK) fail_msg("%s", lua_tostring(lua, -1));
  assert_int_equal(lua_tointeger(lua, -1), 18);
  lua_close(lua);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(atoms_follow_amds_tables)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
