// One index over the tables of all instruction families.
#ifndef SIM_OPCODES_H
#define SIM_OPCODES_H

#include "tools/sim/state/instruction.h"

extern const opcode_table control_opcodes, scalar_opcodes, integer_opcodes, float_opcodes,
    conversion_opcodes, scaled_conversion_opcodes, compare_opcodes, cross_lane_opcodes,
    matrix_opcodes, wmma_opcodes, lds_opcodes, memory_opcodes;
extern const opcode dual_issue_opcode;

// NULL for a mnemonic that no table has.
const opcode *opcode_named(const char *name);

#endif
