// BLAS computes D = op(A) op(B) in column-major order. Read by rows, the same memory holds the
// transposes, and E = op(B)' op(A)': our A is their B, and our m their n.
#include "gen/import/blas_call.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gen/import/words.h"

enum { ABSENT = -1 };
// The values of --scaleA and --scaleB.
enum { NO_SCALE, ONE_SCALE, ROW_SCALES, MX_SCALES };

// These only steer the benchmark or the library's choice of kernel.
static const char *const *const idle_options =
    WORDS("i", "iters", "j", "cold_iters", "v", "verify", "t", "algo", "algo_method", "api_method",
          "solution_index", "requested_solution", "flags", "device", "initialization", "rotating",
          "flush", "use_gpu_timer", "print_kernel_info", "workspace", "user_allocated_workspace",
          "splitk", "wgm", "skip_slow_solution_ratio", "atomics_allowed", "atomics_not_allowed",
          "log_function_name", "any_stride", "scale_type", "bias_type", "bias_source", "aux_type",
          "activation_arg1", "activation_arg2", "lde", "stride_e", "math_mode", "outofplace",
          "alphai", "betai");

// Each option, and what it asks for.
static const char *const *const missing_features = WORDS(
    "batch_mode", "arrays of pointers", "grouped_gemm", "a group of products of different sizes",
    "gradient", "a gradient", "use_e", "a second output", "amaxD", "the output's largest magnitude",
    "amaxScaleA", "computed scales", "amaxScaleB", "computed scales", "scaleC", "a scale on C",
    "scaleD", "a scale on the output", "scaleAlpha_vector", "a vector for alpha", "swizzleA",
    "hipBLASLt's weight order", "swizzleB", "hipBLASLt's weight order");

typedef struct matrix {
  int64_t ld, stride; // or ABSENT
} matrix;

// In their terms.
typedef struct blas_gemm {
  int64_t m, n, k, batch;
  matrix a, b, c, d;
  float alpha, beta;
  int64_t a_scale, b_scale;
  bool in_place, has_four_bit_b;
  const char *out;
} blas_gemm;

// The last value under any of these names, or NULL.
static const char *value_of(bench_call *call, const char *const *names) {
  const char *value = NULL;
  for (bench_option *o = call->options; o < call->options + call->count; ++o) {
    if (!is_one_of(o->name, names)) continue;
    o->used = true;
    value = o->value;
  }
  return value;
}

static bool is_on(bench_call *call, const char *name) {
  const char *value = value_of(call, WORDS(name));
  return value && !is_one_of(value, WORDS("0", "false"));
}

static bool number_of(bench_call *call, const char *const *names, int64_t standard, int64_t *number,
                      failure *why) {
  const char *value = value_of(call, names);
  *number = standard;
  return !value || read_whole_number(value, number) ||
         MALFORMED(why, "%s takes a whole number, not '%.40s'", *names, value);
}

static bool size_of(bench_call *call, const char *const *names, int64_t *size, failure *why) {
  return number_of(call, names, ABSENT, size, why) &&
         (*size != ABSENT || MALFORMED(why, "the command lacks -%s", *names));
}

static bool real_of(bench_call *call, const char *name, float standard, float *real, failure *why) {
  const char *value = value_of(call, WORDS(name));
  char *rest = NULL;
  *real = value ? strtof(value, &rest) : standard;
  return !value || (rest > value && !*rest && isfinite(*real)) ||
         MALFORMED(why, "%s takes a finite number, not '%.40s'", name, value);
}

static bool matrix_of(bench_call *call, const char *ld, const char *stride, matrix *operand,
                      failure *why) {
  return number_of(call, WORDS(ld), ABSENT, &operand->ld, why) &&
         number_of(call, WORDS(stride), ABSENT, &operand->stride, why);
}

static bool read_function(bench_call *call, blas_gemm *gemm, failure *why) {
  const char *name = value_of(call, WORDS("f", "function"));
  if (!name && !call->is_hipblaslt) return MALFORMED(why, "the command lacks -f, the function");
  // Only the extended functions have a D apart from C.
  const bool has_only_c = name && is_one_of(name, WORDS("gemm", "gemm_strided_batched"));
  gemm->in_place = is_on(call, "c_equal_d") || has_only_c;
  if (name && is_one_of(name, WORDS("gemm_batched", "gemm_batched_ex")))
    return UNSERVED(why, "%s takes arrays of pointers, and our batches have strides", name);
  if (name && !has_only_c &&
      !is_one_of(name, WORDS("matmul", "gemm_ex", "gemm_strided_batched_ex")))
    return UNSERVED(why, "no operator does the function '%.40s'", name);
  for (const char *const *feature = missing_features; *feature; feature += 2)
    if (is_on(call, feature[0]))
      return UNSERVED(why, "--%s asks for %s, which no operator has", feature[0], feature[1]);
  if (!number_of(call, WORDS("batch_count", "batch"), 1, &gemm->batch, why)) return false;
  if (name && is_one_of(name, WORDS("gemm", "gemm_ex"))) gemm->batch = 1;
  return true;
}

static bool read_shape(bench_call *call, blas_gemm *gemm, failure *why) {
  if (!size_of(call, WORDS("m", "sizem"), &gemm->m, why) ||
      !size_of(call, WORDS("n", "sizen"), &gemm->n, why) ||
      !size_of(call, WORDS("k", "sizek"), &gemm->k, why) ||
      !matrix_of(call, "lda", "stride_a", &gemm->a, why) ||
      !matrix_of(call, "ldb", "stride_b", &gemm->b, why) ||
      !matrix_of(call, "ldc", "stride_c", &gemm->c, why) ||
      !matrix_of(call, "ldd", "stride_d", &gemm->d, why))
    return false;
  if (gemm->in_place || (gemm->d.ld == ABSENT && !call->is_hipblaslt)) gemm->d.ld = gemm->c.ld;
  if (gemm->in_place || (gemm->d.stride == ABSENT && gemm->d.ld == gemm->c.ld))
    gemm->d.stride = gemm->c.stride;
  return real_of(call, "alpha", 1, &gemm->alpha, why) && real_of(call, "beta", 0, &gemm->beta, why);
}

static bool append_layout(bench_call *call, const blas_gemm *gemm, buffer *line, failure *why) {
  const char *const *const names[] = {WORDS("transB", "transposeB"), WORDS("transA", "transposeA")};
  char layout[3] = "";
  for (size_t i = 0; i < 2; ++i) {
    const char *value = value_of(call, names[i]);
    const char *letter = translated(value ? value : "n", WORDS("n", "n", "t", "t", "c", "t"));
    if (!letter) return MALFORMED(why, "%s takes N or T, not '%.40s'", *names[i], value);
    layout[i] = *letter;
  }
  if (gemm->a_scale == MX_SCALES)
    return !strcmp(layout, "nt") || UNSERVED(why, "MX types need --transA T and --transB N");
  buffer_printf(line, " layout=%s", layout);
  return true;
}

static bool type_of(reader *in, bench_call *call, const char *name, const char **type,
                    failure *why) {
  const char *precision = value_of(call, WORDS("r", "precision"));
  const char *value = value_of(call, WORDS(name));
  if (!value) value = precision;
  if (value) {
    *type = type_spelled(value);
    return *type || UNSERVED(why, "no operator has the type '%.40s'", value);
  }
  const char *asked = in->deployed->dtype;
  *type = call->is_hipblaslt ? "f16" : "f32";
  if (asked) *type = is_eight_bits(asked) && *name > 'b' ? "bf16" : asked;
  if (!asked) note(in, "assumed %s, the benchmark's default, where a command has no type", *type);
  return true;
}

static bool check_arithmetic(reader *in, bench_call *call, const char *input, failure *why) {
  const char *compute = value_of(call, WORDS("compute_type"));
  if (compute && is_one_of(compute, WORDS("d", "f64_r")))
    return UNSERVED(why, "no operator computes in %s", compute);
  if (compute && !is_one_of(compute, WORDS("s", "f32_r", "c_f32_r", "i32_r", "c_i32_r")))
    note(in, "compute_type %.40s is read as full f32, the only one here", compute);
  for (const char *const *name = WORDS("compute_input_typeA", "compute_input_typeB"); *name;
       ++name) {
    const char *value = value_of(call, WORDS(*name)), *type = value ? type_spelled(value) : NULL;
    if (type && strcmp(type, input) != 0)
      return UNSERVED(why, "--%s converts %s to %s, which no operator does", *name, input, type);
  }
  return true;
}

// Only flatmm has these, so their A is taken for weights.
static bool append_mx_types(reader *in, const char *a, const char *b, blas_gemm *gemm, buffer *line,
                            failure *why) {
  const char *weights = mx_type_of(a), *input = mx_type_of(b);
  if (!weights || !input)
    return UNSERVED(why, "only fp4 and OCP's e4m3 have block scales, not %s", weights ? b : a);
  note(in, "assumed that an A with block scales holds MX weights, which are packed for flatmm");
  gemm->has_four_bit_b = is_four_bits(input);
  buffer_printf(line, " dtype=%s weights=%s out=%s", input, weights, gemm->out);
  return true;
}

static bool append_types(reader *in, bench_call *call, blas_gemm *gemm, buffer *line,
                         failure *why) {
  const char *a, *b, *c;
  if (!type_of(in, call, "a_type", &a, why) || !type_of(in, call, "b_type", &b, why) ||
      !type_of(in, call, "d_type", &gemm->out, why) || !check_arithmetic(in, call, a, why))
    return false;
  if (is_eight_bits(gemm->out)) return UNSERVED(why, "no operator writes %s", gemm->out);
  if (value_of(call, WORDS("c_type")) && gemm->beta != 0) {
    if (!type_of(in, call, "c_type", &c, why)) return false;
    if (strcmp(c, gemm->out) != 0)
      return UNSERVED(why, "C is %s and D is %s, but they must have one type", c, gemm->out);
  }
  if (gemm->a_scale == MX_SCALES) return append_mx_types(in, a, b, gemm, line, why);
  if (strcmp(a, b) != 0) return UNSERVED(why, "no operator multiplies %s by %s", a, b);
  if (is_mx(a)) return UNSERVED(why, "%s needs block scales: --scaleA 3 and --scaleB 3", a);
  if (!strcmp(a, "fp8") && !in->deployed->dtype)
    note(in, "assumed that f8_r is fp8, each architecture's own e4m3");
  buffer_printf(line, " dtype=%s out=%s", portable_type(in, a), gemm->out);
  return true;
}

// Older versions have a switch where newer ones have 1.
static bool scale_mode(bench_call *call, const char *name, int64_t *mode, failure *why) {
  const char *value = value_of(call, WORDS(name));
  *mode = ONE_SCALE;
  if (value && !*value) return true;
  return number_of(call, WORDS(name), NO_SCALE, mode, why) &&
         (*mode <= MX_SCALES ||
          UNSERVED(why, "--%s %s is a kind of block scale that no operator has", name, value));
}

static bool read_scales(bench_call *call, blas_gemm *gemm, failure *why) {
  return scale_mode(call, "scaleA", &gemm->a_scale, why) &&
         scale_mode(call, "scaleB", &gemm->b_scale, why) &&
         ((gemm->a_scale == MX_SCALES) == (gemm->b_scale == MX_SCALES) ||
          UNSERVED(why, "only one of A and B has block scales, but an MX product needs both"));
}

static void append_scale(reader *in, const blas_gemm *gemm, buffer *line) {
  const int64_t a = gemm->a_scale, b = gemm->b_scale, finer = a > b ? a : b;
  if (finer == NO_SCALE || finer == MX_SCALES) return;
  if (!a || !b) note(in, "where only one of A and B has a scale, the other gets one of 1");
  buffer_printf(line, " scale=%s", finer == ROW_SCALES ? "row" : "tensor");
  if (finer == ROW_SCALES && a != b) buffer_printf(line, " one_scale=%c", a == finer ? 'a' : 'b');
}

static void append_strides(buffer *line, char operand, matrix given, int64_t batch) {
  if (given.ld > 0) buffer_printf(line, " ld%c=%" PRId64, operand, given.ld);
  if (given.stride != ABSENT && batch > 1)
    buffer_printf(line, " stride_%c=%" PRId64, operand, given.stride);
}

// Their strides count values, and ours for mxfp4 bytes. Packed weights have their own.
static bool append_input_strides(const blas_gemm *gemm, buffer *line, failure *why) {
  matrix input = gemm->b, weights = gemm->a;
  if (gemm->has_four_bit_b) {
    if (input.ld % 2 > 0 || input.stride % 2 > 0)
      return UNSERVED(why, "ldb or stride_b is odd, but a row of 4-bit values begins a byte");
    if (input.ld > 0) input.ld /= 2;
    if (input.stride > 0) input.stride /= 2;
  }
  if (gemm->a_scale == MX_SCALES) weights = (matrix){ABSENT, weights.stride ? ABSENT : 0};
  append_strides(line, 'a', input, gemm->batch);
  append_strides(line, 'b', weights, gemm->batch);
  return true;
}

static bool append_bias(reader *in, bench_call *call, const blas_gemm *gemm, buffer *steps,
                        failure *why) {
  if (!is_on(call, "bias_vector")) return true;
  const char *given = value_of(call, WORDS("bias_type"));
  const char *type = given ? type_spelled(given) : NULL;
  if (type && strcmp(type, gemm->out) != 0) {
    const char *const *floats = WORDS("bf16", "f16", "f32");
    if (!is_one_of(type, floats) || !is_one_of(gemm->out, floats))
      return UNSERVED(why, "the bias is %s and D is %s, but they must have one type", type,
                      gemm->out);
    note(in, "assumed that a bias in %s is converted to %s: ours has the output's type", type,
         gemm->out);
  }
  buffer_printf(steps, "+bias");
  return true;
}

static bool append_activation(bench_call *call, buffer *steps, failure *why) {
  const char *given = value_of(call, WORDS("activation_type"));
  if (!given || !strcasecmp(given, "none")) return true;
  // hipBLASLt's GELU is the approximation with tanh.
  const char *step = translated(given, WORDS("relu", "relu", "gelu", "gelu_tanh", "swish", "silu"));
  if (step) buffer_printf(steps, "+%s", step);
  return step || UNSERVED(why, "no operator has the activation '%.40s'", given);
}

static bool append_epilogue(reader *in, bench_call *call, const blas_gemm *gemm, buffer *line,
                            failure *why) {
  buffer steps = {0};
  if (gemm->alpha != 1 || gemm->beta != 0) {
    buffer_printf(&steps, "+bilinear");
    buffer_printf(line, " alpha=%.9g beta=%.9g", gemm->alpha, gemm->beta);
    if (gemm->in_place) buffer_printf(line, " in_place=1");
    if (!gemm->in_place) append_strides(line, 'd', gemm->c, gemm->batch);
    if (!gemm->in_place && gemm->c.stride != ABSENT && gemm->batch > 1 &&
        is_on(call, "bias_vector"))
      note(in, "assumed that the bias has C's batch stride, since a line has one stride_d");
    if (gemm->beta == 0) note(in, "alpha needs epilogue=bilinear, which has a D even for beta 0");
  }
  const bool ok = append_bias(in, call, gemm, &steps, why) && append_activation(call, &steps, why);
  if (steps.size) buffer_printf(line, " epilogue=%s", steps.data + 1);
  buffer_free(&steps);
  return ok;
}

bool bench_call_line(reader *in, bench_call *call, buffer *line, failure *why) {
  blas_gemm gemm = {0};
  if (!read_function(call, &gemm, why) || !read_shape(call, &gemm, why) ||
      !read_scales(call, &gemm, why))
    return false;
  buffer_printf(line, "%s m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " batch=%" PRId64,
                gemm.a_scale == MX_SCALES ? "flatmm" : "gemm", gemm.n, gemm.m, gemm.k, gemm.batch);
  if (!append_types(in, call, &gemm, line, why) || !append_layout(call, &gemm, line, why) ||
      !append_input_strides(&gemm, line, why))
    return false;
  append_strides(line, 'e', gemm.d, gemm.batch);
  append_scale(in, &gemm, line);
  if (!append_epilogue(in, call, &gemm, line, why)) return false;
  for (const bench_option *o = call->options; o < call->options + call->count; ++o)
    if (!o->used && !is_one_of(o->name, idle_options))
      note(in, "the option '%.40s' is ignored", o->name);
  return true;
}
