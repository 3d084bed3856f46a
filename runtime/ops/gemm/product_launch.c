// A product's kernel arguments, tensor maps and grids.
#include "product.h"

enum { WORD_BYTES = 4, IN_STEP = 16 };

static ts_kernel_matrix matrix_at(const void *data, const ts_gemm_operand *operand,
                                  bool transposed) {
  return (ts_kernel_matrix){.data = (char *)data,
                            .row_stride = transposed ? 1 : operand->ld,
                            .column_stride = transposed ? operand->ld : 1,
                            .batch_stride = operand->batch_stride};
}

// What the built-in steps' alphas multiply the product by.
static float epilogue_slope(const ts_gemm_problem *problem, float alpha) {
  float slope = 1;
  for (uint32_t chain = problem->chain; chain; chain >>= TS_STEP_BITS) {
    if (chain % (1U << TS_STEP_BITS) == TS_STEP_BILINEAR) slope *= alpha;
  }
  return slope;
}

static char *beyond(char *data, int64_t bytes) {
  return data ? data + bytes : NULL;
}

static void add_scales_and_weights(const ts_gemm_problem *problem, const ts_gemm_args *call,
                                   ts_gemm_kernel_args *args) {
  args->a_scale = ts_kernel_scales(&call->a_scale);
  args->b_scale = ts_kernel_scales(&call->b_scale);
  const int64_t scale_rows =
      problem->scale == TS_SCALE_BLOCK ? divide_up(problem->n, TS_SCALE_BLOCK_SIZE) : problem->n;
  args->up_scales = scale_rows * args->b_scale.row_stride;
  if (problem->weights == TS_B_PLAIN) return;
  const ts_packed_geometry *packed = &problem->packed;
  const int64_t batch_bytes = problem->b.batch_stride * problem->b.element_bytes;
  args->b = (ts_kernel_matrix){args->b.data, packed->band_stride, 0, batch_bytes};
  args->up_weights = packed->up;
  args->gate = (unsigned)problem->gate.step;
  args->gate_limit = problem->limit;
  args->groups = problem->scales_apart
                     ? args->b_scale
                     : (ts_kernel_matrix){beyond(args->b.data, packed->scales), 0, 0, batch_bytes};
  args->groups.row_stride = packed->scale_band_stride;
  args->groups.column_stride = packed->odd_band;
  args->up_groups = packed->up_scales;
  args->group_shift = (unsigned)problem->group_shift;
  args->tiled_groups = (unsigned)packed->is_mx_order;
  if (problem->weights == TS_B_NVFP4)
    args->b_scale = (ts_kernel_matrix){beyond(args->b.data, packed->tail), 0, 0, batch_bytes};
}

ts_gemm_kernel_args ts_product_args(const ts_product *product, const ts_gemm_args *call,
                                    int64_t slices) {
  const ts_gemm_row *row = product->row;
  const ts_gemm_problem *problem = product->problem;
  const float slope = epilogue_slope(problem, call->alpha);
  const float factor = slope == 0 ? 0 : ts_product_factor(problem, call->alpha);
  ts_gemm_kernel_args args = {
      .a = matrix_at(call->a.data, &problem->a, a_is_transposed(problem)),
      .b = matrix_at(call->b.data, &problem->b, b_is_transposed(problem)),
      .e = matrix_at(call->e.data, &problem->e, false),
      .m = problem->m,
      .n = problem->n,
      .k = problem->k,
      .tiles_m = tiles_down(row, problem),
      .tiles_n = tiles_across(row, problem),
      .slices = slices,
      .k_per_slice = divide_up(divide_up(problem->k, row->tile_k), slices) * row->tile_k,
      .workspace = call->workspace,
      .workspace_ld = workspace_ld(problem),
      .destination = slices == 1                ? TS_TO_OUTPUT
                     : adds_atomically(problem) ? TS_TO_ATOMICS
                                                : TS_TO_WORKSPACE,
      .height = (unsigned)row->tile_m,
      .box_rows = (unsigned)box_rows(row, problem, row->tile_m),
      .chain = problem->chain,
      .out = kernel_out(problem->out),
      .product_factor = factor,
      .addend_factor = ts_addend_factor(problem, call->beta),
      .gain = factor * slope,
  };
  ts_gemm_pass_on(call, &args);
  add_scales_and_weights(problem, call, &args);
  args.work_items = problem->batch * slices * args.tiles_m * args.tiles_n;
  args.whole_tiles = args.first_tail = (unsigned)args.work_items;
  for (int i = 0; i < problem->d_count; ++i) {
    // A vector's own `ld` is 0, which repeats it along the other axis.
    args.d[i] = matrix_at(call->d[i].data, &problem->d[i], problem->d_shape[i] == TS_D_ROW);
  }
  return args;
}

// A stride that is never used must still be valid. Without a batch stride, kernels ask for batch 0.
static ts_tensor_map_spec tensor_map(const void *data, const ts_gemm_operand *operand,
                                     int64_t batch, int32_t box_rows) {
  const int64_t bytes = operand->element_bytes;
  const int64_t row_bytes =
      operand->ld ? operand->ld * bytes : divide_up(operand->columns * bytes, 16) * 16;
  return (ts_tensor_map_spec){
      .data = data,
      .element_bytes = (uint32_t)bytes,
      .axes = 3,
      .sizes = {operand->columns, operand->rows, operand->batch_stride ? batch : 1},
      .strides = {row_bytes, operand->batch_stride ? operand->batch_stride * bytes : row_bytes},
      .box = {TS_SWIZZLED_ROW_BYTES / bytes, box_rows, 1},
      .swizzled = true,
  };
}

// Bands and sides before chunks of K: in LDS, each chunk's rows of gate and up then lie evenly
// spaced, as one wgmma needs them.
static ts_tensor_map_spec weights_map(const void *data, const ts_gemm_row *row,
                                      const ts_gemm_problem *problem) {
  const int64_t chunk_k = TS_CHUNK_BYTES / problem->a.element_bytes * weight_density(problem);
  const int64_t words = TS_BAND_ROWS * TS_CHUNK_BYTES / WORD_BYTES;
  const ts_packed_geometry *packed = &problem->packed;
  return (ts_tensor_map_spec){
      .data = data,
      .element_bytes = WORD_BYTES,
      .axes = 4,
      .sizes = {words, packed->bands, sides(problem), divide_up(problem->k, chunk_k)},
      .strides = {packed->band_stride, packed->bands * packed->band_stride, words * WORD_BYTES},
      .box = {words, row->box_b / TS_BAND_ROWS, sides(problem),
              row->tile_k / chunk_k / row->cluster_m},
      .wants_next_line = true,
  };
}

static ts_tensor_map_spec group_scales_map(const void *data, const ts_gemm_row *row,
                                           const ts_gemm_problem *problem) {
  const int entry_bytes = ts_weight_formats[ts_format_in(problem->weights)].scale_bytes;
  const int64_t group_bytes = (int64_t)TS_BAND_ROWS * entry_bytes << problem->zeros;
  const int64_t band_bytes = problem->packed.scale_band_stride;
  return (ts_tensor_map_spec){
      .data = data,
      .element_bytes = WORD_BYTES,
      .axes = 3,
      .sizes = {group_bytes / WORD_BYTES, band_bytes / group_bytes,
                problem->packed.bands * sides(problem)},
      .strides = {group_bytes, band_bytes},
      .box = {group_bytes / WORD_BYTES, row->tile_k / row->least_group, row->box_b / TS_BAND_ROWS},
      .wants_next_line = true,
  };
}

static ts_tensor_map_spec for_each_matrix(ts_tensor_map_spec map, const ts_product *product) {
  const ts_gemm_operand *b = &product->problem->b;
  const uint32_t axis = map.axes++;
  map.sizes[axis] = b->batch_stride ? product->b_matrices : 1;
  map.strides[axis - 1] = b->batch_stride ? b->batch_stride * b->element_bytes : TS_CHUNK_BYTES;
  map.box[axis] = 1;
  return map;
}

int64_t ts_product_places(const ts_product *product, const ts_machine *machine) {
  const int64_t clusters = ts_clusters_at_once(machine, cluster_blocks(product->row));
  return (clusters ? clusters : 1) * product->blocks_per_cu;
}

// Counts a cluster as one.
static int64_t grid_size(const ts_product *product, const ts_machine *machine,
                         const ts_gemm_kernel_args *args) {
  const int64_t items = args->work_items, cluster = cluster_blocks(product->row);
  if (!product->row->persistent) return least(items, TS_MOST_BLOCKS);
  const int64_t most = least(items, ts_product_places(product, machine));
  if (product->sorted || !product->row->box_a || args->joining != TS_JOIN_APART || !items)
    return most;
  // Where it takes no more rounds, whole groups of tile rows stay in step and share more in L2.
  const int64_t needed = divide_up(items, divide_up(items, most));
  return least(most, divide_up(needed * cluster, IN_STEP) * IN_STEP / cluster);
}

// 2^31 / divisor, rounded up, and scaled up by the shift that is in the lowest five bits.
unsigned ts_reciprocal_for(int64_t divisor) {
  const uint64_t limited = (uint64_t)least(divisor > 1 ? divisor : 1, TS_MOST_BLOCKS + 1);
  unsigned shift = 0;
  while (limited > UINT64_C(1) << shift)
    ++shift;
  const uint64_t scaled = ((UINT64_C(1) << (31 + shift)) + limited - 1) / limited;
  return (unsigned)((scaled + 31) & ~UINT64_C(31)) | shift;
}

static ts_reciprocals reciprocals_of(const ts_gemm_row *row, const ts_gemm_kernel_args *args) {
  const int64_t rest = row->group_rows ? args->tiles_m % row->group_rows : 0;
  return (ts_reciprocals){.xcds = ts_reciprocal_for(args->xcds),
                          .plane = ts_reciprocal_for(args->tiles_m * args->tiles_n),
                          .slices =
                              ts_reciprocal_for(args->joining == TS_JOIN_APART ? args->slices : 1),
                          .tiles_n = ts_reciprocal_for(args->tiles_n),
                          .cut_tiles = ts_reciprocal_for(args->cut_tiles),
                          .group = ts_reciprocal_for(row->group_rows),
                          .last_group = ts_reciprocal_for(rest ? rest : row->group_rows)};
}

void ts_product_step(const ts_product *product, const ts_machine *machine,
                     const ts_gemm_kernel_args *args, ts_step *step) {
  const ts_gemm_row *row = product->row;
  const ts_gemm_problem *problem = product->problem;
  const int64_t blocks = grid_size(product, machine, args);
  *step = (ts_step){.entry = TS_ENTRY_MAIN,
                    .blocks = (uint32_t)(blocks * cluster_blocks(row)),
                    .threads = (uint32_t)product->threads,
                    .dynamic_lds = (uint32_t)product->dynamic_lds,
                    .cluster = args->joining == TS_JOIN_CLUSTER ? (uint32_t)args->slices : 0,
                    .args_size = sizeof *args,
                    .args.gemm = *args};
  step->args.gemm.blocks = step->blocks;
  step->args.gemm.xcds = (unsigned)machine->xcds;
  if (!row->persistent) step->args.gemm.over = reciprocals_of(row, &step->args.gemm);
  ts_tensor_map_spec *map = step->maps;
  if (row->box_a)
    *map++ = tensor_map(args->a.data, &problem->a, problem->batch, (int32_t)args->box_rows);
  if (row->box_b && problem->weights == TS_B_PLAIN) {
    *map++ = tensor_map(args->b.data, &problem->b, problem->batch, row->box_b);
  } else if (row->box_b) {
    *map++ = for_each_matrix(weights_map(args->b.data, row, problem), product);
    if (row->least_group)
      *map++ = for_each_matrix(group_scales_map(args->groups.data, row, problem), product);
  }
  if (row->box_e) *map++ = tensor_map(args->e.data, &problem->e, problem->batch, row->box_e);
  step->map_count = (int)(map - step->maps);
}

void ts_finish_step(const ts_product *product, const ts_machine *machine,
                    const ts_gemm_kernel_args *args, int64_t slices, ts_step *step) {
  const ts_gemm_problem *problem = product->problem;
  const int64_t runs = problem->batch * problem->m *
                       (problem->n / (product->row->vector_e >> product->row->half_runs));
  // Few sums of many slices would leave the device idle, with each thread waiting on a long chain.
  int64_t groups = 1;
  while (groups < 32 && 4 * groups <= slices &&
         runs * groups < machine->compute_units * TS_FINISH_THREADS) {
    groups *= 2;
  }
  const int64_t blocks = divide_up(runs, TS_FINISH_THREADS / groups);
  *step = (ts_step){.entry = TS_ENTRY_FINISH,
                    .blocks = (uint32_t)least(blocks, TS_MOST_BLOCKS),
                    .threads = TS_FINISH_THREADS,
                    .starts_early = slices > 0,
                    .args_size = sizeof *args,
                    .args.gemm = *args};
  step->args.gemm.blocks = step->blocks;
  step->args.gemm.slices = slices;
  step->args.gemm.work_items = runs;
  step->args.gemm.slice_groups = (unsigned)groups;
}
