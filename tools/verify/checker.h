// What an operator gives `verify`.
#ifndef VERIFY_CHECKER_H
#define VERIFY_CHECKER_H

#include "tools/verify/check.h"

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

typedef struct checker {
  const char *op;
  demand (*measure)(const problem *item);
  // Runs the selected instance and judges it; `what` names the run in a message.
  bool (*run)(device *dev, const problem *item, const ts_selection *selection, const char *what,
              double *bound_used, failure *why);
  bool (*edge_shapes)(device *dev, const ts_instance *instance, shape_list *shapes, failure *why);
  bool (*random_shape)(device *dev, const ts_instance *instance, uint64_t seed, shape_list *shapes,
                       failure *why);
} checker;

demand gemm_measure(const problem *item);
bool gemm_run(device *dev, const problem *item, const ts_selection *selection, const char *what,
              double *bound_used, failure *why);
bool gemm_edge_shapes(device *dev, const ts_instance *instance, shape_list *shapes, failure *why);
bool gemm_random_shape(device *dev, const ts_instance *instance, uint64_t seed, shape_list *shapes,
                       failure *why);

demand attention_measure(const problem *item);
bool attention_run(device *dev, const problem *item, const ts_selection *selection,
                   const char *what, double *bound_used, failure *why);
bool attention_edge_shapes(device *dev, const ts_instance *instance, shape_list *shapes,
                           failure *why);
bool attention_random_shape(device *dev, const ts_instance *instance, uint64_t seed,
                            shape_list *shapes, failure *why);

#endif
