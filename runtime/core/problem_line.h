// Writes problem lines, by the table of keys that also reads them.
#ifndef TS_PROBLEM_LINE_H
#define TS_PROBLEM_LINE_H

#include "registry.h"

enum { TS_LINE_SIZE = 1024 };

// The canonical line: keys in their table's order, and defaults left out. Returns its length, and
// like snprintf cuts it short to fit.
size_t ts_write_line(const ts_schema *schema, const void *line, char *text, size_t room);
bool ts_key_has_default(const ts_schema *schema, const ts_key *key, const void *line);
size_t ts_key_size(const ts_key *key);

// ---- For an operator's `to_line`

// A key's value, unless that is the one that goes without saying.
static inline int64_t ts_unless(int64_t value, int64_t standard) {
  return value == standard ? TS_UNSET : value;
}
static inline int64_t ts_type_unless(ts_type type, ts_type standard) {
  return type == standard ? TS_TYPE_DEFAULT : type;
}
// The target's own e4m3 is spelled `fp8`, so that the line suits any target.
ts_type ts_portable_type(ts_type type, const ts_target *target);
// Lowers `*offset` to explain an alignment that the strides, or-ed together, do not.
void ts_note_offset(int64_t *offset, int64_t alignment, int64_t element_bytes, int64_t strides);

#endif
