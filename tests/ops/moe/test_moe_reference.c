// The bound of mixture of experts: it holds a right layer, and breaks on each planted fault.
#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "tests/support/host_moe.h"
#include "tests/support/unit.h"
#include "tools/harness/numbers.h"
#include "tools/reference/quantiser.h"

static const moe_rounding staged = {.f32_slices = 1, .down_tile_k = 64};
static const moe_rounding fused = {
    .f32_slices = 1, .fused_columns = 128, .keeps_f32_terms = true, .down_tile_k = 128};
static const moe_rounding wgmma = {true, true, .f32_slices = 1, .down_tile_k = 128};

#define SHAPE "moe tokens=9 hidden=384 inter=360 experts=4 topk=4 bias=1 "

typedef struct setting {
  const char *line;
  const moe_rounding *how;
} setting;

static const setting settings[] = {
    {SHAPE "dtype=bf16", &staged},
    {SHAPE "dtype=f16 act=gelu_tanh weight_on=input out=f32", &staged},
    {SHAPE "dtype=bf16 act=gelu reduce=atomic", &fused},
    {SHAPE "dtype=bf16 weights=int4 act=relu split_k=3 reduce=atomic", &staged},
    {SHAPE "dtype=f16 weights=mxfp4 act=swiglu_clamp limit=1.5 routing=unrouted", &staged},
    {SHAPE "dtype=bf16 act=silu limit=1.5", &staged},
    {SHAPE "dtype=i8 scale=row", &fused},
    {SHAPE "dtype=i8 scale=tensor x_type=f16", &staged},
    {SHAPE "dtype=e4m3fnuz scale=block weight_on=input", &staged},
    {SHAPE "dtype=e5m2fnuz scale=row split_k=2", &staged},
    {SHAPE "dtype=e4m3 scale=block", &wgmma},
    {SHAPE "dtype=e4m3 scale=row act=swiglu_clamp limit=1.5 x_type=f16", &wgmma},
};
enum { SETTINGS = sizeof settings / sizeof *settings };

typedef struct rehearsal {
  problem_list list;
  moe_inputs in;
  const moe_rounding *how;
  bounded *activations, *expected;
  void *intermediate, *output;
  failure why;
} rehearsal;

static void begin(rehearsal *r, setting s, uint64_t seed) {
  *r = (rehearsal){.how = s.how};
  if (!problem_list_add_line(&r->list, s.line, NULL, &r->why)) fail_msg("%s", r->why.message);
  const moe_call_plan *call = problem_moe_call(r->list.items[0]);
  const ts_moe_problem *p = &call->checked;
  r->in = (moe_inputs){.call = call, .problem = *p, .on_grid = s.how->narrow_gate_up};
  assert_true(moe_inputs_draw(&r->in, seed, &r->why));
  r->activations = moe_expect_intermediate(&r->in, s.how);
  r->expected = moe_expect_output(&r->in, s.how, r->activations);
  r->intermediate = allocate_zeroed((size_t)(p->tokens * p->topk * p->inter), 2);
  r->output = allocate_zeroed((size_t)(p->tokens * p->hidden), 4);
}

static void harden(rehearsal *r, uint64_t seed) {
  moe_inputs_harden(&r->in, r->expected, seed);
  free(r->activations);
  free(r->expected);
  r->activations = moe_expect_intermediate(&r->in, r->how);
  r->expected = moe_expect_output(&r->in, r->how, r->activations);
}

static void end(rehearsal *r) {
  free(r->activations);
  free(r->expected);
  free(r->intermediate);
  free(r->output);
  moe_inputs_free(&r->in);
  problem_list_free(&r->list);
}

static bool layer_passes(rehearsal *r, moe_fault fault) {
  double used = 0;
  host_moe(&r->in, r->how, fault, NULL, r->output);
  return moe_output_matches(&r->in, r->expected, r->output, &used, &r->why);
}

static bool parts_pass(rehearsal *r, moe_fault fault) {
  double used = 0;
  host_moe(&r->in, r->how, fault, r->intermediate, r->output);
  bounded *known = moe_known_intermediate(&r->in, r->intermediate);
  bounded *expected = moe_expect_output(&r->in, r->how, known);
  const bool right =
      moe_intermediate_matches(&r->in, r->activations, r->intermediate, &used, &r->why) &&
      moe_output_matches(&r->in, expected, r->output, &used, &r->why);
  free(known);
  free(expected);
  return right;
}

static bool applies(const rehearsal *r, moe_fault fault) {
  const ts_moe_problem *p = &r->in.problem;
  switch (fault) {
  case MOE_OTHER_W1_SCALES: // on the grid, and for a whole tensor, two experts' may be alike
    return p->scale > TS_SCALE_TENSOR;
  case MOE_OTHER_W2_SCALES:
  case MOE_TRUNCATING_QUANTISER:
    return p->scale != TS_SCALE_NONE;
  case MOE_UNQUANTISED_INTERMEDIATE: // 13-bit sums are allowed to be as coarse as that
    return p->scale != TS_SCALE_NONE && !r->how->narrow_down;
  case MOE_UNCLAMPED:
    return isfinite(r->in.call->args.limit);
  case MOE_BIAS_IN_EVERY_SLICE:
    return p->split_k > 1 || r->how->fused_columns;
  case MOE_UNWRITTEN_ROW:
    return r->in.call->routing == ROUTING_UNROUTED;
  default:
    return true;
  }
}

TEST(a_right_layer_passes) {
  for (int i = 0; i < SETTINGS; ++i)
    for (uint64_t seed = 1; seed <= 3; ++seed) {
      rehearsal r;
      begin(&r, settings[i], seed);
      if (!layer_passes(&r, MOE_NO_FAULT) ||
          (!r.how->fused_columns && !parts_pass(&r, MOE_NO_FAULT)))
        fail_msg("%s: %s", settings[i].line, r.why.message);
      harden(&r, seed);
      if (!layer_passes(&r, MOE_NO_FAULT))
        fail_msg("%s, hard: %s", settings[i].line, r.why.message);
      end(&r);
    }
}

TEST(every_fault_breaks_the_bound_of_the_whole_layer) {
  int missed = 0;
  for (int i = 0; i < SETTINGS; ++i) {
    rehearsal r;
    begin(&r, settings[i], 1);
    for (moe_fault fault = MOE_DROPPED_SLOT; fault <= MOE_UNWRITTEN_ROW; ++fault)
      if (applies(&r, fault) && layer_passes(&r, fault)) {
        print_error("%s: fault %d passes\n", settings[i].line, (int)fault);
        ++missed;
      }
    end(&r);
  }
  assert_int_equal(missed, 0);
}

TEST(hard_values_show_what_the_others_cannot) {
  const struct {
    moe_fault fault;
    setting where;
  } cases[] = {
      {MOE_OVERFLOWING_TERMS, {SHAPE "dtype=f16", &fused}},
      {MOE_OVERFLOWING_TERMS, {SHAPE "dtype=f16", &staged}},
      {MOE_OVERFLOWING_INTERMEDIATE, {SHAPE "dtype=e4m3fnuz scale=row x_type=f16", &staged}},
      {MOE_QUANTISER_HIDES_NAN, {SHAPE "dtype=i8 scale=row", &staged}}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    for (uint64_t seed = 1; seed <= 3; ++seed) {
      rehearsal r;
      begin(&r, cases[i].where, seed);
      assert_true(layer_passes(&r, cases[i].fault));
      harden(&r, seed);
      assert_true(layer_passes(&r, MOE_NO_FAULT));
      if (layer_passes(&r, cases[i].fault)) fail_msg("%s", cases[i].where.line);
      end(&r);
    }
}

TEST(the_parts_name_the_product_that_is_wrong) {
  rehearsal r;
  begin(&r, settings[SETTINGS - 2], 1);
  assert_false(parts_pass(&r, MOE_DROPPED_GATE_UP_TILE));
  assert_contains(r.why.message, "in rows 0 to 0 and columns");
  assert_contains(r.why.message, "; intermediate[0][");
  assert_false(parts_pass(&r, MOE_DROPPED_DOWN_TILE));
  assert_contains(r.why.message, "; output[0][");
  end(&r);
}

TEST(long_sums_still_show_one_dropped_tile) {
  const setting deep[] = {
      {"moe tokens=2 hidden=7168 inter=256 experts=2 topk=2", &staged},
      {"moe tokens=2 hidden=7168 inter=256 experts=2 topk=2 dtype=e4m3 scale=block", &wgmma},
      {"moe tokens=2 hidden=256 inter=1600 experts=2 topk=2 dtype=i8 scale=row", &fused}};
  for (size_t i = 0; i < sizeof deep / sizeof *deep; ++i) {
    rehearsal r;
    begin(&r, deep[i], 1);
    assert_true(layer_passes(&r, MOE_NO_FAULT));
    if (layer_passes(&r, MOE_DROPPED_GATE_UP_TILE) || layer_passes(&r, MOE_DROPPED_DOWN_TILE))
      fail_msg("%s", deep[i].line);
    end(&r);
  }
}

// The bound's root mean square, as a share of the output's.
static double relative_bound(setting s) {
  rehearsal r;
  begin(&r, s, 1);
  double values = 0, errors = 0;
  for (int64_t i = 0; i < r.in.problem.tokens * r.in.problem.hidden; ++i) {
    values += r.expected[i].value * r.expected[i].value;
    errors += r.expected[i].error * r.expected[i].error;
  }
  end(&r);
  return sqrt(errors / values);
}

TEST(the_bound_stays_tight) {
  for (int i = 0; i < SETTINGS; ++i) {
    const double share = relative_bound(settings[i]);
    print_message("%5.2f%% %s\n", 100 * share, settings[i].line + strlen(SHAPE));
    assert_true(share < (settings[i].how->narrow_down ? 0.25 : 0.1));
  }
}

TEST(a_value_near_a_boundary_may_take_either_code) {
  const quantiser in_threes = {TS_I8, .width = 3};
  bounded row[] = {{127, 0}, {10.5, 0.02}, {20.25, 0.02}, {0, 0}, {0, 0}};
  round_as_input(&in_threes, TS_F16, row, 5);
  const bounded expected[] = {{127, 0}, {10, 1}, {20, 0}, {0, 0}, {0, 0}};
  for (int i = 0; i < 5; ++i)
    assert_true(row[i].value == expected[i].value && row[i].error == expected[i].error);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_right_layer_passes),
      cmocka_unit_test(every_fault_breaks_the_bound_of_the_whole_layer),
      cmocka_unit_test(hard_values_show_what_the_others_cannot),
      cmocka_unit_test(the_parts_name_the_product_that_is_wrong),
      cmocka_unit_test(long_sums_still_show_one_dropped_tile),
      cmocka_unit_test(the_bound_stays_tight),
      cmocka_unit_test(a_value_near_a_boundary_may_take_either_code),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
