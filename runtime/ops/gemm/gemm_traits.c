// How the core indexes the instances of gemm and flatmm.
#include "gemm.h"
#include "index.h"
#include "product.h"

// X(a row's field, the problem's value)
#define PRODUCT_TRAITS(X)                                                                          \
  X(dtype, ts_type_name(problem->dtype))                                                           \
  X(out, ts_type_name(problem->out))
#define GEMM_TRAITS(X)                                                                             \
  PRODUCT_TRAITS(X)                                                                                \
  X(layout, ts_layout_name(problem->layout))                                                       \
  X(epilogue, problem->epilogue)                                                                   \
  X(a_op, problem->a_op)                                                                           \
  X(b_op, problem->b_op)                                                                           \
  X(scale, ts_scale_name(problem->scale))
#define FLATMM_TRAITS(X)                                                                           \
  PRODUCT_TRAITS(X)                                                                                \
  X(weights, weights_word(problem->weights))                                                       \
  X(gated, problem->gate == TS_STEP_END ? "none" : ts_step_name(problem->gate))                    \
  X(epilogue, problem->epilogue)                                                                   \
  X(a_op, problem->a_op)                                                                           \
  X(scale, ts_scale_name(problem->scale))

#define NAME(field, value) #field,
#define FROM_ROW(field, value) *traits++ = instance->row.gemm.field;
#define FROM_PROBLEM(field, value) *traits++ = (value);

static const char *const gemm_names[] = {GEMM_TRAITS(NAME)};
static const char *const flatmm_names[] = {FLATMM_TRAITS(NAME)};

static void gemm_instance_traits(const ts_instance *instance, const char **traits) {
  GEMM_TRAITS(FROM_ROW);
}

static void flatmm_instance_traits(const ts_instance *instance, const char **traits) {
  FLATMM_TRAITS(FROM_ROW);
}

static void gemm_problem_traits(const void *checked, const char **traits) {
  const ts_gemm_problem *problem = checked;
  GEMM_TRAITS(FROM_PROBLEM);
}

static void flatmm_problem_traits(const void *checked, const char **traits) {
  const ts_gemm_problem *problem = checked;
  FLATMM_TRAITS(FROM_PROBLEM);
}

static ts_tuning_facts tuning_facts(const void *checked) {
  const ts_gemm_problem *p = checked;
  return (ts_tuning_facts){
      .features = {p->split_k, p->reduce, p->group_shift, p->a.alignment, p->b.alignment,
                   p->e.alignment, p->d_count > 0 ? p->d[0].alignment : 0},
      .sizes = {p->m, p->n, p->k, p->batch},
  };
}

static int compare_rows(const ts_instance *left, const ts_instance *right) {
  const ts_gemm_row *a = &left->row.gemm, *b = &right->row.gemm;
  int order = 0;
#define COMPARE_INT(name) ((a->name > b->name) - (a->name < b->name))
#define COMPARE_TEXT(name) strcmp(a->name, b->name)
#define COMPARE(kind, name) order = order ? order : COMPARE_##kind(name);
  TS_GEMM_FIELDS(COMPARE)
  return order;
}

_Static_assert(sizeof(ts_gemm_problem) % sizeof(uint64_t) == 0, "the cache compares whole words");

const ts_indexed_operator ts_indexed_gemm = {
    .op = &ts_gemm_operator,
    .problem_size = sizeof(ts_gemm_problem),
    .trait_count = sizeof gemm_names / sizeof *gemm_names,
    .trait_names = gemm_names,
    .instance_traits = gemm_instance_traits,
    .problem_traits = gemm_problem_traits,
    .tuning_facts = tuning_facts,
    .compare_rows = compare_rows,
};

const ts_indexed_operator ts_indexed_flatmm = {
    .op = &ts_flatmm_operator,
    .problem_size = sizeof(ts_gemm_problem),
    .trait_count = sizeof flatmm_names / sizeof *flatmm_names,
    .trait_names = flatmm_names,
    .instance_traits = flatmm_instance_traits,
    .problem_traits = flatmm_problem_traits,
    .tuning_facts = tuning_facts,
    .compare_rows = compare_rows,
};
