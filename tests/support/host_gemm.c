#include "tests/support/host_gemm.h"

#include <math.h>
#include <stdio.h>

#include "runtime/core/names.h"
#include "tests/support/host_operands.h"
#include "tests/support/host_passes.h"
#include "tools/harness/numbers.h"

planted_fault host_gemm_fault;

enum { MATRIX_DEPTH = 16, FP8_MATRIX_DEPTH = 32 };

static double load_d(const element *at, int i, ts_type type) {
  const ts_kernel_matrix *d = &at->args->d[i];
  return load_element(type, d->data, host_index(d, at->batch, at->row, at->column));
}

static double toward_zero(ts_type type, double value) {
  double spacing = type_spacing(type, value);
  return trunc(value / spacing) * spacing;
}

static double product(const element *at, long long k) {
  const ts_kernel_matrix *a = &at->args->a;
  double x = load_element(at->in, a->data, host_index(a, at->batch, at->row, k));
  double y = host_load_b(at, k);
  if (at->swish) x = (float)x * 0.5F + 0.1F;
  if (at->swish && !planted(SKIPS_ELEMENT_ROUNDING)) x = round_to_type(at->in, x);
  if (planted(FLUSHES_SUBNORMALS) && fabs(x) < type_smallest_normal(at->in)) x = 0;
  if (planted(USES_TF32)) x = round_to_type(TS_F16, x); // both have 11 bits
  return x * y;
}

// An H100 aligns the products and the sum to the largest of them, keeps `bits`, and truncates.
static double truncating_step(const element *at, double sum, long long begin, long long end,
                              int bits) {
  double largest = fabs(sum);
  for (long long k = begin; k < end; ++k)
    largest = fmax(largest, fabs(product(at, k)));
  double unit = ldexp(type_spacing(TS_F32, largest), 24 - bits), total = trunc(sum / unit);
  for (long long k = begin; k < end; ++k)
    total += trunc(product(at, k) / unit);
  double kept = ldexp(type_spacing(TS_F32, total * unit), bits < 24 ? 24 - bits : 0);
  return trunc(total * unit / kept) * kept;
}

static long long least(long long x, long long y) {
  return x < y ? x : y;
}

static double unscaled_sum(const element *at, long long begin, long long end) {
  const bool narrow = planted(LIKE_FP8_WGMMA);
  const long long step = narrow ? FP8_MATRIX_DEPTH : planted(LIKE_TENSOR_CORES) ? MATRIX_DEPTH : 1;
  double sum = 0;
  for (long long k = begin; k < end; k += step)
    if (step > 1)
      sum = truncating_step(at, sum, k, least(k + step, end), narrow ? 14 : 26);
    else
      sum = at->in == TS_I8 ? sum + product(at, k) : (float)(sum + product(at, k));
  return sum;
}

// Times zero, which only NaN survives.
static double stray_read(const element *at) {
  element padding = *at;
  padding.column = at->args->n;
  return 0 * (planted(READS_PAST_K)           ? product(at, at->args->k)
              : planted(READS_PADDING_COLUMN) ? host_load_b(at, at->args->k)
              : planted(READS_PADDING_ROW)    ? host_load_b(&padding, 0)
                                              : 0);
}

static double slice_sum(const element *at, long long slice) {
  const ts_gemm_kernel_args *args = at->args;
  long long begin = slice * args->k_per_slice, end = least(begin + args->k_per_slice, args->k);
  if (planted(DROPS_K_TILE) && end == args->k) end -= MATRIX_DEPTH;
  if (!args->a_scale.data) return stray_read(at) + unscaled_sum(at, begin, end);
  float sum = 0;
  for (long long next; begin < end; begin = next) {
    next = at->block_scales ? least((begin | (TS_SCALE_BLOCK_SIZE - 1)) + 1, end) : end;
    sum += (float)unscaled_sum(at, begin, next) * host_scale(at, begin);
  }
  return planted(SCALES_SLIGHTLY_WRONG) ? sum * 1.001F : sum;
}

static double rectified(double x) {
  return x < 0 || (isnan(x) && planted(RECTIFIES_NAN)) ? 0 : x;
}

static double times(double factor, double x) {
  return factor == 0 && !planted(MULTIPLIES_BY_ZERO) ? 0 : factor * x;
}

static float activation(unsigned step, float x) {
  if (planted(SWAPS_GELUS) && step == TS_STEP_GELU) step = TS_STEP_GELU_TANH;
  if (step == TS_STEP_RELU) return (float)rectified(x);
  if (step == TS_STEP_RELU2) return (float)rectified(x) * (float)rectified(x);
  if (step == TS_STEP_GELU) return 0.5F * x * (1 + erff(x * 0.70710678F));
  float inner = step == TS_STEP_SILU ? x / 2 : 0.79788456F * (x + 0.044715F * x * x * x);
  return 0.5F * x * (1 + tanhf(inner) * (planted(COARSE_TANH) ? 1 - 0x1.fp-12F : 1));
}

static float gated(const ts_gemm_kernel_args *args, float gate, float up) {
  if (gate > args->gate_limit) gate = args->gate_limit;
  if (fabsf(up) > args->gate_limit) up = copysignf(args->gate_limit, up);
  if (args->gate == TS_STEP_SWIGLU_CLAMP) return gate / (1 + expf(-1.702F * gate)) * (up + 1);
  if (args->gate == TS_STEP_SITU)
    return 4 * tanhf(gate / 4) / (1 + expf(-gate)) * 25 * tanhf(up / 25);
  return activation(args->gate == TS_STEP_SILU_CLAMP ? TS_STEP_SILU : args->gate, gate) * up;
}

static double epilogue(const element *at, double x) {
  if (!planted(IGNORES_ALPHA)) x = times(at->args->product_factor, x);
  if (at->swish)
    return activation(TS_STEP_SILU, (float)(x * load_d(at, 0, TS_F32) + load_d(at, 1, TS_F32))) *
           (float)load_d(at, 2, at->out);
  int d = 0;
  for (unsigned chain = at->args->chain; chain; chain >>= TS_STEP_BITS) {
    unsigned step = chain % (1U << TS_STEP_BITS);
    if (at->out != TS_I32) x = (float)x;
    double y = step <= TS_STEP_BILINEAR ? load_d(at, d++, at->out) : 0;
    if (step == TS_STEP_BIAS && !planted(SKIPS_BIAS)) x += y;
    if (step == TS_STEP_ADD) x += planted(IGNORES_BETA) ? y : times(at->args->addend_factor, y);
    if (step == TS_STEP_MUL) x *= y;
    if (step == TS_STEP_BILINEAR) x = at->args->alpha * x + times(at->args->beta, y);
    if (step == TS_STEP_RELU) x = rectified(x);
    if (step == TS_STEP_RELU2) x = rectified(x) * rectified(x);
    if (step > TS_STEP_RELU && step != TS_STEP_RELU2) x = activation(step, (float)x);
  }
  return at->out == TS_I32 ? x : (float)x;
}

static double summed(const element *at) {
  const ts_gemm_kernel_args *args = at->args;
  bool atomic = args->destination == TS_TO_ATOMICS;
  double x = atomic ? round_to_type(at->out, epilogue(at, 0)) : 0;
  for (long long slice = 0; slice < args->slices; ++slice) {
    double sum = slice_sum(at, slice);
    if (atomic && slice && planted(ADDS_D_FOR_EACH_SLICE)) sum += epilogue(at, 0);
    x = atomic ? round_to_type(at->out, x + round_to_type(at->out, times(args->gain, sum)))
               : round_to_type(at->in == TS_I8 && !args->a_scale.data ? TS_I32 : TS_F32, x + sum);
    if (planted(OVERFLOWS_BETWEEN_SLICES) && fabs(x) > type_largest(at->out)) x *= INFINITY;
  }
  return x;
}

static double result(element *at) {
  const ts_gemm_kernel_args *args = at->args;
  at->side = args->gate && planted(SWAPS_GATE_AND_UP);
  double x = summed(at);
  at->side = !at->side;
  if (args->gate) x = gated(args, (float)x, (float)summed(at));
  if (planted(READS_OLD_WORKSPACE) && *args->workspace != -1) x *= 1 + 0x1p-23;
  if (args->destination != TS_TO_ATOMICS) x = epilogue(at, x);
  if (planted(ROUNDS_TIES_AWAY)) x = round(x);
  return round_to_type(at->out, planted(TRUNCATES_STORE) ? toward_zero(at->out, x) : x);
}

static void write_astray(const ts_gemm_kernel_args *args, ts_type out, long long batches) {
  if (planted(WRITES_GAP)) store_element(out, args->e.data, args->e.row_stride + args->n, 0);
  if (planted(WRITES_BEFORE_E)) args->e.data[-1] = 0;
  if (planted(WRITES_A)) args->a.data[3] ^= 1;
  if (planted(WRITES_PAST_WORKSPACE))
    args->workspace[batches * args->slices * args->m * args->workspace_ld * 4] = 0;
}

void host_gemm(const mock_launch *launch) {
  if (strstr(launch->kernel, "_finish")) return;
  static const ts_type outs[] = {
      [TS_OUT_BF16] = TS_BF16, [TS_OUT_F16] = TS_F16, [TS_OUT_F32] = TS_F32, [TS_OUT_I32] = TS_I32};
  const ts_gemm_kernel_args *args = &launch->args;
  char type[16];
  (void)snprintf(type, sizeof type, "%.*s", (int)strcspn(launch->kernel, "_"), launch->kernel);
  if (host_input_pass(launch, ts_type_named(type))) return;
  element at = {args,
                ts_type_named(type),
                outs[args->out],
                .swish = strstr(launch->kernel, "swish"),
                .block_scales = strstr(launch->kernel, "_block"),
                .weights = strstr(launch->kernel, "_dtype")   ? TS_B_PACKED
                           : strstr(launch->kernel, "_int4")  ? TS_B_INT4
                           : strstr(launch->kernel, "_mxfp4") ? TS_B_MXFP4
                                                              : TS_B_PLAIN};
  long long batches = args->work_items / (args->slices * args->tiles_m * args->tiles_n);
  for (at.batch = 0; at.batch < batches; ++at.batch)
    for (at.row = 0; at.row < args->m; ++at.row)
      for (at.column = planted(SKIPS_ELEMENT) && at.row == 2; at.column < args->n; ++at.column)
        store_element(at.out, args->e.data, host_index(&args->e, at.batch, at.row, at.column),
                      result(&at));
  write_astray(args, at.out, batches);
}
