#include "gen/ops/gemm/problem.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "gen/base/spelling.h"
#include "gen/ops/gemm/needs.h"
#include "runtime/core/names.h"
#include "runtime/dispatch/context.h"
#include "runtime/weights/packing.h"

enum { MAX_SUGGESTIONS = 256 };

// flatmm has the same keys.
typedef struct gemm_fields {
  TS_GEMM_LINE_KEYS
  gemm_call_plan call;
} gemm_fields;

// A matrix's two keys.
typedef struct strides {
  int64_t *row, *batch;
} strides;

typedef struct vocabulary {
  const char *words[MAX_SUGGESTIONS];
  size_t count;
} vocabulary;

static void add_definitions(vocabulary *known, const ts_set *set, const char *kind) {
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

static void lower(char *name) {
  for (char *c = name; *c; ++c)
    *c = (char)tolower((unsigned char)*c);
}

static bool check_element_operation(const char *key, char *name, const ts_set *set, failure *why) {
  vocabulary known = {{"none"}, 1};
  add_definitions(&known, set, "elementwise");
  lower(name);
  return ts_definition_named(set, "elementwise", name) || check_word(key, name, &known, why);
}

bool check_activation_name(const char *key, char *name, const ts_set *set, failure *why) {
  vocabulary known = {0};
  for (const ts_activation *built_in = ts_activations; built_in->name; ++built_in)
    known.words[known.count++] = built_in->name;
  add_definitions(&known, set, "activation");
  lower(name);
  return ts_definition_named(set, "activation", name) || check_word(key, name, &known, why);
}

static bool check_epilogue(char *epilogue, const ts_set *set, failure *why) {
  vocabulary known = {{"none"}, !strchr(epilogue, '+')};
  for (int step = TS_STEP_END; step < TS_STEP_DEFINED; ++step)
    if (ts_step_name(step)) known.words[known.count++] = ts_step_name(step);
  add_definitions(&known, set, "epilogue");
  lower(epilogue);
  char copy[TS_LINE_NAME_SIZE], *rest = copy;
  memcpy(copy, epilogue, sizeof copy);
  for (const char *step; (step = strsep(&rest, "+"));) {
    if (!*step) return fail_with(why, EXIT_BAD_INPUT, "epilogue=%s has an empty step", epilogue);
    if (!ts_definition_named(set, "epilogue", step) && !check_word("epilogue", step, &known, why))
      return false;
  }
  return true;
}

void *made_up(int64_t offset, ts_type type) {
  return (void *)(uintptr_t)(MADE_UP_ADDRESS + offset * ts_type_bytes(type)); // NOLINT
}

ts_weight_order tidy_weights(ts_type dtype, int64_t *weights, int64_t *group, int64_t order) {
  const ts_weights format = ts_resolve_weights(dtype, (ts_weights)*weights);
  if (*group == ts_default_group(format)) *group = 0;
  *weights = ts_line_weights(dtype, ts_packed_as(dtype, format));
  return ts_weight_order_of(order ? (ts_order)order : ts_usual_order(NULL, dtype, format));
}

// Fills in packed strides, and forgets given ones that are the packed ones.
static ts_input lay_out(strides given, const ts_gemm_operand *operand, int64_t offset) {
  ts_input input = {.data = (const void *)(uintptr_t)(offset * operand->element_bytes), // NOLINT
                    .ld = *given.row == TS_UNSET ? operand->columns : *given.row};
  if (__builtin_mul_overflow(operand->rows, input.ld, &input.batch_stride))
    input.batch_stride = INT64_MAX; // the runtime's check names the overflow
  if (*given.row == operand->columns) *given.row = TS_UNSET;
  if (*given.batch == input.batch_stride) *given.batch = TS_UNSET;
  if (*given.batch != TS_UNSET) input.batch_stride = *given.batch;
  return input;
}

static void drop_idle_strides(gemm_fields *line, failure *idle) {
  const ts_gemm_problem *shape = &line->call.checked;
  bool has_full = false;
  for (int i = 0; i < shape->d_count; ++i)
    has_full |= shape->d_shape[i] == TS_D_FULL;
  if (line->ldd != TS_UNSET && line->ldd != line->n && !has_full) {
    fail_with(idle, EXIT_BAD_INPUT, "ldd is given, but epilogue=%s takes no full D",
              line->epilogue);
    line->ldd = TS_UNSET;
  }
  if (line->stride_d != TS_UNSET && !shape->d_count) {
    fail_with(idle, EXIT_BAD_INPUT, "stride_d is given, but epilogue=%s takes no D",
              line->epilogue);
    line->stride_d = TS_UNSET;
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
    int64_t row = line->ldd, batch = line->stride_d;
    call->args.d[i] = lay_out((strides){&row, &batch}, &call->checked.d[i], line->offset);
    if (!full) call->args.d[i].batch_stride = line->stride_d == TS_UNSET ? 0 : line->stride_d;
    if (full && line->in_place && call->in_place_d < 0) {
      call->in_place_d = i;
      call->args.d[i] = e;
    }
  }
  if (line->ldd == line->n) line->ldd = TS_UNSET;
  if (!line->in_place) return true;
  if (call->in_place_d >= 0 && call->checked.d_type[call->in_place_d] == call->checked.out)
    return true;
  return fail_with(why, EXIT_BAD_INPUT,
                   "in_place=1 needs an epilogue whose first full D has E's type, such as add");
}

static bool check_row_stride(const char *key, int64_t given, int64_t rows, int64_t columns,
                             failure *why) {
  return given == TS_UNSET || rows <= 1 || given >= columns ||
         fail_with(why, EXIT_BAD_INPUT, "%s=%lld is shorter than a row of %lld elements", key,
                   (long long)given, (long long)columns);
}

static ts_scales lay_out_scales(const gemm_fields *line, bool of_b) {
  const ts_scale_shape shape = ts_gemm_scale_shape(&line->call.checked, of_b);
  const bool computed = !of_b && line->call.checked.x_type && line->scale != TS_SCALE_TENSOR;
  const bool is_one =
      line->one_scale == (of_b ? TS_GEMM_LINE_ONE_SCALE_B : TS_GEMM_LINE_ONE_SCALE_A);
  if (!shape.type || (computed && !is_one)) return (ts_scales){0};
  const int64_t inner = line->scale_order ? shape.rows : shape.k_blocks;
  const int64_t outer = line->scale_order ? shape.k_blocks : shape.rows;
  const int64_t ld = inner + line->scale_gap;
  ts_scales scales = {.data = made_up(line->offset, shape.type),
                      .row_stride = line->scale_order ? 1 : ld,
                      .k_stride = line->scale_order ? ld : 1};
  if (__builtin_mul_overflow(outer, ld, &scales.batch_stride))
    scales.batch_stride = INT64_MAX; // the runtime's check names the overflow
  if (is_one) scales.row_stride = 0, scales.batch_stride = ld;
  if ((of_b ? line->stride_b : line->stride_a) == 0) scales.batch_stride = 0;
  return scales;
}

static bool complete_scales(gemm_fields *line, failure *why) {
  const bool is_mx = ts_is_mx(line->call.checked.dtype);
  if (line->scale_order && line->scale != TS_SCALE_BLOCK && !is_mx)
    return fail_with(why, EXIT_BAD_INPUT, "scale_order goes only with scale=block");
  if (line->one_scale && line->scale != TS_SCALE_ROW)
    return fail_with(why, EXIT_BAD_INPUT, "one_scale goes only with scale=row");
  if (line->one_scale == TS_GEMM_LINE_ONE_SCALE_A && ts_are_bytes(line->call.checked.weights))
    return fail_with(why, EXIT_BAD_INPUT, "one_scale=a is given, but only the weights have scales");
  if (!line->call.checked.e8m0) line->scale_type = TS_TYPE_DEFAULT;
  if (line->scale == TS_SCALE_NONE && !is_mx)
    return !line->scale_gap || fail_with(why, EXIT_BAD_INPUT, "scale_gap needs a scale");
  if (line->scale_gap > MAX_PADDING)
    return fail_with(why, EXIT_BAD_INPUT, "scale_gap is larger than %d", MAX_PADDING);
  line->call.scale_rows_contiguous = line->scale_order;
  line->call.args.a_scale = lay_out_scales(line, false);
  line->call.args.b_scale = lay_out_scales(line, true);
  return true;
}

static bool begin_call(gemm_fields *line, const ts_set *set, failure *why) {
  gemm_call_plan *call = &line->call;
  if (line->offset > MAX_PADDING)
    return fail_with(why, EXIT_BAD_INPUT, "offset is larger than %d", MAX_PADDING);
  call->offset = line->offset;
  line_arguments(&ts_gemm_schema, line, &call->args);
  call->every_code = line->values;
  if (line->values && !ts_is_fp8(call->args.dtype) &&
      !ts_resolve_weights(call->args.dtype, line->weights))
    return fail_with(why, EXIT_BAD_INPUT, "values=codes needs fp8 inputs or narrow weights");
  if (line->values && line->batch > 1)
    return fail_with(why, EXIT_BAD_INPUT, "values=codes takes no batch");
  return check_epilogue(line->epilogue, set, why) &&
         check_element_operation("a_op", line->a_op, set, why) &&
         check_element_operation("b_op", line->b_op, set, why);
}

static bool lay_out_all_but_b(gemm_fields *line, failure *idle, failure *why) {
  gemm_call_plan *call = &line->call;
  const ts_gemm_problem *shape = &call->checked;
  if (!check_row_stride("lda", line->lda, shape->a.rows, shape->a.columns, why) ||
      !check_row_stride("ldd", line->ldd, line->m, line->n, why) ||
      !check_row_stride("lde", line->lde, line->m, line->n, why))
    return false;
  if (shape->out == ts_usual_out(shape)) line->out = TS_TYPE_DEFAULT;
  line->x_type = shape->x_type;
  call->args.a = lay_out((strides){&line->lda, &line->stride_a}, &shape->a, line->offset);
  ts_input e = lay_out((strides){&line->lde, &line->stride_e}, &shape->e, line->offset);
  call->args.e = (ts_output){(void *)e.data, e.ld, e.batch_stride};
  drop_idle_factors(line, idle);
  drop_idle_strides(line, idle);
  return lay_out_ds(line, e, why) && complete_scales(line, why);
}

static bool complete_gemm(const ts_operator *op, void *fields, const ts_set *set, failure *idle,
                          failure *why) {
  gemm_fields *line = fields;
  gemm_call_plan *call = &line->call;
  const ts_gemm_operand *b = &call->checked.b;
  (void)op;
  if (!begin_call(line, set, why) ||
      !accepted(ts_gemm_shape(set, &call->args, &call->checked), why) ||
      !check_row_stride("ldb", line->ldb, b->rows, b->columns, why))
    return false;
  call->args.b = lay_out((strides){&line->ldb, &line->stride_b}, b, line->offset);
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
  if (line->ldb != TS_UNSET && plan.packing.weights != TS_WEIGHTS_DTYPE)
    return fail_with(why, EXIT_BAD_INPUT, "%s weights have no ldb",
                     plan.weight_bits == 4 ? "4-bit" : ts_weights_name(plan.packing.weights));
  if (!check_row_stride("ldb", line->ldb, TS_BAND_ROWS, plan.padded_k, why)) return false;
  if (line->ldb == plan.padded_k) line->ldb = TS_UNSET;
  packing.ld = line->ldb == TS_UNSET ? 0 : line->ldb;
  if (!accepted(ts_plan_packing(&packing, &plan), why)) return false;

  // To its batch stride, the whole packed matrix is one row.
  const int bytes = call->checked.b.element_bytes;
  const ts_gemm_operand whole = {
      .rows = 1, .columns = plan.at.bytes / bytes, .element_bytes = bytes};
  if (line->stride_b > 0 && line->stride_b < whole.columns)
    return fail_with(why, EXIT_BAD_INPUT,
                     "stride_b must be 0, or at least the packed weights' %lld elements",
                     (long long)whole.columns);
  call->args.b = lay_out((strides){&(int64_t){TS_UNSET}, &line->stride_b}, &whole, line->offset);
  call->args.b.ld = packing.ld;
  return true;
}

static bool complete_flatmm(const ts_operator *op, void *fields, const ts_set *set, failure *idle,
                            failure *why) {
  gemm_fields *line = fields;
  gemm_call_plan *call = &line->call;
  if (!begin_call(line, set, why)) return false;
  lower(line->gated);
  if (!ts_is_none(line->gated) && !check_activation_name("gated", line->gated, set, why))
    return false;
  line_arguments(op->schema, line, &call->weights);
  call->weights.order =
      tidy_weights(call->args.dtype, &line->weights, &line->group, line->weight_order);
  call->has_usual_order = !line->weight_order;
  ts_flatmm_args flat = plan_flatmm_args(call, &call->args);
  if (!accepted(ts_flatmm_shape(set, &flat, &call->checked), why) || !lay_out_weights(line, why) ||
      !lay_out_all_but_b(line, idle, why))
    return false;
  const ts_gate *gate = &call->checked.gate;
  if (gate->step != TS_STEP_DEFINED && (!gate->step || line->limit == gate->usual_limit))
    line->limit = 0;
  flat = plan_flatmm_args(call, &call->args);
  return accepted(ts_flatmm_check(set, &flat, &call->checked), why);
}

// The batches keep the gaps between them.
static void take_order(gemm_call_plan *call, ts_order order) {
  ts_gemm_problem *p = &call->checked;
  const int64_t before = p->b.columns;
  call->weights.order = ts_weight_order_of(order);
  const ts_flatmm_args flat = plan_flatmm_args(call, &call->args);
  ts_flatmm_shape_weights(&flat, p); // which the other order has passed
  if (call->args.b.batch_stride) call->args.b.batch_stride += p->b.columns - before;
  if (p->b.batch_stride) p->b.batch_stride = call->args.b.batch_stride;
}

ts_status gemm_call_on(const gemm_call_plan *call, const ts_target *target, gemm_call_plan *own) {
  *own = *call;
  if (call->has_usual_order && call->checked.weights == TS_B_MXFP4)
    take_order(own, ts_usual_order(target, call->checked.dtype, TS_WEIGHTS_MXFP4));
  return ts_resolve_type(target, &own->checked.dtype);
}

static ts_status on_target(const void *fields, const ts_target *target, void *checked) {
  gemm_call_plan own;
  const ts_status status = gemm_call_on(&((const gemm_fields *)fields)->call, target, &own);
  *(ts_gemm_problem *)checked = own.checked;
  return status;
}

static ts_status select_instance(const void *fields, ts_context *context, const char *instance,
                                 ts_selection *selection) {
  gemm_call_plan call;
  gemm_call_on(&((const gemm_fields *)fields)->call, context->machine.target,
               &call); // or selection fails
  call.args.instance = instance;
  if (call.checked.weights == TS_B_PLAIN) return ts_gemm_select(context, &call.args, selection);
  const ts_flatmm_args flat = plan_flatmm_args(&call, &call.args);
  return ts_flatmm_select(context, &flat, selection);
}

static void list_needs(const problem *item, json_t *needs) {
  list_product_needs(&problem_gemm_call(item)->checked, needs);
}

static json_t *tiles(const problem *item) {
  const ts_gemm_problem *p = &problem_gemm_call(item)->checked;
  return product_tiles(p->dtype, p->weights);
}

const problem_syntax gemm_syntax = {sizeof(gemm_fields), complete_gemm, on_target,
                                    select_instance,     list_needs,    .tiles = tiles};
const problem_syntax flatmm_syntax = {sizeof(gemm_fields), complete_flatmm, on_target,
                                      select_instance,     list_needs,      .tiles = tiles};

const gemm_call_plan *problem_gemm_call(const problem *item) {
  const gemm_fields *line = problem_fields(item, &gemm_syntax);
  if (!line) line = problem_fields(item, &flatmm_syntax);
  return line ? &line->call : NULL;
}
