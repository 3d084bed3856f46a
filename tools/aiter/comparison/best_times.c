#include "tools/aiter/comparison/best_times.h"

#include <stdlib.h>
#include <string.h>

#include "gen/import/shape_table.h"
#include "gen/import/words.h"
#include "tools/aiter/calibration/timed_tables.h"

static const struct group {
  const char *name, *op;
  const char *types; // what follows the sizes in a problem's line
  int weight_bits;
} groups[] = {
    {"gemm_bf16", "gemm", "dtype=bf16", 16},
    {"gemm_block", "gemm", "dtype=fp8 scale=block", 8},
    {"flatmm_block", "flatmm", "dtype=fp8 scale=block", 8},
    {"flatmm_row", "flatmm", "dtype=fp8 scale=row", 8},
    {"flatmm_row", "flatmm", "dtype=i8 scale=row", 8},
    {"flatmm_mxfp4", "flatmm", "dtype=mxfp4", 4},
    {"moe_bf16", "moe", "dtype=bf16", 16},
    {"moe_4bit_weights", "moe", "dtype=bf16 weights=int4 group=32", 4},
    {"moe_4bit_weights", "moe", "dtype=bf16 weights=mxfp4", 4},
    {"moe_fp8", "moe", "dtype=fp8 scale=block quantised=1", 8},
    {"moe_mxfp4", "moe", "dtype=mxfp4 quantised=1", 4},
    {"moe_mxfp4", "moe", "dtype=mxfp8 weights=mxfp4 quantised=1", 4},
    {"prefill", "attention", "dtype=bf16", 0},
};

static int64_t size_in(const char *line, const char *spaced_key) {
  const char *at = strstr(line, spaced_key);
  return at ? strtoll(at + strlen(spaced_key), NULL, 10) : 0;
}

static const struct group *group_of(const char *op, const char *line) {
  if (strcmp(op, "attention") != 0 && size_in(line, " batch=")) return NULL;
  const char *types = strstr(line, "dtype=");
  for (const struct group *g = groups; types && g < groups + sizeof groups / sizeof *groups; ++g)
    if (!strcmp(op, g->op) && !strncmp(types, g->types, strlen(g->types)) &&
        is_one_of(types + strlen(g->types), WORDS("", " act=swiglu_clamp", " mask=causal")))
      return g;
  return NULL;
}

static double weight_count(const char *line) {
  const experts_shape s = {size_in(line, " tokens="), size_in(line, " hidden="),
                           size_in(line, " inter="), size_in(line, " experts="),
                           size_in(line, " topk=")};
  if (!s.experts) return (double)size_in(line, " n=") * (double)size_in(line, " k=");
  const int64_t reached = s.topk < s.experts ? reached_experts(&s) : s.experts;
  return (strstr(line, " gated=0") ? 2 : 3) * (double)reached * (double)s.hidden * (double)s.inter;
}

static const char *kind_named(const char *kernel) {
  static const char *const kinds[][2] = {
      {KERNEL_PREFIX, "assembly"}, {"flydsl", "flydsl"}, {"opus", "opus"},
      {"cktile", "cktile"},        {"ck2stages", "ck"},  {"a4w4_blockscale", "ck"}};
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; ++i)
    if (strstr(kernel, kinds[i][0])) return kinds[i][1];
  return NULL;
}

// Experts may have a kernel of another kind for each product.
static const char *winner_of(pool *texts, const table_row *from, const timed_row *row) {
  const char *first = kind_named(row->kernel), *library = cell_text(from, "libtype");
  const char *second = kind_named(cell_text(from, "kernelName2"));
  if (!first) first = *library ? library : "other";
  const bool differ = second && strcmp(first, second) != 0;
  char *both = new_string("%s%s%s", first, differ ? "+" : "", differ ? second : "");
  const char *kept = pool_keep(texts, both);
  free(both);
  return kept;
}

// As --for reads the row, but that experts are timed with x already quantised.
static bool append_tuned_line(const table_row *from, buffer *line, failure *why) {
  const table *times = from->table;
  shape_row cells = {0};
  for (size_t i = 0; i < times->columns; ++i) {
    const shape_column column = column_named(times->cells[i]);
    if (column == COLUMN_COUNT) continue;
    cells.names[column] = times->cells[i];
    cells.cells[column] = cell_text(from, times->cells[i]);
  }
  if (!cells.cells[cells.cells[COLUMN_EXPERTS] ? COLUMN_TOPK : COLUMN_M])
    return UNSERVED(why, "it is neither a product nor a layer of experts");
  const deployment portable = {.dtype = cells.cells[COLUMN_WEIGHT_TYPE] ? "fp8" : NULL};
  import_report notes = {0};
  reader in = reader_open(times->path, &portable, NULL, NULL, &notes);
  const bool read = shape_row_line(&in, &cells, line, why);
  reader_close(&in);
  import_report_free(&notes);
  if (read && strstr(line->data, " x_type=")) buffer_printf(line, " quantised=1");
  return read;
}

static void add_time(best_times *times, const problem *item, const timed_row *row,
                     sample_line line) {
  const struct group *group = group_of(problem_operator(item), problem_line(item));
  const char *text = problem_line(item);
  if (!group || is_too_fast(row, weight_count(text) * group->weight_bits / 8)) return;
  line.group = group->name;
  line.problem = pool_keep(times->texts, text);
  const int64_t queries = size_in(text, " q_len=");
  const int64_t tokens = queries + size_in(text, " m=") + size_in(text, " tokens=");
  const int band = (tokens > 1024) + (tokens > (queries ? 4096 : 64));
  const best_time time = {line, tokens, band, *row};
  times->items = with_room(times->items, &times->capacity, times->count + 1, sizeof time);
  times->items[times->count++] = time;
}

static void take_row(void *state, table_row *from, const timed_row *seen, omission cause) {
  best_times *times = state;
  const device_model *card = device_model_of(seen->arch, 0);
  const bool is_tuned = table_has(from->table, "cu_num");
  if (!card || card->compute_units != seen->compute_units) return;
  timed_row row = *seen;
  if (is_tuned) row.us = cell_real(from, "us");
  if (row.us <= 0) return;
  const sample_line line = {
      card, .us = row.us,
      .source =
          is_tuned ? pool_keep(times->texts, strrchr(from->table->path, '/') + 1) : ATTENTION_RATES,
      .winner = is_tuned ? winner_of(times->texts, from, seen) : "assembly"};
  const bool launches = cause == NOT_OMITTED || cause == OMITTED_COMPOSITE;
  if (!launches || row.code->kind == KIND_EXPERTS_FIRST) row.code = NULL;
  row.arch = card->arch;
  row.kernel = row.code ? row.code->name : NULL;

  buffer text = {0};
  problem_list parsed = {0};
  failure refusal;
  if (!is_tuned) buffer_printf(&text, "attention %s", row.problem);
  if (is_tuned && !append_tuned_line(from, &text, &refusal)) {
    if (refusal.exit_status == EXIT_BAD_INPUT) refuse_row(from, "%s", refusal.message);
  } else if (problem_list_add_line(&parsed, text.data, NULL, &refusal)) {
    add_time(times, parsed.items[0], &row, line);
  }
  problem_list_free(&parsed);
  buffer_free(&text);
}

int by_group(const sample_line *a, const sample_line *b) {
  return a->card != b->card ? strcmp(a->card->arch, b->card->arch) : strcmp(a->group, b->group);
}

static int by_time(const sample_line *a, const sample_line *b) {
  return a->us != b->us ? (a->us > b->us) - (a->us < b->us) : strcmp(a->source, b->source);
}

static int by_table_and_time(const void *left, const void *right) {
  const int order = by_group(left, right);
  return order ? order : by_time(left, right);
}

static int by_problem(const sample_line *a, const sample_line *b) {
  const int order = by_group(a, b);
  return order ? order : strcmp(a->problem, b->problem);
}

static int by_problem_and_time(const void *left, const void *right) {
  const int order = by_problem(left, right);
  return order ? order : by_time(left, right);
}

static void keep_best(best_times *times) {
  best_time *const items = times->items, *const end = items + times->count, *kept = items;
  qsort(items, times->count, sizeof *items, by_table_and_time);
  for (best_time *first = items, *next; first < end; first = next) {
    bool is_copied = false;
    for (next = first + 1; next < end && !by_table_and_time(first, next); ++next)
      is_copied |= by_problem(&first->line, &next->line) != 0;
    if (!is_copied) *kept++ = *first;
  }
  const size_t count = (size_t)(kept - items);
  qsort(items, count, sizeof *items, by_problem_and_time);
  times->count = 0;
  for (size_t i = 0; i < count; ++i)
    if (!times->count || by_problem(&items[times->count - 1].line, &items[i].line))
      items[times->count++] = items[i];
}

bool read_best_times(const char *checkout, best_times *times, failure *why) {
  *times = (best_times){.texts = pool_new()};
  if (!read_kernel_list(checkout, &times->kernels, why) ||
      !read_timed_tables(checkout, &times->kernels, take_row, times, why))
    return false;
  if (times->count) keep_best(times);
  return times->count ||
         fail_with(why, EXIT_BAD_INPUT, "%s has no time of a full MI300X or MI355X", checkout);
}

void best_times_free(best_times *times) {
  pool_free(times->texts);
  free(times->items);
  kernel_list_free(&times->kernels);
}
