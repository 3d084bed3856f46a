// Selection among 3,000 instances: the same answer as trying them all, with little work.
#include <pthread.h>
#include <stdio.h>

#include "runtime/dispatch/context.h"
#include "runtime/ops/gemm/gemm.h"
#include "tests/support/mock_set.h"
#include "tests/support/unit.h"
#include "tools/harness/numbers.h"

// 2 types x 2 layouts x 5 epilogues x 50 tiles x 3 schedules, which have equal rows.
enum { INSTANCES = 3000, THREADS = 4 };

static const char *const epilogues[] = {"none", "bias", "bias+gelu", "bias+relu", "silu"};

static const ts_set *large_set(void) {
  static ts_instance instances[INSTANCES];
  static char names[INSTANCES][24];
  static ts_set set;
  for (int i = 0; i < INSTANCES; ++i) {
    instances[i] = mock_set.instances[4];
    (void)snprintf(names[i], sizeof names[i], "gemm_%d", i);
    instances[i].name = names[i];
    ts_gemm_row *row = &instances[i].row.gemm;
    row->dtype = row->out = i % 2 ? "f16" : "bf16";
    row->layout = i / 2 % 2 ? "nn" : "nt";
    row->epilogue = epilogues[i / 4 % 5];
    row->tile_m = 16 << i / 20 % 5;
    row->tile_n = 16 << i / 100 % 5;
    row->tile_k = 32 << i / 500 % 2;
    row->step_cycles = 64 + row->tile_m * row->tile_n * row->tile_k / 1024;
  }
  set = mock_set;
  set.instances = instances;
  set.instance_count = INSTANCES;
  return &set;
}

static ts_gemm_args numbered_shape(uint64_t number) {
  uint64_t bits = mix_bits(1, number);
  ts_gemm_args args =
      untouched_gemm(1 + (int64_t)(bits % 2048), 8 + 8 * (int64_t)(bits >> 16 & 511),
                     8 + 8 * (int64_t)(bits >> 32 & 1023));
  args.epilogue = epilogues[number % 5];
  args.dtype = number % 2 ? TS_F16 : TS_BF16;
  return args;
}

static ts_selection selected(ts_context *context, const ts_gemm_args *args) {
  ts_selection selection = {.size = sizeof selection};
  if (ts_gemm_select(context, args, &selection) != TS_OK) fail_msg("%s", ts_last_error());
  return selection;
}

static const char *cheapest_of_all(const ts_set *set, const ts_gemm_args *args) {
  ts_gemm_problem problem;
  assert_int_equal(ts_gemm_check(set, args, &problem), TS_OK);
  const ts_machine machine = ts_machine_of(set->targets, set->targets->compute_units);
  const char *best = NULL;
  double least = 1e300;
  for (const ts_instance *i = set->instances; i < set->instances + set->instance_count; ++i) {
    double us = ts_gemm_operator.refusal(i, &problem)
                    ? least
                    : ts_gemm_operator.cost(i, &problem, &machine, 0).us;
    if (us < least) best = i->name, least = us;
  }
  return best;
}

TEST(takes_the_earliest_of_the_cheapest) {
  const ts_set *set = large_set();
  ts_context *context = selecting_context(set, "gfx942");
  for (uint64_t i = 0; i < 400; ++i) {
    ts_gemm_args args = numbered_shape(i % 200); // the second round comes from the cache
    assert_string_equal(selected(context, &args).instance, cheapest_of_all(set, &args));
  }
  ts_close(context);
}

static int instances_tried;

static const char *counted_refusal(const ts_instance *instance, const void *problem) {
  ++instances_tried;
  return ts_gemm_operator.refusal(instance, problem);
}

TEST(tries_few_instances_and_none_for_a_shape_just_seen) {
  enum { TILES = 50 };
  ts_context *context = selecting_context(large_set(), "gfx942");
  ts_operator op = ts_gemm_operator;
  op.refusal = counted_refusal;
  ts_selector *selector = ts_selector_for(context, &ts_gemm_operator);
  ts_index_free(selector->index);
  selector->index = ts_index_build(context->set, &op, &context->machine);
  for (uint64_t i = 0; i < 200; ++i) {
    const ts_gemm_args args = numbered_shape(i);
    instances_tried = 0;
    selected(context, &args);
    assert_in_range(instances_tried, 1, TILES);
    instances_tried = 0;
    selected(context, &args);
    assert_int_equal(instances_tried, 0);
  }
  ts_close(context);
}

enum { CONTENDED_SHAPES = 3000 }; // more than the cache holds
static ts_selection lone_answers[CONTENDED_SHAPES];

static void *select_all(void *context) {
  for (uint64_t i = 0; i < 4 * CONTENDED_SHAPES; ++i) {
    uint64_t number = mix_bits((uintptr_t)&i, i) % CONTENDED_SHAPES;
    ts_gemm_args args = numbered_shape(number);
    ts_selection answer = {.size = sizeof answer};
    if (ts_gemm_select(context, &args, &answer) != TS_OK ||
        answer.instance != lone_answers[number].instance ||
        answer.estimated_us != lone_answers[number].estimated_us)
      return context;
  }
  return NULL;
}

TEST(threads_that_evict_each_other_get_their_own_answers) {
  ts_context *context = selecting_context(large_set(), "gfx942");
  for (uint64_t i = 0; i < CONTENDED_SHAPES; ++i) {
    ts_gemm_args args = numbered_shape(i);
    lone_answers[i] = selected(context, &args);
  }
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; ++i)
    pthread_create(&threads[i], NULL, select_all, context);
  for (int i = 0; i < THREADS; ++i) {
    void *failed;
    pthread_join(threads[i], &failed);
    assert_null(failed);
  }
  ts_close(context);
}

TEST(tells_the_same_shape_apart_by_its_alignment) {
  ts_context *context = selecting_context(&mock_set, "gfx942");
  ts_gemm_args args = untouched_gemm(256, 256, 256);
  assert_string_equal(selected(context, &args).instance, "bf16_tiled");
  args.a.data = (const char *)args.a.data + 2;
  assert_string_equal(selected(context, &args).instance, "bf16_any");
  args.a.data = NULL;
  assert_string_equal(selected(context, &args).instance, "bf16_tiled");
  ts_close(context);
}

static void assert_not_served(ts_context *context, const ts_gemm_args *args, const char *message) {
  assert_int_equal(ts_gemm_select(context, args, &(ts_selection){.size = sizeof(ts_selection)}),
                   TS_NOT_SERVED);
  assert_contains(ts_last_error(), message);
}

TEST(forces_an_instance_by_name) {
  ts_context *context = selecting_context(large_set(), "gfx942");
  ts_gemm_args args = untouched_gemm(256, 256, 256);
  args.instance = "gemm_2000"; // its row repeats an earlier one
  assert_string_equal(selected(context, &args).instance, "gemm_2000");
  args.instance = "gemm_2002";
  assert_not_served(context, &args,
                    "gemm_2002 does not serve this problem: it is for another layout");
  args.instance = "gemm_3000";
  assert_not_served(context, &args, "no gemm instance called 'gemm_3000' for gfx942");
  ts_close(context);
}

TEST(names_the_nearest_miss) {
  ts_context *context = selecting_context(large_set(), "gfx942");
  ts_gemm_args args = untouched_gemm(256, 256, 256);
  args.dtype = TS_F16;
  args.epilogue = "silu";
  args.layout = TS_TN;
  assert_not_served(context, &args,
                    "layout=tn epilogue=silu; the nearest is gemm_17: it is for another layout");
  args.layout = TS_NT;
  args.a.ld = 257;
  assert_not_served(context, &args, "the nearest is gemm_17: A's");
  ts_close(context);
  context = selecting_context(large_set(), "sm_90");
  assert_not_served(context, &args, "the set has no gemm instance for sm_90");
  ts_close(context);
}

TEST(fills_a_selection_of_any_release) {
  ts_context *context = selecting_context(&mock_set, "gfx942");
  ts_gemm_args args = untouched_gemm(8, 8, 8);
  struct {
    ts_selection known;
    int64_t added;
  } newer = {{.size = sizeof newer}, 7};
  assert_int_equal(ts_gemm_select(context, &args, &newer.known), TS_OK);
  assert_int_equal(newer.known.size, sizeof newer);
  assert_int_equal(newer.added, 0);
  assert_int_equal(ts_gemm_select(context, &args, &(ts_selection){0}), TS_INVALID_ARGUMENT);
  assert_int_equal(ts_gemm_select(context, &args, NULL), TS_INVALID_ARGUMENT);
  ts_close(context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(takes_the_earliest_of_the_cheapest),
      cmocka_unit_test(tries_few_instances_and_none_for_a_shape_just_seen),
      cmocka_unit_test(threads_that_evict_each_other_get_their_own_answers),
      cmocka_unit_test(tells_the_same_shape_apart_by_its_alignment),
      cmocka_unit_test(forces_an_instance_by_name),
      cmocka_unit_test(names_the_nearest_miss),
      cmocka_unit_test(fills_a_selection_of_any_release),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
