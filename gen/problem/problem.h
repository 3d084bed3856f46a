// Problem lines, such as `gemm m=16 n=4096 k=4096 dtype=bf16 epilogue=bias+gelu`.
#ifndef GEN_PROBLEM_H
#define GEN_PROBLEM_H

#include "gen/base/failure.h"
#include "runtime/core/problem_line.h"

// Opaque outside the operators' own files. Owns its strings.
typedef struct problem problem;

typedef struct problem_list {
  problem **items;
  size_t count, capacity;
} problem_list;

// Appends to `list`, which starts zeroed. Messages name the file, line, key and the nearest
// valid spelling. `set` gives the names that the config defined.
bool problem_list_add_line(problem_list *list, const char *line, const ts_set *set, failure *why);
// For a line that a program made up or stored: a key without effect is dropped, and not refused.
// `origin` is "file:line", or "".
bool problem_list_add_pruned(problem_list *list, const char *line, const char *origin,
                             const ts_set *set, failure *why);
// Appends a line of a file; `origin` is "file:line".
bool problem_list_add_from(problem_list *list, const char *line, const char *origin,
                           const ts_set *set, failure *why);
// Appends the lines of a file's decoded text, which it cuts up.
bool problem_list_add_text(problem_list *list, char *text, const char *path, const ts_set *set,
                           failure *why);
void problem_list_drop_last(problem_list *list);
void problem_list_free(problem_list *list);

bool is_problem_operator(const char *word, const ts_set *set);

// The canonical line: keys in a fixed order, and defaults left out, except `dtype` and `heads`.
const char *problem_line(const problem *item);
// "file:line", or "" for a problem from the command line.
const char *problem_origin(const problem *item);
const char *problem_operator(const problem *item);
// What it does in its model, such as "qkv projection", or "".
const char *problem_role(const problem *item);

// A model's problem stands for the same call at each of these token counts; its own is the last.
// Both are 0 for any other problem.
typedef struct count_range {
  int64_t first, last;
} count_range;
count_range problem_counts(const problem *item);

// One call of a model, whatever its token count.
typedef struct problem_series {
  const char *origin, *role;
  const char *pattern; // a line in which each '$' stands for the count
  // NULL, or the pattern for a target that lacks its type, and what to say after that one's name.
  const char *fallback, *fallback_note;
} problem_series;
// Appends the call at the last of the counts, to stand for all of them.
bool problem_list_add_sample(problem_list *list, problem_series series, count_range counts,
                             const ts_set *set, failure *why);
// Appends that call at one of those counts, with the same origin and role, and no fallback.
bool problem_list_add_count(problem_list *list, const problem *item, int64_t count,
                            const ts_set *set, failure *why);

// Appends the same problem, with the names that `set` defines.
bool problem_list_add_copy(problem_list *list, const problem *item, const ts_set *set,
                           failure *why);

// The problem as the target runs it: a model's call falls back on 16 bits where its type is
// lacking. Any other problem is itself. The result lives as long as `item`.
const problem *problem_on(const problem *item, const ts_target *target);
// Says on standard error which kinds of call fall back on the target, each once.
void note_fallbacks(const problem_list *list, const ts_target *target);

// A model runs without norm, rope and route too. Drops its calls of each, with a note, if the set
// has instances but none of that operator.
void drop_optional_calls(problem_list *list, const ts_set *set);

// False if the target lacks the problem's type; ts_last_error() then says so.
bool problem_type_exists(const problem *item, const ts_target *target);

// The runtime's own selection. `instance` forces one, or is NULL. When the status is
// TS_NOT_SERVED, ts_last_error() says why.
ts_status problem_select(const problem *item, ts_context *context, const char *instance,
                         ts_selection *selection);

#endif
