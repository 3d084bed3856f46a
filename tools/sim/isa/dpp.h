// Data-parallel primitives: a first source that comes from another lane.
#ifndef SIM_DPP_H
#define SIM_DPP_H

#include "tools/sim/state/wave.h"

// Fills `to` with the moved source, and returns the lanes that may be written.
uint64_t dpp_move(const wave *w, const instruction *in, const operand *source, uint32_t *to);

#endif
