#include "gen/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/encoding.h"
#include "gen/base/files.h"

enum { DOS_END = 0x1a };

bool read_input_bytes(const char *path, buffer *bytes, failure *why) {
  if (strcmp(path, "-") != 0 ? read_file_at(AT_FDCWD, path, MAX_INPUT_BYTES, bytes)
                             : read_to_end(STDIN_FILENO, MAX_INPUT_BYTES, bytes))
    return true;
  if (errno == EFBIG)
    return fail_with(why, EXIT_BAD_INPUT, "%s is larger than %d MiB", path, MAX_INPUT_BYTES >> 20);
  return fail_with(why, EXIT_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
}

// Joined files have byte order marks in their middle, and pasted text has no-break spaces.
static size_t blank_length(const char *at) {
  static const char *const blanks[] = {"\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\xaf", "\v", "\f"};
  for (size_t i = 0; i < sizeof blanks / sizeof *blanks; ++i)
    if (*at == *blanks[i] && !strncmp(at, blanks[i], strlen(blanks[i]))) return strlen(blanks[i]);
  return *at == DOS_END;
}

bool decode_text(const char *path, buffer *bytes, failure *why) {
  const char *cause = convert_to_utf8(bytes);
  if (cause) return fail_with(why, EXIT_BAD_INPUT, "cannot read %s: %s", path, cause);
  char *to = bytes->data;
  for (const char *at = to; *at;) {
    const size_t blank = blank_length(at);
    char c = *at;
    at += blank ? blank : c == '\r' && at[1] == '\n' ? 2 : 1;
    if (blank) c = ' ';
    if (c == '\r') c = '\n';
    if ((c < ' ' || c > '~') && c != '\t' && c != '\n') c = '?';
    *to++ = c;
  }
  *to = 0;
  bytes->size = (size_t)(to - bytes->data);
  return true;
}

char *trimmed(char *text) {
  text += strspn(text, BLANKS);
  for (char *end = strchr(text, 0); end > text && strchr(BLANKS, end[-1]);)
    *--end = 0;
  return text;
}
