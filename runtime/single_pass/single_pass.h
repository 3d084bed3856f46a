// The operator of a description that has only sizes, types, choices and tensors: its checks, its
// cost and its launches all follow from its schema.
#ifndef TS_SINGLE_PASS_H
#define TS_SINGLE_PASS_H

#include "pass_problem.h"
#include "request.h"

// The part of the check that needs no strides. Tensors get their sizes and types. Without a
// target, fp8 stays as it is.
ts_status ts_pass_shape(const ts_schema *schema, const ts_target *target, void *args,
                        ts_pass_problem *problem);
// Where a line has the key that is a tensor's name after `prefix`; NULL if it has none.
int64_t *ts_pass_key(const ts_schema *schema, void *line, const char *prefix, const char *name);
bool ts_pass_has_whole_vectors(const ts_pass_problem *problem, int32_t vector);
// Of a launch that moves so many bytes, in blocks of which each takes at least `cycles`.
double ts_pass_us(const ts_instance *instance, const ts_machine *machine, double bytes,
                  bool has_vectors, int64_t blocks, double cycles);

ts_check_fn ts_pass_check;
ts_check_launch_fn ts_pass_check_launch;
ts_wanted_row_fn ts_pass_wanted_row;
ts_tuning_facts_fn ts_pass_tuning_facts;
ts_refusal_fn ts_pass_refusal;
ts_cost_fn ts_pass_cost;
ts_steps_fn ts_pass_steps;
ts_to_line_fn ts_pass_to_line;

// All of a ts_operator but its schema.
#define TS_SINGLE_PASS                                                                             \
  .problem_size = sizeof(ts_pass_problem), .check = ts_pass_check,                                 \
  .check_launch = ts_pass_check_launch, .wanted_row = ts_pass_wanted_row,                          \
  .tuning_facts = ts_pass_tuning_facts, .refusal = ts_pass_refusal, .cost = ts_pass_cost,          \
  .steps = ts_pass_steps, .to_line = ts_pass_to_line

#endif
