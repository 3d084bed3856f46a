// Which of a set's compiled kernels use scratch: memory that stands in for registers, and is slow.
#ifndef INSPECT_SCRATCH_USE_H
#define INSPECT_SCRATCH_USE_H

#include <jansson.h>

#include "gen/set/kernel_set.h"

// Appends {"arch", "kernel", "bytes"} for each entry point of the instance that uses any. The
// bytes are one lane's. It needs neither the simulator nor LLVM.
void list_scratch_use(const kernel_set *set, size_t instance, json_t *list);

#endif
