// The reference's numbers and expressions, against values worked out elsewhere.
#include <math.h>

#include "tests/support/unit.h"
#include "tools/harness/numbers.h"
#include "tools/reference/expression.h"

static const char *const variables[] = {"acc", "d0", NULL};
static expression parsed;
static failure why;

static bounded evaluate(const char *text, bounded acc) {
  if (!expression_parse(&parsed, text, variables, &why)) fail_msg("%s", why.message);
  return expression_evaluate(&parsed, (bounded[]){acc, {3, 0}}, (arithmetic){0});
}

static void assert_value(const char *text, double acc, double expected) {
  double value = evaluate(text, (bounded){acc, 0}).value;
  if (!(fabs(value - expected) < 1e-9)) fail_msg("%s is %.12g, not %.12g", text, value, expected);
}

TEST(rounds_every_16_bit_tie_to_even) {
  const ts_type types[] = {TS_F16, TS_BF16};
  for (int t = 0; t < 2; ++t) {
    uint16_t infinity = types[t] == TS_F16 ? 0x7c00 : 0x7f80, back;
    for (uint16_t bits = 0; bits + 1 < infinity; ++bits) {
      const uint16_t pair[] = {bits, bits + 1};
      double low = load_element(types[t], pair, 0), high = load_element(types[t], pair, 1);
      double tie = (low + high) / 2;
      assert_true(round_to_type(types[t], -tie) == (bits % 2 ? -high : -low));
      assert_true(round_to_type(types[t], nextafter(tie, 0)) == low);
      assert_true(round_to_type(types[t], nextafter(tie, INFINITY)) == high);
      store_element(types[t], &back, 0, -low);
      assert_int_equal(back, bits | 0x8000);
    }
  }
}

TEST(knows_the_ends_of_each_type) {
  const uint16_t halves[] = {0x3c00, 0x0001, 0x7bff, 0xffff, 0xc049};
  assert_true(load_element(TS_F16, halves, 0) == 1);
  assert_true(load_element(TS_F16, halves, 1) == 0x1p-24);
  assert_true(load_element(TS_F16, halves, 2) == 65504);
  assert_true(isnan(load_element(TS_F16, halves, 3)) && isnan(load_element(TS_BF16, halves, 3)));
  assert_true(load_element(TS_BF16, halves, 4) == -3.140625);
  assert_true(round_to_type(TS_F16, 65519) == 65504 && round_to_type(TS_F16, 65520) == INFINITY);
  assert_true(round_to_type(TS_F32, 0.1) == 0.1F && round_to_type(TS_F32, -1e300) == -INFINITY);
  assert_true(round_to_type(TS_I8, 2.5) == 2 && round_to_type(TS_I8, -3.5) == -4);
  assert_true(round_to_type(TS_I8, -200) == -128 && round_to_type(TS_I32, 1e30) == INT32_MAX);
}

TEST(follows_precedence) {
  assert_value("1 + 2 * 3 - 8 / 4 / 2", 0, 6);
  assert_value("10 - acc - d0", 2, 5);
  assert_value("-(acc + d0) * - -2", 2, -10);
  assert_value(" .5e1*acc ", 2, 10);
  assert_value("0.1", 0, 0.1F);
}

TEST(knows_every_function) {
  assert_value("relu(acc) + abs(acc)", -2, 2);
  assert_value("min(acc, d0) + 10 * max(acc, d0)", 2, 32);
  assert_value("clamp(acc, -1, d0) + clamp(-acc, -1, d0) + clamp(0.5, -1, d0)", 7, 2.5);
  assert_value("exp(acc)", 1, 2.718281828459);
  assert_value("tanh(acc)", 1, 0.761594155956);
  assert_value("sigmoid(acc)", 1, 0.731058578630);
  assert_value("silu(acc)", -1, -0.268941421370);
  assert_value("gelu(acc)", 1, 0.841344746069);
  assert_value("gelu_tanh(acc)", 1, 0.841191990608);
}

TEST(bounds_whatever_a_shifted_input_gives) {
  static const char *const texts[] = {
      "gelu(acc) * d0",  "gelu_tanh(acc)",     "silu(acc) - acc", "exp(acc) / (acc + 9)",
      "tanh(acc * acc)", "clamp(acc, -1, d0)", "sigmoid(-acc)",   "min(relu(acc), abs(acc - 1))"};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; ++i)
    for (int step = -400; step <= 400; ++step) {
      double x = step / 100.0, shift = 0.02;
      bounded around = evaluate(texts[i], (bounded){x, shift});
      assert_true(around.error < 10 * shift * fmax(1, fabs(around.value))); // no slope passes 8
      for (int side = -1; side <= 1; side += 2)
        assert_true(fabs(evaluate(texts[i], (bounded){x + side * shift, 0}).value - around.value) <=
                    around.error + 1e-12);
    }
}

TEST(keeps_exact_results_exact_and_poles_unbounded) {
  assert_true(evaluate("relu(acc * 0.5 + d0)", (bounded){5, 0}).error == 0);
  assert_true(evaluate("relu(acc)", (bounded){-5, 1}).error == 0);
  assert_true(evaluate("acc * 0.1", (bounded){3, 0}).error > 0);
  assert_true(isinf(evaluate("1 / acc", (bounded){0.5, 1}).error));
  assert_true(isinf(evaluate("exp(acc)", (bounded){89, 0}).error));
}

TEST(refuses_what_it_cannot_read) {
  static const char *const texts[] = {"",     "acc +",    "(acc",     "acc d0",
                                      "accu", "min(acc)", "relu acc", "relu(acc, d0)"};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; ++i) {
    assert_false(expression_parse(&parsed, texts[i], variables, &why));
    assert_contains(why.message, "expected");
  }
  char deep[1000] = "";
  memset(deep, '(', sizeof deep - 1);
  assert_false(expression_parse(&parsed, deep, variables, &why));
  assert_contains(why.message, "nested too deeply");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(rounds_every_16_bit_tie_to_even),
      cmocka_unit_test(knows_the_ends_of_each_type),
      cmocka_unit_test(follows_precedence),
      cmocka_unit_test(knows_every_function),
      cmocka_unit_test(bounds_whatever_a_shifted_input_gives),
      cmocka_unit_test(keeps_exact_results_exact_and_poles_unbounded),
      cmocka_unit_test(refuses_what_it_cannot_read),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
