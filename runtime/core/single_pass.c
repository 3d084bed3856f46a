#include "single_pass.h"

#include <stdio.h>

#include "arithmetic.h"
#include "names.h"
#include "pass_quantised.h"
#include "problem_line.h"

enum { MAX_ALIGNMENT = 16 };
// HIP counts a grid's threads in 32 bits, and a block has at most 1024.
static const int64_t MOST_BLOCKS = (1 << 22) - 1;
static const double LAUNCH_US = 3;
// The share of memory's rate that accesses of single elements reach.
static const double NARROW_RATE = 0.4;

TS_CHECK_PROBLEM_TYPE(ts_pass_problem);

ts_input *ts_pass_argument(void *args, const ts_tensor *tensor) {
  return (ts_input *)((char *)args + tensor->offset);
}

static ts_input argument_of(const void *args, const ts_tensor *tensor) {
  return *ts_pass_argument((void *)args, tensor);
}

static bool has_elements(const ts_pass_tensor *t) {
  return t->batches && t->rows && t->columns;
}

bool ts_pass_is_trait(const ts_schema *schema, const ts_member *member) {
  return member->kind == TS_MEMBER_TYPE && member != schema->quantised.scale_type;
}

int ts_pass_role(const ts_pass_problem *problem, const ts_tensor *tensor) {
  const bool is_given =
      problem->scaling == TS_SCALING_GIVEN && tensor == problem->schema->quantised.scales;
  return is_given ? TS_TENSOR_INPUT : (int)tensor->role;
}

// ---- Checks

static ts_status resolve_type(const ts_schema *schema, const ts_target *target,
                              const ts_member *member, void *args) {
  ts_type type = (ts_type)ts_number_of(args, member);
  if (type == TS_TYPE_DEFAULT)
    type = member->like ? (ts_type)ts_number_of(args, member->like) : ts_type_named(*member->words);
  // A pass needs no matrix instruction, so only the 8-bit floats depend on the target.
  const bool is_the_targets = target && ts_is_fp8(type);
  const ts_type own = is_the_targets ? ts_portable_type(type, target) : type;
  const char *const *word = member->words;
  while (*word && ts_type_named(*word) != type && ts_type_named(*word) != own)
    ++word;
  if (!*word) return TS_INVALID("%s has no %s=%s", schema->name, member->name, ts_type_name(type));
  if (is_the_targets) TS_TRY(ts_resolve_type(target, &type));
  ts_set_number(args, member, type);
  return TS_OK;
}

static ts_pass_tensor shaped(const ts_tensor *tensor, const void *args) {
  ts_pass_tensor t = {1, 1, 1, .alignment = MAX_ALIGNMENT};
  t.type = tensor->typed_by ? (ts_type)ts_number_of(args, tensor->typed_by) : tensor->type;
  for (int axis = 0; axis < TS_TENSOR_AXES && tensor->axes[axis]; ++axis) {
    t.batches = t.rows;
    t.rows = t.columns;
    t.columns = ts_number_of(args, tensor->axes[axis]);
  }
  return t;
}

ts_status ts_pass_shape(const ts_schema *schema, const ts_target *target, void *args,
                        ts_pass_problem *problem) {
  memset(problem, 0, sizeof *problem);
  problem->schema = schema;
  problem->result = -1;
  TS_TRY(ts_check_members(schema, args));
  for (const ts_member *member = schema->members; member->name; ++member)
    if (ts_pass_is_trait(schema, member)) TS_TRY(resolve_type(schema, target, member, args));
  for (const ts_tensor *tensor = schema->tensors; tensor->name; ++tensor) {
    if (tensor == schema->quantised.scales || (tensor->optional && !argument_of(args, tensor).data))
      continue;
    problem->tensors[tensor - schema->tensors] = shaped(tensor, args);
    if (problem->result < 0 && tensor->role == TS_TENSOR_OUTPUT && !tensor->optional) {
      problem->result = tensor - schema->tensors;
      problem->columns = problem->tensors[problem->result].columns;
    }
  }
  if (schema->quantised.values) TS_TRY(ts_pass_shape_quantised(args, problem));
  for (const ts_member *member = schema->members; member->name; ++member)
    if (member->kind != TS_MEMBER_REAL)
      problem->scalars[member - schema->members] = ts_number_of(args, member);
  return TS_OK;
}

static ts_status check_rows_apart(const char *name, const ts_pass_tensor *t) {
  const int64_t matrix = (t->rows - 1) * t->ld + t->columns;
  const bool interleaved =
      t->batch_stride >= t->columns && t->ld >= (t->batches - 1) * t->batch_stride + t->columns;
  if (t->rows > 1 && t->ld < t->columns)
    return TS_INVALID("%s.ld (%lld) is shorter than a row of %lld elements", name, (long long)t->ld,
                      (long long)t->columns);
  if (t->batches == 1 || t->batch_stride >= matrix || interleaved) return TS_OK;
  return TS_INVALID("%s.batch_stride (%lld) lets rows overlap", name, (long long)t->batch_stride);
}

// Leaves the strides that address nothing 0 in the arguments too, which the kernel takes.
static ts_status check_tensor(const ts_tensor *tensor, ts_input *given, ts_pass_tensor *t) {
  if (!has_elements(t)) return TS_OK;
  t->ld = given->ld = t->rows > 1 ? given->ld : 0;
  t->batch_stride = given->batch_stride = t->batches > 1 ? given->batch_stride : 0;
  if (t->ld < 0 || t->batch_stride < 0)
    return TS_INVALID("%s.%s is negative", tensor->name, t->ld < 0 ? "ld" : "batch_stride");
  const int64_t bytes = ts_type_bytes(t->type);
  const double span = (double)(t->batches - 1) * (double)t->batch_stride +
                      (double)(t->rows - 1) * (double)t->ld + (double)t->columns;
  if (span * (double)bytes > (double)TS_MAX_BYTES)
    return TS_INVALID("the sizes and strides of %s overflow 2^48 bytes", tensor->name);
  if ((uintptr_t)given->data % (uintptr_t)bytes)
    return TS_INVALID("%s.data (%p) is not aligned to its %d-byte elements", tensor->name,
                      given->data, (int)bytes);
  const uint64_t bits =
      (uintptr_t)given->data | (uint64_t)((t->ld | t->batch_stride) * bytes) | MAX_ALIGNMENT;
  t->alignment = (int32_t)(bits & -bits);
  // An input may repeat its rows with a stride of 0.
  const bool repeats = tensor->role == TS_TENSOR_INPUT && (!t->ld || t->ld >= t->columns);
  return repeats ? TS_OK : check_rows_apart(tensor->name, t);
}

ts_status ts_pass_check(const ts_operator *op, const ts_set *set, const ts_target *target,
                        void *args, void *checked) {
  (void)set;
  ts_pass_problem *problem = checked;
  TS_TRY(ts_pass_shape(op->schema, target, args, problem));
  for (const ts_tensor *tensor = op->schema->tensors; tensor->name; ++tensor)
    TS_TRY(check_tensor(tensor, ts_pass_argument(args, tensor),
                        &problem->tensors[tensor - op->schema->tensors]));
  // Scales move one by one, so their alignment must not tell problems apart.
  if (problem->scaling)
    problem->tensors[op->schema->quantised.scales - op->schema->tensors].alignment = MAX_ALIGNMENT;
  return TS_OK;
}

// Whether an output that may be this input is just that.
static bool is_overwritten(const ts_pass_problem *problem, const void *args, const ts_tensor *in) {
  const ts_tensor *const tensors = problem->schema->tensors;
  for (const ts_tensor *out = tensors; out->name; ++out)
    if (out->in_place && strcmp(out->in_place, in->name) == 0 &&
        argument_of(args, out).data == argument_of(args, in).data &&
        !memcmp(&problem->tensors[out - tensors], &problem->tensors[in - tensors],
                sizeof(ts_pass_tensor)))
      return true;
  return false;
}

ts_status ts_pass_check_launch(const void *args, const void *checked, ts_footprint *call) {
  const ts_pass_problem *problem = checked;
  const ts_pass_tensor *t = problem->tensors;
  if (!has_elements(&t[problem->result])) return TS_OK;
  for (const ts_tensor *tensor = problem->schema->tensors; tensor->name; ++tensor, ++t) {
    const void *data = argument_of(args, tensor).data;
    if (!has_elements(t) || is_overwritten(problem, args, tensor)) continue;
    if (!data) return TS_INVALID("%s.data is null", tensor->name);
    ts_add_view(call,
                ts_matrices(tensor->name, data, ts_type_bytes(t->type), t->columns,
                            (ts_axis){t->rows, t->ld}, (ts_axis){t->batches, t->batch_stride}),
                ts_pass_role(problem, tensor) != TS_TENSOR_INPUT);
  }
  return TS_OK;
}

// ---- Selection

void ts_pass_wanted_row(const void *checked, ts_any_row *row) {
  const ts_pass_problem *problem = checked;
  const char **type = row->pass.types;
  for (const ts_member *member = problem->schema->members; member->name; ++member)
    if (ts_pass_is_trait(problem->schema, member))
      *type++ = ts_type_name((ts_type)problem->scalars[member - problem->schema->members]);
}

ts_tuning_facts ts_pass_tuning_facts(const void *checked) {
  const ts_pass_problem *problem = checked;
  const ts_pass_tensor *result = &problem->tensors[problem->result];
  ts_tuning_facts facts = {.sizes = {result->batches * result->rows, problem->columns}};
  for (int i = 0; i < TS_MAX_TENSORS; ++i)
    facts.features[i] = problem->tensors[i].alignment;
  uint64_t choices = 0;
  for (const ts_member *member = problem->schema->members; member->name; ++member)
    if (member->kind == TS_MEMBER_CHOICE)
      choices = choices * 257 + (uint64_t)problem->scalars[member - problem->schema->members];
  facts.features[TS_MAX_TENSORS] = (int64_t)choices;
  facts.features[TS_MAX_TENSORS + 1] = problem->scaling;
  return facts;
}

static const ts_member *last_axis(const ts_tensor *tensor) {
  return tensor->axes[tensor->axes[2] ? 2 : tensor->axes[1] ? 1 : 0];
}

bool ts_pass_has_whole_vectors(const ts_pass_problem *problem, int32_t vector) {
  const ts_tensor *const tensors = problem->schema->tensors;
  for (const ts_tensor *tensor = tensors; vector > 1 && tensor->name; ++tensor) {
    const ts_pass_tensor *t = &problem->tensors[tensor - tensors];
    if (last_axis(tensor) != last_axis(&tensors[problem->result])) continue; // one value a row
    if (tensor == problem->schema->quantised.scales) continue;
    const int64_t bytes = ts_elements_for(t->type, vector) * ts_type_bytes(t->type);
    if (has_elements(t) &&
        (problem->columns % vector || t->alignment < least(bytes, MAX_ALIGNMENT)))
      return false;
  }
  return true;
}

static bool takes_whole_rows(const ts_pass_row *row, const ts_pass_problem *problem) {
  return !row->tile_columns || problem->columns <= row->tile_columns;
}

const char *ts_pass_refusal(const ts_instance *instance, const void *checked) {
  const ts_pass_problem *problem = checked;
  const ts_pass_row *row = &instance->row.pass;
  ts_any_row wanted = {0};
  ts_pass_wanted_row(problem, &wanted);
  for (int i = 0; i < TS_MAX_TYPES && wanted.pass.types[i]; ++i)
    if (strcmp(row->types[i], wanted.pass.types[i]) != 0) return "it is for other types";
  if (row->most_columns && problem->columns > row->most_columns) return "it is for shorter rows";
  if (problem->scaling == TS_SCALING_ROW && !takes_whole_rows(row, problem))
    return "with scale=row it is for shorter rows";
  return ts_pass_has_whole_vectors(problem, row->vector)
             ? NULL
             : "pointers, strides and rows must be multiples of its vectors";
}

static int64_t tiles_of(int64_t size, int64_t tile) {
  return tile ? divide_up(size, tile) : size > 0;
}

static int64_t work_items(const ts_pass_row *row, const ts_pass_problem *problem) {
  const ts_pass_tensor *result = &problem->tensors[problem->result];
  if (!has_elements(result)) return 0;
  return tiles_of(result->batches * result->rows, row->rows_per_block ? row->rows_per_block : 1) *
         tiles_of(problem->columns, row->tile_columns);
}

// The scale of a single row needs no launch of its own.
static ts_scaling scaling_on(const ts_pass_row *row, const ts_pass_problem *problem) {
  const ts_pass_tensor *result = &problem->tensors[problem->result];
  const bool is_a_row = result->batches * result->rows == 1 && takes_whole_rows(row, problem);
  return problem->scaling == TS_SCALING_TENSOR && is_a_row ? TS_SCALING_ROW : problem->scaling;
}

// For a tensor's scale each block reads what all have found, so there are only as many as run at
// once.
static int64_t blocks_of(const ts_instance *instance, const ts_pass_problem *problem,
                         const ts_machine *machine) {
  const int64_t items = work_items(&instance->row.pass, problem);
  const int64_t at_once = machine->compute_units * instance->blocks_per_cu;
  const bool tallies = scaling_on(&instance->row.pass, problem) == TS_SCALING_TENSOR;
  const int64_t most = tallies && at_once < MOST_BLOCKS ? at_once : MOST_BLOCKS;
  return least(items, most);
}

double ts_pass_us(const ts_instance *instance, const ts_machine *machine, double bytes,
                  bool has_vectors, int64_t blocks, double cycles) {
  const double memory_us = bytes / (machine->memory_gbps * 1e3 * (has_vectors ? 1 : NARROW_RATE));
  const int64_t rounds = divide_up(blocks, machine->compute_units * instance->blocks_per_cu);
  const double blocks_us = (double)rounds * cycles / machine->target->megahertz;
  // The shorter of the two mostly hides behind the longer.
  const double us = larger(memory_us, blocks_us) + smaller(memory_us, blocks_us) / 8;
  return LAUNCH_US + us + instance->general;
}

ts_estimate ts_pass_cost(const ts_instance *instance, const void *checked,
                         const ts_machine *machine, int64_t split) {
  (void)split;
  const ts_pass_problem *problem = checked;
  const ts_pass_row *row = &instance->row.pass;
  const bool tallies = scaling_on(row, problem) == TS_SCALING_TENSOR;
  const int launches = 1 + tallies;
  double bytes = 0;
  for (const ts_tensor *tensor = problem->schema->tensors; tensor->name; ++tensor) {
    const ts_pass_tensor *t = &problem->tensors[tensor - problem->schema->tensors];
    bytes += (double)t->batches * (double)t->rows * (double)t->columns * ts_type_bytes(t->type) *
             ((tensor->role != TS_TENSOR_OUTPUT) * launches + (tensor->role != TS_TENSOR_INPUT));
  }
  const double us = ts_pass_us(instance, machine, bytes, row->vector > 1, work_items(row, problem),
                               launches * row->block_cycles);
  const size_t magnitudes = tallies ? (size_t)blocks_of(instance, problem, machine) : 0;
  return (ts_estimate){
      .us = us + tallies * LAUNCH_US, .split_k = 1, .workspace_size = magnitudes * sizeof(float)};
}

// The kernel's arguments are the count of blocks, the call's own after the workspace, and a
// ts_pass_scaler if the operator can quantise.
int ts_pass_steps(const ts_instance *instance, const void *checked, const ts_machine *machine,
                  const ts_estimate *estimate, const void *call, ts_step steps[TS_MAX_STEPS]) {
  (void)estimate;
  const ts_pass_problem *problem = checked;
  const int64_t blocks = blocks_of(instance, problem, machine);
  const size_t first = problem->schema->instance_offset + sizeof(ts_call_options);
  *steps = (ts_step){.blocks = (uint32_t)blocks,
                     .threads = (uint32_t)instance->threads,
                     .dynamic_lds = (uint32_t)instance->dynamic_lds,
                     .starts_early = instance->row.pass.starts_early,
                     .args_size = sizeof blocks + problem->schema->args_size - first};
  memcpy(steps->args.pass, &blocks, sizeof blocks);
  memcpy(steps->args.pass + sizeof blocks, (const char *)call + first,
         problem->schema->args_size - first);
  if (!blocks || !problem->schema->quantised.values) return blocks > 0;
  ts_call_options options;
  memcpy(&options, (const char *)call + problem->schema->instance_offset, sizeof options);
  const ts_pass_scaler scaler = {options.workspace, scaling_on(&instance->row.pass, problem)};
  memcpy(steps->args.pass + steps->args_size, &scaler, sizeof scaler);
  steps->args_size += sizeof scaler;
  if (scaler.scaling != TS_SCALING_TENSOR) return 1;
  steps[1] = steps[0];
  steps[0].entry = TS_ENTRY_TALLY;
  return 2;
}

// ---- Its problem line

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
    if (!has_elements(t)) continue;
    if (t->rows > 1) *ts_pass_key(schema, line, "ld_", tensor->name) = ts_unless(t->ld, t->columns);
    if (t->batches > 1)
      *ts_pass_key(schema, line, "stride_", tensor->name) =
          ts_unless(t->batch_stride, t->rows * (t->rows > 1 ? t->ld : t->columns));
    ts_note_offset(ts_pass_key(schema, line, "", "offset"), t->alignment, ts_type_bytes(t->type),
                   t->ld | t->batch_stride);
  }
}
