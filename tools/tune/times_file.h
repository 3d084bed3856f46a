// The file of `tune --report`: each candidate's measured time beside its predicted one, as CSV.
#ifndef TUNE_TIMES_FILE_H
#define TUNE_TIMES_FILE_H

#include "tools/tune/measure.h"

// Starts zeroed.
typedef struct times_file {
  const char *path, *device;
  predictor model;
  size_t count, near_count; // this run's predicted rows; those within a fifth of the measurement
  double log_sum;           // of their measured over predicted times
} times_file;

// Refuses the tuning table, and any other file that is not such a report.
bool check_times_path(const char *path, const char *table, failure *why);

// Fails for a GPU that the model is not calibrated for. Close the file even then.
bool times_file_open(times_file *file, const char *path, const device *measured, failure *why);
void times_file_close(times_file *file);

bool times_file_append(times_file *file, const problem *item, const measurement *result,
                       failure *why);
void times_file_summarise(const times_file *file);

#endif
