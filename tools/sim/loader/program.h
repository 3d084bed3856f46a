// The functions of a code object, disassembled and decoded once.
#ifndef SIM_PROGRAM_H
#define SIM_PROGRAM_H

#include "tools/sim/isa/instruction.h"
#include "tools/sim/loader/code_object.h"

typedef struct sim_program {
  instruction *instructions; // by address
  int32_t count;
} sim_program;

bool program_decode(sim_program *program, const code_object *object, sim_error *error);
void program_free(sim_program *program);

// NO_TARGET if no instruction starts at that address of the file.
int32_t program_index_of(const sim_program *program, uint64_t address);

#endif
