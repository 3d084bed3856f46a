#include "gen/base/memory.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gen/base/failure.h"

void exit_out_of_memory(void) {
  (void)fputs("tilesmith: out of memory\n", stderr);
  _Exit(EXIT_CHECK_FAILED);
}

void *allocated(void *pointer) {
  if (!pointer) exit_out_of_memory();
  return pointer;
}

void *allocate_zeroed(size_t count, size_t size) {
  return allocated(calloc(count ? count : 1, size));
}

void *with_room(void *items, size_t *capacity, size_t wanted, size_t size) {
  if (items && wanted <= *capacity) return items;
  *capacity = wanted + wanted / 2 + 8;
  return allocated(reallocarray(items, *capacity, size));
}

char *new_string(const char *format, ...) {
  char *string = NULL;
  va_list values;
  va_start(values, format);
  if (vasprintf(&string, format, values) < 0) exit_out_of_memory();
  va_end(values);
  return string;
}

void buffer_append(buffer *to, const char *data, size_t size) {
  to->data = with_room(to->data, &to->capacity, to->size + size + 1, 1);
  if (size) memcpy(to->data + to->size, data, size);
  to->size += size;
  to->data[to->size] = 0;
}

void buffer_printf(buffer *to, const char *format, ...) {
  char *string = NULL;
  va_list values;
  va_start(values, format);
  int size = vasprintf(&string, format, values);
  va_end(values);
  if (size < 0) exit_out_of_memory();
  buffer_append(to, string, (size_t)size);
  free(string);
}

void buffer_shell_word(buffer *to, const char *word) {
  const char *quote = *word && fnmatch("*[!A-Za-z0-9_+,./=-]*", word, 0) ? "" : "'";
  buffer_printf(to, " %s", quote);
  for (; *word; ++word)
    buffer_printf(to, "%s%c", *word == '\'' ? "'\\'" : "", *word);
  buffer_printf(to, "%s", quote);
}

void buffer_free(buffer *bytes) {
  free(bytes->data);
  *bytes = (buffer){0};
}
