// The output of --json.
#ifndef GEN_JSON_LINE_H
#define GEN_JSON_LINE_H

#include <jansson.h>

// Prints the value on one line of standard output, and releases it.
void print_json_line(json_t *value);

// A JSON string even from text that is not UTF-8, as a path may be: such bytes become '?'.
json_t *json_text(const char *text);

#endif
