// How the core indexes the instances of mixture of experts.
#include "index.h"
#include "moe_check.h"
#include "names.h"

static const char *weights_trait(ts_gemm_weights weights) {
  return ts_weights_name(weights == TS_B_INT4    ? TS_WEIGHTS_INT4
                         : weights == TS_B_MXFP4 ? TS_WEIGHTS_MXFP4
                                                 : TS_WEIGHTS_DTYPE);
}

// X(a row's field, the problem's value). A tensor scale is a row scale with a stride of 0.
#define MOE_TRAITS(X)                                                                              \
  X(dtype, ts_type_name(problem->dtype))                                                           \
  X(x_type, ts_type_name(problem->x_type))                                                         \
  X(out, ts_type_name(problem->out))                                                               \
  X(weights, weights_trait(problem->weights))                                                      \
  X(scale, ts_scale_name(problem->scale == TS_SCALE_TENSOR ? TS_SCALE_ROW : problem->scale))       \
  X(act, ts_expert_activation_name(problem->act))

#define NAME(field, value) #field,
#define FROM_ROW(field, value) *traits++ = instance->row.moe.field;
// Every instance sorts.
#define FROM_PROBLEM(field, value) *traits++ = problem->part == TS_MOE_SORT ? NULL : (value);

static const char *const names[] = {MOE_TRAITS(NAME)};

static void instance_traits(const ts_instance *instance, const char **traits) {
  MOE_TRAITS(FROM_ROW);
}

static void problem_traits(const void *checked, const char **traits) {
  const ts_moe_problem *problem = checked;
  MOE_TRAITS(FROM_PROBLEM);
}

static ts_tuning_facts tuning_facts(const void *checked) {
  const ts_moe_problem *p = checked;
  return (ts_tuning_facts){
      .features = {p->part, p->form, p->split_k, p->reduce, p->gated, p->bias, p->quantised_input,
                   p->group_shift1, p->x.alignment, p->w1.alignment, p->w2.alignment,
                   p->output.alignment},
      .sizes = {p->tokens, p->hidden, p->inter, p->experts, p->topk, p->global_experts},
  };
}

#define COMPARE_INT(name) ((a->name > b->name) - (a->name < b->name))
#define COMPARE_TEXT(name) strcmp(a->name, b->name)
#define COMPARE(kind, name) order = order ? order : COMPARE_##kind(name);

static int compare_products(const ts_gemm_row *a, const ts_gemm_row *b) {
  int order = 0;
  TS_GEMM_FIELDS(COMPARE)
  return order;
}

static int compare_rows(const ts_instance *left, const ts_instance *right) {
  const ts_moe_row *a = &left->row.moe, *b = &right->row.moe;
  int order = 0;
  TS_MOE_FIELDS(COMPARE)
  if (!order) order = compare_products(&a->gate_up, &b->gate_up);
  return order ? order : compare_products(&a->down, &b->down);
}

_Static_assert(sizeof(ts_moe_problem) % sizeof(uint64_t) == 0, "the cache compares whole words");

const ts_indexed_operator ts_indexed_moe = {
    .op = &ts_moe_operator,
    .problem_size = sizeof(ts_moe_problem),
    .trait_count = sizeof names / sizeof *names,
    .trait_names = names,
    .instance_traits = instance_traits,
    .problem_traits = problem_traits,
    .tuning_facts = tuning_facts,
    .compare_rows = compare_rows,
};
