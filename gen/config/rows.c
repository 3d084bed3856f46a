#include "gen/config/rows.h"

#include <ctype.h>
#include <string.h>

#include "gen/base/memory.h"
#include "gen/config/lua_json.h"
#include "runtime/core/operator.h"

// With the longest ending, a file's name stays under the usual limit of 255 bytes.
enum { MAX_NAME_LENGTH = 230 };

#define INSTANCE_FIELD(kind, name) {#name, TS_##kind, offsetof(ts_instance, name), false},
#define TARGET_FIELD(kind, name)                                                                   \
  {#name, TS_##kind, offsetof(ts_target, name),                                                    \
   offsetof(ts_target, name) > offsetof(ts_target, crowded_stride)},
#define DEFINITION_FIELD(name) {#name, TS_TEXT, offsetof(ts_definition, name), false}

static const ts_field instance_fields[] = {TS_INSTANCE_FIELDS(INSTANCE_FIELD){0}};
static const ts_field target_fields[] = {TS_TARGET_FIELDS(TARGET_FIELD){0}};
static const ts_field definition_fields[] = {
    DEFINITION_FIELD(kind), DEFINITION_FIELD(name), DEFINITION_FIELD(expr), {0}};

static const ts_field *operator_fields(const ts_set *set, const char *name) {
  const ts_operator *op = ts_operator_named(set, name);
  return op ? op->schema->fields : NULL;
}

static bool read_fields(const ts_field *fields, const json_t *from, pool *strings, void *row,
                        failure *why) {
  for (const ts_field *f = fields; f->name; ++f) {
    const json_t *value = json_object_get(from, f->name);
    if (!value && f->later) continue;
    void *to = (char *)row + f->offset;
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    if (f->kind == TS_TEXT && json_is_string(value))
      *(const char **)to = pool_keep(strings, json_string_value(value));
    else if (f->kind == TS_INT && number >= 0 && number <= INT32_MAX)
      *(int32_t *)to = (int32_t)number;
    else
      return fail_with(why, EXIT_BAD_INPUT, "field '%s' is missing or not %s", f->name,
                       f->kind == TS_TEXT ? "a string" : "a whole number from 0 to 2^31 - 1");
  }
  return true;
}

static bool check_name(const char *field_name, const char *name, failure *why) {
  size_t length = 0;
  while (isalnum((unsigned char)name[length]) || name[length] == '_')
    ++length;
  if (isalpha((unsigned char)*name) && !name[length] && length <= MAX_NAME_LENGTH) return true;
  return fail_with(why, EXIT_BAD_INPUT,
                   "field '%s' must be a letter, then letters, digits and '_', %d characters at "
                   "most, not '%s'",
                   field_name, MAX_NAME_LENGTH, name);
}

bool read_instance(const ts_set *set, const json_t *entry, pool *strings, ts_instance *row,
                   failure *why) {
  memset(row, 0, sizeof *row);
  if (!read_fields(instance_fields, entry, strings, row, why) ||
      !check_name("name", row->name, why) || !check_name("arch", row->arch, why))
    return false;
  const ts_field *fields = operator_fields(set, row->op);
  if (!fields) return fail_with(why, EXIT_BAD_INPUT, "unknown operator '%s'", row->op);
  return read_fields(fields, json_object_get(entry, "row"), strings, &row->row, why);
}

bool read_target(const json_t *entry, pool *strings, target *row, failure *why) {
  *row = (target){.object = pool_keep(strings, text_member(entry, "object"))};
  return read_fields(target_fields, entry, strings, &row->row, why) &&
         check_name("arch", row->row.arch, why) && check_name("driver", row->row.driver, why) &&
         check_name("object", row->object, why);
}

bool read_definition(const json_t *entry, pool *strings, ts_definition *row, failure *why) {
  memset(row, 0, sizeof *row);
  const json_t *tensors = json_object_get(entry, "d");
  if (json_array_size(tensors) > TS_MAX_D)
    return fail_with(why, EXIT_BAD_INPUT, "field 'd' has more than %d tensors", TS_MAX_D);
  row->d_count = (int32_t)json_array_size(tensors);
  for (int32_t i = 0; i < row->d_count; ++i) {
    const json_t *tensor = json_array_get(tensors, (size_t)i);
    row->d[i].shape = pool_keep(strings, text_member(tensor, "shape"));
    row->d[i].type = pool_keep(strings, text_member(tensor, "type"));
    if (!check_name("shape", row->d[i].shape, why) || !check_name("type", row->d[i].type, why))
      return false;
  }
  return read_fields(definition_fields, entry, strings, row, why) &&
         check_name("name", row->name, why);
}

static json_t *fields_json(const ts_field *fields, const void *row) {
  json_t *object = allocated(json_object());
  for (const ts_field *f = fields; f->name; ++f) {
    json_t *value = f->kind == TS_TEXT ? json_string_nocheck(ts_text_in(row, f))
                                       : json_integer(ts_int_in(row, f));
    if (json_object_set_new_nocheck(object, f->name, value)) exit_out_of_memory();
  }
  return object;
}

json_t *instance_json(const ts_set *set, const ts_instance *row) {
  json_t *entry = fields_json(instance_fields, row);
  json_object_set_new(entry, "row", fields_json(operator_fields(set, row->op), &row->row));
  return entry;
}

json_t *target_json(const target *row) {
  json_t *entry = fields_json(target_fields, &row->row);
  json_object_set_new(entry, "object", json_string(row->object));
  return entry;
}

json_t *definition_json(const ts_definition *row) {
  json_t *entry = fields_json(definition_fields, row), *tensors = json_array();
  for (int32_t i = 0; i < row->d_count; ++i)
    json_array_append_new(tensors,
                          json_pack("{ssss}", "shape", row->d[i].shape, "type", row->d[i].type));
  json_object_set_new(entry, "d", tensors);
  return entry;
}

// A question mark could start a trigraph.
static void append_c_string(buffer *out, const char *text) {
  buffer_append(out, "\"", 1);
  for (; *text; ++text) {
    if (isprint((unsigned char)*text) && !strchr("\"\\?", *text))
      buffer_append(out, text, 1);
    else
      buffer_printf(out, "\\%03o", (unsigned char)*text);
  }
  buffer_append(out, "\"", 1);
}

static void append_fields(buffer *out, const ts_field *fields, const void *row) {
  for (const ts_field *f = fields; f->name; ++f) {
    buffer_printf(out, "%s.%s = ", f == fields ? "" : ", ", f->name);
    if (f->kind == TS_TEXT)
      append_c_string(out, ts_text_in(row, f));
    else
      buffer_printf(out, "%d", ts_int_in(row, f));
  }
}

char *instance_initialiser(const ts_set *set, const ts_instance *row) {
  buffer out = {0};
  append_fields(&out, instance_fields, row);
  buffer_printf(&out, ", .row.%s = {", row->op);
  append_fields(&out, operator_fields(set, row->op), &row->row);
  buffer_printf(&out, "}");
  return out.data;
}

char *target_initialiser(const ts_target *row) {
  buffer out = {0};
  append_fields(&out, target_fields, row);
  return out.data;
}

char *definition_initialiser(const ts_definition *row) {
  buffer out = {0};
  append_fields(&out, definition_fields, row);
  buffer_printf(&out, ", .d_count = %d", row->d_count);
  for (int32_t i = 0; i < row->d_count; ++i)
    buffer_printf(&out, ", .d[%d] = {\"%s\", \"%s\"}", i, row->d[i].shape, row->d[i].type);
  return out.data;
}
