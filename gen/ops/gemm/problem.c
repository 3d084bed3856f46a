#include "gen/ops/gemm/problem.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "gen/base/spelling.h"
#include "runtime/core/names.h"
#include "runtime/weights/packing.h"

enum { UNSET = -1, MAX_OFFSET = 1 << 20, MAX_SUGGESTIONS = 256 };

typedef struct strides {
  int64_t row, batch;
} strides;

typedef struct gemm_fields {
  int64_t m, n, k, batch, dtype, out, layout, scale, split_k, reduce, offset, in_place;
  int64_t weights, group, gated, scale_order, scale_gap, values;
  strides a, b, d, e;
  float alpha, beta;
  char epilogue[PROBLEM_NAME_SIZE], a_op[PROBLEM_NAME_SIZE], b_op[PROBLEM_NAME_SIZE];
  gemm_call_plan call;
} gemm_fields;

static const gemm_fields defaults = {
    .batch = 1,
    .out = UNSET,
    .a = {UNSET, UNSET},
    .b = {UNSET, UNSET},
    .d = {UNSET, UNSET},
    .e = {UNSET, UNSET},
    .alpha = 1,
    .beta = 1,
    .epilogue = "none",
    .a_op = "none",
    .b_op = "none",
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define KEY(word, of_kind, member)                                                                 \
  .name = (word), .kind = (of_kind), .offset = offsetof(gemm_fields, member)

static const char *const dtypes[] = {"bf16", "f16",  "f32",      "i8",       "fp8",
                                     "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", NULL};
static const char *const outs[] = {"bf16", "f16", "f32", "i32", NULL};
static const char *const gates[] = {"none", "relu", "gelu", "gelu_tanh", "silu", NULL};

// clang-format off
#define SIZE_AND_TYPE_KEYS                                                                         \
  {KEY("m", KEY_NUMBER, m), .required = true},                                                     \
  {KEY("n", KEY_NUMBER, n), .required = true},                                                     \
  {KEY("k", KEY_NUMBER, k), .required = true},                                                     \
  {KEY("batch", KEY_NUMBER, batch)},                                                               \
  {KEY("dtype", KEY_CHOICE, dtype), .always_written = true, .words = dtypes},                      \
  {KEY("out", KEY_CHOICE, out), .words = outs}
#define OPERAND_KEYS                                                                               \
  {KEY("lda", KEY_NUMBER, a.row)},                                                                 \
  {KEY("ldb", KEY_NUMBER, b.row)},                                                                 \
  {KEY("ldd", KEY_NUMBER, d.row)},                                                                 \
  {KEY("lde", KEY_NUMBER, e.row)},                                                                 \
  {KEY("stride_a", KEY_NUMBER, a.batch)},                                                          \
  {KEY("stride_b", KEY_NUMBER, b.batch)},                                                          \
  {KEY("stride_d", KEY_NUMBER, d.batch)},                                                          \
  {KEY("stride_e", KEY_NUMBER, e.batch)},                                                          \
  {KEY("offset", KEY_NUMBER, offset)},                                                             \
  {KEY("scale", KEY_CHOICE, scale), .words = WORDS("none", "tensor", "row", "block")},             \
  {KEY("scale_order", KEY_CHOICE, scale_order), .words = WORDS("k", "rows")},                      \
  {KEY("scale_gap", KEY_NUMBER, scale_gap)},                                                       \
  {KEY("split_k", KEY_NUMBER, split_k), .words = WORDS("auto")},                                   \
  {KEY("reduce", KEY_CHOICE, reduce), .words = WORDS("ordered", "atomic")},                        \
  {KEY("a_op", KEY_NAME, a_op)}
#define RESULT_KEYS                                                                                \
  {KEY("epilogue", KEY_NAME, epilogue)},                                                           \
  {KEY("alpha", KEY_REAL, alpha)},                                                                 \
  {KEY("beta", KEY_REAL, beta)},                                                                   \
  {KEY("in_place", KEY_CHOICE, in_place), .words = WORDS("0", "1")},                               \
  {KEY("values", KEY_CHOICE, values), .words = WORDS("random", "codes")}
// clang-format on

// Words stand in the order of their public enumerators.
static const problem_key gemm_keys[] = {
    SIZE_AND_TYPE_KEYS, {KEY("layout", KEY_CHOICE, layout), .words = WORDS("nt", "nn", "tn", "tt")},
    OPERAND_KEYS,       {KEY("b_op", KEY_NAME, b_op)},
    RESULT_KEYS,        {0},
};

static const problem_key flatmm_keys[] = {
    SIZE_AND_TYPE_KEYS,
    {KEY("weights", KEY_CHOICE, weights), .words = WORDS("dtype", "int4", "mxfp4")},
    {KEY("group", KEY_NUMBER, group), .words = WORDS("default")},
    {KEY("gated", KEY_CHOICE, gated), .words = gates},
    OPERAND_KEYS,
    RESULT_KEYS,
    {0},
};

static const absent_key absent_from_flatmm[] = {
    {"layout", "A is [M,K], and the weights are packed"},
    {"b_op", "weights never pass through an element operation; apply it before packing them"},
    {0},
};

typedef struct vocabulary {
  const char *words[MAX_SUGGESTIONS];
  size_t count;
} vocabulary;

static void add_definitions(vocabulary *known, const ts_set *set, const char *kind) {
  known->words[known->count++] = "none";
  for (size_t i = 0; set && i < set->definition_count && known->count < MAX_SUGGESTIONS; ++i)
    if (strcmp(set->definitions[i].kind, kind) == 0)
      known->words[known->count++] = set->definitions[i].name;
}

static bool check_word(const char *key, const char *word, const vocabulary *known, failure *why) {
  const char *nearest = nearest_spelling(word, known->words, known->count);
  return strcmp(nearest, word) == 0 ||
         fail_with(why, EXIT_BAD_INPUT, "unknown value '%s' for %s; did you mean '%s'?", word, key,
                   nearest);
}

// A name that the config does not define as it is spelled is read in lower case.
static bool is_defined_else_lower(char *name, const ts_set *set, const char *kind) {
  if (ts_definition_named(set, kind, name)) return true;
  for (char *c = name; *c; ++c)
    *c = (char)tolower((unsigned char)*c);
  return false;
}

static bool check_element_operation(const char *key, char *name, const ts_set *set, failure *why) {
  vocabulary known = {0};
  add_definitions(&known, set, "elementwise");
  return is_defined_else_lower(name, set, "elementwise") || check_word(key, name, &known, why);
}

static bool check_epilogue(char *epilogue, const ts_set *set, failure *why) {
  if (is_defined_else_lower(epilogue, set, "epilogue")) return true;
  vocabulary known = {0};
  for (int step = TS_STEP_END + 1; ts_step_name(step); ++step)
    known.words[known.count++] = ts_step_name(step);
  if (!strchr(epilogue, '+')) add_definitions(&known, set, "epilogue");
  char copy[PROBLEM_NAME_SIZE], *rest = copy;
  memcpy(copy, epilogue, sizeof copy);
  for (const char *step; (step = strsep(&rest, "+"));) {
    if (!*step) return fail_with(why, EXIT_BAD_INPUT, "epilogue=%s has an empty step", epilogue);
    if (!check_word("epilogue", step, &known, why)) return false;
  }
  return true;
}

static bool accepted(ts_status status, failure *why) {
  return status == TS_OK || fail_with(why, EXIT_BAD_INPUT, "%s", ts_last_error());
}

// Fills in packed strides, and forgets given ones that are the packed ones.
static ts_input lay_out(strides *given, const ts_gemm_operand *operand, int64_t offset) {
  ts_input input = {.data = (const void *)(uintptr_t)(offset * operand->element_bytes), // NOLINT
                    .ld = given->row == UNSET ? operand->columns : given->row};
  if (__builtin_mul_overflow(operand->rows, input.ld, &input.batch_stride))
    input.batch_stride = INT64_MAX; // the runtime's check names the overflow
  if (given->row == operand->columns) given->row = UNSET;
  if (given->batch == input.batch_stride) given->batch = UNSET;
  if (given->batch != UNSET) input.batch_stride = given->batch;
  return input;
}

static void drop_idle_strides(gemm_fields *line, failure *idle) {
  const ts_gemm_problem *shape = &line->call.checked;
  bool has_full = false;
  for (int i = 0; i < shape->d_count; ++i)
    has_full |= shape->d_shape[i] == TS_D_FULL;
  if (line->d.row != UNSET && line->d.row != line->n && !has_full) {
    fail_with(idle, EXIT_BAD_INPUT, "ldd is given, but epilogue=%s takes no full D",
              line->epilogue);
    line->d.row = UNSET;
  }
  if (line->d.batch != UNSET && !shape->d_count) {
    fail_with(idle, EXIT_BAD_INPUT, "stride_d is given, but epilogue=%s takes no D",
              line->epilogue);
    line->d.batch = UNSET;
  }
}

static void drop_idle_factors(gemm_fields *line, failure *idle) {
  gemm_call_plan *call = &line->call;
  if (!accepted(ts_gemm_check_alpha(&call->checked, line->alpha), idle))
    call->args.alpha = line->alpha = 1;
  if (!accepted(ts_gemm_check_beta(&call->checked, line->beta), idle))
    call->args.beta = line->beta = 1;
}

static bool lay_out_ds(gemm_fields *line, ts_input e, failure *why) {
  gemm_call_plan *call = &line->call;
  call->in_place_d = -1;
  for (int i = 0; i < call->checked.d_count; ++i) {
    bool full = call->checked.d_shape[i] == TS_D_FULL;
    strides given = line->d;
    call->args.d[i] = lay_out(&given, &call->checked.d[i], line->offset);
    if (!full) call->args.d[i].batch_stride = line->d.batch == UNSET ? 0 : line->d.batch;
    if (full && line->in_place && call->in_place_d < 0) {
      call->in_place_d = i;
      call->args.d[i] = e;
    }
  }
  if (line->d.row == line->n) line->d.row = UNSET;
  if (!line->in_place) return true;
  if (call->in_place_d >= 0 && call->checked.d_type[call->in_place_d] == call->checked.out)
    return true;
  return fail_with(why, EXIT_BAD_INPUT,
                   "in_place=1 needs an epilogue whose first full D has E's type, such as add");
}

static ts_gemm_args scalar_args(const gemm_fields *line) {
  ts_gemm_args args = ts_gemm_defaults();
  args.m = line->m;
  args.n = line->n;
  args.k = line->k;
  args.batch = line->batch;
  args.dtype = ts_type_named(dtypes[line->dtype]);
  args.out = line->out == UNSET ? TS_TYPE_DEFAULT : ts_type_named(outs[line->out]);
  args.layout = (ts_layout)line->layout;
  args.scale = (ts_scale)line->scale;
  args.reduce = (ts_reduce)line->reduce;
  args.epilogue = line->epilogue;
  args.a_op = line->a_op;
  args.b_op = line->b_op;
  args.alpha = line->alpha;
  args.beta = line->beta;
  args.split_k = line->split_k;
  return args;
}

static bool check_row_stride(const char *key, strides given, int64_t rows, int64_t columns,
                             failure *why) {
  return given.row == UNSET || rows <= 1 || given.row >= columns ||
         fail_with(why, EXIT_BAD_INPUT, "%s=%lld is shorter than a row of %lld elements", key,
                   (long long)given.row, (long long)columns);
}

static ts_scales lay_out_scales(const gemm_fields *line, bool of_b) {
  const ts_scale_shape shape = ts_gemm_scale_shape(&line->call.checked, of_b);
  const int64_t inner = line->scale_order ? shape.rows : shape.k_blocks;
  const int64_t outer = line->scale_order ? shape.k_blocks : shape.rows;
  const int64_t ld = inner + line->scale_gap;
  ts_scales scales = {.data = (const float *)(uintptr_t)(line->offset * sizeof(float)), // NOLINT
                      .row_stride = line->scale_order ? 1 : ld,
                      .k_stride = line->scale_order ? ld : 1};
  if (__builtin_mul_overflow(outer, ld, &scales.batch_stride))
    scales.batch_stride = INT64_MAX; // the runtime's check names the overflow
  if ((of_b ? line->b : line->a).batch == 0) scales.batch_stride = 0;
  return scales;
}

static bool complete_scales(gemm_fields *line, failure *why) {
  if (line->scale_order && line->scale != TS_SCALE_BLOCK)
    return fail_with(why, EXIT_BAD_INPUT, "scale_order goes only with scale=block");
  if (line->scale == TS_SCALE_NONE)
    return !line->scale_gap || fail_with(why, EXIT_BAD_INPUT, "scale_gap needs a scale");
  if (line->scale_gap > MAX_OFFSET)
    return fail_with(why, EXIT_BAD_INPUT, "scale_gap is larger than %d", MAX_OFFSET);
  line->call.scale_rows_contiguous = line->scale_order;
  line->call.args.a_scale = lay_out_scales(line, false);
  line->call.args.b_scale = lay_out_scales(line, true);
  return true;
}

static bool begin_call(gemm_fields *line, const ts_set *set, failure *why) {
  gemm_call_plan *call = &line->call;
  if (line->offset > MAX_OFFSET)
    return fail_with(why, EXIT_BAD_INPUT, "offset is larger than %d", MAX_OFFSET);
  call->offset = line->offset;
  call->args = scalar_args(line);
  call->every_code = line->values;
  if (line->values && !ts_is_fp8(call->args.dtype) && line->weights == TS_WEIGHTS_DTYPE)
    return fail_with(why, EXIT_BAD_INPUT, "values=codes needs fp8 inputs or 4-bit weights");
  if (line->values && line->batch > 1)
    return fail_with(why, EXIT_BAD_INPUT, "values=codes takes no batch");
  return check_epilogue(line->epilogue, set, why) &&
         check_element_operation("a_op", line->a_op, set, why) &&
         check_element_operation("b_op", line->b_op, set, why);
}

static bool lay_out_all_but_b(gemm_fields *line, failure *idle, failure *why) {
  gemm_call_plan *call = &line->call;
  const ts_gemm_problem *shape = &call->checked;
  if (!check_row_stride("lda", line->a, shape->a.rows, shape->a.columns, why) ||
      !check_row_stride("ldd", line->d, line->m, line->n, why) ||
      !check_row_stride("lde", line->e, line->m, line->n, why))
    return false;
  if (shape->out == ts_default_out(shape->dtype)) line->out = UNSET;
  call->args.a = lay_out(&line->a, &shape->a, line->offset);
  ts_input e = lay_out(&line->e, &shape->e, line->offset);
  call->args.e = (ts_output){(void *)e.data, e.ld, e.batch_stride};
  drop_idle_factors(line, idle);
  drop_idle_strides(line, idle);
  return lay_out_ds(line, e, why) && complete_scales(line, why);
}

static bool complete_gemm(void *fields, const ts_set *set, failure *idle, failure *why) {
  gemm_fields *line = fields;
  gemm_call_plan *call = &line->call;
  const ts_gemm_operand *b = &call->checked.b;
  if (!begin_call(line, set, why) ||
      !accepted(ts_gemm_shape(set, &call->args, &call->checked), why) ||
      !check_row_stride("ldb", line->b, b->rows, b->columns, why))
    return false;
  call->args.b = lay_out(&line->b, b, line->offset);
  return lay_out_all_but_b(line, idle, why) &&
         accepted(ts_gemm_check(set, &call->args, &call->checked), why);
}

ts_flatmm_args plan_flatmm_args(const gemm_call_plan *call, const ts_gemm_args *args) {
  ts_flatmm_args flat = call->weights;
#define COPY(member) flat.member = args->member;
  TS_PRODUCT_MEMBERS(COPY)
  return flat;
}

static bool lay_out_weights(gemm_fields *line, failure *why) {
  gemm_call_plan *call = &line->call;
  const ts_flatmm_args flat = plan_flatmm_args(call, &call->args);
  ts_packing packing = ts_flatmm_packing(&flat);
  ts_packed_plan plan;
  if (!accepted(ts_plan_packing(&packing, &plan), why)) return false;
  if (line->b.row != UNSET && line->weights != TS_WEIGHTS_DTYPE)
    return fail_with(why, EXIT_BAD_INPUT, "4-bit weights have no ldb");
  if (!check_row_stride("ldb", line->b, TS_BAND_ROWS, plan.padded_k, why)) return false;
  if (line->b.row == plan.padded_k) line->b.row = UNSET;
  packing.ld = line->b.row == UNSET ? 0 : line->b.row;
  if (!accepted(ts_plan_packing(&packing, &plan), why)) return false;

  // To its batch stride, the whole packed matrix is one row.
  const int bytes = call->checked.b.element_bytes;
  const ts_gemm_operand whole = {.rows = 1, .columns = plan.bytes / bytes, .element_bytes = bytes};
  if (line->b.batch > 0 && line->b.batch < whole.columns)
    return fail_with(why, EXIT_BAD_INPUT,
                     "stride_b must be 0, or at least the packed weights' %lld elements",
                     (long long)whole.columns);
  strides given = {UNSET, line->b.batch};
  call->args.b = lay_out(&given, &whole, line->offset);
  call->args.b.ld = packing.ld;
  line->b.batch = given.batch;
  return true;
}

static bool complete_flatmm(void *fields, const ts_set *set, failure *idle, failure *why) {
  gemm_fields *line = fields;
  gemm_call_plan *call = &line->call;
  if (!begin_call(line, set, why)) return false;
  const ts_weights weights = (ts_weights)line->weights;
  call->weights = (ts_flatmm_args){.size = sizeof(ts_flatmm_args),
                                   .weights = weights,
                                   .group = line->group,
                                   .order = ts_order_of(weights),
                                   .gated = gates[line->gated]};
  if (line->group == ts_default_group(weights)) line->group = 0;
  ts_flatmm_args flat = plan_flatmm_args(call, &call->args);
  if (!accepted(ts_flatmm_shape(set, &flat, &call->checked), why) || !lay_out_weights(line, why) ||
      !lay_out_all_but_b(line, idle, why))
    return false;
  flat = plan_flatmm_args(call, &call->args);
  return accepted(ts_flatmm_check(set, &flat, &call->checked), why);
}

static ts_type input_type(const void *fields) {
  return ((const gemm_fields *)fields)->call.checked.dtype;
}

static ts_status select_instance(const void *fields, ts_context *context, const char *instance,
                                 ts_selection *selection) {
  const gemm_call_plan *call = &((const gemm_fields *)fields)->call;
  ts_gemm_args args = call->args;
  args.instance = instance;
  if (call->checked.weights == TS_B_PLAIN) return ts_gemm_select(context, &args, selection);
  const ts_flatmm_args flat = plan_flatmm_args(call, &args);
  return ts_flatmm_select(context, &flat, selection);
}

const problem_syntax gemm_syntax = {
    .name = "gemm",
    .keys = gemm_keys,
    .defaults = &defaults,
    .fields_size = sizeof defaults,
    .complete = complete_gemm,
    .dtype = input_type,
    .select = select_instance,
};

const problem_syntax flatmm_syntax = {
    .name = "flatmm",
    .keys = flatmm_keys,
    .absent_keys = absent_from_flatmm,
    .defaults = &defaults,
    .fields_size = sizeof defaults,
    .complete = complete_flatmm,
    .dtype = input_type,
    .select = select_instance,
};

const gemm_call_plan *problem_gemm_call(const problem *item) {
  const gemm_fields *line = problem_fields(item, &gemm_syntax);
  if (!line) line = problem_fields(item, &flatmm_syntax);
  return line ? &line->call : NULL;
}
