// The instructions of a code object's functions.
#ifndef SIM_PROGRAM_H
#define SIM_PROGRAM_H

#include "tools/sim/state/instruction.h"

typedef struct sim_program {
  instruction *instructions; // by address
  int32_t count;
} sim_program;

// NO_TARGET if no instruction starts at that address of the file.
int32_t program_index_of(const sim_program *program, uint64_t address);

#endif
