#include "tools/ops/moe/inputs.h"

#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "tools/harness/numbers.h"

enum { ROUTING_SEED, X_SEED, W1_SEED, W2_SEED };
enum { BLOCK = TS_SCALE_BLOCK_SIZE, NAN_BYTE = 0xff };
// OCP's largest values are 7 times a power of two, so a group whose largest element is 7 steps
// keeps its grid when it is quantised.
enum { LARGEST_STEPS = 7, GRID_STEPS = 4 };

static double fraction_of(uint64_t bits) {
  return (double)(bits >> 40) * 0x1p-24;
}

// With flatmm's weights, sums then come out near 2, where activations bend.
static double input_magnitude(int64_t depth) {
  return exp2(round(log2(6 / sqrt(fmax(1, (double)depth))) / 2));
}

// Off the grid by less than a quantiser rounds away.
static double grid_value(uint64_t bits, bool largest) {
  if (largest) return (double)LARGEST_STEPS / GRID_STEPS;
  const double steps = (double)((bits >> 1) % (GRID_STEPS + 1));
  return steps / GRID_STEPS * (1 + (fraction_of(bits) - 0.5) * 0x1p-5);
}

// Each group that shares a scale has a magnitude of its own, and a few are all zero.
static void draw_x_row(const moe_inputs *in, int64_t token, uint64_t seed) {
  const ts_moe_problem *p = &in->problem;
  const double typical = input_magnitude(p->hidden);
  const int64_t width = moe_quantiser(p).width;
  for (int64_t k = 0; k < p->hidden; ++k) {
    const int64_t group = width ? k / width : 0;
    const uint64_t of_group = mix_bits(~seed, (uint64_t)group), bits = mix_bits(seed, (uint64_t)k);
    double value = in->on_grid ? grid_value(bits, k % BLOCK == 0) * (of_group & 1 ? 1 : 0.5)
                               : (1 + 63 * fraction_of(bits)) / 64 * (0.5 + fraction_of(of_group));
    if ((token + group) % 11 == 7) value = 0;
    store_element(p->x_type, in->x, token * p->hidden + k,
                  round_to_type(p->x_type, bits & 1 ? -value * typical : value * typical));
  }
}

static void *all_nan(int64_t elements, ts_type type) {
  const size_t bytes = (size_t)elements * (size_t)ts_type_bytes(type);
  return memset(allocated(malloc(bytes + 1)), NAN_BYTE, bytes);
}

static bool describe_as_flatmm(const moe_inputs *in, expert_bank *bank, failure *why) {
  const ts_packing packing = ts_moe_packing(&in->call->args, bank->product);
  buffer line = {0};
  buffer_printf(&line, "flatmm m=1 n=%lld k=%lld dtype=%s weights=%s gated=%s scale=%s",
                (long long)packing.n, (long long)packing.k, ts_type_name(in->problem.dtype),
                ts_weights_name(packing.weights), packing.gated ? "silu" : "none",
                ts_scale_name(in->problem.scale));
  buffer_printf(&line, " zeros=%d act_order=%d weight_order=%s%s", packing.zeros, packing.act_order,
                packing.order.name, in->problem.e8m0 ? " scale_type=e8m0" : "");
  if (packing.group) buffer_printf(&line, " group=%lld", (long long)packing.group);
  const bool read = problem_list_add_line(&bank->flatmm, line.data, NULL, why);
  buffer_free(&line);
  return read;
}

// About as large as the sums that it is added to.
static void draw_bias(const moe_inputs *in, const expert_bank *bank, int64_t expert,
                      uint64_t seed) {
  const ts_moe_problem *p = &in->problem;
  const int64_t rows = ts_moe_weight_rows(p, bank->product);
  const double magnitude = bank->product == TS_MOE_DOWN
                               ? 2 * input_magnitude(p->inter) * sqrt(1.0 + (double)p->inter)
                               : 2;
  for (int64_t row = 0; row < rows; ++row) {
    const double value = (2 * fraction_of(mix_bits(seed, (uint64_t)row)) - 1) * magnitude;
    store_element(p->x_type, bank->bias, expert * rows + row, round_to_type(p->x_type, value));
  }
}

static bool draw_expert(const moe_inputs *in, expert_bank *bank, int64_t expert, uint64_t seed) {
  trial *t = bank->experts[expert] = allocate_zeroed(1, sizeof *t);
  t->call = problem_gemm_call(bank->flatmm.items[0]);
  t->problem = t->call->checked;
  t->kind = in->on_grid && bank->product == TS_MOE_GATE_UP ? EXACT_SUMS : RANDOM_VALUES;
  trial_describe(t, 0);
  if (!trial_draw(t, seed)) return false;
  if (bank->scales) {
    const operand *own = &t->operands[B_SCALES];
    for (int64_t i = 0; i < own->rows * own->columns; ++i)
      bank->scales[expert * own->rows * own->columns + i] =
          (float)load_element(own->type, own->values, i);
  }
  if (bank->bias) draw_bias(in, bank, expert, ~seed);
  return true;
}

static bool draw_bank(const moe_inputs *in, expert_bank *bank, ts_moe_part product, uint64_t seed,
                      failure *why) {
  const ts_moe_problem *p = &in->problem;
  const ts_scale_shape scales = ts_moe_weight_scales(p, product);
  bank->product = product;
  bank->experts = (trial **)allocate_zeroed((size_t)p->experts + 1, sizeof(trial *));
  if (p->scale != TS_SCALE_NONE)
    bank->scales = all_nan(p->experts * scales.rows * scales.k_blocks, TS_F32);
  if (p->bias) bank->bias = all_nan(p->experts * ts_moe_weight_rows(p, product), p->x_type);
  if (!describe_as_flatmm(in, bank, why)) return false;
  for (int64_t e = 0; e < p->experts; ++e)
    if (routes_to(&in->routing, e) && !draw_expert(in, bank, e, mix_bits(seed, (uint64_t)e)))
      return fail_with(why, EXIT_CHECK_FAILED, "out of host memory");
  return true;
}

bool moe_inputs_draw(moe_inputs *in, uint64_t seed, failure *why) {
  if (!gate_parse(&in->gate, &in->problem.act, in->problem.gated, in->call->args.limit, why))
    return false;
  const ts_moe_problem *p = &in->problem;
  routes_draw(&in->routing, p, in->call->routing, mix_bits(seed, ROUTING_SEED));
  if (p->part == TS_MOE_SORT) return true;
  in->x = all_nan(p->tokens * p->hidden, p->x_type);
  for (int64_t token = 0; token < p->tokens; ++token)
    if (token_is_routed(&in->routing, token))
      draw_x_row(in, token, mix_bits(mix_bits(seed, X_SEED), (uint64_t)token));
  return draw_bank(in, &in->w1, TS_MOE_GATE_UP, mix_bits(seed, W1_SEED), why) &&
         draw_bank(in, &in->w2, TS_MOE_DOWN, mix_bits(seed, W2_SEED), why);
}

static void free_bank(expert_bank *bank, int64_t experts) {
  for (int64_t e = 0; bank->experts && e < experts; ++e) {
    if (bank->experts[e]) trial_free(bank->experts[e]);
    free(bank->experts[e]);
  }
  free((void *)bank->experts);
  free(bank->scales);
  free(bank->bias);
  problem_list_free(&bank->flatmm);
}

void moe_inputs_free(moe_inputs *in) {
  free_bank(&in->w1, in->problem.experts);
  free_bank(&in->w2, in->problem.experts);
  free(in->x);
  routes_free(&in->routing);
}

double weight_scale(const moe_inputs *in, const expert_bank *bank, int64_t expert, int64_t row,
                    int64_t k) {
  const ts_moe_problem *p = &in->problem;
  const operand *factors = &bank->experts[expert]->weights.factors;
  if (factors->columns)
    return load_element(TS_F32, factors->values, factors->columns > 1 && row >= p->inter);
  if (p->scale == TS_SCALE_NONE) return 1;
  if (p->scale == TS_SCALE_TENSOR) return bank->scales[expert];
  const int64_t rows = ts_moe_weight_rows(p, bank->product);
  if (p->scale == TS_SCALE_ROW) return bank->scales[expert * rows + row];
  // Gate and up each begin a block.
  const bool down = bank->product == TS_MOE_DOWN;
  const int64_t n = down ? p->hidden : p->inter, depth = down ? p->inter : p->hidden;
  const int64_t n_blocks = (n + BLOCK - 1) / BLOCK, k_blocks = (depth + BLOCK - 1) / BLOCK;
  const int64_t block = (expert * (rows / n) + row / n) * n_blocks + row % n / BLOCK;
  return bank->scales[block * k_blocks + k / BLOCK];
}
