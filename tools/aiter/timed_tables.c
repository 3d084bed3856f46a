#include "tools/aiter/timed_tables.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIZE = 1 << 22, MAX_EXPERTS = 1 << 12, MAX_TOPK = 127, MAX_HEADS = 1 << 10 };

static void omit(timed_rows *rows, omission cause) {
  ++rows->omitted[cause];
}

static void add_row(timed_rows *rows, timed_row *row) {
  row->arch = row->code->arch;
  row->kernel = row->code->name;
  rows->items = with_room(rows->items, &rows->capacity, rows->count + 1, sizeof *row);
  rows->items[rows->count++] = *row;
}

static void read_gemm(timed_rows *rows, table_row *from, timed_row *row) {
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
  if (slices)
    add_row(rows, row);
  else
    omit(rows, OMITTED_REFUSED);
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

static void read_experts(timed_rows *rows, table_row *from, timed_row *row) {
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
  if (s->inter % row->code->tile_n)
    omit(rows, OMITTED_REFUSED);
  else if (includes_other_kernels(from, row->code))
    omit(rows, OMITTED_COMPOSITE);
  else
    add_row(rows, row);
}

static const char *kernel_column(const table *times) {
  return table_has(times, "token") ? "kernelName1" : "kernelName";
}

static void read_tuned_row(timed_rows *rows, table_row *from) {
  const char *name = cell_text(from, kernel_column(from->table));
  if (strncmp(name, KERNEL_PREFIX, strlen(KERNEL_PREFIX)) != 0) return; // another library's kernel
  timed_row row = {.compute_units = (int32_t)cell_whole(from, "cu_num", 1, 1024)};
  const char *arch = cell_text(from, "gfx");
  if (!*arch) arch = row.compute_units == 256 ? "gfx950" : "gfx942"; // as in older tables
  row.code = kernel_named(&rows->kernels, arch, name);
  const char *time = row.code && row.code->kind == KIND_EXPERTS_FIRST ? "us1" : "us";
  if (!table_has(from->table, time)) refuse_row(from, "the table has no column %s", time);
  row.us = cell_real(from, time);
  if (row.us <= 0)
    omit(rows, OMITTED_UNTIMED);
  else if (!row.code || row.code->kind > KIND_EXPERTS_FIRST)
    omit(rows, OMITTED_REFUSED);
  else if (row.code->kind >= KIND_EXPERTS)
    read_experts(rows, from, &row);
  else
    read_gemm(rows, from, &row);
}

// The forward rates of the two devices lie side by side, and only the first has a heading.
static void read_attention_row(timed_rows *rows, table_row *from) {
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
    timed_row row = {.compute_units = compute_units[i], .family = "attention", .attention = s};
    row.code = prefill_kernel_for(&rows->kernels, aiter_archs[i], dim, causal);
    row.us = teraflops > 0 ? operations / teraflops * 1e-6 : 0;
    (void)snprintf(row.problem, sizeof row.problem,
                   "batch=%" PRId64 " heads=%" PRId64 " kv_heads=%" PRId64 " q_len=%" PRId64
                   " kv_len=%" PRId64 " dim=%" PRId64 "%s",
                   s.batch, s.heads, s.kv_heads, s.q_len, s.kv_len, dim,
                   causal ? " mask=causal" : "");
    if (row.us > 0 && row.code)
      add_row(rows, &row);
    else
      omit(rows, row.us > 0 ? OMITTED_REFUSED : OMITTED_UNTIMED);
  }
}

static bool read_file(timed_rows *rows, const char *path, bool is_markdown, failure *why) {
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
    (is_markdown ? read_attention_row : read_tuned_row)(rows, &row);
    read = !row.flawed;
  }
  table_free(&times);
  return read;
}

bool read_timed_tables(const char *checkout, timed_rows *rows, failure *why) {
  char *folder = new_string("%s/aiter/configs", checkout);
  char *readme = new_string("%s/op_tests/cpp/mha/README.md", checkout);
  path_list paths = {0};
  find_files(folder, ".csv", &paths);
  bool read = paths.count || fail_with(why, EXIT_BAD_INPUT, "%s has no CSV file", folder);
  for (size_t i = 0; read && i < paths.count; ++i)
    read = read_file(rows, paths.items[i], false, why);
  read = read && read_file(rows, readme, true, why);
  path_list_free(&paths);
  free(folder);
  free(readme);
  return read;
}
