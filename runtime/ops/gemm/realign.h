// For an instance that realigns: copies of A and B, at the start of the workspace, with rows that
// its wide loads can take. An operand that has such rows already is not copied.
#ifndef TS_REALIGN_H
#define TS_REALIGN_H

#include "gemm.h"

typedef struct ts_realigned {
  ts_gemm_problem problem; // as the product sees it
  double a_bytes, b_bytes; // of each copy, or 0
} ts_realigned;

void ts_realign(const ts_gemm_row *row, const ts_gemm_problem *problem, ts_realigned *result);
const char *ts_realign_refusal(const ts_realigned *copies);
// Adds their time and room to the product's.
void ts_add_realign_cost(const ts_realigned *copies, const ts_machine *machine,
                         ts_estimate *estimate);
// Writes the launch that copies, and points `call` at the copies and the rest of the workspace.
// False if there is nothing to copy.
bool ts_realign_step(const ts_gemm_problem *given, const ts_realigned *copies, ts_gemm_args *call,
                     ts_step *step);

#endif
