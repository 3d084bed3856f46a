#include "realign.h"

#include "product.h"

// A row of a copy fills whole lines of the cache, since loads take K in pieces of that size.
enum { PITCH_MULTIPLE = 128 };
static const double REALIGN_US = 2.0;

static int64_t pitch_of(const ts_gemm_operand *operand) {
  return divide_up(operand->columns * operand->element_bytes, PITCH_MULTIPLE) * PITCH_MULTIPLE;
}

static int64_t batches_of(const ts_gemm_operand *operand, int64_t batch) {
  return operand->batch_stride ? batch : 1;
}

// Returns the bytes of the copy. The copy engine clips a row anywhere, and other loads do not.
static double realign_operand(ts_gemm_operand *operand, int64_t batch, int32_t vector, bool boxed) {
  if (boxed ? is_aligned(operand, vector) : has_whole_vectors(operand, vector)) return 0;
  const int64_t pitch = pitch_of(operand), ld = pitch / operand->element_bytes;
  const double bytes = (double)batches_of(operand, batch) * (double)operand->rows * (double)pitch;
  if (bytes > (double)TS_LARGEST_INDEX) return bytes; // refused
  operand->columns = divide_up(operand->columns, vector) * vector;
  operand->ld = operand->ld ? ld : 0;
  operand->batch_stride = operand->batch_stride ? operand->rows * ld : 0;
  operand->alignment = TS_CHUNK_BYTES;
  return bytes;
}

void ts_realign(const ts_gemm_row *row, const ts_gemm_problem *problem, ts_realigned *result) {
  *result = (ts_realigned){.problem = *problem};
  result->a_bytes = realign_operand(&result->problem.a, problem->batch, row->vector_a, row->box_a);
  if (problem->weights != TS_B_PLAIN) return;
  result->b_bytes = realign_operand(&result->problem.b, problem->batch, row->vector_b, row->box_b);
}

const char *ts_realign_refusal(const ts_realigned *copies) {
  return larger(copies->a_bytes, copies->b_bytes) > (double)TS_LARGEST_INDEX
             ? "a realigned copy of A or B must be smaller than 2 GiB"
             : NULL;
}

void ts_add_realign_cost(const ts_realigned *copies, const ts_machine *machine,
                         ts_estimate *estimate) {
  const double bytes = copies->a_bytes + copies->b_bytes;
  if (bytes == 0) return;
  estimate->us += REALIGN_US + 2 * bytes / (machine->memory_gbps * 1e3);
  if (estimate->workspace_size != SIZE_MAX) estimate->workspace_size += (size_t)bytes;
}

// A call that is only prepared has no workspace.
static ts_row_copy plan_copy(const ts_gemm_operand *given, size_t bytes, ts_input *input,
                             void **workspace) {
  if (!bytes) return (ts_row_copy){0};
  const ts_row_copy copy = {.from = input->data,
                            .to = *workspace,
                            .row_stride = given->ld * given->element_bytes,
                            .batch_stride = given->batch_stride * given->element_bytes,
                            .rows = (unsigned)given->rows,
                            .row_bytes = (unsigned)(given->columns * given->element_bytes),
                            .row_chunks = (unsigned)(pitch_of(given) / TS_CHUNK_BYTES),
                            .chunks = (unsigned)(bytes / TS_CHUNK_BYTES)};
  input->data = copy.to;
  if (copy.to) *workspace = copy.to + bytes;
  return copy;
}

bool ts_realign_step(const ts_gemm_problem *given, const ts_realigned *copies, ts_gemm_args *call,
                     ts_step *step) {
  ts_realign_args args;
  args.a = plan_copy(&given->a, (size_t)copies->a_bytes, &call->a, &call->workspace);
  args.b = plan_copy(&given->b, (size_t)copies->b_bytes, &call->b, &call->workspace);
  *step = (ts_step){
      .entry = TS_ENTRY_REALIGN,
      .blocks = (uint32_t)divide_up((int64_t)args.a.chunks + args.b.chunks, TS_REALIGN_THREADS),
      .threads = TS_REALIGN_THREADS,
      .args_size = sizeof args};
  _Static_assert(sizeof args <= sizeof step->args, "a step must hold them");
  memcpy(&step->args, &args, sizeof args);
  return step->blocks > 0;
}
