// Attention's kernel arguments, tensor maps and grids.
#include "attention_work.h"

// K and V of the pairs that run side by side should stay in L2.
static const int64_t CACHED_BYTES = 32 << 20;

enum { FLOAT_BYTES = 4, HALF_BYTES = 2 };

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
  if (!value) return (ts_kernel_divisor){0};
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
      .chunk = divisor_of((uint64_t)problem->chunk),
      .k_run_stride = (unsigned)(runs_apart * TS_CHUNKED_RUN_BYTES),
      .v_column_stride = (unsigned)(runs_apart * problem->v.element_bytes),
      .whole_steps = chunked || problem->invariant,
      .clearing_blocks = (unsigned)clearing_blocks(problem),
      .out = problem->out == TS_F32   ? TS_OUT_F32
             : problem->out == TS_F16 ? TS_OUT_F16
                                      : TS_OUT_BF16,
  };
}

// One box of keys, and axes that move it anywhere. Its start must be the cache's: TMA faults on one
// that is not mapped, even if no box reaches it.
static ts_tensor_map_spec cache_map(const ts_kernel_tensor *cache, int64_t columns, int32_t keys) {
  return (ts_tensor_map_spec){
      .data = cache->data,
      .element_bytes = HALF_BYTES,
      .axes = 4,
      .sizes = {columns, keys, TS_BOX_OFFSETS, TS_BOX_OFFSETS},
      .strides = {cache->token_stride, 16, UINT64_C(16) * TS_BOX_OFFSETS},
      .box = {TS_SWIZZLED_ROW_BYTES / HALF_BYTES, keys, 1, 1},
      .swizzled = true,
      .wants_next_line = true,
  };
}

static ts_step tiles_step(const ts_attention_launch *launch, const ts_attention_problem *problem,
                          const ts_machine *machine, ts_attention_kernel_args args) {
  const ts_attention_row *row = &launch->kernel.row.attention;
  args.pairs_together = pairs_together(problem, machine);
  args.tiles = tiles_of_pair(row, problem);
  args.work_items = launch->work.entries * problem->kv_heads;
  const int64_t places = machine->compute_units * launch->kernel.blocks_per_cu;
  const bool stays = persists(row, problem, launch->work.scheduled);
  args.blocks = (unsigned)least(args.work_items, stays ? places : TS_MOST_TILES);
  args.box_keys = (int)box_keys(row, problem);
  ts_step step = {.blocks = args.blocks + args.clearing_blocks,
                  .threads = (uint32_t)launch->kernel.threads,
                  .dynamic_lds = (uint32_t)launch->kernel.dynamic_lds,
                  .starts_early = launch->work.scheduled || row->widens,
                  .args_size = sizeof args,
                  .args.attention = args};
  if (row->boxed) step.maps[step.map_count++] = cache_map(&args.k, problem->dim, args.box_keys);
  if (row->boxed && !row->latent)
    step.maps[step.map_count++] = cache_map(&args.v, problem->v_dim, args.box_keys);
  return step;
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

static ts_kernel_tensor padded_cache(char *data, const ts_attention_problem *problem,
                                     int64_t columns) {
  const int64_t row = columns * HALF_BYTES, token = problem->kv_heads * row;
  return (ts_kernel_tensor){data, problem->kv_len * token, row, token};
}

// The launches after it read the workspace, and no pages.
static ts_step widen_step(const ts_attention_problem *problem, char *workspace,
                          ts_attention_kernel_args *args) {
  args->wide_k = padded_cache(workspace, problem, problem->dim);
  const int64_t k_bytes = problem->batch * args->wide_k.batch_stride;
  args->wide_v = padded_cache(workspace ? workspace + k_bytes : NULL, problem, problem->v_dim);
  const int64_t blocks = problem->batch * divide_up(problem->kv_len, TS_WIDENED_KEYS);
  const ts_step step = helper_step(TS_ENTRY_WIDEN, blocks, 16 * TS_WIDENED_KEYS, args);
  args->k = args->wide_k, args->v = args->wide_v, args->page_table = NULL;
  return step;
}

// Puts its parts after those that `all` has. The schedule counts steps of `step_keys`.
static ts_work_list add_list(ts_attention_work *all, const ts_attention_launch *launch,
                             const ts_attention_problem *problem, int64_t step_keys) {
  const ts_attention_work *work = &launch->work;
  const ts_attention_row *row = &launch->kernel.row.attention;
  const ts_work_list list = {
      .first_entry = (unsigned)all->entries,
      .entry_room = (unsigned)work->entries,
      .first_finished = (unsigned)all->finished_tokens,
      .finished_room = (unsigned)work->finished_tokens,
      .first_part = (unsigned)all->part_tokens,
      .wanted_entries = (unsigned)work->wanted_entries,
      .least_steps = (unsigned)divide_up(work->least_steps * row->tile_kv, step_keys),
      .most_splits = (unsigned)work->splits,
      .tile_q = (unsigned)row->tile_q,
      .tile_tokens = (int)divide_up(row->tile_q, group_of(problem)),
  };
  all->entries += work->entries, all->finished_tokens += work->finished_tokens;
  all->part_tokens += work->part_tokens, all->part_bytes += work->part_bytes;
  all->splits = greatest(all->splits, work->scheduled ? least(work->splits, work->wanted_entries)
                                                      : work->splits);
  return list;
}

// The workspace has each split's output, then its peak and total, and then the schedule's lists.
static void place_work(ts_attention_kernel_args *args, const ts_attention_problem *problem,
                       const ts_attention_work *all, char *workspace) {
  const int64_t row_bytes = split_row_bytes(problem), tokens = all->part_tokens;
  args->part_o = (ts_kernel_tensor){workspace, 0, tokens * row_bytes, row_bytes};
  args->part_lse = (ts_kernel_tensor){workspace + problem->heads * tokens * row_bytes, 0,
                                      tokens * TS_SPLIT_LSE_BYTES, TS_SPLIT_LSE_BYTES};
  if (!all->scheduled) return;
  args->entries = (ts_sequence *)(workspace + (size_t)all->part_bytes);
  args->finished = args->entries + all->entries;
  args->claimed = (unsigned *)(args->finished + all->finished_tokens);
}

// A lane has eight splits on their way at once. More lanes help as long as all run together.
static ts_step finish_step(const ts_attention_problem *problem, const ts_machine *machine,
                           const ts_attention_work *all, ts_attention_kernel_args args) {
  enum { AT_ONCE = 8, MOST_BITS = 3, THREADS_PER_CU = 1024 };
  args.work_items = all->finished_tokens * problem->heads * runs_in_row(problem);
  args.by_runs = divisor_of((uint64_t)runs_in_row(problem));
  args.by_heads = divisor_of((uint64_t)problem->heads);
  args.by_q_len = divisor_of((uint64_t)problem->q_len);
  while (args.turn_bits < MOST_BITS && AT_ONCE << args.turn_bits < all->splits &&
         args.work_items << (args.turn_bits + 1) <= machine->compute_units * THREADS_PER_CU)
    ++args.turn_bits;
  const int64_t blocks = divide_up(args.work_items, TS_FINISH_THREADS >> args.turn_bits);
  return helper_step(TS_ENTRY_FINISH, blocks, TS_FINISH_THREADS, &args);
}

int ts_attention_steps(const ts_instance *instance, const void *checked, const ts_machine *machine,
                       const ts_estimate *estimate, const void *arguments,
                       ts_step steps[TS_MAX_STEPS]) {
  const ts_attention_problem *problem = checked;
  const ts_attention_args *call = arguments;
  const ts_attention_row *row = &instance->row.attention;
  if (problem->empty && !clearing_blocks(problem)) return 0;
  ts_attention_kernel_args args = kernel_args(problem, call);
  ts_attention_pass_on(call, &args);
  ts_attention_launches launches = {1, {{.kernel = *instance}}};
  if (problem->empty) { // it only clears
    steps[0] = tiles_step(launches.of, problem, machine, args);
    return 1;
  }
  args.by_group = divisor_of((uint64_t)group_of(problem));
  ts_attention_plan_launches(instance, problem, machine, estimate->split_k, &launches);

  ts_step *step = steps;
  ts_attention_work all = {.scheduled = launches.of[0].work.scheduled};
  args.splits = (int)launches.of[0].work.splits;
  args.split_tokens = (int)least(query_tokens(problem), TS_ATTENTION_MAX_SIZE);
  args.list = add_list(&all, &launches.of[0], problem, row->tile_kv);
  if (launches.count > 1) {
    args.decode_list = add_list(&all, &launches.of[1], problem, row->tile_kv);
    args.decode_tokens = (int)launches.of[1].q_len;
  }
  char *workspace = call->workspace;
  if (row->widens) *step++ = widen_step(problem, workspace, &args);
  if (workspace) place_work(&args, problem, &all, workspace + (size_t)widened_bytes(row, problem));
  if (all.scheduled)
    *step++ = helper_step(TS_ENTRY_SCHEDULE, launches.count, TS_SCHEDULE_THREADS, &args);
  *step++ = tiles_step(&launches.of[0], problem, machine, args);
  if (launches.count > 1) {
    ts_attention_kernel_args rest = args;
    rest.entries = workspace ? args.entries + args.decode_list.first_entry : NULL;
    rest.clearing_blocks = 0;
    *step = tiles_step(&launches.of[1], problem, machine, rest);
    step++->entry = TS_ENTRY_DECODE;
  }
  if (all.finished_tokens) *step++ = finish_step(problem, machine, &all, args);
  return (int)(step - steps);
}
