// One trial of any operator that makes a single pass: its operands on poisoned memory, and its
// runs.
#ifndef SINGLE_PASS_TRIAL_H
#define SINGLE_PASS_TRIAL_H

#include "tools/harness/operand.h"
#include "tools/harness/operator_tools.h"

// Ordinary values reach up to PASS_MAGNITUDE.
enum { PASS_RUNS = 2, PASS_OPERANDS = 16, PASS_MAGNITUDE = 4 };

typedef struct pass_trial {
  const void *plan; // the operator's own
  device *dev;
  const char *instance, *what;
  operand operands[PASS_OPERANDS];         // without a name if absent
  void *results[PASS_RUNS][PASS_OPERANDS]; // packed, of those that are written
} pass_trial;

// `trial` is the pass_trial.
typedef ts_status pass_enqueue_fn(ts_context *context, const void *trial);

// Gives an operand its memory, and room for its results.
bool pass_place(pass_trial *x, int slot, failure *why);
bool pass_draw(operand *item, uint64_t seed, failure *why);
// Makes each of nine rows hard in another way: huge, subnormal, constant, with a NaN and so on.
void pass_harden(const operand *item, uint64_t seed);

bool pass_run(pass_trial *x, pass_enqueue_fn *enqueue, failure *why);
// Runs again on other poison, and fails unless the bits are the same.
bool pass_repeats(pass_trial *x, pass_enqueue_fn *enqueue, failure *why);
void pass_trial_end(pass_trial *x);

// Lists a line if the instance serves it, and frees it.
bool pass_add_shape(device *dev, const ts_instance *instance, buffer *line, shape_list *shapes,
                    failure *why);

#endif
