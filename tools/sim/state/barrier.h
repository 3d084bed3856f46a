// The workgroup's barrier. A wave signals its arrival and then waits for all the others: in one
// instruction, or on RDNA4 in two, with other work between them.
#ifndef SIM_BARRIER_H
#define SIM_BARRIER_H

#include "tools/sim/state/wave.h"

void barrier_signal(wave *w, const instruction *in);
void barrier_wait(wave *w, const instruction *in);
// For a wave that ends.
void barrier_leave(const wave *w);

// For when no wave is running. Lets those that wait go on; false once all have ended.
bool barrier_release(workgroup *group);

#endif
