// What depends on the problem in attention: which instances serve it, and their cost.
#include "attention_work.h"

#include "names.h"

static const int64_t LARGEST_MAP_STRIDE = (INT64_C(1) << 40) - 1;

static const double LAUNCH_US = 4.0, SCHEDULE_US = 3.0, FINISH_US = 2.0, FINISH_LOADS = 5,
                    FINISH_US_PER_SPLIT = 0.1;
// What a block's later tiles cost beside their loops, as a share of what its first one does.
static const double LATER_START = 0.6;
// An H100's memory is this much slower where a CU asks for more than it needs to stay busy.
static const double FLOODED = 1.02;
// Of a latent cache whose V is loaded again, mostly from L2.
static const double READ_TWICE = 1.25, LOADING_TWICE = 1.08;
static const int64_t AMPLE_IN_FLIGHT = 96 << 10;

// ---- Who serves

static bool has_scores(const ts_attention_row *row, const ts_attention_problem *problem) {
  static const char *const uncapped[] = {
      [TS_BIAS_NONE] = "plain", [TS_BIAS_FULL] = "bias", [TS_BIAS_ALIBI] = "alibi"};
  if (strcmp(row->scores, "any") == 0) return true;
  if (!problem->has_softcap) return strcmp(row->scores, uncapped[problem->bias]) == 0;
  return problem->bias == TS_BIAS_NONE && strcmp(row->scores, "softcap") == 0;
}

static bool has_whole_vectors(const ts_attention_operand *operand) {
  return operand->columns % TS_ATTENTION_VECTOR == 0 &&
         operand->run_stride % TS_ATTENTION_VECTOR == 0 &&
         operand->alignment >= least((int64_t)TS_ATTENTION_VECTOR * operand->element_bytes, 16);
}

bool ts_attention_is_aligned(const ts_attention_problem *problem) {
  return has_whole_vectors(&problem->q) && has_whole_vectors(&problem->k) &&
         has_whole_vectors(&problem->v) && has_whole_vectors(&problem->o);
}

// An instance that serves no pages addresses a step's keys from the first of them.
static const char *stride_refusal(const ts_attention_row *row, const ts_attention_operand *cache) {
  if (cache->tokens > 1 && cache->token_stride < cache->columns)
    return "the tokens of k and v must not overlap";
  if (cache->token_stride * cache->element_bytes * row->tile_kv > INT32_MAX)
    return "a step's keys must span less than 2 GiB";
  if (!row->boxed) return NULL;
  if (!cache->tokens) return "a tensor map cannot be empty, so there must be keys";
  return (cache->batch_stride | cache->head_stride) * cache->element_bytes > LARGEST_MAP_STRIDE
             ? "a stride of k or v is beyond a tensor map's range"
             : NULL;
}

static const char *cache_refusal(const ts_attention_row *row, const ts_attention_problem *problem) {
  if (row->latent && !problem->latent) return "it is for a latent cache";
  if (problem->holes && !row->holes) return "it skips no holes";
  if (problem->kv_layout == TS_KV_LAYOUT_CHUNKED)
    return row->chunked ? NULL : "it serves no chunked cache";
  return row->chunked == TS_ONLY_CHUNKED ? "it is for a chunked cache" : NULL;
}

const char *ts_attention_refusal(const ts_instance *instance, const void *checked) {
  const ts_attention_problem *problem = checked;
  const ts_attention_row *row = &instance->row.attention;
  if (strcmp(row->dtype, ts_type_name(problem->dtype)) != 0) return "it is for another dtype";
  if (strcmp(row->kv, ts_type_name(problem->kv_type)) != 0)
    return "it is for another type of k and v";
  if (!has_scores(row, problem)) return "it is for another bias or soft cap";
  if (problem->dim > row->dim || problem->v_dim > row->v_dim)
    return "it is for a smaller dim or v_dim";
  if (problem->invariant && !row->invariant) return "it is not invariant";
  const char *why = cache_refusal(row, problem);
  if (why || instance->general) return why;
  if (problem->empty) return clearing_blocks(problem) ? "there must be queries" : NULL;
  if (!row->unaligned && !ts_attention_is_aligned(problem)) {
    return "dim, v_dim, a chunked page and the pointers and strides of q, k, v and o must be "
           "multiples of 8 elements";
  }
  if (problem->q_len * group_of(problem) > TS_ATTENTION_MAX_SIZE ||
      ts_attention_tiles(row, problem, false) * (double)problem->kv_heads > (double)TS_MOST_TILES)
    return "there are too many tiles";
  if (row->paged) return NULL;
  if (problem->page) return "it serves no paged cache";
  why = stride_refusal(row, &problem->k);
  return why ? why : stride_refusal(row, &problem->v);
}

// Between decode and prefill, and paged, since a prompt may meet all of these.
bool ts_attention_typical(const void *checked, void *to) {
  enum { SEQUENCES = 32, ROWS = 64, KV_HEADS = 8, KEYS = 2048, PAGE = 16 };
  const ts_attention_problem *problem = checked;
  if (!problem->invariant || problem->empty) return false;
  ts_attention_problem *p = memcpy(to, problem, sizeof *p);
  p->batch = SEQUENCES, p->heads = p->kv_heads = KV_HEADS, p->q_len = ROWS, p->kv_len = KEYS;
  p->page = PAGE, p->left = p->right = -1, p->chunk = 0;
  p->top_left = p->packed_q = p->packed_kv = p->has_kv_lens = p->has_page_starts = 0;
  ts_attention_operand *const operands[] = {&p->q, &p->k, &p->v, &p->o};
  for (size_t i = 0; i < sizeof operands / sizeof *operands; ++i) {
    operands[i]->batches = SEQUENCES, operands[i]->tokens = ROWS;
    operands[i]->alignment = 16, operands[i]->run_stride = 0;
  }
  return true;
}

// ---- Cost. Every sequence counts as having the most keys, since the host knows no better.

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

static ts_estimate estimate_split(const workload *load, int64_t splits) {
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
  const int64_t in_flight = least(rounds, load->instance->blocks_per_cu) * row->in_flight;
  const double memory_us = load->memory_us * (in_flight > AMPLE_IN_FLIGHT ? FLOODED : 1);
  const double longer = larger(loop_us, memory_us);
  const double shorter = loop_us + memory_us - longer;
  const double unhidden_us =
      is_fitted(target) && longer > 0 ? shorter * shorter / (4 * longer) : shorter / 16;
  const double starts = persists(row, load->problem) ? 1 + (waves - 1) * LATER_START : waves;
  ts_estimate estimate = {.split_k = splits};
  estimate.us = LAUNCH_US + starts * row->tile_cycles / target->megahertz + longer + unhidden_us;
  const ts_attention_work work =
      ts_attention_work_of(load->instance, load->problem, load->machine, load->scheduled, splits);
  if (work.scheduled) estimate.us += SCHEDULE_US;
  if (work.splits > 1) estimate.us += FINISH_US + waiting_us(load->machine, FINISH_LOADS);
  if (splits > 1)
    estimate.us +=
        FINISH_US_PER_SPLIT * (double)(is_fitted(target) ? least(splits, 8 + splits / 8) : splits) +
        2 * work.part_bytes / (load->machine->memory_gbps * 1e3);
  estimate.workspace_size = work.bytes < 0x1p53 ? (size_t)work.bytes : SIZE_MAX;
  return estimate;
}

static workload workload_of(const ts_instance *instance, const ts_attention_problem *problem,
                            const ts_machine *machine) {
  const ts_attention_row *row = &instance->row.attention;
  const int64_t tokens = divide_up(row->tile_q, group_of(problem));
  const int64_t most = keys_seen(problem, least(tokens, problem->q_len));
  // Under a causal mask each earlier query sees one key fewer.
  const int64_t slope = problem->right < 0 ? 0 : least(problem->q_len, most);
  const double cache_bytes = (double)(problem->batch * problem->kv_heads) *
                             (double)(keys_seen(problem, problem->q_len) * key_bytes(problem)) *
                             (problem->latent && !row->latent ? READ_TWICE : 1);
  const double query_bytes = (double)(problem->heads * query_tokens(problem)) *
                             (double)((problem->dim + problem->v_dim) * problem->q.element_bytes);
  const bool scheduled = ts_attention_schedules(instance, problem, machine);
  return (workload){
      .instance = instance,
      .problem = problem,
      .machine = machine,
      .scheduled = scheduled,
      .tiles = ts_attention_tiles(row, problem, scheduled) * (double)problem->kv_heads,
      .memory_us = (cache_bytes + query_bytes) / (machine->memory_gbps * 1e3),
      .slowing = instance->general && !ts_attention_is_aligned(problem) ? TS_GATHERING
                 : problem->latent && !row->latent                      ? LOADING_TWICE
                                                                        : 1,
      .most_steps = divide_up(most, row->tile_kv),
      .mean_steps = divide_up(least(most, most - (slope - tokens) / 2), row->tile_kv),
  };
}

ts_estimate ts_attention_cost(const ts_instance *instance, const void *checked,
                              const ts_machine *machine, int64_t split) {
  const ts_attention_problem *problem = checked;
  if (problem->empty) return (ts_estimate){.us = instance->general, .split_k = 1};
  const workload load = workload_of(instance, problem, machine);
  const int64_t most = ts_attention_most_splits(&instance->row.attention, problem, load.scheduled);
  if (most <= 1) return estimate_split(&load, 1);
  if (problem->split_kv) split = problem->split_kv;
  if (split) return estimate_split(&load, least(split, most));

  ts_estimate best = estimate_split(&load, 1);
  const int64_t places = machine->compute_units * instance->blocks_per_cu;
  for (int64_t quarters = 1; quarters <= 16; quarters *= 2) { // of the device's places
    const int64_t splits = least(places * quarters / 4 / (int64_t)load.tiles, most);
    if (splits <= 1) continue;
    const int64_t steps_each = divide_up(load.most_steps, splits);
    const ts_estimate other = estimate_split(&load, divide_up(load.most_steps, steps_each));
    if (other.us < best.us && (double)other.workspace_size <= TS_MOST_SPLIT_BYTES) best = other;
  }
  return best;
}
