// An output that shares a byte with another tensor is refused, and no other call is.
#include "gen/ops/attention/problem.h"
#include "gen/ops/gemm/problem.h"
#include "gen/ops/moe/problem.h"
#include "runtime/core/overlap.h"
#include "tests/support/host_attention.h"
#include "tests/support/mock_set.h"
#include "tests/support/moe_set.h"
#include "tests/support/quantised_set.h"
#include "tests/support/unit.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static bool overlap(ts_view output, ts_view input) {
  ts_footprint call = {0};
  ts_add_output(&call, output);
  ts_add_input(&call, input);
  if (ts_check_overlap(&call) == TS_OK) return false;
  assert_contains(ts_last_error(), "may share no byte"); // and not that it could not tell
  return true;
}

static int64_t below(int64_t limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (int64_t)(state >> 33) % limit;
}

static char memory[1 << 14];

static ts_view random_view(void) {
  ts_view view = {"view", memory + below(200), 1 << below(3), .run = 1 + below(4)};
  for (int i = 0; i < TS_VIEW_AXES; ++i)
    view.axes[i] = (ts_axis){1 + below(6), below(2) ? below(120) : 8 * below(12)};
  return view;
}

// Returns whether any of its bytes was marked before.
static bool visit_bytes(ts_view view, char mark) {
  const ts_axis *axes = view.axes;
  bool met = false;
  for (int64_t n = 0; n < axes[0].size * axes[1].size * axes[2].size; ++n) {
    int64_t first = 0;
    for (int64_t i = 0, rest = n; i < TS_VIEW_AXES; rest /= axes[i++].size)
      first += rest % axes[i].size * axes[i].stride;
    char *run = (char *)view.data + first * view.element_bytes;
    met |= memchr(run, 1, (size_t)(view.run * view.element_bytes)) != NULL;
    memset(run, mark, (size_t)(view.run * view.element_bytes));
  }
  return met;
}

TEST(agrees_with_marking_every_byte) {
  enum { TRIALS = 100000 };
  int shared = 0;
  for (int trial = 0; trial < TRIALS; ++trial) {
    const ts_view output = random_view(), input = random_view();
    visit_bytes(output, 1);
    const bool expected = visit_bytes(input, 0);
    visit_bytes(output, 0);
    assert_int_equal(overlap(output, input), expected);
    shared += expected;
  }
  assert_in_range(shared, TRIALS / 10, TRIALS - TRIALS / 10);
}

// Of an array [batch][2^24 tokens][16 heads][256]: every `step`-th token from `token`, and eight
// heads from `head` with 128 columns from `column`.
static ts_view slice(int64_t token, int64_t step, int64_t head, int64_t column) {
  const int64_t tokens = 1 << 24, row = 4096;
  const uint16_t *first = (uint16_t *)untouched(0) + token * row + head * 256 + column;
  return (ts_view){"slice", first, 2, 128,
                   .axes = {{64, tokens * row}, {(tokens - token) / step, step * row}, {8, 256}}};
}

TEST(decides_slices_of_a_huge_array) {
  assert_false(overlap(slice(0, 1, 0, 0), slice(0, 1, 0, 128)));
  assert_false(overlap(slice(0, 2, 0, 0), slice(1, 4, 0, 0)));
  assert_false(overlap(slice(0, 3, 0, 0), slice(5, 7, 8, 0)));
  assert_false(overlap(slice(0, 6, 3, 9), slice(1, 4, 0, 0)));
  assert_true(overlap(slice(0, 1, 0, 0), slice(0, 1, 0, 127)));
  assert_true(overlap(slice(0, 3, 0, 0), slice(5, 7, 7, 0)));
  assert_true(overlap(slice(0, 1009, 0, 0), slice(1, 1013, 0, 0)));
}

TEST(refuses_what_its_search_cannot_decide) {
  const int64_t rows = 1 << 20, stride = 1 << 22;
  const ts_axis once = {1, 0};
  ts_footprint call = {0};
  ts_add_output(&call, ts_matrices("e", untouched(0), 1, 1, (ts_axis){rows, stride}, once));
  ts_add_input(&call,
               ts_matrices("a", (char *)untouched(0) + 1, 1, 1, (ts_axis){rows, stride + 1}, once));
  assert_int_equal(ts_check_overlap(&call), TS_INVALID_ARGUMENT);
  assert_contains(ts_last_error(), "e lies among a, with strides too irregular");
}

// ---- Every output of every call, against each of its other tensors

typedef struct tensor {
  const char *name;
  void *member; // the pointer to it
  int64_t span; // in bytes, a multiple of 4
  bool written;
} tensor;

static void place(const tensor *item, void *address) {
  memcpy(item->member, (const void *)&address, sizeof address);
}

static void assert_pair(const tensor *output, const tensor *other, ts_status (*call)(void),
                        ts_status accepted) {
  // The workspace stays where it is, since only it must be aligned to more than 4 bytes.
  const bool stays = strcmp(other->name, "workspace") == 0;
  const tensor *fixed = stays ? other : output, *moved = stays ? output : other;
  char *start;
  memcpy((void *)&start, fixed->member, sizeof start);
  const int64_t shifts[] = {-moved->span, fixed->span, 4 - moved->span, fixed->span - 4};
  for (size_t i = 0; i < COUNT(shifts); ++i) {
    place(moved, start + shifts[i]);
    const ts_status status = call();
    if (status != (i < 2 ? accepted : TS_INVALID_ARGUMENT))
      fail_msg("%s at %s%+lld: %s", moved->name, fixed->name, (long long)shifts[i],
               status ? ts_last_error() : "accepted");
    if (i < 2) continue;
    assert_contains(ts_last_error(), " overlaps ");
    assert_contains(ts_last_error(), output->name);
    assert_contains(ts_last_error(), other->name);
  }
}

// Real memory, for the functions that run on the host.
static void *spot(size_t index) {
  static _Alignas(16) char spots[TS_MAX_VIEWS][1 << 17];
  return spots[index] + sizeof spots[index] / 2;
}

static void assert_pairs(const tensor *all, size_t count, ts_status (*call)(void),
                         ts_status accepted) {
  for (size_t pair = 0; pair < count * count; ++pair) {
    const tensor *output = &all[pair / count], *other = &all[pair % count];
    if (!output->written || output == other) continue;
    for (size_t i = 0; i < count; ++i)
      place(&all[i], spot(i));
    assert_pair(output, other, call, accepted);
  }
}

static ts_context *context;
static problem_list list;

static const problem *opened(const ts_set *set, const char *line) {
  failure why;
  if (!problem_list_add_line(&list, line, set, &why)) fail_msg("%s", why.message);
  ts_close(context);
  context = selecting_context(set, "gfx942");
  return list.items[list.count - 1];
}

static int64_t workspace_of(const problem *item) {
  ts_selection chosen;
  assert_int_equal(problem_select(item, context, NULL, &chosen), TS_OK);
  assert_true(chosen.workspace_size);
  return (int64_t)chosen.workspace_size;
}

// Without a device, a call that passes every check ends with TS_NO_DEVICE.
#define ASSERT_LAUNCH(tensors, call) assert_pairs(tensors, COUNT(tensors), call, TS_NO_DEVICE)
#define IN(name, member, span) {name, (void *)&(member), span, false}
#define OUT(name, member, span) {name, (void *)&(member), span, true}

static ts_gemm_args gemm;
static ts_status run_gemm(void) {
  return ts_gemm(context, &gemm, NULL);
}

TEST(keeps_the_tensors_of_gemm_apart) {
  const problem *item =
      opened(&quantised_set, "gemm m=4 n=6 k=64 batch=2 dtype=i8 out=f32 lda=68 "
                             "lde=8 scale=row split_k=2 epilogue=bias+add+mul+add");
  gemm = problem_gemm_call(item)->args;
  gemm.workspace_size = SIZE_MAX;
  const tensor tensors[] = {
      OUT("e", gemm.e.data, (7 * 8 + 6) * 4),
      OUT("workspace", gemm.workspace, workspace_of(item)),
      IN("a", gemm.a.data, 7 * 68 + 64),
      IN("b", gemm.b.data, 2 * 6 * 64),
      IN("d[0]", gemm.d[0].data, 6 * 4),
      IN("d[1]", gemm.d[1].data, 2 * 4 * 6 * 4),
      IN("d[2]", gemm.d[2].data, 2 * 4 * 6 * 4),
      IN("d[3]", gemm.d[3].data, 2 * 4 * 6 * 4),
      IN("a_scale", gemm.a_scale.data, 2 * 4 * 4),
      IN("b_scale", gemm.b_scale.data, 2 * 6 * 4),
  };
  ASSERT_LAUNCH(tensors, run_gemm);
}

TEST(lets_e_lie_in_the_gaps_of_its_inputs_and_in_an_unused_workspace) {
  gemm = problem_gemm_call(opened(&mock_set, "gemm m=96 n=32 k=64 lda=128 lde=128 ldd=128 "
                                             "split_k=1 epilogue=add"))
             ->args;
  uint16_t *wide = untouched(0);
  gemm.a.data = gemm.workspace = wide;
  gemm.workspace_size = 1 << 20;
  gemm.b.data = untouched(1);
  gemm.e.data = wide + 64;
  gemm.d[0].data = wide + 96;
  assert_int_equal(run_gemm(), TS_NO_DEVICE);
  gemm.d[0].data = gemm.e.data;
  assert_int_equal(run_gemm(), TS_NO_DEVICE);
  gemm.d[0].data = wide + 64 + 128; // E, a row further down
  assert_int_equal(run_gemm(), TS_INVALID_ARGUMENT);
}

static ts_flatmm_args flatmm;
static ts_status run_flatmm(void) {
  return ts_flatmm(context, &flatmm, NULL);
}

TEST(counts_both_sides_of_packed_weights_and_their_scales) {
  static const struct {
    const char *line;
    int64_t bytes;
  } formats[] = {
      {"flatmm m=4 n=6 k=64 dtype=f16 gated=silu ldb=96", 16 * (96 + 64) * 2},
      {"flatmm m=4 n=6 k=64 dtype=f16 gated=silu weights=int4 group=32", 32 * (32 + 2 * 2)},
  };
  for (size_t i = 0; i < COUNT(formats); ++i) {
    const gemm_call_plan *plan = problem_gemm_call(opened(&quantised_set, formats[i].line));
    flatmm = plan_flatmm_args(plan, &plan->args);
    flatmm.split_k = 1;
    const tensor tensors[] = {OUT("e", flatmm.e.data, 4 * 6 * 2),
                              IN("a", flatmm.a.data, 4 * 64 * 2),
                              IN("b", flatmm.b.data, formats[i].bytes)};
    ASSERT_LAUNCH(tensors, run_flatmm);
  }
}

static ts_moe_args moe;
static ts_status run_moe(void) {
  return ts_moe(context, &moe, NULL);
}

static int64_t begin_part(const problem *item, ts_moe_part part) {
  moe = plan_moe_args(problem_moe_call(item), part);
  moe.workspace = untouched(0);
  moe.workspace_size = SIZE_MAX;
  ts_selection chosen = {.size = sizeof chosen};
  assert_int_equal(ts_moe_select(context, &moe, &chosen), TS_OK);
  return (int64_t)chosen.workspace_size;
}

#define ROUTING                                                                                    \
  IN("ids", moe.ids, 5 * 2 * 4), IN("ids_weights", moe.ids_weights, 5 * 2 * 4),                    \
      IN("expert_map", moe.expert_map, 7 * 4)
#define SORTED(AS)                                                                                 \
  AS("token_ids", moe.sorted.token_ids, 48 * 4), AS("weights", moe.sorted.weights, 48 * 4),        \
      AS("expert_ids", moe.sorted.expert_ids, 3 * 4), AS("num_valid", moe.sorted.num_valid, 4),    \
      AS("first_blocks", moe.sorted.first_blocks, 4 * 4)
#define EXPERTS(w, rows, k)                                                                        \
  IN(#w, moe.w.data, 3 * (rows) * (k)), IN(#w ".scale", moe.w.scale.data, 3 * (rows) * 4),         \
      IN(#w ".bias", moe.w.bias, 3 * (rows) * 2)
#define INPUT(name, rows, k)                                                                       \
  IN(#name, moe.name.data, (rows) * (k)), IN("input_scale", moe.input_scale.data, (rows) * 4)

TEST(keeps_the_tensors_of_each_part_of_a_layer_apart) {
  const problem *item =
      opened(&moe_set, "moe tokens=5 hidden=64 inter=32 experts=3 topk=2 global_experts=7 dtype=i8 "
                       "scale=row quantised=1 bias=1 part=parts block_size=16");
  const tensor output = OUT("output", moe.output.data, 5 * 64 * 2);
  const tensor layer[] = {OUT("workspace", moe.workspace, begin_part(item, TS_MOE_LAYER)),
                          output,
                          ROUTING,
                          INPUT(x, 5, 64),
                          EXPERTS(w1, 64, 64),
                          EXPERTS(w2, 64, 32)};
  ASSERT_LAUNCH(layer, run_moe);
  begin_part(item, TS_MOE_SORT);
  const tensor sort[] = {SORTED(OUT), OUT("token_count", moe.token_count, 4), ROUTING};
  ASSERT_LAUNCH(sort, run_moe);
  begin_part(item, TS_MOE_GATE_UP);
  const tensor gate_up[] = {OUT("intermediate", moe.intermediate.data, 10 * 32 * 2), SORTED(IN),
                            INPUT(x, 5, 64), EXPERTS(w1, 64, 64)};
  ASSERT_LAUNCH(gate_up, run_moe);
  const tensor down[] = {OUT("workspace", moe.workspace, begin_part(item, TS_MOE_DOWN)), output,
                         SORTED(IN), INPUT(intermediate, 10, 32), EXPERTS(w2, 64, 32)};
  ASSERT_LAUNCH(down, run_moe);
}

static ts_attention_args attention;
static ts_status run_attention(void) {
  return ts_attention(context, &attention, NULL);
}

#define EVERY_ATTENTION(item, cache_bytes)                                                         \
  OUT("o", attention.o.data, 5 * 4 * 16 * 2), OUT("lse", attention.lse.data, 5 * 4 * 4),           \
      OUT("workspace", attention.workspace, workspace_of(item)),                                   \
      IN("q", attention.q.data, 5 * 4 * 16 * 2), IN("q_starts", attention.q_starts, 3 * 4),        \
      IN("k", attention.k.data, cache_bytes), IN("v", attention.v.data, cache_bytes),              \
      IN("kv_lens", attention.kv_lens, 2 * 4), IN("sinks", attention.sinks.data, 4 * 4)
#define SEQUENCES                                                                                  \
  "attention heads=4 kv_heads=2 q_len=2,3 kv_len=9,100 dim=16 lse=1 sink=1 split_kv=2 "

TEST(keeps_the_tensors_of_attention_apart) {
  const problem *item = opened(&attention_mock_set, SEQUENCES "kv=fp8 page=16 pages=9 bias=alibi");
  attention = problem_attention_plan(item)->args;
  attention.workspace_size = SIZE_MAX;
  const tensor paged[] = {
      EVERY_ATTENTION(item, 9 * 16 * 2 * 16), IN("page_table", attention.page_table, 2 * 7 * 4),
      IN("slopes", attention.slopes.data, 4 * 4), IN("k_scale", attention.k_scale.data, 2 * 4),
      IN("v_scale", attention.v_scale.data, 2 * 4)};
  ASSERT_LAUNCH(paged, run_attention);

  item = opened(&attention_mock_set, SEQUENCES "cache=spaced bias=full");
  attention = problem_attention_plan(item)->args;
  attention.workspace_size = SIZE_MAX;
  const tensor packed[] = {EVERY_ATTENTION(item, attention.kv_tokens * 2 * 16 * 2),
                           IN("kv_starts", attention.kv_starts, 3 * 4),
                           IN("full_bias", attention.full_bias.data, 2 * 4 * 3 * 100 * 2)};
  ASSERT_LAUNCH(packed, run_attention);
}

// ---- The functions that run on the host

static void *first, *second, *third;
static const ts_packing int4 = {
    sizeof int4, 16, 64, .weights = TS_WEIGHTS_INT4, .group = 32, .order = {"nibbles16x32", 1}};

static ts_status pack(void) {
  return ts_pack_weights(&int4, first, 0, second, third, SIZE_MAX);
}
static ts_status unpack(void) {
  return ts_unpack_weights(&int4, first, 0, second, third, SIZE_MAX);
}
// Zeros again each time, as the call before may have left bits that are no finite number.
static ts_host_matrix zeros(void) {
  return (ts_host_matrix){memset(first, 0, sizeof(float) * 2 * 64), TS_F32, 2, 64, 0};
}
static ts_status quantise(void) {
  const ts_host_matrix from = zeros();
  return ts_quantise(&from, TS_I8, 1, 48, second, third);
}
static ts_status quantise_4bit(void) {
  const ts_host_matrix from = zeros();
  return ts_quantise_4bit(&from, TS_WEIGHTS_INT4, TS_BF16, 32, second, third);
}
static ts_status convert(void) {
  return ts_convert_fp8(TS_E4M3, TS_E4M3FNUZ, first, second, 40, third);
}

#define ASSERT_HOST(call, ...) assert_pairs((const tensor[]){__VA_ARGS__}, 3, call, TS_OK)

TEST(keeps_the_arrays_of_the_host_functions_apart) {
  ASSERT_HOST(pack, IN("plain", first, 512), IN("scales", second, 64), OUT("packed", third, 576));
  ASSERT_HOST(unpack, OUT("plain", first, 512), OUT("scales", second, 64),
              IN("packed", third, 576));
  ASSERT_HOST(quantise, IN("matrix", first, 512), OUT("values", second, 128),
              OUT("scales", third, 16));
  ASSERT_HOST(quantise_4bit, IN("matrix", first, 512), OUT("nibbles", second, 64),
              OUT("scales", third, 8));
  ASSERT_HOST(convert, IN("values", first, 40), OUT("converted", second, 40),
              OUT("factor", third, 4));
}

static int clean_up(void **state) {
  (void)state;
  ts_close(context);
  problem_list_free(&list);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(agrees_with_marking_every_byte),
      cmocka_unit_test(decides_slices_of_a_huge_array),
      cmocka_unit_test(refuses_what_its_search_cannot_decide),
      cmocka_unit_test(keeps_the_tensors_of_gemm_apart),
      cmocka_unit_test(lets_e_lie_in_the_gaps_of_its_inputs_and_in_an_unused_workspace),
      cmocka_unit_test(counts_both_sides_of_packed_weights_and_their_scales),
      cmocka_unit_test(keeps_the_tensors_of_each_part_of_a_layer_apart),
      cmocka_unit_test(keeps_the_tensors_of_attention_apart),
      cmocka_unit_test(keeps_the_arrays_of_the_host_functions_apart),
  };
  return cmocka_run_group_tests(tests, NULL, clean_up);
}
