// Turns a layer's well-behaved inputs into hard ones, a token at a time.
#include <math.h>

#include "tools/harness/numbers.h"
#include "tools/ops/moe/reference.h"

typedef enum token_kind {
  RETURNING, // its outputs lie so near the end of f16's range that many partial sums pass it
  HUGE_GATE, // its intermediate passes f16's range
  WITH_NAN,
  SUBNORMAL,
  OUTLIER,
  WITH_INFINITY,
} token_kind;

static const token_kind kinds[] = {RETURNING, HUGE_GATE, WITH_NAN,     RETURNING,
                                   SUBNORMAL, OUTLIER,   WITH_INFINITY};
enum { KIND_CYCLE = sizeof kinds / sizeof *kinds };

static void scale_x(const moe_inputs *in, int64_t first, int64_t count, double factor) {
  const ts_type type = in->problem.x_type;
  for (int64_t at = first; at < first + count; ++at)
    store_element(type, in->x, at, round_to_type(type, factor * load_element(type, in->x, at)));
}

static void scale_output(const moe_inputs *in, int64_t token, double factor) {
  const ts_moe_problem *p = &in->problem;
  for (int64_t slot = 0; p->weight_on == TS_WEIGHT_ON_OUTPUT && slot < p->topk; ++slot)
    in->routing.weights[token * p->topk + slot] *= (float)factor;
}

static double root_mean_square(const bounded *row, int64_t count) {
  double squares = 0;
  for (int64_t i = 0; i < count; ++i)
    squares += row[i].value * row[i].value;
  return sqrt(squares / (double)count);
}

static void harden_token(const moe_inputs *in, int64_t token, token_kind kind, int64_t column,
                         double typical_output) {
  const ts_moe_problem *p = &in->problem;
  const int64_t first = token * p->hidden;
  if (kind == RETURNING && typical_output > 0x1p-20)
    scale_output(in, token, type_largest(TS_F16) / typical_output);
  if (kind == HUGE_GATE) {
    scale_x(in, first, p->hidden, p->gated ? 0x1p8 : 0x1p14);
    scale_output(in, token, 0x1p-14);
  }
  if (kind == WITH_NAN) store_element(p->x_type, in->x, first + column, NAN);
  if (kind == WITH_INFINITY) store_element(p->x_type, in->x, first + column, INFINITY);
  if (in->on_grid) return; // which the last two would leave
  if (kind == SUBNORMAL) scale_x(in, first, p->hidden, type_smallest_normal(p->x_type) / 4);
  if (kind == OUTLIER) scale_x(in, first + column, 1, 0x1p7);
}

void moe_inputs_harden(moe_inputs *in, const bounded *output, uint64_t seed) {
  const ts_moe_problem *p = &in->problem;
  uint64_t turn = p->tokens >= KIND_CYCLE || seed % 2 ? seed / 2 % KIND_CYCLE : 0;
  for (int64_t token = 0; p->hidden && token < p->tokens; ++token)
    if (token_is_routed(&in->routing, token))
      harden_token(in, token, kinds[turn++ % KIND_CYCLE],
                   (int64_t)(mix_bits(seed, (uint64_t)token) % (uint64_t)p->hidden),
                   root_mean_square(output + token * p->hidden, p->hidden));
}
