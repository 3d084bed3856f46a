// Runs one problem of attention twice on poisoned memory, and hands what it wrote to the reference.
#include <math.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "runtime/core/names.h"
#include "tools/harness/numbers.h"
#include "tools/harness/operator_tools.h"
#include "tools/harness/pieces.h"
#include "tools/ops/attention/pieces.h"
#include "tools/ops/attention/reference.h"

// Multiply-adds. Past them the reference computes only a sample of the rows.
#define MOST_REFERENCE_WORK 0x1p33

enum { RUNS = 2, SMALL_TILE = 32 };

typedef struct attention_execution {
  attention_trial t;
  device *dev;
  const ts_selection *selection;
  bool in_pieces;
  void *results[RUNS][ATTENTION_SLOTS]; // of O and the LSE
} attention_execution;

const operator_tools attention_tools = {TOOLS_OF(attention)};

demand attention_measure(const problem *item) {
  const attention_plan *plan = problem_attention_plan(item);
  const ts_attention_problem *p = &plan->checked;
  const int64_t listed = plan->q_lens->count > 1 || plan->kv_lens->count > 1 ? p->batch : 1;
  const double width = (double)(p->dim + p->v_dim), heads = (double)p->heads;
  const double kv_heads = (double)p->kv_heads, copies = listed > 1 ? 1 : (double)p->batch;
  const double bias_row = p->bias == TS_BIAS_FULL ? (double)p->kv_len : 0;
  demand needs = {0};
  for (int64_t b = 0; b < listed; ++b) {
    const double queries = fmin((double)length_of_sequence(plan->q_lens, b), (double)p->q_len);
    const double keys = fmin((double)length_of_sequence(plan->kv_lens, b), (double)p->kv_len);
    needs.multiply_adds += copies * fmax(queries * heads, SMALL_TILE * kv_heads) *
                           fmax(keys, SMALL_TILE) * fmax(width, SMALL_TILE);
    // A row lies packed, staged with its gaps and, on the simulator, on the device.
    const double rows = queries * heads * (10 * width + 8 * bias_row) + keys * kv_heads * 8 * width;
    needs.host_bytes += copies * (rows + 64 * (1 + queries * heads + keys * kv_heads)) +
                        keys * width * sizeof(double);
  }
  return needs;
}

static ts_status enqueue(ts_context *context, const void *call) {
  const attention_execution *x = call;
  ts_attention_args args = attention_trial_args(&x->t);
  args.instance = x->selection->instance;
  return x->in_pieces ? attend_in_pieces(context, &x->t, &args)
                      : ts_attention(context, &args, NULL);
}

static bool run_once(attention_execution *x, int run, const char *what, failure *why) {
  const operand *operands = x->t.operands;
  for (const operand *o = operands; o < operands + ATTENTION_SLOTS; ++o)
    if (o->name && !operand_upload(o, x->dev, operand_poison(o, run), why)) return false;
  if (!device_launch(x->dev, enqueue, x, what, why)) return false;
  for (int slot = 0; slot < ATTENTION_SLOTS; ++slot) {
    const operand *o = &operands[slot];
    if (!o->name) continue;
    if ((slot == SLOT_O || slot == SLOT_LSE) && !x->results[run][slot])
      x->results[run][slot] = allocate_zeroed(operand_packed_size(o) + 1, 1);
    if (!operand_download(o, x->dev, operand_poison(o, run), x->results[run][slot], why))
      return false;
  }
  return true;
}

static bool runs_agree(const attention_execution *x, attention_slot slot, failure *why) {
  const operand *item = &x->t.operands[slot];
  const char *first = x->results[0][slot], *second = x->results[1][slot];
  // No piece has the spare tokens.
  const int64_t rows = item->rows - (x->in_pieces ? x->t.spare_tokens * x->t.problem.heads : 0);
  const size_t size = first ? (size_t)(rows * item->columns * ts_type_bytes(item->type)) : 0;
  size_t byte = 0;
  while (byte < size && first[byte] == second[byte])
    ++byte;
  if (byte == size) return true;
  const int64_t at = (int64_t)byte / ts_type_bytes(item->type);
  return fail_with(why, EXIT_CHECK_FAILED,
                   "two runs differ: element %lld of row %lld of %s is %.9g, then %.9g; %s",
                   (long long)(at % item->columns), (long long)(at / item->columns), item->name,
                   load_element(item->type, first, at), load_element(item->type, second, at),
                   cause_of_difference(x->in_pieces));
}

static bool runs_alike(attention_execution *x, const char *what, failure *why) {
  return run_once(x, 1, what, why) && runs_agree(x, SLOT_O, why) && runs_agree(x, SLOT_LSE, why);
}

static uint64_t sampling_for(const attention_trial *t) {
  const ts_attention_problem *p = &t->problem;
  double scores = 0;
  for (const sequence *s = t->sequences; s < t->sequences + p->batch; ++s)
    scores += (double)s->queries * (double)s->keys * (double)p->heads;
  return 1 + (uint64_t)(scores * (double)(p->dim + p->v_dim) / MOST_REFERENCE_WORK);
}

static bool run_trial(attention_execution *x, const char *what, double *bound_used, failure *why) {
  attention_trial_lay_out(&x->t, x->selection->workspace_size);
  if (!attention_trial_place(&x->t, x->dev, why)) return false;
  if (!attention_trial_draw(&x->t)) return fail_with(why, EXIT_CHECK_FAILED, "out of host memory");
  if (x->t.hard) {
    attention_trial_harden(&x->t);
    for (int slot = SLOT_Q; slot <= SLOT_BIAS; ++slot)
      operand_settle(&x->t.operands[slot], x->dev);
  }
  if (!run_once(x, 0, what, why)) return false;
  const attention_evidence evidence = {.trial = &x->t,
                                       .o = x->results[0][SLOT_O],
                                       .lse = x->results[0][SLOT_LSE],
                                       .sampling = sampling_for(&x->t),
                                       .splits = x->selection->split_k,
                                       .unit = matrix_unit_of(x->dev->one_target.targets->arch)};
  if (!attention_matches_reference(&evidence, bound_used, why)) return false;
  if (x->t.hard) return true;
  if (!runs_alike(x, what, why)) return false;
  x->in_pieces = x->t.problem.invariant && !x->t.problem.empty;
  return !x->in_pieces || runs_alike(x, what, why);
}

bool attention_run(device *dev, const problem *item, const ts_selection *selection,
                   const char *what, double *bound_used, failure *why) {
  const attention_plan *plan = problem_attention_plan(item);
  ts_attention_problem resolved = plan->checked;
  if (!device_load_instance(dev, selection->instance, why)) return false;
  if (ts_resolve_type(dev->one_target.targets, &resolved.kv_type) != TS_OK)
    return fail_with(why, EXIT_CHECK_FAILED, "%s", ts_last_error());
  const uint64_t seed = mix_text(dev->options.seed, problem_line(item));
  bool right = true;
  for (int hard = 0; right && hard <= 1; ++hard) {
    attention_execution x = {.t = {.plan = plan, .problem = resolved, .seed = seed, .hard = hard},
                             .dev = dev,
                             .selection = selection};
    right = run_trial(&x, what, bound_used, why);
    if (!right && hard) fail_within(why, "with hard values");
    attention_trial_free(&x.t);
    for (int run = 0; run < RUNS; ++run) {
      free(x.results[run][SLOT_O]);
      free(x.results[run][SLOT_LSE]);
    }
    device_reset(dev);
  }
  return right;
}
