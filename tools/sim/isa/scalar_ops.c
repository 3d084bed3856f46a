// The scalar ALU.
#include "tools/sim/isa/bits.h"
#include "tools/sim/isa/opcodes.h"
#include "tools/sim/state/wave.h"

// Sources arrive widened to 64 bits by their types, so that sums keep their carry.
struct scalar_inputs {
  uint64_t a, b, old; // `old` is the destination's value
  bool scc;
};

// What happens to SCC, and to the result.
enum {
  KEEP,
  NONZERO,
  CARRY,     // bit 32 of the result
  OVERFLOWS, // the result does not fit 32 signed bits
  OWN,       // the expression assigns SCC
  TEST,      // the result is SCC, and there is no destination
  SAVE_EXEC  // b is EXEC, the result goes there, and the destination gets the old EXEC
};

#define SA ((int64_t)a)
#define SB ((int64_t)b)
#define SCC (in->scc)
#define OLD (in->old)
#define SIGNED_OLD ((int64_t)(int32_t)in->old)

// X(name, type of a, type of b, SCC rule, result)
#define BITWISE(X, name, result)                                                                   \
  X(s_##name##_b32, U32, U32, NONZERO, result)                                                     \
  X(s_##name##_saveexec_b32, U32, NONE, SAVE_EXEC, result)                                         \
  X(s_##name##_b64, U64, U64, NONZERO, result)                                                     \
  X(s_##name##_saveexec_b64, U64, NONE, SAVE_EXEC, result)

#define COMPARISON(X, name, relation)                                                              \
  X(s_cmp_##name##_i32, I32, I32, TEST, SA relation SB)                                            \
  X(s_cmp_##name##_u32, U32, U32, TEST, a relation b)                                              \
  X(s_cmpk_##name##_i32, I32, I16, TEST, SA relation SB)                                           \
  X(s_cmpk_##name##_u32, U32, U16, TEST, a relation b)

// clang-format off
#define SCALAR_OPS(X)                                                                              \
  X(s_mov_b32, U32, NONE, KEEP, a)                                                                 \
  X(s_mov_b64, U64, NONE, KEEP, a)                                                                 \
  X(s_movk_i32, I16, NONE, KEEP, a)                                                                \
  X(s_cmov_b32, U32, NONE, KEEP, SCC ? a : OLD)                                                    \
  X(s_cmov_b64, U64, NONE, KEEP, SCC ? a : OLD)                                                    \
  X(s_cmovk_i32, I16, NONE, KEEP, SCC ? a : OLD)                                                   \
  X(s_cselect_b32, U32, U32, KEEP, SCC ? a : b)                                                    \
  X(s_cselect_b64, U64, U64, KEEP, SCC ? a : b)                                                    \
  X(s_add_u32, U32, U32, CARRY, a + b)                                                             \
  X(s_sub_u32, U32, U32, CARRY, a - b)                                                             \
  X(s_addc_u32, U32, U32, CARRY, a + b + SCC)                                                      \
  X(s_subb_u32, U32, U32, CARRY, a - b - SCC)                                                      \
  X(s_add_i32, I32, I32, OVERFLOWS, a + b)                                                         \
  X(s_sub_i32, I32, I32, OVERFLOWS, a - b)                                                         \
  X(s_add_u64, U64, U64, KEEP, a + b)                                                              \
  X(s_sub_u64, U64, U64, KEEP, a - b)                                                              \
  X(s_mul_u64, U64, U64, KEEP, a * b)                                                              \
  X(s_addk_i32, I16, NONE, OVERFLOWS, SIGNED_OLD + SA)                                             \
  X(s_mulk_i32, I16, NONE, KEEP, OLD * a)                                                          \
  X(s_mul_i32, U32, U32, KEEP, a * b)                                                              \
  X(s_mul_hi_u32, U32, U32, KEEP, a * b >> 32)                                                     \
  X(s_mul_hi_i32, I32, I32, KEEP, SA * SB >> 32)                                                   \
  X(s_lshl1_add_u32, U32, U32, CARRY, (a << 1) + b)                                                \
  X(s_lshl2_add_u32, U32, U32, CARRY, (a << 2) + b)                                                \
  X(s_lshl3_add_u32, U32, U32, CARRY, (a << 3) + b)                                                \
  X(s_lshl4_add_u32, U32, U32, CARRY, (a << 4) + b)                                                \
  X(s_min_i32, I32, I32, OWN, (SCC = SA < SB) ? a : b)                                             \
  X(s_min_u32, U32, U32, OWN, (SCC = a < b) ? a : b)                                               \
  X(s_max_i32, I32, I32, OWN, (SCC = SA > SB) ? a : b)                                             \
  X(s_max_u32, U32, U32, OWN, (SCC = a > b) ? a : b)                                               \
  X(s_abs_i32, I32, NONE, NONZERO, SA < 0 ? -a : a)                                                \
  X(s_absdiff_i32, I32, I32, NONZERO, (int32_t)(a - b) < 0 ? b - a : a - b)                        \
  BITWISE(X, and, a & b)                                                                           \
  BITWISE(X, or, a | b)                                                                            \
  BITWISE(X, xor, a ^ b)                                                                           \
  BITWISE(X, andn2, a & ~b)                                                                        \
  BITWISE(X, orn2, a | ~b)                                                                         \
  BITWISE(X, nand, ~(a & b))                                                                       \
  BITWISE(X, nor, ~(a | b))                                                                        \
  BITWISE(X, xnor, ~(a ^ b))                                                                       \
  X(s_andn1_saveexec_b32, U32, NONE, SAVE_EXEC, ~a & b)                                            \
  X(s_orn1_saveexec_b32, U32, NONE, SAVE_EXEC, ~a | b)                                             \
  X(s_andn1_saveexec_b64, U64, NONE, SAVE_EXEC, ~a & b)                                            \
  X(s_orn1_saveexec_b64, U64, NONE, SAVE_EXEC, ~a | b)                                             \
  X(s_not_b32, U32, NONE, NONZERO, ~a)                                                             \
  X(s_not_b64, U64, NONE, NONZERO, ~a)                                                             \
  X(s_lshl_b32, U32, U32, NONZERO, a << (b & 31))                                                  \
  X(s_lshl_b64, U64, U32, NONZERO, a << (b & 63))                                                  \
  X(s_lshr_b32, U32, U32, NONZERO, a >> (b & 31))                                                  \
  X(s_lshr_b64, U64, U32, NONZERO, a >> (b & 63))                                                  \
  X(s_ashr_i32, I32, U32, NONZERO, SA >> (b & 31))                                                 \
  X(s_ashr_i64, I64, U32, NONZERO, SA >> (b & 63))                                                 \
  X(s_bfm_b32, U32, U32, KEEP, low_bits(a & 31) << (b & 31))                                       \
  X(s_bfm_b64, U32, U32, KEEP, low_bits(a & 63) << (b & 63))                                       \
  X(s_bfe_u32, U32, U32, NONZERO, a >> (b & 31) & low_bits(b >> 16 & 127))                         \
  X(s_bfe_u64, U64, U32, NONZERO, a >> (b & 63) & low_bits(b >> 16 & 127))                         \
  X(s_bfe_i32, I32, U32, NONZERO, sign_extended(SA >> (b & 31), b >> 16 & 127))                    \
  X(s_bfe_i64, I64, U32, NONZERO, sign_extended(SA >> (b & 63), b >> 16 & 127))                    \
  X(s_brev_b32, U32, NONE, KEEP, reversed(a, 32))                                                  \
  X(s_brev_b64, U64, NONE, KEEP, reversed(a, 64))                                                  \
  X(s_bcnt1_i32_b32, U32, NONE, NONZERO, __builtin_popcountll(a))                                  \
  X(s_bcnt1_i32_b64, U64, NONE, NONZERO, __builtin_popcountll(a))                                  \
  X(s_bcnt0_i32_b32, U32, NONE, NONZERO, 32 - __builtin_popcountll(a))                             \
  X(s_bcnt0_i32_b64, U64, NONE, NONZERO, 64 - __builtin_popcountll(a))                             \
  X(s_ff1_i32_b32, U32, NONE, KEEP, first_one(a))                                                  \
  X(s_ff1_i32_b64, U64, NONE, KEEP, first_one(a))                                                  \
  X(s_ff0_i32_b32, U32, NONE, KEEP, first_one((uint32_t)~a))                                       \
  X(s_ff0_i32_b64, U64, NONE, KEEP, first_one(~a))                                                 \
  X(s_flbit_i32_b32, U32, NONE, KEEP, leading_zeros(a, 32))                                        \
  X(s_flbit_i32_b64, U64, NONE, KEEP, leading_zeros(a, 64))                                        \
  X(s_flbit_i32, I32, NONE, KEEP, leading_signs(SA, 32))                                           \
  X(s_flbit_i32_i64, I64, NONE, KEEP, leading_signs(SA, 64))                                       \
  X(s_sext_i32_i8, U32, NONE, KEEP, sign_extended(a, 8))                                           \
  X(s_sext_i32_i16, U32, NONE, KEEP, sign_extended(a, 16))                                         \
  X(s_bitset0_b32, U32, NONE, KEEP, OLD & ~(1ull << (a & 31)))                                     \
  X(s_bitset0_b64, U32, NONE, KEEP, OLD & ~(1ull << (a & 63)))                                     \
  X(s_bitset1_b32, U32, NONE, KEEP, OLD | 1ull << (a & 31))                                        \
  X(s_bitset1_b64, U32, NONE, KEEP, OLD | 1ull << (a & 63))                                        \
  X(s_pack_ll_b32_b16, U32, U32, KEEP, (a & 0xffff) | b << 16)                                     \
  X(s_pack_lh_b32_b16, U32, U32, KEEP, (a & 0xffff) | (b & 0xffff0000))                            \
  X(s_pack_hl_b32_b16, U32, U32, KEEP, a >> 16 | b << 16)                                          \
  X(s_pack_hh_b32_b16, U32, U32, KEEP, a >> 16 | (b & 0xffff0000))                                 \
  COMPARISON(X, eq, ==)                                                                            \
  COMPARISON(X, lg, !=)                                                                            \
  COMPARISON(X, lt, <)                                                                             \
  COMPARISON(X, le, <=)                                                                            \
  COMPARISON(X, gt, >)                                                                             \
  COMPARISON(X, ge, >=)                                                                            \
  X(s_cmp_eq_u64, U64, U64, TEST, a == b)                                                          \
  X(s_cmp_lg_u64, U64, U64, TEST, a != b)                                                          \
  X(s_bitcmp0_b32, U32, U32, TEST, !(a >> (b & 31) & 1))                                           \
  X(s_bitcmp1_b32, U32, U32, TEST, a >> (b & 31) & 1)                                              \
  X(s_bitcmp0_b64, U64, U32, TEST, !(a >> (b & 63) & 1))                                           \
  X(s_bitcmp1_b64, U64, U32, TEST, a >> (b & 63) & 1)
// clang-format on

#define DEFINE(name, A, B, rule, result)                                                           \
  static uint64_t name(scalar_inputs *in) {                                                        \
    __attribute__((unused)) uint64_t a = in->a, b = in->b;                                         \
    return (uint64_t)(result);                                                                     \
  }
SCALAR_OPS(DEFINE)

static uint64_t widened(const wave *w, const instruction *in, int index) {
  uint64_t value = read_scalar(w, &in->operands[index]);
  switch (in->opcode->types[index]) {
  case TYPE_U16:
    return (uint16_t)value;
  case TYPE_I16:
    return (uint64_t)(int16_t)value;
  case TYPE_U32:
    return (uint32_t)value;
  case TYPE_I32:
    return (uint64_t)(int32_t)value;
  default:
    return value;
  }
}

static void execute(wave *w, const instruction *in) {
  const operand *destination = &in->operands[0];
  int rule = in->opcode->flags, first = rule != TEST;
  scalar_inputs inputs = {widened(w, in, first),
                          rule == SAVE_EXEC ? active_lanes(w) : widened(w, in, first + 1),
                          read_scalar(w, destination), w->scc};
  uint64_t result = in->opcode->scalar(&inputs);
  w->scc = inputs.scc;
  if (rule == SAVE_EXEC) result &= w->all_lanes;
  if (rule == NONZERO)
    w->scc = is_wide(in->opcode->types[first]) ? result != 0 : (uint32_t)result != 0;
  if (rule == CARRY) w->scc = result >> 32 != 0;
  if (rule == OVERFLOWS) w->scc = (int64_t)result != (int32_t)result;
  if (rule == TEST || rule == SAVE_EXEC) w->scc = result != 0;
  if (rule != TEST) write_scalar(w, destination, rule == SAVE_EXEC ? inputs.b : result);
  if (rule == SAVE_EXEC) set_sgpr_pair(w, SGPR_EXEC, result);
}

static bool has_destination(instruction *in) {
  return in->opcode->flags == TEST || is_scalar_result(&in->operands[0]);
}

#define ROW(name, A, B, rule, result)                                                              \
  {#name,           execute,                                                                       \
   has_destination, .types = {[(rule) != TEST] = TYPE_##A, TYPE_##B},                              \
   .flags = (rule), .scalar = (name)},
static const opcode rows[] = {SCALAR_OPS(ROW)};
OPCODE_TABLE(scalar_opcodes, rows);
