// What an AMD kernel holds of a compute unit, and how many of its workgroups fit there.
#ifndef INSPECT_RESOURCES_H
#define INSPECT_RESOURCES_H

#include "tools/sim/inspect/inspect.h"
#include "tools/sim/loader/code_object.h"

// Without `threads`, a workgroup has as many as the kernel allows.
void describe_resources(const code_object *object, const sim_kernel *kernel, uint32_t threads,
                        uint32_t dynamic_lds, ts_inspection *inspection);

#endif
