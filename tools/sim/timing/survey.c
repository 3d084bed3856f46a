#include "tools/sim/timing/survey.h"

#include <math.h>
#include <stdlib.h>

#include "tools/sim/isa/bits.h"

enum { FIRST_PROBES = 12, MOST_NEIGHBOURS = 48, MOST_DEALT = 1 << 14 };
// Over all probes, so that long paths get fewer.
enum { STEP_BUDGET = 2000000 };
static const double ALIKE = 0.97;

typedef struct surveyor {
  survey *result;
  sampler *runner;
  sample_depth depth;
  uint64_t longest;
} surveyor;

static bool probe(surveyor *self, uint64_t index, double *work) {
  if (!sampler_run(self->runner, index, self->depth)) return false;
  *work = self->runner->traces[0].work;
  if (*work * ALIKE > self->result->most_work) {
    self->result->most_work = *work;
    self->longest = index;
  }
  return true;
}

// The place in each run of the grid varies, so that no period of the grid goes unseen.
static bool probe_grid(surveyor *self, int count, bool *is_even) {
  survey *result = self->result;
  result->count = (int)LESSER((uint64_t)count, result->grid);
  double least = INFINITY;
  for (int i = 0; i < result->count; i++) {
    const double place = result->grid == (uint64_t)result->count ? 0 : fmod(i * 0.618034, 1);
    const double index = (i + place) * (double)result->grid / result->count;
    if (!probe(self, (uint64_t)index, &result->work[i])) return false;
    least = fmin(least, result->work[i]);
  }
  *is_even = least >= ALIKE * result->most_work;
  return true;
}

static int count_distinct(const stream *streams, size_t stride, int count, bool by_first) {
  int distinct = 0;
  for (int i = 0; i < count; i++) {
    const stream *own = &streams[i * stride], *earlier = streams;
    while (by_first ? earlier->first != own->first : earlier->last != own->last)
      earlier += stride;
    distinct += own->first && earlier == own;
  }
  return distinct;
}

// Two workgroups share a load if it begins at the same address in both, or ends there.
static void find_sharing(const stream *streams, size_t instructions, int count, double *unshared) {
  for (size_t i = 0; i < instructions; i++) {
    int loading = 0;
    for (int neighbour = 0; neighbour < count; neighbour++)
      loading += streams[neighbour * instructions + i].first != 0;
    if (!loading) continue;
    const int beginnings = count_distinct(streams + i, instructions, count, true);
    const int ends = count_distinct(streams + i, instructions, count, false);
    unshared[i] = (double)LESSER(beginnings, ends) / loading;
  }
}

// Consecutive workgroups are dealt out among the XCDs.
static bool probe_neighbours(surveyor *self, const ts_timing_options *device, int most) {
  const uint64_t xcds = (uint64_t)device->xcds;
  const int count = (int)LESSER((uint64_t)most, (self->result->grid + xcds - 1) / xcds);
  const size_t instructions = (size_t)self->runner->launch->program->count;
  stream *streams = calloc((size_t)count * instructions, sizeof *streams);
  self->result->unshared = calloc(instructions, sizeof *self->result->unshared);
  bool ok = streams && self->result->unshared;
  if (!ok) sim_out_of_memory(&self->runner->group->fault);
  for (int i = 0; ok && i < count; i++) {
    double work;
    ok = probe(self, (uint64_t)i * xcds, &work);
    memcpy(streams + i * instructions, self->runner->streams, instructions * sizeof *streams);
  }
  if (ok) find_sharing(streams, instructions, count, self->result->unshared);
  free(streams);
  return ok;
}

bool survey_launch(survey *result, sampler *runner, const ts_timing_options *device, int resident) {
  const uint32_t *grid = runner->launch->grid;
  *result = (survey){.grid = (uint64_t)grid[0] * grid[1] * grid[2]};
  surveyor self = {result, runner, SAMPLE_FIRST_WAVE, 0};
  // One wave will do, unless its path depends on what the others leave in LDS.
  const double alone = sampler_run(runner, 0, SAMPLE_FIRST_WAVE) ? runner->traces[0].work : -1;
  if (!sampler_run(runner, 0, SAMPLE_ALL_WAVES)) return false;
  if (alone != runner->traces[0].work) self.depth = SAMPLE_ALL_WAVES;
  const uint32_t waves = self.depth == SAMPLE_ALL_WAVES ? (uint32_t)runner->group->wave_count : 1;
  const int affordable = (int)GREATER(STEP_BUDGET / 2 / waves / runner->traces[0].count, 4);
  const int neighbours = LESSER(device->compute_units / device->xcds * resident, MOST_NEIGHBOURS);
  bool is_even;
  return probe_neighbours(&self, device, LESSER(GREATER(neighbours, 1), affordable)) &&
         probe_grid(&self, LESSER(FIRST_PROBES, affordable), &is_even) &&
         (is_even || probe_grid(&self, LESSER(MOST_PROBES, affordable), &is_even)) &&
         sampler_run(runner, self.longest, SAMPLE_COSTS);
}

void survey_free(survey *result) {
  free(result->unshared);
}

static double share_of(const survey *result, uint64_t probed) {
  const double share = result->work[probed] / result->most_work;
  return share >= ALIKE ? 1 : share;
}

double survey_total(const survey *result) {
  double sum = 0;
  for (int i = 0; i < result->count; i++)
    sum += share_of(result, (uint64_t)i);
  return sum * (double)result->grid / result->count;
}

// Each workgroup in turn goes to the CU that has the least.
double survey_busiest(const survey *result, int32_t compute_units) {
  const double total = survey_total(result), mean = total / compute_units;
  if (total == (double)result->grid) return ceil(mean);
  double *loads = result->grid <= MOST_DEALT ? calloc((size_t)compute_units, sizeof *loads) : NULL;
  if (!loads) return fmax(mean + 0.5, 1);
  double busiest = 1;
  for (uint64_t index = 0; index < result->grid; index++) {
    double *least = loads;
    for (double *load = loads; load < loads + compute_units; load++)
      least = *load < *least ? load : least;
    *least += share_of(result, index * (uint64_t)result->count / result->grid);
    busiest = fmax(busiest, *least);
  }
  free(loads);
  return busiest;
}
