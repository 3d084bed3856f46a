// Problem lines of a single-pass operator that are made for one instance.
#include <math.h>

#include "gen/problem/single_pass.h"
#include "runtime/core/names.h"
#include "runtime/single_pass/pass_quantised.h"
#include "tools/harness/numbers.h"
#include "tools/ops/single_pass/trial.h"

// Enough rows for each kind of hard values, and the row of an instance that takes any.
enum { HARD_ROWS = 9, USUAL_COLUMNS = 2048 };

typedef struct sketch {
  int64_t batches, rows, columns;
  uint64_t variant; // picks the choices and the optional tensors; 0 has the defaults
  bool gaps;
  ts_scaling scaling; // of an 8-bit result; by default the variant picks it
} sketch;

static int64_t widest(const ts_pass_row *row) {
  return row->most_columns   ? row->most_columns
         : row->tile_columns ? row->tile_columns
                             : USUAL_COLUMNS;
}

static const ts_tensor *result_of(const ts_schema *schema) {
  const ts_tensor *tensor = schema->tensors;
  while (tensor->role != TS_TENSOR_OUTPUT || tensor->optional)
    ++tensor;
  return tensor;
}

// TS_TYPE_DEFAULT unless the instance quantises.
static ts_type quantised_type(const ts_schema *schema, const ts_pass_row *row) {
  if (!schema->quantised.values) return TS_TYPE_DEFAULT;
  const char *const *name = row->types;
  for (const ts_member *member = schema->members; member != schema->quantised.values->typed_by;
       ++member)
    name += ts_pass_is_trait(schema, member);
  return ts_type_bytes(ts_type_named(*name)) == 1 ? ts_type_named(*name) : TS_TYPE_DEFAULT;
}

// Settles the scaling, and a length of rows that goes with it.
static sketch fitted(const ts_schema *schema, const ts_pass_row *row, sketch s) {
  const ts_type type = quantised_type(schema, row);
  const int64_t mx = TS_SCALING_MX_COLUMNS;
  if (ts_is_mx(type)) s.columns = (s.columns + mx - 1) / mx * mx;
  if (!type || ts_is_mx(type)) {
    s.scaling = type ? TS_SCALING_MX : TS_SCALING_NONE;
    return s;
  }
  if (!s.scaling) s.scaling = TS_SCALING_GIVEN + s.variant % TS_SCALING_POWER_BLOCK;
  if (s.scaling == TS_SCALING_TENSOR && !ts_pass_computes_tensor_scale(schema))
    s.scaling = TS_SCALING_ROW;
  if (s.scaling == TS_SCALING_ROW && row->tile_columns && s.columns > row->tile_columns)
    s.scaling = TS_SCALING_BLOCK;
  return s;
}

static void write_scaling(buffer *line, const ts_schema *schema, ts_scaling scaling) {
  static const char *const words[TS_SCALING_MX + 1] = {[TS_SCALING_GIVEN] = "tensor",
                                                       [TS_SCALING_TENSOR] = "tensor",
                                                       [TS_SCALING_ROW] = "row",
                                                       [TS_SCALING_BLOCK] = "block",
                                                       [TS_SCALING_POWER_BLOCK] =
                                                           "block scale_type=e8m0"};
  if (scaling == TS_SCALING_GIVEN && ts_pass_computes_tensor_scale(schema))
    buffer_printf(line, " scale=static");
  else if (words[scaling])
    buffer_printf(line, " scale=%s", words[scaling]);
}

static int64_t size_of(const ts_schema *schema, const ts_member *size, sketch s) {
  const int64_t sizes[] = {s.columns, s.rows, s.batches};
  const ts_tensor *result = result_of(schema);
  int64_t value = 1;
  for (int axis = TS_TENSOR_AXES, found = 0; axis-- > 0; found += result->axes[axis] != NULL)
    if (result->axes[axis] == size && value == 1) value = sizes[found];
  return size->limit && value > size->limit ? size->limit : value;
}

// An operator may list the target's own e4m3 only as fp8.
static const char *listed_type(const ts_member *member, const char *name) {
  for (const char *const *word = member->words; word && *word; ++word)
    if (!strcmp(*word, name)) return name;
  return ts_type_name(TS_FP8);
}

static void write_scalars(buffer *line, const ts_schema *schema, const ts_pass_row *row, sketch s) {
  const char *const *type = row->types;
  for (const ts_member *member = schema->members; member->name; ++member) {
    if (member == schema->quantised.scale || member == schema->quantised.scale_type) continue;
    const uint64_t lot = s.variant ? mix_text(s.variant, member->name) : 0;
    size_t words = 0;
    while (member->words && member->words[words])
      ++words;
    if (member->kind == TS_MEMBER_SIZE)
      buffer_printf(line, " %s=%lld", member->name, (long long)size_of(schema, member, s));
    if (member->kind == TS_MEMBER_TYPE)
      buffer_printf(line, " %s=%s", member->name, listed_type(member, *type++));
    if (member->kind == TS_MEMBER_CHOICE && words)
      buffer_printf(line, " %s=%s", member->name,
                    member->words[(s.variant + lot / 2 * (s.variant > 15)) % words]);
    if (member->kind == TS_MEMBER_REAL && lot % 2)
      buffer_printf(
          line, " %s=%g", member->name,
          0.25 + fabs((double)*(const float *)((const char *)schema->defaults + member->offset)));
  }
}

static void write_line(buffer *line, const ts_schema *schema, const ts_pass_row *row, sketch s) {
  buffer_printf(line, "%s", schema->name);
  s = fitted(schema, row, s);
  write_scalars(line, schema, row, s);
  write_scaling(line, schema, s.scaling);
  int64_t gap = 0;
  for (const ts_tensor *tensor = schema->tensors; tensor->name; ++tensor) {
    // Every third variant has all optional tensors.
    const bool given = s.variant && (s.variant % 3 == 1 || mix_text(s.variant, tensor->name) % 2);
    if (tensor->optional && !given) continue;
    if (tensor->optional) buffer_printf(line, " %s=1", tensor->name);
    if (!s.gaps || !tensor->axes[1]) continue;
    if (tensor == schema->quantised.scales && s.scaling < TS_SCALING_ROW) continue;
    // Each has its own gap, so that a kernel cannot take one's strides for another's.
    gap += row->vector;
    const int64_t ld = size_of(schema, tensor->axes[tensor->axes[2] ? 2 : 1], s) + gap;
    buffer_printf(line, " ld_%s=%lld", tensor->name, (long long)ld);
    if (tensor->axes[2])
      buffer_printf(line, " stride_%s=%lld", tensor->name,
                    (long long)size_of(schema, tensor->axes[1], s) * ld + gap);
  }
  if (s.gaps) buffer_printf(line, " offset=%d", row->vector);
}

static bool add_shape(device *dev, const ts_instance *instance, sketch s, shape_list *shapes,
                      failure *why) {
  buffer line = {0};
  write_line(&line, ts_operator_named(&dev->one_target, instance->op)->schema, &instance->row.pass,
             s);
  return pass_add_shape(dev, instance, &line, shapes, why);
}

bool single_pass_edge_shapes(device *dev, const ts_instance *instance, shape_list *shapes,
                             failure *why) {
  const ts_pass_row *row = &instance->row.pass;
  const int64_t vector = row->vector ? row->vector : 1, block = row->rows_per_block;
  const int64_t full = widest(row), most = row->most_columns ? full : 2 * full + vector;
  const sketch sketches[] = {
      {1, 1, vector, 0, false, TS_SCALING_BLOCK},
      {1, block, full, 1, false, TS_SCALING_GIVEN},
      {2, block + 1, most, 2, true, TS_SCALING_BLOCK},
      {1, HARD_ROWS, full - vector * (full > vector), 3, true, TS_SCALING_POWER_BLOCK},
      {1, HARD_ROWS, full / vector / 2 * vector + vector, 4, false, TS_SCALING_GIVEN},
      {3, 2 * block + HARD_ROWS, 3 * vector, 7, true, TS_SCALING_ROW},
      {1, 0, full, 5, false, TS_SCALING_TENSOR},
  };
  bool ok = true;
  for (size_t i = 0; ok && i < sizeof sketches / sizeof *sketches; ++i)
    ok = add_shape(dev, instance, sketches[i], shapes, why);
  // With these, each scaling has had hard rows, and several blocks.
  const ts_type type =
      quantised_type(ts_operator_named(&dev->one_target, instance->op)->schema, row);
  const sketch scaled[] = {
      {1, block + HARD_ROWS, full, 4, true, TS_SCALING_ROW},
      {1, HARD_ROWS, full - 3 * vector, 1, false, TS_SCALING_BLOCK},
      {2, block + 1, most, 0, true, TS_SCALING_TENSOR},
      {1, 1, full, 0, false, TS_SCALING_TENSOR},
  };
  for (size_t i = 0; ok && type && !ts_is_mx(type) && i < sizeof scaled / sizeof *scaled; ++i)
    ok = add_shape(dev, instance, scaled[i], shapes, why);
  return ok;
}

bool single_pass_random_shape(device *dev, const ts_instance *instance, uint64_t seed,
                              shape_list *shapes, failure *why) {
  const ts_pass_row *row = &instance->row.pass;
  const int64_t vector = row->vector ? row->vector : 1;
  const int64_t vectors = (widest(row) * (row->most_columns ? 1 : 3) + vector - 1) / vector;
  const sketch s = {
      .batches = 1 + (int64_t)(mix_bits(seed, 0) % 3),
      .rows = 1 + (int64_t)(mix_bits(seed, 1) % (2 * (uint64_t)row->rows_per_block + HARD_ROWS)),
      .columns = (1 + (int64_t)(mix_bits(seed, 2) % (uint64_t)vectors)) * vector,
      .variant = mix_bits(seed, 3),
      .gaps = mix_bits(seed, 4) % 2};
  return add_shape(dev, instance, s, shapes, why);
}

void single_pass_whole_tile(buffer *line, const ts_set *set, const ts_instance *instance,
                            int steps) {
  (void)steps;
  const ts_pass_row *row = &instance->row.pass;
  write_line(line, ts_operator_named(set, instance->op)->schema, row,
             (sketch){1, row->rows_per_block, .columns = widest(row), .scaling = TS_SCALING_BLOCK});
}
