#include "tools/ops/operators.h"

const operator_tools *tools_for(const char *op) {
#define RETURN_IF_IT_IS(name)                                                                      \
  if (!strcmp(op, #name)) return &name##_tools;
  TS_EACH_CODED_OPERATOR(RETURN_IF_IT_IS)
  return &single_pass_tools;
}
