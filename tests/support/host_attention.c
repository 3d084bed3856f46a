#include "tests/support/host_attention.h"

#include <math.h>

#include "runtime/core/names.h"
#include "runtime/ops/attention/attention.h"
#include "tools/harness/numbers.h"

enum { BLOCK = 32 };

attention_fault host_attention_fault;
#define FAULT(name) (host_attention_fault == (name))

// One query of one call.
typedef struct query {
  const ts_attention_args *args;
  const ts_attention_problem *p;
  int64_t b, head, kv_head, index, own, keys, splits;
} query;

typedef struct running {
  float peak, sum, values[TS_ATTENTION_WIDEST_DIM];
} running;

static float truncated(ts_type type, float value) {
  const double spacing = type_spacing(type, value);
  return (float)(trunc(value / spacing) * spacing);
}

static float value_for(ts_head_values values, int64_t b, int64_t head, float absent) {
  return values.data ? values.data[b * values.batch_stride + head * values.head_stride] : absent;
}

static int64_t query_offset(const query *q, const ts_attention_operand *shape) {
  const int64_t token = q->index + (q->args->q_starts ? q->args->q_starts[q->b] : 0);
  return q->b * shape->batch_stride + q->head * shape->head_stride + token * shape->token_stride;
}

static int64_t key_offset(const query *q, const ts_attention_operand *shape, int64_t key) {
  const ts_attention_args *args = q->args;
  int64_t outer = q->b, token = key + (args->kv_starts ? args->kv_starts[q->b] : 0);
  if (args->page) {
    const int64_t first =
        args->page_starts ? args->page_starts[q->b] : q->b * args->page_table_stride;
    const int32_t *entry = &args->page_table[first + key / args->page];
    outer = FAULT(TAKES_PAGES_IN_ORDER) ? key / args->page : *entry;
    if (FAULT(READS_NEXT_TABLE_ENTRY) && key / args->page == 1) outer = entry[1];
    token = key % args->page;
  }
  const int64_t offset =
      outer * shape->batch_stride + q->kv_head * shape->head_stride + token * shape->token_stride;
  return FAULT(WRAPS_AT_4_GIB) ? offset % ((INT64_C(1) << 32) / shape->element_bytes) : offset;
}

static bool sees(const query *q, int64_t key) {
  const ts_attention_problem *p = q->p;
  if (p->chunk && (q->own < 0 || (key + FAULT(SHIFTS_CHUNKS)) / p->chunk != q->own / p->chunk))
    return false;
  return key < q->keys - FAULT(DROPS_LAST_KEY) &&
         (p->left < 0 || key > q->own - p->left - FAULT(SEES_ONE_KEY_BEHIND)) &&
         (p->right < 0 || key <= q->own + p->right + FAULT(SEES_ONE_KEY_AHEAD));
}

static float score_of(const query *q, int64_t key) {
  const ts_attention_args *args = q->args;
  const ts_attention_problem *p = q->p;
  if (!sees(q, key)) return -INFINITY;
  const int64_t q_at = query_offset(q, &p->q), k_at = key_offset(q, &p->k, key);
  float s = 0;
  for (int64_t d = 0; d < p->dim; ++d)
    s += (float)(load_element(p->dtype, args->q.data, q_at + d) *
                 load_element(p->kv_type, args->k.data, k_at + d));
  s *= args->softmax_scale *
       value_for(args->k_scale, q->b, FAULT(USES_FIRST_SCALE) ? 0 : q->kv_head, 1);
  float bias = -value_for(args->slopes, q->b, q->head, 0) *
               fabsf((float)(key - q->own - FAULT(SHIFTS_ALIBI)));
  if (p->bias == TS_BIAS_FULL)
    bias = (float)load_element(p->dtype, args->full_bias.data,
                               q->b * p->full_bias.batch_stride + key +
                                   q->head * p->full_bias.head_stride +
                                   q->index * p->full_bias.token_stride);
  if (!p->has_softcap) return s + bias;
  if (FAULT(CAPS_AFTER_BIAS)) return args->softcap * tanhf((s + bias) / args->softcap);
  const float bent = tanhf(s / args->softcap);
  return args->softcap * (FAULT(HAS_COARSE_TANH) ? (float)round_to_type(TS_F16, bent) : bent) +
         bias;
}

// Makes room for a score of `top`, and returns what to take off the scores.
static float raise_peak(running *r, float top) {
  const float peak = FAULT(KEEPS_NO_MAXIMUM) ? 0 : fmaxf(r->peak, top);
  const float base = peak == -INFINITY && !FAULT(SUBTRACTS_INFINITIES) ? 0 : peak;
  const float carry = expf(r->peak - base);
  r->peak = peak;
  r->sum *= carry;
  for (int d = 0; d < TS_ATTENTION_WIDEST_DIM; ++d)
    r->values[d] *= carry;
  return base;
}

static void add_block(const query *q, int64_t first, running *r) {
  const ts_attention_problem *p = q->p;
  float scores[BLOCK], top = -INFINITY;
  for (int j = 0; j < BLOCK; ++j)
    top = fmaxf(top, scores[j] = score_of(q, first + j));
  const float base = raise_peak(r, top);
  for (int j = 0; j < BLOCK && first + j < q->keys + FAULT(MASKS_VALUES_BY_WEIGHT); ++j) {
    const float weight = FAULT(HIDES_NAN_SCORES) && isnan(scores[j]) ? 0 : expf(scores[j] - base);
    float rounded = FAULT(TRUNCATES_WEIGHTS) ? truncated(p->dtype, weight)
                                             : (float)round_to_type(p->dtype, weight);
    if (FAULT(FLUSHES_SMALL_WEIGHTS) && rounded < 0x1p-14 && p->dtype == TS_F16) rounded = 0;
    r->sum += FAULT(SUMS_ROUNDED_WEIGHTS) ? rounded : weight;
    const int64_t v_at = key_offset(q, &p->v, first + j);
    for (int64_t d = 0; d < p->v_dim; ++d)
      r->values[d] += rounded * (float)load_element(p->kv_type, q->args->v.data, v_at + d);
  }
}

// As if the keys so far were one, whose score is their LSE.
static void fold_into_lse(running *r) {
  if (r->sum == 0 || fabsf(r->peak) < 1000) return; // so that only hard values show the fault
  for (int d = 0; d < TS_ATTENTION_WIDEST_DIM; ++d)
    r->values[d] /= r->sum;
  r->peak += logf(r->sum);
  r->sum = 1;
}

static void attend(const query *q) {
  const ts_attention_args *args = q->args;
  const ts_attention_problem *p = q->p;
  running r = {.peak = -INFINITY};
  if (FAULT(ADDS_TO_OLD_WORKSPACE)) r.peak = fmaxf(r.peak, *(const float *)args->workspace);
  for (int64_t first = 0; first < q->keys; first += BLOCK) {
    if (FAULT(MERGES_BY_LSE)) fold_into_lse(&r);
    if (!FAULT(DROPS_KV_BLOCK) || first != BLOCK) add_block(q, first, &r);
  }
  float sink = value_for(args->sinks, q->b, q->head, -INFINITY);
  if (FAULT(SCALES_SINK)) sink *= args->softmax_scale;
  const float base = raise_peak(&r, sink);
  r.sum += expf(sink - base) * (FAULT(COUNTS_SINK_PER_SPLIT) ? (float)q->splits : 1);
  if (FAULT(ROUNDS_BY_THE_BATCH) && p->batch > 1) r.sum = nextafterf(r.sum, 0);
  const float factor = r.sum == 0 ? 0 : value_for(args->v_scale, q->b, q->kv_head, 1) / r.sum;
  for (int64_t d = 0; d < p->v_dim; ++d) {
    const bool overflows =
        FAULT(OVERFLOWS_BEFORE_DIVIDING) && fabsf(r.values[d]) > type_largest(p->out);
    const float value = r.values[d] * (overflows ? INFINITY : factor);
    store_element(p->out, args->o.data, query_offset(q, &p->o) + d,
                  FAULT(TRUNCATES_OUTPUT) ? truncated(p->out, value)
                                          : round_to_type(p->out, value));
  }
  const float lse = base + logf(r.sum);
  if (p->has_lse)
    ((float *)args->lse.data)[query_offset(q, &p->lse)] =
        FAULT(WRITES_LSE_IN_BASE_2) ? lse * (float)M_LOG2E : lse;
}

static int64_t length_of(const int32_t *lengths, const int32_t *starts, int64_t b, int64_t most) {
  const int64_t length = lengths ? lengths[b] : starts ? starts[b + 1] - starts[b] : most;
  return length < most ? length : most;
}

static int64_t keys_of(const ts_attention_args *args, int64_t b) {
  if (!args->page_starts || args->kv_lens)
    return length_of(args->kv_lens, args->kv_starts, b, args->kv_len);
  int64_t keys = (args->page_starts[b + 1] - args->page_starts[b]) * args->page;
  if (keys && args->last_page_lens) keys += args->last_page_lens[b] - args->page;
  return keys < args->kv_len ? keys : args->kv_len;
}

static void clear_packed_tokens(const ts_attention_args *args, const ts_attention_problem *p) {
  for (int64_t token = 0; token < p->o.tokens; ++token)
    for (int64_t head = 0; head < p->heads; ++head) {
      for (int64_t d = 0; d < p->v_dim; ++d)
        store_element(p->out, args->o.data, token * p->o.token_stride + head * p->o.head_stride + d,
                      0);
      if (p->has_lse)
        ((float *)args->lse.data)[token * p->lse.token_stride + head * p->lse.head_stride] =
            -INFINITY;
    }
}

// Does the work in place of planning it, so there is nothing to launch.
static int run_on_host(const ts_instance *instance, const void *checked, const ts_machine *machine,
                       const ts_estimate *estimate, const void *call, ts_step steps[TS_MAX_STEPS]) {
  (void)instance, (void)machine, (void)steps;
  const ts_attention_problem *p = checked;
  query q = {.args = call, .p = p, .splits = estimate->split_k};
  if (p->packed_q && !FAULT(LEAVES_SPARE_TOKENS)) clear_packed_tokens(q.args, p);
  for (; !p->empty && q.b < p->batch; ++q.b) {
    const int64_t queries = length_of(NULL, q.args->q_starts, q.b, p->q_len);
    q.keys = keys_of(q.args, q.b);
    for (q.head = 0; q.head < p->heads; ++q.head) {
      q.kv_head =
          FAULT(INTERLEAVES_GROUPS) ? q.head % p->kv_heads : q.head / (p->heads / p->kv_heads);
      for (q.index = 0; q.index < queries + FAULT(WRITES_PAST_A_SEQUENCE); ++q.index) {
        q.own = p->top_left || FAULT(ALIGNS_TOP_LEFT) ? q.index : q.index + q.keys - queries;
        attend(&q);
      }
    }
  }
  return 0;
}

void attend_on_host(ts_context *context) {
  static const ts_operator on_host = {.schema = &ts_attention_schema, .steps = run_on_host};
  ts_selector_for(context, &ts_attention_operator)->op = &on_host;
}

static const unsigned char code[] = "never run";

#define ATTENTION(instance_name, target, is_general, ...)                                          \
  {                                                                                                \
    .name = (instance_name), .arch = (target), .op = "attention", .general = (is_general),         \
    .threads = 256, .blocks_per_cu = 1, .code = code, .row.attention = {                           \
      .tile_q = 16,                                                                                \
      .tile_kv = BLOCK,                                                                            \
      __VA_ARGS__                                                                                  \
    }                                                                                              \
  }
#define ANY(name, target, type, cache)                                                             \
  ATTENTION(name, target, 1, .dtype = (type), .kv = (cache), .scores = "any", .dim = 256,          \
            .v_dim = 256, .paged = 1, .invariant = 1, .step_cycles = 90000)
#define D64(name, ...)                                                                             \
  ATTENTION(name, "gfx942", 0, .dtype = "bf16", .kv = "bf16", .dim = 64, .v_dim = 64,              \
            .step_cycles = 500, __VA_ARGS__)

static const ts_instance instances[] = {
    ANY("bf16_any", "gfx942", "bf16", "bf16"),
    ANY("f16_any", "gfx942", "f16", "f16"),
    ANY("fp8_any", "gfx942", "bf16", "e4m3fnuz"),
    D64("bf16_d64", .scores = "plain"),
    D64("bf16_d64_softcap_paged", .scores = "softcap", .paged = 1),
    ANY("bf16_any", "sm_90", "bf16", "bf16"),
};

static const ts_target targets[] = {{.arch = "gfx942",
                                     .driver = "hip",
                                     .fp8 = "e4m3fnuz",
                                     .compute_units = 304,
                                     .megahertz = 2000,
                                     .memory_gbps = 4000,
                                     .cache_gbps = 8000},
                                    {.arch = "sm_90",
                                     .driver = "cuda",
                                     .fp8 = "e4m3",
                                     .compute_units = 132,
                                     .megahertz = 2000,
                                     .memory_gbps = 4000,
                                     .cache_gbps = 8000}};

const ts_set attention_mock_set = {.targets = targets,
                                   .target_count = sizeof targets / sizeof *targets,
                                   .instances = instances,
                                   .instance_count = sizeof instances / sizeof *instances};
