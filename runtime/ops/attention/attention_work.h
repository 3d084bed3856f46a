// How attention's work is cut into tiles and splits, and where the splits meet.
#ifndef TS_ATTENTION_WORK_H
#define TS_ATTENTION_WORK_H

#include "arithmetic.h"
#include "attention.h"
#include "names.h"

enum { TS_MOST_CLEARING_BLOCKS = 256 };
// HIP counts a grid's threads in 32 bits, and a block has at most 1024.
#define TS_MOST_TILES (((int64_t)1 << 22) - 1 - TS_MOST_CLEARING_BLOCKS)
// Beyond this, selection does not split the keys of its own accord.
#define TS_MOST_SPLIT_BYTES 256e6

// An entry is a split of a tile, for each KV head.
typedef struct ts_attention_work {
  bool scheduled;  // a launch before it deals out the entries by the real lengths
  int64_t splits;  // of every sequence; with a schedule, the most
  int64_t entries; // that the grid has room for
  int64_t wanted_entries, least_steps;
  int64_t part_tokens, finished_tokens; // of the splits' results, and of the output that they give
  double part_bytes, bytes; // in the workspace: of those results, and with the schedule after them
} ts_attention_work;

// Whether the lengths may differ by enough to pay for a launch.
bool ts_attention_schedules(const ts_instance *instance, const ts_attention_problem *problem,
                            const ts_machine *machine);
// What the blocks take that packed queries leave without rows, if there is no schedule.
double ts_attention_idle_us(const ts_instance *instance, const ts_attention_problem *problem,
                            const ts_machine *machine);
// Of one KV head and all sequences: the most that there can be.
double ts_attention_tiles(const ts_attention_row *row, const ts_attention_problem *problem,
                          bool scheduled);
int64_t ts_attention_most_splits(const ts_attention_row *row, const ts_attention_problem *problem,
                                 bool scheduled);
// With a schedule, `splits` is for a sequence of average length, and there are `likely_tiles`.
ts_attention_work ts_attention_work_of(const ts_instance *instance,
                                       const ts_attention_problem *problem,
                                       const ts_machine *machine, bool scheduled,
                                       int64_t likely_tiles, int64_t splits);

// A launch of tiles.
typedef struct ts_attention_launch {
  ts_instance kernel;
  ts_attention_work work;
  int64_t q_len; // the most that its sequences have
} ts_attention_launch;

// The instance's own, and one for the decodes of a mixed batch.
typedef struct ts_attention_launches {
  int count;
  ts_attention_launch of[2];
} ts_attention_launches;

// `split` is as for ts_cost_fn.
ts_estimate ts_attention_plan_launches(const ts_instance *instance,
                                       const ts_attention_problem *problem,
                                       const ts_machine *machine, int64_t split,
                                       ts_attention_launches *launches);

enum { TS_SPLIT_LSE_BYTES = 2 * sizeof(float) };

static inline double schedule_us(const ts_machine *machine) {
  return 3 + waiting_us(machine, 4);
}

static inline int64_t group_of(const ts_attention_problem *problem) {
  return problem->heads / problem->kv_heads;
}

static inline int64_t tiles_of_pair(const ts_attention_row *row,
                                    const ts_attention_problem *problem) {
  return divide_up(problem->q_len * group_of(problem), row->tile_q);
}

static inline int64_t query_tokens(const ts_attention_problem *problem) {
  return problem->o.batches * problem->o.tokens;
}

// Of q and o, in 16 bits.
static inline double query_bytes(const ts_attention_problem *problem) {
  return 2 * (double)(problem->heads * query_tokens(problem)) *
         (double)(problem->dim + problem->v_dim);
}

static inline int64_t runs_in_row(const ts_attention_problem *problem) {
  return divide_up(problem->v_dim, TS_WORKSPACE_RUN);
}

static inline int64_t split_row_bytes(const ts_attention_problem *problem) {
  return runs_in_row(problem) * TS_WORKSPACE_RUN * (int64_t)sizeof(float);
}

static inline int64_t key_bytes(const ts_attention_problem *problem) {
  return (problem->dim + (problem->latent ? 0 : problem->v_dim)) * ts_type_bytes(problem->kv_type);
}

static inline int64_t limit_of(int64_t side) {
  return side < 0 ? TS_ATTENTION_MAX_SIZE : side;
}

// The most keys that `tokens` adjacent queries see between them.
static inline int64_t keys_seen(const ts_attention_problem *problem, int64_t tokens) {
  const int64_t reach = problem->top_left ? problem->q_len + limit_of(problem->right) : INT64_MAX;
  const int64_t chunks = problem->chunk ? (tokens > 1 ? 2 : 1) * problem->chunk : INT64_MAX;
  const int64_t window = least(limit_of(problem->left) + limit_of(problem->right), chunks);
  return least(least(problem->kv_len, reach), window + tokens - 1);
}

// Whether only the device knows how the sequences differ in length.
static inline bool is_ragged(const ts_attention_problem *problem) {
  return problem->batch > 1 && (problem->packed_q || problem->packed_kv || problem->has_kv_lens ||
                                problem->has_page_starts);
}

// Unequal sequences need a schedule for that: the host could not share their tiles out evenly.
static inline bool persists(const ts_attention_row *row, const ts_attention_problem *problem,
                            bool scheduled) {
  return row->persistent && (scheduled || !is_ragged(problem));
}

// No box of TMA may cross a page or a step.
static inline int64_t box_keys(const ts_attention_row *row, const ts_attention_problem *problem) {
  return common_divisor(row->tile_kv, row->widens ? 0 : problem->page);
}

// Of the workspace: a padded cache in 16 bits.
static inline double widened_bytes(const ts_attention_row *row,
                                   const ts_attention_problem *problem) {
  return row->widens ? 2 * (double)(problem->batch * problem->kv_len) * (double)problem->kv_heads *
                           (double)(problem->dim + problem->v_dim)
                     : 0;
}

// Only the device knows which packed tokens no sequence has.
static inline int64_t clearing_blocks(const ts_attention_problem *problem) {
  enum { CLEARED_TOKENS = 8 };
  if (!problem->packed_q || !problem->heads || !(problem->v_dim || problem->has_lse)) return 0;
  return least(divide_up(problem->o.tokens, CLEARED_TOKENS), TS_MOST_CLEARING_BLOCKS);
}

#endif
