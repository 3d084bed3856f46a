#include "operator.h"

const ts_operator *ts_operator_at(const ts_set *set, size_t index) {
  size_t linked = 0;
  while (linked < index && ts_linked_operators[linked])
    ++linked;
  if (ts_linked_operators[linked] || !set || !set->own_operators)
    return ts_linked_operators[linked];
  return set->own_operators[index - linked];
}

const ts_operator *ts_operator_named(const ts_set *set, const char *name) {
  const ts_operator *op;
  for (size_t i = 0; (op = ts_operator_at(set, i)) && strcmp(op->schema->name, name) != 0; ++i)
    continue;
  return op;
}

int ts_problem_traits(const ts_operator *op, const void *problem, const char **traits) {
  ts_any_row row;
  memset(&row, 0, sizeof row);
  op->wanted_row(problem, &row);
  int count = 0;
  for (; op->schema->traits[count]; ++count)
    traits[count] = ts_text_in(&row, op->schema->traits[count]);
  return count;
}
