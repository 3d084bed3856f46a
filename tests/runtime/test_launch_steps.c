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
  const char *refusal = op->refusal(instance, checked);
  if (refusal) fail_msg("%s", refusal);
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

TEST(a_few_tokens_are_not_sorted) {
  const char *entry = ENTRY("moe", "tile = { 16, 32, 64 }");
  assert_int_equal(plan(entry, "moe tokens=3 hidden=64 inter=64 experts=8 topk=3"), 4);
  assert_int_equal(steps[0].entry, TS_ENTRY_SORT);
  // Two tokens would often read the same large expert.
  plan(entry, "moe tokens=2 hidden=4096 inter=4096 experts=8 topk=3");
  assert_int_equal(steps[0].entry, TS_ENTRY_SORT);
  assert_int_equal(plan(entry, "moe tokens=2 hidden=64 inter=64 experts=8 topk=3"), 3);
  assert_int_equal(steps[0].args.moe.product.m, 2 * 3 * 16);
  assert_int_equal(plan(entry, "moe tokens=1 hidden=64 inter=64 experts=8 topk=3"), 3);
  assert_int_equal(steps[0].entry, TS_ENTRY_MAIN);
  assert_false(steps[0].starts_early);
  assert_int_equal(steps[0].args.moe.product.m, 3 * 16);
}

static const ts_gemm_kernel_args *const product_args = &steps[0].args.gemm;

TEST(tiles_share_the_rows_evenly_and_fill_their_round) {
  const char *entry = ENTRY("gemm", "tile = { 160, 128, 64 }, swap_ab = true, heights = { 96, 8 }");
  static const struct {
    const char *line;
    unsigned height, down;
  } cases[] = {{"gemm m=520 n=4224 k=64", 136, 4}, // 33 columns of tiles
               {"gemm m=520 n=3328 k=64", 104, 5}, // 26 leave room for a fifth row
               {"gemm m=160 n=16896 k=64", 160, 1},
               {"gemm m=5 n=128 k=64", 8, 1}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    assert_int_equal(plan(entry, cases[i].line), 1);
    assert_int_equal(product_args->height, cases[i].height);
    assert_int_equal(product_args->tiles_m, cases[i].down);
  }
}

TEST(stream_k_cuts_only_the_last_round) {
  const char *entry = ENTRY("gemm", "tile = { 128, 256, 64 }, stream_k = true");
  assert_int_equal(plan(entry, "gemm m=1280 n=4096 k=8192 split_k=4"), 1); // 160 tiles
  assert_int_equal(product_args->joining, TS_JOIN_STREAM);
  assert_int_equal(product_args->whole_tiles, 132);
  assert_int_equal(product_args->work_items, 132 + 28 * 4);
  assert_int_equal(product_args->first_tail, product_args->work_items);

  assert_int_equal(plan(entry, "gemm m=768 n=4096 k=8192 split_k=2"), 1); // 96 leave 36 spare
  assert_int_equal(product_args->first_tail, 96);
  assert_int_equal(steps[0].blocks, 132);

  assert_int_equal(plan(entry, "gemm m=128 n=256 k=65536 split_k=64"), 2);
  assert_int_equal(steps[1].entry, TS_ENTRY_FINISH);
}

TEST(a_cluster_joins_slices_only_if_all_clusters_run_at_once) {
  const char *entry = ENTRY("gemm", "tile = { 64, 64, 64 }, cluster_k = true");
  assert_int_equal(plan(entry, "gemm m=8 n=1920 k=4096 split_k=4"), 1);
  assert_int_equal(steps[0].cluster, 4);
  assert_int_equal(steps[0].blocks, 120);
  assert_int_equal(plan(entry, "gemm m=8 n=1984 k=4096 split_k=4"), 2);
  assert_int_equal(steps[0].cluster, 0);
}

TEST(quantising_needs_no_launch_of_its_own) {
  const char *entry = ENTRY("moe", "tile = { 128, 128, 128 }, dtype = 'fp8', scale = 'block'");
#define LAYER "moe tokens=16 hidden=256 inter=256 experts=8 topk=2 dtype=e4m3 scale=block"
  assert_int_equal(plan(entry, LAYER), 4); // sort, both products and the sum
  assert_int_equal(plan(entry, LAYER " split_k=2"), 6);
  assert_int_equal(steps[3].entry, TS_ENTRY_QUANTISE);
}

TEST(the_epilogue_of_zero_follows_the_quantiser) {
  assert_int_equal(plan(ENTRY("gemm", "dtype = 'fp8', scale = 'row', out = 'f32'"),
                        "gemm m=64 n=64 k=512 dtype=e4m3 scale=row x_type=bf16 out=f32 split_k=2 "
                        "reduce=atomic"),
                   3);
  assert_int_equal(steps[0].entry, TS_ENTRY_QUANTISE);
  assert_int_equal(steps[1].entry, TS_ENTRY_FINISH);
  assert_false(steps[1].starts_early);
}

TEST(presorted_rows_are_gathered_once) {
  const char *line = "moe tokens=300 hidden=64 inter=64 experts=8 topk=3";
  assert_int_equal(plan(ENTRY("moe", "tile = { 64, 64, 64 }, presort = 'down'"), line), 4);
  assert_int_equal(plan(ENTRY("moe", "tile = { 64, 64, 64 }, presort = 'both'"), line), 5);
  assert_int_equal(steps[1].entry, TS_ENTRY_GATHER);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      in_scratch(a_persistent_grid_keeps_in_step_where_that_adds_no_round),
      in_scratch(attention_blocks_take_many_tiles_unless_the_lengths_differ),
      in_scratch(one_box_holds_gate_and_up),
      in_scratch(a_few_tokens_are_not_sorted),
      in_scratch(tiles_share_the_rows_evenly_and_fill_their_round),
      in_scratch(stream_k_cuts_only_the_last_round),
      in_scratch(a_cluster_joins_slices_only_if_all_clusters_run_at_once),
      in_scratch(quantising_needs_no_launch_of_its_own),
      in_scratch(the_epilogue_of_zero_follows_the_quantiser),
      in_scratch(presorted_rows_are_gathered_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
