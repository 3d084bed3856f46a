// Finds a kernel's hot loops in its control flow.
//
// They are the innermost loops that hold MFMAs, those with the most first. In a kernel that has no
// such loop, they are the innermost loops, the longest first.
#ifndef INSPECT_LOOPS_H
#define INSPECT_LOOPS_H

#include "tools/sim/state/program.h"

typedef struct hot_loop {
  int32_t *members; // indices into the program, from the loop's head on; the caller frees them
  uint32_t length;  // 0 if there is no loop of that rank
  uint32_t loop_count;
} hot_loop;

// False when out of memory.
bool find_hot_loop(const sim_program *program, int32_t entry, uint32_t rank, hot_loop *found);

#endif
