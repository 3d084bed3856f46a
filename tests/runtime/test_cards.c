// What differs between AMD's cards and partitions.
#include <lauxlib.h>
#include <lualib.h>

#include "runtime/core/machine.h"
#include "tests/support/scratch.h"

TEST(compute_units_tell_the_xcds_and_the_share_of_memory) {
  static const struct {
    const char *arch;
    int64_t units, xcds;
    double memory, cache;
  } cases[] = {{"gfx942", 304, 8, 8, 8}, {"gfx942", 152, 4, 4, 4}, {"gfx942", 38, 1, 1, 1},
               {"gfx942", 228, 6, 8, 6}, {"gfx942", 80, 4, 8, 4},  {"gfx942", 300, 8, 8, 8},
               {"gfx950", 256, 8, 8, 8}, {"gfx950", 64, 2, 2, 2},  {"gfx90a", 104, 1, 8, 8}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    const ts_target target = {.arch = cases[i].arch, .memory_gbps = 8, .cache_gbps = 8};
    const ts_machine machine = ts_machine_of(&target, cases[i].units);
    assert_int_equal(machine.xcds, cases[i].xcds);
    assert_true(machine.memory_gbps == cases[i].memory && machine.cache_gbps == cases[i].cache);
  }
}

TEST(the_xcd_order_has_each_tile_once_on_every_card) {
  put_file("c.lua", "gemm { arch = 'gfx942', tile = { 32, 32, 32 }, order = 'xcd' }");
  assert_runs("tilesmith build c.lua -o set && for units in 228 80 38; do "
              "TILESMITH_SIM_CUS=$units tilesmith verify set --simulate --only '*_xcd' "
              "'gemm m=150 n=160 k=32' 'gemm m=32 n=96 k=32' || exit; done");
}

// Three blocks of 54,000 bytes would fit in 160 KiB, were each not rounded up to 55,040.
TEST(gfx950_allots_lds_in_granules) {
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  if (luaL_dostring(lua,
                    "package.path = 'gen/lua/?.lua'; local targets = require 'hardware.targets'\n"
                    "return targets.blocks_in_lds(targets.named.gfx950, 53760),"
                    "  targets.blocks_in_lds(targets.named.gfx950, 54000)"))
    fail_msg("%s", lua_tostring(lua, -1));
  assert_int_equal(lua_tointeger(lua, -2), 3);
  assert_int_equal(lua_tointeger(lua, -1), 2);
  lua_close(lua);
}

TEST(float_atomics_are_used_only_where_they_reach_fine_grained_memory) {
  put_file("c.lua", "gemm { arch = each { 'gfx90a', 'gfx942', 'gfx1100', 'gfx1201' }, out = 'f32',"
                    "  tile = { 64, 64, 64 } }");
  assert_prints("gfx1201\ngfx942\n",
                "tilesmith build c.lua -o set >&2 && cd set && for arch in gfx*; do "
                "if llvm-objdump-22 -d $arch/*.hsaco >listing && grep -q atomic_add_f32 listing; "
                "then echo $arch; fi; "
                "done");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(compute_units_tell_the_xcds_and_the_share_of_memory),
      in_scratch(the_xcd_order_has_each_tile_once_on_every_card),
      cmocka_unit_test(gfx950_allots_lds_in_granules),
      in_scratch(float_atomics_are_used_only_where_they_reach_fine_grained_memory)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
