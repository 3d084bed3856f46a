#include "gen/problem/problem_syntax.h"

#include "runtime/core/names.h"

void line_arguments(const ts_schema *schema, const void *line, void *args) {
  memcpy(args, schema->defaults, schema->args_size);
  for (const ts_key *key = schema->keys; key->name; ++key) {
    if (!key->member) continue;
    const void *field = (const char *)line + key->offset;
    void *member = (char *)args + key->member->offset;
    if (key->kind == TS_KEY_NAME)
      *(const void **)member = field;
    else if (key->kind == TS_KEY_REAL)
      *(float *)member = *(const float *)field;
    else if (*(const int64_t *)field != TS_UNSET)
      ts_set_number(args, key->member, *(const int64_t *)field);
  }
}

void *made_up_address(int64_t offset, ts_type type) {
  return (void *)(uintptr_t)(MADE_UP_ADDRESS + offset * ts_type_bytes(type)); // NOLINT
}

bool accepted(ts_status status, failure *why) {
  return status == TS_OK || fail_with(why, EXIT_BAD_INPUT, "%s", ts_last_error());
}
