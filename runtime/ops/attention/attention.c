// What depends on the problem in attention: which instances serve it, their cost, and the launches.
#include "attention.h"

#include "names.h"

enum { MOST_CLEARING_BLOCKS = 256, CLEARED_TOKENS = 8 };
// HIP counts a grid's threads in 32 bits, and a block has at most 1024.
static const int64_t MOST_BLOCKS = (1 << 22) - 1 - MOST_CLEARING_BLOCKS;
static const int64_t LARGEST_MAP_STRIDE = (INT64_C(1) << 40) - 1;
// Beyond this, selection does not split the keys of its own accord.
static const double MOST_WORKSPACE = 256e6;
// K and V of the pairs that run side by side should stay in L2.
static const int64_t CACHED_BYTES = 32 << 20;

enum { MOST_SPLITS = 1024, FLOAT_BYTES = 4, SPLIT_LSE_BYTES = 2 * FLOAT_BYTES };

static const double LAUNCH_US = 4.0, FINISH_US = 2.0, FINISH_LOADS = 5, FINISH_US_PER_SPLIT = 0.1;
// What a block's later tiles cost beside their loops, as a share of what its first one does.
static const double LATER_START = 0.6;
// An H100's memory is this much slower where a CU asks for more than it needs to stay busy.
static const double FLOODED = 1.02;
// Of a latent cache whose V is loaded again, mostly from L2.
static const double READ_TWICE = 1.25;
static const int64_t AMPLE_IN_FLIGHT = 96 << 10;

static int64_t divide_up(int64_t x, int64_t y) {
  return (x + y - 1) / y;
}
static int64_t least(int64_t x, int64_t y) {
  return x < y ? x : y;
}
static double larger(double x, double y) {
  return x > y ? x : y;
}

static int64_t rows_of_pair(const ts_attention_problem *problem) {
  return problem->q_len * (problem->heads / problem->kv_heads);
}

static int64_t tiles_of_pair(const ts_attention_row *row, const ts_attention_problem *problem) {
  return divide_up(rows_of_pair(problem), row->tile_q);
}

static double all_tiles(const ts_attention_row *row, const ts_attention_problem *problem) {
  return (double)tiles_of_pair(row, problem) * (double)(problem->batch * problem->kv_heads);
}

static int64_t key_bytes(const ts_attention_problem *problem) {
  return (problem->dim + (problem->latent ? 0 : problem->v_dim)) * ts_type_bytes(problem->kv_type);
}

static int64_t limit_of(int64_t side) {
  return side < 0 ? TS_ATTENTION_MAX_SIZE : side;
}

// The most keys that `tokens` adjacent queries see between them.
static int64_t keys_seen(const ts_attention_problem *problem, int64_t tokens) {
  const int64_t reach = problem->top_left ? problem->q_len + limit_of(problem->right) : INT64_MAX;
  const int64_t chunks = problem->chunk ? (tokens > 1 ? 2 : 1) * problem->chunk : INT64_MAX;
  const int64_t window = least(limit_of(problem->left) + limit_of(problem->right), chunks);
  return least(least(problem->kv_len, reach), window + tokens - 1);
}

// Where sequences differ in length, only the device can share the tiles out evenly.
static bool persists(const ts_attention_row *row, const ts_attention_problem *problem) {
  const bool ragged =
      problem->packed_q || problem->packed_kv || problem->has_kv_lens || problem->has_page_starts;
  return row->persistent && (problem->batch == 1 || !ragged);
}

// Only the device knows which packed tokens no sequence has.
static int64_t clearing_blocks(const ts_attention_problem *problem) {
  if (!problem->packed_q || !problem->heads || !(problem->v_dim || problem->has_lse)) return 0;
  return least(divide_up(problem->o.tokens, CLEARED_TOKENS), MOST_CLEARING_BLOCKS);
}

// ---- Who serves

static bool has_scores(const ts_attention_row *row, const ts_attention_problem *problem) {
  static const char *const uncapped[] = {
      [TS_BIAS_NONE] = "plain", [TS_BIAS_FULL] = "bias", [TS_BIAS_ALIBI] = "alibi"};
  if (strcmp(row->scores, "any") == 0) return true;
  if (!problem->has_softcap) return strcmp(row->scores, uncapped[problem->bias]) == 0;
  return problem->bias == TS_BIAS_NONE && strcmp(row->scores, "softcap") == 0;
}

static bool has_whole_vectors(const ts_attention_operand *operand) {
  return operand->columns % TS_ATTENTION_VECTOR == 0 &&
         operand->run_stride % TS_ATTENTION_VECTOR == 0 &&
         operand->alignment >= least((int64_t)TS_ATTENTION_VECTOR * operand->element_bytes, 16);
}

bool ts_attention_is_aligned(const ts_attention_problem *problem) {
  return has_whole_vectors(&problem->q) && has_whole_vectors(&problem->k) &&
         has_whole_vectors(&problem->v) && has_whole_vectors(&problem->o);
}

// An instance that serves no pages addresses a step's keys from the first of them.
static const char *stride_refusal(const ts_attention_row *row, const ts_attention_operand *cache) {
  if (cache->tokens > 1 && cache->token_stride < cache->columns)
    return "the tokens of k and v must not overlap";
  if (cache->token_stride * cache->element_bytes * row->tile_kv > INT32_MAX)
    return "a step's keys must span less than 2 GiB";
  if (!row->boxed) return NULL;
  if (!cache->tokens) return "a tensor map cannot be empty, so there must be keys";
  return (cache->batch_stride | cache->head_stride) * cache->element_bytes > LARGEST_MAP_STRIDE
             ? "a stride of k or v is beyond a tensor map's range"
             : NULL;
}

static const char *cache_refusal(const ts_attention_row *row, const ts_attention_problem *problem) {
  if (row->latent && !problem->latent) return "it is for a latent cache";
  if (problem->holes && !row->holes) return "it skips no holes";
  if (problem->kv_layout == TS_KV_LAYOUT_CHUNKED)
    return row->chunked ? NULL : "it serves no chunked cache";
  return row->chunked == TS_ONLY_CHUNKED ? "it is for a chunked cache" : NULL;
}

const char *ts_attention_refusal(const ts_instance *instance, const void *checked) {
  const ts_attention_problem *problem = checked;
  const ts_attention_row *row = &instance->row.attention;
  if (strcmp(row->dtype, ts_type_name(problem->dtype)) != 0) return "it is for another dtype";
  if (strcmp(row->kv, ts_type_name(problem->kv_type)) != 0)
    return "it is for another type of k and v";
  if (!has_scores(row, problem)) return "it is for another bias or soft cap";
  if (problem->dim > row->dim || problem->v_dim > row->v_dim)
    return "it is for a smaller dim or v_dim";
  if (problem->invariant && !row->invariant) return "it is not invariant";
  const char *why = cache_refusal(row, problem);
  if (why || instance->general) return why;
  if (problem->empty) return clearing_blocks(problem) ? "there must be queries" : NULL;
  if (!row->unaligned && !ts_attention_is_aligned(problem)) {
    return "dim, v_dim, a chunked page and the pointers and strides of q, k, v and o must be "
           "multiples of 8 elements";
  }
  if (rows_of_pair(problem) > TS_ATTENTION_MAX_SIZE ||
      all_tiles(row, problem) > (double)MOST_BLOCKS)
    return "there are too many tiles";
  if (row->paged) return NULL;
  if (problem->page) return "it serves no paged cache";
  why = stride_refusal(row, &problem->k);
  return why ? why : stride_refusal(row, &problem->v);
}

// Between decode and prefill, and paged, since a prompt may meet all of these.
bool ts_attention_typical(const void *checked, void *to) {
  enum { SEQUENCES = 32, ROWS = 64, KV_HEADS = 8, KEYS = 2048, PAGE = 16 };
  const ts_attention_problem *problem = checked;
  if (!problem->invariant || problem->empty) return false;
  ts_attention_problem *p = memcpy(to, problem, sizeof *p);
  p->batch = SEQUENCES, p->heads = p->kv_heads = KV_HEADS, p->q_len = ROWS, p->kv_len = KEYS;
  p->page = PAGE, p->left = p->right = -1, p->chunk = 0;
  p->top_left = p->packed_q = p->packed_kv = p->has_kv_lens = p->has_page_starts = 0;
  ts_attention_operand *const operands[] = {&p->q, &p->k, &p->v, &p->o};
  for (size_t i = 0; i < sizeof operands / sizeof *operands; ++i) {
    operands[i]->batches = SEQUENCES, operands[i]->tokens = ROWS;
    operands[i]->alignment = 16, operands[i]->run_stride = 0;
  }
  return true;
}

// ---- Splits. The workspace has each split's output in f32, and then its peak and total.

static int64_t split_tokens(const ts_attention_problem *problem) {
  return problem->o.batches * problem->o.tokens;
}

static int64_t split_row_bytes(const ts_attention_problem *problem) {
  return divide_up(problem->v_dim, TS_WORKSPACE_RUN) * TS_WORKSPACE_RUN * FLOAT_BYTES;
}

// A thread for each run of each row that a sequence may have.
static double finish_threads(const ts_attention_problem *problem) {
  return (double)(problem->batch * problem->heads) *
         (double)(problem->q_len * divide_up(problem->v_dim, TS_WORKSPACE_RUN));
}

static int64_t most_splits(const ts_attention_row *row, const ts_attention_problem *problem) {
  if (problem->invariant || finish_threads(problem) > (double)(MOST_BLOCKS * TS_FINISH_THREADS))
    return 1;
  const int64_t steps = divide_up(keys_seen(problem, problem->q_len), row->tile_kv);
  const int64_t room = (int64_t)((double)MOST_BLOCKS / all_tiles(row, problem));
  return least(least(steps, MOST_SPLITS), least(room, TS_ATTENTION_MAX_SIZE / problem->heads));
}

// ---- Cost. Every sequence counts as the longest, since the host knows no better.

// The same for every split of one instance on one problem.
typedef struct workload {
  const ts_instance *instance;
  const ts_attention_problem *problem;
  const ts_machine *machine;
  double tiles, memory_us, slowing;
  int64_t most_steps, mean_steps; // of a tile
} workload;

static ts_estimate estimate_split(const workload *load, int64_t splits) {
  const ts_attention_row *row = &load->instance->row.attention;
  const ts_target *target = load->machine->target;
  const int64_t blocks = (int64_t)load->tiles * splits;
  const int64_t rounds = divide_up(blocks, load->machine->compute_units);
  // Blocks that share a CU hide each other's waits.
  const double waves = (double)divide_up(rounds, load->instance->blocks_per_cu);
  const double step = larger((double)rounds * row->step_cycles, waves * row->wait_cycles);
  const double longest =
      (double)divide_up(load->most_steps, splits) * larger(row->step_cycles, row->wait_cycles);
  const double loop_us = larger((double)divide_up(load->mean_steps, splits) * step, longest) *
                         load->slowing / target->megahertz;
  const int64_t in_flight = least(rounds, load->instance->blocks_per_cu) * row->in_flight;
  const double memory_us = load->memory_us * (in_flight > AMPLE_IN_FLIGHT ? FLOODED : 1);
  const double longer = larger(loop_us, memory_us);
  const double starts = persists(row, load->problem) ? 1 + (waves - 1) * LATER_START : waves;
  ts_estimate estimate = {.split_k = splits};
  estimate.us = LAUNCH_US + starts * row->tile_cycles / target->megahertz + longer +
                (loop_us + memory_us - longer) / 16;
  if (splits > 1) {
    const double bytes = (double)(splits * (split_row_bytes(load->problem) + SPLIT_LSE_BYTES)) *
                         (double)(load->problem->heads * split_tokens(load->problem));
    estimate.us += FINISH_US + waiting_us(load->machine, FINISH_LOADS) +
                   FINISH_US_PER_SPLIT * (double)splits +
                   2 * bytes / (load->machine->memory_gbps * 1e3);
    estimate.workspace_size = bytes < 0x1p53 ? (size_t)bytes : SIZE_MAX;
  }
  return estimate;
}

static workload workload_of(const ts_instance *instance, const ts_attention_problem *problem,
                            const ts_machine *machine) {
  const ts_attention_row *row = &instance->row.attention;
  const int64_t tokens = divide_up(row->tile_q, problem->heads / problem->kv_heads);
  const int64_t most = keys_seen(problem, least(tokens, problem->q_len));
  // Under a causal mask each earlier query sees one key fewer.
  const int64_t slope = problem->right < 0 ? 0 : least(problem->q_len, most);
  const double cache_bytes = (double)(problem->batch * problem->kv_heads) *
                             (double)(keys_seen(problem, problem->q_len) * key_bytes(problem)) *
                             (problem->latent && !row->latent ? READ_TWICE : 1);
  const double query_bytes = (double)(problem->heads * split_tokens(problem)) *
                             (double)((problem->dim + problem->v_dim) * problem->q.element_bytes);
  return (workload){
      .instance = instance,
      .problem = problem,
      .machine = machine,
      .tiles = all_tiles(row, problem),
      .memory_us = (cache_bytes + query_bytes) / (machine->memory_gbps * 1e3),
      .slowing = instance->general && !ts_attention_is_aligned(problem) ? TS_GATHERING : 1,
      .most_steps = divide_up(most, row->tile_kv),
      .mean_steps = divide_up(least(most, most - (slope - tokens) / 2), row->tile_kv),
  };
}

ts_estimate ts_attention_cost(const ts_instance *instance, const void *checked,
                              const ts_machine *machine, int64_t split) {
  const ts_attention_problem *problem = checked;
  if (problem->empty) return (ts_estimate){.us = instance->general, .split_k = 1};
  const workload load = workload_of(instance, problem, machine);
  const int64_t most = most_splits(&instance->row.attention, problem);
  if (most <= 1) return estimate_split(&load, 1);
  if (problem->split_kv) split = problem->split_kv;
  if (split) return estimate_split(&load, least(split, most));

  ts_estimate best = estimate_split(&load, 1);
  const int64_t places = machine->compute_units * instance->blocks_per_cu;
  for (int64_t quarters = 1; quarters <= 16; quarters *= 2) { // of the device's places
    const int64_t splits = least(places * quarters / 4 / (int64_t)load.tiles, most);
    if (splits <= 1) continue;
    const int64_t steps_each = divide_up(load.most_steps, splits);
    const ts_estimate other = estimate_split(&load, divide_up(load.most_steps, steps_each));
    if (other.us < best.us && (double)other.workspace_size <= MOST_WORKSPACE) best = other;
  }
  return best;
}

// ---- Launches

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

static ts_kernel_tensor split_tensor(char *data, const ts_attention_problem *problem,
                                     int64_t row_bytes) {
  return (ts_kernel_tensor){data, problem->packed_q ? 0 : problem->q_len * row_bytes,
                            split_tokens(problem) * row_bytes, row_bytes};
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
                        const ts_machine *machine, ts_attention_kernel_args args, ts_step *step) {
  const ts_attention_row *row = &instance->row.attention;
  args.pairs_together = pairs_together(problem, machine);
  args.tiles = tiles_of_pair(row, problem);
  args.work_items = args.pairs * args.tiles * args.splits;
  const int64_t places = machine->compute_units * instance->blocks_per_cu;
  args.blocks = (unsigned)least(args.work_items, persists(row, problem) ? places : MOST_BLOCKS);
  args.clearing_blocks = (unsigned)clearing_blocks(problem);
  if (args.splits > 1) args.sinks.data = NULL; // counted once, by the finish kernel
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

static void finish_step(const ts_attention_problem *problem, ts_attention_kernel_args args,
                        ts_step *step) {
  args.work_items = (int64_t)finish_threads(problem);
  args.blocks = (unsigned)divide_up(args.work_items, TS_FINISH_THREADS);
  *step = (ts_step){.entry = TS_ENTRY_FINISH,
                    .blocks = args.blocks,
                    .threads = TS_FINISH_THREADS,
                    .starts_early = true,
                    .args_size = sizeof args,
                    .args.attention = args};
}

int ts_attention_steps(const ts_instance *instance, const void *checked, const ts_machine *machine,
                       const ts_estimate *estimate, const void *arguments,
                       ts_step steps[TS_MAX_STEPS]) {
  const ts_attention_problem *problem = checked;
  const ts_attention_args *call = arguments;
  if (problem->empty && !clearing_blocks(problem)) return 0;
  ts_attention_kernel_args args = kernel_args(problem, call);
  ts_attention_pass_on(call, &args);
  args.splits = (int)estimate->split_k;
  args.part_o = args.o, args.part_lse = args.lse, args.part_out = args.out;
  if (args.splits > 1 && call->workspace) {
    args.part_o = split_tensor(call->workspace, problem, split_row_bytes(problem));
    const int64_t output_bytes = args.splits * problem->heads * args.part_o.head_stride;
    args.part_lse = split_tensor(args.part_o.data + output_bytes, problem, SPLIT_LSE_BYTES);
    args.part_out = TS_OUT_F32;
  }
  attend_step(instance, problem, machine, args, &steps[0]);
  if (args.splits == 1) return 1;
  finish_step(problem, args, &steps[1]);
  return 2;
}
