// Shortens a wave's loops without knowing what they compute.
//
// Once two periods of a loop have taken the same path, the registers that grew by the same amount
// in both are advanced by as many periods as leave every comparison's outcome as it is.
#ifndef TIMING_LOOP_SKIP_H
#define TIMING_LOOP_SKIP_H

#include "tools/sim/timing/operations.h"
#include "tools/sim/timing/trace.h"

typedef struct loop_skipper loop_skipper;

// NULL when out of memory.
loop_skipper *loop_skipper_create(void);
void loop_skipper_destroy(loop_skipper *skipper);
void loop_skipper_reset(loop_skipper *skipper);

// Call these before an integer comparison, and after a branch has gone back.
void note_comparison(loop_skipper *skipper, const wave *w, const operation *op);
void note_back_edge(loop_skipper *skipper, wave *w, trace *path);

#endif
