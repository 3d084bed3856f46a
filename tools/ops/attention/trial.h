// One set of inputs for a problem of attention, on the host and on the device.
#ifndef VERIFY_ATTENTION_TRIAL_H
#define VERIFY_ATTENTION_TRIAL_H

#include "gen/ops/attention/problem.h"
#include "tools/harness/operand.h"

// A slot whose operand has no name is unused.
typedef enum attention_slot {
  // Their values are the rows that some sequence has, as [sequence][head][token]. Where those lie
  // on the device is known only to the operand, and all else there is poison. O and the LSE end
  // with the rows of the spare tokens. A chunked cache has a row for each run, and a latent no V.
  SLOT_Q,
  SLOT_K,
  SLOT_V,
  SLOT_O,
  SLOT_LSE,
  SLOT_BIAS,
  // [sequence][head]
  SLOT_SLOPES,
  SLOT_SINKS,
  SLOT_K_SCALE,
  SLOT_V_SCALE,

  SLOT_Q_STARTS,
  SLOT_KV_STARTS,
  SLOT_KV_LENS,
  SLOT_PAGE_TABLE,
  SLOT_PAGE_STARTS,
  SLOT_LAST_PAGE_LENS,
  SLOT_WORKSPACE,
  ATTENTION_SLOTS
} attention_slot;

// One launch has queries of every kind, since each shows other faults.
typedef enum query_kind {
  QUERY_PLAIN, // its scores have a deviation of about 2
  QUERY_ZERO,  // every key weighs the same, so one too many or too few shows
  QUERY_STEEP, // the running maximum leaps, and a soft cap bends
  QUERY_HUGE,  // the exponential of any score overflows or vanishes
  // With hard values:
  QUERY_TIED,     // all scores are huge and equal
  QUERY_DOMINANT, // the last key leaves the others weights that are subnormal in f16
  QUERY_NAN,
  QUERY_INFINITE,
} query_kind;

typedef struct sequence {
  int64_t queries, keys;
  int64_t queries_before, keys_before; // of the earlier sequences
  int64_t first_entry;                 // in the page table
} sequence;

typedef struct attention_trial {
  const attention_plan *plan;
  ts_attention_problem problem; // with `fp8` resolved
  uint64_t seed;
  bool hard;
  int64_t spare_tokens; // of packed queries, that no sequence has
  sequence *sequences;  // and one more, without queries or keys
  operand operands[ATTENTION_SLOTS];
  query_kind *kinds; // for each row of Q
} attention_trial;

// Describes the operands, and fills the tables of lengths and pages.
void attention_trial_lay_out(attention_trial *t, size_t workspace_size);
bool attention_trial_place(attention_trial *t, device *dev, failure *why);
void attention_trial_free(attention_trial *t);

// The values of K or V with a row for each key. A latent V's rows go on past v_dim.
operand attention_cache_rows(const attention_trial *t, attention_slot slot);
// Elements from the first of a tensor to its last.
int64_t attention_span(const ts_attention_operand *shape);
bool attention_is_hole(const attention_trial *t, int64_t sequence, int64_t key);
// The call that the trial's operands make.
ts_attention_args attention_trial_args(const attention_trial *t);

// Fills the other inputs. False when out of memory.
bool attention_trial_draw(attention_trial *t);
// Changes what was drawn into hard values.
void attention_trial_harden(attention_trial *t);

#endif
