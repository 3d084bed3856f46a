#include "gen/base/json_line.h"

#include <stdio.h>
#include <stdlib.h>

#include "gen/base/memory.h"

void print_json_line(json_t *value) {
  json_dumpf(allocated(value), stdout, JSON_REAL_PRECISION(6));
  putchar('\n');
  json_decref(value);
}

json_t *json_text(const char *text) {
  json_t *value = json_string(text);
  if (value) return value;
  char *ascii = new_string("%s", text);
  for (char *c = ascii; *c; ++c)
    if (*c & 0x80) *c = '?';
  value = json_string(ascii);
  free(ascii);
  return value;
}
