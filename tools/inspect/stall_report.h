// What `inspect` prints of a loop's predicted stalls, and what a sweep keeps of them.
#ifndef INSPECT_STALL_REPORT_H
#define INSPECT_STALL_REPORT_H

#include "tools/inspect/stalls.h"

// Nothing if no prediction was tried.
void print_stall_summary(const loop_stalls *found);
// As in "  <- predicted: matrix 12.0, lds 3.5". Nothing if it hardly stalls.
void print_stall_causes(const loop_cycles *cycles);

// Null if no prediction was tried. Without `listing` the instructions are packed into a `timeline`.
json_t *stalls_json(const loop_stalls *found, uint32_t loop_length, bool listing);

#endif
