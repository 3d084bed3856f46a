#include "attention_work.h"

enum { MOST_SPLITS = 1024, MOST_SCHEDULED_SEQUENCES = 8192 };
// Fewer are not worth a split's start and its share of the last launch.
enum { LEAST_KEYS = 256 };
// A call's time at its longest lengths, from which it gets a schedule: where the counts of packed
// tokens show that lengths differ, and where they may all be equal.
static const double WORTH_SCHEDULING_US = 40, WORTH_THE_CHANCE_US = 250;
// To start, read its lengths, and find that it has no rows.
static const double IDLE_BLOCK_US = 1.5;

static int64_t most_steps(const ts_attention_row *row, const ts_attention_problem *problem) {
  return divide_up(keys_seen(problem, problem->q_len), row->tile_kv);
}

double ts_attention_tiles(const ts_attention_row *row, const ts_attention_problem *problem,
                          bool scheduled) {
  const double all_longest = (double)tiles_of_pair(row, problem) * (double)problem->batch;
  if (!scheduled) return all_longest;
  // Each sequence's last tile has at least one row.
  const int64_t rows = query_tokens(problem) * group_of(problem);
  const int64_t most = (rows + problem->batch * (row->tile_q - 1)) / row->tile_q;
  return smaller(all_longest, (double)most);
}

double ts_attention_idle_us(const ts_instance *instance, const ts_attention_problem *problem,
                            const ts_machine *machine) {
  const ts_attention_row *row = &instance->row.attention;
  const double idle =
      ts_attention_tiles(row, problem, false) - ts_attention_tiles(row, problem, true);
  return IDLE_BLOCK_US * idle * (double)problem->kv_heads /
         (double)(machine->compute_units * instance->blocks_per_cu);
}

static bool is_short_of(int64_t tokens, int64_t most) {
  return tokens < most - most / 8;
}

bool ts_attention_schedules(const ts_instance *instance, const ts_attention_problem *problem,
                            const ts_machine *machine) {
  const ts_attention_row *row = &instance->row.attention;
  if (instance->general || problem->empty || !is_ragged(problem) || problem->split_kv == 1 ||
      problem->batch > MOST_SCHEDULED_SEQUENCES || !query_tokens(problem))
    return false;
  const double steps = ts_attention_tiles(row, problem, true) * (double)most_steps(row, problem);
  if (steps > INT32_MAX) return false; // the kernel counts them in 32 bits
  const double bytes =
      (double)(problem->batch * keys_seen(problem, problem->q_len)) * (double)key_bytes(problem);
  const double loop_us =
      steps * row->step_cycles / (double)(machine->compute_units * machine->target->megahertz);
  const double us =
      larger(loop_us, bytes / (machine->memory_gbps * 1e3)) * (double)problem->kv_heads;
  const bool differ =
      is_short_of(query_tokens(problem), problem->batch * problem->q_len) ||
      (problem->packed_kv && is_short_of(problem->k.tokens, problem->batch * problem->kv_len));
  return problem->split_kv || us >= (differ ? WORTH_SCHEDULING_US : WORTH_THE_CHANCE_US) ||
         ts_attention_idle_us(instance, problem, machine) > schedule_us(machine);
}

int64_t ts_attention_most_splits(const ts_attention_row *row, const ts_attention_problem *problem,
                                 bool scheduled) {
  const double tokens =
      scheduled ? (double)query_tokens(problem) : (double)(problem->batch * problem->q_len);
  const double finishing_threads = tokens * (double)problem->heads * (double)runs_in_row(problem);
  if (problem->invariant || finishing_threads > (double)(TS_MOST_TILES * TS_FINISH_THREADS))
    return 1;
  // A schedule may take a third more, beside an entry for each tile.
  const double tiles =
      ts_attention_tiles(row, problem, scheduled) * (double)problem->kv_heads * (scheduled ? 3 : 1);
  const int64_t room = least((int64_t)((double)TS_MOST_TILES / tiles),
                             TS_ATTENTION_MAX_SIZE / (query_tokens(problem) + 1));
  const int64_t most = least(least(most_steps(row, problem), MOST_SPLITS), room);
  return most > 1 ? most : 1;
}

// The kernel rounds a sequence's steps over a share to the nearest, so one that it splits has at
// least one and a half shares, and gets at most a third more splits than shares.
static void make_room(ts_attention_work *work, const ts_attention_row *row,
                      const ts_attention_problem *problem) {
  const int64_t split_entries = work->wanted_entries + work->wanted_entries / 3;
  work->entries += split_entries;
  work->part_tokens =
      least(least(split_entries * problem->q_len, split_entries * row->tile_q / group_of(problem)),
            work->splits * query_tokens(problem));
  work->finished_tokens = least(work->part_tokens / 2, query_tokens(problem));
}

static ts_attention_work with_bytes(ts_attention_work work, const ts_attention_problem *problem) {
  const double token_bytes =
      (double)(problem->heads * (split_row_bytes(problem) + TS_SPLIT_LSE_BYTES));
  // An even count leaves the schedule aligned.
  work.part_bytes =
      token_bytes * (double)(work.part_tokens + (work.scheduled && work.part_tokens % 2));
  work.bytes =
      work.part_bytes +
      (work.scheduled ? (double)(work.entries + work.finished_tokens + 1) * sizeof(ts_sequence)
                      : 0);
  return work;
}

ts_attention_work ts_attention_work_of(const ts_instance *instance,
                                       const ts_attention_problem *problem,
                                       const ts_machine *machine, bool scheduled,
                                       int64_t likely_tiles, int64_t splits) {
  const ts_attention_row *row = &instance->row.attention;
  const int64_t tiles = (int64_t)ts_attention_tiles(row, problem, scheduled);
  const ts_attention_work whole = {scheduled, 1, tiles, .wanted_entries = 1, .least_steps = 1};
  ts_attention_work work = whole;
  if (!scheduled) {
    if (splits == 1) return whole;
    work.splits = splits, work.entries *= splits;
    work.part_tokens = splits * query_tokens(problem);
    work.finished_tokens = problem->batch * problem->q_len;
    return with_bytes(work, problem);
  }
  // Each place for a block should get an entry, and none need be under half of a place's share.
  const int64_t places = machine->compute_units * instance->blocks_per_cu;
  const int64_t ample = divide_up(2 * places, problem->kv_heads);
  // Nor can one prompt outweigh the others, when the longest has as many queries as keys.
  const bool are_prompts = problem->kv_len <= problem->q_len && splits == 1;
  work.splits = problem->split_kv ? splits
                : are_prompts     ? 1
                                  : ts_attention_most_splits(row, problem, true);
  work.wanted_entries = splits > 1
                            ? likely_tiles * splits
                            : least(greatest(likely_tiles, places / problem->kv_heads), ample);
  if (!problem->split_kv && work.splits > 1)
    work.least_steps =
        least(divide_up(LEAST_KEYS, row->tile_kv), divide_up(most_steps(row, problem), splits));
  make_room(&work, row, problem);
  work = with_bytes(work, problem);
  const bool splits_any =
      work.splits > 1 && work.finished_tokens && (splits > 1 || work.bytes <= TS_MOST_SPLIT_BYTES);
  return splits_any ? work : with_bytes(whole, problem);
}
