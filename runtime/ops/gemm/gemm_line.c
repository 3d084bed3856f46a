// A checked product as a problem line.
#include <stdio.h>

#include "problem_line.h"
#include "product.h"

static int64_t row_stride(const ts_gemm_operand *matrix) {
  return matrix->ld ? matrix->ld : matrix->columns;
}

int64_t ts_line_ld(const ts_gemm_operand *matrix) {
  return ts_unless(row_stride(matrix), matrix->columns);
}

int64_t ts_line_weights(ts_type dtype, ts_gemm_weights weights) {
  return weights == ts_packed_as(dtype, TS_WEIGHTS_DTYPE) ? 0 : ts_format_in(weights);
}

int64_t ts_line_order(const ts_target *target, ts_type dtype, ts_gemm_weights weights,
                      const ts_packed_geometry *at) {
  const ts_order order = ts_order_in(at, ts_format_in(weights));
  return order == ts_usual_order(target, dtype, ts_format_in(weights)) ? TS_ORDER_AUTO : order;
}

int64_t ts_line_group(ts_gemm_weights weights, int64_t group_shift, int64_t k) {
  const int64_t standard = ts_default_group(TS_WEIGHTS_INT4), whole = k > standard ? k : standard;
  const int64_t group = group_shift == TS_ONE_GROUP ? whole : (int64_t)1 << group_shift;
  return weights == TS_B_INT4 && group != standard ? group : 0;
}

void ts_note_matrix(int64_t *offset, const ts_gemm_operand *matrix) {
  ts_note_offset(offset, matrix->alignment, matrix->element_bytes,
                 matrix->ld | matrix->batch_stride);
}

static int64_t batch_stride(const ts_gemm_problem *p, const ts_gemm_operand *matrix, bool shared) {
  if (p->batch <= 1 || !matrix->rows || !matrix->columns) return TS_UNSET;
  return ts_unless(matrix->batch_stride, shared ? 0 : matrix->rows * row_stride(matrix));
}

static void set_b(const ts_gemm_problem *p, ts_gemm_line *line) {
  ts_gemm_operand b = p->b;
  if (p->weights == TS_B_PLAIN) line->ldb = ts_line_ld(&b);
  if (p->weights == TS_B_PACKED) b.ld = p->packed.band_stride / b.element_bytes;
  if (p->weights == TS_B_PACKED && p->packed.band_stride != p->packed.band_bytes)
    line->ldb = b.ld / TS_BAND_ROWS;
  if (p->scales_apart) b.columns = p->packed.bytes / b.element_bytes;
  const bool overlaps = b.batch_stride && b.batch_stride < b.rows * row_stride(&b);
  if (p->weights == TS_B_PLAIN || !overlaps) line->stride_b = batch_stride(p, &b, false);
}

static void set_d(const ts_gemm_problem *p, ts_gemm_line *line) {
  int32_t worst_full = INT32_MAX, worst_strided = INT32_MAX;
  for (int i = 0; i < p->d_count; ++i) {
    const ts_gemm_operand *d = &p->d[i];
    const bool full = p->d_shape[i] == TS_D_FULL;
    if (full && d->alignment < worst_full) worst_full = d->alignment, line->ldd = ts_line_ld(d);
    if (batch_stride(p, d, !full) != TS_UNSET && d->alignment < worst_strided)
      worst_strided = d->alignment, line->stride_d = d->batch_stride;
    ts_note_matrix(&line->offset, d);
  }
}

void ts_product_to_line(const void *problem, const void *args, const ts_target *target, void *to) {
  (void)args;
  const ts_gemm_problem *p = problem;
  ts_gemm_line *line = to;
  line->m = p->m, line->n = p->n, line->k = p->k, line->batch = p->batch;
  line->dtype = ts_portable_type(p->dtype, target);
  line->out = ts_type_unless(p->out, ts_usual_out(p));
  line->x_type = p->x_type, line->scale_type = p->e8m0 ? TS_E8M0 : TS_TYPE_DEFAULT;
  line->layout = p->layout, line->scale = p->scale;
  line->split_k = p->invariant ? 0 : p->split_k, line->reduce = p->reduce;
  line->invariant = p->invariant;
  line->weights = ts_line_weights(p->dtype, p->weights);
  line->weight_order = ts_line_order(target, p->dtype, p->weights, &p->packed);
  line->zeros = p->zeros, line->act_order = p->act_order;
  line->group = ts_line_group(p->weights, p->group_shift, p->k);
  if (p->gate.step) snprintf(line->gated, sizeof line->gated, "%s", p->gate.name);
  if (p->gate.step == TS_STEP_DEFINED && strstr(p->gate.expr, "limit")) line->limit = p->limit;
  memcpy(line->a_op, p->a_op, sizeof p->a_op);
  memcpy(line->b_op, p->b_op, sizeof p->b_op);
  memcpy(line->epilogue, p->epilogue, sizeof p->epilogue);
  line->lda = ts_line_ld(&p->a), line->stride_a = batch_stride(p, &p->a, false);
  line->lde = ts_line_ld(&p->e), line->stride_e = batch_stride(p, &p->e, false);
  set_b(p, line);
  set_d(p, line);
  ts_note_matrix(&line->offset, &p->a);
  ts_note_matrix(&line->offset, &p->b);
  ts_note_matrix(&line->offset, &p->e);
}
