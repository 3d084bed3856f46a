// Finds the bench commands among a log's lines, and splits them into options.
#include "gen/import/blas_log.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/text.h"
#include "gen/import/blas_call.h"

// What follows the program's name, or NULL. Its own messages begin with the name too, but have no
// options.
static char *find_options(const char *text, const char *program) {
  for (char *at = strcasestr(text, program); at; at = strcasestr(at, program)) {
    at += strlen(program);
    at += strspn(at, "\"'");
    if (at[strspn(at, BLANKS "\\\n")] == '-' && strchr(BLANKS, *at)) return at;
  }
  return NULL;
}

static bool has_command(const char *text) {
  return find_options(text, "rocblas-bench") || find_options(text, "hipblaslt-bench");
}

static char *unquoted(char *word) {
  word += strspn(word, "\"'");
  word[strcspn(word, "\"'")] = 0;
  return word;
}

static bool is_option(const char *word) {
  return word[0] == '-' && (word[1] == '-' || isalpha((unsigned char)word[1]));
}

static bool split_options(char *words, bench_call *call, failure *why) {
  // A comment, a pipe, a redirection or the next command ends this one.
  char *end = strpbrk(words, "#|>;&"), *rest = NULL;
  if (end && *end == '>' && end - words > 1 && strchr(BLANKS, end[-2])) --end; // as in 2>&1
  if (end) *end = 0;
  bench_option *last = NULL;
  for (char *word = strtok_r(words, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest)) {
    if (!is_option(word)) {
      if (!last || *last->value) return MALFORMED(why, "'%.40s' belongs to no option", word);
      last->value = unquoted(word);
      continue;
    }
    if (call->count == MAX_BENCH_OPTIONS)
      return MALFORMED(why, "the command has more than %d options", MAX_BENCH_OPTIONS);
    last = &call->options[call->count++];
    const char *name = strsep(&word, "=");
    *last = (bench_option){.name = name + strspn(name, "-"), .value = word ? unquoted(word) : ""};
  }
  return true;
}

static void read_command(reader *in, char *options, bool is_hipblaslt, size_t number) {
  bench_call call = {.is_hipblaslt = is_hipblaslt};
  buffer line = {0};
  failure cause;
  const bool has_second = has_command(options);
  if (has_second) MALFORMED(&cause, "the line has more than one command");
  if (!has_second && split_options(options, &call, &cause) &&
      bench_call_line(in, &call, &line, &cause))
    add_row(in, number, line.data);
  else
    reject_row(in, number, &cause);
  buffer_free(&line);
}

// Cuts off the next line. A backslash joins the one after to it, and so does an option at that
// one's start, where a pasted command was wrapped.
static char *next_line(char **text, size_t *line_count) {
  char *line = *text;
  *line_count = 1;
  for (char *end = line; (end = strchr(end, '\n')) && end > line; ++*line_count) {
    const char *next = end + 1 + strspn(end + 1, BLANKS);
    const bool is_wrapped = !strncmp(next, "--", 2) && isalpha((unsigned char)next[2]);
    if (end[-1] != '\\' && !is_wrapped) break;
    if (end[-1] == '\\') end[-1] = ' ';
    *end = ' ';
  }
  return trimmed(strsep(text, "\n"));
}

bool is_blas_log(const char *text) {
  if (!has_command(text)) return false;
  char *copy = allocated(strdup(text)), *rest = copy;
  bool found = false;
  for (size_t line_count; rest && !found;) {
    const char *line = next_line(&rest, &line_count);
    found = *line != '#' && has_command(line);
  }
  free(copy);
  return found;
}

bool read_blas_log(reader *in, char *text, failure *why) {
  size_t commented = 0, others = 0, first_other = 0, line_count = 0;
  for (size_t number = 1; text; number += line_count) {
    char *line = next_line(&text, &line_count);
    char *hipblaslt = find_options(line, "hipblaslt-bench");
    char *rocblas = find_options(line, "rocblas-bench");
    const bool is_hipblaslt = hipblaslt && (!rocblas || hipblaslt < rocblas);
    if (*line == '#')
      commented += hipblaslt || rocblas;
    else if (hipblaslt || rocblas)
      read_command(in, is_hipblaslt ? hipblaslt : rocblas, is_hipblaslt, number);
    else if (*line && !others++)
      first_other = number;
    if (!has_room(in, why)) return false;
  }
  note(in, "BLAS is column-major, so m and n, and A and B, are swapped");
  if (in->deployed->scale || in->deployed->weights || in->deployed->packed)
    note(in, "--scale, --weights and --packed do not act on BLAS logs");
  if (commented) note(in, "commands that are commented out: %zu", commented);
  if (others) note(in, "lines without a command: %zu, from line %zu on", others, first_other);
  return true;
}
