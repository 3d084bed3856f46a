// Reads an instruction's operands and modifiers from the disassembler's text.
#ifndef SIM_PARSE_H
#define SIM_PARSE_H

#include "tools/sim/state/instruction.h"

// Fills `in` from its `text` and `family`. What cannot be simulated goes into `unknown`, and stops
// a wave only when it gets there. False when out of memory.
bool instruction_parse(instruction *in);

#endif
