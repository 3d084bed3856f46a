#include "problem_line.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "names.h"

enum { FULL_ALIGNMENT = 16 };

typedef struct writer {
  char *text;
  size_t room, length;
} writer;

__attribute__((format(printf, 2, 3))) static void put(writer *w, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const bool fits = w->length < w->room;
  w->length += (size_t)vsnprintf(fits ? w->text + w->length : NULL, fits ? w->room - w->length : 0,
                                 format, arguments);
  va_end(arguments);
}

// The fewest digits that read back as the same float, with a point whatever the locale has.
static void put_real(writer *w, float real) {
  char text[32];
  for (int digits = 6; digits <= 9; ++digits) {
    snprintf(text, sizeof text, "%.*g", digits, (double)real);
    if (strtof(text, NULL) == real) break;
  }
  for (const char *at = text; *at; ++at)
    if (strchr("0123456789e+-inf", *at))
      put(w, "%c", *at);
    else if (at > text && isdigit((unsigned char)at[-1]))
      put(w, ".");
}

static void put_value(writer *w, const ts_key *key, const void *field) {
  const ts_number_list *list = field;
  if (key->kind == TS_KEY_NUMBER) put(w, "%lld", (long long)*(const int64_t *)field);
  if (key->kind == TS_KEY_REAL) put_real(w, *(const float *)field);
  if (key->kind == TS_KEY_CHOICE) put(w, "%s", key->words[*(const int64_t *)field]);
  if (key->kind == TS_KEY_TYPE) put(w, "%s", ts_type_name((ts_type) * (const int64_t *)field));
  if (key->kind == TS_KEY_NAME) put(w, "%s", (const char *)field);
  for (int64_t i = 0; key->kind == TS_KEY_NUMBERS && i < list->count; ++i)
    put(w, "%s%lld", i ? "," : "", (long long)list->items[i]);
}

size_t ts_key_size(const ts_key *key) {
  return key->kind == TS_KEY_REAL      ? sizeof(float)
         : key->kind == TS_KEY_NAME    ? TS_LINE_NAME_SIZE
         : key->kind == TS_KEY_NUMBERS ? sizeof(ts_number_list)
                                       : sizeof(int64_t);
}

bool ts_key_has_default(const ts_schema *schema, const ts_key *key, const void *line) {
  const void *field = (const char *)line + key->offset;
  const void *standard = (const char *)schema->line_defaults + key->offset;
  if (key->kind == TS_KEY_NUMBERS) return !((const ts_number_list *)field)->count;
  if (key->kind == TS_KEY_NAME) return strcmp(field, standard) == 0;
  return memcmp(field, standard, ts_key_size(key)) == 0;
}

size_t ts_write_line(const ts_schema *schema, const void *line, char *text, size_t room) {
  writer w = {.room = room};
  w.text = text;
  put(&w, "%s", schema->name);
  for (const ts_key *key = schema->keys; key->name; ++key) {
    if (!key->required && !key->always && ts_key_has_default(schema, key, line)) continue;
    put(&w, " %s=", key->name);
    put_value(&w, key, (const char *)line + key->offset);
  }
  return w.length;
}

ts_type ts_portable_type(ts_type type, const ts_target *target) {
  return strcmp(ts_type_name(type), target->fp8) == 0 ? TS_FP8 : type;
}

void ts_note_offset(int64_t *offset, int64_t alignment, int64_t element_bytes, int64_t strides) {
  const int64_t bits = strides * element_bytes | FULL_ALIGNMENT;
  if (!element_bytes || alignment >= (bits & -bits)) return;
  if (!*offset || alignment / element_bytes < *offset) *offset = alignment / element_bytes;
}
