// Where a trial's rows lie on the device: batched, packed, or in shuffled pages.
#include "tools/ops/attention/trial.h"

#include <stdlib.h>

#include "gen/base/memory.h"
#include "tools/harness/numbers.h"
#include "tools/workload/workload.h"

_Static_assert(DEVICE_SLOTS - ATTENTION_SLOTS >= 0, "each operand takes a slot of the device");

static int64_t at_most(int64_t value, int64_t limit) {
  return value < limit ? value : limit;
}

static void measure_sequences(attention_trial *t) {
  const ts_attention_problem *p = &t->problem;
  t->sequences = allocate_zeroed((size_t)p->batch + 1, sizeof *t->sequences);
  for (int64_t b = 0; b < p->batch; ++b) {
    sequence *s = &t->sequences[b];
    s->queries = at_most(length_of_sequence(t->plan->q_lens, b), p->q_len);
    s->keys = at_most(length_of_sequence(t->plan->kv_lens, b), p->kv_len);
    s[1].queries_before = s->queries_before + s->queries;
    s[1].keys_before = s->keys_before + s->keys;
  }
}

static int32_t *describe_table(attention_trial *t, attention_slot slot, const char *name,
                               int64_t entries) {
  t->operands[slot] = (operand){.name = name,
                                .type = TS_I32,
                                .batches = 1,
                                .rows = entries,
                                .columns = 1,
                                .row_stride = 1,
                                .offset = t->plan->offset,
                                .values = allocate_zeroed((size_t)entries + 1, sizeof(int32_t))};
  return t->operands[slot].values;
}

static void fill_starts(attention_trial *t, attention_slot slot, const char *name,
                        const ts_number_list *lengths, int64_t spacing) {
  int32_t *starts = describe_table(t, slot, name, t->problem.batch + 1);
  for (int64_t b = 0; b < t->problem.batch; ++b)
    starts[b + 1] = (int32_t)(starts[b] + length_of_sequence(lengths, b) + spacing);
}

static int64_t pages_of(const attention_trial *t, int64_t b) {
  return (t->sequences[b].keys + t->problem.page - 1) / t->problem.page;
}

// Some sequences have only holes, and some end in them, as a padded list of keys does.
bool attention_is_hole(const attention_trial *t, int64_t b, int64_t key) {
  if (!t->problem.holes) return false;
  const int64_t entry = key / t->problem.page;
  return b % 5 == 2 || (b % 5 == 1 && entry > pages_of(t, b) / 3) ||
         mix_bits(t->seed + (uint64_t)b, (uint64_t)entry) % 4 == 0;
}

// The pages are spread evenly over the pool and include its last, so a large pool is used to its
// end. Then they are shuffled. What a kernel may read for a hole stays poison.
static void deal_pages(const attention_trial *t, int32_t *entries, int64_t count) {
  const int64_t first = t->problem.holes && t->plan->args.pages > count;
  const int64_t pool = t->plan->args.pages - first;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t other = (int64_t)(mix_bits(t->seed, (uint64_t)i) % (uint64_t)(i + 1));
    entries[i] = entries[other];
    entries[other] = (int32_t)(first + (i + 1) * pool / count - 1);
  }
}

static void fill_page_starts(attention_trial *t) {
  const int64_t batch = t->problem.batch;
  int32_t *starts = describe_table(t, SLOT_PAGE_STARTS, "page_starts", batch + 1);
  int32_t *last = t->plan->args.last_page_lens
                      ? describe_table(t, SLOT_LAST_PAGE_LENS, "last_page_lens", batch)
                      : NULL;
  list_page_starts(t->plan, starts, last);
}

// Only the entries in use are rows of the operand, so the others are poison.
static void fill_page_table(attention_trial *t) {
  const int64_t batch = t->problem.batch, stride = t->plan->args.page_table_stride;
  int64_t count = 0;
  for (int64_t b = 0; b < batch; ++b)
    count += pages_of(t, b);
  deal_pages(t, describe_table(t, SLOT_PAGE_TABLE, "the page table", count), count);
  operand *table = &t->operands[SLOT_PAGE_TABLE];
  const int32_t *starts = t->operands[SLOT_PAGE_STARTS].values;
  table->span = starts ? t->plan->args.page_entries : batch * stride;
  int64_t *place = table->row_places = allocate_zeroed((size_t)count + 1, sizeof(int64_t));
  for (int64_t b = 0; b < batch; ++b) {
    t->sequences[b].first_entry = starts ? starts[b] : b * stride;
    for (int64_t entry = 0; entry < pages_of(t, b); ++entry)
      *place++ = t->sequences[b].first_entry + entry;
  }
}

static void punch_holes(const attention_trial *t) {
  int32_t *entry = t->operands[SLOT_PAGE_TABLE].values;
  for (int64_t b = 0; b < t->problem.batch; ++b)
    for (int64_t i = 0; i < pages_of(t, b); ++i, ++entry)
      if (attention_is_hole(t, b, i * t->problem.page)) *entry = i % 3 ? -1 : INT32_MIN + *entry;
}

static void fill_tables(attention_trial *t) {
  const attention_plan *plan = t->plan;
  const ts_attention_problem *p = &t->problem;
  if (p->packed_q) fill_starts(t, SLOT_Q_STARTS, "q_starts", plan->q_lens, 0);
  if (p->packed_kv) fill_starts(t, SLOT_KV_STARTS, "kv_starts", plan->kv_lens, plan->kv_spacing);
  if (p->has_page_starts) fill_page_starts(t);
  if (p->page) fill_page_table(t);
  if (!p->has_kv_lens) return;
  int32_t *lengths = describe_table(t, SLOT_KV_LENS, "kv_lens", p->batch);
  for (int64_t b = 0; b < p->batch; ++b)
    lengths[b] = (int32_t)length_of_sequence(plan->kv_lens, b);
}

static const ts_attention_operand *shape_of(const attention_trial *t, attention_slot slot) {
  const ts_attention_problem *p = &t->problem;
  const ts_attention_operand *const shapes[] = {[SLOT_Q] = &p->q,     [SLOT_K] = &p->k,
                                                [SLOT_V] = &p->v,     [SLOT_O] = &p->o,
                                                [SLOT_LSE] = &p->lse, [SLOT_BIAS] = &p->full_bias};
  return shapes[slot];
}

static bool has_elements(const ts_attention_operand *shape) {
  return shape->batches && shape->heads && shape->tokens && shape->columns;
}

static int64_t runs_in_row(const ts_attention_operand *shape) {
  return shape->run ? shape->columns / shape->run : 1;
}

static void place_rows(const attention_trial *t, attention_slot slot, int64_t *place) {
  const ts_attention_operand *shape = shape_of(t, slot);
  const bool of_keys = slot == SLOT_K || slot == SLOT_V;
  const int32_t *starts =
      slot == SLOT_BIAS ? NULL : t->operands[of_keys ? SLOT_KV_STARTS : SLOT_Q_STARTS].values;
  const int32_t *pages = of_keys ? t->operands[SLOT_PAGE_TABLE].values : NULL;
  const int64_t page = t->problem.page;
  for (int64_t b = 0; b < t->problem.batch; ++b) {
    const int64_t length = of_keys ? t->sequences[b].keys : t->sequences[b].queries;
    for (int64_t head = 0; head < shape->heads; ++head) {
      for (int64_t i = 0; i < length; ++i) {
        const int64_t outer = pages ? pages[i / page] : starts ? 0 : b;
        const int64_t token = pages ? i % page : starts ? starts[b] + i : i;
        for (int64_t run = 0; run < runs_in_row(shape); ++run)
          *place++ = outer * shape->batch_stride + head * shape->head_stride +
                     token * shape->token_stride + run * shape->run_stride;
      }
    }
    if (pages) pages += pages_of(t, b);
  }
}

int64_t attention_span(const ts_attention_operand *shape) {
  const ts_attention_operand rows = ts_attention_extent(*shape);
  return matrices_span(rows.batches, rows.batch_stride, rows.heads, rows.head_stride,
                       matrices_span(1, 0, rows.tokens, rows.token_stride, rows.columns));
}

static void place_spare_rows(const attention_trial *t, attention_slot slot, int64_t *place) {
  const ts_attention_operand *shape = shape_of(t, slot);
  const int32_t *starts = t->operands[SLOT_Q_STARTS].values;
  for (int64_t b = 0; b <= t->problem.batch; ++b) {
    const int64_t end = b < t->problem.batch ? starts[b + 1] : shape->tokens;
    for (int64_t token = starts[b] + t->sequences[b].queries; token < end; ++token)
      for (int64_t head = 0; head < shape->heads; ++head)
        *place++ = head * shape->head_stride + token * shape->token_stride;
  }
}

static void describe_tensor(attention_trial *t, attention_slot slot, const char *name, ts_type type,
                            int64_t tokens) {
  const ts_attention_operand *shape = shape_of(t, slot);
  operand *item = &t->operands[slot];
  const bool written = slot == SLOT_O || slot == SLOT_LSE;
  const int64_t spare = written ? t->spare_tokens : 0;
  *item = (operand){.name = name,
                    .type = type,
                    .batches = 1,
                    .rows = shape->heads * (tokens + spare) * runs_in_row(shape),
                    .columns = shape->run ? shape->run : shape->columns,
                    .offset = t->plan->offset,
                    .written = written};
  item->span = attention_span(shape);
  item->row_places = allocate_zeroed((size_t)item->rows + 1, sizeof(int64_t));
  place_rows(t, slot, item->row_places);
  if (spare) place_spare_rows(t, slot, item->row_places + shape->heads * tokens);
}

static void describe_head_values(attention_trial *t, attention_slot slot, const char *name,
                                 ts_head_values given, int64_t heads) {
  if (!given.data) return;
  t->operands[slot] = (operand){.name = name,
                                .type = TS_F32,
                                .batches = t->problem.batch,
                                .rows = heads,
                                .columns = 1,
                                .batch_stride = given.batch_stride,
                                .row_stride = given.head_stride,
                                .offset = t->plan->offset};
}

void attention_trial_lay_out(attention_trial *t, size_t workspace_size) {
  const ts_attention_problem *p = &t->problem;
  const ts_attention_args *args = &t->plan->args;
  measure_sequences(t);
  fill_tables(t);
  const sequence *end = &t->sequences[p->batch];
  if (p->packed_q) t->spare_tokens = p->o.tokens - end->queries_before;
  describe_tensor(t, SLOT_Q, "Q", p->dtype, end->queries_before);
  describe_tensor(t, SLOT_K, "K", p->kv_type, end->keys_before);
  if (!p->latent) describe_tensor(t, SLOT_V, "V", p->kv_type, end->keys_before);
  if (p->holes) punch_holes(t);
  describe_tensor(t, SLOT_O, "O", p->out, end->queries_before);
  if (p->has_lse) describe_tensor(t, SLOT_LSE, "the LSE", TS_F32, end->queries_before);
  if (p->bias == TS_BIAS_FULL)
    describe_tensor(t, SLOT_BIAS, "the bias", p->dtype, end->queries_before);
  describe_head_values(t, SLOT_SLOPES, "the slopes", args->slopes, p->heads);
  describe_head_values(t, SLOT_SINKS, "the sinks", args->sinks, p->heads);
  describe_head_values(t, SLOT_K_SCALE, "K's scales", args->k_scale, p->kv_heads);
  describe_head_values(t, SLOT_V_SCALE, "V's scales", args->v_scale, p->kv_heads);
  t->operands[SLOT_WORKSPACE] = (operand){.name = workspace_size ? "the workspace" : NULL,
                                          .type = TS_I8,
                                          .batches = 1,
                                          .rows = 1,
                                          .columns = (int64_t)workspace_size,
                                          .written = true};
}

operand attention_cache_rows(const attention_trial *t, attention_slot slot) {
  if (t->problem.latent) slot = SLOT_K;
  return (operand){.type = t->problem.kv_type,
                   .columns = shape_of(t, slot)->columns,
                   .values = t->operands[slot].values};
}

static void *data_in(const attention_trial *t, attention_slot slot) {
  return t->operands[slot].name ? operand_data(&t->operands[slot]) : NULL;
}

ts_attention_args attention_trial_args(const attention_trial *t) {
  ts_attention_args args = t->plan->args;
  args.q.data = data_in(t, SLOT_Q);
  args.k.data = data_in(t, SLOT_K);
  args.v.data = data_in(t, SLOT_V);
  args.o.data = data_in(t, SLOT_O);
  args.lse.data = data_in(t, SLOT_LSE);
  args.full_bias.data = data_in(t, SLOT_BIAS);
  args.slopes.data = data_in(t, SLOT_SLOPES);
  args.sinks.data = data_in(t, SLOT_SINKS);
  args.k_scale.data = data_in(t, SLOT_K_SCALE);
  args.v_scale.data = data_in(t, SLOT_V_SCALE);
  args.q_starts = data_in(t, SLOT_Q_STARTS);
  args.kv_starts = data_in(t, SLOT_KV_STARTS);
  args.kv_lens = data_in(t, SLOT_KV_LENS);
  args.page_table = data_in(t, SLOT_PAGE_TABLE);
  args.page_starts = data_in(t, SLOT_PAGE_STARTS);
  args.last_page_lens = data_in(t, SLOT_LAST_PAGE_LENS);
  args.workspace = data_in(t, SLOT_WORKSPACE);
  args.workspace_size = (size_t)t->operands[SLOT_WORKSPACE].columns;
  return args;
}

// A kernel may read the whole tensor, also past a length. A region has two axes, so there is one
// for each index of the shorter of the other two.
static bool declare_regions(const operand *item, const ts_attention_operand *shape, device *dev,
                            failure *why) {
  const bool by_head = shape->heads < shape->batches;
  const uint64_t bytes = (uint64_t)shape->element_bytes;
  const int64_t count = !has_elements(shape) ? 1 : by_head ? shape->heads : shape->batches;
  ts_sim_region region = {
      .name = item->name,
      .base = operand_data(item),
      .row_bytes = has_elements(shape) ? (uint64_t)shape->columns * bytes : 0,
      .rows = (uint64_t)shape->tokens,
      .row_stride = (uint64_t)shape->token_stride * bytes,
      .batches = (uint64_t)(by_head ? shape->batches : shape->heads),
      .batch_stride = (uint64_t)(by_head ? shape->batch_stride : shape->head_stride) * bytes,
      .read_only = !item->written};
  for (int64_t i = 0; i < count; ++i) {
    if (!dev->simulator.declare_region(&region))
      return fail_with(why, EXIT_CHECK_FAILED, "%s", dev->simulator.fault());
    region.base = (const char *)region.base +
                  (uint64_t)(by_head ? shape->head_stride : shape->batch_stride) * bytes;
  }
  return true;
}

bool attention_trial_place(attention_trial *t, device *dev, failure *why) {
  const ts_attention_operand table = {.batches = 1,
                                      .heads = 1,
                                      .tokens = 1,
                                      .columns = t->operands[SLOT_PAGE_TABLE].span,
                                      .element_bytes = sizeof(int32_t)};
  for (attention_slot slot = SLOT_Q; slot < ATTENTION_SLOTS; ++slot) {
    operand *item = &t->operands[slot];
    if (!item->name) continue;
    if (!operand_place(item, dev, (int)slot, why)) return false;
    const ts_attention_operand rows =
        slot <= SLOT_BIAS ? ts_attention_extent(*shape_of(t, slot)) : table;
    if (dev->simulated && item->row_places && !declare_regions(item, &rows, dev, why)) return false;
  }
  return true;
}

void attention_trial_free(attention_trial *t) {
  for (int slot = 0; slot < ATTENTION_SLOTS; ++slot)
    operand_free(&t->operands[slot]);
  free(t->sequences);
  free(t->kinds);
}
