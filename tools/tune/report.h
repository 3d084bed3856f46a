// What `tune` prints: a line for each problem, or with --json one for each measurement.
#ifndef TUNE_REPORT_H
#define TUNE_REPORT_H

#include "tools/tune/measure.h"

typedef struct tuning_report {
  bool json;
  const char *table, *device;
  const device_model *card;                             // NULL unless the times are predicted
  size_t measured;                                      // of the known problems, if they are
  size_t tuned, improved, known, skipped, failed, left; // problems
  size_t wrong;                                         // pairs of problem and instance
  // Of the best speed, over the problems where the cost model's choice was right.
  double share_sum;
  size_t share_count;
} tuning_report;

void report_measurement(tuning_report *report, const problem *item, const measurement *result);
void report_summary(const tuning_report *report, double seconds);

#endif
