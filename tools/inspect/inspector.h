// Inspects the instances of a set: loads the library, and runs each once for its memory costs.
#ifndef INSPECT_INSPECTOR_H
#define INSPECT_INSPECTOR_H

#include "tools/sim/inspect/inspect.h"
#include "tools/verify/check.h"

// For one architecture at a time: the simulator is one device.
typedef struct inspector {
  kernel_set *files;
  device *dev; // NULL if nothing is run
  ts_inspect_fn *inspect;
  ts_inspection_free_fn *free_inspection;
} inspector;

typedef struct instance_report {
  const ts_instance *instance;
  ts_inspection found;
  char problem[TS_LINE_SIZE]; // that was simulated, or empty
} instance_report;

// `simulate` is ignored for an architecture that is not AMD's.
bool inspector_open(inspector *tool, kernel_set *files, const ts_target *target, bool simulate,
                    failure *why);
void inspector_close(inspector *tool);

// `instance` is a row of the set's registry. A NULL `line` simulates one whole tile. It fails if
// the run does, since the costs of a wrong kernel mean nothing.
bool inspect_instance(inspector *tool, const ts_instance *instance, const char *line,
                      uint32_t loop_rank, instance_report *report, failure *why);
void instance_report_free(const inspector *tool, instance_report *report);

#endif
