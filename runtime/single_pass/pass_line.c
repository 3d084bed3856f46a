// A single pass's problem line.
#include "names.h"
#include "problem_line.h"
#include "single_pass.h"

int64_t *ts_pass_key(const ts_schema *schema, void *line, const char *prefix, const char *name) {
  const ts_key *key = ts_key_named(schema, prefix, name);
  return key ? (int64_t *)((char *)line + key->offset) : NULL;
}

// As fp8 where the operator has that word, so that a line serves every target.
static ts_type spelled_type(const ts_member *member, ts_type type, const ts_target *target) {
  for (const char *const *word = member->words; *word; ++word)
    if (ts_type_named(*word) == TS_FP8) return ts_portable_type(type, target);
  return type;
}

void ts_pass_to_line(const void *checked, const void *args, const ts_target *target, void *line) {
  const ts_pass_problem *problem = checked;
  const ts_schema *schema = problem->schema;
  for (const ts_key *key = schema->keys; key->name; ++key) {
    const ts_member *member = key->member;
    if (!member || member->kind == TS_MEMBER_REAL) continue;
    int64_t value = ts_number_of(args, member);
    if (ts_pass_is_trait(schema, member)) value = spelled_type(member, (ts_type)value, target);
    if (!member->like || value != ts_number_of(args, member->like))
      memcpy((char *)line + key->offset, &value, sizeof value);
  }
  const ts_pass_tensor *t = problem->tensors;
  for (const ts_tensor *tensor = schema->tensors; tensor->name; ++tensor, ++t) {
    if (tensor->optional) *ts_pass_key(schema, line, "", tensor->name) = t->type != 0;
    if (!ts_pass_has_elements(t)) continue;
    if (t->rows > 1) *ts_pass_key(schema, line, "ld_", tensor->name) = ts_unless(t->ld, t->columns);
    if (t->batches > 1)
      *ts_pass_key(schema, line, "stride_", tensor->name) =
          ts_unless(t->batch_stride, t->rows * (t->rows > 1 ? t->ld : t->columns));
    ts_note_offset(ts_pass_key(schema, line, "", "offset"), t->alignment, ts_type_bytes(t->type),
                   t->ld | t->batch_stride);
  }
}
