// The launches that the runtime plans for Hopper's instances, which no simulator runs.
#include "gen/ops/attention/problem.h"
#include "gen/ops/gemm/problem.h"
#include "gen/ops/moe/problem.h"
#include "gen/set/kernel_set.h"
#include "tests/support/scratch.h"

static ts_step steps[TS_MAX_STEPS];

// Plans a line on the one specialised instance of a config entry, and returns the count of `steps`.
static int plan(const char *entry, const char *line) {
  put_file("c.lua", entry);
  assert_runs("tilesmith generate c.lua --arch sm_90 -o set");
  failure why;
  kernel_set *files = kernel_set_open("set", &why);
  assert_non_null(files);
  const ts_set *set = kernel_set_registry(files);
  const ts_instance *instance = set->instances;
  while (instance->general)
    ++instance;
  problem_list list = {0};
  assert_true(problem_list_add_line(&list, line, set, &why));
  const gemm_call_plan *product = problem_gemm_call(list.items[0]);
  const moe_call_plan *layer = problem_moe_call(list.items[0]);
  const ts_moe_args layer_args = layer ? plan_moe_args(layer, TS_MOE_LAYER) : (ts_moe_args){0};
  const attention_plan *attention = problem_attention_plan(list.items[0]);
  const ts_operator *op = &ts_gemm_operator;
  const void *checked, *call;
  if (attention)
    op = &ts_attention_operator, checked = &attention->checked, call = &attention->args;
  else if (layer)
    op = &ts_moe_operator, checked = &layer->checked, call = &layer_args;
  else
    checked = &product->checked, call = &product->args;
  const ts_machine machine = ts_machine_of(set->targets, 132);
  assert_null(op->refusal(instance, checked));
  const ts_estimate estimate = op->cost(instance, checked, &machine, 1);
  const int count = op->steps(instance, checked, &machine, &estimate, call, steps);
  problem_list_free(&list);
  kernel_set_close(files);
  return count;
}

#define ENTRY(op, keys) op " { arch = 'sm_90', pipeline = 'producer', " keys " }"

TEST(a_persistent_grid_keeps_in_step_where_that_adds_no_round) {
  static const struct {
    const char *line;
    unsigned blocks;
  } cases[] = {{"gemm m=4096 n=4096 k=64", 128}, // 512 tiles
               {"gemm m=3712 n=4096 k=64", 128}, // 464: 116 would do
               {"gemm m=4224 n=4096 k=64", 132}, // 528 need them all
               {"gemm m=384 n=256 k=64", 3}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    assert_int_equal(plan(ENTRY("gemm", "tile = { 128, 256, 64 }"), cases[i].line), 1);
    assert_int_equal(steps[0].blocks, cases[i].blocks);
  }
  plan(ENTRY("gemm", "tile = { 128, 256, 64 }, cluster = { 2, 1 }"), "gemm m=4096 n=4096 k=64");
  assert_int_equal(steps[0].blocks, 128);
}

TEST(attention_blocks_take_many_tiles_unless_the_lengths_differ) {
  static const struct {
    const char *line;
    unsigned blocks;
  } cases[] = {
      {"attention batch=2 heads=100 q_len=256 kv_len=256 dim=128", 132},
      {"attention heads=200 q_len=256 kv_len=256 dim=128 cache=padded", 132},
      {"attention heads=100 q_len=256,3 kv_len=256,3 dim=128", 400 + 33}, // and spare tokens
      {"attention heads=3 q_len=256 kv_len=256 dim=128", 6}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    assert_int_equal(plan(ENTRY("attention", "dim = 128"), cases[i].line), 1);
    assert_int_equal(steps[0].blocks, cases[i].blocks);
  }
}

TEST(one_box_holds_gate_and_up) {
  plan(ENTRY("flatmm", "tile = { 32, 64, 64 }, gated = 'silu'"),
       "flatmm m=8 n=72 k=256 gated=silu");
  const ts_tensor_map_spec *weights = &steps[0].maps[1];
  assert_int_equal(weights->axes, 5);
  assert_memory_equal(weights->sizes, ((uint64_t[]){64, 5, 2, 32, 1}), sizeof weights->sizes);
  assert_memory_equal(weights->strides, ((uint64_t[]){8192, 40960, 256}), 3 * sizeof(uint64_t));
  assert_memory_equal(weights->box, ((uint32_t[]){64, 4, 2, 8, 1}), sizeof weights->box);
}

TEST(one_token_is_not_sorted) {
  const char *entry = ENTRY("moe", "tile = { 16, 32, 64 }");
  assert_int_equal(plan(entry, "moe tokens=2 hidden=64 inter=64 experts=8 topk=3"), 4);
  assert_int_equal(steps[0].entry, TS_ENTRY_SORT);
  assert_int_equal(plan(entry, "moe tokens=1 hidden=64 inter=64 experts=8 topk=3"), 3);
  assert_int_equal(steps[0].entry, TS_ENTRY_MAIN);
  assert_false(steps[0].starts_early);
  assert_int_equal(steps[0].args.moe.product.m, 3 * 16);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(a_persistent_grid_keeps_in_step_where_that_adds_no_round),
      in_scratch(attention_blocks_take_many_tiles_unless_the_lengths_differ),
      in_scratch(one_box_holds_gate_and_up),
      in_scratch(one_token_is_not_sorted),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
