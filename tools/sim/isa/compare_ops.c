// Vector comparisons. A condition is the set of relations for which it holds.
#include "tools/sim/isa/lanewise.h"
#include "tools/sim/isa/opcodes.h"

enum { LT = 1, EQ = 2, GT = 4, UNORDERED = 8 };

#define RELATION(a, b) ((a) < (b) ? LT : (a) == (b) ? EQ : (a) > (b) ? GT : UNORDERED)

// v_cmp_class numbers them: signalling NaN, quiet NaN, then -infinity up to +infinity.
INLINE uint32_t class_of(uint64_t bits, int width, int mantissa_bits) {
  uint64_t magnitude = bits & low_bits(width - 1);
  uint64_t infinity = low_bits(width - 1) & ~low_bits(mantissa_bits);
  if (magnitude > infinity) return magnitude >> (mantissa_bits - 1) & 1;
  uint32_t size = magnitude == infinity ? 3 : magnitude >> mantissa_bits ? 2 : magnitude != 0;
  return bits >> (width - 1) ? 5 - size : 6 + size;
}

// clang-format off
#define COMPARISON(suffix, T)                                                                      \
  LANEWISE_FUNCTION(compare_##suffix, BIT, T, T, NONE, PLAIN, RELATION(a, b) & variant)
COMPARISON(u16, U16) COMPARISON(i16, I16) COMPARISON(f16, F16)
COMPARISON(u32, U32) COMPARISON(i32, I32) COMPARISON(f32, F32)
COMPARISON(u64, U64) COMPARISON(i64, I64) COMPARISON(f64, F64)
LANEWISE_FUNCTION(class_f16, BIT, U16, U32, NONE, PLAIN, b >> class_of(a, 16, 10) & 1)
LANEWISE_FUNCTION(class_f32, BIT, U32, U32, NONE, PLAIN, b >> class_of(a, 32, 23) & 1)
LANEWISE_FUNCTION(class_f64, BIT, U64, U32, NONE, PLAIN, b >> class_of(a, 64, 52) & 1)

#define BOTH_FORMS(name, function, A, B, options, relations)                                       \
  LANEWISE_OPCODE("v_cmp_" name, lanewise_execute, LANEWISE_MODIFIERS, function, BIT, A, B, NONE,  \
                  options, relations)                                                              \
  LANEWISE_OPCODE("v_cmpx_" name, lanewise_execute, LANEWISE_MODIFIERS, function, BIT, A, B, NONE, \
                  WRITES_EXEC | (options), relations)
#define CONDITION(name, suffix, T, relations)                                                      \
  BOTH_FORMS(#name "_" #suffix, compare_##suffix, T, T, PLAIN, relations)

#define ORDERED_CONDITIONS(suffix, T)                                                              \
  CONDITION(f, suffix, T, 0)                                                                       \
  CONDITION(lt, suffix, T, LT)                                                                     \
  CONDITION(eq, suffix, T, EQ)                                                                     \
  CONDITION(le, suffix, T, LT | EQ)                                                                \
  CONDITION(gt, suffix, T, GT)                                                                     \
  CONDITION(ge, suffix, T, GT | EQ)

#define INTEGER_CONDITIONS(suffix, T)                                                              \
  ORDERED_CONDITIONS(suffix, T)                                                                    \
  CONDITION(ne, suffix, T, LT | GT)                                                                \
  CONDITION(t, suffix, T, LT | EQ | GT)

#define FLOAT_CONDITIONS(suffix, T)                                                                \
  ORDERED_CONDITIONS(suffix, T)                                                                    \
  CONDITION(lg, suffix, T, LT | GT)                                                                \
  CONDITION(o, suffix, T, LT | EQ | GT)                                                            \
  CONDITION(u, suffix, T, UNORDERED)                                                               \
  CONDITION(nge, suffix, T, UNORDERED | LT)                                                        \
  CONDITION(nlg, suffix, T, UNORDERED | EQ)                                                        \
  CONDITION(ngt, suffix, T, UNORDERED | LT | EQ)                                                   \
  CONDITION(nle, suffix, T, UNORDERED | GT)                                                        \
  CONDITION(neq, suffix, T, UNORDERED | LT | GT)                                                   \
  CONDITION(nlt, suffix, T, UNORDERED | GT | EQ)                                                   \
  CONDITION(tru, suffix, T, UNORDERED | LT | EQ | GT)                                              \
  BOTH_FORMS("class_" #suffix, class_##suffix, T, U32, NEVER_FLUSHES, 0)

static const opcode rows[] = {
    INTEGER_CONDITIONS(u16, U16) INTEGER_CONDITIONS(i16, I16) FLOAT_CONDITIONS(f16, F16)
    INTEGER_CONDITIONS(u32, U32) INTEGER_CONDITIONS(i32, I32) FLOAT_CONDITIONS(f32, F32)
    INTEGER_CONDITIONS(u64, U64) INTEGER_CONDITIONS(i64, I64) FLOAT_CONDITIONS(f64, F64)
};
// clang-format on
OPCODE_TABLE(compare_opcodes, rows);
