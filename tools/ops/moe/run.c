// Runs one mixture-of-experts problem twice, whole or part by part, and judges what it wrote.
#include <math.h>
#include <stdlib.h>

#include "runtime/core/names.h"
#include "tools/harness/numbers.h"
#include "tools/harness/operator_tools.h"
#include "tools/harness/pieces.h"
#include "tools/ops/gemm/weights.h"
#include "tools/ops/moe/operands.h"
#include "tools/ops/moe/reference.h"

enum { RUNS = 2, SMALL_TILE = 32 };

typedef struct execution {
  moe_inputs in;
  moe_rounding how;
  moe_device device;
  double *bound_used;
  bounded *expected_output;
  void *first_intermediate, *first_output; // of run 0
} execution;

const operator_tools moe_tools = {TOOLS_OF(moe), .shorten = moe_shorten};

demand moe_measure(const problem *item) {
  const moe_call_plan *call = problem_moe_call(item);
  const ts_moe_problem *p = &call->checked;
  const double entries = (double)(p->tokens * p->topk), experts = (double)p->experts;
  const double hidden = (double)p->hidden, inter = (double)p->inter;
  const double sorted_rows = (double)ts_moe_most_rows(p, call->args.sorted.block_size);
  const double routing_bytes = 40 * sorted_rows + 40 * experts + 16 * (double)p->global_experts;
  if (call->scope == MOE_SORT_ONLY) // moving an entry takes about as long as this many products
    return (demand){entries * 512, routing_bytes};
  const bool same_experts = call->routing == ROUTING_ONE || call->routing == ROUTING_LAST;
  const double busy = fmin(experts, same_experts ? fmin(entries, (double)p->topk) : entries);
  const double weights = (2 + p->gated) * fmax(hidden, SMALL_TILE) * fmax(inter, SMALL_TILE);
  // Weights lie plain and on the device; the reference keeps several doubles for each activation.
  const double bytes = (2 * busy + 4) * weights * ts_type_bytes(p->dtype) + entries * inter * 56 +
                       (double)p->tokens * hidden * 88 + experts * (hidden + 2 * inter) * 24;
  return (demand){fmax(entries, busy * SMALL_TILE) * weights, routing_bytes + bytes};
}

static void *copy_of_result(const moe_device *d, moe_slot slot) {
  const size_t size = operand_packed_size(&d->operands[slot]);
  return memcpy(allocate_zeroed(size + 1, 1), d->results[slot], size);
}

// `experts` is NULL, or leaves out the rows for which it is negative.
static bool runs_agree(const moe_device *d, moe_slot slot, const char *first,
                       const int32_t *experts, failure *why) {
  const operand *item = &d->operands[slot];
  const char *second = d->results[slot];
  const int64_t bytes = ts_type_bytes(item->type);
  for (int64_t i = 0; i < item->rows * item->columns; ++i)
    if (memcmp(first + i * bytes, second + i * bytes, (size_t)bytes) != 0 &&
        (!experts || experts[i / item->columns] >= 0))
      return fail_with(why, EXIT_CHECK_FAILED,
                       "two runs differ: %s[%lld][%lld] is %.9g, then %.9g; %s", item->name,
                       (long long)(i / item->columns), (long long)(i % item->columns),
                       load_element(item->type, first, i), load_element(item->type, second, i),
                       cause_of_difference(moe_runs_in_pieces(d, 1)));
  return true;
}

static bool check_sort(execution *x, int run, failure *why) {
  moe_device *d = &x->device;
  const ts_sorted_tokens got = moe_sorted_results(d, run), expected = moe_sorted_inputs(d, run);
  routes_sort(&x->in.routing, &expected);
  if (!moe_device_call(d, TS_MOE_SORT, run, why) ||
      !sorted_matches(&got, &expected, x->in.problem.experts, why))
    return false;
  const int32_t foreign =
      x->in.call->routing == ROUTING_STALE ? (int32_t)x->in.problem.experts : -1;
  if (run > 0)
    add_foreign_block(&x->in.routing, &expected, d->operands[SLOT_TOKEN_IDS].columns, foreign);
  return true;
}

static bool check_gate_up(execution *x, int run, failure *why) {
  moe_device *d = &x->device;
  if (!moe_device_call(d, TS_MOE_GATE_UP, run, why)) return false;
  if (run > 0)
    return runs_agree(d, SLOT_INTERMEDIATE, x->first_intermediate, x->in.routing.local, why);
  x->first_intermediate = copy_of_result(d, SLOT_INTERMEDIATE);
  moe_set_down_input(d, x->first_intermediate);
  bounded *expected = moe_expect_intermediate(&x->in, &x->how);
  const bool right =
      moe_intermediate_matches(&x->in, expected, x->first_intermediate, x->bound_used, why);
  free(expected);
  return right;
}

// By itself, the down product is judged on the very intermediate that it was given.
static bool check_output(execution *x, ts_moe_part part, int run, failure *why) {
  moe_device *d = &x->device;
  if (!moe_device_call(d, part, run, why)) return false;
  if (run == 0) {
    bounded *intermediate = part == TS_MOE_DOWN
                                ? moe_known_intermediate(&x->in, x->first_intermediate)
                                : moe_expect_intermediate(&x->in, &x->how);
    x->expected_output = moe_expect_output(&x->in, &x->how, intermediate);
    x->first_output = copy_of_result(d, SLOT_OUTPUT);
    free(intermediate);
  } else if (x->in.problem.reduce == TS_REDUCE_ORDERED) {
    return runs_agree(d, SLOT_OUTPUT, x->first_output, NULL, why);
  }
  return moe_output_matches(&x->in, x->expected_output, d->results[SLOT_OUTPUT], x->bound_used,
                            why);
}

static bool run_once(execution *x, int run, failure *why) {
  if (x->in.call->scope == MOE_LAYER) return check_output(x, TS_MOE_LAYER, run, why);
  if (!check_sort(x, run, why)) return false;
  return x->in.call->scope == MOE_SORT_ONLY ||
         (check_gate_up(x, run, why) && check_output(x, TS_MOE_DOWN, run, why));
}

// Leaves what was expected of the output.
static bool run_inputs(execution *x, moe_device fresh, size_t workspace_size, int runs,
                       failure *why) {
  free(x->expected_output);
  x->expected_output = x->first_intermediate = x->first_output = NULL;
  x->device = fresh;
  bool right = moe_device_place(&x->device, workspace_size, why);
  for (int run = 0; right && run < runs; ++run)
    right = run_once(x, run, why);
  free(x->first_intermediate);
  free(x->first_output);
  moe_device_free(&x->device);
  device_reset(fresh.dev);
  return right;
}

static moe_rounding rounding_of(const device *dev, const ts_moe_row *row, ts_type dtype,
                                const ts_selection *selection) {
  return (moe_rounding){.unit = matrix_unit_of(dev->one_target.targets->arch),
                        .narrow_gate_up = ts_is_fp8(dtype) && row->gate_up.box_b,
                        .narrow_down = ts_is_fp8(dtype) && row->down.box_b,
                        .f32_slices = selection->split_k,
                        .fused_columns = strcmp(row->form, "fused") == 0 ? row->gate_up.tile_n : 0,
                        .keeps_f32_terms = !strcmp(row->form, "fused") && !row->gate_up.quantises,
                        .down_tile_k = tile_depth(&row->down)};
}

static bool run_line(device *dev, const problem *item, const ts_selection *selection,
                     const char *what, double *bound_used, failure *why) {
  const ts_instance *instance = device_load_instance(dev, selection->instance, why);
  if (!instance) return false;
  moe_call_plan call;
  if (moe_call_on(problem_moe_call(item), dev->one_target.targets, &call) != TS_OK)
    return fail_with(why, EXIT_CHECK_FAILED, "%s", ts_last_error());
  execution x = {.in = {.call = &call, .problem = call.checked}};
  x.bound_used = bound_used;
  x.how = rounding_of(dev, &instance->row.moe, x.in.problem.dtype, selection);
  x.in.on_grid = x.how.narrow_gate_up;
  const moe_device fresh = {.dev = dev, .in = &x.in, .instance = instance->name, .what = what};
  const uint64_t seed = mix_text(dev->options.seed, problem_line(item));
  bool right = moe_inputs_draw(&x.in, seed, why) &&
               run_inputs(&x, fresh, selection->workspace_size, RUNS, why);
  if (right && x.expected_output) {
    moe_inputs_harden(&x.in, x.expected_output, ~seed);
    right = run_inputs(&x, fresh, selection->workspace_size, 1, why) ||
            fail_within(why, "with hard values");
  }
  free(x.expected_output);
  moe_inputs_free(&x.in);
  return right;
}

// Strides that suit 16-bit rows may not suit 8-bit ones; the instance then has nothing to show.
static bool run_quantised(device *dev, const problem *item, const char *instance, const char *what,
                          double *bound_used, failure *why) {
  char *line = new_string("%s quantised=1", problem_line(item));
  problem_list twin = {0};
  ts_selection selection;
  const bool right = problem_list_add_line(&twin, line, NULL, why) &&
                     (problem_select(twin.items[0], dev->context, instance, &selection) != TS_OK ||
                      run_line(dev, twin.items[0], &selection, what, bound_used, why));
  problem_list_free(&twin);
  free(line);
  return right || fail_within(why, "with quantised=1");
}

bool moe_run(device *dev, const problem *item, const ts_selection *selection, const char *what,
             double *bound_used, failure *why) {
  const moe_call_plan *call = problem_moe_call(item);
  if (!run_line(dev, item, selection, what, bound_used, why)) return false;
  if (call->scope != MOE_PARTS || !ts_moe_is_quantised(&call->checked) ||
      call->checked.quantised_input)
    return true;
  return run_quantised(dev, item, selection->instance, what, bound_used, why);
}
