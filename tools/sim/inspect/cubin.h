// The resources of a kernel in an NVIDIA cubin, from the ELF file alone.
#ifndef INSPECT_CUBIN_H
#define INSPECT_CUBIN_H

#include "tools/sim/inspect/inspect.h"
#include "tools/sim/loader/elf_file.h"

// Of the function with this index among the symbols.
uint32_t cubin_stack_bytes(const elf_file *elf, uint32_t symbol);

bool inspect_cubin(const elf_file *elf, const ts_inspect_request *request,
                   ts_inspection *inspection, sim_error *error);

#endif
