#include <stdio.h>

#include "gen/ops/attention/problem.h"
#include "tests/support/unit.h"

static problem_list list;
static failure why;

static bool read_keys(const char *keys) {
  char line[2 * TS_LINE_SIZE];
  (void)snprintf(line, sizeof line, "attention %s", keys);
  problem_list_free(&list);
  return problem_list_add_line(&list, line, NULL, &why);
}

static const ts_attention_args *args_of(const char *keys) {
  if (!read_keys(keys)) fail_msg("%s", why.message);
  return &problem_attention_plan(list.items[0])->args;
}

static const char *respelled(const char *keys) {
  args_of(keys);
  return problem_line(list.items[0]) + strlen("attention ");
}

TEST(spells_a_problem_one_way) {
  assert_string_equal(respelled("dim=8 v_dim=8 KV_LEN=3,4 q_len=1,2 batch=2 heads=2 kv_heads=2 "
                                "kv=bf16 out=bf16 mask=causal window_right=0 split_kv=auto page=0"),
                      "heads=2 q_len=1,2 kv_len=3,4 dim=8 dtype=bf16 mask=causal");
  const char *everything =
      "batch=3 heads=4 kv_heads=2 q_len=5 kv_len=6 max_q_len=7 max_kv_len=8 dim=9 v_dim=10 "
      "dtype=f16 kv=fp8 out=f32 softmax_scale=0.1 mask=causal_top window=11 window_right=12 "
      "bias=full softcap=13 sink=1 lse=1 page=2 pages=99 split_kv=3 layout=bhsd gap=1 "
      "k_strides=100,20,9 offset=2 bias_shared=heads head_values=sequence kv_scale=0";
  assert_string_equal(respelled(everything), everything);
}

TEST(packs_what_has_a_list_of_lengths) {
  const ts_attention_args *args = args_of("q_len=7,5 kv_len=129,0 dim=8");
  assert_true(args->q_starts && args->kv_starts && !args->kv_lens);
  const int64_t found[] = {args->batch, args->q_len, args->q_tokens, args->kv_len, args->kv_tokens};
  assert_memory_equal(found, ((int64_t[]){2, 7, 12, 129, 129}), sizeof found);
  args = args_of("q_len=1 kv_len=3,4 dim=8 cache=padded");
  assert_true(!args->q_starts && !args->kv_starts && args->kv_lens);
  args = args_of("q_len=1 kv_len=1,17,33 max_kv_len=64 dim=8 page=16");
  assert_true(!args->kv_starts && args->kv_lens && args->page_table);
  assert_int_equal(args->pages, 1 + 2 + 3 + 3);
  assert_int_equal(args->page_table_stride, 4);
}

TEST(lays_out_both_orders_of_axes) {
  const ts_attention_input *k = &args_of("heads=6 kv_heads=3 q_len=1 kv_len=5 dim=8")->k;
  assert_true(k->batch_stride == 120 && k->head_stride == 8 && k->token_stride == 24);
  k = &args_of("heads=6 kv_heads=3 q_len=1 kv_len=5 dim=8 layout=bhsd gap=2")->k;
  assert_true(k->batch_stride == 158 && k->head_stride == 52 && k->token_stride == 10);
}

#define SHAPE "q_len=2 kv_len=3 dim=8 "
#define LARGEST "9223372036854775807"

TEST(names_the_cause_of_a_bad_line) {
  static const char *const cases[][2] = {
      {"q_len=1 dim=8", "needs the key kv_len"},
      {"q_len=1 kv_len=1 dim=577 v_dim=512", "dim (577) is above the limit of 576"},
      {"q_len=1 kv_len=1 dim=576", "v_dim is dim (576) unless it is given, and its limit is 512"},
      {SHAPE "v_dim=9 latent=1", "v_dim (9) cannot be more than dim (8)"},
      {SHAPE "latent=1 v_strides=1,2,3", "v_strides does not go with latent"},
      {SHAPE "latent=1 page=8 kv_layout=chunked", "latent does not go with a chunked cache"},
      {SHAPE "kv_layout=chunked", "kv_layout is set, but page"},
      {SHAPE "kv=fp8 page=8 kv_layout=chunked", "a dim in multiples of 16, not 8"},
      {SHAPE "page=70000 kv_layout=chunked", "limit of 2^16"},
      {SHAPE "page=8 kv_layout=chunked k_strides=64,64,8", "implies its own"},
      {SHAPE "holes=1", "holes is set, but page"},
      {SHAPE "page_index=csr", "page_index needs page"},
      {SHAPE "invariant=1 split_kv=2", "split_kv does not go with invariant"},
      {"q_len=1,,2 kv_len=1 dim=8", "q_len takes a whole number from 0 up, not ''"},
      {"q_len=1 kv_len=4,-1 dim=8", "not '-1'"},
      {"q_len=1,2 kv_len=1,2,3 dim=8", "q_len lists 2 sequences, but kv_len 3"},
      {"batch=3 q_len=1,2 kv_len=1 dim=8", "batch is 3, but the lengths list 2"},
      {"q_len=" LARGEST "," LARGEST " max_q_len=1 kv_len=1 dim=8", "above the limit of 2^30"},
      {"q_len=1 kv_len=" LARGEST " max_kv_len=1 dim=8 cache=padded", "above the limit of 2^30"},
      {SHAPE "batch=" LARGEST " page=1", "above the limit of 2^30"},
      {"heads=1000000000 q_len=1000000000 kv_len=1 dim=256", "overflow 2^48 bytes"},
      {SHAPE "heads=4 kv_heads=3", "does not divide"},
      {SHAPE "kv_heads=0", "from 1 up"},
      {SHAPE "v_dim=0", "from 1 up"},
      {SHAPE "dtype=fp8", "only K and V may be fp8"},
      {SHAPE "mask=casual", "did you mean 'causal'?"},
      {SHAPE "split_k=2", "split by split_kv"},
      {SHAPE "softcap=-1", "must be a positive"},
      {SHAPE "pages=4", "pages needs page"},
      {SHAPE "page=1 pages=2", "pages is 2, but the sequences fill 3"},
      {SHAPE "page=1 cache=padded", "cache does not go with page"},
      {SHAPE "kv_scale=0", "goes only with kv=fp8"},
      {SHAPE "bias_shared=both", "goes only with bias=full"},
      {SHAPE "v_strides=1,2", "v_strides takes three numbers"},
      {SHAPE "q_strides=0,0,7", "q.token_stride (7) lets rows overlap"},
      {SHAPE "gap=2000000", "gap is larger than"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    if (read_keys(cases[i][0])) fail_msg("accepted: %s", cases[i][0]);
    assert_contains(why.message, cases[i][1]);
    assert_int_equal(why.exit_status, EXIT_BAD_INPUT);
  }
}

TEST(limits_the_length_of_a_list) {
  char keys[TS_LINE_SIZE] = "dim=8 q_len=1 kv_len=1";
  for (int i = 1; i < TS_LINE_LIST_SIZE; ++i)
    memcpy(strchr(keys, 0), ",1", sizeof ",1");
  assert_int_equal(args_of(keys)->batch, TS_LINE_LIST_SIZE);
  memcpy(strchr(keys, 0), ",1", sizeof ",1");
  assert_false(read_keys(keys));
  assert_contains(why.message, "kv_len lists more than 256 numbers");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(spells_a_problem_one_way),
      cmocka_unit_test(packs_what_has_a_list_of_lengths),
      cmocka_unit_test(lays_out_both_orders_of_axes),
      cmocka_unit_test(names_the_cause_of_a_bad_line),
      cmocka_unit_test(limits_the_length_of_a_list),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
