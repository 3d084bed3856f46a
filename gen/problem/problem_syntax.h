// What an operator gives the reader of problem lines beside its keys: what they mean together.
#ifndef GEN_PROBLEM_SYNTAX_H
#define GEN_PROBLEM_SYNTAX_H

#include <jansson.h>

#include "gen/problem/problem.h"
#include "runtime/core/operator.h"
#include "runtime/core/problem_line.h"

// `fields` is the operator's own struct, which begins with its line's keys.
typedef struct problem_syntax {
  size_t fields_size;
  // Checks the keys together, and resets those that only restate their default. One that can have
  // no effect is reset too, and `idle` then names it.
  bool (*complete)(const ts_operator *op, void *fields, const ts_set *set, failure *idle,
                   failure *why);
  // The runtime's checked problem, with the target's own types. TS_NOT_SERVED if it lacks them.
  ts_status (*on_target)(const void *fields, const ts_target *target, void *checked);
  ts_status (*select)(const void *fields, ts_context *context, const char *instance,
                      ts_selection *selection);
  // Appends the general instance's need (see needs.h), and then one for each way to specialise.
  void (*list_needs)(const problem *item, json_t *needs);
  // NULL, or a function that gives tiles to try beside the plan's own.
  json_t *(*tiles)(const problem *item);
  // NULL, or a function that gives NULL or why no tuning row may be for this line.
  const char *(*why_not_tuned)(const void *fields);
} problem_syntax;

#define DECLARE_SYNTAX(name) extern const problem_syntax name##_syntax;
TS_EACH_CODED_OPERATOR(DECLARE_SYNTAX)
extern const problem_syntax single_pass_syntax;

struct problem {
  const ts_operator *op;
  const problem_syntax *syntax;
  void *fields;
  char *line, *origin;
  char *role, *pattern; // NULL unless it is a model's
  count_range counts;
  problem *fallback; // these two as in problem_series
  char *fallback_note;
};

// The operator's own struct, or NULL for a problem of another operator.
static inline const void *problem_fields(const problem *item, const problem_syntax *syntax) {
  return item->syntax == syntax ? item->fields : NULL;
}

// The operator's default arguments, with those that the line's keys set. Texts point into `line`.
void line_arguments(const ts_schema *schema, const void *line, void *args);

// False, with ts_last_error() as the cause, unless the status is TS_OK.
bool accepted(ts_status status, failure *why);

// A line's pointers are made up: they lie its `offset` past this address, or past NULL.
enum { MADE_UP_ADDRESS = 256, MAX_PADDING = 1 << 20 };
void *made_up_address(int64_t offset, ts_type type);

#endif
