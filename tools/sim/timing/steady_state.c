#include "tools/sim/timing/steady_state.h"

#include <math.h>
#include <stdlib.h>

// Periods of the loop that skipped the most. The others get their share.
enum { ADDED_PERIODS = 4 };
// Of one replay. Beyond it, the beginning of each trace stands for the whole.
enum { MOST_REPLAYED_STEPS = 500000 };

static double work_of(const operation *operations, const trace *path, uint32_t begin,
                      uint32_t end) {
  double work = 0;
  for (uint32_t i = begin; i < end; i++)
    work += work_cycles(&operations[path->steps[i].instruction]);
  return work;
}

static uint32_t added_times(const trace *path, uint32_t index, double share) {
  return repeat_is_innermost(path, index) ? (uint32_t)round(path->repeats[index].times * share) : 0;
}

static void append(trace *to, const trace *from, uint32_t begin, uint32_t end) {
  memcpy(to->steps + to->count, from->steps + begin, (end - begin) * sizeof(step));
  to->count += end - begin;
}

static bool lengthen(steady_state *self, const trace *path, double share, trace *longer) {
  size_t count = path->count;
  for (uint32_t r = 0; r < path->repeat_count; r++)
    count += (size_t)added_times(path, r, share) * (path->repeats[r].end - path->repeats[r].begin);
  if (!(longer->steps = malloc(count * sizeof(step)))) return false;
  uint32_t copied = 0;
  for (uint32_t r = 0; r < path->repeat_count; r++) {
    if (!repeat_is_innermost(path, r)) continue;
    const repeat *part = &path->repeats[r];
    const double work = work_of(self->recorded->operations, path, part->begin, part->end);
    append(longer, path, copied, part->end);
    copied = part->end;
    for (uint32_t time = 0; time < added_times(path, r, share); time++)
      append(longer, path, part->begin, part->end);
    self->added_work += added_times(path, r, share) * work;
    self->inner_work += part->times * work;
  }
  append(longer, path, copied, path->count);
  return true;
}

bool steady_state_prepare(steady_state *self, const sampler *recorded) {
  *self = (steady_state){.recorded = recorded};
  const trace *const traces = recorded->traces, *const end = traces + recorded->group->wave_count;
  double most = ADDED_PERIODS;
  for (const trace *path = traces; path < end; path++)
    for (uint32_t r = 0; r < path->repeat_count; r++)
      if (repeat_is_innermost(path, r)) most = fmax(most, path->repeats[r].times);
  for (const trace *path = traces; path < end; path++) {
    self->recorded_work += work_of(recorded->operations, path, 0, path->count);
    self->whole_work += path->work;
    if (!lengthen(self, path, ADDED_PERIODS / most, &self->longer[path - traces])) return false;
  }
  return true;
}

void steady_state_free(steady_state *self) {
  for (int i = 0; i < MAX_WAVES; i++)
    trace_free(&self->longer[i]);
}

static double replay_one(const steady_state *self, const trace *traces, int workgroups,
                         int64_t latency, stall_counts *stalls) {
  const sampler *recorded = self->recorded;
  return replay(&(replay_request){recorded->operations, traces, recorded->group->wave_count,
                                  workgroups, latency, stalls});
}

// Returns their work, or 0 if the traces are short enough as they are.
static double cut_short(const steady_state *self, int workgroups, trace beginnings[MAX_WAVES]) {
  const sampler *recorded = self->recorded;
  const uint32_t most = MOST_REPLAYED_STEPS / (uint32_t)(workgroups * recorded->group->wave_count);
  double work = 0;
  bool is_cut = false;
  for (int i = 0; i < recorded->group->wave_count; i++) {
    beginnings[i] = recorded->traces[i];
    is_cut |= beginnings[i].count > most;
    if (beginnings[i].count > most) beginnings[i].count = most;
  }
  for (int i = 0; is_cut && i < recorded->group->wave_count; i++)
    work += work_of(recorded->operations, &beginnings[i], 0, beginnings[i].count);
  return work;
}

double steady_cycles(const steady_state *self, int workgroups, int64_t latency) {
  trace beginnings[MAX_WAVES];
  const double work = cut_short(self, workgroups, beginnings);
  if (work > 0)
    return replay_one(self, beginnings, workgroups, latency, NULL) * self->whole_work / work;
  double cycles = replay_one(self, self->recorded->traces, workgroups, latency, NULL);
  if (self->added_work > 0) {
    const double added = replay_one(self, self->longer, workgroups, latency, NULL) - cycles;
    cycles += fmax(added, 0) * self->inner_work / self->added_work;
  }
  // What outer loops skipped goes at the average rate.
  return cycles * self->whole_work / (self->recorded_work + self->inner_work);
}

bool steady_stalls(const steady_state *self, int workgroups, int64_t latency,
                   ts_timed_instruction *instructions) {
  const size_t count = (size_t)self->recorded->launch->program->count;
  stall_counts *shorter = calloc(2 * count, sizeof *shorter);
  if (!shorter) return false;
  stall_counts *longer = shorter + count;
  replay_one(self, self->recorded->traces, workgroups, latency, shorter);
  if (self->added_work > 0) replay_one(self, self->longer, workgroups, latency, longer);
  for (size_t i = 0; i < count; i++) {
    const double added = longer[i].executions - shorter[i].executions;
    for (ts_stall cause = 0; shorter[i].executions > 0 && cause < TS_STALL_COUNT; cause++)
      instructions[i].stalls[cause] =
          (float)(added > 0 ? fmax(longer[i].cycles[cause] - shorter[i].cycles[cause], 0) / added
                            : shorter[i].cycles[cause] / shorter[i].executions);
  }
  free(shorter);
  return true;
}
