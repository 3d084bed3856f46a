// The problem lines of `attention`.
#ifndef GEN_PROBLEM_ATTENTION_H
#define GEN_PROBLEM_ATTENTION_H

#include "gen/problem/problem_syntax.h"
#include "runtime/ops/attention/attention.h"

// A line as the runtime takes it.
typedef struct attention_plan {
  ts_attention_args args;       // pointers are made up: they show only presence and alignment
  ts_attention_problem checked; // `fp8` is not resolved
  int64_t offset;
  const ts_number_list *q_lens, *kv_lens; // for the device: one for all sequences, or one for each
  int64_t kv_spacing;                     // unused tokens or pages after each packed sequence
} attention_plan;

// NULL for a problem of another operator. Lives as long as the problem.
const attention_plan *problem_attention_plan(const problem *item);

// As the line gives it, which may be more than the arguments allow.
int64_t length_of_sequence(const ts_number_list *lengths, int64_t sequence);
// Of a line with page_index=csr: its `page_starts`, which arrive zeroed, and `last_page_lens`
// unless that is NULL.
void list_page_starts(const attention_plan *plan, int32_t *starts, int32_t *last);

#endif
