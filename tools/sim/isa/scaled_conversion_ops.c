// gfx950's conversions of a pair between a wide format and a small one with a block's scale.
//
// The small value times the scale is the wide one. Only the scale's exponent counts, as an E8M0.
// op_sel says which byte or half of its register a small pair is in, and the rest is kept.
#include <math.h>

#include "tools/sim/isa/bits.h"
#include "tools/sim/isa/opcodes.h"
#include "tools/sim/state/wave.h"

// An opcode's `flags`. Its `variant` is the small format.
typedef enum wide_format { WIDE_F32, WIDE_F16, WIDE_BF16 } wide_format;

static uint32_t source_bits(const wave *w, const operand *source, int lane) {
  uint32_t bits = (uint32_t)read_lane(w, source, lane);
  return (source->absolute ? bits & INT32_MAX : bits) ^ (uint32_t)source->negate << 31;
}

static double scale_of(const wave *w, const instruction *in, int lane) {
  int code = (int)(read_lane(w, &in->operands[in->operand_count - 1], lane) >> 23 & 0xff);
  return code == 0xff ? NAN : ldexp(1, code - 127);
}

static void widen(wave *w, const instruction *in) {
  const wide_format wide = in->opcode->flags;
  const float *values = small_format_values(in->opcode->variant);
  const uint32_t bits = in->opcode->variant == FORMAT_E2M1 ? 4 : 8, first = in->operands[0].first;
  const uint32_t shift = ((uint32_t)in->value[WITH_OP_SEL] & 3) * 2 * bits % 32;
  FOR_EACH_LANE (lane, active_lanes(w)) {
    uint64_t codes = read_lane(w, &in->operands[1], lane) >> shift, pair = 0;
    for (int i = 0; i < 2; i++) {
      double value = values[codes >> i * bits & low_bits(bits)] * scale_of(w, in, lane);
      pair |= wide == WIDE_F32   ? (uint64_t)bits_of_float((float)value) << 32 * i
              : wide == WIDE_F16 ? half_of_double(value) << 16 * i
                                 : bf16_of_float((float)value) << 16 * i;
    }
    w->v[first][lane] = (uint32_t)pair;
    if (wide == WIDE_F32) w->v[first + 1][lane] = (uint32_t)(pair >> 32);
  }
}

static void narrow(wave *w, const instruction *in) {
  const wide_format wide = in->opcode->flags;
  const int bits = small_format_bits(in->opcode->variant);
  // A half is named by the bit after those of the sources, and a byte by the last two of four.
  const int place = in->value[WITH_OP_SEL] >> (bits == 8 ? in->operand_count - 1 : 2);
  const int shift = place * 2 * bits % 32;
  FOR_EACH_LANE (lane, active_lanes(w)) {
    uint32_t pair = 0, *to = &w->v[in->operands[0].first][lane];
    for (int i = 0; i < 2; i++) {
      uint32_t word = source_bits(w, &in->operands[wide == WIDE_F32 ? 1 + i : 1], lane);
      float value = wide == WIDE_F32   ? float_of_bits(word)
                    : wide == WIDE_F16 ? float_of_half(word >> 16 * i)
                                       : float_of_bf16(word >> 16 * i);
      pair |= small_of_float(in->opcode->variant, value / scale_of(w, in, lane)) << i * bits;
    }
    *to = (*to & ~((uint32_t)low_bits(2 * bits) << shift)) | pair << shift;
  }
}

// What an inline float means as a pair is left open.
static bool prepare(instruction *in) {
  bool takes_f32 = in->opcode->execute == narrow && in->opcode->flags == WIDE_F32;
  return in->operands[0].kind == OPERAND_VECTOR && in->operand_count == 3 + takes_f32 &&
         (takes_f32 || (in->operands[1].kind != OPERAND_FLOAT && !has_modifier(in, WITH_SIGN)));
}

#define ROW(name, verb, small, wide)                                                               \
  {"v_cvt_scalef32_pk_" name, verb, prepare, ACCEPT(OP_SEL) | ACCEPT(SIGN), .flags = (wide),       \
   .variant = (small)}
#define BOTH_WAYS(small_name, small, wide_name, wide)                                              \
  ROW(small_name "_" wide_name, narrow, small, wide),                                              \
      ROW(wide_name "_" small_name, widen, small, wide)
#define EVERY_WIDTH(name, small)                                                                   \
  BOTH_WAYS(name, small, "f32", WIDE_F32), BOTH_WAYS(name, small, "f16", WIDE_F16),                \
      BOTH_WAYS(name, small, "bf16", WIDE_BF16)

static const opcode rows[] = {
    EVERY_WIDTH("fp8", FORMAT_E4M3),
    EVERY_WIDTH("bf8", FORMAT_E5M2),
    EVERY_WIDTH("fp4", FORMAT_E2M1),
};
OPCODE_TABLE(scaled_conversion_opcodes, rows);
