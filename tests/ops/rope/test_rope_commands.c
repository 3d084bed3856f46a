// rope through the commands, and in a whole layer.
#include "tests/support/scratch.h"

#define SELECT "tilesmith select set "
#define ROPE SELECT "rope tokens=2 heads=4 "

TEST(the_layers_lines_pass_on_both_sizes_of_wave) {
  assert_runs("grep ^ro $ROOT/tests/problems/layer.txt >p.txt");
  put_file("c.lua", "include 'rope' include 'route'");
  assert_runs(
      "tilesmith build c.lua --arch gfx950,gfx1201 --for p.txt --only '*_[de][0-9]*' -o set");
  assert_runs("tilesmith verify set --for p.txt --simulate");
  assert_contains(shell_output(), "8 passed, 0 failed");
}

TEST(a_line_is_canonical_or_names_its_mistake) {
  put_file("c.lua", "rope { dim = 64, bundle = each { 1, 4 } }");
  assert_runs("tilesmith generate c.lua --arch gfx942 -o set");
  assert_runs(ROPE "dim=64 kv_heads=4 v_dim=64 rotary=64 kv=bf16 table_type=f32 --json");
  assert_contains(shell_output(), "\"rope tokens=2 heads=4 dim=64 dtype=bf16\"");
  assert_contains(shell_output(), "\"instance\": \"rope_bf16_d64_b1\"");
  assert_runs(ROPE "dim=80 rotary=20");
  assert_contains(shell_output(), "rope_bf16_general");
  assert_contains(shell_output(), "aligned = false");
  static const char *const refusals[][2] = {
      {"rotary (7) must be even", "dim=64 rotary=7"},
      {"at most dim (64)", "dim=64 rotary=66"},
      {"needs a dim in multiples of 16, not 24", "dim=24 kv=fp8 kv_layout=chunked"},
      {"the caches are f16, but must be bf16", "dim=64 kv=f16"},
      {"table_type is f16", "dim=64 table_type=f16"},
      {"epsilon needs qk_norm=1", "dim=64 epsilon=1"},
      {"page needs a cache", "dim=64 cache=none page=4"},
      {"rope needs cos_sin, a cache or qk_norm", "dim=64 cache=none rotary=0"},
      {"overflow", "dim=576 kv_heads=65536 page=1000000000 gap=1000000"},
  };
  for (size_t i = 0; i < sizeof refusals / sizeof *refusals; ++i)
    assert_refused(refusals[i][0], ROPE "%s", refusals[i][1]);
  assert_refused("above the limit of 2^26", SELECT "rope tokens=1000000 heads=64 dim=64");
}

#define KERNEL "gfx942/rope*.hip"

TEST(verify_finds_each_planted_mistake) {
  static const char *const mistakes[][2] = {
      {KERNEL, "s/ + a.epsilon//"},
      {KERNEL, "s/rotate<2, 1>/rotate<1, VECTOR>/"},
      {KERNEL, "s/(first + h) \\* a.scale_stride/0/"},
      {KERNEL, "s/slot < (unsigned long long)a.slot_count/(unsigned)slot < 1u << 31/"},
      // A skipped token is written to the first slot.
      {KERNEL, "s/index_of(a.slots, a.slot_bytes, token)/ts_greatest(&, 0ll)/"},
  };
  assert_verify_finds("rope { dim = 32, kv = 'fp8' }", "*_d32_*", mistakes,
                      sizeof mistakes / sizeof *mistakes);
}

TEST(tune_predict_and_inspect_take_both_operators) {
  put_file("c.lua", "rope { dim = 32, bundle = each { 1, 2 } } route { held = each { 4, 8 } }");
  put_file("p.txt", "rope tokens=9 heads=3 dim=32 page=4 slots=i64 in_place=1\n"
                    "route tokens=9 experts=64 topk=3 bias=1\n");
  assert_runs("tilesmith build c.lua --arch gfx942 -o set && " ON_MOCK
              "tilesmith tune set --for p.txt -o table.txt");
  assert_runs("tilesmith predict set --for p.txt && tilesmith inspect set rope_bf16_d32_b2");
  assert_runs("tilesmith generate c.lua --arch gfx942 --tuning table.txt -o set");
  assert_prints("2\n", SELECT "--json --for p.txt | grep -c '\"measured\"'");
}

TEST(the_example_runs_a_layer_and_notices_a_wrong_one) {
#ifdef __SANITIZE_ADDRESS__
  skip(); // a plain program cannot load the sanitized simulator
#endif
#define COMPILE_AND_RUN                                                                            \
  "cc main.c reference.c -Iset/runtime -Lset -ltilesmith -Wl,-rpath,$PWD/set -lm -o layer && "     \
  "TILESMITH_HIP_LIBRARY=$ROOT/" BUILD_DIR "/libtilesmith-sim.so ./layer"
  assert_runs("cp $ROOT/examples/decoder_layer/* . && "
              "tilesmith build full --arch gfx942 --for problems.txt --only '*_general*' -o set");
  assert_runs(COMPILE_AND_RUN);
  assert_contains(shell_output(), ": right\n");
  assert_status(
      1, "sed -i 's/positions\\[i\\] = position/positions[i] = i/' main.c && " COMPILE_AND_RUN);
  assert_contains(shell_output(), ": wrong\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(the_layers_lines_pass_on_both_sizes_of_wave),
      in_scratch(a_line_is_canonical_or_names_its_mistake),
      in_scratch(verify_finds_each_planted_mistake),
      in_scratch(tune_predict_and_inspect_take_both_operators),
      in_scratch(the_example_runs_a_layer_and_notices_a_wrong_one),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
