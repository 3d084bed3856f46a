// The routings that checks draw, and the reference's sorting.
#include <math.h>

#include "tests/support/unit.h"
#include "tools/ops/moe/routing.h"

enum { BLOCK = 16, ROOM = 256 };

static routes drawn(int64_t tokens, int64_t global_experts, moe_routing kind) {
  const ts_moe_problem p = {
      .tokens = tokens, .topk = 2, .experts = 6, .global_experts = global_experts};
  routes r;
  routes_draw(&r, &p, kind, 1);
  return r;
}

static int64_t used_experts(const routes *r) {
  int64_t used = 0;
  for (int64_t e = 0; e < r->experts; ++e)
    used += routes_to(r, e) > 0;
  return used;
}

TEST(each_routing_is_what_its_name_says) {
  for (moe_routing kind = ROUTING_UNIFORM; kind < ROUTING_KINDS; ++kind) {
    routes r = drawn(600, 0, kind);
    int negative = 0, too_large = 0, twice = 0;
    for (int64_t entry = 0; entry < 1200; ++entry) {
      negative += r.ids[entry] < 0;
      too_large += r.ids[entry] >= 6;
      twice += entry % 2 && r.local[entry] >= 0 && r.ids[entry] == r.ids[entry - 1];
      assert_int_equal(isnan(r.weights[entry]) != 0, r.local[entry] < 0);
    }
    assert_int_equal(negative > 0, kind == ROUTING_UNROUTED);
    assert_int_equal(too_large > 0, kind == ROUTING_STALE);
    assert_int_equal(twice > 0, kind == ROUTING_REPEATED);
    assert_int_equal(token_is_routed(&r, 1), !negative && !too_large);
    assert_int_equal(used_experts(&r), kind == ROUTING_ONE || kind == ROUTING_LAST ? 2 : 6);
    if (kind == ROUTING_LAST) assert_int_equal(routes_to(&r, 4) + routes_to(&r, 5), 1200);
    if (kind == ROUTING_SKEWED) assert_true(routes_to(&r, 0) > 4 * routes_to(&r, 5));
    routes_free(&r);
  }
}

TEST(a_map_gives_each_local_expert_one_global_id) {
  routes r = drawn(100, 15, ROUTING_UNIFORM);
  int seen = 0, elsewhere = 0, moved = 0;
  for (int id = 0; id < 15; ++id) {
    if (r.map[id] >= 0) seen |= 1 << r.map[id];
    elsewhere += r.map[id] == -1;
    moved += r.map[id] >= 0 && r.map[id] != id;
  }
  assert_int_equal(seen, 63);
  assert_int_equal(elsewhere, 9);
  assert_true(moved > 0);
  routes_free(&r);
}

typedef struct arrays {
  int32_t token_ids[ROOM], expert_ids[ROOM / BLOCK], num_valid, first_blocks[7];
  float weights[ROOM];
} arrays;

static ts_sorted_tokens view(arrays *a) {
  return (ts_sorted_tokens){BLOCK,         a->token_ids,  a->weights,
                            a->expert_ids, &a->num_valid, a->first_blocks};
}

TEST(sorts_into_padded_blocks) {
  routes r = drawn(BLOCK + 1, 0, ROUTING_LAST); // slot 0 goes to expert 5, and slot 1 to 4
  arrays a = {0};
  const ts_sorted_tokens sorted = view(&a);
  routes_sort(&r, &sorted);
  assert_int_equal(a.num_valid, 4 * BLOCK);
  assert_memory_equal(a.expert_ids, ((int32_t[]){4, 4, 5, 5}), 4 * sizeof(int32_t));
  assert_memory_equal(a.first_blocks, ((int32_t[]){0, 0, 0, 0, 0, 2, 4}), sizeof a.first_blocks);
  assert_int_equal(a.token_ids[16], 0x01000010);
  assert_int_equal(a.token_ids[17], 0x02000011);
  assert_int_equal(a.token_ids[35], 0x00000003);
  assert_true(a.weights[17] == 0 && a.weights[35] == r.weights[6]);

  add_foreign_block(&r, &sorted, ROOM, -1);
  assert_int_equal(a.num_valid, 5 * BLOCK);
  assert_memory_equal(a.expert_ids, ((int32_t[]){-1, 4, 4, 5, 5}), 5 * sizeof(int32_t));
  assert_int_equal(a.token_ids[32], 0x01000010);
  routes_free(&r);
}

#define assert_found(message_part, ...)                                                            \
  do {                                                                                             \
    got = right;                                                                                   \
    __VA_ARGS__;                                                                                   \
    assert_false(sorted_matches(&theirs, &ours, 6, &why));                                         \
    assert_contains(why.message, message_part);                                                    \
  } while (0)

TEST(finds_any_wrong_entry) {
  routes r = drawn(BLOCK + 1, 0, ROUTING_LAST);
  arrays right = {0};
  const ts_sorted_tokens ours = view(&right);
  routes_sort(&r, &ours);
  arrays got = right;
  const ts_sorted_tokens theirs = view(&got);
  failure why;
  got.token_ids[got.num_valid] = 99; // past the valid rows
  assert_true(sorted_matches(&theirs, &ours, 6, &why));
  assert_found("num_valid[0] is 48, not 64", got.num_valid = 48);
  assert_found("expert_ids[3] is 4, not 5", got.expert_ids[3] = 4);
  assert_found("token_ids[0] is token 0, slot 0, not token 0, slot 1", got.token_ids[0] = 0);
  assert_found("token_ids[63] is token 17, slot 0", got.token_ids[63] = 17);
  assert_found("weights[63] is nan, not 0", got.weights[63] = NAN);
  assert_found("first_blocks[6] is 0, not 4", got.first_blocks[6] = 0);
  routes_free(&r);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_routing_is_what_its_name_says),
      cmocka_unit_test(a_map_gives_each_local_expert_one_global_id),
      cmocka_unit_test(sorts_into_padded_blocks),
      cmocka_unit_test(finds_any_wrong_entry),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
