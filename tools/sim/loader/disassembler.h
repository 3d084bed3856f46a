// LLVM's disassembler. It is loaded on first use and privately: a machine without it can still
// inspect cubins, and a program that has its own LLVM never sees ours.
#ifndef SIM_DISASSEMBLER_H
#define SIM_DISASSEMBLER_H

#include <stddef.h>

#include "tools/sim/error.h"
#include "tools/sim/target.h"

typedef struct disassembler disassembler;

disassembler *disassembler_open(const sim_target *target, sim_error *error);
void disassembler_close(disassembler *reader);

// Spells the instruction at `bytes` and returns its size, or 0 if there is none.
size_t disassembler_read(disassembler *reader, const sim_family *family, const unsigned char *bytes,
                         size_t size, char *text, size_t text_size);

#endif
