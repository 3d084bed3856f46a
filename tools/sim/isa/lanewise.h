// Vector instructions that compute each lane from the same lane of their sources.
//
// An opcode is one C expression in a table. lanewise_execute does the rest: constants, signs,
// SDWA, DPP, op_sel, clamping and the EXEC mask.
#ifndef SIM_LANEWISE_H
#define SIM_LANEWISE_H

#include "tools/sim/isa/bits.h"
#include "tools/sim/state/wave.h"

// A 64-bit value is two planes of LANES words, the low ones first, as in the register file.
struct lane_inputs {
  const uint32_t *source[3];
  int lanes;
  uint32_t variant; // the opcode's, bitop3's table, or which sources neg_lo makes signed
  bool clamp, fnuz;
};

struct lane_results {
  _Alignas(32) uint32_t value[2 * LANES];
  uint32_t carry[LANES];
};

enum {
  PLAIN = 0,
  ACCUMULATES = 1, // the destination is also the last source
  KEEPS_HALF = 2,  // a 16-bit result leaves the register's other half alone, even on CDNA
  CARRIES = 4,     // operand 1 is a mask that receives `carry`
  SATURATES = 8,   // the expression itself honours `clamp`
  WRITES_EXEC = 16,
  TAKES_PAIRS = 32, // a and b are two 16-bit floats each, which an inline float cannot be here
  NEVER_FLUSHES = 64
};

void lanewise_execute(wave *w, const instruction *in);
// Runs the opcode's function once for each half of its operands.
void lanewise_execute_packed(wave *w, const instruction *in);
// op_sel_hi says which sources are f16, and op_sel which half they are in.
void lanewise_execute_mixed(wave *w, const instruction *in);
bool lanewise_prepare(instruction *in);

// The C type of each value_type, and how a lane's value is read and written.
typedef uint32_t lane_NONE, lane_BIT, lane_U16, lane_U32;
typedef int32_t lane_I16, lane_I32;
typedef uint64_t lane_U64;
typedef int64_t lane_I64;
typedef float lane_F32;
typedef double lane_F16, lane_F64; // a double holds any f16 product or sum exactly

#define GET_NONE(from) 0
#define GET_BIT(from) (from)[lane]
#define GET_U16(from) ((from)[lane] & 0xffff)
#define GET_I16(from) ((int16_t)(from)[lane])
#define GET_F16(from) float_of_half((from)[lane])
#define GET_U32(from) (from)[lane]
#define GET_I32(from) ((int32_t)(from)[lane])
#define GET_F32(from) float_of_bits((from)[lane])
#define GET_U64(from) ((from)[lane] | (uint64_t)(from)[LANES + lane] << 32)
#define GET_I64(from) ((int64_t)GET_U64(from))
#define GET_F64(from) double_of_bits(GET_U64(from))

#define BITS_BIT(value) ((value) != 0)
#define BITS_U16(value) ((value) & 0xffff)
#define BITS_I16(value) ((value) & 0xffff)
#define BITS_F16(value) half_of_double(value)
#define BITS_U32(value) (value)
#define BITS_I32(value) ((uint32_t)(value))
#define BITS_F32(value) bits_of_float(value)
#define BITS_U64(value) (value)
#define BITS_I64(value) ((uint64_t)(value))
#define BITS_F64(value) bits_of_double(value)

#define MAYBE_UNUSED __attribute__((unused))

// Compilers vectorise the inner loop, whose length they know.
#define FOR_LANES_UP_TO(lane, count)                                                               \
  for (int first_lane = 0; first_lane < (count); first_lane += NARROW_LANES)                       \
    for (int step = 0, lane = first_lane; step < NARROW_LANES; step++, (lane)++)

// The expression sees a, b, c, lane, variant, clamp and fnuz, and may assign `carry`.
#define LANEWISE_FUNCTION(name, D, A, B, C, options, expression)                                   \
  VECTORIZED static void name(const lane_inputs *in, lane_results *restrict out) {                 \
    const int lanes = in->lanes;                                                                   \
    MAYBE_UNUSED const uint32_t *from_a = in->source[0], *from_b = in->source[1],                  \
                                *from_c = in->source[2], variant = in->variant, clamp = in->clamp, \
                                fnuz = in->fnuz;                                                   \
    FOR_LANES_UP_TO(lane, lanes) {                                                                 \
      MAYBE_UNUSED lane_##A a = GET_##A(from_a);                                                   \
      MAYBE_UNUSED lane_##B b = GET_##B(from_b);                                                   \
      MAYBE_UNUSED lane_##C c = GET_##C(from_c);                                                   \
      uint32_t carry = 0;                                                                          \
      lane_##D result = (lane_##D)(expression);                                                    \
      uint64_t bits = BITS_##D(result);                                                            \
      out->value[lane] = (uint32_t)bits;                                                           \
      if (TYPE_##D >= TYPE_U64) out->value[LANES + lane] = (uint32_t)(bits >> 32);                 \
      if ((options) & CARRIES) out->carry[lane] = carry;                                           \
    }                                                                                              \
  }

#define LANEWISE_MODIFIERS                                                                         \
  (ACCEPT(SIGN) | ACCEPT(CLAMP) | ACCEPT(OP_SEL) | ACCEPT(DST_SEL) | ACCEPT(DST_UNUSED) |          \
   ACCEPT(SRC0_SEL) | ACCEPT(SRC1_SEL) | ACCEPT(DPP) | ACCEPT(ROW_MASK) | ACCEPT(BANK_MASK) |      \
   ACCEPT(BOUND_CTRL) | ACCEPT(FETCH_INACTIVE) | ACCEPT(BITOP3))
#define PACKED_MODIFIERS                                                                           \
  (ACCEPT(CLAMP) | ACCEPT(OP_SEL) | ACCEPT(OP_SEL_HI) | ACCEPT(NEG_LO) | ACCEPT(NEG_HI))

#define LANEWISE_OPCODE(name, executor, modifiers, function, D, A, B, C, options, number)          \
  {name,                                                                                           \
   executor,                                                                                       \
   lanewise_prepare,                                                                               \
   modifiers,                                                                                      \
   {TYPE_##D, [1 + !!((options) & CARRIES)] = TYPE_##A, TYPE_##B, TYPE_##C},                       \
   options,                                                                                        \
   number,                                                                                         \
   {function}},

#define LANEWISE_ROW(name, D, A, B, C, options, expression)                                        \
  LANEWISE_OPCODE(#name, lanewise_execute, LANEWISE_MODIFIERS, name, D, A, B, C, options, 0)

// Another name for the same function, with its own types or options.
#define ALIAS_ROW(name, function, D, A, B, C, options)                                             \
  LANEWISE_OPCODE(#name, lanewise_execute, LANEWISE_MODIFIERS, function, D, A, B, C, options, 0)

#define PACKED_ROW(name, function, T, B, C, options)                                               \
  LANEWISE_OPCODE(#name, lanewise_execute_packed, PACKED_MODIFIERS, function, T, T, B, C, options, \
                  0)

#endif
