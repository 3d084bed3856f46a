// The operands of attention.
#include <stdlib.h>

#include "gen/base/memory.h"
#include "gen/ops/attention/problem.h"
#include "runtime/core/names.h"
#include "runtime/dispatch/context.h"
#include "runtime/dispatch/request.h"
#include "tools/harness/numbers.h"
#include "tools/harness/operator_tools.h"
#include "tools/ops/attention/trial.h"
#include "tools/workload/workload.h"

static void add_head_values(workload *load, ts_head_values *values, int64_t heads,
                            double magnitude) {
  if (!values->data) return;
  add_input(load, (void *)&values->data, (value_kind){SCALES, TS_F32, magnitude},
            matrices_span(((ts_attention_args *)load->args)->batch, values->batch_stride, heads,
                          values->head_stride, 1));
}

static void add_starts(workload *load, void *pointer, const ts_number_list *lengths,
                       int64_t spacing) {
  const int64_t batch = ((ts_attention_args *)load->args)->batch;
  int32_t *starts = add_table(load, pointer, batch + 1, 1);
  for (int64_t b = 0; b < batch; ++b)
    starts[b + 1] = (int32_t)(starts[b] + length_of_sequence(lengths, b) + spacing);
}

static int32_t *shuffled_pages(int64_t count) {
  int32_t *pages = allocate_zeroed((size_t)count + 1, sizeof *pages);
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t other = mix_bits(0, (uint64_t)i) % (uint64_t)(i + 1);
    pages[i] = pages[other];
    pages[other] = (int32_t)i;
  }
  return pages;
}

static void add_page_table(workload *load, const attention_plan *plan) {
  ts_attention_args *args = (ts_attention_args *)load->args;
  int32_t *table = add_table(load, (void *)&args->page_table,
                             args->page_entries + args->batch * args->page_table_stride, 1);
  int32_t *starts =
      args->page_starts ? add_table(load, (void *)&args->page_starts, args->batch + 1, 1) : NULL;
  int32_t *last =
      args->last_page_lens ? add_table(load, (void *)&args->last_page_lens, args->batch, 1) : NULL;
  if (starts) list_page_starts(plan, starts, last);
  int32_t *shuffled = load->is_predicted ? NULL : shuffled_pages(args->pages), next = 0;
  for (int64_t b = 0; b < args->batch; ++b) {
    const int64_t keys = length_of_sequence(plan->kv_lens, b);
    const int64_t first = starts ? starts[b] : b * args->page_table_stride;
    for (int64_t key = 0; key < keys && key < args->kv_len; key += args->page, ++next)
      table[first + key / args->page] = shuffled ? shuffled[next] : next;
  }
  free(shuffled);
}

static void add_lengths(workload *load, const attention_plan *plan) {
  ts_attention_args *args = (ts_attention_args *)load->args;
  if (args->q_starts) add_starts(load, (void *)&args->q_starts, plan->q_lens, 0);
  if (args->kv_starts) add_starts(load, (void *)&args->kv_starts, plan->kv_lens, plan->kv_spacing);
  if (args->page) add_page_table(load, plan);
  if (!args->kv_lens) return;
  int32_t *lengths = add_table(load, (void *)&args->kv_lens, args->batch, 1);
  for (int64_t b = 0; b < args->batch; ++b)
    lengths[b] = (int32_t)length_of_sequence(plan->kv_lens, b);
}

static ts_status fill_schedule(const workload *load, const ts_instance *instance, int64_t split,
                               ts_context *context) {
  const ts_attention_problem *checked = &problem_attention_plan(load->item)->checked;
  const ts_estimate estimate = {.split_k = split};
  ts_attention_args args;
  workload_arguments(load, instance->name, 0, &args);
  ts_step steps[TS_MAX_STEPS];
  ts_attention_steps(instance, checked, &context->machine, &estimate, &args, steps);
  if (steps[0].entry != TS_ENTRY_SCHEDULE) return TS_OK;
  TS_TRY(ts_launch_step(context, instance, steps, NULL));
  // A recorded launch sees only what has come from the host.
  const ts_attention_kernel_args *lists = &steps[0].args.attention;
  const size_t bytes = (size_t)((char *)lists->claimed - (char *)lists->entries);
  void *copy = allocate_zeroed(bytes, 1);
  ts_status status = ts_copy_to_host(context, copy, lists->entries, bytes);
  if (status == TS_OK) status = ts_copy_to_device(context, lists->entries, copy, bytes);
  free(copy);
  return status;
}

const char *attention_workload(workload *load, const ts_target *target) {
  const attention_plan *plan = problem_attention_plan(load->item);
  const ts_attention_problem *p = &plan->checked;
  if (p->empty || !p->kv_len) return "it is empty";
  ts_type kv_type = p->kv_type;
  ts_resolve_type(target, &kv_type);
  ts_attention_args *args = (ts_attention_args *)load->args;
  *args = plan->args;
  args->softmax_scale = 0; // the default spreads these scores by 1, so each key counts
  load->fill_workspace = fill_schedule;
  load->is_invariant = p->invariant;
  load->tolerance = tolerance_of(p->dtype);

  const value_kind queries = {LEFT_FACTORS, p->dtype, 1}, cache = {RIGHT_FACTORS, kv_type, 1};
  add_input(load, (void *)&args->q.data, queries, attention_span(&p->q));
  add_input(load, (void *)&args->k.data, cache, attention_span(&p->k));
  if (!p->latent) add_input(load, (void *)&args->v.data, cache, attention_span(&p->v));
  if (p->bias == TS_BIAS_FULL)
    add_input(load, (void *)&args->full_bias.data, queries, attention_span(&p->full_bias));
  add_head_values(load, &args->slopes, p->heads, 0x1p-6);
  add_head_values(load, &args->sinks, p->heads, 4);
  add_head_values(load, &args->k_scale, p->kv_heads, 1);
  add_head_values(load, &args->v_scale, p->kv_heads, 1);
  add_lengths(load, plan);
  add_output(load, (void *)&args->o.data, p->out, attention_span(&p->o));
  if (p->has_lse) add_output(load, (void *)&args->lse.data, TS_F32, attention_span(&p->lse));
  return NULL;
}
