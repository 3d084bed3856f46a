#include "tests/support/host_moe.h"

#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/weights/small_floats.h"
#include "tools/harness/numbers.h"

enum { BLOCK = 128, INSTRUCTION = 32, KEPT_BITS = 13 };

// One entry on its way through the layer.
typedef struct pass {
  const moe_inputs *in;
  const moe_rounding *how;
  moe_fault fault;
  int64_t entry, expert, other_expert;
  float *codes, *scales; // of the current product's input, a scale for each element
  float *activations;
} pass;

static int64_t least(int64_t x, int64_t y) {
  return x < y ? x : y;
}

static int64_t expert_unless(const pass *s, moe_fault fault) {
  return s->fault == fault ? s->other_expert : s->expert;
}

// With the runtime's own formats, which the reference does not use.
static float quantised(const pass *s, float value) {
  const ts_float_format *format = ts_format_of(s->in->problem.dtype);
  const bool truncates = s->fault == MOE_TRUNCATING_QUANTISER;
  if (!format) return fmaxf(-127, fminf(truncates ? truncf(value) : rintf(value), 127));
  const uint32_t code = ts_encode(format, value);
  const bool too_far = truncates && fabsf(ts_decode(format, code)) > fabsf(value);
  return ts_decode(format, too_far && (code & 0x7f) > 1 ? code - 1 : code);
}

// From the values in `codes`.
static void quantise_input(const pass *s, int64_t depth, int64_t width, bool quantises) {
  const ts_moe_problem *p = &s->in->problem;
  const ts_float_format *format = ts_format_of(p->dtype);
  for (int64_t first = 0; first < depth; first += width) {
    const int64_t end = least(first + width, depth);
    float largest = 0;
    bool spoilt = false;
    for (int64_t k = first; k < end; ++k) {
      largest = fmaxf(largest, fabsf(s->codes[k]));
      spoilt |= !isfinite(s->codes[k]) && s->fault != MOE_QUANTISER_HIDES_NAN;
    }
    const float limit = format ? ts_decode(format, format->largest) : 127;
    for (int64_t k = first; k < end; ++k) {
      s->scales[k] = quantises && largest > 0 ? largest / limit : 1;
      if (quantises) s->codes[k] = quantised(s, s->codes[k] / s->scales[k]);
      if (quantises && spoilt) s->scales[k] = NAN;
    }
  }
}

// One matrix instruction. A narrow one cuts everything off 13 bits below its largest term.
static float add_products(float sum, const float *products, int64_t count, bool narrow) {
  float largest = fabsf(sum);
  for (int64_t i = 0; narrow && i < count; ++i)
    largest = fmaxf(largest, fabsf(products[i]));
  const float step = narrow && largest > 0 ? ldexpf(1, ilogbf(largest) - KEPT_BITS) : 0;
  if (step > 0) sum = truncf(sum / step) * step;
  for (int64_t i = 0; i < count; ++i)
    sum += step > 0 ? truncf(products[i] / step) * step : products[i];
  return sum;
}

static float product(const pass *s, bool down, int64_t row, int64_t begin, int64_t end) {
  const ts_moe_problem *p = &s->in->problem;
  const expert_bank *bank = down ? &s->in->w2 : &s->in->w1;
  const int64_t depth = down ? p->inter : p->hidden;
  const void *weights =
      trial_plain_b(bank->experts[expert_unless(s, down ? MOE_OTHER_W2 : MOE_OTHER_W1)])->values;
  const int64_t scaled_as = expert_unless(s, down ? MOE_OTHER_W2_SCALES : MOE_OTHER_W1_SCALES);
  const bool drops = s->fault == (down ? MOE_DROPPED_DOWN_TILE : MOE_DROPPED_GATE_UP_TILE);
  float total = 0;
  for (int64_t block = begin; block < end; block = (block / BLOCK + 1) * BLOCK) {
    const int64_t block_end = least((block / BLOCK + 1) * BLOCK, end);
    float sum = 0, products[INSTRUCTION];
    for (int64_t k = block; k < block_end; k += INSTRUCTION) {
      const int64_t count = drops && k == INSTRUCTION ? 0 : least(INSTRUCTION, block_end - k);
      for (int64_t i = 0; i < count; ++i)
        products[i] = s->codes[k + i] * (float)load_element(p->dtype, weights, row * depth + k + i);
      sum = add_products(sum, products, count, down ? s->how->narrow_down : s->how->narrow_gate_up);
    }
    total += sum * s->scales[block] * (float)weight_scale(s->in, bank, scaled_as, row, block);
  }
  return total;
}

static float finished(const pass *s, bool down, int64_t row, float sum, bool with_bias) {
  const ts_moe_problem *p = &s->in->problem;
  const int64_t expert = expert_unless(s, down ? MOE_OTHER_BIAS2 : MOE_OTHER_BIAS1);
  const int64_t rows = down ? p->hidden : (1 + p->gated) * p->inter;
  if (p->bias && with_bias)
    sum += (float)load_element(p->x_type, (down ? s->in->w2 : s->in->w1).bias, expert * rows + row);
  const bool on_output =
      (p->weight_on == TS_WEIGHT_ON_OUTPUT) != (s->fault == MOE_WEIGHT_ON_WRONG_SIDE);
  return on_output == down ? sum * s->in->routing.weights[s->entry] : sum;
}

static float sigmoid(float x) {
  return 1 / (1 + expf(-x));
}

static float activated(const pass *s, float gate, float up) {
  const float limit = s->fault == MOE_UNCLAMPED ? INFINITY : s->in->call->args.limit;
  if (gate > limit) gate = limit;
  if (s->in->problem.gated && fabsf(up) > limit) up = copysignf(limit, up);
  switch (s->in->problem.act.step) {
  case TS_STEP_RELU:
    return (gate < 0 ? 0 : gate) * up;
  case TS_STEP_GELU:
    return gate * (1 + erff(gate * 0.70710678F)) / 2 * up;
  case TS_STEP_GELU_TANH:
    return gate * sigmoid(1.59576912F * (gate + 0.044715F * gate * gate * gate)) * up;
  case TS_STEP_RELU2:
    return (gate < 0 ? 0 : gate * gate) * up;
  case TS_STEP_SILU:
  case TS_STEP_SILU_CLAMP:
    return gate * sigmoid(gate) * up;
  case TS_STEP_SITU:
    return 4 * tanhf(gate / 4) * sigmoid(gate) * 25 * tanhf(up / 25);
  default:
    return gate * sigmoid(1.702F * gate) * (up + 1);
  }
}

static float within_f16(float value) {
  return fabsf(value) > type_largest(TS_F16) ? value * INFINITY : value;
}

static void gate_up(const pass *s, void *intermediate) {
  const ts_moe_problem *p = &s->in->problem;
  const bool scaled = p->scale != TS_SCALE_NONE;
  for (int64_t k = 0; k < p->hidden; ++k)
    s->codes[k] = (float)load_element(p->x_type, s->in->x, s->entry / p->topk * p->hidden + k);
  quantise_input(s, p->hidden, p->scale == TS_SCALE_BLOCK ? BLOCK : p->hidden, scaled);
  const int gate = s->fault == MOE_GATE_AND_UP_SWAPPED;
  const bool unrounded = !intermediate && scaled && (s->how->fused_columns || p->x_type == TS_F16);
  for (int64_t column = 0; column < p->inter; ++column) {
    float sides[2] = {1, 1};
    for (int side = 0; side < (p->gated ? 2 : 1); ++side) {
      const int64_t row = side * p->inter + column;
      sides[side] = finished(s, false, row, product(s, false, row, 0, p->hidden), true);
    }
    float value = activated(s, sides[gate], sides[!gate]);
    if (!unrounded) value = (float)round_to_type(p->x_type, value);
    if (intermediate) store_element(p->x_type, intermediate, s->entry * p->inter + column, value);
    s->activations[column] = s->fault == MOE_OVERFLOWING_INTERMEDIATE ? within_f16(value) : value;
  }
}

static void down(const pass *s, float *sums) {
  const ts_moe_problem *p = &s->in->problem;
  const int64_t fused = s->how->fused_columns, tile = s->how->down_tile_k;
  const int64_t tiles = (p->inter + tile - 1) / tile, split = p->split_k ? p->split_k : 1;
  const int64_t slice = fused ? fused : (tiles + split - 1) / split * tile;
  const int64_t staged_width = p->scale == TS_SCALE_BLOCK ? BLOCK : p->inter;
  memcpy(s->codes, s->activations, (size_t)p->inter * sizeof(float));
  quantise_input(s, p->inter, fused ? fused : staged_width,
                 p->scale != TS_SCALE_NONE && s->fault != MOE_UNQUANTISED_INTERMEDIATE);
  const bool rounds = !fused && split == 1 && p->reduce == TS_REDUCE_ORDERED && p->out == TS_BF16;
  for (int64_t column = 0; column < p->hidden; ++column)
    for (int64_t k = 0; k < p->inter; k += slice) {
      const float sum = product(s, true, column, k, least(k + slice, p->inter));
      const bool with_bias = k == 0 || s->fault == MOE_BIAS_IN_EVERY_SLICE;
      float term = finished(s, true, column, sum, with_bias);
      if (s->fault == MOE_OVERFLOWING_TERMS) term = within_f16(term);
      sums[column] += rounds ? (float)round_to_type(TS_BF16, term) : term;
    }
}

static int64_t next_used_expert(const routes *r, int64_t expert) {
  do
    expert = (expert + 1) % r->experts;
  while (!routes_to(r, expert));
  return expert;
}

void host_moe(const moe_inputs *in, const moe_rounding *how, moe_fault fault, void *intermediate,
              void *output) {
  const ts_moe_problem *p = &in->problem;
  const size_t widest = (size_t)(p->hidden + p->inter);
  pass s = {in,
            how,
            fault,
            .codes = allocate_zeroed(widest, sizeof(float)),
            .scales = allocate_zeroed(widest, sizeof(float)),
            .activations = allocate_zeroed(widest, sizeof(float))};
  float *sums = allocate_zeroed(widest, sizeof *sums);
  for (int64_t token = 0; token < p->tokens; ++token) {
    memset(sums, 0, widest * sizeof *sums);
    for (s.entry = token * p->topk; s.entry < (token + 1) * p->topk; ++s.entry) {
      s.expert = in->routing.local[s.entry];
      if (s.expert < 0) continue;
      s.other_expert = next_used_expert(&in->routing, s.expert);
      gate_up(&s, intermediate);
      if (s.fault != MOE_DROPPED_SLOT) down(&s, sums);
      if (fault != MOE_TRUNCATING_QUANTISER && fault != MOE_UNQUANTISED_INTERMEDIATE &&
          fault < MOE_OVERFLOWING_TERMS)
        s.fault = MOE_NO_FAULT;
    }
    const bool stale = fault == MOE_UNWRITTEN_ROW && !token_is_routed(&in->routing, token);
    for (int64_t column = 0; column < p->hidden; ++column)
      store_element(p->out, output, token * p->hidden + column,
                    stale ? NAN : round_to_type(p->out, sums[column]));
  }
  free(sums);
  free(s.codes);
  free(s.scales);
  free(s.activations);
}
