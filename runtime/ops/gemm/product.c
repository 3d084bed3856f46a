// What a specialised instance needs of a product's sizes and strides, and how long it takes.
#include "cut.h"

static const int64_t LARGEST_MAP_STRIDE = (INT64_C(1) << 40) - 1;
// Beyond this, selection does not split K of its own accord.
static const double MOST_WORKSPACE = 256e6;
static const double LAUNCH_US = 4.0, FINISH_US = 2.1, FINISH_LOADS = 3, ZEROS_PER_CYCLE = 64;
static const double STAGGERED = 1.01, CROWDED = 1.13;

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

// Arithmetic and memory hide each other, but badly when they take about as long.
static double overlapped(double x, double y) {
  const double longer = larger(x, y), shorter = x + y - longer;
  return longer + shorter * shorter / (7 * longer);
}

// What is the same for every split of K.
typedef struct schedule {
  const ts_product *product;
  const ts_machine *machine;
  int64_t tiles, k_tiles, places; // a cluster is one tile, and takes one place
  double memory_us, cache_us, edge_cycles;
} schedule;

static ts_estimate estimate_split(const schedule *load, int64_t wanted) {
  const ts_gemm_row *row = load->product->row;
  const ts_cut cut = ts_cut_tiles(load->product, load->machine, load->tiles, wanted);
  const bool streams = cut.joining == TS_JOIN_STREAM;
  const int64_t rounds = divide_up(streams ? cut.tiles : cut.tiles * cut.slices, load->places);
  const double depth = streams ? (double)((rounds - 1) * load->k_tiles + cut.depth + cut.lead) / (double)rounds : (double)cut.depth;
  // Blocks that share a CU hide each other's waits and epilogues.
  const double waves = (double)divide_up(rounds, load->product->blocks_per_cu);
  const double step =
      larger((double)rounds * row->step_cycles * (double)cut.height / row->tile_m + load->edge_cycles, waves * row->wait_cycles);
  const double megahertz = load->machine->target->megahertz;
  const double loop_us = depth * step / megahertz;
  ts_estimate estimate = {.split_k = cut.slices};
  estimate.us = LAUNCH_US + waves * row->tile_cycles / megahertz +
                overlapped(larger(loop_us, load->cache_us), load->memory_us);
  if (cut.slices > 1) {
    const double bytes = ts_cut_bytes(load->product, &cut);
    estimate.us += cut.joining ? 1.5 + 0.3 * (double)cut.slices : FINISH_US + waiting_us(load->machine, FINISH_LOADS) +
                   2 * bytes / (load->machine->memory_gbps * 1e3);
    if (!adds_atomically(load->product->problem)) {
      estimate.workspace_size = bytes < 0x1p53 ? (size_t)bytes : SIZE_MAX;
    }
  }
  return estimate;
}

// What the copy engine takes for each K tile to fill the rows past A's end.
static double edge_cycles(const ts_gemm_row *row, const ts_gemm_problem *problem) {
  if (!row->box_a || row->least_height || (has_short_box(row, problem) && problem->m < row->tile_m)) return 0;
  const int64_t outside = tiles_down(row, problem) * row->tile_m * row->cluster_m - problem->m;
  const int64_t row_bytes = (int64_t)row->tile_k * problem->a.element_bytes;
  return (double)(least(outside, row->tile_m) * row_bytes) / ZEROS_PER_CYCLE;
}

// Staggering costs a little where the weights' bands spread over memory's channels anyway.
static double memory_us(const ts_product *product, const ts_machine *machine,
                        const ts_workload *load) {
  const ts_target *target = machine->target;
  const int64_t stride = product->problem->packed.band_stride;
  const bool crowded = target->crowded_stride && stride && stride % target->crowded_stride == 0;
  const double slowing = product->row->staggered ? STAGGERED : crowded ? CROWDED : 1;
  return larger(slowing * load->memory_bytes / (machine->memory_gbps * 1e3),
                target->fabric_gbps ? load->fabric_bytes / (machine->fabric_gbps * 1e3) : 0);
}

ts_estimate ts_product_cost(const ts_product *product, const ts_workload *load,
                            const ts_machine *machine, int64_t split) {
  const ts_gemm_row *row = product->row;
  const ts_gemm_problem *problem = product->problem;
  const int64_t places = ts_clusters_at_once(machine, cluster_blocks(row));
  const schedule plan = {
      .product = product,
      .machine = machine,
      .tiles = load->tiles,
      .k_tiles = problem->k ? divide_up(problem->k, row->tile_k) : 1,
      .places = places ? places : 1,
      .memory_us = memory_us(product, machine, load),
      .cache_us = load->cache_bytes / (machine->cache_gbps * 1e3),
      .edge_cycles = edge_cycles(row, problem),
  };
  if (problem->split_k) split = problem->split_k;
  if (split) return estimate_split(&plan, split);

  ts_estimate best = estimate_split(&plan, 1);
  const int64_t filling = plan.places * product->blocks_per_cu / plan.tiles;
  for (int64_t wanted = filling; wanted > 1 && wanted >= filling / 4; wanted /= 2) {
    const ts_estimate other = estimate_split(&plan, wanted);
    if (other.us < best.us && (double)other.workspace_size <= MOST_WORKSPACE) best = other;
  }
  if (row->stream_k && plan.tiles % plan.places) {
    const ts_estimate other = estimate_split(&plan, least(4, plan.places / (plan.tiles % plan.places) + 1));
    if (other.us < best.us) best = other;
  }
  return best;
}
