// The calls that one rank makes for a model. Heads and widths are split among the ranks as in
// Megatron-LM: a layer's first projection by its rows, and its last along K.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "gen/import/model.h"
#include "gen/import/words.h"
#include "gen/problem/problem_syntax.h"

enum { HEAD_ROWS_MULTIPLE = 64, SCALE_BLOCK = 128, MXFP4_GROUP = 32, INT4_GROUP = 128 };

typedef struct rank {
  reader *in;
  const model *net;
  int64_t tp, ep, max_tokens, context, page;
  size_t line; // of the part at hand
} rank;

typedef struct projection {
  const char *role;
  model_part part;
  int64_t n, k;
  bool bias;
  bool gated; // there are n rows for the gate, and n more for up
} projection;

// Adds samples at the powers of two and at the largest count. Takes over the pattern.
static void add_series(const rank *at, const char *role, buffer *pattern, int64_t largest) {
  char *origin = new_string("%s:%zu", at->in->path, at->line);
  const problem_series series = {origin, role, pattern->data};
  for (count_range counts = {1, 1}; counts.first <= largest;) {
    failure cause, refusal;
    if (!problem_list_add_sample(at->in->list, series, counts, at->in->set, &cause)) {
      UNSERVED(&refusal, "%s: %s", role, without_origin(&cause, origin));
      reject_row(at->in, at->line, &refusal);
      break;
    }
    counts = (count_range){counts.last + 1, 2 * counts.last < largest ? 2 * counts.last : largest};
  }
  free(origin);
  buffer_free(pattern);
}

static bool share_out(const rank *at, int64_t whole, const char *what, const char *option,
                      int64_t ranks, int64_t *share, failure *why) {
  *share = whole / ranks;
  return whole % ranks == 0 ||
         MALFORMED(why, "%s:%zu: %" PRId64 " %s do not divide among %" PRId64 " ranks (%s)",
                   at->in->path, at->line, whole, what, ranks, option);
}

// The formats that a part has in some layer. Returns how many.
static size_t formats_of(const model *net, model_part part, const number_format *formats[2]) {
  size_t count = 0;
  if (net->types.has_quantised[part]) formats[count++] = &net->types.quantised;
  if (net->types.has_plain[part]) formats[count++] = &net->types.plain;
  return count;
}

static void append_format(buffer *line, const model *net, const number_format *format, int64_t k,
                          const char *outer_key) {
  buffer_printf(line, " dtype=%s", format->dtype);
  if (format->scale)
    buffer_printf(line, " scale=%s %s=%s", format->scale, outer_key, net->types.plain.dtype);
  if (format->weights) buffer_printf(line, " weights=%s", format->weights);
  if (format->group) buffer_printf(line, " group=%" PRId64, format->group < k ? format->group : k);
}

static void note_cut_scales(const rank *at, model_part part, int64_t whole, int64_t share) {
  const number_format *format = &at->net->types.quantised;
  int64_t run = format->scale && !strcmp(format->scale, "block") ? SCALE_BLOCK : 1;
  if (format->weights) run = !strcmp(format->weights, "mxfp4") ? MXFP4_GROUP : INT4_GROUP;
  if (format->group) run = format->group < whole ? format->group : 1;
  if (at->net->types.has_quantised[part] && share < whole && share % run)
    note(at->in,
         "a rank's width of %" PRId64 " cuts through the %" PRId64 " weights that share a scale; "
         "assumed that each rank's are quantised anew",
         share, run);
}

static void add_projection(const rank *at, projection call) {
  const model *net = at->net;
  const number_format *formats[2];
  for (size_t i = 0, count = formats_of(net, call.part, formats); i < count; ++i) {
    const bool packed = at->in->deployed->packed || formats[i]->weights;
    // flatmm adds a bias after the gate, and a model before it.
    const bool fused = packed && call.gated && !call.bias &&
                       is_one_of(net->act, WORDS("silu", "relu", "gelu", "gelu_tanh"));
    buffer line = {0};
    buffer_printf(&line, "%s m=$ n=%" PRId64 " k=%" PRId64, packed ? "flatmm" : "gemm",
                  call.gated && !fused ? 2 * call.n : call.n, call.k);
    append_format(&line, net, formats[i], call.k, "out");
    if (fused) buffer_printf(&line, " gated=%s", net->act);
    if (call.bias) buffer_printf(&line, " epilogue=bias");
    add_series(at, call.role, &line, at->max_tokens);
  }
}

// ---- Attention

typedef struct rank_heads {
  int64_t q, kv;
} rank_heads;

static bool share_heads(const rank *at, rank_heads *heads, failure *why) {
  const model_attention *layer = &at->net->attention;
  if (layer->heads % layer->kv_heads)
    return MALFORMED(why, "%s:%zu: %" PRId64 " KV heads do not divide %" PRId64 " heads",
                     at->in->path, at->line, layer->kv_heads, layer->heads);
  if (!share_out(at, layer->heads, "attention heads", "--tp", at->tp, &heads->q, why)) return false;
  heads->kv = 1;
  if (at->tp <= layer->kv_heads || at->tp % layer->kv_heads)
    return share_out(at, layer->kv_heads, "KV heads", "--tp", at->tp, &heads->kv, why);
  note(at->in, "each of the %" PRId64 " KV heads is replicated on %" PRId64 " ranks",
       layer->kv_heads, at->tp / layer->kv_heads);
  return true;
}

// The projections down to the latents are not split.
static void add_latent_projections(const rank *at, int64_t heads) {
  const model_attention *layer = &at->net->attention;
  const int64_t hidden = at->net->hidden;
  add_projection(at,
                 (projection){layer->q_rank ? "q and kv down projection" : "kv down projection",
                              PART_ATTENTION_IN, layer->q_rank + layer->kv_rank + layer->rope_dim,
                              hidden, .bias = layer->in_bias});
  add_projection(at,
                 (projection){layer->q_rank ? "q up projection" : "q projection", PART_ATTENTION_IN,
                              heads * layer->dim, .k = layer->q_rank ? layer->q_rank : hidden});
  add_projection(at, (projection){"kv up projection", PART_ATTENTION_IN,
                                  heads * (layer->dim - layer->rope_dim + layer->v_dim),
                                  .k = layer->kv_rank});
  note(at->in,
       "decoding uses heads of %" PRId64 " with %" PRId64 " on expanded keys and values; the "
       "absorbed form (%" PRId64 " with %" PRId64 ") is not listed",
       layer->dim, layer->v_dim, layer->kv_rank + layer->rope_dim, layer->kv_rank);
}

static void append_attention(buffer *line, const model *net, rank_heads heads, int64_t window) {
  const model_attention *layer = &net->attention;
  buffer_printf(line,
                "attention heads=%" PRId64 " kv_heads=%" PRId64 " dim=%" PRId64 " v_dim=%" PRId64
                " dtype=%s mask=causal window=%" PRId64 " softcap=%.9g sink=%d",
                heads.q, heads.kv, layer->dim, layer->v_dim, net->types.plain.dtype, window,
                layer->softcap, layer->has_sinks);
  if (layer->softmax_scale != 0) buffer_printf(line, " softmax_scale=%.9g", layer->softmax_scale);
}

static void add_attention_calls(const rank *at, rank_heads heads, int64_t window) {
  const int64_t prompt = at->max_tokens < at->context ? at->max_tokens : at->context;
  const struct {
    const char *role, *counted;
    int64_t largest;
    bool cached, has_all_keys;
  } calls[] = {
      {"prefill", "q_len=$ kv_len=$", prompt, false, false},
      {"prefill from the cache", "q_len=$", prompt, true, true},
      {"decode", "batch=$ q_len=1", at->max_tokens, true, true},
      {"decode of one sequence", "q_len=1 kv_len=$", at->context, true, false},
  };
  for (size_t i = 0; i < sizeof calls / sizeof *calls; ++i) {
    buffer line = {0};
    append_attention(&line, at->net, heads, window);
    buffer_printf(&line, " %s", calls[i].counted);
    if (calls[i].has_all_keys) buffer_printf(&line, " kv_len=%" PRId64, at->context);
    if (calls[i].cached) buffer_printf(&line, " page=%" PRId64, at->page);
    if (calls[i].cached && at->net->types.has_fp8_cache) buffer_printf(&line, " kv=fp8");
    char *role = new_string("%sattention %s", window ? "sliding " : "", calls[i].role);
    add_series(at, role, &line, calls[i].largest);
    free(role);
  }
}

static bool add_attention(rank *at, failure *why) {
  const model *net = at->net;
  const model_attention *layer = &net->attention;
  rank_heads heads = {0};
  at->line = layer->line;
  if (!share_heads(at, &heads, why)) return false;
  if (layer->kv_rank)
    add_latent_projections(at, heads.q);
  else
    add_projection(at, (projection){"qkv projection", PART_ATTENTION_IN,
                                    (heads.q + heads.kv) * layer->dim + heads.kv * layer->v_dim,
                                    net->hidden, .bias = layer->in_bias});
  if (layer->has_full_layers) add_attention_calls(at, heads, 0);
  if (layer->window) add_attention_calls(at, heads, layer->window);
  note_cut_scales(at, PART_ATTENTION_OUT, layer->heads * layer->v_dim, heads.q * layer->v_dim);
  add_projection(at, (projection){"output projection", PART_ATTENTION_OUT, net->hidden,
                                  heads.q * layer->v_dim, .bias = layer->out_bias});
  return true;
}

// ---- MLPs and experts

static bool add_mlp(rank *at, const model_mlp *mlp, model_part part, failure *why) {
  const model *net = at->net;
  const bool shared = part == PART_SHARED_EXPERTS;
  int64_t width;
  at->line = mlp->line;
  if (!mlp->width) return true;
  if (!share_out(at, mlp->width, shared ? "columns of the shared experts" : "columns of the MLP",
                 "--tp", at->tp, &width, why))
    return false;
  note_cut_scales(at, part, mlp->width, width);
  const char *up = net->gated ? "gate and up projection" : "up projection";
  add_projection(at, (projection){shared ? "shared expert gate and up" : up, part, width,
                                  net->hidden, mlp->bias, net->gated});
  add_projection(at, (projection){shared ? "shared expert down" : "down projection", part,
                                  net->hidden, width, .bias = mlp->bias});
  return true;
}

static void add_expert_layer(const rank *at, const number_format *format, int64_t count,
                             int64_t width) {
  const model *net = at->net;
  const model_experts *experts = &net->experts;
  buffer line = {0};
  buffer_printf(&line,
                "moe tokens=$ hidden=%" PRId64 " inter=%" PRId64 " experts=%" PRId64
                " topk=%" PRId64 " gated=%d bias=%d",
                net->hidden, width, count, experts->topk, net->gated, experts->bias);
  if (at->ep > 1) buffer_printf(&line, " global_experts=%" PRId64, experts->count);
  append_format(&line, net, format, net->hidden > width ? net->hidden : width, "x_type");
  if (!strcmp(net->act, "swiglu_clamp")) buffer_printf(&line, " limit=%.9g", experts->limit);
  if (experts->weight_on_input) buffer_printf(&line, " weight_on=input");
  buffer_printf(&line, " act=%s", net->act);
  add_series(at, "experts", &line, at->max_tokens);
}

static bool add_experts(rank *at, failure *why) {
  const model *net = at->net;
  const model_experts *experts = &net->experts;
  if (!experts->count && at->ep > 1) note(at->in, "--ep is unused: the model has no experts");
  if (!experts->count) return true;
  int64_t count, width;
  at->line = experts->line;
  if (experts->topk > experts->count)
    return MALFORMED(why, "%s:%zu: a token cannot go to %" PRId64 " of %" PRId64 " experts",
                     at->in->path, at->line, experts->topk, experts->count);
  if (!share_out(at, experts->count, "experts", "--ep", at->ep, &count, why) ||
      !share_out(at, experts->width, "columns of an expert", "--tp over --ep",
                 at->tp > at->ep ? at->tp / at->ep : 1, &width, why))
    return false;
  note_cut_scales(at, PART_EXPERTS, experts->width, width);
  add_projection(at, (projection){"router", PART_NEVER_QUANTISED, experts->count, net->hidden,
                                  .bias = experts->bias});
  if (experts->weighs_shared)
    add_projection(at,
                   (projection){"shared expert weight", PART_NEVER_QUANTISED, 1, .k = net->hidden});
  const number_format *formats[2];
  if (is_one_of(net->act, WORDS("silu", "relu", "gelu", "gelu_tanh", "swiglu_clamp"))) {
    for (size_t i = 0, kinds = formats_of(net, PART_EXPERTS, formats); i < kinds; ++i)
      add_expert_layer(at, formats[i], count, width);
  } else {
    failure cause;
    UNSERVED(&cause, "experts: no operator has the activation '%.40s'", net->act);
    reject_row(at->in, at->line, &cause);
  }
  return add_mlp(at, &net->shared, PART_SHARED_EXPERTS, why);
}

static void add_head(rank *at) {
  const int64_t whole = at->net->vocabulary, run = HEAD_ROWS_MULTIPLE * at->tp;
  const int64_t padded = whole % at->tp ? (whole + run - 1) / run * run : whole;
  if (padded != whole)
    note(at->in, "assumed that the vocabulary of %" PRId64 " is padded to %" PRId64, whole, padded);
  at->line = at->net->vocabulary_line;
  add_projection(
      at, (projection){"output head", PART_NEVER_QUANTISED, padded / at->tp, .k = at->net->hidden});
}

static int64_t given_or(int64_t given, int64_t standard) {
  return given ? given : standard;
}

bool add_model_calls(reader *in, const model *net, failure *why) {
  const deployment *asked = in->deployed;
  const int64_t max_tokens = given_or(asked->max_tokens, DEFAULT_MAX_TOKENS);
  rank at = {.in = in,
             .net = net,
             .tp = given_or(asked->tp, 1),
             .ep = given_or(asked->ep, 1),
             .max_tokens = max_tokens,
             .context = given_or(asked->context, max_tokens),
             .page = given_or(asked->page, DEFAULT_PAGE)};
  if (!add_attention(&at, why) || !add_mlp(&at, &net->dense, PART_MLP, why) ||
      !add_experts(&at, why))
    return false;
  add_head(&at);
  return true;
}
