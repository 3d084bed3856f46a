// What an operator gives `verify`, `sweep`, `inspect` and `tune`.
#ifndef HARNESS_OPERATOR_TOOLS_H
#define HARNESS_OPERATOR_TOOLS_H

#include "gen/problem/problem.h"
#include "tools/harness/device.h"

// Problems made for one instance, all of which it serves.
typedef struct shape_list {
  problem_list problems;
  int refused; // shapes that it turned down however they were aligned
} shape_list;

// Roughly what checking a problem takes.
typedef struct demand {
  double multiply_adds; // counting a thin matrix as a whole small tile
  double host_bytes;    // without the workspace
} demand;

struct workload;

typedef demand measure_fn(const problem *item);
// Runs the selected instance and judges it; `what` names the run in a message.
typedef bool run_fn(device *dev, const problem *item, const ts_selection *selection,
                    const char *what, double *bound_used, failure *why);
typedef bool edge_shapes_fn(device *dev, const ts_instance *instance, shape_list *shapes,
                            failure *why);
typedef bool random_shape_fn(device *dev, const ts_instance *instance, uint64_t seed,
                             shape_list *shapes, failure *why);
// Appends a problem of whole tiles and at least `steps` turns of the main loop, densely laid out:
// edges would hide what the hot loop does.
typedef void whole_tile_fn(buffer *line, const ts_set *set, const ts_instance *instance, int steps);
// Lists the tensors of `load->item`. Returns NULL, or why there is nothing to measure.
typedef const char *workload_fn(struct workload *load, const ts_target *target);

// Where the tables of a problem take too long to make, appends the line of a smaller one. Returns
// how many of those it stands for, or 1.
typedef double shorten_fn(const problem *item, buffer *line);

typedef struct operator_tools {
  measure_fn *measure;
  run_fn *run;
  edge_shapes_fn *edge_shapes;
  random_shape_fn *random_shape;
  whole_tile_fn *whole_tile;
  workload_fn *workload;
  shorten_fn *shorten; // may be NULL
} operator_tools;

// In tools/ops/NAME/. Operators may share their functions.
#define DECLARE_TOOLS(name)                                                                        \
  extern const operator_tools name##_tools;                                                        \
  measure_fn name##_measure;                                                                       \
  run_fn name##_run;                                                                               \
  edge_shapes_fn name##_edge_shapes;                                                               \
  random_shape_fn name##_random_shape;                                                             \
  whole_tile_fn name##_whole_tile;                                                                 \
  workload_fn name##_workload;
TS_EACH_CODED_OPERATOR(DECLARE_TOOLS)
DECLARE_TOOLS(single_pass)
shorten_fn moe_shorten;

// The members that every operator has, from the functions with this prefix.
#define TOOLS_OF(name)                                                                             \
  .measure = name##_measure, .run = name##_run, .edge_shapes = name##_edge_shapes,                 \
  .random_shape = name##_random_shape, .whole_tile = name##_whole_tile,                            \
  .workload = name##_workload

#endif
