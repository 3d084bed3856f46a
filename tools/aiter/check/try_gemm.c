#include <math.h>

#include "tools/aiter/calls/gemm_call.h"
#include "tools/aiter/check/check.h"
#include "tools/aiter/check/matrix.h"
#include "tools/harness/numbers.h"

// Two tiles each way, the lower ones partly filled, and enough of K to go round every pipeline.
static gemm_shape shape_for(const trial *t) {
  const aiter_kernel *kernel = t->call.kernel;
  gemm_shape s = {.m = kernel->tile_m + 5, .n = 2 * kernel->tile_n, .k = 1536};
  if (kernel_fact(kernel, "splitK") && (kernel->kind == KIND_GEMM_BF16 || t->seed & 1))
    s.split = kernel->kind == KIND_GEMM_FP4 ? 1 : 2;
  if (t->quirk == QUIRK_WHOLE_TILES) s.m = 2 * kernel->tile_m;
  s.bias = kernel_fact(kernel, "bias") && t->seed & 2;
  s.to_f32 = kernel_fact(kernel, "bias") && t->seed & 4; // those without a bias write only bf16
  return s;
}

static void scale_operands(trial *t, const gemm_tensors *d, matrix *a, matrix *b) {
  const kernel_kind kind = t->call.kernel->kind;
  if (kind == KIND_GEMM_FP4) {
    scale_and_store_mx(t, a, 1, d->a_scales);
    scale_and_store_mx(t, b, 1, d->b_scales);
  } else if (kind == KIND_GEMM_BLOCK) {
    scale_blocks(t, a, 1, SCALE_BLOCK, true, 1, d->a_scales);
    scale_blocks(t, b, SCALE_BLOCK, SCALE_BLOCK, false, 1, d->b_scales);
  } else if (kind == KIND_GEMM_I8) {
    scale_blocks(t, a, 1, a->depth, false, 1, d->a_scales);
    scale_blocks(t, b, 1, b->depth, false, 1, d->b_scales);
  }
}

bool try_gemm(trial *t, failure *why) {
  const aiter_kernel *kernel = t->call.kernel;
  const gemm_shape s = shape_for(t);
  const int64_t slices = gemm_slices(kernel, &s);
  const gemm_tensors d = gemm_call(&t->call, &s, false);
  if (!call_is_complete(&t->call, why)) return false;
  const ts_type types[] = {[KIND_GEMM_FP4] = TYPE_FP4,
                           [KIND_GEMM_BF16] = TS_BF16,
                           [KIND_GEMM_BLOCK] = fp8_of(kernel),
                           [KIND_GEMM_I8] = TS_I8};
  const ts_type type = types[kernel->kind], out = s.to_f32 ? TS_F32 : TS_BF16;
  matrix a = random_matrix(t, type, s.m, s.k, false, d.a);
  matrix b = random_matrix(t, type, s.n, s.k, kernel_fact(kernel, "bpreshuffle"), d.b);
  scale_operands(t, &d, &a, &b);
  const float *bias =
      d.bias ? random_matrix(t, type == TS_BF16 ? type : TS_F32, 1, s.n, false, d.bias).values
             : NULL;
  // The kernel that splits bf16 clears its output by itself.
  for (int64_t i = 0; (slices == 1 || type == TS_BF16) && i < s.m * s.n; ++i)
    store_element(out, d.out, i, NAN);
  if (!trial_launch(t, why)) return false;

  for (int64_t i = 0; i < s.m * s.n; ++i) {
    const dot product = dot_product(a.values + i / s.n * s.k, b.values + i % s.n * s.k, s.k);
    const double value = product.sum + (bias ? bias[i % s.n] : 0), size = sqrt(product.squares);
    // Sums of f32 round about once for each 16 of K, and each slice is rounded before it is added.
    const double summing = relative_noise(TS_F32) * size * sqrt((double)s.k / 16);
    const double slicing = slices > 1 ? relative_noise(out) * size : 0;
    trial_judge(t, i, load_element(out, d.out, i), value,
                hypot(rounding_noise(out, value), hypot(summing, slicing)));
  }
  return true;
}
