#include "tools/tune/timing.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "runtime/dispatch/context.h"

enum { FEWEST_ROUNDS = 3, USUAL_ROUNDS = 5, MOST_REPEATS = 10 };
enum { FILL_UNIT = 1 << 20 };
// Events resolve about a microsecond, so short calls are repeated until they take this long.
static const double SAMPLE_US = 150;
// Rounds beyond the usual ones are only added within this time.
static const double SPARE_SECONDS = 0.04;
// To enqueue a call: before that has been measured, and the most that is believed.
static const double FIRST_HOST_US = 30, MOST_HOST_US = 200;

typedef struct race {
  candidates *field;
  const workload *load;
  gpu *device;
  int repeats;
  unsigned turn;
} race;

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static bool is_running(const candidate *entry) {
  return !entry->wrong && !entry->dropped;
}

static bool launch(race *r, const candidate *entry, int calls, failure *why) {
  for (int i = 0; i < calls; ++i)
    if (!runtime_succeeded(workload_launch(r->load, gpu_context(r->device), entry->instance->name,
                                           entry->selection.split_k, r->turn++),
                           why))
      return false;
  return true;
}

// Also empties the caches, if taking turns does not.
static bool keep_busy(race *r, double us, failure *why) {
  const double bytes_per_us = 1e3 * gpu_context(r->device)->machine.memory_gbps;
  const int64_t cold = gpu_cold_bytes(r->device);
  const double wanted = fmax(us * bytes_per_us, r->load->fits_cache ? (double)cold : 0);
  char *ballast;
  if (!gpu_device_block(r->device, BALLAST_BLOCK, (size_t)cold, &ballast, why)) return false;
  for (int64_t bytes = (int64_t)(wanted / FILL_UNIT) * FILL_UNIT; bytes > 0; bytes -= cold)
    if (!gpu_fill(r->device, ballast, 0, (size_t)(bytes < cold ? bytes : cold), why)) return false;
  return true;
}

// The device must never wait for the host between the marks. Where the host is the slower, a fill
// gives it a head start; untimed calls then push the fill's dirty lines out of the cache.
static bool enqueue_sample(race *r, candidate *entry, size_t mark, failure *why) {
  const int untimed = r->repeats > 1 ? (r->repeats + 1) / 2 : mark == 0;
  const int calls = untimed + r->repeats;
  const double call_us = entry->sample_count ? entry->us : entry->selection.estimated_us / 2;
  const double head_start = (calls + 1) * 2 * entry->host_us - (calls - 1) * call_us;
  if (!keep_busy(r, call_us < 4 * entry->host_us ? head_start : 0, why)) return false;
  const double start = seconds_now();
  if (!launch(r, entry, untimed, why) || !gpu_mark(r->device, mark, why) ||
      !launch(r, entry, r->repeats, why) || !gpu_mark(r->device, mark + 1, why))
    return false;
  // The least so far: the host may have been interrupted, or have waited for room in the queue.
  entry->host_us = fmin(1e6 * (seconds_now() - start) / (calls + 1),
                        entry->sample_count ? entry->host_us : MOST_HOST_US);
  return true;
}

static void add_sample(candidate *entry, double us) {
  int at = entry->sample_count++;
  for (; at && entry->samples[at - 1] > us; --at)
    entry->samples[at] = entry->samples[at - 1];
  entry->samples[at] = us;
  const int count = entry->sample_count;
  entry->us = (entry->samples[(count - 1) / 2] + entry->samples[count / 2]) / 2;
}

// The order reverses every round, so that none always inherits the same clocks and heat.
static candidate *in_order(const race *r, int round, size_t place) {
  return &r->field->items[round % 2 ? r->field->count - 1 - place : place];
}

static bool run_round(race *r, int round, failure *why) {
  size_t mark = 0;
  for (size_t place = 0; place < r->field->count; ++place) {
    candidate *entry = in_order(r, round, place);
    if (!is_running(entry)) continue;
    if (!enqueue_sample(r, entry, mark, why)) return false;
    mark += 2;
  }
  mark = 0;
  for (size_t place = 0; place < r->field->count; ++place) {
    candidate *entry = in_order(r, round, place);
    if (!is_running(entry)) continue;
    double us;
    if (!gpu_us_between(r->device, mark, mark + 1, &us, why)) return false;
    add_sample(entry, us / r->repeats);
    mark += 2;
  }
  return true;
}

// Noise only ever adds time, so a candidate is judged by its best sample against the best median.
// The cost model's choice stays: the row states its time.
static void drop_laggards(candidates *field, double margin) {
  double best = INFINITY;
  for (size_t i = 0; i < field->count; ++i)
    if (is_running(&field->items[i])) best = fmin(best, field->items[i].us);
  for (size_t i = 1; i < field->count; ++i)
    if (is_running(&field->items[i]))
      field->items[i].dropped = field->items[i].samples[0] > margin * best;
}

bool time_candidates(candidates *field, const workload *load, gpu *device, double hurry_at,
                     failure *why) {
  const double repeats = ceil(SAMPLE_US / fmax(field->items[0].selection.estimated_us, 1));
  race r = {field, load, device, (int)fmin(repeats, MOST_REPEATS), 1};
  for (size_t i = 0; i < field->count; ++i)
    field->items[i].host_us = FIRST_HOST_US;
  const double start = seconds_now();
  for (int round = 0; round < MOST_ROUNDS; ++round) {
    const double now = seconds_now();
    if ((round >= FEWEST_ROUNDS && now > hurry_at) ||
        (round >= USUAL_ROUNDS && now > start + SPARE_SECONDS))
      break;
    if (!run_round(&r, round, why)) return false;
    if (round) drop_laggards(field, round < USUAL_ROUNDS - 1 ? 1.15 : 1.05);
  }
  return true;
}
