// Inspects the instances of a set: loads the library, and runs each once for its memory costs.
#ifndef INSPECT_INSPECTOR_H
#define INSPECT_INSPECTOR_H

#include "tools/inspect/stalls.h"
#include "tools/verify/check.h"

// For one architecture at a time: the simulator is one device.
typedef struct inspector {
  kernel_set *files;
  device *dev;              // NULL if nothing is run
  const device_model *card; // NULL if nothing is predicted
  ts_sim_configure_fn *configure;
  ts_inspect_fn *inspect;
  ts_inspection_free_fn *free_inspection;
} inspector;

typedef struct instance_report {
  const ts_instance *instance;
  ts_inspection found;
  char problem[TS_LINE_SIZE]; // that was simulated, or empty
  loop_stalls predicted;
} instance_report;

// What it does besides reading the code. Each is left out on a target that does not allow it.
typedef struct inspector_runs {
  bool simulate; // for the memory costs
  bool predict;  // the hot loop's stalls, on the architecture's largest card
} inspector_runs;

bool inspector_open(inspector *tool, kernel_set *files, const ts_target *target,
                    inspector_runs runs, failure *why);
void inspector_close(inspector *tool);

// `instance` is a row of the set's registry. A NULL `line` simulates one whole tile. It fails if
// the run does, since the costs of a wrong kernel mean nothing. A prediction that fails only says
// so in the report.
bool inspect_instance(inspector *tool, const ts_instance *instance, const char *line,
                      uint32_t loop_rank, instance_report *report, failure *why);
void instance_report_free(const inspector *tool, instance_report *report);

#endif
