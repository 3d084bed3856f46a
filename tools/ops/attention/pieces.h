// An invariant call of attention, as a server might have cut it up.
#ifndef VERIFY_ATTENTION_PIECES_H
#define VERIFY_ATTENTION_PIECES_H

#include "tools/ops/attention/trial.h"

// Runs each sequence of `whole` alone and, under a causal mask, in chunks and a last single query.
ts_status attend_in_pieces(ts_context *context, const attention_trial *t,
                           const ts_attention_args *whole);

#endif
