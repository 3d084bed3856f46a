// How long a product takes, and the split of K that makes it shortest.
#include "cut.h"

// Beyond this, selection does not split K of its own accord.
static const double MOST_WORKSPACE = 256e6;
static const double LAUNCH_US = 4.0, FINISH_US = 2.1, FINISH_LOADS = 3;
static const double STAGGERED = 1.01, CROWDED = 1.13;

// What is the same for every split of K.
typedef struct schedule {
  const ts_product *product;
  const ts_machine *machine;
  const ts_workload *load;
  int64_t k_tiles;
  double memory_us;
} schedule;

// Two things hide each other, but badly when they take about as long.
static double overlapped(double x, double y, double ease) {
  const double longer = larger(x, y), shorter = x + y - longer;
  return longer + shorter * shorter / (ease * longer);
}

// Stream-K's slices share their tile's round.
static int64_t blocks_of(const ts_cut *cut) {
  return cut->tiles * (cut->joining == TS_JOIN_STREAM ? 1 : cut->slices);
}

static int64_t rounds_of(const ts_cut *cut) {
  return divide_up(blocks_of(cut), cut->places);
}

// The K tiles of the block that has most.
static double longest_walk(const schedule *plan, const ts_cut *cut) {
  const double rounds = (double)rounds_of(cut);
  if (cut->joining != TS_JOIN_STREAM) return rounds * (double)cut->depth;
  return (rounds - 1) * (double)plan->k_tiles + (double)(cut->depth + cut->lead);
}

// --- Blocks that share a CU ---

static double sharing_us(const schedule *plan, const ts_cut *cut) {
  const ts_gemm_row *row = plan->product->row;
  const ts_machine *machine = plan->machine;
  const int64_t on_one_cu = divide_up(blocks_of(cut), cut->places / plan->product->blocks_per_cu);
  // They hide each other's waits and epilogues.
  const double waves = (double)rounds_of(cut);
  const double step = larger((double)on_one_cu * row->step_cycles, waves * row->wait_cycles);
  double loop = (double)cut->depth * step;
  if (cut->joining == TS_JOIN_STREAM) {
    const double together = (double)plan->product->blocks_per_cu * row->step_cycles;
    loop = longest_walk(plan, cut) * larger(together, row->wait_cycles);
  }
  const double megahertz = machine->target->megahertz;
  const double cache_us = plan->load->cache_bytes / (machine->cache_gbps * 1e3);
  double us = LAUNCH_US + waves * row->tile_cycles / megahertz +
              overlapped(larger(loop / megahertz, cache_us), plan->memory_us, 7);
  if (cut->slices > 1) {
    us += (cut->joining == TS_JOIN_APART ? FINISH_US : 0) + waiting_us(machine, FINISH_LOADS) +
          2 * ts_cut_bytes(plan->product, cut) / (machine->memory_gbps * 1e3);
  }
  return us;
}

// --- The same in rounds; fitted as docs/internals/prediction.md says ---

// A launch that adds the slices, after its start; and the trips that hand over a slice's sums.
static const double FINISHING_US = 1.8, HANDOVER_US = 1.0;
// Non-temporal loads keep other lines in the caches, but may lose their own before another tile
// has read them.
static const double READ_ONCE = 0.995, READ_AGAIN = 1.05;

// `count` blocks run together, and have this `share` of the launch's work.
static double round_us(const schedule *plan, double count, double share, double depth) {
  const ts_gemm_row *row = plan->product->row;
  const ts_target *target = plan->machine->target;
  const ts_workload *load = plan->load;
  const double on_one_cu = (double)divide_up((int64_t)count, plan->machine->compute_units);
  const double step = on_one_cu * row->step_cycles;
  const double cycles = row->tile_cycles + (on_one_cu - 1) * row->shared_cycles + step +
                        (depth - 1) * larger(step, row->wait_cycles);
  const double reading_ns = larger(0, load->cache_bytes - load->fabric_bytes) / target->hit_gbps +
                            load->fabric_bytes / target->miss_gbps;
  return overlapped(cycles / target->megahertz,
                    share * larger(plan->memory_us, reading_ns / 1e3 * on_one_cu / count), 4);
}

// A prediction leaves out what the last to arrive reads, and this does not.
static double meeting_us(const schedule *plan, const ts_cut *cut) {
  const ts_product *product = plan->product;
  const ts_machine *machine = plan->machine;
  const ts_target *target = machine->target;
  if (cut->joining == TS_JOIN_APART)
    return FINISHING_US + target->launch_ns / 1e3 + product->sorted +
           2 * ts_cut_bytes(product, cut) / (machine->fabric_gbps * 1e3);
  const int64_t at_once = product->row->slices_at_once;
  return HANDOVER_US +
         waiting_us(machine,
                    (double)(at_once ? divide_up(cut->slices, at_once) : 2 + cut->slices)) +
         (double)(cut->slices * ts_sums_bytes(product)) / (target->miss_gbps * 1e3);
}

static double rounds_us(const schedule *plan, const ts_cut *cut) {
  const ts_gemm_row *row = plan->product->row;
  const ts_machine *machine = plan->machine;
  const ts_target *target = machine->target;
  const bool streams = cut->joining == TS_JOIN_STREAM;
  const int64_t blocks = blocks_of(cut), rest = blocks % cut->places;
  const int64_t whole_rounds = blocks / cut->places;
  const double sums = ts_cut_bytes(plan->product, cut);
  const double depth = (double)(streams ? plan->k_tiles : cut->depth);
  double us = target->launch_ns / 1e3 + (double)row->start_cycles / target->megahertz +
              (double)whole_rounds *
                  round_us(plan, (double)cut->places, (double)cut->places / (double)blocks, depth) +
              larger(sums, plan->load->written_bytes) / (target->write_gbps * 1e3);
  if (rest) {
    const int64_t count = streams ? least(rest * cut->slices, cut->places) : rest;
    us += round_us(plan, (double)count, (double)rest / (double)blocks,
                   (double)(cut->depth + cut->lead));
  }
  if (cut->slices > 1) us += meeting_us(plan, cut);
  return us * (!row->nontemporal ? 1 : plan->load->shares_weights ? READ_AGAIN : READ_ONCE);
}

// --- Persistent blocks with a ring of stages; fitted as docs/internals/timing.md says ---

static const double JOINING_CODE_US = 0.2, BURST_MEGAHERTZ = 1900;
// Bytes a cycle into one CU: of a stage, of the first stage, and of zeros for rows past A's end.
static const double STAGE_RATE = 111, FIRST_STAGE_RATE = 21, ZERO_RATE = 83;
static const double COLD_SLOWING = 0.32; // of a stage that misses L2
// Under the power limit: multiplied bytes a microsecond and CU, and L2's bytes a microsecond.
static const double SUSTAINED_PRODUCTS = 4096 * 1790.0, SUSTAINED_READS = 86e6;
// Of what a row of 16-bit numbers draws.
static const double PADDING_POWER = 0.74, EIGHT_BIT_POWER = 1.33;
// Shares of L2's rate, for tiles and for a cluster's slices; and of B, saved where neighbours share
// it.
static const double TILES_CACHE = 0.8, SLICES_CACHE = 0.6, PAIR_SAVING = 0.32;

// The rows that a tile multiplies, and those of them that hold numbers.
typedef struct rows {
  double multiplied, filled;
} rows;

static rows rows_of(const schedule *plan, const ts_cut *cut) {
  const ts_gemm_row *row = plan->product->row;
  const double filled = plan->load->filled_rows * (double)plan->load->tiles / (double)cut->tiles;
  if (!row->height_step) return (rows){row->tile_m, filled};
  const int64_t spare = (row->tile_m - cut->height) / row->height_step * row->height_step;
  const double wanted = plan->product->sorted
                            ? smaller(filled + row->height_step / 2.0, row->tile_m)
                            : (double)(row->tile_m - spare);
  return (rows){larger(wanted, row->least_height), filled};
}

static double multiplying_cycles(const ts_gemm_row *row, double multiplied) {
  if (!row->height_step) return row->step_cycles;
  const double lowered = (row->tile_m - multiplied) / (row->tile_m - row->least_height);
  return row->step_cycles - lowered * (row->step_cycles - row->least_step_cycles);
}

// What the copy engine takes for each K tile to fill the rows past A's end.
static double zero_fill_cycles(const ts_product *product, const ts_cut *cut) {
  const ts_gemm_row *row = product->row;
  const ts_gemm_problem *problem = product->problem;
  // With heights, later rounds even that out.
  if (!row->box_a || product->sorted || (row->least_height && rounds_of(cut) > 1)) return 0;
  if (has_short_box(row, problem) && problem->m < cut->height) return 0;
  const int64_t rows_at_once = cut->height * row->cluster_m;
  const int64_t outside =
      least(divide_up(problem->m, rows_at_once) * rows_at_once - problem->m, cut->height);
  return (double)(outside * row->tile_k * problem->a.element_bytes) / ZERO_RATE;
}

// Of the blocks, those whose neighbour has the same B: they go down a group of tiles in pairs.
static double paired_share(const ts_product *product, const ts_cut *cut) {
  const ts_gemm_row *row = product->row;
  if (product->sorted || cut->joining == TS_JOIN_CLUSTER || cluster_blocks(row) > 1) return 0;
  const int64_t down = least(divide_up(product->problem->m, cut->height), row->group_rows);
  return down > 1 ? (double)(down - down % 2) / (double)down : 0;
}

static double joining_us(const schedule *plan, const ts_cut *cut, double loaded_rows) {
  const ts_product *product = plan->product;
  const double others = (double)(cut->slices - 1);
  const double bytes =
      larger(16, loaded_rows) * product->row->tile_n * (double)sides(product->problem) * 4;
  if (cut->slices == 1) return 0;
  if (cut->joining == TS_JOIN_STREAM) return 3.8 + others * bytes / (27 * BURST_MEGAHERTZ);
  if (cut->joining == TS_JOIN_CLUSTER)
    return 0.6 + 0.3 * others + others / (others + 1) * bytes / (10 * BURST_MEGAHERTZ);
  return 2.1 + 1.5 * ts_cut_bytes(product, cut) / (plan->machine->memory_gbps * 1e3);
}

// The slowest block's time at the full clock, unless power, L2 or memory allows less.
static double ring_us(const schedule *plan, const ts_cut *cut) {
  const ts_product *product = plan->product;
  const ts_gemm_row *row = product->row;
  const ts_gemm_problem *problem = product->problem;
  const rows tile = rows_of(plan, cut);
  const double loaded_rows = product->sorted ? tile.filled : (double)least(cut->height, problem->m);
  const double row_bytes = (double)row->tile_k * problem->a.element_bytes;
  const double columns = (double)(row->tile_n * sides(problem));
  const double a_bytes = loaded_rows * row_bytes;
  const double b_bytes = columns * row_bytes / (double)weight_density(problem);

  const double steps = (double)cut->tiles * (double)(cluster_blocks(row) * plan->k_tiles);
  const double reads = steps * (a_bytes / row->cluster_n + b_bytes / row->cluster_m);
  const double slowing = 1 + COLD_SLOWING * smaller(1, plan->load->memory_bytes / reads);
  const double loading = (a_bytes + b_bytes) / STAGE_RATE + zero_fill_cycles(product, cut);
  const double step = overlapped(multiplying_cycles(row, tile.multiplied),
                                 slowing * larger(loading, row->wait_cycles), 7);
  const double between = row->tile_cycles * (1 + loaded_rows / row->tile_m) / 2;
  const double cycles = longest_walk(plan, cut) * step + (double)(rounds_of(cut) - 1) * between;

  const double driven = row->least_height ? tile.multiplied : larger(tile.multiplied, 64);
  const double products =
      steps * columns * row_bytes * (PADDING_POWER * driven + (1 - PADDING_POWER) * tile.filled);
  const double drawn = products * (problem->a.element_bytes == 1 ? EIGHT_BIT_POWER : 1);
  const double power_us =
      drawn / (SUSTAINED_PRODUCTS * (double)plan->machine->compute_units) + reads / SUSTAINED_READS;
  const double cache_us = (reads - PAIR_SAVING * paired_share(product, cut) * steps * b_bytes) /
                          (plan->machine->cache_gbps * 1e3 *
                           (cut->joining == TS_JOIN_CLUSTER ? SLICES_CACHE : TILES_CACHE));
  const double loop_us =
      overlapped(overlapped(cycles / BURST_MEGAHERTZ, power_us, 24), cache_us, 11);

  const int joins = row->stream_k + (row->cluster_slices > 1);
  return LAUNCH_US + joins * JOINING_CODE_US +
         (a_bytes + b_bytes) / (FIRST_STAGE_RATE * BURST_MEGAHERTZ) +
         overlapped(loop_us, plan->memory_us, 7) + joining_us(plan, cut, loaded_rows);
}

// Filling rows with zeros is sometimes hidden, and sometimes takes twice as long as `ring_us` says.
static double doubt_us(const schedule *plan, const ts_cut *cut) {
  return longest_walk(plan, cut) * zero_fill_cycles(plan->product, cut) / BURST_MEGAHERTZ;
}

// --- The choice ---

static ts_estimate estimate_split(const schedule *plan, int64_t wanted) {
  const ts_product *product = plan->product;
  const ts_cut cut = ts_cut_tiles(product, plan->machine, plan->load->tiles, wanted);
  const double bytes = adds_atomically(product->problem) ? 0 : ts_cut_bytes(product, &cut);
  return (ts_estimate){.us = product->row->persistent          ? ring_us(plan, &cut)
                             : plan->machine->target->hit_gbps ? rounds_us(plan, &cut)
                                                               : sharing_us(plan, &cut),
                       .split_k = cut.slices,
                       .doubt_us = doubt_us(plan, &cut),
                       .workspace_size = bytes < 0x1p53 ? (size_t)bytes : SIZE_MAX};
}

static void consider(const schedule *plan, int64_t wanted, ts_estimate *best) {
  const ts_estimate other = estimate_split(plan, wanted);
  if (other.us < best->us && (double)other.workspace_size <= MOST_WORKSPACE) *best = other;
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
  const schedule plan = {
      .product = product,
      .machine = machine,
      .load = load,
      .k_tiles = tiles_deep(row, problem),
      .memory_us = memory_us(product, machine, load),
  };
  if (problem->split_k) split = problem->split_k;
  if (split) return estimate_split(&plan, split);

  ts_estimate best = estimate_split(&plan, 1);
  const int64_t all = ts_product_places(product, machine), filling = all / load->tiles;
  for (int64_t wanted = filling; wanted > 1 && wanted >= filling / 4; wanted /= 2)
    consider(&plan, wanted, &best);
  // Fewer blocks than fit, as long as every CU has one.
  for (int64_t wanted = machine->target->hit_gbps ? machine->compute_units / load->tiles : 0;
       wanted > 1 && wanted * 2 * product->blocks_per_cu >= filling; wanted /= 2)
    consider(&plan, wanted, &best);
  for (int64_t wanted = least(filling, row->cluster_slices); wanted > 1; --wanted)
    consider(&plan, wanted, &best);
  if (row->slices_at_once && filling > ts_most_joined(product))
    consider(&plan, ts_most_joined(product), &best);
  if (row->stream_k && load->tiles % all) {
    const int64_t with_tails = all / (load->tiles % all) + 1;
    for (int64_t wanted = least(with_tails, TS_FEW_SLICES); wanted > 1; --wanted)
      consider(&plan, wanted, &best);
  }
  return best;
}
