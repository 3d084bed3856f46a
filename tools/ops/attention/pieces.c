#include "tools/ops/attention/pieces.h"

#include "runtime/core/status.h"
#include "tools/harness/pieces.h"

// `start` is the sequence's first token where the tensor is packed, and else negative.
static void *row_of(const void *data, const ts_attention_operand *rows, int64_t b, int64_t start,
                    int64_t token) {
  const int64_t first = start < 0 ? b * rows->batch_stride : start * rows->token_stride;
  return further(data, first + token * rows->token_stride, rows->element_bytes);
}

static int64_t start_in(const attention_trial *t, attention_slot slot, int64_t b) {
  const int32_t *starts = t->operands[slot].values;
  return starts ? starts[b] : -1;
}

// The queries from `first` up to `end` of sequence b, and the keys that there were by then.
static ts_attention_args piece_of(const attention_trial *t, ts_attention_args args, int64_t b,
                                  int64_t first, int64_t end) {
  const ts_attention_problem *p = &t->problem;
  const sequence *s = &t->sequences[b];
  const int64_t q_start = start_in(t, SLOT_Q_STARTS, b), kv_start = start_in(t, SLOT_KV_STARTS, b);
  const int64_t later = s->queries - end;
  args.batch = 1, args.q_len = end - first, args.kv_len = s->keys > later ? s->keys - later : 0;
  args.q_starts = args.kv_starts = args.kv_lens = args.page_starts = args.last_page_lens = NULL;
  args.q_tokens = args.kv_tokens = args.page_entries = 0;
  args.q.data = row_of(args.q.data, &p->q, b, q_start, first);
  args.o.data = row_of(args.o.data, &p->o, b, q_start, first);
  args.lse.data = row_of(args.lse.data, &p->lse, b, q_start, first);
  args.full_bias.data = row_of(args.full_bias.data, &p->full_bias, b, -1, first);
  if (p->page) {
    args.page_table += s->first_entry;
  } else {
    args.k.data = row_of(args.k.data, &p->k, b, kv_start, 0);
    args.v.data = row_of(args.v.data, &p->v, b, kv_start, 0);
  }
  ts_head_values *const values[] = {&args.slopes, &args.sinks, &args.k_scale, &args.v_scale};
  for (size_t i = 0; i < sizeof values / sizeof *values; ++i)
    if (values[i]->data) values[i]->data += b * values[i]->batch_stride;
  return args;
}

ts_status attend_in_pieces(ts_context *context, const attention_trial *t,
                           const ts_attention_args *whole) {
  const bool has_past = t->problem.right == 0 && !t->problem.top_left;
  for (int64_t b = 0; b < t->problem.batch; ++b) {
    const int64_t queries = t->sequences[b].queries;
    for (int i = 0; i < (has_past ? PIECES : 1); ++i) {
      const int64_t first = piece_start(i, queries);
      const int64_t end = has_past ? piece_start(i + 1, queries) : queries;
      const ts_attention_args piece = piece_of(t, *whole, b, first, end);
      if (end > first) TS_TRY(launch_piece(context, &ts_attention_operator, whole, &piece));
    }
  }
  return TS_OK;
}
