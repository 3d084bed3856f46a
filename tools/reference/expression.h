// The reference's own reading of epilogues and element operations, such as `silu(acc + d0) * d1`.
#ifndef REFERENCE_EXPRESSION_H
#define REFERENCE_EXPRESSION_H

#include "gen/base/failure.h"
#include "tools/reference/bounded.h"

enum { MAX_EXPRESSION_TERMS = 1024 };

typedef struct expression_term {
  enum { TERM_NUMBER, TERM_VARIABLE, TERM_OPERATION } kind;
  int index; // of the variable, or the operation
  double number;
} expression_term;

// In postfix order.
typedef struct expression {
  int count;
  expression_term terms[MAX_EXPRESSION_TERMS];
} expression;

// `variables` ends with NULL, and gives the order of the values that evaluation takes.
bool expression_parse(expression *parsed, const char *text, const char *const *variables,
                      failure *why);
bounded expression_evaluate(const expression *parsed, const bounded *values, arithmetic how);

#endif
