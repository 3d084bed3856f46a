// The launches of AITER's experts kernels, with the routing that they are given.
#ifndef AITER_EXPERTS_CALL_H
#define AITER_EXPERTS_CALL_H

#include "tools/aiter/calls/call.h"

typedef struct experts_shape {
  int64_t tokens, hidden, inter, experts, topk;
} experts_shape;

typedef enum experts_scaling {
  SCALING_NONE,  // 16-bit weights
  SCALING_ROW,   // 8 bits, with a scale for each token and each row of weights
  SCALING_BLOCK, // fp8, with one for 128 of a token and for 128 x 128 weights
  SCALING_MX,    // fp4, with an E8M0 for each 32
} experts_scaling;

// What a kernel's manifest says of it.
typedef struct experts_form {
  experts_scaling scaling;
  int64_t weight_bits, x_bits; // with 16 bits of x and fewer of weights, the kernel quantises x
  bool integers, to_f16, gated, gelu;
  bool weighs_first; // the routed weight multiplies gate and up, and not the result
  bool smooths;      // x is [topk][token], smoothed for each expert, and so is the intermediate
  bool unsorted;     // it takes the router's [token][topk] ids and weights as they are
} experts_form;

experts_form experts_form_of(const aiter_kernel *kernel);

// Uniformly random: `topk` different experts for each token. The caller frees it.
int32_t *route_tokens(const experts_shape *shape, uint64_t seed);

typedef struct experts_tensors {
  void *x, *gate_up, *down, *out, *x_scales, *gate_up_scales, *down_scales;
  float *smoothing;      // [expert][inter], which multiplies the intermediate; or NULL
  float *routed_weights; // one for each entry
  // A sorted entry is its token, plus its place in the top k times 2^24. Padding names token
  // `tokens`. An unsorted entry is an expert.
  const uint32_t *entries;
  int64_t entry_count;
} experts_tensors;

// Unsorted kernels wait until one workgroup has cleared the output. `is_cleared` says that one
// has, so that any can run alone.
experts_tensors experts_call(call *c, const experts_shape *shape, const int32_t *routing,
                             bool is_cleared);

#endif
