// The config entries that might serve a problem, as in gen/problem/problem_syntax.h.
#ifndef GEN_GEMM_PROPOSALS_H
#define GEN_GEMM_PROPOSALS_H

#include "gen/problem/proposals.h"
#include "runtime/ops/gemm/product.h"

void propose_product(const ts_gemm_problem *p, json_t *entry, json_t *entries);

json_t *product_tiles(ts_type dtype, ts_gemm_weights weights);
// Sets `group` where an instance for the default one would not serve.
void set_group(json_t *entry, ts_gemm_weights weights, int64_t group_shift);

#endif
