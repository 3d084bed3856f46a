// The best time that AITER publishes for each problem on a full MI300X or MI355X, whatever kind of
// kernel had it.
#ifndef AITER_BEST_TIMES_H
#define AITER_BEST_TIMES_H

#include "gen/base/intern.h"
#include "tools/aiter/calibration/timed_rows.h"
#include "tools/aiter/comparison/sample_file.h"

enum { BAND_COUNT = 3 }; // few, some and many tokens

typedef struct best_time {
  sample_line line; // without a prediction, and with the problem's canonical line
  int64_t tokens;
  int band;
  timed_row launch; // has `code` only if one assembly kernel does all the work
} best_time;

typedef struct best_times {
  best_time *items; // by card, group and problem
  size_t count, capacity;
  kernel_list kernels;
  pool *texts;
} best_times;

// Leaves out a time that its table gives several problems, and one that is faster than reading the
// weights. Free the times even on failure.
bool read_best_times(const char *checkout, best_times *times, failure *why);
void best_times_free(best_times *times);

// 0 within one group on one card.
int by_group(const sample_line *a, const sample_line *b);

#endif
