// A sample of AITER's best times, as a CSV file.
#ifndef AITER_SAMPLE_FILE_H
#define AITER_SAMPLE_FILE_H

#include "gen/problem/problem.h"
#include "tools/aiter/checkout/table.h"
#include "tools/predict/device_model.h"

typedef struct sample_line {
  const device_model *card;
  const char *group, *problem;
  double us;
  const char *source;  // the file in AITER
  const char *winner;  // the kind of its fastest kernel; empty if the sample does not say
  double predicted_us; // of that kernel, or 0
} sample_line;

typedef struct sample {
  table file; // which owns the texts
  sample_line *lines;
  problem_list problems; // each line's, whose origin is its place in the file
  size_t count;
} sample;

// Needs only arch, compute_units, group, problem and us. Free the sample even on failure.
bool sample_read(sample *into, const char *path, failure *why);
void sample_free(sample *from);

void print_sample_heading(void);
void print_sample_line(const sample_line *line);

#endif
