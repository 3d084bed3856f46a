// Lays out and draws one set of inputs for a problem of gemm or flatmm.
#ifndef VERIFY_GEMM_TRIAL_H
#define VERIFY_GEMM_TRIAL_H

#include "tools/ops/gemm/inputs.h"

// Gives each operand its name, type, sizes and strides.
void trial_describe(trial *t, size_t workspace_size);
// False when out of memory.
bool trial_draw(trial *t, uint64_t seed);
// What a trial of hard values is drawn with, before trial_harden changes rows and columns.
enum { HARD_MAGNITUDE = 8 };
void trial_harden(trial *t, uint64_t seed);
// Once the drawn values are final: sets `a_codes` and `a_scales`, and the operands of an MX type's
// A.
void trial_quantise(trial *t);
void trial_free(trial *t);

int trial_slot_of_d(const trial *t, int i);
// B as the reference reads it.
const operand *trial_drawn_a(const trial *t);
const operand *trial_plain_b(const trial *t);

#endif
