// Which instances serve a single pass, at what cost, and in which launches.
#include "arithmetic.h"
#include "names.h"
#include "single_pass.h"
#include "views.h"

// HIP counts a grid's threads in 32 bits, and a block has at most 1024.
static const int64_t MOST_BLOCKS = (1 << 22) - 1;
static const double LAUNCH_US = 3;
// The share of memory's rate that accesses of single elements reach.
static const double NARROW_RATE = 0.4;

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
    if (ts_pass_has_elements(t) &&
        (problem->columns % vector || t->alignment < least(bytes, TS_PASS_ALIGNMENT)))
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
  if (!ts_pass_has_elements(result)) return 0;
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
