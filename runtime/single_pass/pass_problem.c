#include "pass_problem.h"

TS_CHECK_PROBLEM_TYPE(ts_pass_problem);

ts_input *ts_pass_argument(void *args, const ts_tensor *tensor) {
  return (ts_input *)((char *)args + tensor->offset);
}

bool ts_pass_is_trait(const ts_schema *schema, const ts_member *member) {
  return member->kind == TS_MEMBER_TYPE && member != schema->quantised.scale_type;
}

int ts_pass_role(const ts_pass_problem *problem, const ts_tensor *tensor) {
  const bool is_given =
      problem->scaling == TS_SCALING_GIVEN && tensor == problem->schema->quantised.scales;
  return is_given ? TS_TENSOR_INPUT : (int)tensor->role;
}
