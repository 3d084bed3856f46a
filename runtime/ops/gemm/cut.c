#include "cut.h"

// Of sums, from a block to the workspace; and the cycles until another can see them.
enum { BYTES_A_CYCLE = 48, PUBLISHING_CYCLES = 1500 };
enum { WARPGROUP_ROWS = 64 };
// One CU reads more than this no faster than a launch of its own would.
enum { MOST_JOINED_BYTES = 64 << 10 };

int64_t ts_sums_bytes(const ts_product *product) {
  return (int64_t)product->row->tile_m * product->row->tile_n * sides(product->problem) * 4;
}

int64_t ts_most_joined(const ts_product *product) {
  return divide_up(MOST_JOINED_BYTES, ts_sums_bytes(product));
}

static int64_t tile_bytes(const ts_product *product) {
  if (product->row->slices_at_once) return ts_sums_bytes(product);
  const int64_t rows = divide_up(product->row->tile_m, WARPGROUP_ROWS) * WARPGROUP_ROWS;
  return rows * product->row->tile_n * sides(product->problem) * 4;
}

// The K tiles that take as long as handing over a slice's sums.
static int64_t handover_depth(const ts_product *product) {
  const ts_gemm_row *row = product->row;
  return divide_up(PUBLISHING_CYCLES + ts_sums_bytes(product) / BYTES_A_CYCLE,
                   row->step_cycles ? row->step_cycles : 1);
}

static ts_cut evenly(ts_cut cut, int64_t k_tiles, int64_t wanted) {
  cut.depth = divide_up(k_tiles, wanted);
  cut.slices = divide_up(k_tiles, cut.depth);
  return cut;
}

// Only the last round's tiles are cut, and all at the same places, so that blocks keep step and
// share operands in L2. Each tile gets as many blocks as there are for all, and the spare blocks
// take the tails. The first slice ends last, when the others have been handed over.
static ts_cut streamed(ts_cut cut, int64_t k_tiles, int64_t wanted, int64_t handover) {
  const int64_t tiles = cut.tiles % cut.places;
  if (!tiles) return evenly(cut, k_tiles, 1);
  const int64_t most = k_tiles > handover ? k_tiles - handover : 1;
  const int64_t blocks =
      least(least(wanted, TS_MOST_STREAMED - 1), least(cut.places / tiles, most));
  const int64_t spare = cut.places - blocks * tiles;
  int64_t tail = 0;
  if (wanted > blocks && spare && spare < tiles) {
    const int64_t each = divide_up(tiles, spare);
    tail = (k_tiles + blocks * handover) / (blocks * each + 1) - handover;
    tail = least(tail, (k_tiles - handover) / (blocks + 1));
    cut.tails = tail > 0 ? each : 0;
  }
  if (!cut.tails) tail = 0;
  if (blocks == 1 && !tail) return evenly(cut, k_tiles, 1);
  cut.joining = TS_JOIN_STREAM;
  cut.slices = blocks + (tail > 0);
  cut.depth = (k_tiles - tail - handover) / blocks;
  cut.lead = k_tiles - tail - blocks * cut.depth;
  cut.whole_tiles = cut.tiles - tiles;
  cut.cut_tiles = tiles;
  return cut;
}

// Where an instance has heights, its tiles share the rows evenly, in eights. Whole tiles become as
// many as fit into the rounds that they take anyway.
static void choose_height(const ts_product *product, ts_cut *cut) {
  const ts_gemm_row *row = product->row;
  const int64_t m = product->problem->m, fewest = tiles_down(row, product->problem);
  if (!row->least_height || product->sorted) return;
  const int64_t across = cut->tiles / fewest;
  int64_t down = fewest;
  if (cut->slices == 1) {
    down = least(divide_up(cut->tiles, cut->places) * cut->places / across,
                 divide_up(m, (int64_t)row->least_height * row->cluster_m));
  }
  cut->height = divide_up(m, down * row->cluster_m * 8) * 8;
  if (down == fewest) return;
  cut->height = cut->height < row->least_height ? row->least_height : cut->height;
  cut->tiles = divide_up(m, cut->height * row->cluster_m) * across;
}

static ts_cut cut_once(const ts_product *product, const ts_machine *machine, int64_t tiles,
                       int64_t wanted) {
  const ts_gemm_row *row = product->row;
  const ts_gemm_problem *problem = product->problem;
  const int64_t k_tiles = tiles_deep(row, problem);
  const ts_cut whole = {
      .tiles = tiles, .height = row->tile_m, .places = ts_product_places(product, machine)};
  ts_cut cut = evenly(whole, k_tiles, wanted);
  if (cut.slices == 1 || adds_atomically(problem)) return cut;
  if (cut.slices <= row->cluster_slices && tiles <= ts_clusters_at_once(machine, cut.slices)) {
    cut.joining = TS_JOIN_CLUSTER;
  } else if (row->slices_at_once &&
             cut.slices <= least(cut.places / tiles, ts_most_joined(product))) {
    cut.joining = TS_JOIN_STREAM; // all end together, and the last to arrive may be any
    cut.cut_tiles = tiles;
  } else if (row->stream_k && (cut.slices <= TS_FEW_SLICES || tiles > cut.places / cut.slices)) {
    cut = streamed(whole, k_tiles, wanted, handover_depth(product));
  }
  return cut;
}

ts_cut ts_cut_tiles(const ts_product *product, const ts_machine *machine, int64_t tiles,
                    int64_t wanted) {
  ts_cut cut = cut_once(product, machine, tiles, wanted);
  while (cut.joining == TS_JOIN_STREAM && cut.slices < wanted) {
    wanted = cut.slices;
    cut = cut_once(product, machine, tiles, wanted);
  }
  choose_height(product, &cut);
  return cut;
}

double ts_cut_bytes(const ts_product *product, const ts_cut *cut) {
  if (cut->slices == 1 || cut->joining == TS_JOIN_CLUSTER) return 0;
  if (cut->joining == TS_JOIN_APART) return slice_bytes(product->problem) * (double)cut->slices;
  return (double)(cut->cut_tiles * cluster_blocks(product->row)) *
         (double)(TS_COUNTERS * (int64_t)sizeof(uint64_t) + cut->slices * tile_bytes(product));
}

void ts_apply_cut(const ts_product *product, const ts_cut *cut, ts_gemm_kernel_args *args) {
  args->tiles_m = cut->tiles / (args->tiles_n * product->problem->batch);
  args->height = (unsigned)cut->height;
  args->box_rows = (unsigned)box_rows(product->row, product->problem, cut->height);
  args->work_items = cut->tiles * cut->slices;
  args->whole_tiles = args->first_tail = (unsigned)args->work_items;
  if (cut->joining == TS_JOIN_APART) return;
  args->joining = cut->joining;
  args->destination = TS_TO_OUTPUT;
  if (cut->joining != TS_JOIN_STREAM) return;
  args->k_per_slice = cut->depth * product->row->tile_k;
  args->k_lead = (unsigned)(cut->lead * product->row->tile_k);
  args->whole_tiles = (unsigned)cut->whole_tiles;
  args->cut_tiles = (unsigned)cut->cut_tiles;
  args->work_items = cut->whole_tiles + cut->cut_tiles * cut->slices;
  args->first_tail = (unsigned)(args->work_items - (cut->tails ? cut->cut_tiles : 0));
}
