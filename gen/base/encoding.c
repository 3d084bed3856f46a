#include "gen/base/encoding.h"

#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static bool convert(buffer *bytes, size_t skipped, const char *encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if ((intptr_t)converter == -1) return false;
  size_t left = bytes->size - skipped, capacity = 2 * left + 1, room = capacity - 1;
  char *text = allocate_zeroed(capacity, 1), *to = text, *from = bytes->data + skipped;
  const bool valid = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
  iconv_close(converter);
  buffer_free(bytes);
  *bytes = (buffer){text, (size_t)(to - text), capacity};
  return valid;
}

const char *convert_to_utf8(buffer *bytes) {
  // UTF-32's little-endian mark begins like UTF-16's.
  static const struct {
    const char *mark, *encoding;
    size_t size;
  } marks[] = {{"\xff\xfe\0\0", "UTF-32LE", 4},
               {"\0\0\xfe\xff", "UTF-32BE", 4},
               {"\xff\xfe", "UTF-16LE", 2},
               {"\xfe\xff", "UTF-16BE", 2}};
  buffer_append(bytes, "", 0);
  for (size_t i = 0; i < sizeof marks / sizeof *marks; ++i) {
    if (bytes->size < marks[i].size || memcmp(bytes->data, marks[i].mark, marks[i].size) != 0)
      continue;
    if (convert(bytes, marks[i].size, marks[i].encoding)) break;
    return "it is not in the encoding that its byte order mark names; save it as UTF-8";
  }
  return memchr(bytes->data, 0, bytes->size)
             ? "it is not text, or is UTF-16 without a byte order mark; save it as UTF-8"
             : NULL;
}
