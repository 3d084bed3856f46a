// Where the tensors of a rope problem lie, and its positions and slots.
#ifndef ROPE_OPERANDS_H
#define ROPE_OPERANDS_H

#include "gen/ops/rope/problem.h"
#include "tools/harness/operand.h"

// A copy with the target's own fp8. TS_NOT_SERVED if it has none.
ts_status rope_plan_on(const rope_plan *plan, const ts_target *target, rope_plan *own);

// The tensor that holds this one: itself, the fused matrix, or the input that it overwrites.
int rope_home(const rope_plan *plan, int tensor);
// The columns of the fused matrix that lie before a tensor, or 0.
int64_t rope_first_column(const rope_plan *plan, int tensor);
// The shape of a tensor that is its own home; without a name if it is not, or is absent.
operand rope_operand(const rope_plan *plan, int tensor);
// Its pointer among the arguments.
void **rope_pointer(ts_rope_args *args, int tensor);
// Points all tensors into their homes, whose pointers are set.
void rope_point_into_homes(const rope_plan *plan, ts_rope_args *args);

// Elements of i32 or i64.
int64_t rope_index(const operand *item, int64_t token);
void rope_set_index(ts_type type, void *elements, int64_t token, int64_t index);
// The numbers below `count` in a random order. The caller frees them.
int64_t *rope_shuffled(int64_t count, uint64_t seed);

#endif
