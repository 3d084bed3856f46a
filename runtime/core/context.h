// A set opened on one device, and the operator-agnostic way from a checked problem to launches.
#ifndef TS_CONTEXT_H
#define TS_CONTEXT_H

#include <pthread.h>

#include "cache.h"
#include "driver.h"
#include "index.h"
#include "overlap.h"
#include "tuning.h"

// A kernel is published last, so a thread that sees one needs no lock.
typedef struct ts_loaded {
  void *module;
  _Atomic(void *) kernels[TS_ENTRY_COUNT];
} ts_loaded;

typedef struct ts_selector {
  const ts_operator *op;
  ts_index *index;
  ts_tuning *tuning;
  ts_cache *cache;
  size_t problem_size;
} ts_selector;

typedef struct ts_problem_log ts_problem_log;

struct ts_context {
  const ts_set *set;
  ts_machine machine;
  ts_device *device; // NULL if the context only selects
  ts_selector selectors[TS_OPERATOR_COUNT];
  ts_loaded *loaded; // one for each instance of the set
  pthread_mutex_t loading;
  int64_t trial_split; // the tuner's: suggested to the cost of a forced instance
  _Atomic(ts_problem_log *) log, latest_log; // `log` is NULL while logging is off
};

// One call of an operator, after its arguments have been checked.
typedef struct ts_request {
  ts_operator_id op;
  const void *problem, *call; // as in ts_operator
  const char *forced;         // an instance's name, or NULL
  void *workspace;
  size_t workspace_size;
} ts_request;

ts_status ts_check_context(const ts_context *context);
// Makes the context's device current until the driver's `leave`.
ts_status ts_enter_device(ts_context *context, ts_visit *visit);

ts_status ts_request_select(ts_context *context, const ts_request *request,
                            ts_selection *selection);
ts_status ts_request_prepare(ts_context *context, const ts_request *request,
                             size_t *workspace_size);
// Adds the workspace to `tensors`, and refuses a call whose outputs overlap any of them.
ts_status ts_request_launch(ts_context *context, const ts_request *request, ts_footprint *tensors,
                            void *stream);

#endif
