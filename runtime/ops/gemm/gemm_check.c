// Turns a caller's GEMM arguments into a checked problem, or into a message about the first flaw.
#include <stdio.h>

#include "gemm.h"
#include "gemm_scales.h"
#include "names.h"
#include "status.h"

enum { MAX_ALIGNMENT = 16 };

const char *const ts_d_names[TS_MAX_D] = {"d[0]", "d[1]", "d[2]", "d[3]"};

const char *ts_layout_name(ts_layout layout) {
  static const char *const names[] = {
      [TS_NT] = "nt", [TS_NN] = "nn", [TS_TN] = "tn", [TS_TT] = "tt"};
  return names[layout];
}

static ts_status check_out(ts_type dtype, ts_type out, ts_scale scale) {
  if (dtype == TS_I8 && out == TS_I32 && scale != TS_SCALE_NONE)
    return TS_INVALID("out=i32 does not go with scale=%s: use bf16, f16 or f32",
                      ts_scale_name(scale));
  for (const ts_type *type = ts_types[dtype].outputs; *type; ++type)
    if (*type == out) return TS_OK;
  char choices[64] = "";
  for (const ts_type *type = ts_types[dtype].outputs; *type; ++type)
    snprintf(choices + strlen(choices), sizeof choices - strlen(choices), "%s%s",
             !*choices ? ""
             : type[1] ? ", "
                       : " or ",
             ts_type_name(*type));
  return TS_INVALID("out=%s does not go with dtype=%s: use %s", ts_type_name(out),
                    ts_type_name(dtype), choices);
}

static ts_status check_x_type(const ts_gemm_args *args, ts_gemm_problem *problem) {
  const ts_type dtype = problem->dtype, x_type = args->x_type;
  if (!x_type || x_type == dtype) return TS_OK;
  if (ts_type_bytes(dtype) != 1 || ts_type_bytes(x_type) != 2)
    return TS_INVALID("x_type=%s does not go with dtype=%s: the call quantises bf16 or f16 to an "
                      "8-bit or MX type",
                      ts_type_name(x_type), ts_type_name(dtype));
  if (args->scale == TS_SCALE_NONE && !ts_is_mx(dtype))
    return TS_INVALID("x_type needs a scale: tensor, row or block");
  if (!ts_is_none(args->a_op)) return TS_INVALID("a_op does not go with x_type");
  problem->x_type = x_type;
  return TS_OK;
}

static ts_status check_types(const ts_gemm_args *args, ts_gemm_problem *problem) {
  const ts_type dtype = problem->dtype = args->dtype == TS_TYPE_DEFAULT ? TS_BF16 : args->dtype;
  if (!*ts_types[dtype].outputs)
    return TS_INVALID("dtype cannot be %s: use bf16, f16, f32, i8 or fp8", ts_type_name(dtype));
  if (ts_is_mx(dtype) && problem->weights == TS_B_PLAIN)
    return TS_INVALID("dtype=%s needs packed weights: use flatmm", ts_type_name(dtype));
  if (ts_is_mx(dtype) && !ts_is_none(args->a_op))
    return TS_INVALID("a_op does not go with dtype=%s", ts_type_name(dtype));
  TS_TRY(ts_check_scale_kind(dtype, problem->weights, args->scale, args->scale_type));
  problem->e8m0 = args->scale == TS_SCALE_BLOCK && args->scale_type == TS_E8M0;
  TS_TRY(check_x_type(args, problem));
  ts_type out = args->out == TS_TYPE_DEFAULT ? ts_usual_out(problem) : args->out;
  TS_TRY(check_out(dtype, out, args->scale));
  problem->out = out;
  problem->scale = args->scale;
  problem->layout = args->layout;
  problem->reduce = args->reduce;
  return TS_OK;
}

static ts_status keep_name(const char *key, const char *name, char *kept, size_t room) {
  if (ts_is_none(name)) name = "none";
  size_t size = strlen(name) + 1;
  if (size > room) return TS_INVALID("%s '%s' is longer than %zu characters", key, name, room - 1);
  memcpy(kept, name, size);
  return TS_OK;
}

static ts_status check_element_operation(const ts_set *set, const char *key, const char *name,
                                         char kept[TS_NAME_SIZE]) {
  if (!ts_is_none(name) && !ts_definition_named(set, "elementwise", name))
    return TS_INVALID("%s '%s' is not an element operation that the config defined", key, name);
  return keep_name(key, name, kept, TS_NAME_SIZE);
}

static int step_named(const char *name) {
  for (int step = TS_STEP_END + 1; step < TS_STEP_DEFINED; ++step) {
    const char *known = ts_step_name(step);
    if (known && strcmp(known, name) == 0) return step;
  }
  return TS_STEP_END;
}

static ts_status append_d(ts_gemm_problem *problem, ts_d_shape shape, ts_type type) {
  if (problem->d_count == TS_MAX_D)
    return TS_INVALID("epilogue '%s' needs more than %d D tensors", problem->epilogue, TS_MAX_D);
  problem->d_shape[problem->d_count] = shape;
  problem->d_type[problem->d_count++] = type == TS_TYPE_DEFAULT ? problem->out : type;
  return TS_OK;
}

static ts_status append_definition(ts_gemm_problem *problem, const ts_definition *definition) {
  problem->defined_epilogue = 1;
  // No other name in an expression contains these.
  problem->names_alpha |= strstr(definition->expr, "alpha") != NULL;
  problem->names_beta |= strstr(definition->expr, "beta") != NULL;
  for (int i = 0; i < definition->d_count; ++i) {
    const char *shape = definition->d[i].shape;
    TS_TRY(append_d(problem,
                    strcmp(shape, "row") == 0      ? TS_D_ROW
                    : strcmp(shape, "column") == 0 ? TS_D_COLUMN
                                                   : TS_D_FULL,
                    ts_type_named(definition->d[i].type)));
  }
  return TS_OK;
}

static ts_status append_step(const ts_set *set, ts_gemm_problem *problem, const char *name) {
  const ts_definition *definition = ts_definition_named(set, "epilogue", name);
  const int step = definition ? TS_STEP_DEFINED : step_named(name);
  if (step == TS_STEP_END)
    return TS_INVALID(
        "epilogue '%s' is not defined by the config, and '%s' is not a built-in step (%s)",
        problem->epilogue, name, ts_step_names().text);
  const bool linear = step == TS_STEP_BIAS || step == TS_STEP_ADD || step == TS_STEP_BILINEAR;
  if (problem->reduce == TS_REDUCE_ATOMIC && !linear)
    return TS_INVALID("reduce=atomic takes only bias, add and bilinear, not %s", name);
  if (definition) return append_definition(problem, definition);
  int shift = 0;
  while (problem->chain >> shift)
    shift += TS_STEP_BITS;
  problem->chain |= (uint32_t)step << shift;
  if (step == TS_STEP_BILINEAR) problem->names_alpha = problem->names_beta = 1;
  if (!linear && step != TS_STEP_MUL) return TS_OK;
  return append_d(problem, step == TS_STEP_BIAS ? TS_D_COLUMN : TS_D_FULL, TS_TYPE_DEFAULT);
}

static ts_status check_epilogue(const ts_set *set, const char *epilogue, ts_gemm_problem *problem) {
  TS_TRY(keep_name("epilogue", epilogue, problem->epilogue, sizeof problem->epilogue));
  if (ts_is_none(epilogue)) return TS_OK;
  char names[TS_EPILOGUE_SIZE], *name = memcpy(names, problem->epilogue, sizeof names);
  for (int index = 0; index < TS_MAX_CHAIN; ++index) {
    char *plus = strchr(name, '+');
    if (plus) *plus = 0;
    TS_TRY(append_step(set, problem, name));
    if (!plus) return TS_OK;
    name = plus + 1;
  }
  return TS_INVALID("epilogue '%s' has more than %d steps", epilogue, TS_MAX_CHAIN);
}

ts_status ts_gemm_check_alpha(const ts_gemm_problem *problem, float alpha) {
  if (alpha != 0 || problem->names_alpha) return TS_OK;
  // Far more likely a struct that was only zeroed than a wish for zeros.
  return TS_INVALID("alpha is 0, which would discard the product: leave it at its default, 1, or "
                    "use the step bilinear");
}

static bool has_step(const ts_gemm_problem *problem, uint32_t step) {
  for (uint32_t chain = problem->chain; chain; chain >>= TS_STEP_BITS)
    if (chain % (1U << TS_STEP_BITS) == step) return true;
  return false;
}

ts_status ts_gemm_check_beta(const ts_gemm_problem *problem, float beta) {
  if (beta == 1 || problem->names_beta || has_step(problem, TS_STEP_ADD)) return TS_OK;
  // BLAS's way to say that nothing is added. What a defined epilogue adds is not known here.
  if (beta == 0 && !problem->defined_epilogue) return TS_OK;
  return TS_INVALID("beta (%g) has nothing to multiply in epilogue=%s: it goes with add, bilinear, "
                    "or a defined epilogue that names it",
                    (double)beta, problem->epilogue);
}

// Elements from an operand's first to just past its last. False on overflow.
static bool measure_span(const ts_gemm_operand *operand, int64_t batch, int64_t *span) {
  int64_t down, across;
  return !__builtin_mul_overflow(operand->rows - 1, operand->ld, &down) &&
         !__builtin_mul_overflow(batch - 1, operand->batch_stride, &across) &&
         !__builtin_add_overflow(down, across, span) &&
         !__builtin_add_overflow(*span, operand->columns, span);
}

ts_status ts_check_operand(const char *name, ts_input given, int64_t batch,
                           ts_gemm_operand *operand) {
  if (given.ld < 0) return TS_INVALID("%s.ld is negative (%lld)", name, (long long)given.ld);
  if (given.batch_stride < 0)
    return TS_INVALID("%s.batch_stride is negative (%lld)", name, (long long)given.batch_stride);
  operand->alignment = MAX_ALIGNMENT;
  if (!operand->rows || !operand->columns || !batch) return TS_OK;

  if (operand->rows > 1 && given.ld < operand->columns)
    return TS_INVALID("%s.ld (%lld) is shorter than a row of %lld elements", name,
                      (long long)given.ld, (long long)operand->columns);
  operand->ld = operand->rows > 1 ? given.ld : 0;
  operand->batch_stride = batch > 1 ? given.batch_stride : 0;
  int64_t span, bytes = operand->element_bytes;
  if (!measure_span(operand, batch, &span) || __builtin_mul_overflow(span, bytes, &span) ||
      span > TS_MAX_BYTES)
    return TS_INVALID("the sizes and strides of %s overflow 2^48 bytes", name);
  TS_TRY(ts_check_aligned(name, ".data", given.data, bytes));
  uint64_t bits = (uintptr_t)given.data | (uint64_t)(operand->ld * bytes) |
                  (uint64_t)(operand->batch_stride * bytes) | MAX_ALIGNMENT;
  operand->alignment = (int32_t)(bits & -bits);
  return TS_OK;
}

static ts_gemm_operand shaped(int64_t rows, int64_t columns, bool transposed, ts_type type) {
  return (ts_gemm_operand){.rows = transposed ? columns : rows,
                           .columns = transposed ? rows : columns,
                           .element_bytes = ts_type_bytes(type)};
}

static void shape_operands(ts_gemm_problem *problem) {
  int64_t m = problem->m, n = problem->n, k = problem->k;
  ts_layout layout = problem->layout;
  const ts_type a_type = problem->x_type ? problem->x_type : problem->dtype;
  problem->a = shaped(m, ts_elements_for(a_type, k), layout == TS_TN || layout == TS_TT, a_type);
  problem->b = shaped(k, n, layout == TS_NT || layout == TS_TT, problem->dtype);
  problem->e = shaped(m, n, false, problem->out);
  for (int i = 0; i < problem->d_count; ++i) {
    ts_d_shape shape = problem->d_shape[i];
    problem->d[i] =
        shaped(shape == TS_D_FULL ? m : 1, shape == TS_D_ROW ? m : n, false, problem->d_type[i]);
  }
}

static ts_status check_batches_apart(const ts_gemm_operand *e, int64_t batch) {
  if (batch <= 1 || !e->rows || !e->columns) return TS_OK;
  int64_t matrix = (e->rows - 1) * e->ld + e->columns;
  bool interleaved =
      e->batch_stride >= e->columns && e->ld >= (batch - 1) * e->batch_stride + e->columns;
  if (e->batch_stride >= matrix || interleaved) return TS_OK;
  return TS_INVALID(
      "e.batch_stride (%lld) lets the batches of E overlap: it must be at least %lld, "
      "or interleave whole rows within e.ld",
      (long long)e->batch_stride, (long long)matrix);
}

ts_status ts_gemm_check_operands(const ts_gemm_args *args, ts_gemm_problem *problem) {
  int64_t batch = problem->batch;
  TS_TRY(ts_gemm_check_alpha(problem, args->alpha));
  TS_TRY(ts_gemm_check_beta(problem, args->beta));
  for (int i = problem->d_count; i < TS_MAX_D; ++i)
    if (args->d[i].data)
      return TS_INVALID("%s.data is given, but epilogue=%s takes %d D tensors", ts_d_names[i],
                        problem->epilogue, problem->d_count);
  TS_TRY(ts_check_operand("a", args->a, batch, &problem->a));
  TS_TRY(ts_check_operand("b", args->b, batch, &problem->b));
  for (int i = 0; i < problem->d_count; ++i) {
    ts_input d = args->d[i];
    if (problem->d_shape[i] != TS_D_FULL) d.ld = 0;
    TS_TRY(ts_check_operand(ts_d_names[i], d, batch, &problem->d[i]));
  }
  ts_input e = {args->e.data, args->e.ld, args->e.batch_stride};
  TS_TRY(ts_check_operand("e", e, batch, &problem->e));
  TS_TRY(check_batches_apart(&problem->e, batch));
  return ts_gemm_check_scales(args, problem);
}

ts_status ts_check_invariant(int invariant, ts_reduce reduce, int64_t *split_k) {
  if (!invariant) return TS_OK;
  if (reduce == TS_REDUCE_ATOMIC)
    return TS_INVALID("reduce=atomic does not go with invariant: it adds in any order");
  if (*split_k > 1)
    return TS_INVALID("split_k does not go with invariant: the slices would depend on the rows");
  *split_k = 1;
  return TS_OK;
}

void ts_make_dense(ts_gemm_operand *operand, int64_t rows, int64_t columns) {
  const int64_t bits = columns * operand->element_bytes | MAX_ALIGNMENT;
  if (operand->element_bytes)
    *operand = (ts_gemm_operand){
        rows, columns, rows > 1 ? columns : 0, 0, operand->element_bytes, (int32_t)(bits & -bits)};
}

// An odd count, since a transposed A has it as the length of its rows.
bool ts_product_typical(const void *checked, void *to) {
  enum { ROWS = 127 };
  const ts_gemm_problem *problem = checked;
  if (!problem->invariant || !problem->m || !problem->batch) return false;
  ts_gemm_problem *p = memcpy(to, problem, sizeof *p);
  p->m = ROWS, p->batch = 1;
  shape_operands(p);
  ts_gemm_operand *const operands[] = {&p->a, &p->b, &p->e, p->d, p->d + 1, p->d + 2, p->d + 3};
  for (size_t i = 0; i < sizeof operands / sizeof *operands; ++i)
    ts_make_dense(operands[i], operands[i]->rows, operands[i]->columns);
  if (p->weights != TS_B_PLAIN) p->b = problem->b, p->b.batch_stride = 0;
  return true;
}

ts_status ts_product_shape(const ts_set *set, const ts_gemm_args *args, ts_gemm_weights weights,
                           ts_gemm_problem *problem) {
  memset(problem, 0, sizeof *problem);
  problem->weights = weights;
  TS_TRY(ts_check_members(&ts_gemm_schema, args));
  problem->m = args->m, problem->n = args->n, problem->k = args->k;
  problem->batch = args->batch, problem->split_k = args->split_k;
  problem->invariant = args->invariant != 0;
  TS_TRY(ts_check_invariant(args->invariant, args->reduce, &problem->split_k));
  TS_TRY(check_types(args, problem));
  TS_TRY(check_epilogue(set, args->epilogue, problem));
  TS_TRY(check_element_operation(set, "a_op", args->a_op, problem->a_op));
  TS_TRY(check_element_operation(set, "b_op", args->b_op, problem->b_op));
  shape_operands(problem);
  return TS_OK;
}

ts_status ts_gemm_shape(const ts_set *set, const ts_gemm_args *args, ts_gemm_problem *problem) {
  return ts_product_shape(set, args, TS_B_PLAIN, problem);
}

ts_status ts_gemm_check(const ts_set *set, const ts_gemm_args *args, ts_gemm_problem *problem) {
  TS_TRY(ts_gemm_shape(set, args, problem));
  return ts_gemm_check_operands(args, problem);
}

static ts_status check_given(const char *name, const void *data, const ts_gemm_operand *operand) {
  return data || !operand->rows || !operand->columns ? TS_OK : TS_INVALID("%s.data is null", name);
}

ts_status ts_gemm_check_pointers(const ts_gemm_args *args, const ts_gemm_problem *problem) {
  if (!problem->m || !problem->n || !problem->batch) return TS_OK;
  TS_TRY(check_given("e", args->e.data, &problem->e));
  TS_TRY(check_given("a", args->a.data, &problem->a));
  TS_TRY(check_given("b", args->b.data, &problem->b));
  TS_TRY(ts_gemm_check_scale_pointers(args, problem));
  for (int i = 0; i < problem->d_count; ++i) {
    TS_TRY(check_given(ts_d_names[i], args->d[i].data, &problem->d[i]));
    if (ts_gemm_is_in_place(args, problem, i) &&
        memcmp(&problem->d[i], &problem->e, sizeof problem->e) != 0)
      return TS_INVALID("%s.data is e.data, but its strides or element size differ", ts_d_names[i]);
  }
  return TS_OK;
}
