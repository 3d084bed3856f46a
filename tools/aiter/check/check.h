// `tilesmith-aiter check`: runs kernels on small random problems, against double precision.
#ifndef AITER_CHECK_H
#define AITER_CHECK_H

#include "gen/base/lists.h"
#include "tools/aiter/check/trial.h"

// With words, every kernel whose path has one. Without, the many experts kernels are sampled.
bool check_kernels(const char *checkout, word_list words, failure *why);

// Each launches the trial's kernel and judges its result; false if it did not run.
bool try_gemm(trial *t, failure *why);
bool try_experts(trial *t, failure *why);
bool try_prefill(trial *t, failure *why);
bool try_paged(trial *t, failure *why);
bool try_mla(trial *t, failure *why);

#endif
