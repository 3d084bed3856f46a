#include "tools/aiter/calibration/timed_tables.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIZE = 1 << 22, MAX_EXPERTS = 1 << 12, MAX_TOPK = 127, MAX_HEADS = 1 << 10 };

typedef struct walk {
  const kernel_list *kernels;
  row_visitor *visit;
  void *state;
} walk;

static omission read_gemm(table_row *from, timed_row *row) {
  gemm_shape *s = &row->gemm;
  s->m = cell_whole(from, "M", 1, MAX_SIZE);
  s->n = cell_whole(from, "N", 1, MAX_SIZE);
  s->k = cell_whole(from, "K", 1, MAX_SIZE);
  s->split = cell_whole(from, "splitK", 0, MAX_SIZE);
  s->bias = cell_flag(from, "bias");
  s->to_f32 = strstr(cell_text(from, "outdtype"), "float32");
  const int64_t slices = gemm_slices(row->code, s);
  row->family = kind_name(row->code->kind);
  if (slices > 1 && row->code->kind != KIND_GEMM_BF16) row->filled_bytes = s->m * s->n * 2;
  (void)snprintf(row->problem, sizeof row->problem,
                 "m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " split_k=%" PRId64 "%s%s", s->m, s->n,
                 s->k, slices, s->bias ? " bias=1" : "", s->to_f32 ? " out=f32" : "");
  return slices ? NOT_OMITTED : OMITTED_REFUSED;
}

// To be fair to kernels that quantise or sort for themselves, AITER's tuner adds the time of
// those steps to their rivals'. It has done so since its tables have columns for such kernels,
// which exist only with block scales. A split first stage is followed by its activation.
static bool includes_other_kernels(table_row *from, const aiter_kernel *kernel) {
  const experts_form form = experts_form_of(kernel);
  if (kernel->kind == KIND_EXPERTS_FIRST && cell_whole(from, "ksplit", 0, MAX_SIZE)) return true;
  return form.scaling >= SCALING_BLOCK && ((table_has(from->table, "xbf16") && form.x_bits < 16) ||
                                           (table_has(from->table, "flat") && !form.unsorted));
}

static omission read_experts(table_row *from, timed_row *row) {
  experts_shape *s = &row->experts;
  s->tokens = cell_whole(from, "token", 1, MAX_SIZE);
  s->hidden = cell_whole(from, "model_dim", 1, MAX_SIZE);
  s->inter = cell_whole(from, "inter_dim", 1, MAX_SIZE);
  s->experts = cell_whole(from, "expert", 1, MAX_EXPERTS);
  s->topk = cell_whole(from, "topk", 1, s->experts < MAX_TOPK ? s->experts : MAX_TOPK);
  row->family = "moe";
  if (row->code->kind == KIND_EXPERTS && !experts_form_of(row->code).unsorted)
    row->filled_bytes = s->tokens * s->hidden * 2;
  (void)snprintf(row->problem, sizeof row->problem,
                 "tokens=%" PRId64 " hidden=%" PRId64 " inter=%" PRId64 " experts=%" PRId64
                 " topk=%" PRId64,
                 s->tokens, s->hidden, s->inter, s->experts, s->topk);
  if (s->inter % row->code->tile_n) return OMITTED_REFUSED;
  return includes_other_kernels(from, row->code) ? OMITTED_COMPOSITE : NOT_OMITTED;
}

static const char *kernel_column(const table *times) {
  return table_has(times, "token") ? "kernelName1" : "kernelName";
}

static omission read_launch(const kernel_list *kernels, table_row *from, timed_row *row) {
  row->code = kernel_named(kernels, row->arch, row->kernel);
  const char *time = row->code && row->code->kind == KIND_EXPERTS_FIRST ? "us1" : "us";
  if (!table_has(from->table, time)) refuse_row(from, "the table has no column %s", time);
  row->us = cell_real(from, time);
  if (row->us <= 0) return OMITTED_UNTIMED;
  if (!row->code || row->code->kind > KIND_EXPERTS_FIRST) return OMITTED_REFUSED;
  return (row->code->kind >= KIND_EXPERTS ? read_experts : read_gemm)(from, row);
}

static void read_tuned_row(const walk *over, table_row *from) {
  timed_row row = {.arch = cell_text(from, "gfx"),
                   .kernel = cell_text(from, kernel_column(from->table))};
  if (!*row.kernel && !*cell_text(from, "us")) return; // a shape that is yet to be tuned
  row.compute_units = (int32_t)cell_whole(from, "cu_num", 1, 1024);
  if (!*row.arch) row.arch = row.compute_units == 256 ? "gfx950" : "gfx942"; // as in older tables
  const bool is_assembly = !strncmp(row.kernel, KERNEL_PREFIX, strlen(KERNEL_PREFIX));
  const omission cause = is_assembly ? read_launch(over->kernels, from, &row) : OMITTED_FOREIGN;
  if (!from->flawed) over->visit(over->state, from, &row, cause);
}

// The forward rates of the two devices lie side by side, and only the first has a heading.
static void read_attention_row(const walk *over, table_row *from) {
  static const int32_t compute_units[ARCH_COUNT] = {304, 256};
  const char *batch = cell_text(from, "batch");
  if (!*batch || *batch == '-' || *batch == ':') return; // the rest of the heading
  attention_shape s = {.batch = cell_whole(from, "batch", 1, MAX_HEADS)};
  s.heads = cell_whole(from, "q_nheads", 1, MAX_HEADS);
  s.kv_heads = cell_whole(from, "kv_nheads", 1, s.heads);
  s.q_len = cell_whole(from, "seqlen_q", 1, MAX_SIZE);
  s.kv_len = cell_whole(from, "seqlen_kv", 1, MAX_SIZE);
  const int64_t dim = cell_whole(from, "hdim", 1, MAX_HEADS);
  const bool causal = cell_flag(from, "causal");
  const double operations =
      (causal ? 2.0 : 4.0) * (double)(s.batch * s.heads * dim) * (double)(s.q_len * s.kv_len);
  for (int i = 0; i < ARCH_COUNT; ++i) {
    const double teraflops = cell_real(from, i ? "FWD(TFLOPS)+1" : "FWD(TFLOPS)");
    timed_row row = {aiter_archs[i], compute_units[i], "attention", .attention = s};
    row.code = prefill_kernel_for(over->kernels, row.arch, dim, causal);
    row.us = teraflops > 0 ? operations / teraflops * 1e-6 : 0;
    (void)snprintf(row.problem, sizeof row.problem,
                   "batch=%" PRId64 " heads=%" PRId64 " kv_heads=%" PRId64 " q_len=%" PRId64
                   " kv_len=%" PRId64 " dim=%" PRId64 "%s",
                   s.batch, s.heads, s.kv_heads, s.q_len, s.kv_len, dim,
                   causal ? " mask=causal" : "");
    const omission cause = row.us <= 0 ? OMITTED_UNTIMED : row.code ? NOT_OMITTED : OMITTED_REFUSED;
    if (!from->flawed) over->visit(over->state, from, &row, cause);
  }
}

static bool read_file(const walk *over, const char *path, bool is_markdown, failure *why) {
  table times;
  bool read = table_read(&times, path, is_markdown ? '|' : ',',
                         is_markdown ? "FWD(TFLOPS)" : "cu_num", why);
  for (size_t i = 1; is_markdown && i < times.columns; ++i)
    if (!strcmp(times.cells[i - 1], "FWD(TFLOPS)")) times.cells[i] = "FWD(TFLOPS)+1";
  if (read && !times.columns && (is_markdown || times.names_kernel))
    read = fail_with(why, EXIT_BAD_INPUT, "%s has no heading with %s", path,
                     is_markdown ? "FWD(TFLOPS)" : "cu_num between commas");
  if (read && times.names_kernel && !is_markdown && !table_has(&times, kernel_column(&times)))
    read = fail_with(why, EXIT_BAD_INPUT, "%s has no column %s", path, kernel_column(&times));
  for (size_t i = 0; read && i < times.rows; ++i) {
    table_row row = {&times, i, .why = why};
    (is_markdown ? read_attention_row : read_tuned_row)(over, &row);
    read = !row.flawed;
  }
  table_free(&times);
  return read;
}

bool read_timed_tables(const char *checkout, const kernel_list *kernels, row_visitor *visit,
                       void *state, failure *why) {
  const walk over = {kernels, visit, state};
  char *folder = new_string("%s/aiter/configs", checkout);
  char *readme = new_string("%s/" ATTENTION_RATES, checkout);
  path_list paths = {0};
  find_files(folder, ".csv", &paths);
  bool read = paths.count || fail_with(why, EXIT_BAD_INPUT, "%s has no CSV file", folder);
  for (size_t i = 0; read && i < paths.count; ++i)
    read = read_file(&over, paths.items[i], false, why);
  read = read && read_file(&over, readme, true, why);
  path_list_free(&paths);
  free(folder);
  free(readme);
  return read;
}
