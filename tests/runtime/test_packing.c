// The packed orders against their formulas, and the packer's errors.
#include <stdlib.h>

#include "runtime/include/tilesmith.h"
#include "tests/support/unit.h"
#include "tools/harness/numbers.h"

enum { ROOM = 1 << 16, UNTOUCHED = 0xcd };

static const ts_weight_order shuffle = {"shuffle16x16", 1}, nibbles = {"nibbles16x32", 1};
static uint8_t plain[ROOM], scales[ROOM], packed[ROOM], expected[ROOM];

static int64_t round_up(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

static ts_packing describe(int64_t n, int64_t k, ts_type dtype, ts_weights weights) {
  return (ts_packing){sizeof(ts_packing),
                      n,
                      k,
                      dtype,
                      weights,
                      .order = weights == TS_WEIGHTS_DTYPE ? shuffle : nibbles};
}

static size_t pack_random(const ts_packing *packing, int64_t ld) {
  for (size_t i = 0; i < ROOM; ++i) {
    plain[i] = (uint8_t)mix_bits(1, i);
    scales[i] = (uint8_t)mix_bits(2, i);
  }
  memset(packed, UNTOUCHED, ROOM);
  memset(expected, UNTOUCHED, ROOM);
  size_t size;
  const void *group_scales = packing->weights == TS_WEIGHTS_DTYPE ? NULL : scales;
  if (ts_packed_size(packing, &size) ||
      ts_pack_weights(packing, plain, ld, group_scales, packed, size))
    fail_msg("%s", ts_last_error());
  assert_int_equal(size % 16, 0);
  return size;
}

static void assert_shuffled(ts_packing packing, int64_t bytes) {
  const int64_t ld = packing.k + 3, p = 16 / bytes, sides = 1 + packing.gated;
  const int64_t rows = round_up(packing.n, 16), columns = round_up(packing.k, 32);
  const int64_t stride = packing.ld ? packing.ld : columns;
  assert_int_equal(pack_random(&packing, ld), sides * rows * stride * bytes);
  for (int64_t side = 0; side < sides; ++side)
    for (int64_t n = 0; n < rows; ++n)
      for (int64_t k = 0; k < columns; ++k) {
        int64_t at = n / 16 * 16 * stride + k / p * 16 * p + n % 16 * p + k % p;
        uint8_t *to = memset(expected + (side * rows * stride + at) * bytes, 0, bytes);
        if (n < packing.n && k < packing.k)
          memcpy(to, plain + ((side * packing.n + n) * ld + k) * bytes, bytes);
      }
  assert_memory_equal(packed, expected, ROOM);
}

static const int64_t shapes[][2] = {{1, 1}, {16, 32}, {17, 33}, {48, 128}, {5, 135}, {35, 15}};
enum { SHAPE_COUNT = sizeof shapes / sizeof *shapes };

TEST(shuffles_8_and_16_bits_by_the_formula) {
  for (int i = 0; i < SHAPE_COUNT; ++i)
    for (int variant = 0; variant < 8; ++variant) {
      int64_t bytes = 1 + variant % 2;
      ts_packing packing =
          describe(shapes[i][0], shapes[i][1], bytes == 1 ? TS_FP8 : TS_F16, TS_WEIGHTS_DTYPE);
      packing.gated = variant / 2 % 2;
      packing.ld = variant / 4 ? 167 : 0;
      assert_shuffled(packing, bytes);
    }
}

static void expect_nibbles(const ts_packing *packing, int64_t side, int64_t n, uint8_t *to) {
  const int64_t columns = round_up(packing->k, 32);
  const uint8_t *row = plain + (side * packing->n + n) * ((packing->k + 1) / 2);
  for (int64_t word = 0; word < columns; word += 8)
    for (int p = 0; p < 8; ++p) {
      int64_t k = word / 32 * 32 + p % 4 * 8 + word % 32 / 8 * 2 + p / 4;
      int zero = packing->weights == TS_WEIGHTS_INT4 ? 8 : 0;
      int nibble = n < packing->n && k < packing->k ? row[k / 2] >> k % 2 * 4 & 15 : zero;
      int64_t at = n / 16 * 16 * columns + word / 32 * 16 * 32 + n % 16 * 32 + word % 32 + p;
      to[at / 2] = (uint8_t)(p % 2 ? to[at / 2] | nibble << 4 : nibble);
    }
}

static void assert_nibble_order(ts_packing packing, int64_t group) {
  const int64_t sides = 1 + packing.gated, rows = round_up(packing.n, 16);
  const int64_t side_bytes = rows * round_up(packing.k, 32) / 2;
  const int64_t groups = (packing.k + group - 1) / group;
  const int64_t bytes = packing.weights == TS_WEIGHTS_INT4 ? 2 : 1;
  assert_int_equal(pack_random(&packing, 0), sides * (side_bytes + rows * groups * bytes));
  for (int64_t side = 0; side < sides; ++side)
    for (int64_t n = 0; n < rows; ++n) {
      expect_nibbles(&packing, side, n, expected + side * side_bytes);
      for (int64_t g = 0; g < groups; ++g) {
        int64_t at = ((side * rows / 16 + n / 16) * groups + g) * 16 + n % 16;
        uint8_t *to = expected + sides * side_bytes + at * bytes;
        memset(to, bytes == 1 ? 127 : 0, bytes);
        if (n < packing.n)
          memcpy(to, scales + ((side * packing.n + n) * groups + g) * bytes, bytes);
      }
    }
  assert_memory_equal(packed, expected, ROOM);
}

TEST(orders_4_bits_and_their_scales_by_the_formula) {
  for (int i = 0; i < SHAPE_COUNT; ++i)
    for (int gated = 0; gated <= 1; ++gated) {
      ts_packing packing = describe(shapes[i][0], shapes[i][1], TS_BF16, TS_WEIGHTS_MXFP4);
      packing.gated = gated;
      assert_nibble_order(packing, 32);
      packing.weights = TS_WEIGHTS_INT4;
      assert_nibble_order(packing, 128);
      const int64_t groups[] = {32, 64, packing.k, packing.k + 1000};
      for (size_t g = 0; g < sizeof groups / sizeof *groups; ++g)
        assert_nibble_order(packing, packing.group = groups[g]);
    }
}

static void assert_round_trip(ts_packing packing) {
  static uint8_t back[ROOM], scales_back[ROOM];
  const bool small = packing.weights != TS_WEIGHTS_DTYPE;
  const int64_t ld = round_up(packing.k, 2) + 4, stride = small ? ld / 2 : ld * 2;
  const int64_t row_bytes = small ? (packing.k + 1) / 2 : packing.k * 2, rows = 2 * packing.n;
  size_t size = pack_random(&packing, ld);
  memset(back, UNTOUCHED, ROOM);
  assert_int_equal(ts_unpack_weights(&packing, back, ld, small ? scales_back : NULL, packed, size),
                   TS_OK);
  for (int64_t row = 0; row < rows; ++row) {
    uint8_t *to = memcpy(expected + row * stride, plain + row * stride, row_bytes);
    if (small && packing.k % 2) to[row_bytes - 1] &= 15;
  }
  assert_memory_equal(back, expected, ROOM);
  if (packing.weights == TS_WEIGHTS_INT4)
    assert_memory_equal(scales_back, scales, rows * ((packing.k + 127) / 128) * 2);
  if (packing.weights == TS_WEIGHTS_MXFP4)
    assert_memory_equal(scales_back, scales, rows * ((packing.k + 31) / 32));
}

TEST(unpacks_what_it_packed) {
  for (int i = 0; i < SHAPE_COUNT; ++i)
    for (ts_weights weights = TS_WEIGHTS_DTYPE; weights <= TS_WEIGHTS_MXFP4; ++weights) {
      ts_packing packing = describe(shapes[i][0], shapes[i][1], TS_F16, weights);
      packing.gated = 1;
      assert_round_trip(packing);
    }
}

TEST(packs_nothing_without_pointers) {
  for (ts_weights weights = TS_WEIGHTS_DTYPE; weights <= TS_WEIGHTS_MXFP4; ++weights)
    for (int64_t n = 0; n <= 1; ++n) {
      ts_packing packing = describe(n, 1 - n, TS_TYPE_DEFAULT, weights);
      assert_int_equal(ts_pack_weights(&packing, NULL, 0, NULL, NULL, 0), TS_OK);
    }
}

// The arguments after the message change a valid call, which packs 20x64 int4 weights.
#define REFUSED(message, ...)                                                                      \
  do {                                                                                             \
    ts_packing x = describe(20, 64, TS_BF16, TS_WEIGHTS_INT4);                                     \
    struct {                                                                                       \
      void *plain, *scales;                                                                        \
      int64_t ld;                                                                                  \
      size_t size;                                                                                 \
    } call = {plain, scales, 0, ROOM};                                                             \
    __VA_ARGS__;                                                                                   \
    assert_int_equal(ts_pack_weights(&x, call.plain, call.ld, call.scales, packed, call.size),     \
                     TS_INVALID_ARGUMENT);                                                         \
    assert_contains(ts_last_error(), message);                                                     \
  } while (0)
#define WIDE x.weights = TS_WEIGHTS_DTYPE, x.order = shuffle

TEST(names_what_is_wrong) {
  REFUSED("sizeof(ts_packing)", x.size = 0);
  REFUSED("k is negative", x.k = -1);
  REFUSED("overflow", x.n = x.k = INT64_C(1) << 40);
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  REFUSED("weights (9) is not", x.weights = (ts_weights)9);
  REFUSED("not dtype=f32", x.dtype = TS_F32);
  REFUSED("needs dtype bf16 or f16", x.dtype = TS_I8);
  REFUSED("group (48) must be", x.group = 48);
  REFUSED("group (16) must be", x.group = 16);
  REFUSED("group (-32) must be", x.group = -32);
  REFUSED("mxfp4's group is 32", x.weights = TS_WEIGHTS_MXFP4, x.group = 64);
  REFUSED("only with 4-bit", WIDE, x.group = 64);
  REFUSED("no row stride", x.ld = 64);
  REFUSED("shorter than k padded to 64", WIDE, x.k = 33, x.ld = 40);
  REFUSED("order is not stated", x.order.name = NULL);
  REFUSED("order is shuffle16x16 version 1, but", x.order = shuffle);
  REFUSED("version 2, but", x.order.version = 2);
  REFUSED("take 1088 bytes", call.size = 1087);
  REFUSED("ld (62) is shorter", call.ld = 62);
  REFUSED("ld (65) is odd", call.ld = 65);
  REFUSED("plain weights are null", call.plain = NULL);
  REFUSED("in place", call.plain = packed);
  REFUSED("group_scales is null", call.scales = NULL);
  REFUSED("only 4-bit and MX weights have group_scales", WIDE);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(shuffles_8_and_16_bits_by_the_formula),
      cmocka_unit_test(orders_4_bits_and_their_scales_by_the_formula),
      cmocka_unit_test(unpacks_what_it_packed),
      cmocka_unit_test(packs_nothing_without_pointers),
      cmocka_unit_test(names_what_is_wrong),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
