// The inputs of one mixture-of-experts check, on the host. Only routed experts have any.
#ifndef VERIFY_MOE_INPUTS_H
#define VERIFY_MOE_INPUTS_H

#include "tools/ops/gemm/gate.h"
#include "tools/ops/gemm/trial.h"
#include "tools/ops/moe/routing.h"
#include "tools/reference/quantiser.h"

// One product's weights. To be drawn and packed, each expert's are those of a flatmm.
typedef struct expert_bank {
  ts_moe_part product;
  problem_list flatmm;
  trial **experts; // NULL where no token goes
  float *scales;   // [expert][row][block of K], or NULL; NaN where no token goes
  void *bias;      // [expert][row] in x_type, likewise
} expert_bank;

typedef struct moe_inputs {
  const moe_call_plan *call;
  ts_moe_problem problem; // with `fp8` resolved
  bool on_grid;           // quantised x and W1 are such that 128 products add exactly in 13 bits
  gate_reference gate;
  routes routing;
  void *x; // [tokens][hidden] in x_type; NaN in unrouted rows
  expert_bank w1, w2;
} moe_inputs;

// `in` arrives with its `call`, `problem` and `on_grid`. Free it even after a failure.
bool moe_inputs_draw(moe_inputs *in, uint64_t seed, failure *why);
void moe_inputs_free(moe_inputs *in);

static inline quantiser moe_quantiser(const ts_moe_problem *p) {
  return quantiser_for(p->dtype, p->scale, p->e8m0);
}

// The scale of a weight of one expert; 1 without scales.
double weight_scale(const moe_inputs *in, const expert_bank *bank, int64_t expert, int64_t row,
                    int64_t k);

#endif
