#include "tools/ops/single_pass/reference.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "gen/base/memory.h"
#include "tools/harness/numbers.h"
#include "tools/harness/tasks.h"
#include "tools/ops/single_pass/quantised.h"
#include "tools/reference/expression.h"

enum { MOST_NAMES = TS_MAX_TENSORS + TS_MAX_SCALARS + TS_MAX_REFERENCE_STEPS, NAME_SIZE = 65 };
// A kernel spreads a row's sum over at least this many lanes, and then adds theirs as a tree.
enum { LANES = 32 };

typedef struct step {
  char name[NAME_SIZE];
  int variable;
  bool is_mean;
  expression parsed;
} step;

// The worst of one row.
typedef struct verdict {
  double bound_used, got;
  bounded expected;
  const step *failed;
  int64_t column;
  quantised_verdict quantised;
} verdict;

typedef struct reference {
  const pass_evidence *evidence;
  const ts_schema *schema;
  const ts_pass_tensor *result;
  int64_t columns;
  int codes, scales; // the tensors that are judged together if the result is quantised, or -1
  const char *names[MOST_NAMES + 1]; // the tensors' first, so that they share their indices
  bounded scalars[MOST_NAMES];
  int tensor_count, name_count, step_count;
  int64_t strides[TS_MAX_TENSORS][TS_TENSOR_AXES]; // for each of the result's batch, row and column
  step steps[TS_MAX_REFERENCE_STEPS];
  verdict *verdicts;
} reference;

static int axis_count(const ts_tensor *tensor) {
  int count = 0;
  while (count < TS_TENSOR_AXES && tensor->axes[count])
    ++count;
  return count;
}

// From the contiguous axis outwards, each of a tensor's axes is the result's next one of that size.
static bool align_axes(reference *r, const ts_tensor *tensor, failure *why) {
  const pass_plan *plan = r->evidence->plan;
  const ts_tensor *result = &r->schema->tensors[plan->checked.result];
  int64_t stride = 1;
  for (int axis = axis_count(tensor), theirs = axis_count(result); axis-- > 0;) {
    do
      --theirs;
    while (theirs >= 0 && result->axes[theirs] != tensor->axes[axis]);
    if (theirs < 0)
      return fail_with(why, EXIT_BAD_INPUT, "%s has an axis that %s lacks, or in another order",
                       tensor->name, result->name);
    r->strides[tensor - r->schema->tensors][theirs + TS_TENSOR_AXES - axis_count(result)] = stride;
    stride *= ts_number_of(plan->args, tensor->axes[axis]);
  }
  return true;
}

static bool name_members(reference *r, failure *why) {
  const char *args = r->evidence->plan->args;
  for (const ts_tensor *tensor = r->schema->tensors; tensor->name; ++tensor) {
    if (!align_axes(r, tensor, why)) return false;
    r->names[r->name_count++] = tensor->name;
  }
  r->tensor_count = r->name_count;
  for (const ts_member *member = r->schema->members; member->name; ++member) {
    if (member->kind != TS_MEMBER_REAL && member->kind != TS_MEMBER_SIZE) continue;
    r->scalars[r->name_count].value = member->kind == TS_MEMBER_REAL
                                          ? *(const float *)(args + member->offset)
                                          : (double)ts_number_of(args, member);
    r->names[r->name_count++] = member->name;
  }
  return true;
}

// Moves `*text` past its condition, if it has one.
static bool read_condition(const reference *r, const char **text, bool *holds, failure *why) {
  char name[NAME_SIZE], word[NAME_SIZE];
  int length = 0;
  *holds = true;
  if (sscanf(*text, " %64[a-z0-9_] = %64[a-z0-9_] :%n", name, word, &length) < 2 || !length)
    return true;
  *text += length;
  for (const ts_member *member = r->schema->members; member->name; ++member)
    for (int i = 0; member->kind == TS_MEMBER_CHOICE && member->words[i]; ++i)
      if (!strcmp(member->name, name) && !strcmp(member->words[i], word)) {
        *holds = ts_number_of(r->evidence->plan->args, member) == i;
        return true;
      }
  return fail_with(why, EXIT_BAD_INPUT, "there is no choice %s=%s", name, word);
}

static bool read_step(reference *r, const char *text, failure *why) {
  step *next = &r->steps[r->step_count];
  bool holds;
  int length = 0;
  if (!read_condition(r, &text, &holds, why)) return false;
  if (!holds) return true;
  if (sscanf(text, " %64[a-z0-9_] = %n", next->name, &length) < 1 || !length)
    return fail_with(why, EXIT_BAD_INPUT, "expected NAME = EXPRESSION");
  text += length;
  next->is_mean = !strncmp(text, "mean(", strlen("mean("));
  if (next->is_mean) text += strlen("mean");
  int depth = 0;
  for (const char *at = text; next->is_mean && *at; ++at)
    if (!(depth += (*at == '(') - (*at == ')')) && at[1])
      return fail_with(why, EXIT_BAD_INPUT, "a mean must be a step of its own");
  if (!expression_parse(&next->parsed, text, r->names, why)) return false;
  while (r->names[next->variable] && strcmp(r->names[next->variable], next->name) != 0)
    ++next->variable;
  if (next->variable == r->name_count) r->names[r->name_count++] = next->name;
  ++r->step_count;
  return true;
}

static bool read_steps(reference *r, failure *why) {
  for (const char *const *text = r->schema->reference; *text; ++text)
    if (!read_step(r, *text, why)) return fail_within(why, "the reference's step '%s'", *text);
  for (int t = 0; t < r->tensor_count; ++t) {
    int givers = 0;
    for (int s = 0; s < r->step_count; ++s)
      givers += r->steps[s].variable == t;
    if (r->evidence->after[t] && &r->schema->tensors[t] != r->schema->quantised.scales &&
        givers != 1)
      return fail_with(why, EXIT_BAD_INPUT, "one step of the reference must give %s, not %d",
                       r->names[t], givers);
  }
  return true;
}

static double element(const reference *r, const void *values, int t, int64_t row, int64_t column) {
  const int64_t *strides = r->strides[t], rows = r->result->rows;
  return load_element(r->evidence->plan->checked.tensors[t].type, values,
                      row / rows * strides[0] + row % rows * strides[1] + column * strides[2]);
}

// `values` has all variables of one column after another.
static bounded mean_of(const reference *r, const step *s, const bounded *values) {
  const double count = (double)r->columns;
  double sum = 0, magnitude = 0, error = 0;
  for (int64_t column = 0; column < r->columns; ++column) {
    const bounded x =
        expression_evaluate(&s->parsed, values + column * r->name_count, (arithmetic){0});
    sum += x.value, magnitude += fabs(x.value), error += x.error;
  }
  if (!isfinite(error)) return UNBOUNDED;
  if (!isfinite(sum)) return (bounded){sum, 0};
  if (magnitude + error > FLT_MAX) return UNBOUNDED;
  error += (count / LANES + LANES) * 0x1p-24 * (magnitude + error);
  return (bounded){sum / count, error / count + FLT_MIN};
}

static void check_row(void *shared, int64_t row) {
  const reference *r = shared;
  const pass_evidence *evidence = r->evidence;
  const int64_t columns = r->columns;
  verdict *v = &r->verdicts[row];
  bounded *values = allocate_zeroed((size_t)columns, (size_t)r->name_count * sizeof *values);
  for (int64_t column = 0; column < columns; ++column) {
    bounded *own = memcpy(values + column * r->name_count, r->scalars, r->name_count * sizeof *own);
    for (int t = 0; t < r->tensor_count; ++t)
      if (evidence->before[t] && t != r->scales)
        own[t].value = element(r, evidence->before[t], t, row, column);
  }
  for (const step *s = r->steps; !v->failed && s < r->steps + r->step_count; ++s) {
    const bounded mean = s->is_mean ? mean_of(r, s, values) : UNBOUNDED;
    const void *stored = s->variable < r->tensor_count && s->variable != r->codes
                             ? evidence->after[s->variable]
                             : NULL;
    for (int64_t column = 0; !v->failed && column < columns; ++column) {
      bounded *own = values + column * r->name_count, *x = &own[s->variable];
      *x = s->is_mean ? mean : expression_evaluate(&s->parsed, own, (arithmetic){0});
      if (!stored) continue;
      const double got = element(r, stored, s->variable, row, column);
      if (!bounded_admits(*x, evidence->plan->checked.tensors[s->variable].type, got,
                          &v->bound_used))
        *v = (verdict){.got = got, .expected = *x, .failed = s, .column = column};
      *x = (bounded){got, 0};
    }
  }
  if (!v->failed && r->codes >= 0)
    v->quantised = judge_quantised_row(evidence, row, values + r->codes, r->name_count);
  free(values);
}

static bool judge_rows(reference *r, double *bound_used, failure *why) {
  const int64_t rows = r->columns ? r->result->batches * r->result->rows : 0;
  r->verdicts = allocate_zeroed((size_t)rows, sizeof *r->verdicts);
  run_tasks(rows, 64.0 * r->step_count * (double)r->columns, check_row, r);
  quantised_verdict whole = {0};
  for (const verdict *v = r->verdicts; v < r->verdicts + rows; ++v) {
    *bound_used = fmax(*bound_used, v->bound_used);
    if (v->failed)
      return fail_with(why, EXIT_CHECK_FAILED,
                       "%s[%lld][%lld] is %.9g, but should be %.9g within %.3g", v->failed->name,
                       (long long)(v - r->verdicts), (long long)v->column, v->got,
                       v->expected.value, v->expected.error);
    join_quantised_verdicts(&whole, &v->quantised);
  }
  return r->codes < 0 || !rows || quantised_result_is_right(r->evidence, &whole, why);
}

bool pass_matches_reference(const pass_evidence *evidence, double *bound_used, failure *why) {
  const ts_pass_problem *problem = &evidence->plan->checked;
  reference *r = allocate_zeroed(1, sizeof *r);
  r->evidence = evidence, r->schema = problem->schema,
  r->result = &problem->tensors[problem->result];
  r->columns = problem->columns;
  r->codes = problem->scaling ? (int)problem->result : -1;
  r->scales = problem->scaling ? (int)(r->schema->quantised.scales - r->schema->tensors) : -1;
  const bool right = name_members(r, why) && read_steps(r, why) && judge_rows(r, bound_used, why);
  free(r->verdicts);
  free(r);
  return right;
}
