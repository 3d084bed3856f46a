// Compares what a mixture-of-experts kernel wrote with the reference's bounds.
#include "tools/harness/numbers.h"
#include "tools/ops/moe/reference.h"

typedef struct matrix {
  const char *name;
  ts_type type;
  int64_t rows, columns;
  const int32_t *experts; // of each row, which counts only if it has one; NULL: all rows count
} matrix;

static bool matches(matrix m, const bounded *expected, const void *got, double *bound_used,
                    failure *why) {
  long long wrong = 0, first = 0, last = 0, left = m.columns, right = 0;
  for (int64_t row = 0; row < m.rows; ++row)
    for (int64_t column = 0; column < m.columns && (!m.experts || m.experts[row] >= 0); ++column) {
      const int64_t i = row * m.columns + column;
      if (bounded_admits(expected[i], m.type, load_element(m.type, got, i), bound_used)) continue;
      if (!wrong++) first = i;
      last = i;
      if (column < left) left = column;
      if (column > right) right = column;
    }
  return !wrong ||
         fail_with(why, EXIT_CHECK_FAILED,
                   "%lld of %lld elements are wrong, in rows %lld to %lld and columns %lld to "
                   "%lld; %s[%lld][%lld] is %.9g, not %.9g within %.2g",
                   wrong, (long long)m.rows * m.columns, first / m.columns, last / m.columns, left,
                   right, m.name, first / m.columns, first % m.columns,
                   load_element(m.type, got, first), expected[first].value, expected[first].error);
}

bool moe_intermediate_matches(const moe_inputs *in, const bounded *expected, const void *got,
                              double *bound_used, failure *why) {
  const ts_moe_problem *p = &in->problem;
  const matrix m = {"intermediate", p->x_type, p->tokens * p->topk, p->inter, in->routing.local};
  return matches(m, expected, got, bound_used, why);
}

bool moe_output_matches(const moe_inputs *in, const bounded *expected, const void *got,
                        double *bound_used, failure *why) {
  const ts_moe_problem *p = &in->problem;
  return matches((matrix){"output", p->out, p->tokens, p->hidden, NULL}, expected, got, bound_used,
                 why);
}
