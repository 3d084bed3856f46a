#include "tools/aiter/calls/gemm_call.h"

#include "runtime/core/arithmetic.h"

enum { THREADS = 256, SEMAPHORES = 1024, MOST_BF16_SLICES = 16 };

int64_t gemm_element_bits(const aiter_kernel *kernel) {
  return kernel->kind == KIND_GEMM_FP4 ? 4 : kernel->kind == KIND_GEMM_BF16 ? 16 : 8;
}

int64_t gemm_slices(const aiter_kernel *kernel, const gemm_shape *s) {
  const bool splits = kernel_fact(kernel, "splitK");
  if (kernel->kind == KIND_GEMM_FP4) {
    if (!splits) return 1;
    if (s->split > 16 || s->k % (1 << s->split)) return 0;
    return parts_of(s->k, padded_to(s->k >> s->split, 256));
  }
  const int64_t asked = s->split ? s->split : 1;
  if (s->n % kernel->tile_n) return 0;
  if (kernel->kind != KIND_GEMM_BF16)
    return !splits || parts_of(s->k, padded_to(parts_of(s->k, asked), 128)) == asked ? asked : 0;
  const int64_t slices = least(least(asked, MOST_BF16_SLICES), s->k / 64);
  const int64_t tiles = s->n / kernel->tile_n * parts_of(s->m, kernel->tile_m);
  return s->k % 64 == 0 && splits == (slices > 1) && (!splits || tiles <= SEMAPHORES) ? slices : 0;
}

// Strides count elements here, and bytes in the other kinds.
static void fp4_arguments(call *c, const gemm_shape *s, gemm_tensors *t) {
  const int64_t blocks = padded_to(s->k / MX_BLOCK, 8);
  t->out = call_tensor(c, padded_to(s->m, 32) * s->n * 2);
  t->a_scales = call_tensor(c, padded_to(s->m, 256) * blocks);
  t->b_scales = call_tensor(c, padded_to(s->n, 256) * blocks);
  SET_ARGUMENTS(c, POINTER(t->out), 0, POINTER(t->a), POINTER(t->b), real_argument(1),
                real_argument(0), 0, 0, s->n, 0, s->k, 0, s->k, 0, s->m, s->n, s->k,
                POINTER(t->a_scales), POINTER(t->b_scales), blocks, 0, blocks, 0,
                kernel_fact(c->kernel, "splitK") ? s->split : 0);
}

static void bf16_arguments(call *c, const gemm_shape *s, gemm_tensors *t, int64_t slices,
                           bool is_cleared) {
  const int64_t out_row = s->n * (s->to_f32 ? 4 : 2);
  t->out = call_tensor(c, s->m * out_row);
  t->bias = s->bias ? call_tensor(c, s->n * 2) : NULL;
  uint32_t counts[SEMAPHORES]; // of the slices that have yet to add to each tile
  for (int i = 0; i < SEMAPHORES; ++i)
    counts[i] = is_cleared ? (uint32_t)slices : 0;
  const void *semaphores = slices > 1 ? call_tensor_of(c, counts, sizeof counts) : NULL;
  SET_ARGUMENTS(c, POINTER(t->out), 0, POINTER(t->a), POINTER(t->b), real_argument(1),
                real_argument(0), out_row, 0, out_row, 0, 2 * s->k, 0, 2 * s->k, 0, s->m, s->n,
                s->k, slices, !s->to_f32, POINTER(t->bias), s->bias, POINTER(semaphores));
}

// The i8 kernels do not take the last three.
static void eight_bit_arguments(call *c, const gemm_shape *s, gemm_tensors *t, int64_t slices) {
  const bool in_blocks = c->kernel->kind == KIND_GEMM_BLOCK;
  const int64_t depth = in_blocks ? parts_of(s->k, SCALE_BLOCK) : 1;
  const int64_t columns = in_blocks ? parts_of(s->n, SCALE_BLOCK) : s->n;
  t->out = call_tensor(c, s->m * s->n * 2);
  t->a_scales = call_tensor(c, s->m * depth * 4);
  t->b_scales = call_tensor(c, columns * depth * 4);
  t->bias = call_tensor(c, s->n * 4);
  SET_ARGUMENTS(c, POINTER(t->out), POINTER(t->a), POINTER(t->b), POINTER(t->a_scales),
                POINTER(t->b_scales), POINTER(t->bias), s->m, s->n, s->k, s->k, s->k, 2 * s->n,
                slices, s->m, columns, depth);
}

gemm_tensors gemm_call(call *c, const gemm_shape *s, bool is_cleared) {
  const aiter_kernel *kernel = c->kernel;
  const int64_t row = s->k * gemm_element_bits(kernel) / 8, slices = gemm_slices(kernel, s);
  const int64_t across = parts_of(s->n, kernel->tile_n), down = parts_of(s->m, kernel->tile_m);
  gemm_tensors t = {.a = call_tensor(c, s->m * row)};
  t.b = call_tensor(c, s->n * row);
  call_set_grid(c, across, down, slices, THREADS);
  if (kernel->kind == KIND_GEMM_FP4) {
    fp4_arguments(c, s, &t);
  } else if (kernel->kind == KIND_GEMM_BF16) {
    bf16_arguments(c, s, &t, slices, is_cleared);
  } else {
    eight_bit_arguments(c, s, &t, slices);
    call_set_grid(c, across * slices, down, 1, THREADS);
  }
  return t;
}
