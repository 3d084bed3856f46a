#include <math.h>

#include "tools/aiter/calls/experts_call.h"
#include "tools/aiter/calls/gemm_call.h"
#include "tools/aiter/check/check.h"
#include "tools/aiter/check/matrix.h"
#include "tools/harness/numbers.h"

typedef struct layer {
  experts_shape shape;
  experts_form form;
  ts_type type, out; // of the weights, and of the result
  experts_tensors tensors;
  int32_t *routing;
  float *routed_weights; // [token][topk]
  matrix x, gate_up, down;
  float *inter, *inter_noise; // [token][topk][inter]
} layer;

// Experts get a full block and a partly filled one, and narrow tiles make two slices. `hidden` is
// about the least that fills the kernel's pipelines.
static experts_shape shape_for(const aiter_kernel *kernel, experts_form form) {
  return (experts_shape){.tokens = form.unsorted ? 5 : kernel->tile_m * 3 / 2 + 3,
                         .hidden = form.unsorted                     ? 2048
                                   : kernel_fact(kernel, "atm") == 1 ? 1024
                                                                     : 512,
                         .inter = kernel->tile_n * (kernel->tile_n <= 128 ? 2 : 1),
                         .experts = 3,
                         .topk = 2};
}

static matrix random_weights(trial *t, const layer *l, int64_t rows, int64_t depth, void *to,
                             void *scales) {
  matrix m = random_matrix(t, l->type, l->shape.experts * rows, depth, true, to);
  const double typical = 1 / sqrt((double)depth);
  if (l->form.scaling == SCALING_MX) scale_and_store_mx(t, &m, typical, scales);
  if (l->form.scaling == SCALING_ROW) scale_blocks(t, &m, 1, depth, false, typical, scales);
  if (l->form.scaling == SCALING_BLOCK)
    scale_blocks(t, &m, SCALE_BLOCK, SCALE_BLOCK, false, typical, scales);
  return m;
}

// A kernel that quantises x gets values that survive it: each block has the format's largest
// value, or minus that, times a power of two.
static void make_wide_x(trial *t, layer *l) {
  const int64_t count = l->shape.tokens * l->shape.hidden;
  const bool is_mx = l->form.scaling == SCALING_MX;
  const float largest = is_mx ? 6 : (float)type_largest(l->type), spread = is_mx ? 1 : 128;
  const int64_t block = is_mx ? MX_BLOCK : SCALE_BLOCK;
  l->x = (matrix){l->shape.tokens, l->shape.hidden, random_values(t, l->type, count), TS_BF16};
  for (int64_t first = 0; first < count; first += block) {
    const float scale = ldexpf(1, ilogbf(random_factor(t, 1 / (spread * typical_value(l->type)))));
    for (int64_t i = first; i < first + block; ++i) {
      float *value = &l->x.values[i];
      *value = (i == first ? copysignf(largest, *value) : *value * spread) * scale;
      store_element(TS_BF16, l->tensors.x, i, *value);
    }
  }
}

static void make_x(trial *t, layer *l) {
  const experts_shape *s = &l->shape;
  const experts_tensors *d = &l->tensors;
  if (l->form.x_bits > l->form.weight_bits) {
    make_wide_x(t, l);
    return;
  }
  l->x = random_matrix(t, l->type, s->tokens * (l->form.smooths ? s->topk : 1), s->hidden, false,
                       d->x);
  if (l->form.scaling == SCALING_ROW) scale_blocks(t, &l->x, 1, s->hidden, false, 1, d->x_scales);
  if (l->form.scaling == SCALING_BLOCK)
    scale_blocks(t, &l->x, 1, SCALE_BLOCK, true, 1, d->x_scales);
  if (l->form.scaling != SCALING_MX) return;
  const int64_t blocks = s->hidden / MX_BLOCK;
  const uint8_t *codes = scale_mx(t, &l->x, 1); // which the kernel takes sorted
  for (int64_t i = 0; i < d->entry_count; ++i)
    if ((d->entries[i] & 0xffffff) < s->tokens)
      store_mx_scales(codes + (d->entries[i] & 0xffffff) * blocks, blocks, i, d->x_scales);
}

static void make_routed_weights(trial *t, layer *l) {
  const experts_shape *s = &l->shape;
  l->routed_weights = trial_array(t, s->tokens * s->topk, sizeof(float));
  for (int64_t i = 0; i < s->tokens * s->topk; ++i)
    l->routed_weights[i] = random_factor(t, l->form.scaling == SCALING_NONE ? 0.02 : 0.5);
  for (int64_t i = 0; i < l->tensors.entry_count; ++i) {
    const uint32_t entry = l->tensors.entries[i], token = entry & 0xffffff;
    if (l->form.unsorted)
      l->tensors.routed_weights[i] = l->routed_weights[i];
    else if (token < s->tokens)
      l->tensors.routed_weights[i] = l->routed_weights[token * s->topk + (entry >> 24)];
  }
}

static double activated(const layer *l, double gate) {
  return l->form.gelu ? gate * (1 + erf(gate / sqrt(2))) / 2 : gate / (1 + exp(-gate));
}

static void compute_intermediate(trial *t, layer *l) {
  const experts_shape *s = &l->shape;
  const int64_t count = s->tokens * s->topk * s->inter, rows = l->gate_up.rows / s->experts;
  l->inter = trial_array(t, count, sizeof(float));
  l->inter_noise = trial_array(t, count, sizeof(float));
  for (int64_t i = 0; i < count; ++i) {
    const int64_t routed = i / s->inter;
    const int64_t copy = l->form.smooths ? routed % s->topk : 0;
    const float *x = l->x.values + (copy * s->tokens + routed / s->topk) * s->hidden;
    const float *row = l->gate_up.values + (l->routing[routed] * rows + i % s->inter) * s->hidden;
    const double weight = l->form.weighs_first ? l->routed_weights[routed] : 1;
    const dot gate = dot_product(x, row, s->hidden);
    double up =
        l->form.gated ? weight * dot_product(x, row + s->inter * s->hidden, s->hidden).sum : 1;
    if (l->tensors.smoothing)
      up *= l->tensors.smoothing[l->routing[routed] * s->inter + i % s->inter];
    l->inter[i] = (float)(activated(l, weight * gate.sum) * up);
    // Of f32 sums and the hardware's exponential, and of GELU by tanh, which is up to 5e-4 off.
    const double noise = 1e-6 * gate.squares + (l->form.gelu ? 3e-4 * fabs(up) : 0);
    l->inter_noise[i] = (float)noise;
  }
}

// The intermediate is rounded to the weights' type, with a scale for each `group` of a row.
static void add_quantising_noise(layer *l, int64_t group) {
  const int64_t count = l->shape.tokens * l->shape.topk * l->shape.inter;
  for (int64_t first = 0; first < count; first += group) {
    double largest = 0;
    for (int64_t i = first; i < first + group; ++i)
      largest = fmax(largest, fabsf(l->inter[i]));
    for (int64_t i = first; i < first + group; ++i) {
      const double value = fabsf(l->inter[i]);
      // fp4's step is half its scale, which is up to a third of the largest, or else about 0.4 of
      // the value. What is smaller than that rounds to zero.
      const double noise =
          l->type == TYPE_FP4 ? fmin(value, fmax(largest / 6, value * 0.4) / sqrt(12))
          : l->type == TS_I8  ? rounding_noise(TS_I8, 0) * largest / 127
                              : relative_noise(l->type) * fmax(value, largest * 1e-4);
      l->inter_noise[i] = (float)hypot(l->inter_noise[i], noise);
    }
  }
}

static void judge_intermediate(trial *t, layer *l) {
  const int64_t count = l->shape.tokens * l->shape.topk * l->shape.inter;
  const bool in_blocks = l->form.scaling == SCALING_BLOCK;
  const float *scales = (const float *)((const char *)l->tensors.out + count);
  if (in_blocks) add_quantising_noise(l, SCALE_BLOCK);
  for (int64_t i = 0; i < count; ++i) {
    const double value = l->inter[i], noise = l->inter_noise[i];
    if (in_blocks)
      trial_judge(t, i, load_element(l->type, l->tensors.out, i) * scales[i / SCALE_BLOCK], value,
                  noise);
    else
      trial_judge(t, i, load_element(l->out, l->tensors.out, i), value,
                  hypot(noise, rounding_noise(l->out, value)));
  }
}

static void judge_output(trial *t, layer *l) {
  const experts_shape *s = &l->shape;
  const int64_t tile = t->call.kernel->tile_n, parts = s->topk * s->inter / tile;
  add_quantising_noise(l, l->form.scaling == SCALING_MX      ? MX_BLOCK
                          : l->form.scaling == SCALING_BLOCK ? SCALE_BLOCK
                                                             : tile);
  for (int64_t i = 0; i < s->tokens * s->hidden; ++i) {
    double value = 0, variance = 0, squares = 0;
    for (int64_t routed = i / s->hidden * s->topk, j = 0; j < s->topk; ++j, ++routed) {
      const float *row =
          l->down.values + (l->routing[routed] * s->hidden + i % s->hidden) * s->inter;
      const double weight = l->form.weighs_first ? 1 : l->routed_weights[routed];
      const dot product = dot_product(l->inter + routed * s->inter, row, s->inter);
      value += weight * product.sum;
      squares += weight * weight * (product.squares + product.sum * product.sum);
      variance +=
          weight * weight * dot_product(l->inter_noise + routed * s->inter, row, s->inter).squares;
    }
    // Each slice of each expert is rounded, and so is each atomic sum of them.
    const double adding = relative_noise(l->out) * sqrt(squares * (double)parts / 2);
    trial_judge(t, i, load_element(l->out, l->tensors.out, i), value,
                sqrt(variance + adding * adding));
  }
}

bool try_experts(trial *t, failure *why) {
  const aiter_kernel *kernel = t->call.kernel;
  layer l = {.form = experts_form_of(kernel)};
  const experts_shape *s = &l.shape;
  l.shape = shape_for(kernel, l.form);
  l.out = l.form.to_f16 ? TS_F16 : TS_BF16;
  l.type = l.form.scaling == SCALING_NONE ? l.out
           : l.form.scaling == SCALING_MX ? TYPE_FP4
           : l.form.integers              ? TS_I8
                                          : fp8_of(kernel);
  // So few that persistent workgroups take several tiles. Those of 64 rows count on eight XCDs.
  t->call.compute_units = kernel->tile_m == 64 ? 8 : 2;
  t->arrays[t->array_count++] = l.routing = route_tokens(s, t->seed);
  l.tensors = experts_call(&t->call, s, l.routing, false);
  if (!call_is_complete(&t->call, why)) return false;
  make_x(t, &l);
  make_routed_weights(t, &l);
  l.gate_up = random_weights(t, &l, s->inter * (l.form.gated ? 2 : 1), s->hidden, l.tensors.gate_up,
                             l.tensors.gate_up_scales);
  if (l.tensors.down)
    l.down = random_weights(t, &l, s->hidden, s->inter, l.tensors.down, l.tensors.down_scales);
  for (int64_t i = 0; l.tensors.smoothing && i < s->experts * s->inter; ++i)
    l.tensors.smoothing[i] = random_factor(t, 1);
  if (!trial_launch(t, why)) return false;
  compute_intermediate(t, &l);
  (l.tensors.down ? judge_output : judge_intermediate)(t, &l);
  return true;
}
