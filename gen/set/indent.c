#include "gen/set/indent.h"

#include <stdbool.h>
#include <string.h>

enum { BRACE_INDENT = 2, CONTINUATION_INDENT = 4 };

typedef struct layout {
  int depth;
  bool in_comment;    // inside /* */
  bool in_directive;  // the last line was a directive that ended in a backslash
  bool continues;     // the last code line left its statement open
  bool blank_allowed; // neither at the start nor after an opening brace
  bool blank_is_owed;
} layout;

static bool is_blank(char c) {
  return c == ' ' || c == '\t' || c == '\r';
}

static const char *without_blanks(const char *start, const char *end) {
  while (start < end && is_blank(end[-1]))
    --end;
  return end;
}

// Returns the closing quote, or `at` if there is none: an apostrophe may separate digits.
static const char *skip_literal(const char *at, const char *end) {
  for (const char *c = at + 1; c < end; ++c) {
    if (*c == *at) return c;
    if (*c == '\\') ++c;
  }
  return at;
}

// Follows braces and comments. Returns the line's last character of code, or 0.
static char scan_code(layout *state, const char *at, const char *end) {
  char last = 0;
  for (; at < end; ++at) {
    const char *plain = at;
    at += strcspn(at, state->in_comment ? "*\n" : "/\"'{}\n"); // only blanks lie past `end`
    const char *code_end = without_blanks(plain, at);
    if (!state->in_comment && code_end > plain) last = code_end[-1];
    if (at >= end) break;
    if (state->in_comment) {
      if (at[1] == '/') state->in_comment = false, ++at;
    } else if (at[0] == '/' && at[1] == '/') {
      break;
    } else if (at[0] == '/' && at[1] == '*') {
      state->in_comment = true, ++at;
    } else {
      if (*at == '"' || *at == '\'') at = skip_literal(at, end);
      if (*at == '{') ++state->depth;
      if (*at == '}' && state->depth) --state->depth;
      last = *at;
    }
  }
  return last;
}

static int indent_of(const layout *state, const char *line) {
  int indent = state->depth * BRACE_INDENT;
  if (state->in_directive) return CONTINUATION_INDENT;
  if (state->in_comment) return indent + (*line == '*');
  if (*line == '#') return strncmp(line, "#pragma", strlen("#pragma")) ? 0 : indent;
  if (*line == '}') return indent ? indent - BRACE_INDENT : 0;
  return indent + (state->continues ? CONTINUATION_INDENT : 0);
}

static void add_line(layout *state, const char *line, const char *end, buffer *out) {
  if (state->blank_is_owed && *line != '}') buffer_append(out, "\n", 1);
  for (int left = indent_of(state, line); left > 0; left -= 8)
    buffer_append(out, "        ", left < 8 ? (size_t)left : 8);
  buffer_append(out, line, (size_t)(end - line));
  buffer_append(out, "\n", 1);
  char last = 0;
  if (state->in_directive || (*line == '#' && !state->in_comment))
    state->in_directive = end[-1] == '\\';
  else
    last = scan_code(state, line, end);
  if (last) state->continues = !strchr(";{}:", last);
  state->blank_allowed = last != '{';
  state->blank_is_owed = false;
}

void reindent(const char *source, buffer *out) {
  layout state = {0};
  buffer_append(out, "", 0);
  while (*source) {
    const char *line = source, *end = strchrnul(source, '\n');
    source = *end ? end + 1 : end;
    while (line < end && is_blank(*line))
      ++line;
    end = without_blanks(line, end);
    if (line < end)
      add_line(&state, line, end, out);
    else
      state.blank_is_owed = state.blank_allowed;
  }
}
