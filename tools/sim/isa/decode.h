// Disassembles and decodes the functions of a code object, once.
#ifndef SIM_DECODE_H
#define SIM_DECODE_H

#include "tools/sim/loader/code_object.h"
#include "tools/sim/state/program.h"

bool program_decode(sim_program *program, const code_object *object, sim_error *error);
void program_free(sim_program *program);

#endif
