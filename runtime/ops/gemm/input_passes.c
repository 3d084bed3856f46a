#include "input_passes.h"

// A row of a copy fills whole lines of the cache, and each result begins one.
enum { LINE_BYTES = 128 };
static const double PASS_US = 2.0;

static int64_t round_up(int64_t value, int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

unsigned ts_helper_blocks(int64_t threads) {
  return (unsigned)least(divide_up(threads, TS_HELPER_THREADS), TS_MOST_HELPER_BLOCKS);
}

// ---- Jobs

void ts_count_k_in_elements(ts_gemm_problem *problem) {
  if (problem->dtype != TS_MXFP4) return;
  problem->k /= 2;
  --problem->group_shift;
}

void ts_size_quantising(ts_quantising *job, ts_type from, int64_t width,
                        const ts_machine *machine) {
  const uint64_t strides = (uint64_t)(job->from.row_stride | job->from.batch_stride | job->columns);
  job->from_type = kernel_out(from);
  job->has_whole_runs = from != TS_F32 && job->from.column_stride == 1 &&
                        job->columns <= TS_LARGEST_INDEX &&
                        ((uintptr_t)job->from.data | 2 * strides) % TS_CHUNK_BYTES == 0;
  if (width) {
    job->blocks = ts_helper_blocks(job->rows * round_up(job->columns, width) / TS_QUANTISED_RUN);
    return;
  }
  // Where CUs would idle, several blocks share a row.
  while ((int64_t)TS_HELPER_THREADS * TS_QUANTISED_RUN << job->part_bits < job->columns &&
         job->rows << job->part_bits < machine->compute_units && job->rows)
    ++job->part_bits;
  job->blocks = (unsigned)least(job->rows << job->part_bits, TS_MOST_HELPER_BLOCKS);
}

void ts_size_permuting(ts_permuting *job, const ts_gemm_row *row, const ts_gemm_problem *problem,
                       const void *weights) {
  if (problem->act_order && weights) job->order = (const char *)weights + problem->packed.tail;
  job->order_stride = problem->b.batch_stride * problem->b.element_bytes;
  job->to_mx_order = (unsigned)row->mx_nibbles;
  job->blocks = ts_helper_blocks(job->rows * problem->k / 8);
}

void ts_add_widening(ts_widening_args *args, ts_scales *scales, ts_scale_shape shape, int64_t batch,
                     float *to) {
  const int64_t each = shape.rows * shape.k_blocks;
  ts_widening *job = args->jobs;
  while (job->count)
    ++job;
  *job = (ts_widening){ts_kernel_scales(scales), to, shape.rows, shape.k_blocks, batch * each};
  *scales = (ts_scales){to, shape.k_blocks, 1, each};
  if (ts_helper_blocks(job->count) > args->blocks) args->blocks = ts_helper_blocks(job->count);
}

ts_step ts_helper_step(ts_entry entry, unsigned blocks, const void *args, size_t size) {
  ts_step step = {
      .entry = entry, .blocks = blocks, .threads = TS_HELPER_THREADS, .args_size = size};
  memcpy(&step.args, args, size);
  return step;
}

// ---- Before gemm and flatmm

static int64_t pitch_of(const ts_gemm_operand *copy) {
  return round_up(copy->columns * copy->element_bytes, LINE_BYTES) / copy->element_bytes;
}

static double room_for(int64_t batch, int64_t rows, int64_t row_bytes) {
  const double bytes = (double)batch * (double)rows * (double)row_bytes;
  return bytes < 0x1p53 ? (double)round_up((int64_t)bytes, LINE_BYTES) : bytes;
}

static double copy_a(ts_gemm_problem *p, int64_t columns) {
  p->a = (ts_gemm_operand){p->m, columns, .element_bytes = ts_type_bytes(p->dtype),
                           .alignment = TS_CHUNK_BYTES};
  const int64_t pitch = pitch_of(&p->a);
  const double bytes = room_for(p->batch, p->m, pitch * p->a.element_bytes);
  p->a.ld = p->m > 1 ? pitch : 0;
  p->a.batch_stride = p->batch > 1 && bytes < 0x1p53 ? p->m * pitch : 0;
  return bytes;
}

static double scale_room(const ts_gemm_problem *p, bool of_b) {
  const ts_scale_shape shape = ts_gemm_scale_shape(p, of_b);
  return room_for(p->batch, shape.rows, shape.k_blocks * (ts_is_mx(p->dtype) ? 1 : 4));
}

const ts_gemm_problem *ts_prepare_inputs(const ts_gemm_row *row, const ts_gemm_problem *given,
                                         ts_prepared *prepared) {
  const bool permutes = ts_must_permute(row, given);
  prepared->a_bytes = prepared->a_scale_bytes = prepared->b_scale_bytes = 0;
  if (!permutes && !given->x_type && !given->e8m0 && given->dtype != TS_MXFP4) return given;
  ts_gemm_problem *p = &prepared->problem;
  *p = *given;
  p->layout = ts_multiplied_layout(given);
  if (permutes) p->k = round_up(p->k, TS_PACKED_K_MULTIPLE);
  ts_count_k_in_elements(p);
  if (permutes || given->x_type) prepared->a_bytes = copy_a(p, p->k);
  if (given->x_type || given->e8m0) prepared->a_scale_bytes = scale_room(given, false);
  if (given->e8m0) prepared->b_scale_bytes = scale_room(given, true);
  return p;
}

void ts_add_input_passes(const ts_prepared *prepared, const ts_machine *machine,
                         ts_estimate *estimate) {
  const double bytes = prepared->a_bytes + prepared->a_scale_bytes + prepared->b_scale_bytes;
  if (bytes == 0) return;
  const double moved = prepared->a_bytes * (1 + 2.0 / prepared->problem.a.element_bytes);
  estimate->us += PASS_US * ((prepared->a_bytes > 0) + (prepared->b_scale_bytes > 0)) +
                  moved / (machine->memory_gbps * 1e3);
  const double total = (double)estimate->workspace_size + bytes;
  estimate->workspace_size = total < 0x1p53 ? (size_t)total : SIZE_MAX;
}

// A call that is only prepared has no workspace.
static void *take(ts_gemm_args *call, double bytes) {
  char *const start = call->workspace;
  if (start) call->workspace = start + (size_t)bytes;
  return start;
}

static ts_kernel_matrix given_a(const ts_gemm_problem *given, const ts_gemm_args *call) {
  const bool turned = a_is_transposed(given);
  return (ts_kernel_matrix){(char *)call->a.data, turned ? 1 : given->a.ld,
                            turned ? given->a.ld : 1, given->a.batch_stride};
}

// Block scales lie as a stage wants them, with the rows side by side.
static ts_step quantising_step(const ts_gemm_problem *given, const ts_kernel_matrix *to,
                               void *scales, const ts_machine *machine, ts_gemm_args *call) {
  const int64_t width = ts_is_mx(given->dtype)           ? TS_MX_BLOCK
                        : given->scale == TS_SCALE_BLOCK ? TS_SCALE_BLOCK_SIZE
                                                         : 0;
  ts_quantising job = {.from = given_a(given, call),
                       .to = *to,
                       .rows = given->batch * given->m,
                       .columns = given->k,
                       .batch_rows = given->batch > 1 ? given->m : 0,
                       .scales_given = call->a_scale.data != NULL,
                       .powers_of_two = (unsigned)given->e8m0};
  const int64_t row_stride = width == TS_MX_BLOCK ? given->k / width : 1;
  if (!job.scales_given)
    call->a_scale = (ts_scales){scales, row_stride, width == TS_SCALE_BLOCK_SIZE ? job.rows : 1,
                                given->m * row_stride};
  job.scales = ts_kernel_scales(&call->a_scale);
  ts_size_quantising(&job, given->x_type, width, machine);
  ts_step step = ts_helper_step(TS_ENTRY_QUANTISE, job.blocks, &job, sizeof job);
  step.makes_room = true;
  return step;
}

static ts_step permuting_step(const ts_gemm_row *row, const ts_gemm_problem *given,
                              const ts_gemm_problem *seen, const ts_kernel_matrix *to,
                              const ts_gemm_args *call) {
  ts_permuting job = {.from = given_a(given, call),
                      .to = *to,
                      .rows = given->batch * given->m,
                      .columns = given->k,
                      .batch_rows = given->m,
                      .repeats_last = !ts_is_none(given->a_op)};
  ts_size_permuting(&job, row, seen, call->b.data);
  return ts_helper_step(TS_ENTRY_PERMUTE, job.blocks, &job, sizeof job);
}

int ts_input_steps(const ts_gemm_row *row, const ts_gemm_problem *given,
                   const ts_prepared *prepared, const ts_machine *machine, ts_gemm_args *call,
                   ts_step steps[TS_MOST_INPUT_PASSES]) {
  char *const a = take(call, prepared->a_bytes);
  void *const a_scales = take(call, prepared->a_scale_bytes);
  ts_step *step = steps;
  if (prepared->b_scale_bytes > 0) {
    ts_widening_args args = {0};
    ts_add_widening(&args, &call->b_scale, ts_gemm_scale_shape(given, true), given->batch,
                    take(call, prepared->b_scale_bytes));
    if (!given->x_type && prepared->a_scale_bytes > 0)
      ts_add_widening(&args, &call->a_scale, ts_gemm_scale_shape(given, false), given->batch,
                      a_scales);
    *step++ = ts_helper_step(TS_ENTRY_WIDEN, args.blocks, &args, sizeof args);
  }
  if (!given->x_type && prepared->a_bytes == 0) return (int)(step - steps);
  const ts_kernel_matrix to = {a, pitch_of(&prepared->problem.a), 1, 0};
  *step = given->x_type ? quantising_step(given, &to, a_scales, machine, call)
                        : permuting_step(row, given, &prepared->problem, &to, call);
  call->a.data = a;
  return (int)(step - steps) + (step->blocks > 0);
}
