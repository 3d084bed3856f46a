// Reads and writes problem lines of any operator, driven by its table of keys.
#include "gen/problem/problem.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "gen/base/spelling.h"
#include "gen/problem/problem_syntax.h"
#include "runtime/core/names.h"

enum { MAX_KEYS = 64, MAX_OPERATORS = 256 };

static const char blanks[] = " \t\r\n\v\f";

#define BAD(why, ...) fail_with(why, EXIT_BAD_INPUT, __VA_ARGS__)

static int64_t index_of(const char *word, const char *const *words) {
  for (int64_t i = 0; words && words[i]; ++i)
    if (strcasecmp(word, words[i]) == 0) return i;
  return -1;
}

static size_t count_of(const char *const *words) {
  size_t count = 0;
  while (words[count])
    ++count;
  return count;
}

static bool read_number(const ts_key *key, const char *text, int64_t *number, failure *why) {
  *number = 0;
  if (key->zero && strcasecmp(text, key->zero) == 0) return true;
  char *rest = NULL;
  errno = 0;
  *number = strtoll(text, &rest, 10);
  if (!isdigit((unsigned char)*text) || *rest || (key->zero && *number == 0))
    return BAD(why, "%s takes %s%sa whole number from %d up, not '%s'", key->name,
               key->zero ? key->zero : "", key->zero ? " or " : "", key->zero != NULL, text);
  return !errno || BAD(why, "%s=%s does not fit in 64 bits", key->name, text);
}

static bool read_numbers(const ts_key *key, const char *text, ts_number_list *list, failure *why) {
  char copy[TS_LINE_SIZE], *rest = copy;
  (void)snprintf(copy, sizeof copy, "%s", text);
  for (const char *number; (number = strsep(&rest, ","));) {
    if (list->count == TS_LINE_LIST_SIZE)
      return BAD(why, "%s lists more than %d numbers", key->name, TS_LINE_LIST_SIZE);
    if (!read_number(key, number, &list->items[list->count++], why)) return false;
  }
  return true;
}

static bool read_real(const ts_key *key, const char *text, float *real, failure *why) {
  char *rest = NULL;
  errno = 0;
  *real = strtof(text, &rest);
  const bool lost = errno == ERANGE && (*real == 0 || isinf(*real));
  if (!*rest && !lost && (key->positive ? *real > 0 : isfinite(*real))) return true;
  return BAD(why, "%s takes a %s number such as 0.5, not '%s'%s", key->name,
             key->positive ? "positive" : "finite", text,
             lost ? ", which is outside f32's range" : "");
}

static bool read_choice(const ts_key *key, const char *text, int64_t *choice, failure *why) {
  *choice = index_of(text, key->words);
  if (*choice >= 0) return true;
  return BAD(why, "unknown value '%s' for %s; did you mean '%s'?", text, key->name,
             nearest_spelling(text, key->words, count_of(key->words)));
}

static bool read_value(const ts_key *key, const char *text, void *fields, failure *why) {
  void *field = (char *)fields + key->offset;
  if (!*text) return BAD(why, "%s has no value; write it with no space after '='", key->name);
  if (key->kind == TS_KEY_NUMBER) return read_number(key, text, field, why);
  if (key->kind == TS_KEY_NUMBERS) return read_numbers(key, text, field, why);
  if (key->kind == TS_KEY_REAL) return read_real(key, text, field, why);
  if (key->kind == TS_KEY_CHOICE) return read_choice(key, text, field, why);
  int64_t choice = 0;
  if (key->words && !read_choice(key, text, &choice, why)) return false;
  if (key->words) text = key->words[choice];
  if (key->kind == TS_KEY_TYPE) *(int64_t *)field = ts_type_named(text);
  return key->kind == TS_KEY_TYPE ||
         snprintf(field, TS_LINE_NAME_SIZE, "%s", text) < TS_LINE_NAME_SIZE ||
         BAD(why, "%s is longer than %d characters", key->name, TS_LINE_NAME_SIZE - 1);
}

static bool read_pair(problem *item, char *pair, bool *given, failure *why) {
  const ts_schema *schema = item->op->schema;
  char *equals = strchr(pair, '=');
  if (!equals || equals == pair)
    return BAD(why, "expected KEY=VALUE with no space around '=', not '%s'", pair);
  *equals = 0;
  const char *names[MAX_KEYS];
  size_t count = 0;
  const ts_key *key = schema->keys;
  for (; key->name && strcasecmp(pair, key->name) != 0; ++key)
    if (!key->absent) names[count++] = key->name;
  if (!key->name)
    return BAD(why, "unknown key '%s' for %s; did you mean '%s'?", pair, schema->name,
               nearest_spelling(pair, names, count));
  if (key->absent) return BAD(why, "%s has no key %s: %s", schema->name, key->name, key->absent);
  if (given[key - schema->keys]) return BAD(why, "%s is given twice", key->name);
  given[key - schema->keys] = true;
  return read_value(key, equals + 1, item->fields, why);
}

static const ts_operator *find_operator(const char *word, const ts_set *set, failure *why) {
  const char *names[MAX_OPERATORS];
  size_t count = 0;
  for (const ts_operator *op; count < MAX_OPERATORS && (op = ts_operator_at(set, count));) {
    if (word && strcasecmp(word, op->schema->name) == 0) return op;
    names[count++] = op->schema->name;
  }
  if (!word || strchr(word, '='))
    BAD(why, "a problem begins with its operator, as in 'gemm m=16 n=4096 k=4096'");
  else
    BAD(why, "unknown operator '%s'; did you mean '%s'?", word,
        nearest_spelling(word, names, count));
  return NULL;
}

bool is_problem_operator(const char *word, const ts_set *set) {
  failure ignored;
  return strlen(word) < TS_LINE_NAME_SIZE && find_operator(word, set, &ignored);
}

static const problem_syntax *syntax_of(const ts_operator *op) {
#define RETURN_IF_IT_IS(name)                                                                      \
  if (op == &ts_##name##_operator) return &name##_syntax;
  TS_EACH_CODED_OPERATOR(RETURN_IF_IT_IS)
  return &single_pass_syntax;
}

static bool write_line(problem *item) {
  const size_t size = ts_write_line(item->op->schema, item->fields, NULL, 0) + 1;
  item->line = malloc(size);
  if (item->line) ts_write_line(item->op->schema, item->fields, item->line, size);
  return item->line != NULL;
}

static bool out_of_memory(failure *why) {
  return fail_with(why, EXIT_CHECK_FAILED, "out of memory");
}

static bool read_line(problem *item, const char *line, const ts_set *set, bool prunes,
                      failure *why) {
  char words[TS_LINE_SIZE], *rest = NULL;
  size_t length = strcspn(line, "#");
  while (length && strchr(blanks, line[length - 1]))
    --length;
  if (length >= sizeof words)
    return BAD(why, "the line is longer than %d characters", TS_LINE_SIZE - 1);
  memcpy(words, line, length);
  words[length] = 0;

  item->op = find_operator(strtok_r(words, blanks, &rest), set, why);
  if (!item->op) return false;
  const ts_schema *schema = item->op->schema;
  item->syntax = syntax_of(item->op);
  item->fields = calloc(1, item->syntax->fields_size);
  if (!item->fields) return out_of_memory(why);
  memcpy(item->fields, schema->line_defaults, schema->line_size);

  bool given[MAX_KEYS] = {0};
  for (char *pair; (pair = strtok_r(NULL, blanks, &rest));)
    if (!read_pair(item, pair, given, why)) return false;
  for (size_t i = 0; schema->keys[i].name; ++i)
    if (schema->keys[i].required && !given[i])
      return BAD(why, "%s needs the key %s", schema->name, schema->keys[i].name);
  failure idle = {0};
  if (!item->syntax->complete(item->op, item->fields, set, &idle, why)) return false;
  if (*idle.message && !prunes) return BAD(why, "%s", idle.message);
  return write_line(item) || out_of_memory(why);
}

static void problem_free(problem *item) {
  if (!item) return;
  free(item->fields);
  free(item->line);
  free(item->origin);
  free(item->role);
  free(item->pattern);
  problem_free(item->fallback);
  free(item->fallback_note);
  free(item);
}

static bool make_room(problem_list *list) {
  if (list->count < list->capacity) return true;
  size_t capacity = 2 * list->capacity + 16;
  problem **items = (problem **)realloc((void *)list->items, capacity * sizeof(problem *));
  if (items) *list = (problem_list){items, list->count, capacity};
  return items != NULL;
}

static bool add_problem(problem_list *list, const char *line, const char *origin, const ts_set *set,
                        bool prunes, failure *why) {
  problem *item = calloc(1, sizeof *item);
  if (item) item->origin = strdup(origin);
  failure cause = {0};
  if (item && item->origin && make_room(list) ? read_line(item, line, set, prunes, &cause)
                                              : out_of_memory(&cause)) {
    list->items[list->count++] = item;
    return true;
  }
  problem_free(item);
  if (*origin) return fail_with(why, cause.exit_status, "%s: %s", origin, cause.message);
  return fail_with(why, cause.exit_status, "in '%.200s': %s", line, cause.message);
}

bool problem_list_add_from(problem_list *list, const char *line, const char *origin,
                           const ts_set *set, failure *why) {
  return add_problem(list, line, origin, set, false, why);
}

bool problem_list_add_pruned(problem_list *list, const char *line, const char *origin,
                             const ts_set *set, failure *why) {
  return add_problem(list, line, origin, set, true, why);
}

bool problem_list_add_line(problem_list *list, const char *line, const ts_set *set, failure *why) {
  return problem_list_add_from(list, line, "", set, why);
}

void problem_list_drop_last(problem_list *list) {
  problem_free(list->items[--list->count]);
}

void problem_list_free(problem_list *list) {
  for (size_t i = 0; i < list->count; ++i)
    problem_free(list->items[i]);
  free((void *)list->items);
  *list = (problem_list){0};
}

const char *problem_line(const problem *item) {
  return item->line;
}

const char *problem_origin(const problem *item) {
  return item->origin;
}

const char *problem_operator(const problem *item) {
  return item->op->schema->name;
}

const char *problem_role(const problem *item) {
  return item->role ? item->role : "";
}

count_range problem_counts(const problem *item) {
  return item->counts;
}

bool problem_type_exists(const problem *item, const ts_target *target) {
  _Alignas(max_align_t) char checked[TS_MAX_PROBLEM_BYTES];
  return item->syntax->on_target(item->fields, target, checked) == TS_OK;
}

ts_status problem_select(const problem *item, ts_context *context, const char *instance,
                         ts_selection *selection) {
  selection->size = sizeof *selection;
  return item->syntax->select(item->fields, context, instance, selection);
}
