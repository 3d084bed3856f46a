#include "schema.h"

#include <float.h>
#include <math.h>

#include "names.h"

ts_status ts_read_args(const ts_schema *schema, const void *theirs, void *ours) {
  TS_TRY(
      ts_read_struct(schema->args_name, theirs, schema->first_args_size, ours, schema->args_size));
  memcpy(ours, theirs, sizeof(size_t));
  return TS_OK;
}

const ts_key *ts_key_named(const ts_schema *schema, const char *prefix, const char *name) {
  const size_t length = strlen(prefix);
  for (const ts_key *key = schema->keys; key->name; ++key)
    if (strncmp(key->name, prefix, length) == 0 && strcmp(key->name + length, name) == 0)
      return key;
  return NULL;
}

static bool is_wide(const ts_member *member) {
  return member->kind == TS_MEMBER_SIZE || member->kind == TS_MEMBER_INTEGER;
}

int64_t ts_number_of(const void *args, const ts_member *member) {
  const void *at = (const char *)args + member->offset;
  return is_wide(member) ? *(const int64_t *)at : *(const int *)at;
}

void ts_set_number(void *args, const ts_member *member, int64_t value) {
  const int narrow = (int)value;
  if (is_wide(member))
    memcpy((char *)args + member->offset, &value, sizeof value);
  else
    memcpy((char *)args + member->offset, &narrow, sizeof narrow);
}

static ts_status check_size(const ts_member *member, int64_t size) {
  const int64_t limit = member->limit;
  if (!limit || size <= limit) return ts_check_size(member->name, size);
  const bool as_power = limit > 1 << 16 && (limit & (limit - 1)) == 0;
  return TS_INVALID("%s (%lld) is above the limit of %s%lld", member->name, (long long)size,
                    as_power ? "2^" : "", as_power ? __builtin_ctzll(limit) : (long long)limit);
}

static ts_status check_real(const ts_member *member, float value) {
  if (member->factor && value != 0 && !(value >= FLT_MIN && value <= FLT_MAX))
    return TS_INVALID("%s (%g) must be a positive, finite and normal number, or 0", member->name,
                      (double)value);
  if (member->infinite || isfinite(value)) return TS_OK;
  return TS_INVALID("%s (%g) is not finite", member->name, (double)value);
}

static ts_status check_choice(const ts_member *member, int64_t value) {
  for (int64_t i = 0; member->words[i]; ++i)
    if (i == value) return TS_OK;
  return TS_INVALID("%s (%d) is not a %s", member->name, (int)value, member->enumeration);
}

static ts_status check_member(const ts_member *member, const void *args) {
  switch (member->kind) {
  case TS_MEMBER_SIZE:
    return check_size(member, ts_number_of(args, member));
  case TS_MEMBER_REAL:
    return check_real(member, *(const float *)((const char *)args + member->offset));
  case TS_MEMBER_CHOICE:
    return check_choice(member, ts_number_of(args, member));
  case TS_MEMBER_TYPE: {
    const ts_type type = (ts_type)ts_number_of(args, member);
    if (type == TS_TYPE_DEFAULT || ts_type_name(type)) return TS_OK;
    return TS_INVALID("%s (%d) is not a ts_type", member->name, (int)type);
  }
  default:
    return TS_OK;
  }
}

static ts_status check_those(const ts_schema *schema, const void *args, bool unchecked) {
  for (const ts_member *member = schema->members; member->name; ++member)
    if (member->unchecked == unchecked) TS_TRY(check_member(member, args));
  return TS_OK;
}

ts_status ts_check_members(const ts_schema *schema, const void *args) {
  return check_those(schema, args, false);
}

ts_status ts_check_other_members(const ts_schema *schema, const void *args) {
  return check_those(schema, args, true);
}
