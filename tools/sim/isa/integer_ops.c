// Vector integer and bit operations.
#include "tools/sim/isa/lanewise.h"
#include "tools/sim/isa/opcodes.h"

#define MEDIAN(a, b, c) GREATER(LESSER(a, b), LESSER(GREATER(a, b), c))
#define U24(x) ((x) & 0xffffff)
#define I24(x) ((int64_t)((int32_t)((uint32_t)(x) << 8) >> 8))

INLINE int64_t within(int64_t value, int64_t low, int64_t high) {
  return value < low ? low : value > high ? high : value;
}

#define FIT_U16(x) (clamp ? within(x, 0, UINT16_MAX) : (x))
#define FIT_I16(x) (clamp ? within(x, INT16_MIN, INT16_MAX) : (x))
#define FIT_U32(x) (clamp ? within(x, 0, UINT32_MAX) : (x))
#define FIT_I32(x) (clamp ? within(x, INT32_MIN, INT32_MAX) : (x))

INLINE uint32_t add_with_carry(uint32_t a, uint32_t b, uint32_t in, uint32_t *out) {
  uint32_t sum = a + b;
  *out = (sum < a) | (sum + in < sum);
  return sum + in;
}

INLINE uint32_t subtract_with_borrow(uint32_t a, uint32_t b, uint32_t in, uint32_t *out) {
  *out = (a < b) | (a - b < in);
  return a - b - in;
}

INLINE uint64_t add_wide(uint64_t a, uint64_t b, uint32_t *carry) {
  *carry = a + b < a;
  return a + b;
}

// The "carry" of a signed sum is the sign of its 65-bit value.
INLINE uint64_t add_wide_signed(int64_t a, int64_t b, uint32_t *carry) {
  uint64_t sum = add_wide((uint64_t)a, (uint64_t)b, carry);
  *carry ^= (a < 0) ^ (b < 0);
  return sum;
}

// Selectors 0 to 7 pick a byte of high:low, 8 to 11 the sign of a half, 12 zero, the rest ones.
INLINE uint32_t permuted_byte(uint32_t high, uint32_t low, uint32_t selectors, int position) {
  uint32_t select = selectors >> position & 0xff;
  uint32_t byte = (select & 4 ? high : low) >> (select & 3) * 8;
  uint32_t sign = -((select & 2 ? high : low) >> (15 + (select & 1) * 16) & 1);
  return ((select < 8 ? byte : select < 12 ? sign : -(uint32_t)(select > 12)) & 0xff) << position;
}

INLINE uint32_t permuted(uint32_t high, uint32_t low, uint32_t selectors) {
  return permuted_byte(high, low, selectors, 0) | permuted_byte(high, low, selectors, 8) |
         permuted_byte(high, low, selectors, 16) | permuted_byte(high, low, selectors, 24);
}

INLINE uint32_t blended(uint32_t mask, uint32_t ones, uint32_t zeros) {
  return (mask & ones) | (~mask & zeros);
}

// Bit 4a + 2b + c of the table is the result.
INLINE uint32_t by_truth_table(uint32_t table, uint32_t a, uint32_t b, uint32_t c) {
#define ENTRIES(n) blended(c, -(table >> ((n) + 1) & 1), -(table >> (n) & 1))
  return blended(a, blended(b, ENTRIES(6), ENTRIES(4)), blended(b, ENTRIES(2), ENTRIES(0)));
}

INLINE int64_t part_of(uint32_t word, uint32_t at, uint32_t width, bool is_signed) {
  return is_signed ? sign_extended(word >> at, width) : (int64_t)(word >> at & low_bits(width));
}

// `signs` has a bit for each of a and b that is signed.
enum { UNSIGNED = 0, SIGNED = 3 };
INLINE int64_t dot(uint32_t a, uint32_t b, uint32_t width, uint32_t signs) {
  int64_t sum = 0;
  for (uint32_t at = 0; at < 32; at += width)
    sum += part_of(a, at, width, signs & 1) * part_of(b, at, width, signs & 2);
  return sum;
}

INLINE uint32_t saturated_bytes(int32_t a, int32_t b, uint32_t shift, int low, int high) {
  return (within(a >> (shift & 31), low, high) & 0xff) |
         (within(b >> (shift & 31), low, high) & 0xff) << 8;
}

// clang-format off
#define ORDERINGS(X, suffix, T, three)                                                             \
  X(v_min_##suffix, T, T, T, NONE, PLAIN, LESSER(a, b))                                            \
  X(v_max_##suffix, T, T, T, NONE, PLAIN, GREATER(a, b))                                           \
  X(v_min3_##suffix, T, T, T, T, three, LESSER(LESSER(a, b), c))                                   \
  X(v_max3_##suffix, T, T, T, T, three, GREATER(GREATER(a, b), c))                                 \
  X(v_minmax_##suffix, T, T, T, T, PLAIN, GREATER(LESSER(a, b), c))                                \
  X(v_maxmin_##suffix, T, T, T, T, PLAIN, LESSER(GREATER(a, b), c))                                \
  X(v_med3_##suffix, T, T, T, T, three, MEDIAN(a, b, c))

// X(name, result type, types of a, b and c, options, result)
#define INTEGER_OPS(X)                                                                             \
  X(v_mov_b32, U32, U32, NONE, NONE, PLAIN, a)                                                     \
  X(v_mov_b64, U64, U64, NONE, NONE, PLAIN, a)                                                     \
  X(v_cndmask_b32, U32, U32, U32, BIT, PLAIN, blended(-c, b, a))                                   \
  X(v_not_b32, U32, U32, NONE, NONE, PLAIN, ~a)                                                    \
  X(v_and_b32, U32, U32, U32, NONE, PLAIN, a & b)                                                  \
  X(v_or_b32, U32, U32, U32, NONE, PLAIN, a | b)                                                   \
  X(v_xor_b32, U32, U32, U32, NONE, PLAIN, a ^ b)                                                  \
  X(v_xnor_b32, U32, U32, U32, NONE, PLAIN, ~(a ^ b))                                              \
  X(v_xor3_b32, U32, U32, U32, U32, PLAIN, a ^ b ^ c)                                              \
  X(v_or3_b32, U32, U32, U32, U32, PLAIN, a | b | c)                                               \
  X(v_and_or_b32, U32, U32, U32, U32, PLAIN, (a & b) | c)                                          \
  X(v_bfi_b32, U32, U32, U32, U32, PLAIN, blended(a, b, c))                                        \
  X(v_bitop3_b32, U32, U32, U32, U32, PLAIN, by_truth_table(variant, a, b, c))                     \
  X(v_bitop3_b16, U16, U16, U16, U16, KEEPS_HALF, by_truth_table(variant, a, b, c))                \
  X(v_mov_b16, U16, U16, NONE, NONE, PLAIN, a)                                                     \
  X(v_cndmask_b16, U16, U16, U16, BIT, PLAIN, blended(-c, b, a))                                   \
  X(v_not_b16, U16, U16, NONE, NONE, PLAIN, ~a)                                                    \
  X(v_and_b16, U16, U16, U16, NONE, PLAIN, a & b)                                                  \
  X(v_or_b16, U16, U16, U16, NONE, PLAIN, a | b)                                                   \
  X(v_xor_b16, U16, U16, U16, NONE, PLAIN, a ^ b)                                                  \
  X(v_lshlrev_b16, U16, U16, U16, NONE, PLAIN, b << (a & 15))                                      \
  X(v_lshrrev_b16, U16, U16, U16, NONE, PLAIN, b >> (a & 15))                                      \
  X(v_ashrrev_i16, I16, U16, I16, NONE, PLAIN, b >> (a & 15))                                      \
  X(v_lshlrev_b32, U32, U32, U32, NONE, PLAIN, b << (a & 31))                                      \
  X(v_lshrrev_b32, U32, U32, U32, NONE, PLAIN, b >> (a & 31))                                      \
  X(v_ashrrev_i32, I32, U32, I32, NONE, PLAIN, b >> (a & 31))                                      \
  X(v_lshlrev_b64, U64, U32, U64, NONE, PLAIN, b << (a & 63))                                      \
  X(v_lshrrev_b64, U64, U32, U64, NONE, PLAIN, b >> (a & 63))                                      \
  X(v_ashrrev_i64, I64, U32, I64, NONE, PLAIN, b >> (a & 63))                                      \
  X(v_lshl_or_b32, U32, U32, U32, U32, PLAIN, a << (b & 31) | c)                                   \
  X(v_lshl_add_u32, U32, U32, U32, U32, PLAIN, (a << (b & 31)) + c)                                \
  X(v_lshl_add_u64, U64, U64, U32, U64, PLAIN, (a << (b & 7)) + c)                                 \
  X(v_add_lshl_u32, U32, U32, U32, U32, PLAIN, (a + b) << (c & 31))                                \
  X(v_alignbit_b32, U32, U32, U32, U32, PLAIN, ((uint64_t)a << 32 | b) >> (c & 31))                \
  X(v_alignbyte_b32, U32, U32, U32, U32, PLAIN, ((uint64_t)a << 32 | b) >> (c & 3) * 8)            \
  X(v_perm_b32, U32, U32, U32, U32, PLAIN, permuted(a, b, c))                                      \
  X(v_bfe_u32, U32, U32, U32, U32, PLAIN, a >> (b & 31) & ~(~0u << (c & 31)))                      \
  X(v_bfe_i32, I32, I32, U32, U32, PLAIN, sign_extended((int64_t)a >> (b & 31), c & 31))           \
  X(v_bfm_b32, U32, U32, U32, NONE, PLAIN, low_bits(a & 31) << (b & 31))                           \
  X(v_bfrev_b32, U32, U32, NONE, NONE, PLAIN, reversed(a, 32))                                     \
  X(v_bcnt_u32_b32, U32, U32, U32, NONE, PLAIN, __builtin_popcount(a) + b)                         \
  X(v_ffbh_u32, I32, U32, NONE, NONE, PLAIN, leading_zeros(a, 32))                                 \
  X(v_ffbh_i32, I32, I32, NONE, NONE, PLAIN, leading_signs(a, 32))                                 \
  X(v_ffbl_b32, I32, U32, NONE, NONE, PLAIN, first_one(a))                                         \
  X(v_mbcnt_lo_u32_b32, U32, U32, U32, NONE, PLAIN, __builtin_popcountll(a & low_bits(lane)) + b)  \
  X(v_mbcnt_hi_u32_b32, U32, U32, U32, NONE, PLAIN,                                                \
    __builtin_popcountll(a & low_bits(lane) >> 32) + b)                                            \
  X(v_add_u16, U16, U16, U16, NONE, SATURATES, FIT_U16(a + b))                                     \
  X(v_sub_u16, U16, U16, U16, NONE, SATURATES, FIT_U16((int64_t)a - b))                            \
  X(v_subrev_u16, U16, U16, U16, NONE, SATURATES, FIT_U16((int64_t)b - a))                         \
  X(v_add_i16, I16, I16, I16, NONE, SATURATES | KEEPS_HALF, FIT_I16(a + b))                        \
  X(v_sub_i16, I16, I16, I16, NONE, SATURATES | KEEPS_HALF, FIT_I16(a - b))                        \
  X(v_add_u32, U32, U32, U32, NONE, SATURATES, (a + b) | -(clamp & (a + b < a)))                   \
  X(v_sub_u32, U32, U32, U32, NONE, SATURATES, (a - b) & ~-(clamp & (a < b)))                      \
  X(v_subrev_u32, U32, U32, U32, NONE, SATURATES, (b - a) & ~-(clamp & (b < a)))                   \
  X(v_add_i32, I32, I32, I32, NONE, SATURATES, FIT_I32((int64_t)a + b))                            \
  X(v_sub_i32, I32, I32, I32, NONE, SATURATES, FIT_I32((int64_t)a - b))                            \
  X(v_add3_u32, U32, U32, U32, U32, PLAIN, a + b + c)                                              \
  X(v_xad_u32, U32, U32, U32, U32, PLAIN, (a ^ b) + c)                                             \
  X(v_sad_u32, U32, U32, U32, U32, PLAIN, GREATER(a, b) - LESSER(a, b) + c)                        \
  X(v_add_co_u32, U32, U32, U32, NONE, CARRIES, add_with_carry(a, b, 0, &carry))                   \
  X(v_addc_co_u32, U32, U32, U32, BIT, CARRIES, add_with_carry(a, b, c, &carry))                   \
  X(v_sub_co_u32, U32, U32, U32, NONE, CARRIES, subtract_with_borrow(a, b, 0, &carry))             \
  X(v_subb_co_u32, U32, U32, U32, BIT, CARRIES, subtract_with_borrow(a, b, c, &carry))             \
  X(v_subrev_co_u32, U32, U32, U32, NONE, CARRIES, subtract_with_borrow(b, a, 0, &carry))          \
  X(v_subbrev_co_u32, U32, U32, U32, BIT, CARRIES, subtract_with_borrow(b, a, c, &carry))          \
  X(v_mul_lo_u16, U16, U16, U16, NONE, PLAIN, a * b)                                               \
  X(v_mul_lo_u32, U32, U32, U32, NONE, PLAIN, a * b)                                               \
  X(v_mul_hi_u32, U32, U32, U32, NONE, PLAIN, (uint64_t)a * b >> 32)                               \
  X(v_mul_hi_i32, I32, I32, I32, NONE, PLAIN, (int64_t)a * b >> 32)                                \
  X(v_mul_u32_u24, U32, U32, U32, NONE, PLAIN, U24(a) * U24(b))                                    \
  X(v_mul_i32_i24, I32, I32, I32, NONE, PLAIN, I24(a) * I24(b))                                    \
  X(v_mul_hi_u32_u24, U32, U32, U32, NONE, PLAIN, (uint64_t)U24(a) * U24(b) >> 32)                 \
  X(v_mul_hi_i32_i24, I32, I32, I32, NONE, PLAIN, I24(a) * I24(b) >> 32)                           \
  X(v_mad_u32_u24, U32, U32, U32, U32, PLAIN, U24(a) * U24(b) + c)                                 \
  X(v_mad_i32_i24, I32, I32, I32, I32, PLAIN, I24(a) * I24(b) + c)                                 \
  X(v_mad_u16, U16, U16, U16, U16, SATURATES | KEEPS_HALF, FIT_U16((int64_t)a * b + c))            \
  X(v_mad_i16, I16, I16, I16, I16, SATURATES | KEEPS_HALF, FIT_I16(a * b + c))                     \
  X(v_mad_u32_u16, U32, U16, U16, U32, PLAIN, a * b + c)                                           \
  X(v_mad_i32_i16, I32, I16, I16, I32, PLAIN, (int64_t)a * b + c)                                  \
  X(v_mad_u64_u32, U64, U32, U32, U64, CARRIES, add_wide((uint64_t)a * b, c, &carry))              \
  X(v_mad_i64_i32, U64, I32, I32, I64, CARRIES, add_wide_signed((int64_t)a * b, c, &carry))        \
  ORDERINGS(X, u16, U16, KEEPS_HALF)                                                               \
  ORDERINGS(X, i16, I16, KEEPS_HALF)                                                               \
  ORDERINGS(X, u32, U32, PLAIN)                                                                    \
  ORDERINGS(X, i32, I32, PLAIN)                                                                    \
  X(v_dot2_i32_i16, I32, U32, U32, I32, SATURATES, FIT_I32(dot(a, b, 16, SIGNED) + c))             \
  X(v_dot2_u32_u16, U32, U32, U32, U32, SATURATES, FIT_U32(dot(a, b, 16, UNSIGNED) + c))           \
  X(v_dot4_i32_i8, I32, U32, U32, I32, SATURATES, FIT_I32(dot(a, b, 8, SIGNED) + c))               \
  X(v_dot4_u32_u8, U32, U32, U32, U32, SATURATES, FIT_U32(dot(a, b, 8, UNSIGNED) + c))             \
  X(v_dot8_i32_i4, I32, U32, U32, I32, SATURATES, FIT_I32(dot(a, b, 4, SIGNED) + c))               \
  X(v_dot8_u32_u4, U32, U32, U32, U32, SATURATES, FIT_U32(dot(a, b, 4, UNSIGNED) + c))             \
  X(v_cvt_i32_i16, I32, I16, NONE, NONE, PLAIN, a)                                                 \
  X(v_cvt_u32_u16, U32, U16, NONE, NONE, PLAIN, a)                                                 \
  X(v_sat_pk_u8_i16, U16, I32, NONE, NONE, PLAIN, saturated_bytes((int16_t)a, a >> 16, 0, 0, 255)) \
  X(v_cvt_pk_u16_u32, U32, U32, U32, NONE, PLAIN, LESSER(a, 0xffff) | LESSER(b, 0xffff) << 16)     \
  X(v_cvt_pk_i16_i32, U32, I32, I32, NONE, PLAIN,                                                  \
    (within(a, INT16_MIN, INT16_MAX) & 0xffff) | (within(b, INT16_MIN, INT16_MAX) & 0xffff) << 16) \
  X(v_ashr_pk_i8_i32, U16, I32, I32, U32, KEEPS_HALF, saturated_bytes(a, b, c, -128, 127))         \
  X(v_ashr_pk_u8_i32, U16, I32, I32, U32, KEEPS_HALF, saturated_bytes(a, b, c, 0, 255))

INTEGER_OPS(LANEWISE_FUNCTION)
LANEWISE_FUNCTION(dot_of_bytes, I32, U32, U32, I32, SATURATES, FIT_I32(dot(a, b, 8, variant) + c))
LANEWISE_FUNCTION(dot_of_nibbles, I32, U32, U32, I32, SATURATES, FIT_I32(dot(a, b, 4, variant) + c))

#define EITHER_SIGN_ROW(name, function)                                                            \
  LANEWISE_OPCODE(#name, lanewise_execute, ACCEPT(NEG_LO) | ACCEPT(CLAMP), function, I32, U32,     \
                  U32, I32, SATURATES, 0)

static const opcode rows[] = {
    INTEGER_OPS(LANEWISE_ROW)
    ALIAS_ROW(v_accvgpr_read_b32, v_mov_b32, U32, U32, NONE, NONE, PLAIN)
    ALIAS_ROW(v_accvgpr_write_b32, v_mov_b32, U32, U32, NONE, NONE, PLAIN)
    ALIAS_ROW(v_accvgpr_mov_b32, v_mov_b32, U32, U32, NONE, NONE, PLAIN)
    ALIAS_ROW(v_mad_legacy_u16, v_mad_u16, U16, U16, U16, U16, SATURATES)
    ALIAS_ROW(v_mad_legacy_i16, v_mad_i16, I16, I16, I16, I16, SATURATES)
    ALIAS_ROW(v_dot2c_i32_i16, v_dot2_i32_i16, I32, U32, U32, I32, ACCUMULATES)
    ALIAS_ROW(v_dot4c_i32_i8, v_dot4_i32_i8, I32, U32, U32, I32, ACCUMULATES)
    ALIAS_ROW(v_dot8c_i32_i4, v_dot8_i32_i4, I32, U32, U32, I32, ACCUMULATES)
    EITHER_SIGN_ROW(v_dot4_i32_iu8, dot_of_bytes)
    EITHER_SIGN_ROW(v_dot8_i32_iu4, dot_of_nibbles)
    PACKED_ROW(v_pk_add_u16, v_add_u16, U16, U16, NONE, SATURATES)
    PACKED_ROW(v_pk_sub_u16, v_sub_u16, U16, U16, NONE, SATURATES)
    PACKED_ROW(v_pk_add_i16, v_add_i16, I16, I16, NONE, SATURATES)
    PACKED_ROW(v_pk_sub_i16, v_sub_i16, I16, I16, NONE, SATURATES)
    PACKED_ROW(v_pk_mul_lo_u16, v_mul_lo_u16, U16, U16, NONE, PLAIN)
    PACKED_ROW(v_pk_mad_u16, v_mad_u16, U16, U16, U16, SATURATES)
    PACKED_ROW(v_pk_mad_i16, v_mad_i16, I16, I16, I16, SATURATES)
    PACKED_ROW(v_pk_min_u16, v_min_u16, U16, U16, NONE, PLAIN)
    PACKED_ROW(v_pk_max_u16, v_max_u16, U16, U16, NONE, PLAIN)
    PACKED_ROW(v_pk_min_i16, v_min_i16, I16, I16, NONE, PLAIN)
    PACKED_ROW(v_pk_max_i16, v_max_i16, I16, I16, NONE, PLAIN)
    PACKED_ROW(v_pk_lshlrev_b16, v_lshlrev_b16, U16, U16, NONE, PLAIN)
    PACKED_ROW(v_pk_lshrrev_b16, v_lshrrev_b16, U16, U16, NONE, PLAIN)
    PACKED_ROW(v_pk_ashrrev_i16, v_ashrrev_i16, I16, I16, NONE, PLAIN)
};
// clang-format on
OPCODE_TABLE(integer_opcodes, rows);
