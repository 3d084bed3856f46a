// What a specialised instance needs of a product's sizes and strides.
#include "product.h"

static const int64_t LARGEST_MAP_STRIDE = (INT64_C(1) << 40) - 1;

static bool fits_tensor_map(const ts_gemm_operand *operand) {
  return (operand->ld | operand->batch_stride) * operand->element_bytes <= LARGEST_MAP_STRIDE;
}

static const char *input_refusal(const ts_gemm_operand *operand, int32_t vector, int64_t tile_rows,
                                 bool boxed) {
  if (boxed) { // the copy engine clips a row anywhere
    if (!is_aligned(operand, vector)) return "A's and B's rows must begin on 16-byte boundaries";
    return fits_tensor_map(operand) ? NULL : "a stride of A or B is beyond a tensor map's range";
  }
  if (!has_whole_vectors(operand, vector)) {
    return "A's and B's pointers, strides and row lengths must be multiples of its vector width";
  }
  const int64_t row_bytes = (operand->ld ? operand->ld : operand->columns) * operand->element_bytes;
  if ((double)row_bytes * (double)(operand->ld ? tile_rows : 1) > (double)TS_LARGEST_INDEX) {
    return "a tile of A or B must span less than 2 GiB";
  }
  return NULL;
}

static const char *weights_refusal(const ts_gemm_row *row, const ts_gemm_problem *problem) {
  if (problem->b.alignment < TS_CHUNK_BYTES)
    return "the weights and their strides must be 16-byte aligned";
  if (problem->packed.band_stride * (row->tile_n / TS_BAND_ROWS) > TS_LARGEST_INDEX) {
    return "a tile of the weights must span less than 2 GiB";
  }
  if (!row->box_b) return NULL;
  if (problem->packed.is_mx_order) return "it takes only the order nibbles16x32";
  if (row->least_group) {
    return row->least_group >> least(problem->group_shift, 31) > 1 ? "its groups are larger" : NULL;
  }
  return problem->k * problem->a.element_bytes % TS_CHUNK_BYTES ? "k must be a multiple of 16 bytes"
                                                                : NULL;
}

static const char *output_refusal(const ts_gemm_row *row, const ts_gemm_problem *problem) {
  if (!has_whole_vectors(&problem->e, row->vector_e)) {
    return "n and E's pointer and strides must be multiples of its vector width";
  }
  if (row->box_e && !fits_tensor_map(&problem->e))
    return "E's stride is beyond a tensor map's range";
  for (int i = 0; i < problem->d_count; ++i) {
    if (problem->d_shape[i] != TS_D_ROW && !is_aligned(&problem->d[i], row->vector_e)) {
      return "each D's pointer and strides must be multiples of its vector width";
    }
  }
  return NULL;
}

static const char *size_refusal(const ts_gemm_row *row, const ts_gemm_problem *problem) {
  if ((problem->m | problem->n | problem->k | problem->batch) > TS_LARGEST_INDEX) {
    return "its sizes must be below 2^31";
  }
  if (row->box_b && problem->k == 0) return "a tensor map cannot be empty, so k must not be 0";
  // An upper bound that needs no division.
  const double tiles = ((double)problem->m / row->tile_m + row->cluster_m) *
                       ((double)problem->n / row->tile_n + row->cluster_n);
  const double work = tiles * (double)problem->batch * larger(1, (double)problem->split_k);
  if (work > (double)(row->persistent ? TS_LARGEST_INDEX : TS_MOST_BLOCKS))
    return "there are too many tiles";
  return NULL;
}

const char *ts_product_refusal(const ts_gemm_row *row, const ts_gemm_problem *problem,
                               int64_t a_rows) {
  const int64_t b_rows = b_is_transposed(problem) ? row->tile_k : row->tile_n;
  const char *why = input_refusal(&problem->a, row->vector_a, a_rows, row->box_a);
  if (!why) {
    why = problem->weights == TS_B_PLAIN
              ? input_refusal(&problem->b, row->vector_b, b_rows, row->box_b)
              : weights_refusal(row, problem);
  }
  if (!why) why = output_refusal(row, problem);
  return why ? why : size_refusal(row, problem);
}
