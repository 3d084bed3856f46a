// What an operator gives the reader of problem lines: its keys, and what they mean together.
#ifndef GEN_PROBLEM_SYNTAX_H
#define GEN_PROBLEM_SYNTAX_H

#include "gen/problem/problem.h"

enum { PROBLEM_NAME_SIZE = 128, PROBLEM_LINE_SIZE = 1024, PROBLEM_LIST_SIZE = 256 };

typedef struct number_list {
  int64_t count, items[PROBLEM_LIST_SIZE];
} number_list;

typedef enum key_kind {
  KEY_NUMBER,  // int64_t, not negative
  KEY_REAL,    // float
  KEY_CHOICE,  // int64_t, an index into `words`
  KEY_NAME,    // char[PROBLEM_NAME_SIZE]
  KEY_NUMBERS, // number_list, written with commas; empty by default
} key_kind;

typedef struct problem_key {
  const char *name;
  key_kind kind;
  size_t offset; // in the operator's fields
  bool required, always_written;
  bool positive;            // a real whose 0 would mean the default to the runtime; it may be `inf`
  const char *const *words; // ends with NULL. For a number, words[0] spells 0
} problem_key;

// A key of a similar operator, and why this one has none.
typedef struct absent_key {
  const char *name, *reason;
} absent_key;

typedef struct problem_syntax {
  const char *name;
  const problem_key *keys;       // in canonical order; ends with a zeroed one
  const absent_key *absent_keys; // likewise, or NULL
  const void *defaults;          // the fields of a line that gives no key
  size_t fields_size;
  // Checks the keys together, and resets those that only restate their default. One that can have
  // no effect is reset too, and `idle` then names it.
  bool (*complete)(void *fields, const ts_set *set, failure *idle, failure *why);
  ts_type (*dtype)(const void *fields);
  ts_status (*select)(const void *fields, ts_context *context, const char *instance,
                      ts_selection *selection);
} problem_syntax;

// The operator's own struct, or NULL for a problem of another operator.
const void *problem_fields(const problem *item, const problem_syntax *syntax);

// Appends a line of a file; `origin` is "file:line".
bool problem_list_add_from(problem_list *list, const char *line, const char *origin,
                           const ts_set *set, failure *why);

// Appends the lines of a file's decoded text, which it cuts up.
bool problem_list_add_text(problem_list *list, char *text, const char *path, const ts_set *set,
                           failure *why);

bool is_problem_operator(const char *word);

// One call of a model, whatever its token count.
typedef struct problem_series {
  const char *origin, *role;
  const char *pattern; // a line in which each '$' stands for the count
} problem_series;

// Appends the call at the last of the counts, to stand for all of them.
bool problem_list_add_sample(problem_list *list, problem_series series, count_range counts,
                             const ts_set *set, failure *why);

#endif
