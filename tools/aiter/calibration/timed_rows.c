#include "tools/aiter/calibration/timed_rows.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/aiter/calibration/timed_tables.h"
#include "tools/aiter/checkout/survey.h"

enum { ROUTING_SEED = 1 };

// 0 for the same kernel on the same device.
static int by_kernel(const timed_row *a, const timed_row *b) {
  int order = strcmp(a->arch, b->arch);
  if (!order) order = a->compute_units - b->compute_units;
  if (!order) order = strcmp(a->family, b->family);
  return order ? order : strcmp(a->kernel, b->kernel);
}

static int by_time(const timed_row *a, const timed_row *b) {
  const int order = by_kernel(a, b);
  return order ? order : (a->us > b->us) - (a->us < b->us);
}

static int by_problem(const void *left, const void *right) {
  const timed_row *a = left, *b = right;
  const int order = by_time(a, b);
  return order ? order : strcmp(a->problem, b->problem);
}

int64_t reached_experts(const experts_shape *s) {
  int32_t *routing = route_tokens(s, ROUTING_SEED);
  bool *is_reached = allocate_zeroed((size_t)s->experts, sizeof *is_reached);
  int64_t reached = 0;
  for (int64_t i = 0; i < s->tokens * s->topk; ++i) {
    reached += !is_reached[routing[i]];
    is_reached[routing[i]] = true;
  }
  free(routing);
  free(is_reached);
  return reached;
}

static double weight_bytes(const timed_row *row) {
  const aiter_kernel *kernel = row->code;
  if (kernel->kind == KIND_PREFILL) return 0;
  if (kernel->kind < KIND_EXPERTS)
    return (double)(row->gemm.n * row->gemm.k * gemm_element_bits(kernel)) / 8;
  const experts_shape *s = &row->experts;
  const experts_form form = experts_form_of(kernel);
  const int matrices = 1 + form.gated + (kernel->kind == KIND_EXPERTS);
  return (double)(reached_experts(s) * matrices) *
         (double)(s->hidden * s->inter * form.weight_bits) / 8;
}

// The tables do not name the part, so this takes the fastest: MI355X, MI325X or MI308X.
bool is_too_fast(const timed_row *row, double bytes) {
  const double peak = !strcmp(row->arch, "gfx950") ? 8e6 : row->compute_units > 80 ? 6e6 : 5.3e6;
  return row->us < bytes / peak;
}

static void take_row(void *state, table_row *from, const timed_row *row, omission cause) {
  (void)from;
  timed_rows *rows = state;
  if (cause != NOT_OMITTED) {
    ++rows->omitted[cause];
    return;
  }
  rows->items = with_room(rows->items, &rows->capacity, rows->count + 1, sizeof *row);
  timed_row *kept = &rows->items[rows->count++];
  *kept = *row;
  kept->arch = row->code->arch;
  kept->kernel = row->code->name;
}

static void omit_doubtful(timed_rows *rows) {
  if (rows->count) qsort(rows->items, rows->count, sizeof *rows->items, by_problem);
  size_t kept = 0;
  for (size_t first = 0, end; first < rows->count; first = end) {
    const timed_row *row = &rows->items[first];
    size_t problems = 1;
    for (end = first + 1; end < rows->count && !by_time(row, &rows->items[end]); ++end)
      problems += by_problem(&rows->items[end - 1], &rows->items[end]) != 0;
    rows->omitted[OMITTED_DUPLICATE] += end - first - problems;
    if (problems > 1)
      rows->omitted[OMITTED_COPIED] += problems;
    else if (is_too_fast(row, weight_bytes(row)))
      ++rows->omitted[OMITTED_TOO_FAST];
    else
      rows->items[kept++] = *row;
  }
  rows->count = kept;
}

bool read_timed_rows(const char *checkout, timed_rows *rows, failure *why) {
  *rows = (timed_rows){0};
  if (!read_kernel_list(checkout, &rows->kernels, why) ||
      !read_timed_tables(checkout, &rows->kernels, take_row, rows, why))
    return false;
  omit_doubtful(rows);
  return true;
}

void timed_rows_free(timed_rows *rows) {
  kernel_list_free(&rows->kernels);
  free(rows->items);
  *rows = (timed_rows){0};
}

bool launch_timed_row(const timed_row *row, failure *why) {
  call c = {.kernel = row->code, .compute_units = row->compute_units};
  if (c.kernel->kind == KIND_PREFILL) {
    prefill_call(&c, &row->attention);
  } else if (c.kernel->kind >= KIND_EXPERTS) {
    int32_t *routing = route_tokens(&row->experts, ROUTING_SEED);
    experts_call(&c, &row->experts, routing, true);
    free(routing);
  } else {
    gemm_call(&c, &row->gemm, true);
  }
  const bool launched = call_launch(&c, UINT32_MAX, why); // a sample can break any rule
  call_free(&c);
  return launched || fail_within(why, "%s on %s", row->problem, row->arch);
}

// Clearing an output is a launch that only writes.
static ts_launch_record filling(const device_model *card, double bytes) {
  const double units = card->compute_units;
  return (ts_launch_record){
      .workgroups = units, .rounds = {{1, units, 1, {0}}}, .written_bytes = bytes};
}

bool record_timed_row(const device_model *card, const timed_row *row, timed_call *timed,
                      failure *why) {
  ts_timing_options options = timing_options_of(card);
  options.stall_latency = 0;
  ts_recording recording;
  ts_timing_begin(&options);
  const bool launched = launch_timed_row(row, why);
  ts_timing_end(&recording);
  if (launched) {
    *timed = (timed_call){{recording.launches[0], filling(card, (double)row->filled_bytes)},
                          row->filled_bytes ? 2 : 1,
                          row->us,
                          0};
    timed->launches[0].instructions = NULL;
    timed->launches[0].instruction_count = 0;
  }
  ts_recording_free(&recording);
  return launched;
}

bool list_timed_rows(const char *checkout, word_list words, failure *why) {
  static const char *const causes[OMISSION_COUNT] = {
      [OMITTED_FOREIGN] = "name no assembly kernel",
      [OMITTED_UNTIMED] = "have no time",
      [OMITTED_REFUSED] = "cannot be launched",
      [OMITTED_COMPOSITE] = "may include a quantiser, a sort or an activation",
      [OMITTED_DUPLICATE] = "repeat another row",
      [OMITTED_COPIED] = "share their time with another problem",
      [OMITTED_TOO_FAST] = "are faster than reading their weights",
  };
  timed_rows rows;
  const bool read = read_timed_rows(checkout, &rows, why);
  size_t kernels = 0;
  for (size_t i = 0; read && i < rows.count; ++i) {
    const timed_row *row = &rows.items[i];
    kernels += !i || by_kernel(row - 1, row);
    char *line = new_string("%s,%d,%s,%s,%s,%.4f", row->arch, row->compute_units, row->family,
                            row->kernel, row->problem, row->us);
    if (has_any_word(line, words)) puts(line);
    free(line);
  }
  if (read)
    printf("# %zu rows of %zu pairs of kernel and device. Left out:\n", rows.count, kernels);
  for (int cause = 0; read && cause < OMISSION_COUNT; ++cause)
    printf("# %5zu %s\n", rows.omitted[cause], causes[cause]);
  timed_rows_free(&rows);
  return read;
}
