// Builds the tables that templates/bindings/schema.c.in renders for the set's own runtime. A
// description may come from a manifest, so nothing in it is trusted.
#include "gen/config/own_operators.h"

#include <stdlib.h>

#include "gen/base/memory.h"
#include "gen/config/lua_json.h"
#include "runtime/core/names.h"
#include "runtime/single_pass/pass_quantised.h"
#include "runtime/single_pass/single_pass.h"

enum { MAX_WORDS = 32, CALL_MEMBERS = 4, ROW_NUMBERS = 6, MAX_NAME = 64 };

#define BAD(...) fail_with(why, EXIT_BAD_INPUT, __VA_ARGS__)

typedef struct own_operator {
  ts_operator op;
  ts_schema schema;
  pool *strings;
  ts_member members[TS_MAX_SCALARS + 1];
  ts_tensor tensors[TS_MAX_TENSORS + 1];
  ts_field fields[ROW_NUMBERS + TS_MAX_TYPES + 1];
  ts_key keys[TS_MAX_PASS_KEYS + 1];
  int member_count, tensor_count, type_count, key_count;
  const char *words[TS_MAX_SCALARS][MAX_WORDS + 1], *reference[TS_MAX_REFERENCE_STEPS + 1];
  _Alignas(max_align_t) char defaults[TS_MAX_ARGS_BYTES];
  int64_t line_defaults[TS_MAX_PASS_KEYS];
} own_operator;

static bool is_set(const json_t *item, const char *flag) {
  return json_is_true(json_object_get(item, flag));
}

static bool read_name(own_operator *own, const json_t *item, const char **name, failure *why) {
  const char *text = *name = pool_keep(own->strings, text_member(item, "name"));
  const size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_");
  return (length && !text[length] && length <= MAX_NAME) || BAD("'%.80s' is no name", text);
}

static bool read_words(own_operator *own, const json_t *list, const char **words, size_t most) {
  for (size_t i = 0; i < json_array_size(list); ++i) {
    const char *word = json_string_value(json_array_get(list, i));
    if (!word || i == most) return false;
    words[i] = pool_keep(own->strings, word);
  }
  return *words != NULL;
}

static const ts_member *member_named(const own_operator *own, const char *name, int kind) {
  for (const ts_member *member = own->members; name && member->name; ++member)
    if (!strcmp(member->name, name) && (int)member->kind == kind) return member;
  return NULL;
}

static bool is_element_type(const char *name) {
  const ts_type type = ts_type_named(name);
  return type == TS_BF16 || type == TS_F16 || type == TS_F32;
}

// As a C compiler lays out the struct.
static size_t place(own_operator *own, size_t size) {
  const size_t alignment = size < sizeof(int64_t) ? size : sizeof(int64_t);
  const size_t offset = (own->schema.args_size + alignment - 1) / alignment * alignment;
  own->schema.args_size = offset + size;
  return offset;
}

static ts_key *add_key(own_operator *own, const char *prefix, const char *name, ts_key_kind kind,
                       int64_t standard) {
  char *whole = new_string("%s%s", prefix, name);
  ts_key *key = &own->keys[own->key_count];
  *key = (ts_key){pool_keep(own->strings, whole), kind, .offset = own->key_count * sizeof standard};
  own->line_defaults[own->key_count++] = standard;
  free(whole);
  return key;
}

static bool read_type(own_operator *own, const json_t *item, ts_member *member, failure *why) {
  if (is_set(item, "of_scales")) { // no trait
    own->schema.quantised.scale_type = member;
    return true;
  }
  if (own->type_count == TS_MAX_TYPES) return BAD("it has more than %d types", TS_MAX_TYPES);
  member->like = member_named(own, text_member(item, "like"), TS_MEMBER_TYPE);
  if (member->like == member) return BAD("%s is like itself", member->name);
  ts_field *field = &own->fields[ROW_NUMBERS + own->type_count];
  *field = (ts_field){member->name, TS_TEXT,
                      offsetof(ts_pass_row, types) + own->type_count * sizeof(char *), false};
  own->schema.traits[own->type_count++] = field;
  return true;
}

static void add_scalar_key(own_operator *own, const ts_member *member, const json_t *standard) {
  static const ts_key_kind kinds[] = {[TS_MEMBER_SIZE] = TS_KEY_NUMBER,
                                      [TS_MEMBER_REAL] = TS_KEY_REAL,
                                      [TS_MEMBER_TYPE] = TS_KEY_TYPE,
                                      [TS_MEMBER_CHOICE] = TS_KEY_CHOICE};
  const bool leads =
      member->kind == TS_MEMBER_TYPE && !member->like && member != own->schema.quantised.scale_type;
  const int64_t number = member->kind == TS_MEMBER_SIZE ? json_integer_value(standard) : 0;
  ts_key *key = add_key(own, "", member->name, kinds[member->kind],
                        leads ? ts_type_named(*member->words) : number);
  key->member = member, key->words = member->words, key->always = leads;
  key->required = member->kind == TS_MEMBER_SIZE && !standard;
  const float real = (float)json_number_value(standard);
  if (member->kind == TS_MEMBER_SIZE) ts_set_number(own->defaults, member, number);
  if (member->kind != TS_MEMBER_REAL) return;
  memcpy(own->defaults + member->offset, &real, sizeof real);
  memcpy((char *)own->line_defaults + key->offset, &real, sizeof real);
}

static bool read_scalar(own_operator *own, const json_t *item, ts_member_kind kind, failure *why) {
  if (own->member_count == TS_MAX_SCALARS)
    return BAD("it has more than %d scalars", TS_MAX_SCALARS);
  const char **words = own->words[own->member_count];
  ts_member *member = &own->members[own->member_count++];
  *member =
      (ts_member){.kind = kind,
                  .offset = place(own, kind == TS_MEMBER_SIZE ? sizeof(int64_t) : sizeof(int)),
                  .factor = is_set(item, "factor"),
                  .in_config = kind == TS_MEMBER_SIZE && is_set(item, "in_config"),
                  .limit = json_integer_value(json_object_get(item, "limit")),
                  .enumeration = pool_keep(own->strings, text_member(item, "ctype"))};
  if (!read_name(own, item, &member->name, why)) return false;
  if (kind == TS_MEMBER_TYPE || kind == TS_MEMBER_CHOICE) {
    if (!read_words(own, json_object_get(item, "words"), words, MAX_WORDS))
      return BAD("%s must list 1 to %d values", member->name, MAX_WORDS);
    member->words = words;
  }
  if (kind == TS_MEMBER_TYPE && !read_type(own, item, member, why)) return false;
  add_scalar_key(own, member, json_object_get(item, "default"));
  return true;
}

// Its sizes and its type come before it.
static bool read_tensor(own_operator *own, const json_t *item, int role, failure *why) {
  if (own->tensor_count == TS_MAX_TENSORS)
    return BAD("it has more than %d tensors", TS_MAX_TENSORS);
  ts_tensor *tensor = &own->tensors[own->tensor_count++];
  const char *type = text_member(item, "type"), *in_place = text_member(item, "in_place");
  const json_t *axes = json_object_get(item, "axes");
  *tensor = (ts_tensor){.role = role,
                        .offset = place(own, sizeof(ts_input)),
                        .typed_by = member_named(own, type, TS_MEMBER_TYPE),
                        .optional = is_set(item, "optional"),
                        .in_place = *in_place ? pool_keep(own->strings, in_place) : NULL};
  if (!read_name(own, item, &tensor->name, why)) return false;
  if (is_set(item, "of_scales")) own->schema.quantised.scales = tensor;
  if (!tensor->typed_by) tensor->type = ts_type_named(type);
  bool ok = (tensor->typed_by || is_element_type(type)) && json_array_size(axes) &&
            json_array_size(axes) <= TS_TENSOR_AXES;
  for (size_t i = 0; ok && i < json_array_size(axes); ++i)
    ok = (tensor->axes[i] = member_named(own, json_string_value(json_array_get(axes, i)),
                                         TS_MEMBER_SIZE)) != NULL;
  return ok || BAD("%s needs a type and 1 to %d sizes", tensor->name, TS_TENSOR_AXES);
}

static bool read_member(own_operator *own, const json_t *item, failure *why) {
  const char *kind = text_member(item, "kind");
  if (!strcmp(kind, "size")) return read_scalar(own, item, TS_MEMBER_SIZE, why);
  if (!strcmp(kind, "real")) return read_scalar(own, item, TS_MEMBER_REAL, why);
  if (!strcmp(kind, "type")) return read_scalar(own, item, TS_MEMBER_TYPE, why);
  if (!strcmp(kind, "choice")) return read_scalar(own, item, TS_MEMBER_CHOICE, why);
  if (!strcmp(kind, "input")) return read_tensor(own, item, TS_TENSOR_INPUT, why);
  if (!strcmp(kind, "output")) return read_tensor(own, item, TS_TENSOR_OUTPUT, why);
  if (!strcmp(kind, "update")) return read_tensor(own, item, TS_TENSOR_UPDATE, why);
  return BAD("a member is of the unknown kind '%.80s'", kind);
}

static bool add_tensor_keys(own_operator *own, failure *why) {
  static const char *const switches[] = {"0", "1", NULL};
  bool has_result = false;
  for (const ts_tensor *tensor = own->tensors; tensor->name; ++tensor) {
    if (tensor->optional) add_key(own, "", tensor->name, TS_KEY_CHOICE, 0)->words = switches;
    has_result |= tensor->role == TS_TENSOR_OUTPUT && !tensor->optional;
  }
  for (const ts_tensor *tensor = own->tensors; tensor->name; ++tensor) {
    if (tensor->axes[1]) add_key(own, "ld_", tensor->name, TS_KEY_NUMBER, TS_UNSET);
    if (tensor->axes[2]) add_key(own, "stride_", tensor->name, TS_KEY_NUMBER, TS_UNSET);
  }
  add_key(own, "", "offset", TS_KEY_NUMBER, 0);
  for (const ts_key *key = own->keys; key->name; ++key)
    for (const ts_key *other = own->keys; other < key; ++other)
      if (other->name == key->name) return BAD("it has the key %s twice", key->name);
  return has_result || BAD("it needs an output that is not optional");
}

static bool has_words_of_scale(const ts_member *scale) {
  for (int i = 0; i < TS_PASS_SCALE_STATIC; ++i)
    if (!scale->words[i] || strcmp(scale->words[i], ts_scale_name((ts_scale)i)) != 0) return false;
  return true;
}

// It has a result by now.
static bool read_quantised(own_operator *own, const json_t *item, failure *why) {
  ts_quantised_output *q = &own->schema.quantised;
  if (!item && !q->scales && !q->scale_type) return true;
  for (q->values = own->tensors; q->values->role != TS_TENSOR_OUTPUT || q->values->optional;)
    ++q->values;
  q->scale = member_named(own, "scale", TS_MEMBER_CHOICE);
  q->from = member_named(own, text_member(item, "from"), TS_MEMBER_TYPE);
  const bool is_whole =
      item && q->values->typed_by && q->scale && has_words_of_scale(q->scale) && q->scale_type &&
      q->from != q->scale_type && q->from != q->values->typed_by && q->scales &&
      q->scales != q->values && !q->scales->optional && q->scales->role == TS_TENSOR_OUTPUT &&
      !memcmp((const void *)q->scales->axes, (const void *)q->values->axes, sizeof q->values->axes);
  return is_whole || BAD("its quantised result needs a type, scale, scale_type and scales");
}

static bool is_quantised_type(const char *name) {
  const ts_type type = ts_type_named(name);
  return ts_is_fp8(type) || ts_is_mx(type) || type == TS_I8;
}

// Only a quantised result may have a narrow type.
static bool check_types(const own_operator *own, failure *why) {
  const ts_quantised_output *q = &own->schema.quantised;
  const ts_member *narrow = q->values ? q->values->typed_by : NULL;
  for (const ts_member *member = own->members; member->name; ++member) {
    if (member->kind != TS_MEMBER_TYPE) continue;
    for (const char *const *word = member->words; *word; ++word)
      if (member == q->scale_type
              ? !ts_type_named(*word)
              : !is_element_type(*word) && !(member == narrow && is_quantised_type(*word)))
        return BAD("%s cannot be %.80s", member->name, *word);
    if (member->like && (member->like == narrow || member->like == q->scale_type))
      return BAD("%s cannot be like %s", member->name, member->like->name);
  }
  for (const ts_tensor *t = own->tensors; t->name; ++t)
    if (t->typed_by && (t->typed_by == q->scale_type || (t->typed_by == narrow && t != q->values)))
      return BAD("%s cannot have the type %s", t->name, t->typed_by->name);
  return true;
}

static bool read_operator(own_operator *own, const json_t *description, failure *why) {
#define NUMBER(name)                                                                               \
  {                                                                                                \
    #name, TS_INT, offsetof(ts_pass_row, name), false                                              \
  }
  static const ts_field numbers[ROW_NUMBERS] = {
      NUMBER(rows_per_block), NUMBER(tile_columns),
      NUMBER(most_columns),   NUMBER(vector),
      NUMBER(block_cycles),   {"starts_early", TS_INT, offsetof(ts_pass_row, starts_early), true}};
  ts_schema *schema = &own->schema;
  memcpy(own->fields, numbers, sizeof numbers);
  own->op = (ts_operator){.schema = schema, TS_SINGLE_PASS};
  *schema = (ts_schema){.args_name = "the arguments",
                        .args_size = sizeof(size_t) + sizeof(ts_call_options),
                        .instance_offset = sizeof(size_t),
                        .defaults = own->defaults,
                        .members = own->members,
                        .fields = own->fields,
                        .keys = own->keys,
                        .line_size = sizeof own->line_defaults,
                        .line_defaults = own->line_defaults,
                        .tensors = own->tensors,
                        .reference = own->reference};
  if (!read_name(own, description, &schema->name, why)) return false;
  const json_t *members = json_object_get(description, "members");
  for (size_t i = CALL_MEMBERS; i < json_array_size(members); ++i)
    if (!read_member(own, json_array_get(members, i), why)) return false;
  schema->first_args_size = schema->args_size = (schema->args_size + 7) / 8 * 8;
  memcpy(own->defaults, &schema->args_size, sizeof(size_t));
  if (!read_words(own, json_object_get(description, "reference"), own->reference,
                  TS_MAX_REFERENCE_STEPS))
    return BAD("its reference must have 1 to %d steps", TS_MAX_REFERENCE_STEPS);
  return add_tensor_keys(own, why) &&
         read_quantised(own, json_object_get(description, "quantised"), why) &&
         check_types(own, why);
}

bool read_own_operators(const json_t *descriptions, pool *strings, ts_set *set, failure *why) {
  const size_t count = json_array_size(descriptions);
  const ts_operator **list = (const ts_operator **)allocate_zeroed(count + 1, sizeof(void *));
  set->own_operators = list;
  for (size_t i = 0; i < count; ++i) {
    const json_t *description = json_array_get(descriptions, i);
    const char *name = text_member(description, "name");
    if (ts_operator_named(set, name))
      return BAD("the operator '%s' exists already; give yours another name", name);
    own_operator *own = allocate_zeroed(1, sizeof *own);
    own->strings = strings;
    list[i] = &own->op;
    if (!read_operator(own, description, why)) return fail_within(why, "operator '%.80s'", name);
  }
  return true;
}

void free_own_operators(ts_set *set) {
  for (size_t i = 0; set->own_operators && set->own_operators[i]; ++i)
    free((void *)set->own_operators[i]);
  free((void *)set->own_operators);
  set->own_operators = NULL;
}
