// A set opened on one device.
#ifndef TS_CONTEXT_H
#define TS_CONTEXT_H

#include <pthread.h>

#include "cache.h"
#include "driver.h"
#include "index.h"
#include "problem_log.h"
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
} ts_selector;

struct ts_context {
  const ts_set *set;
  ts_machine machine;
  ts_device *device;             // NULL if the context only selects
  const ts_operator **operators; // ends with NULL
  ts_selector *selectors;        // one for each of those
  ts_loaded *loaded;             // one for each instance of the set
  pthread_mutex_t loading;
  int64_t trial_split; // the tuner's: suggested to the cost of a forced instance
  _Atomic(ts_problem_log *) log, latest_log; // `log` is NULL while logging is off
};

ts_status ts_check_context(const ts_context *context);
// Makes the context's device current until the driver's `leave`.
ts_status ts_enter_device(ts_context *context, ts_visit *visit);

// NULL unless the library or the set has the operator.
ts_selector *ts_selector_for(const ts_context *context, const ts_operator *op);

#endif
