// The memory that a checked call of each operator reads and writes, all but its workspace.
#ifndef TS_FOOTPRINTS_H
#define TS_FOOTPRINTS_H

#include "attention.h"
#include "moe.h"
#include "overlap.h"

// A full D that is E itself is left out.
void ts_product_footprint(const ts_gemm_args *args, const ts_gemm_problem *problem,
                          ts_footprint *call);
void ts_moe_footprint(const ts_moe_args *args, const ts_moe_problem *problem, ts_footprint *call);
// Where lengths or pages lie on the device, a tensor counts with all that they may reach.
void ts_attention_footprint(const ts_attention_args *args, const ts_attention_problem *problem,
                            ts_footprint *call);

#endif
