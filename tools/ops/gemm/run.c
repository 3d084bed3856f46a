// Runs one problem of gemm or flatmm twice on poisoned memory, and hands what it wrote to the
// reference.
#include <math.h>
#include <stdlib.h>

#include "runtime/core/names.h"
#include "runtime/core/status.h"
#include "tools/harness/numbers.h"
#include "tools/harness/operator_tools.h"
#include "tools/harness/pieces.h"
#include "tools/ops/gemm/reference.h"
#include "tools/ops/gemm/trial.h"
#include "tools/ops/gemm/weights.h"
#include "tools/reference/product.h"

enum { RUNS = 2 };

// Past this depth the bound on a float sum nears the output's own rounding.
enum { LONG_SUM = 1024 };

typedef struct execution {
  trial t;
  device *dev;
  const ts_selection *selection;
  bool narrow_sums; // as in gemm_evidence
  bool in_pieces;
  matrix_unit unit;
  void *results[RUNS];
} execution;

const operator_tools gemm_tools = {TOOLS_OF(gemm)}, flatmm_tools = {TOOLS_OF(gemm)};

demand gemm_measure(const problem *item) {
  const ts_gemm_problem *p = &problem_gemm_call(item)->checked;
  double m = (double)p->m, n = (double)p->n, k = (double)p->k, batch = (double)p->batch;
  double b_rows = p->gate.step == TS_STEP_END ? n : 2 * n;
  // Each operand lies packed, staged and, on the simulator, on the device; weights also plain and
  // padded; A and B also as doubles.
  double copies = p->weights == TS_B_PLAIN ? 3 : 5;
  double inputs = (m + b_rows + 2 * PANEL_LINES) *
                  (k * (copies * p->a.element_bytes + sizeof(double)) + sizeof(line_measures));
  double outputs = m * n * p->e.element_bytes * (2.0 + RUNS + 2.0 * p->d_count);
  return (demand){fmax(m, 32) * fmax(b_rows, 32) * fmax(k, 32) * batch, (inputs + outputs) * batch};
}

static ts_gemm_args rows_of(const ts_gemm_problem *p, ts_gemm_args args, int64_t first,
                            int64_t end) {
  const bool transposed = p->layout == TS_TN || p->layout == TS_TT;
  args.m = end - first;
  args.a.data = further(args.a.data, first * (transposed ? 1 : p->a.ld), p->a.element_bytes);
  args.e.data = further(args.e.data, first * p->e.ld, p->e.element_bytes);
  for (int i = 0; i < p->d_count; ++i)
    args.d[i].data = further(args.d[i].data, first * (p->d_shape[i] == TS_D_ROW ? 1 : p->d[i].ld),
                             p->d[i].element_bytes);
  args.a_scale = later_scales(args.a_scale, ts_gemm_scale_shape(p, false), first);
  return args;
}

static ts_status multiply_in_pieces(ts_context *context, const trial *t,
                                    const ts_gemm_args *whole) {
  const ts_flatmm_args flat_whole = plan_flatmm_args(t->call, whole);
  for (int i = 0; i < PIECES; ++i) {
    const ts_gemm_args piece =
        rows_of(&t->problem, *whole, piece_start(i, whole->m), piece_start(i + 1, whole->m));
    const ts_flatmm_args flat = plan_flatmm_args(t->call, &piece);
    if (!piece.m) continue;
    TS_TRY(t->problem.weights == TS_B_PLAIN
               ? launch_piece(context, &ts_gemm_operator, whole, &piece)
               : launch_piece(context, &ts_flatmm_operator, &flat_whole, &flat));
  }
  return TS_OK;
}

static ts_status enqueue(ts_context *context, const void *call) {
  const execution *x = call;
  const trial *t = &x->t;
  ts_gemm_args args = t->call->args;
  args.a.data = operand_data(&t->operands[A]);
  args.b.data = operand_data(&t->operands[B]);
  args.e.data = operand_data(&t->operands[E]);
  for (int i = 0; i < t->problem.d_count; ++i)
    args.d[i].data = operand_data(&t->operands[trial_slot_of_d(t, i)]);
  if (args.a_scale.data) args.a_scale.data = operand_data(&t->operands[A_SCALES]);
  if (args.b_scale.data) args.b_scale.data = operand_data(&t->operands[B_SCALES]);
  args.instance = x->selection->instance;
  args.workspace_size = x->selection->workspace_size;
  if (args.workspace_size) args.workspace = operand_data(&t->operands[WORKSPACE]);
  if (x->in_pieces) return multiply_in_pieces(context, t, &args);
  if (t->problem.weights == TS_B_PLAIN) return ts_gemm(context, &args, NULL);
  const ts_flatmm_args flat = plan_flatmm_args(t->call, &args);
  return ts_flatmm(context, &flat, NULL);
}

static bool run_once(execution *x, int run, const char *what, failure *why) {
  const operand *operands = x->t.operands;
  if (x->t.problem.weights != TS_B_PLAIN &&
      !weights_pack(&x->t, operand_poison(&operands[B], run), why))
    return false;
  for (const operand *o = operands; o < operands + OPERAND_COUNT; ++o)
    if (o->name && !operand_upload(o, x->dev, operand_poison(o, run), why)) return false;
  if (!device_launch(x->dev, enqueue, x, what, why)) return false;
  for (const operand *o = operands; o < operands + OPERAND_COUNT; ++o)
    if (o->name && !operand_download(o, x->dev, operand_poison(o, run),
                                     o == &operands[E] ? x->results[run] : NULL, why))
      return false;
  return true;
}

static bool has_element_operation(const ts_gemm_problem *p) {
  return !ts_is_none(p->a_op) || !ts_is_none(p->b_op);
}

static bool matches_reference(const execution *x, int run, double *bound_used, failure *why) {
  const trial *t = &x->t;
  float *b_scales = t->operands[B_SCALES].name ? operand_as_floats(&t->operands[B_SCALES]) : NULL;
  gemm_evidence evidence = {.problem = &t->problem,
                            .set = &x->dev->one_target,
                            .a = t->a_codes ? t->a_codes : t->operands[A].values,
                            .b = trial_plain_b(t)->values,
                            .e = x->results[run],
                            .b_type = trial_plain_b(t)->type,
                            .a_scales = t->a_scales,
                            .b_scales = b_scales,
                            .b_factors =
                                t->weights.factors.columns ? t->weights.factors.values : NULL,
                            .scale_rows_contiguous = t->call->scale_rows_contiguous,
                            .alpha = t->call->args.alpha,
                            .beta = t->call->args.beta,
                            .grid = t->grid,
                            .single_products = (t->kind == CODES_OF_A || t->kind == CODES_OF_B) &&
                                               !has_element_operation(&t->problem),
                            .split_k = x->selection->split_k,
                            .narrow_sums = x->narrow_sums,
                            .hard = t->kind == HARD_VALUES,
                            .unit = x->unit};
  for (int i = 0; i < t->problem.d_count; ++i)
    evidence.d[i] = t->operands[trial_slot_of_d(t, i)].values;
  const bool matches = gemm_matches_reference(&evidence, bound_used, why);
  free(b_scales);
  return matches;
}

static bool runs_agree(const execution *x, failure *why) {
  const ts_gemm_problem *p = &x->t.problem;
  const char *first = x->results[0], *second = x->results[1];
  if (memcmp(first, second, operand_packed_size(&x->t.operands[E])) == 0) return true;
  int64_t byte = 0;
  while (first[byte] == second[byte])
    ++byte;
  int64_t at = byte / ts_type_bytes(p->out);
  return fail_with(why, EXIT_CHECK_FAILED,
                   "two runs differ: E[%lld][%lld][%lld] is %.9g, then %.9g; %s",
                   (long long)(at / p->n / p->m), (long long)(at / p->n % p->m),
                   (long long)(at % p->n), load_element(p->out, first, at),
                   load_element(p->out, second, at), cause_of_difference(x->in_pieces));
}

static bool run_trial(execution *x, uint64_t seed, const char *what, double *bound_used,
                      failure *why) {
  trial *t = &x->t;
  trial_describe(t, x->selection->workspace_size);
  for (int slot = 0; slot < OPERAND_COUNT; ++slot)
    if (t->operands[slot].name && !operand_place(&t->operands[slot], x->dev, slot, why))
      return false;
  bool drawn = trial_draw(t, seed);
  for (int run = 0; drawn && run < RUNS; ++run)
    drawn = (x->results[run] = malloc(operand_packed_size(&t->operands[E]) + 1)) != NULL;
  if (!drawn) return fail_with(why, EXIT_CHECK_FAILED, "out of host memory");
  if (t->kind == HARD_VALUES) {
    trial_harden(t, seed);
    for (int slot = A; slot <= E; ++slot)
      operand_settle(&t->operands[slot], x->dev);
  }
  trial_quantise(t);
  if (!run_once(x, 0, what, why) || !matches_reference(x, 0, bound_used, why)) return false;
  if (t->kind != RANDOM_VALUES) return true;
  x->in_pieces = t->problem.invariant;
  if (!run_once(x, 1, what, why)) return false;
  return t->problem.reduce == TS_REDUCE_ATOMIC && t->problem.out == TS_F32
             ? matches_reference(x, 1, bound_used, why)
             : runs_agree(x, why);
}

static bool is_needed(const execution *x) {
  const ts_gemm_problem *p = &x->t.problem;
  switch (x->t.kind) {
  case EXACT_SUMS: // an element operation or a quantiser would take the inputs off their grid
    return p->weights <= TS_B_MXFP4 && !p->x_type && !ts_is_mx(p->dtype) &&
           !is_integer_type(p->dtype) && !x->unit.never_exact &&
           (p->k > LONG_SUM || x->narrow_sums) && (double)p->k <= EXACT_GRID_STEPS &&
           !has_element_operation(p);
  case CODES_OF_A:
    return x->t.call->every_code && ts_is_fp8(p->dtype) && !p->x_type;
  case CODES_OF_B:
    return x->t.call->every_code;
  default:
    return true;
  }
}

bool gemm_run(device *dev, const problem *item, const ts_selection *selection, const char *what,
              double *bound_used, failure *why) {
  const ts_instance *instance = device_load_instance(dev, selection->instance, why);
  if (!instance) return false;
  gemm_call_plan call;
  if (gemm_call_on(problem_gemm_call(item), dev->one_target.targets, &call) != TS_OK)
    return fail_with(why, EXIT_CHECK_FAILED, "%s", ts_last_error());
  uint64_t seed = mix_text(dev->options.seed, problem_line(item));
  bool right = true;
  for (trial_kind kind = RANDOM_VALUES; right && kind < TRIAL_KINDS; ++kind) {
    execution x = {.t = {.call = &call, .problem = call.checked, .kind = kind},
                   .dev = dev,
                   .selection = selection,
                   .unit = matrix_unit_of(dev->one_target.targets->arch),
                   .narrow_sums = ts_is_fp8(call.checked.dtype) && instance->row.gemm.persistent};
    if (!is_needed(&x)) continue;
    right = run_trial(&x, seed, what, bound_used, why);
    if (!right && kind == HARD_VALUES) fail_within(why, "with hard values");
    trial_free(&x.t);
    for (int run = 0; run < RUNS; ++run)
      free(x.results[run]);
    device_reset(dev);
  }
  return right;
}
