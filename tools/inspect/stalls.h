// Where a hot loop is predicted to stall, with as many workgroups on a CU as it holds.
#ifndef INSPECT_STALLS_H
#define INSPECT_STALLS_H

#include "tools/predict/predictor.h"
#include "tools/sim/inspect/inspect.h"

// In cycles of one wave, averaged over the loop's iterations.
typedef struct loop_cycles {
  double issue, stalls[TS_STALL_COUNT];
} loop_cycles;

typedef struct loop_stalls {
  const device_model *card; // NULL if no prediction was tried
  char *error;              // NULL, or why nothing else is set
  char problem[TS_LINE_SIZE];
  loop_cycles *instructions; // one for each of the loop's
  loop_cycles sum;
  double matrix_busy; // as a share of the whole kernel's cycles
} loop_stalls;

// Reconfigures the simulator.
void predict_stalls(loop_stalls *result, kernel_set *files, const device_model *card,
                    const ts_instance *instance, const char *line, const ts_loop *loop);
void loop_stalls_free(loop_stalls *self);

double stalled_cycles(const loop_cycles *cycles);

#endif
