// An operator's description as tables. They are rendered from gen/ops/NAME/op.lua, and each list
// ends with a zeroed entry.
#ifndef TS_SCHEMA_H
#define TS_SCHEMA_H

#include <stdbool.h>

#include "pass_scaling.h"
#include "status.h"

enum { TS_MAX_ARGS_BYTES = 640, TS_MAX_PROBLEM_BYTES = 1024, TS_MAX_TRAITS = 12 };

// ---- A call's scalar arguments

typedef enum ts_member_kind {
  TS_MEMBER_SIZE,    // int64_t, from 0 to `limit`
  TS_MEMBER_INTEGER, // int64_t
  TS_MEMBER_FLAG,    // int
  TS_MEMBER_REAL,    // float
  TS_MEMBER_TYPE,    // ts_type
  TS_MEMBER_CHOICE,  // an enumerator, which indexes `words`
  TS_MEMBER_TEXT,    // const char *
} ts_member_kind;

typedef struct ts_member {
  const char *name;
  ts_member_kind kind;
  size_t offset;
  bool unchecked; // some calls do not read it, so the operator checks it where they do
  bool infinite;  // a real that the operator checks, since it need not be finite
  bool factor;    // a real that is positive and normal, or 0
  bool in_config; // a size of which a config entry gives the most
  int64_t limit;  // 0 for TS_MAX_BYTES
  const char *enumeration, *const *words;
  const struct ts_member *like; // the type that is this one's default
} ts_member;

// ---- The fields of an instance's row

typedef struct ts_field {
  const char *name;
  enum { TS_INT, TS_TEXT } kind; // int32_t, or const char *
  size_t offset;
  bool later; // than the first release, in whose manifests it counts as 0
} ts_field;

static inline const char *ts_text_in(const void *row, const ts_field *field) {
  return *(const char *const *)((const char *)row + field->offset);
}

static inline int32_t ts_int_in(const void *row, const ts_field *field) {
  return *(const int32_t *)((const char *)row + field->offset);
}

// ---- The keys of a problem line

enum { TS_UNSET = -1, TS_LINE_NAME_SIZE = 128, TS_LINE_LIST_SIZE = 256 };

typedef struct ts_number_list {
  int64_t count, items[TS_LINE_LIST_SIZE];
} ts_number_list;

typedef enum ts_key_kind {
  TS_KEY_NUMBER,  // int64_t, not negative
  TS_KEY_REAL,    // float
  TS_KEY_CHOICE,  // int64_t, an index into `words`
  TS_KEY_TYPE,    // int64_t, a ts_type that one of `words` names
  TS_KEY_NAME,    // char[TS_LINE_NAME_SIZE]; one of `words`, if it has any
  TS_KEY_NUMBERS, // ts_number_list, written with commas
} ts_key_kind;

typedef struct ts_key {
  const char *name;
  ts_key_kind kind;
  size_t offset;
  const ts_member *member; // the argument that it sets, or NULL
  bool required, always;   // the latter is written even with its default
  bool positive;           // a real whose 0 would mean the default to the runtime; it may be `inf`
  const char *zero;        // the word for a number's 0
  const char *const *words;
  const char *absent; // why the operator lacks this key of a similar one
} ts_key;

// ---- What only a single-pass operator has

enum { TS_MAX_SCALARS = 16, TS_MAX_TYPES = 4, TS_MAX_TENSORS = 8, TS_TENSOR_AXES = 3 };
enum { TS_MAX_REFERENCE_STEPS = 24, TS_MAX_PASS_KEYS = TS_MAX_SCALARS + 3 * TS_MAX_TENSORS + 1 };
enum {
  TS_MAX_PASS_BYTES =
      8 + 8 * TS_MAX_SCALARS + sizeof(ts_input) * TS_MAX_TENSORS + sizeof(ts_pass_scaler)
};

// A ts_input or a ts_output among the arguments.
typedef struct ts_tensor {
  const char *name;
  enum { TS_TENSOR_INPUT, TS_TENSOR_OUTPUT, TS_TENSOR_UPDATE } role;
  size_t offset;
  const ts_member *axes[TS_TENSOR_AXES]; // the contiguous one last, and then NULLs
  const ts_member *typed_by;             // NULL if it always has `type`
  ts_type type;
  bool optional;
  const char *in_place; // the input that it may be, or NULL
} ts_tensor;

// A result that may have 8 bits or an MX type. All NULL in an operator without one.
typedef struct ts_quantised_output {
  const ts_tensor *values, *scales; // the latter lists the former's axes, and has fewer elements
  const ts_member *scale, *scale_type;
  const ts_member *from; // the type that values are rounded to first, or NULL for f32
} ts_quantised_output;

// A block takes `rows_per_block` rows of the first output, or `tile_columns` of their columns.
typedef struct ts_pass_row {
  int32_t rows_per_block, tile_columns,
      most_columns;                // 0 for whole rows, and for rows of any length
  int32_t vector;                  // elements; pointers, strides and rows must be multiples
  int32_t block_cycles;            // the least that a block takes
  int32_t starts_early;            // 1 if the kernel itself waits for the launch before it
  const char *types[TS_MAX_TYPES]; // in the order of the arguments
} ts_pass_row;

// ----

typedef struct ts_schema {
  const char *name, *args_name;
  size_t args_size, first_args_size; // the latter in the release that brought the operator
  size_t instance_offset;            // `workspace` and `workspace_size` follow it
  const void *defaults;
  const ts_member *members;
  // An instance can only serve a problem if each of its traits is the problem's, or "any".
  const ts_field *fields, *traits[TS_MAX_TRAITS + 1];
  const ts_key *keys; // in the order of the canonical line
  size_t line_size;
  const void *line_defaults;
  const char *const *kernel_headers; // its name, and those of the operators that it builds on
  const ts_tensor *tensors;
  ts_quantised_output quantised;
  const char *const *reference; // for `verify`; ends with NULL
} ts_schema;

typedef struct ts_operator ts_operator;

// Copies a caller's arguments of any release into this one's. Their `size` stays the caller's.
ts_status ts_read_args(const ts_schema *schema, const void *theirs, void *ours);
// Holds each scalar to what its description says.
ts_status ts_check_members(const ts_schema *schema, const void *args);
// The `unchecked` ones, for a call that reads them.
ts_status ts_check_other_members(const ts_schema *schema, const void *args);

// The key that is `name` after `prefix`, or NULL.
const ts_key *ts_key_named(const ts_schema *schema, const char *prefix, const char *name);

// Of any kind but a real or a text.
int64_t ts_number_of(const void *args, const ts_member *member);
void ts_set_number(void *args, const ts_member *member, int64_t value);

#endif
