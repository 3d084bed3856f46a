// Every key of every problem line changes the call, or is refused.
#include <stdio.h>

#include "gen/ops/attention/problem.h"
#include "gen/ops/gemm/problem.h"
#include "gen/ops/moe/problem.h"
#include "tests/support/mock_set.h"
#include "tests/support/unit.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static problem_list list;
static failure why;

static const problem *read_line(const char *line) {
  return problem_list_add_line(&list, line, &mock_set, &why) ? list.items[list.count - 1] : NULL;
}

typedef union call_plan {
  gemm_call_plan gemm;
  moe_call_plan moe;
  attention_plan attention;
} call_plan;

static bool same_call(const problem *left, const problem *right) {
  static call_plan plans[2];
  static ts_number_list lengths[2][2];
  memset(plans, 0, sizeof plans);
  memset(lengths, 0, sizeof lengths);
  for (int i = 0; i < 2; ++i) {
    const problem *item = i ? right : left;
    if (problem_moe_call(item)) plans[i].moe = *problem_moe_call(item);
    if (problem_moe_call(item)) plans[i].moe.args.act = NULL;
    if (problem_attention_plan(item)) {
      plans[i].attention = *problem_attention_plan(item);
      memcpy(&lengths[i][0], plans[i].attention.q_lens, sizeof lengths[i][0]);
      memcpy(&lengths[i][1], plans[i].attention.kv_lens, sizeof lengths[i][1]);
      plans[i].attention.q_lens = plans[i].attention.kv_lens = NULL;
    }
    if (!problem_gemm_call(item)) continue;
    plans[i].gemm = *problem_gemm_call(item);
    // These point into the problem, and `checked` has their text.
    plans[i].gemm.args.epilogue = plans[i].gemm.args.a_op = plans[i].gemm.args.b_op = NULL;
    plans[i].gemm.weights = (ts_flatmm_args){.group = plans[i].gemm.weights.group};
  }
  if (memcmp(lengths[0], lengths[1], sizeof *lengths) != 0) return false;
  return memcmp(&plans[0], &plans[1], sizeof *plans) == 0; // NOLINT: the caller rules out padding
}

// `base`, with this value for the key.
static const problem *changed(const char *base, const char *key, const char *value) {
  char pair[TS_LINE_NAME_SIZE], line[TS_LINE_SIZE];
  (void)snprintf(pair, sizeof pair, " %s=", key);
  const char *old = strstr(base, pair), *after = old ? strchrnul(old + 1, ' ') : "";
  (void)snprintf(line, sizeof line, "%.*s%s%s%s", (int)(old ? old - base : (long)strlen(base)),
                 base, after, pair, value);
  return read_line(line);
}

static const char *const *values_for(const ts_key *key) {
  static const char *const numbers[] = {"96", "16384", NULL}, *const reals[] = {"0.25", NULL};
  static const char *const lists[] = {"9", "99999,999,9999", NULL};
  static const char *const names[] = {"halve", "relu", NULL};
  return key->words                    ? key->words
         : key->kind == TS_KEY_NUMBER  ? numbers
         : key->kind == TS_KEY_NUMBERS ? lists
         : key->kind == TS_KEY_REAL    ? reals
                                       : names;
}

// How many values of the key are accepted, and leave the call as it is.
static int unheeded_values(const char *base, const problem *usual, const ts_key *key) {
  int count = 0;
  for (const char *const *value = values_for(key); *value; ++value) {
    const problem *other = changed(base, key->name, *value);
    if (!other || !same_call(usual, other)) continue;
    // A choice may restate what the line already has. No other value here does.
    count += !key->words || strcmp(problem_line(usual), problem_line(other)) != 0;
  }
  return count;
}

#define SIZES "m=4 n=6 k=64 batch=2"
#define LAYER "moe tokens=5 hidden=64 inter=32 experts=3 topk=2"
#define HEADS "attention batch=2 heads=2 q_len=3 kv_len=5 dim=8"
#define STRIDES " q_strides=99,8,16 k_strides=99,8,16 v_strides=99,8,16 o_strides=99,8,16"

TEST(every_key_changes_the_call_or_is_refused) {
  static const struct {
    const ts_schema *schema;
    const char *base;
  } cases[] = {
      {&ts_gemm_schema, "gemm " SIZES},
      {&ts_gemm_schema, "gemm " SIZES " dtype=i8 scale=block epilogue=bias"},
      {&ts_gemm_schema, "gemm " SIZES " epilogue=swish"},
      {&ts_gemm_schema, "gemm " SIZES " epilogue=bilinear"},
      {&ts_flatmm_schema, "flatmm " SIZES " weights=int4"},
      {&ts_flatmm_schema, "flatmm " SIZES " dtype=fp8 scale=row gated=silu epilogue=add"},
      {&ts_moe_schema, LAYER},
      {&ts_moe_schema, LAYER " dtype=i8 scale=block bias=1 part=parts"},
      {&ts_moe_schema, LAYER " part=sort"},
      {&ts_attention_schema, HEADS},
      {&ts_attention_schema, HEADS STRIDES},
      {&ts_attention_schema, HEADS " kv=fp8 page=4 bias=full sink=1 lse=1"},
  };
  for (size_t i = 0; i < COUNT(cases); ++i) {
    const problem *usual = read_line(cases[i].base);
    if (!usual) fail_msg("%s", why.message);
    assert_true(same_call(usual, read_line(cases[i].base)));
    for (const ts_key *key = cases[i].schema->keys; key->name; ++key)
      if (unheeded_values(cases[i].base, usual, key))
        fail_msg("%s ignores %s", cases[i].base, key->name);
    problem_list_free(&list);
  }
}

TEST(no_real_is_cut_down_to_fit) {
  const ts_schema *const schemas[] = {&ts_gemm_schema, &ts_flatmm_schema, &ts_moe_schema,
                                      &ts_attention_schema};
  const char *const bases[] = {"gemm " SIZES " epilogue=bilinear",
                               "flatmm " SIZES " epilogue=bilinear gated=silu_clamp", LAYER, HEADS};
  for (size_t i = 0; i < COUNT(bases); ++i)
    for (const ts_key *key = schemas[i]->keys; key->name; ++key) {
      if (key->kind != TS_KEY_REAL || key->absent) continue;
      assert_non_null(changed(bases[i], key->name, "1e-30"));
      assert_null(changed(bases[i], key->name, "nan"));
      assert_null(changed(bases[i], key->name, "1e60"));
      assert_null(changed(bases[i], key->name, "1e-60"));
      assert_contains(why.message, "outside f32's range");
    }
  assert_null(changed(HEADS, "softmax_scale", "0"));
  problem_list_free(&list);
}

TEST(a_key_without_effect_is_named_or_in_a_stored_line_dropped) {
  static const char *const cases[][3] = {
      {"gemm " SIZES " dtype=bf16 epilogue=bias", "beta=2", "beta (2) has nothing to multiply"},
      {"gemm " SIZES " dtype=bf16 epilogue=swish", "beta=0", "beta (0) has nothing to multiply"},
      {"gemm " SIZES " dtype=bf16", "alpha=0", "would discard the product"},
      {"gemm " SIZES " dtype=bf16 epilogue=bias", "ldd=9", "takes no full D"},
      {"flatmm " SIZES " dtype=bf16", "stride_d=9", "takes no D"},
      {LAYER " dtype=bf16 part=sort", "limit=2", "limit is for the products"},
      {HEADS " dtype=bf16", "head_values=one", "head_values goes only with"},
  };
  for (size_t i = 0; i < COUNT(cases); ++i) {
    char line[TS_LINE_SIZE];
    (void)snprintf(line, sizeof line, "%s %s", cases[i][0], cases[i][1]);
    assert_null(read_line(line));
    assert_contains(why.message, cases[i][2]);
    assert_true(problem_list_add_pruned(&list, line, "", &mock_set, &why));
    assert_string_equal(problem_line(list.items[0]), cases[i][0]);
    problem_list_free(&list);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_key_changes_the_call_or_is_refused),
      cmocka_unit_test(no_real_is_cut_down_to_fit),
      cmocka_unit_test(a_key_without_effect_is_named_or_in_a_stored_line_dropped),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
