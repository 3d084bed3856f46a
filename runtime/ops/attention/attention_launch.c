// Attention's kernel arguments, tensor maps and grids.
#include "attention_work.h"

// K and V of the pairs that run side by side should stay in L2.
static const int64_t CACHED_BYTES = 32 << 20;

enum { FLOAT_BYTES = 4 };

// A single token still gets a stride, by which kernels tell where its row ends.
static ts_kernel_tensor tensor_at(const void *data, const ts_attention_operand *operand) {
  const int64_t bytes = operand->element_bytes;
  const int64_t token_stride = operand->tokens > 1 ? operand->token_stride : operand->columns;
  return (ts_kernel_tensor){(char *)data, operand->batch_stride * bytes,
                            operand->head_stride * bytes, token_stride * bytes};
}

static ts_kernel_tensor values_at(const ts_head_values *values) {
  if (!values->data) return (ts_kernel_tensor){0};
  return (ts_kernel_tensor){(char *)values->data, values->batch_stride * FLOAT_BYTES,
                            values->head_stride * FLOAT_BYTES, 0};
}

static ts_kernel_divisor divisor_of(uint64_t value) {
  unsigned shift = 0;
  while (UINT64_C(1) << shift < value)
    ++shift;
  const uint64_t multiplier = (((UINT64_C(1) << shift) - value) << 32) / value + 1;
  return (ts_kernel_divisor){(unsigned)value, (unsigned)multiplier, shift};
}

// A multiple of the XCDs among which blocks are dealt out, so that each L2 keeps to its own pairs.
static int64_t pairs_together(const ts_attention_problem *problem, const ts_machine *machine) {
  const int64_t bytes = problem->kv_len * key_bytes(problem);
  int64_t pairs = machine->xcds;
  while (pairs < 64 && 2 * pairs * bytes <= CACHED_BYTES)
    pairs *= 2;
  return pairs;
}

static ts_attention_kernel_args kernel_args(const ts_attention_problem *problem,
                                            const ts_attention_args *call) {
  const bool chunked = problem->kv_layout == TS_KV_LAYOUT_CHUNKED;
  const int64_t runs_apart = chunked ? problem->page : 1;
  return (ts_attention_kernel_args){
      .q = tensor_at(call->q.data, &problem->q),
      .k = tensor_at(call->k.data, &problem->k),
      .v = tensor_at(call->v.data, &problem->v),
      .o = tensor_at(call->o.data, &problem->o),
      .lse = tensor_at(call->lse.data, &problem->lse),
      .bias = tensor_at(call->full_bias.data, &problem->full_bias),
      .slopes = values_at(&call->slopes),
      .sinks = values_at(&call->sinks),
      .k_scale = values_at(&call->k_scale),
      .v_scale = values_at(&call->v_scale),
      .pairs = problem->batch * problem->kv_heads,
      .heads = (int)problem->heads,
      .kv_heads = (int)problem->kv_heads,
      .group = (int)(problem->heads / problem->kv_heads),
      .batch = (int)problem->batch,
      .q_tokens = (int)problem->o.tokens,
      .q_len = (int)problem->q_len,
      .kv_len = (int)problem->kv_len,
      .dim = (int)problem->dim,
      .v_dim = (int)problem->v_dim,
      .left = (int)limit_of(problem->left),
      .right = (int)limit_of(problem->right),
      .top_left = problem->top_left,
      .page = divisor_of(problem->page ? (uint64_t)problem->page : UINT64_C(1) << 31),
      .chunk = problem->chunk ? divisor_of((uint64_t)problem->chunk) : (ts_kernel_divisor){0},
      .k_run_stride = (unsigned)(runs_apart * TS_CHUNKED_RUN_BYTES),
      .v_column_stride = (unsigned)(runs_apart * problem->v.element_bytes),
      .whole_steps = chunked || problem->invariant,
      .out = problem->out == TS_F32   ? TS_OUT_F32
             : problem->out == TS_F16 ? TS_OUT_F16
                                      : TS_OUT_BF16,
  };
}

// Along an axis without a stride the kernel asks for index 0, but the stride must still be valid.
static ts_tensor_map_spec cache_map(const ts_kernel_tensor *cache,
                                    const ts_attention_operand *operand, int32_t keys) {
  return (ts_tensor_map_spec){
      .data = cache->data,
      .element_bytes = (uint32_t)operand->element_bytes,
      .axes = 4,
      .sizes = {operand->columns, operand->tokens, cache->head_stride ? operand->heads : 1,
                cache->batch_stride ? operand->batches : 1},
      .strides = {cache->token_stride,
                  cache->head_stride ? cache->head_stride : cache->token_stride,
                  cache->batch_stride ? cache->batch_stride : cache->token_stride},
      .box = {TS_SWIZZLED_ROW_BYTES / operand->element_bytes, keys, 1, 1},
      .swizzled = true,
      .wants_next_line = true,
  };
}

static void attend_step(const ts_instance *instance, const ts_attention_problem *problem,
                        const ts_machine *machine, int64_t entries, ts_attention_kernel_args args,
                        ts_step *step) {
  const ts_attention_row *row = &instance->row.attention;
  args.pairs_together = pairs_together(problem, machine);
  args.tiles = tiles_of_pair(row, problem);
  args.work_items = entries * problem->kv_heads;
  const int64_t places = machine->compute_units * instance->blocks_per_cu;
  args.blocks = (unsigned)least(args.work_items, persists(row, problem) ? places : TS_MOST_TILES);
  args.clearing_blocks = (unsigned)clearing_blocks(problem);
  *step = (ts_step){.entry = TS_ENTRY_MAIN,
                    .blocks = args.blocks + args.clearing_blocks,
                    .threads = (uint32_t)instance->threads,
                    .dynamic_lds = (uint32_t)instance->dynamic_lds,
                    .args_size = sizeof args,
                    .args.attention = args};
  if (row->boxed) {
    step->maps[step->map_count++] = cache_map(&args.k, &problem->k, row->tile_kv);
    step->maps[step->map_count++] = cache_map(&args.v, &problem->v, row->tile_kv);
  }
}

static ts_step helper_step(ts_entry entry, int64_t blocks, uint32_t threads,
                           const ts_attention_kernel_args *args) {
  return (ts_step){.entry = entry,
                   .blocks = (uint32_t)blocks,
                   .threads = threads,
                   .starts_early = entry == TS_ENTRY_FINISH,
                   .args_size = sizeof *args,
                   .args.attention = *args};
}

// The workspace has each split's output, then its peak and total, and then the schedule's lists.
static void add_work(ts_attention_kernel_args *args, const ts_attention_row *row,
                     const ts_attention_problem *problem, const ts_attention_work *work,
                     char *workspace) {
  args->splits = (int)work->splits;
  args->split_tokens = (int)least(query_tokens(problem), TS_ATTENTION_MAX_SIZE);
  if (!workspace) return;
  const int64_t row_bytes = split_row_bytes(problem), tokens = work->part_tokens;
  args->part_o = (ts_kernel_tensor){workspace, 0, tokens * row_bytes, row_bytes};
  args->part_lse = (ts_kernel_tensor){workspace + problem->heads * tokens * row_bytes, 0,
                                      tokens * TS_SPLIT_LSE_BYTES, TS_SPLIT_LSE_BYTES};
  if (!work->scheduled) return;
  args->entries = (ts_sequence *)(workspace + (size_t)work->part_bytes);
  args->finished = args->entries + work->entries;
  args->entry_room = (unsigned)work->entries;
  args->finished_room = (unsigned)work->finished_tokens;
  args->wanted_entries = (unsigned)work->wanted_entries;
  args->least_steps = (unsigned)work->least_steps;
  args->tile_tokens = (int)divide_up(row->tile_q, group_of(problem));
}

// A lane has eight splits on their way at once. More lanes help as long as all run together.
static unsigned turn_bits(const ts_attention_work *work, int64_t runs, const ts_machine *machine) {
  enum { AT_ONCE = 8, MOST_BITS = 3, THREADS_PER_CU = 1024 };
  const int64_t splits = work->scheduled ? least(work->splits, work->wanted_entries) : work->splits;
  unsigned bits = 0;
  while (bits < MOST_BITS && AT_ONCE << bits < splits &&
         runs << (bits + 1) <= machine->compute_units * THREADS_PER_CU)
    ++bits;
  return bits;
}

int ts_attention_steps(const ts_instance *instance, const void *checked, const ts_machine *machine,
                       const ts_estimate *estimate, const void *arguments,
                       ts_step steps[TS_MAX_STEPS]) {
  const ts_attention_problem *problem = checked;
  const ts_attention_args *call = arguments;
  if (problem->empty && !clearing_blocks(problem)) return 0;
  const ts_attention_work work =
      ts_attention_work_of(instance, problem, machine,
                           ts_attention_schedules(instance, problem, machine), estimate->split_k);
  ts_attention_kernel_args args = kernel_args(problem, call);
  ts_attention_pass_on(call, &args);
  add_work(&args, &instance->row.attention, problem, &work, call->workspace);
  ts_step *step = steps;
  if (work.scheduled) *step++ = helper_step(TS_ENTRY_SCHEDULE, 1, TS_SCHEDULE_THREADS, &args);
  attend_step(instance, problem, machine, work.entries, args, step++);
  if (work.splits > 1) {
    args.work_items = work.finished_tokens * problem->heads * runs_in_row(problem);
    args.turn_bits = turn_bits(&work, args.work_items, machine);
    const int64_t blocks = divide_up(args.work_items, TS_FINISH_THREADS >> args.turn_bits);
    *step++ = helper_step(TS_ENTRY_FINISH, blocks, TS_FINISH_THREADS, &args);
  }
  return (int)(step - steps);
}
