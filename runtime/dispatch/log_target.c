// The reader of problem lines is not in the runtime, so this goes by their form: an operator, then
// KEY=VALUE pairs. That tells them from a config's `gemm { arch = ... }` too.
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): pread
#endif
#include "log_target.h"

#include <errno.h>
#include <unistd.h>

#include "problem_line.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

typedef struct scan {
  // The current line, cut short in a long comment, with one space for each run of blanks.
  char text[2 * TS_LINE_SIZE];
  size_t length;
  bool has_content; // beyond a byte order mark and ASCII's blanks
  bool has_problem, has_note, is_log;
} scan;

static bool is_pair(const char *word) {
  const size_t key = strspn(word, LETTERS);
  if (!key || word[key] != '=') return false;
  const char *value = word + key + 1;
  return *value && !value[strspn(value, LETTERS "0123456789+-.,")];
}

static bool is_problem(char *text) {
  char *rest = NULL;
  const char *word = strtok_r(text, " ", &rest);
  // Any name will do: other sets, with other operators, may share the file.
  if (!word || word[strspn(word, LETTERS "0123456789")]) return false;
  int pairs = 0;
  for (; (word = strtok_r(NULL, " ", &rest)); ++pairs)
    if (!is_pair(word)) return false;
  return pairs > 0;
}

// These two return false for what no problem file has.
static bool end_line(scan *s) {
  s->text[s->length] = 0;
  s->length = 0;
  s->is_log = strcmp(s->text, TS_LOG_HEADER) == 0;
  // Unlike `#!` and `#define`.
  s->has_note |= strncmp(s->text, "# ", 2) == 0;
  s->text[strcspn(s->text, "#")] = 0;
  return !*s->text || (s->has_problem = is_problem(s->text));
}

static bool take_byte(scan *s, unsigned char byte) {
  if (byte == '\n' || byte == '\r') return end_line(s);
  // Outside comments, all that a problem file has beyond ASCII is blanks, such as no-break spaces.
  const bool blank = byte <= ' ' || byte >= 0x80;
  s->has_content |= byte > ' ';
  if (blank && (!s->length || s->text[s->length - 1] == ' ')) return byte != 0;
  if (s->length + 1 == sizeof s->text) return memchr(s->text, '#', s->length) != NULL;
  s->text[s->length++] = (char)(blank ? ' ' : byte);
  return byte != 0;
}

int ts_check_log_target(int file, int64_t limit, int64_t *line) {
  scan s = {0};
  *line = 1;
  char block[4096], previous = 0;
  for (int64_t offset = 0; offset < limit;) {
    const ssize_t size = pread(file, block, sizeof block, offset);
    if (size < 0) return errno;
    if (!size) break;
    if (!offset && size > 1 && (!memcmp(block, "\xff\xfe", 2) || !memcmp(block, "\xfe\xff", 2)))
      return TS_NOT_UTF8;
    const bool marked = !offset && size > 2 && !memcmp(block, "\xef\xbb\xbf", 3);
    for (ssize_t i = marked ? 3 : 0; i < size; previous = block[i++]) {
      if (!take_byte(&s, (unsigned char)block[i])) return TS_NOT_PROBLEMS;
      if (s.is_log) return 0;
      *line += block[i] == '\r' || (block[i] == '\n' && previous != '\r');
    }
    offset += size;
  }
  if (!end_line(&s)) return TS_NOT_PROBLEMS;
  *line = 1;
  return s.has_problem || s.has_note || !s.has_content ? 0 : TS_NOT_PROBLEMS;
}
