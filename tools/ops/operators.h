// Finds what an operator gives the tools.
#ifndef TOOLS_OPERATORS_H
#define TOOLS_OPERATORS_H

#include "tools/harness/operator_tools.h"

// Any operator without code of its own is a single pass.
const operator_tools *tools_for(const char *op);

#endif
