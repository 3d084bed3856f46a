// What an instance needs to serve a problem, as in gen/problem/problem_syntax.h.
#ifndef GEN_GEMM_NEEDS_H
#define GEN_GEMM_NEEDS_H

#include "gen/problem/needs.h"
#include "runtime/ops/gemm/product.h"

void list_product_needs(const ts_gemm_problem *given, json_t *needs);

void set_weights(json_t *need, ts_type dtype, ts_gemm_weights weights, bool zeros);
json_t *product_tiles(ts_type dtype, ts_gemm_weights weights);
// Appends `need`, and a copy with `group` if an instance for the default one might not serve.
void add_for_each_group(json_t *needs, json_t *need, ts_gemm_weights weights, int64_t group_shift);

#endif
