local s = require "schema.words"

local COUNT, MOST_HEADS, LARGEST_DIM = 1 << 30, 1 << 16, 576

local pairing = s.enum "ts_rope_pairs" {
  prefix = "TS_ROPE_PAIRS_",
  { "halves", doc = "pair i is the elements i and i + rotary / 2, as in Llama" },
  { "adjacent", doc = "pair i is the elements 2i and 2i + 1, as in GPT-J" },
}

return s.operator "rope" {
  doc = [[
Rotary position embedding of Q and K, and the write of K and V to the cache that attention reads.

For each head x of q and of k, in a token whose position is p:

  x = x / sqrt(mean(x * x) + epsilon) * (weight + weight_offset)                with qk_norm
  (a, b) = (a * cos - b * sin, b * cos + a * sin)                   for pair i < rotary / 2
    where cos = cos_sin[p][i] and sin = cos_sin[p][rotary / 2 + i]

The result is rounded once, to `dtype`. K and V then go to token slot % page of the page
slot / page. An fp8 cache gets them divided by its scales, and saturated.

A position outside the table makes its pairs NaN. A slot outside the cache, such as -1, is
skipped. No two tokens may have the same slot. The host never reads through a pointer.

In q, k, v, q_out and k_out, `ld` leads to the next head and `batch_stride` to the next token.]],
  uses = { "attention" }, -- for the caches' types
  is_single_pass = true,
  config = function() return require "rope.plan" end,

  declarations = { pairing },

  arguments = {
    s.call_members,
    s.size "tokens" { limit = COUNT },
    s.size "heads kv_heads" { limit = MOST_HEADS, doc = "of q, and of k and v; at least 1" },
    s.size "dim" { limit = LARGEST_DIM, doc = "of q and k" },
    s.size "v_dim" { limit = LARGEST_DIM, doc = "of v; 0 means dim" },
    s.size "rotary" { limit = LARGEST_DIM, doc = "the first elements of a head, which are rotated; 0 means dim" },
    s.size "table_rows" { limit = COUNT, doc = "of cos_sin" },
    s.size "pages page" {
      limit = COUNT,
      doc = [[The caches have `pages` pages of `page` tokens. Of a contiguous cache, each sequence is one page.]],
    },
    s.size "scale_count" { limit = MOST_HEADS, doc = "floats in k_scale and in v_scale: kv_heads, or 1; 0 means 1" },
    s.size "qk_norm" { limit = 1, doc = "whether each head of q and k is normalised first" },
    s.type "dtype" { "bf16", "f16", doc = "of q, k, v, the outputs and the weights" },
    s.type "kv_type" {
      like = "dtype", "bf16", "f16", "fp8", "e4m3", "e4m3fnuz",
      doc = "of the caches: `dtype` by default, or TS_FP8, or the e4m3 that this means",
    },
    s.type "table_type" { "f32", "bf16", "f16", doc = "f32 (the default) or `dtype`" },
    s.type "position_type slot_type" { "i32", "i64", doc = "i32 (the default) or i64" },
    s.choice "pairs" { enum = pairing },
    s.choice "kv_layout" { enum = { name = "ts_kv_layout", "rows", "chunked" }, doc = "as for attention" },
    s.real "epsilon" { default = 1e-6, factor = true, doc = "with qk_norm: added to the mean square" },
    s.real "weight_offset" { doc = "added to each weight in f32; Gemma's is 1" },

    s.input "q" { "tokens", "heads", "dim", type = "dtype" },
    s.input "k" { "tokens", "kv_heads", "dim", type = "dtype" },
    s.input "v" { "tokens", "kv_heads", "v_dim", type = "dtype", optional = true, doc = "goes with v_cache" },
    s.input "cos_sin" {
      "table_rows", "rotary", type = "table_type", optional = true,
      doc = "[table_rows, rotary]: a position's cosines, and then its sines. Without it nothing is rotated",
    },
    s.input "positions" {
      "tokens", type = "position_type", optional = true, doc = "[tokens]; without them token t is at position t",
    },
    s.input "slots" { "tokens", type = "slot_type", optional = true, doc = "[tokens]; without them it has slot t" },
    s.input "q_weight k_weight" { "dim", type = "dtype", optional = true, doc = "[dim], optional with qk_norm" },
    s.input "k_scale v_scale" {
      "scale_count", type = "f32", optional = true, doc = "optional for an fp8 cache: positive, 1 if absent",
    },
    s.output "q_out" { "tokens", "heads", "dim", type = "dtype", in_place = "q", doc = "it may be q itself" },
    s.output "k_out" {
      "tokens", "kv_heads", "dim", type = "dtype", in_place = "k", optional = true,
      doc = "optional beside k_cache; it may be k itself",
    },
    s.update "k_cache" {
      "pages", "page", "kv_heads", "dim", ctype = "ts_attention_output", type = "kv_type", optional = true,
      doc = "optional. It has the strides of attention's k, so `batch_stride` leads to the next page",
    },
    s.update "v_cache" {
      "pages", "page", "kv_heads", "v_dim", ctype = "ts_attention_output", type = "kv_type", optional = true,
      doc = "likewise. A latent cache has none",
    },
  },

  keys = {
    s.key "tokens" { required = true, doc = "of all sequences together" },
    s.key "heads" { required = true, doc = "of Q" },
    s.key "kv_heads" { unset = true, doc = "of K and V; `heads` by default" },
    s.key "dim" { required = true, doc = "of a head of Q or K" },
    s.key "v_dim" { unset = true, doc = "of a head of V; `dim` by default" },
    s.key "dtype" { always = true, doc = "of Q, K, V and the weights" },
    s.key "rotary" { unset = true, doc = "the first elements of a head, which are rotated; `dim` by default, or 0" },
    s.key "pairs" { doc = "pair i is the elements i and i + `rotary` / 2, or 2i and 2i + 1" },
    s.key "qk_norm" { takes = "choice", switch = true, doc = "whether each head of Q and K is RMS-normalised first" },
    s.key "weights" { switch = true, default = 1, doc = "1 by default; 0 normalises without weights" },
    s.key "epsilon" { doc = "added to the mean square" },
    s.key "weight_offset" { doc = "added to each weight in f32; Gemma's is 1" },
    s.key "cache" { "kv", "k", "none", doc = "which caches are written" },
    s.key "page" { doc = "tokens in a page; 0 for a contiguous cache" },
    s.key "kv" {
      sets = "kv_type", "dtype", "bf16", "f16", "fp8", "e4m3", "e4m3fnuz",
      doc = "of the caches: that of Q, or an e4m3",
    },
    s.key "kv_layout" { doc = "of a page, as for [`attention`](attention.md)" },
    s.key "kv_scale" { "one", "head", "none", doc = "of an fp8 cache: one for all, one for each head, or none" },
    s.key "k_out" { switch = true, doc = "whether K is also written beside its cache" },
    s.key "table_type" { doc = "of the cosines and sines: `f32`, or that of Q" },
    s.key "positions slots" { "i32", "i64", "none", doc = "their type. Without them, token t has the number t" },
    s.key "qkv" { "fused", "apart", doc = "whether Q, K and V are slices of one matrix" },
    s.key "in_place" { switch = true, doc = "whether the outputs are Q and K themselves" },
    s.key "layout" { "bshd", "bhsd", doc = "the order of the axes in a cache of rows" },
    s.key "gap" { doc = "unused elements after each row, and after each run along an axis" },
    s.key "offset" { doc = "how many elements past an aligned address every tensor of heads begins" },
  },

  kernel = {
    declarations = {
      s.struct "ts_rope_heads" {
        doc = "Strides in bytes. `data` is null for what a call does not have.",
        s.c "char *" "data", s.c "long long" "page_stride token_stride head_stride",
      },
      s.struct "ts_rope_part" {
        doc = "Q, K or V. Each has blocks of its own, in that order.",
        s.c "ts_rope_heads" "from to cache",
        s.c "const char *" "weight scales",
        s.c "int" "blocks heads dim",
        s.c "int" "bundles" { doc = "in a token. A bundle is what the same threads take of its heads" },
      },
    },
    s.c "ts_rope_part" "q k v",
    s.c "const char *" "cos_sin positions slots",
    s.c "long long" "table_stride" { doc = "in bytes" },
    s.c "long long" "slot_count",
    s.c "int" "tokens table_rows page rotary",
    s.c "int" "position_bytes slot_bytes table_bytes scale_stride",
    s.c "int" "is_adjacent is_chunked qk_norm",
    s.passed "epsilon weight_offset",
  },

  row = {
    s.row_text "dtype kv",
    s.row_number "dim" { doc = "the longest head of q and k" },
    s.row_number "vector" { doc = "elements; pointers and strides must be multiples, and dims of twice as many" },
    s.row_number "lanes" { doc = "threads that share a head" },
    s.row_number "bundle" { doc = "heads of a token that they take together" },
  },
  traits = { "dtype", "kv" },
}
