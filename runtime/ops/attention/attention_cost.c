// What an instance is expected to take for a problem of attention, and with how many splits.
#include "attention_work.h"

static const double LAUNCH_US = 4.0, WIDEN_US = 3.0, FINISH_US = 2.0, FINISH_LOADS = 5,
                    FINISH_US_PER_SPLIT = 0.1;
// What a block's later tiles cost beside their loops, as a share of what its first one does.
static const double LATER_START = 0.45;
// An H100's memory is this much slower where a CU asks for more than it needs to stay busy.
static const double FLOODED = 1.02;
// Of a latent cache whose V is loaded again, mostly from L2.
static const double READ_TWICE = 1.25, LOADING_TWICE = 1.08;
// What each further box of TMA adds to a step.
static const double BOX_CYCLES = 30;
// A warpgroup that works alone takes as long as so many rows would among others.
static const double LONE_ROWS = 90;
// Of the longest, in a mixed batch.
static const double DECODES_KEYS = 0.6;
// An Instinct's memory is slower by up to this share, where a CU has fewer bytes in flight for
// each nanosecond of latency.
static const double STARVED = 0.3, ENOUGH_PER_NS = 128;
static const int64_t AMPLE_IN_FLIGHT = 96 << 10;

// Sequences that the host takes to be alike.
typedef struct sequences {
  double tiles, steps, bytes; // of one KV head
} sequences;

// The same for every split of one instance on one problem.
typedef struct workload {
  const ts_instance *instance;
  const ts_attention_problem *problem;
  const ts_machine *machine;
  bool scheduled;
  double tiles, memory_us, slowing;
  int64_t most_steps, mean_steps; // of a tile
} workload;

// To predicted times. The other constants come from an H100.
static bool is_fitted(const ts_target *target) {
  return target->hit_gbps;
}

// Packed tokens that are too few for the longest queries. Prompts have no more keys than queries.
static int64_t likely_decodes(const ts_attention_problem *problem) {
  if (!problem->packed_q || problem->q_len < 2 || problem->kv_len <= problem->q_len) return 0;
  const int64_t beyond_one = greatest(query_tokens(problem) - problem->batch, 1);
  return greatest(problem->batch - divide_up(beyond_one, problem->q_len - 1), 0);
}

static double memory_slowing(const workload *load, int64_t blocks) {
  const int64_t units = load->machine->compute_units, most = load->instance->blocks_per_cu;
  const int64_t in_flight = load->instance->row.attention.in_flight;
  if (!is_fitted(load->machine->target))
    return least(divide_up(blocks, units), most) * in_flight > AMPLE_IN_FLIGHT ? FLOODED : 1;
  const double asked = (double)(least(blocks, units * most) * in_flight) / (double)units;
  const double lacking = larger(1 - asked / (ENOUGH_PER_NS * load->machine->target->latency_ns), 0);
  return 1 + STARVED * lacking * lacking;
}

static double tiles_us(const workload *load, int64_t splits) {
  const ts_attention_row *row = &load->instance->row.attention;
  const ts_target *target = load->machine->target;
  const int64_t blocks = (int64_t)load->tiles * splits;
  const int64_t rounds = divide_up(blocks, load->machine->compute_units);
  // Blocks that share a CU hide each other's waits.
  const double waves = (double)divide_up(rounds, load->instance->blocks_per_cu);
  const double step = larger((double)rounds * row->step_cycles, waves * row->wait_cycles);
  const double longest =
      (double)divide_up(load->most_steps, splits) * larger(row->step_cycles, row->wait_cycles);
  const double loop_us = larger((double)divide_up(load->mean_steps, splits) * step, longest) *
                         load->slowing / target->megahertz;
  const double memory_us = load->memory_us * memory_slowing(load, blocks);
  const double longer = larger(loop_us, memory_us);
  const double shorter = loop_us + memory_us - longer;
  // In a mixed batch, some blocks multiply while the others load.
  const double contention = is_fitted(target) ? 0.25 : likely_decodes(load->problem) ? 0.5 : 0;
  const double unhidden_us =
      contention > 0 && longer > 0 ? contention * shorter * shorter / longer : shorter / 16;
  const double starts =
      persists(row, load->problem, load->scheduled) ? 1 + (waves - 1) * LATER_START : waves;
  return LAUNCH_US + starts * row->tile_cycles / target->megahertz + longer + unhidden_us;
}

static ts_attention_work work_of(const workload *load, int64_t splits) {
  return ts_attention_work_of(load->instance, load->problem, load->machine, load->scheduled,
                              (int64_t)load->tiles / load->problem->kv_heads, splits);
}

static size_t in_bytes(double bytes) {
  return bytes < 0x1p53 ? (size_t)bytes : SIZE_MAX;
}

static ts_estimate estimate_split(const workload *load, int64_t splits) {
  const ts_machine *machine = load->machine;
  const ts_attention_work work = work_of(load, splits);
  ts_estimate estimate = {.us = tiles_us(load, splits), .split_k = splits};
  estimate.us += work.scheduled ? schedule_us(machine)
                                : (double)splits *
                                      ts_attention_idle_us(load->instance, load->problem, machine);
  if (work.splits > 1) estimate.us += FINISH_US + waiting_us(machine, FINISH_LOADS);
  if (splits > 1)
    estimate.us +=
        FINISH_US_PER_SPLIT *
            (double)(is_fitted(machine->target) ? least(splits, 8 + splits / 8) : splits) +
        2 * work.part_bytes / (machine->memory_gbps * 1e3);
  estimate.workspace_size = in_bytes(work.bytes);
  return estimate;
}

static ts_estimate best_split(const workload *load, int64_t split) {
  const ts_instance *instance = load->instance;
  const int64_t most =
      ts_attention_most_splits(&instance->row.attention, load->problem, load->scheduled);
  if (most <= 1) return estimate_split(load, 1);
  if (load->problem->split_kv) split = load->problem->split_kv;
  if (split) return estimate_split(load, least(split, most));

  ts_estimate best = estimate_split(load, 1);
  const int64_t places = load->machine->compute_units * instance->blocks_per_cu;
  for (int64_t quarters = 1; quarters <= 16; quarters *= 2) { // of the device's places
    const int64_t splits = least(places * quarters / 4 / (int64_t)load->tiles, most);
    if (splits <= 1) continue;
    const int64_t steps_each = divide_up(load->most_steps, splits);
    const ts_estimate other = estimate_split(load, divide_up(load->most_steps, steps_each));
    if (other.us < best.us && (double)other.workspace_size <= TS_MOST_SPLIT_BYTES) best = other;
  }
  return best;
}

// ---- What the host can guess of the lengths

static sequences decodes_of(const ts_attention_row *row, const ts_attention_problem *problem) {
  const double count = (double)likely_decodes(problem);
  const double keys = DECODES_KEYS * (double)keys_seen(problem, 1);
  const double tiles = count * (double)divide_up(group_of(problem), row->tile_q);
  const double share = row->persistent ? smaller(1, LONE_ROWS / row->tile_q) : 1;
  return (sequences){tiles, tiles * share * keys / row->tile_kv,
                     count * keys * (double)key_bytes(problem)};
}

// By Newton's method, since programs link a set without libm.
static int64_t geometric_mean(int64_t low, int64_t high) {
  int64_t mean = high;
  while (mean * mean > low * high)
    mean = (mean + low * high / mean) / 2;
  return mean;
}

// All but those. Each counts as having the most keys, unless the count of tokens says otherwise.
static sequences others_of(const ts_attention_row *row, const ts_attention_problem *problem) {
  const int64_t decodes = likely_decodes(problem), count = problem->batch - decodes;
  const int64_t tokens = divide_up(row->tile_q, group_of(problem));
  int64_t q_len = problem->q_len, most = keys_seen(problem, least(tokens, q_len));
  int64_t keys = count * keys_seen(problem, q_len);
  double tiles = (double)count * (double)tiles_of_pair(row, problem);
  if (problem->packed_q) {
    const int64_t all = greatest(query_tokens(problem) - decodes, count);
    tiles =
        smaller(tiles, (double)greatest(all * group_of(problem) / row->tile_q + count / 2, count));
    if (problem->kv_len <= q_len) { // a token's prompt is between the mean and the longest
      q_len = geometric_mean(least(all / count, q_len), q_len);
      most = least(most, q_len), keys = least(keys, all);
    }
  }
  // Under a causal mask each earlier query sees one key fewer.
  const int64_t slope = problem->right < 0 ? 0 : least(q_len, most);
  const int64_t mean = least(most, most - (slope - tokens) / 2);
  return (sequences){tiles, tiles * (double)divide_up(mean, row->tile_kv),
                     (double)keys * (double)key_bytes(problem)};
}

static double slowing_of(const ts_instance *instance, const ts_attention_problem *problem) {
  const ts_attention_row *row = &instance->row.attention;
  if (instance->general && !ts_attention_is_aligned(problem)) return TS_GATHERING;
  const int64_t boxes = row->boxed ? row->tile_kv / box_keys(row, problem) : 1;
  return (problem->latent && !row->latent ? LOADING_TWICE : 1) *
         (1 + (double)(boxes - 1) * BOX_CYCLES / row->step_cycles);
}

static workload workload_of(const ts_instance *instance, const ts_attention_problem *problem,
                            const ts_machine *machine, bool scheduled, sequences all) {
  const ts_attention_row *row = &instance->row.attention;
  const int64_t tokens = least(divide_up(row->tile_q, group_of(problem)), problem->q_len);
  const double rereading = row->widens ? 2 : problem->latent && !row->latent ? READ_TWICE : 1;
  return (workload){
      .instance = instance,
      .problem = problem,
      .machine = machine,
      .scheduled = scheduled,
      .tiles = all.tiles * (double)problem->kv_heads,
      .memory_us = (all.bytes * (double)problem->kv_heads * rereading + query_bytes(problem)) /
                   (machine->memory_gbps * 1e3),
      .slowing = slowing_of(instance, problem),
      .most_steps = divide_up(keys_seen(problem, tokens), row->tile_kv),
      .mean_steps = (int64_t)(all.steps / all.tiles + 0.999),
  };
}

// ---- A launch of their own for decodes

static ts_instance decode_kernel(const ts_instance *instance) {
  const ts_attention_row *row = &instance->row.attention;
  return (ts_instance){.threads = row->decode_threads,
                       .dynamic_lds = row->decode_lds,
                       .blocks_per_cu = row->decode_blocks_per_cu,
                       .row.attention = {.tile_q = TS_DECODE_ROWS,
                                         .tile_kv = row->decode_tile_kv,
                                         .latent = row->latent,
                                         .in_flight = row->decode_in_flight,
                                         .step_cycles = row->decode_step_cycles,
                                         .wait_cycles = row->decode_wait_cycles,
                                         .tile_cycles = row->decode_tile_cycles}};
}

// Returns what they take there, or 0 if they stay among the others.
static double set_decodes_apart(const ts_instance *instance, const ts_attention_problem *problem,
                                const ts_machine *machine, ts_attention_launch *launch) {
  const ts_attention_row *row = &instance->row.attention;
  const int64_t tokens = INT64_C(2) * TS_DECODE_ROWS / group_of(problem);
  if (!row->decode_threads || problem->invariant || !tokens || tokens >= problem->q_len ||
      !likely_decodes(problem))
    return 0;
  launch->kernel = decode_kernel(instance);
  ts_attention_problem few = *problem;
  few.q_len = tokens, few.o.tokens = least(problem->o.tokens, problem->batch * tokens);
  const workload load = workload_of(&launch->kernel, &few, machine, true,
                                    decodes_of(&launch->kernel.row.attention, problem));
  const int64_t splits = best_split(&load, 0).split_k;
  launch->work = work_of(&load, splits), launch->q_len = tokens;
  const double us = tiles_us(&load, splits);
  const double among_others_us = decodes_of(row, problem).steps * (double)problem->kv_heads *
                                 row->step_cycles /
                                 (double)(machine->compute_units * machine->target->megahertz);
  return problem->split_kv || us < among_others_us ? us : 0;
}

ts_estimate ts_attention_plan_launches(const ts_instance *instance,
                                       const ts_attention_problem *problem,
                                       const ts_machine *machine, int64_t split,
                                       ts_attention_launches *launches) {
  const ts_attention_row *row = &instance->row.attention;
  const bool scheduled = ts_attention_schedules(instance, problem, machine);
  const double apart_us =
      scheduled ? set_decodes_apart(instance, problem, machine, &launches->of[1]) : 0;
  launches->count = apart_us > 0 ? 2 : 1;
  sequences all = others_of(row, problem);
  if (launches->count == 1) {
    const sequences decodes = decodes_of(row, problem);
    all.tiles += decodes.tiles, all.steps += decodes.steps, all.bytes += decodes.bytes;
  }
  const workload load = workload_of(instance, problem, machine, scheduled, all);
  ts_estimate estimate = best_split(&load, split);
  launches->of[0] =
      (ts_attention_launch){*instance, work_of(&load, estimate.split_k), problem->q_len};
  const double widened = widened_bytes(row, problem); // from half as many
  estimate.us +=
      apart_us + (row->widens ? WIDEN_US : 0) + 1.5 * widened / (machine->memory_gbps * 1e3);
  estimate.workspace_size = in_bytes(widened + launches->of[0].work.bytes +
                                     (apart_us > 0 ? launches->of[1].work.bytes : 0));
  return estimate;
}

ts_estimate ts_attention_cost(const ts_instance *instance, const void *checked,
                              const ts_machine *machine, int64_t split) {
  const ts_attention_problem *problem = checked;
  if (problem->empty) return (ts_estimate){.us = instance->general, .split_k = 1};
  ts_attention_launches launches;
  return ts_attention_plan_launches(instance, problem, machine, split, &launches);
}
