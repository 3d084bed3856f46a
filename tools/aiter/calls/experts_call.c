#include "tools/aiter/calls/experts_call.h"

#include <stdlib.h>
#include <string.h>

#include "tools/aiter/calls/gemm_call.h"
#include "tools/harness/numbers.h"

enum { THREADS = 256 };

experts_form experts_form_of(const aiter_kernel *kernel) {
  const char *name = kernel->manifest;
  experts_form form = {.scaling = strstr(name, "noquant")      ? SCALING_NONE
                                  : strstr(name, "blockscale") ? SCALING_BLOCK
                                  : strstr(name, "MXfp4")      ? SCALING_MX
                                                               : SCALING_ROW,
                       .integers = strstr(name, "Int8"),
                       .to_f16 = strstr(name, "_fp16_"),
                       .gated = strstr(name, "g1u1"),
                       .gelu = strstr(name, "gelu"),
                       .weighs_first = strstr(name, "tkw1") || strstr(name, "doweight"),
                       .unsorted = kernel_fact(kernel, "flat")};
  form.smooths = kernel_fact(kernel, "smf") || (form.integers && !form.gated);
  form.weight_bits = form.scaling == SCALING_NONE ? 16 : form.scaling == SCALING_MX ? 4 : 8;
  form.x_bits = form.unsorted || strstr(name, "blockscaleBf16") ? 16 : form.weight_bits;
  return form;
}

int32_t *route_tokens(const experts_shape *s, uint64_t seed) {
  int32_t *routing = allocate_zeroed((size_t)(s->tokens * s->topk), sizeof *routing);
  int32_t *deck = allocate_zeroed((size_t)s->experts, sizeof *deck);
  for (int32_t i = 0; i < s->experts; ++i)
    deck[i] = i;
  for (int64_t i = 0; i < s->tokens * s->topk; ++i) {
    const int64_t place = i % s->topk;
    const int64_t drawn = place + (int64_t)(mix_bits(seed, i) % (uint64_t)(s->experts - place));
    routing[i] = deck[drawn];
    deck[drawn] = deck[place];
    deck[place] = routing[i];
  }
  free(deck);
  return routing;
}

typedef struct sorting {
  const void *block_experts, *counts;
  int64_t blocks; // that there is room for, which is what the grid covers
} sorting;

// Each expert's entries, in the order of their tokens and padded to whole blocks.
static sorting sort_tokens(call *c, const experts_shape *s, const int32_t *routing,
                           experts_tensors *t) {
  const int64_t block = c->kernel->tile_m, routed = s->tokens * s->topk;
  t->entry_count = routed + s->experts * block - s->topk;
  const int64_t blocks = parts_of(t->entry_count, block);
  uint32_t *entries = allocate_zeroed((size_t)(blocks * block), sizeof *entries);
  int32_t *block_experts = allocate_zeroed((size_t)blocks, sizeof *block_experts);
  int64_t *next = allocate_zeroed((size_t)s->experts, sizeof *next), used = 0;
  for (int64_t i = 0; i < routed; ++i)
    ++next[routing[i]];
  for (int32_t expert = 0; expert < s->experts; ++expert) {
    const int64_t end = used + padded_to(next[expert], block);
    for (next[expert] = used; used < end; used += block)
      block_experts[used / block] = expert;
  }
  for (int64_t i = 0; i < t->entry_count; ++i)
    entries[i] = (uint32_t)(s->topk << 24 | s->tokens);
  for (int64_t i = 0; i < routed; ++i)
    entries[next[routing[i]]++] = (uint32_t)(i % s->topk << 24 | i / s->topk);
  const int32_t counts[] = {(int32_t)used, (int32_t)s->tokens};
  t->entries = call_tensor_of(c, entries, t->entry_count * 4);
  sorting sorted = {call_tensor_of(c, block_experts, blocks * 4), NULL, blocks};
  sorted.counts = call_tensor_of(c, counts, sizeof counts);
  free(entries);
  free(block_experts);
  free(next);
  return sorted;
}

// Of a matrix of weights, and of the tokens.
static int64_t scale_bytes(experts_scaling scaling, int64_t rows, int64_t depth, bool of_weights) {
  if (scaling == SCALING_MX) return rows * padded_to(depth / MX_BLOCK, 8);
  if (scaling != SCALING_BLOCK) return scaling == SCALING_ROW ? rows * 4 : 0;
  return (of_weights ? parts_of(rows, SCALE_BLOCK) : rows) * parts_of(depth, SCALE_BLOCK) * 4;
}

static void *optional_tensor(call *c, int64_t bytes) {
  return bytes ? call_tensor(c, bytes) : NULL;
}

// Two words behind the output of an unsorted kernel name the launch that has cleared it.
static void *whole_output(call *c, const experts_shape *s, bool unsorted, bool is_cleared) {
  const uint32_t mark[] = {0, 0xdeadc0de};
  const int64_t bytes = s->tokens * s->hidden * 2;
  char *out = call_tensor(c, bytes + (unsorted ? (int64_t)sizeof mark : 0));
  if (out && unsorted && is_cleared) hipMemcpyHtoD(out + bytes, mark, sizeof mark);
  return out;
}

experts_tensors experts_call(call *c, const experts_shape *s, const int32_t *routing,
                             bool is_cleared) {
  const aiter_kernel *kernel = c->kernel;
  const experts_form form = experts_form_of(kernel);
  experts_tensors t = {.entry_count = s->tokens * s->topk};
  if (form.unsorted) t.entries = call_tensor_of(c, routing, t.entry_count * 4);
  const sorting sorted =
      form.unsorted ? (sorting){t.entries, t.entries, s->tokens} : sort_tokens(c, s, routing, &t);

  const int64_t x_row = s->hidden * form.x_bits / 8, first_row = s->hidden * form.weight_bits / 8;
  const int64_t first_rows = s->inter * (form.gated ? 2 : 1), first = first_rows * first_row;
  const int64_t first_scales = scale_bytes(form.scaling, first_rows, s->hidden, true);
  const int64_t x_rows = s->tokens * (form.smooths ? s->topk : 1);
  const int64_t scaled_rows = form.scaling == SCALING_MX ? padded_to(t.entry_count, 32) : x_rows;
  const int64_t slices = parts_of(s->inter, kernel->tile_n);
  t.routed_weights = call_tensor(c, t.entry_count * 4);
  t.x = call_tensor(c, x_rows * x_row);
  t.gate_up = call_tensor(c, s->experts * first);
  t.gate_up_scales = optional_tensor(c, s->experts * first_scales);
  if (form.x_bits < 16)
    t.x_scales = call_tensor(c, scale_bytes(form.scaling, scaled_rows, s->hidden, false));
  call_set_grid(c, slices, sorted.blocks, 1, THREADS);

  if (kernel->kind == KIND_EXPERTS_FIRST) {
    // With block scales the result is fp8, and its scales follow it.
    const bool in_blocks = form.scaling == SCALING_BLOCK;
    const int64_t out_row = s->topk * s->inter * (in_blocks ? 1 : 2);
    t.out = call_tensor(c, (s->tokens + (in_blocks ? parts_of(4 * s->tokens, 128) : 0)) * out_row);
    SET_ARGUMENTS(c, POINTER(t.out), POINTER(t.x), POINTER(t.gate_up), POINTER(sorted.counts),
                  POINTER(t.x_scales), POINTER(t.gate_up_scales), 0, POINTER(t.entries),
                  POINTER(sorted.block_experts), s->hidden, s->inter, s->tokens, s->experts, x_row,
                  first_row, out_row, first, first_scales, 4 * s->inter, s->topk, 0, 0,
                  POINTER(form.weighs_first ? t.routed_weights : NULL));
    return t;
  }

  const int64_t down_row = s->inter * form.weight_bits / 8, down = s->hidden * down_row;
  const int64_t down_scales = scale_bytes(form.scaling, s->hidden, s->inter, true);
  const int64_t resident =
      kernel_fact(kernel, "ps") ? kernel_fact(kernel, "tg_num_perCU") * c->compute_units : 0;
  t.down = call_tensor(c, s->experts * down);
  t.down_scales = optional_tensor(c, s->experts * down_scales);
  if (form.smooths) t.smoothing = call_tensor(c, s->experts * s->inter * 4);
  t.out = whole_output(c, s, form.unsorted, is_cleared);
  SET_ARGUMENTS(
      c, POINTER(t.out), POINTER(t.x), POINTER(t.gate_up), POINTER(sorted.counts), POINTER(t.down),
      POINTER(t.x_scales), POINTER(t.gate_up_scales), POINTER(t.down_scales), POINTER(t.smoothing),
      POINTER(t.entries), POINTER(t.routed_weights), POINTER(sorted.block_experts), s->hidden,
      s->inter, s->tokens, s->experts, x_row, first_row, down_row, 2 * s->hidden, first, down,
      first_scales, down_scales, 4 * s->inter, s->topk, resident / slices * slices, slices);
  if (kernel_fact(kernel, "flat") == 1)
    call_set_grid(c, slices, s->topk, s->tokens, THREADS);
  else if (resident >= slices)
    call_set_grid(c, resident, 1, 1, THREADS);
  return t;
}
