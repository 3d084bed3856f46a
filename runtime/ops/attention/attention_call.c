// From a call of attention to the core.
#include "attention.h"
#include "names.h"

TS_CHECK_PROBLEM_TYPE(ts_attention_problem);

// Heron's method. Eight steps from 8 settle it for every dim.
static float default_scale(int64_t dim) {
  double root = 8;
  for (int step = 0; step < 8; ++step)
    root = (root + (double)dim / root) / 2;
  return (float)(1 / root);
}

static ts_status check(const ts_operator *op, const ts_set *set, const ts_target *target,
                       void *given, void *checked) {
  (void)op, (void)set;
  ts_attention_args *args = given;
  ts_attention_problem *problem = checked;
  TS_TRY(ts_attention_check(args, problem));
  if (args->softmax_scale == 0) args->softmax_scale = default_scale(problem->dim);
  if (problem->latent) args->v = args->k, args->v_scale = args->k_scale;
  return ts_resolve_type(target, &problem->kv_type);
}

static ts_view rows_view(const char *name, const void *data, const ts_attention_operand *operand) {
  const ts_attention_operand rows = ts_attention_extent(*operand);
  return (ts_view){name, data, rows.element_bytes, rows.columns,
                   .axes = {{rows.tokens, rows.token_stride},
                            {rows.heads, rows.head_stride},
                            {rows.batches, rows.batch_stride}}};
}

static ts_view head_values(const char *name, ts_head_values values, int64_t batch, int64_t heads) {
  return ts_matrices(name, values.data, sizeof(float), 1, (ts_axis){heads, values.head_stride},
                     (ts_axis){batch, values.batch_stride});
}

// Where lengths or pages lie on the device, a tensor counts with all that they may reach.
static ts_status check_launch(const void *given, const void *problem, ts_footprint *call) {
  const ts_attention_args *args = given;
  const ts_attention_problem *p = problem;
  TS_TRY(ts_attention_check_pointers(args, p));
  ts_add_output(call, rows_view("o", args->o.data, &p->o));
  ts_add_output(call, rows_view("lse", args->lse.data, &p->lse));
  ts_add_input(call, rows_view("q", args->q.data, &p->q));
  ts_add_input(call, rows_view("k", args->k.data, &p->k));
  ts_add_input(call, rows_view("v", args->v.data, &p->v));
  ts_add_input(call, rows_view("full_bias", args->full_bias.data, &p->full_bias));
  ts_add_input(call, head_values("slopes", args->slopes, p->batch, p->heads));
  ts_add_input(call, head_values("sinks", args->sinks, p->batch, p->heads));
  ts_add_input(call, head_values("k_scale", args->k_scale, p->batch, p->kv_heads));
  ts_add_input(call, head_values("v_scale", args->v_scale, p->batch, p->kv_heads));
  ts_add_input(call, ts_words("q_starts", args->q_starts, p->batch + 1));
  ts_add_input(call, ts_words("kv_starts", args->kv_starts, p->batch + 1));
  ts_add_input(call, ts_words("kv_lens", args->kv_lens, p->batch));
  ts_add_input(call, ts_words("page_starts", args->page_starts, p->batch + 1));
  ts_add_input(call, ts_words("last_page_lens", args->last_page_lens, p->batch));
  if (p->has_page_starts)
    ts_add_input(call, ts_words("page_table", args->page_table, args->page_entries));
  else if (p->page)
    ts_add_input(call, ts_matrices("page_table", args->page_table, sizeof(int32_t),
                                   (p->kv_len + p->page - 1) / p->page,
                                   (ts_axis){p->batch, args->page_table_stride}, (ts_axis){1, 0}));
  return TS_OK;
}

static void wanted_row(const void *checked, ts_any_row *row) {
  // No row has the names with a plus, so only "any" matches them.
  static const char *const scores[][2] = {[TS_BIAS_NONE] = {"plain", "softcap"},
                                          [TS_BIAS_FULL] = {"bias", "softcap+bias"},
                                          [TS_BIAS_ALIBI] = {"alibi", "softcap+alibi"}};
  const ts_attention_problem *problem = checked;
  row->attention.dtype = ts_type_name(problem->dtype);
  row->attention.kv = ts_type_name(problem->kv_type);
  row->attention.scores = scores[problem->bias][problem->has_softcap];
}

// The host knows only the longest sequence of keys, so whether there are lengths is no feature.
static ts_tuning_facts tuning_facts(const void *checked) {
  const ts_attention_problem *p = checked;
  const bool windowed = p->left >= 0 && p->left < p->kv_len;
  const bool ragged = p->packed_q && p->q.tokens < p->batch * p->q_len;
  const int64_t right = p->q_len == 1 && !p->top_left ? -1 : p->right; // no key follows the last
  return (ts_tuning_facts){
      .features = {p->dim, p->v_dim, p->heads / p->kv_heads, p->page, p->split_kv, windowed, ragged,
                   right, p->top_left, p->q.alignment + p->o.alignment,
                   p->k.alignment + p->v.alignment, p->chunk, p->latent, p->kv_layout, p->holes},
      .sizes = {p->batch, p->kv_heads, p->q_len, p->kv_len, windowed ? p->left : 0},
  };
}

const ts_operator ts_attention_operator = {
    .schema = &ts_attention_schema,
    .problem_size = sizeof(ts_attention_problem),
    .check = check,
    .check_launch = check_launch,
    .wanted_row = wanted_row,
    .tuning_facts = tuning_facts,
    .refusal = ts_attention_refusal,
    .cost = ts_attention_cost,
    .typical = ts_attention_typical,
    .steps = ts_attention_steps,
    .to_line = ts_attention_to_line,
};
