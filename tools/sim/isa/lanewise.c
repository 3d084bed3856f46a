#include "tools/sim/isa/lanewise.h"

#include <math.h>

#include "tools/sim/isa/dpp.h"

// Each executor is compiled for both widths of a wave, so `lanes` is a constant.
#define EACH_LANE for (int lane = 0; lane < lanes; lane++)

typedef struct planes {
  _Alignas(32) uint32_t word[2 * LANES];
} planes;

// A byte, a half or all of a register.
typedef struct field {
  int shift, width;
} field;

INLINE field field_of(int select) {
  if (select == SELECT_DWORD) return (field){0, 32};
  return select < SELECT_WORD_0 ? (field){(select - SELECT_BYTE_0) * 8, 8}
                                : (field){(select - SELECT_WORD_0) * 16, 16};
}

INLINE int first_source(const opcode *op) {
  return op->flags & CARRIES ? 2 : 1;
}

// A scalar float instruction runs as the vector one, whose lanes then all agree. EXEC is ignored.
INLINE bool is_uniform(const instruction *in) {
  return in->opcode->types[0] == TYPE_BIT ? in->operands[0].kind == OPERAND_SCC
                                          : is_scalar_result(&in->operands[0]);
}

INLINE const uint32_t *planes_of(int lanes, const wave *w, const operand *source, value_type type,
                                 uint32_t *restrict spare) {
  if (source->kind == OPERAND_VECTOR) return (const uint32_t *)&w->v[source->first];
  uint64_t bits = read_scalar(w, source);
  if (type == TYPE_BIT) {
    for (int lane = 0; lane < 32; lane++) {
      spare[lane] = (uint32_t)bits >> lane & 1;
      if (lanes > 32) spare[32 + lane] = (uint32_t)(bits >> 32) >> lane & 1;
    }
    return spare;
  }
  EACH_LANE spare[lane] = (uint32_t)bits;
  if (is_wide(type)) EACH_LANE spare[LANES + lane] = (uint32_t)(bits >> 32);
  return spare;
}

INLINE void apply_sign(int lanes, const operand *source, value_type type, uint32_t *value) {
  uint32_t sign = is_narrow(type) ? 0x8000 : 0x80000000;
  uint32_t keep = source->absolute ? ~sign : ~0u, flip = source->negate ? sign : 0;
  if (is_wide(type)) value += LANES;
  EACH_LANE value[lane] = (value[lane] & keep) ^ flip;
}

// Source `number` after DPP, field selection and signs.
INLINE const uint32_t *modified_source(int lanes, const wave *w, const instruction *in, int number,
                                       uint32_t *spare, uint64_t *writable) {
  int index = first_source(in->opcode) + number;
  const operand *source = &in->operands[index];
  value_type type = in->opcode->types[index];
  const uint32_t *plain = planes_of(lanes, w, source, type, spare);
  if (!in->modifiers || type == TYPE_BIT) return plain;

  if (plain != spare) memcpy(spare, plain, sizeof(uint32_t) * LANES * (is_wide(type) ? 2 : 1));
  if (number == 0 && has_modifier(in, WITH_DPP)) *writable &= dpp_move(w, in, source, spare);
  int select = number < 2 ? in->value[WITH_SRC0_SEL + number] : SELECT_DWORD;
  if (source->high) select = SELECT_WORD_0 + 1;
  field part = field_of(select);
  int up = 32 - part.width - part.shift, down = 32 - part.width;
  if (down && source->sign_extend)
    EACH_LANE spare[lane] = (uint32_t)((int32_t)(spare[lane] << up) >> down);
  else if (down)
    EACH_LANE spare[lane] = spare[lane] << up >> down;
  if (source->negate || source->absolute) apply_sign(lanes, source, type, spare);
  return spare;
}

static double unit_interval(double value) {
  return value > 1 ? 1 : value > 0 ? value : 0;
}

static void clamp_floats(int lanes, const wave *w, value_type type, uint32_t *value) {
  // RDNA4 has no such bit, and always clamps NaN.
  bool keeps_nan =
      family_of(w)->float_mode_bits & CLAMPS_NAN & ~w->group->launch->kernel->descriptor.resources1;
  EACH_LANE {
    if (keeps_nan && isnan(type == TYPE_F16   ? GET_F16(value)
                           : type == TYPE_F32 ? GET_F32(value)
                           : type == TYPE_F64 ? GET_F64(value)
                                              : 0))
      continue;
    if (type == TYPE_F16) value[lane] = half_of_double(unit_interval(GET_F16(value)));
    if (type == TYPE_F32) value[lane] = bits_of_float((float)unit_interval(GET_F32(value)));
    if (type != TYPE_F64) continue;
    uint64_t bits = bits_of_double(unit_interval(GET_F64(value)));
    value[lane] = (uint32_t)bits;
    value[LANES + lane] = (uint32_t)(bits >> 32);
  }
}

INLINE void compute_flushed(int lanes, const instruction *in, lane_inputs inputs,
                            lane_results *results) {
  const opcode *op = in->opcode;
  _Alignas(32) uint32_t flushed[3][LANES];
  for (int number = 0; number < 3 && first_source(op) + number < in->operand_count; number++) {
    const uint32_t *restrict from = inputs.source[number];
    if (op->types[first_source(op) + number] != TYPE_F32) continue;
    EACH_LANE flushed[number][lane] = flushed_bits(from[lane]);
    inputs.source[number] = flushed[number];
  }
  op->lanewise(&inputs, results);
  if (op->types[0] == TYPE_F32) EACH_LANE results->value[lane] = flushed_bits(results->value[lane]);
}

INLINE void compute(int lanes, const wave *w, const instruction *in, lane_inputs *inputs,
                    lane_results *results) {
  const opcode *op = in->opcode;
  inputs->lanes = lanes;
  inputs->variant = op->variant | (uint32_t)(in->value[WITH_BITOP3] | in->value[WITH_NEG_LO]);
  inputs->clamp = has_modifier(in, WITH_CLAMP);
  inputs->fnuz = w->group->launch->object->target->fnuz;
  if (flushes_f32_denormals(w) && !(op->flags & NEVER_FLUSHES))
    compute_flushed(lanes, in, *inputs, results);
  else
    op->lanewise(inputs, results);
  if (inputs->clamp) clamp_floats(lanes, w, op->types[0], results->value);
}

INLINE void place_in_field(int lanes, uint32_t *restrict value, const uint32_t *restrict old,
                           int select, int unused) {
  field part = field_of(select);
  int up = 32 - part.width, down = up - part.shift;
  uint32_t mask = ~0u << up >> down, kept = unused == UNUSED_PRESERVE ? ~mask : 0;
  if (unused == UNUSED_SEXT)
    EACH_LANE value[lane] = (uint32_t)((int32_t)(value[lane] << up) >> down);
  else
    EACH_LANE value[lane] = value[lane] << up >> down | (old[lane] & kept);
}

INLINE void write_vector(int lanes, wave *w, const operand *destination,
                         const uint32_t *restrict value, uint64_t writable) {
  for (int plane = 0; plane < destination->count; plane++, value += LANES) {
    uint32_t *restrict to = w->v[destination->first + plane];
    if (writable == low_bits((uint32_t)lanes))
      EACH_LANE to[lane] = value[lane];
    else
      FOR_EACH_LANE (lane, writable)
        to[lane] = value[lane];
  }
}

// Lanes that are off give 0.
INLINE uint64_t mask_of(int lanes, const uint32_t *bits, uint64_t writable) {
  uint32_t low = 0, high = 0;
  for (int lane = 0; lane < 32; lane++) {
    low |= bits[lane] << lane;
    if (lanes > 32) high |= bits[32 + lane] << lane;
  }
  return (low | (uint64_t)high << 32) & writable;
}

INLINE void run_plain(int lanes, wave *w, const instruction *in) {
  const opcode *op = in->opcode;
  const operand *destination = &in->operands[0];
  int sources = in->operand_count - first_source(op);
  uint64_t writable = active_lanes(w);
  planes spare[3];
  lane_inputs inputs = {.variant = 0};
  lane_results results;
  for (int number = 0; number < sources; number++)
    inputs.source[number] = modified_source(lanes, w, in, number, spare[number].word, &writable);
  compute(lanes, w, in, &inputs, &results);

  if (is_uniform(in)) {
    if (destination->kind == OPERAND_SCC)
      w->scc = results.value[0];
    else
      write_scalar(w, destination, results.value[0]);
    return;
  }
  if (op->flags & CARRIES)
    write_scalar(w, &in->operands[1], mask_of(lanes, results.carry, writable));
  if (op->types[0] == TYPE_BIT) {
    uint64_t mask = mask_of(lanes, results.value, writable);
    write_scalar(w, destination, mask);
    if (op->flags & WRITES_EXEC) set_sgpr_pair(w, SGPR_EXEC, mask);
    return;
  }
  const uint32_t *old = w->v[destination->first];
  if (in->value[WITH_DST_SEL])
    place_in_field(lanes, results.value, old, in->value[WITH_DST_SEL], in->value[WITH_DST_UNUSED]);
  else if (in->keeps_half)
    place_in_field(lanes, results.value, old, SELECT_WORD_0 + destination->high, UNUSED_PRESERVE);
  write_vector(lanes, w, destination, results.value, writable);
}

// The halves of a packed f32 operand are two registers; those of a 16-bit one are one.
INLINE void read_half(int lanes, const wave *w, const operand *source, bool narrow, int half,
                      bool negate, uint32_t *restrict to) {
  int shift = narrow ? 16 * half : 0, plane = narrow ? 0 : half;
  uint32_t flip = !negate ? 0 : narrow ? 0x8000 : 0x80000000;
  if (source->kind == OPERAND_VECTOR) {
    const uint32_t *from = w->v[source->first + plane];
    EACH_LANE to[lane] = from[lane] >> shift ^ flip;
  } else {
    uint32_t bits = (uint32_t)(read_scalar(w, source) >> 32 * plane) >> shift ^ flip;
    EACH_LANE to[lane] = bits;
  }
}

INLINE void run_packed(int lanes, wave *w, const instruction *in) {
  bool narrow = is_narrow(in->opcode->types[0]);
  int selects[2] = {in->value[WITH_OP_SEL],
                    has_modifier(in, WITH_OP_SEL_HI) ? in->value[WITH_OP_SEL_HI] : 7};
  int negations[2] = {in->value[WITH_NEG_LO], in->value[WITH_NEG_HI]};
  planes spare[3];
  lane_inputs inputs = {.source = {spare[0].word, spare[1].word, spare[2].word}};
  lane_results results[2];
  for (int half = 0; half < 2; half++) {
    for (int number = 0; number + 1 < in->operand_count; number++)
      read_half(lanes, w, &in->operands[1 + number], narrow, selects[half] >> number & 1,
                negations[half] >> number & 1, spare[number].word);
    compute(lanes, w, in, &inputs, &results[half]);
  }
  if (narrow)
    EACH_LANE results[0].value[lane] |= results[1].value[lane] << 16;
  else
    EACH_LANE results[0].value[LANES + lane] = results[1].value[lane];
  write_vector(lanes, w, &in->operands[0], results[0].value, active_lanes(w));
}

INLINE void run_mixed(int lanes, wave *w, const instruction *in) {
  planes spare[3];
  lane_inputs inputs = {.source = {spare[0].word, spare[1].word, spare[2].word}};
  lane_results results;
  for (int number = 0; number < 3; number++) {
    const operand *source = &in->operands[1 + number];
    uint32_t *value = spare[number].word;
    // An inline float has the same value at either width.
    bool is_half = in->value[WITH_OP_SEL_HI] >> number & 1 && source->kind != OPERAND_FLOAT;
    read_half(lanes, w, source, is_half, is_half && in->value[WITH_OP_SEL] >> number & 1, false,
              value);
    if (is_half) EACH_LANE value[lane] = bits_of_float(float_of_half(value[lane]));
    apply_sign(lanes, source, TYPE_F32, value);
  }
  compute(lanes, w, in, &inputs, &results);
  if (in->opcode->flags & KEEPS_HALF)
    place_in_field(lanes, results.value, w->v[in->operands[0].first],
                   SELECT_WORD_0 + (int)in->opcode->variant, UNUSED_PRESERVE);
  write_vector(lanes, w, &in->operands[0], results.value, active_lanes(w));
}

// GCC 12 would export a VECTORIZED function from the library unless it is static.
#define EXECUTOR(name, run)                                                                        \
  VECTORIZED static void run##_wide(wave *w, const instruction *in) {                              \
    run(LANES, w, in);                                                                             \
  }                                                                                                \
  VECTORIZED static void run##_narrow(wave *w, const instruction *in) {                            \
    run(NARROW_LANES, w, in);                                                                      \
  }                                                                                                \
  void name(wave *w, const instruction *in) {                                                      \
    (w->all_lanes >> 32 ? run##_wide : run##_narrow)(w, in);                                       \
  }

EXECUTOR(lanewise_execute, run_plain)
EXECUTOR(lanewise_execute_packed, run_packed)
EXECUTOR(lanewise_execute_mixed, run_mixed)

// op_sel has a bit for each source and then one for the result. Only a 16-bit source has halves to
// choose from, and only some results.
static bool choose_halves(instruction *in) {
  const opcode *op = in->opcode;
  for (int number = 0; number < 4; number++) {
    int index = first_source(op) + number;
    if (!(in->value[WITH_OP_SEL] >> number & 1)) continue;
    operand *chosen = &in->operands[index < in->operand_count ? index : 0];
    if (!chosen->high && index < in->operand_count && !is_narrow(op->types[index])) return false;
    chosen->high = true;
  }
  return in->keeps_half || !in->operands[0].high;
}

bool lanewise_prepare(instruction *in) {
  const opcode *op = in->opcode;
  value_type result = op->types[0];
  if (op->flags & ACCUMULATES && in->operand_count == 3)
    in->operands[in->operand_count++] = in->operands[0];
  for (int i = first_source(op); i < first_source(op) + 3; i++)
    if ((op->types[i] != TYPE_NONE) != (i < in->operand_count)) return false;
  if (in->operand_count > first_source(op) + 3 ||
      !(is_uniform(in) || (result == TYPE_BIT ? is_scalar_result(&in->operands[0])
                                              : in->operands[0].kind == OPERAND_VECTOR)) ||
      (op->flags & CARRIES && !is_scalar_result(&in->operands[1])))
    return false;
  bool is_float = result == TYPE_F16 || result == TYPE_F32 || result == TYPE_F64;
  if (has_modifier(in, WITH_CLAMP) && !is_float && !(op->flags & SATURATES)) return false;
  if (op->flags & TAKES_PAIRS &&
      (in->operands[1].kind == OPERAND_FLOAT || in->operands[2].kind == OPERAND_FLOAT))
    return false;
  in->keeps_half = op->flags & KEEPS_HALF || (in->family->keeps_halves && is_narrow(result));
  return op->execute != lanewise_execute || choose_halves(in);
}
