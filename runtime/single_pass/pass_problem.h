// A single pass's checked call: its scalars, and the shape of each tensor.
#ifndef TS_PASS_PROBLEM_H
#define TS_PASS_PROBLEM_H

#include "operator.h"

// An absent one is all zero. So is the stride of an axis of size 1.
typedef struct ts_pass_tensor {
  int64_t batches, rows, columns, batch_stride, ld; // in elements
  ts_type type;
  int32_t alignment; // bytes that divide the pointer and the strides, at most 16
} ts_pass_tensor;

// Zeroed first: its bytes are the key of the selection cache.
typedef struct ts_pass_problem {
  const ts_schema *schema;
  int64_t scalars[TS_MAX_SCALARS]; // as the schema's members, with types resolved and reals 0
  ts_pass_tensor tensors[TS_MAX_TENSORS];
  int64_t result;  // the first output that is always there, whose rows are the work
  int64_t columns; // its values in a row, which in mxfp4 are twice its elements
  ts_scaling scaling;
} ts_pass_problem;

static inline bool ts_pass_has_elements(const ts_pass_tensor *t) {
  return t->batches && t->rows && t->columns;
}

// Whether it is a type that an instance is made for.
bool ts_pass_is_trait(const ts_schema *schema, const ts_member *member);
// Its role in this problem: a scale that the caller gives is an input.
int ts_pass_role(const ts_pass_problem *problem, const ts_tensor *tensor);
ts_input *ts_pass_argument(void *args, const ts_tensor *tensor);

#endif
