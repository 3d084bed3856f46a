local s = require "schema.words"

-- So that each count fits an int with a tile to spare.
local COUNT, LARGEST_DIM, LARGEST_V_DIM = 1 << 30, 576, 512

local mask = s.enum "ts_mask" {
  prefix = "TS_MASK_",
  { "none", doc = "windows and ALiBi are aligned as under TS_MASK_CAUSAL" },
  { "causal", doc = "the last query's own key is the last key" },
  { "causal_top", doc = "the first query's own key is the first key" },
}

local bias = s.enum "ts_bias" { prefix = "TS_BIAS_", "none", "full", "alibi" }

local kv_layout = s.enum "ts_kv_layout" {
  prefix = "TS_KV_LAYOUT_",
  { "rows", doc = "each token of each head is a row" },
  { "chunked", doc = "a page's head of k is [dim / x, page, x], with x elements in 16 bytes, and of v [v_dim, page]" },
}

local strides = s.integer "batch_stride head_stride token_stride"

return s.operator "attention" {
  doc = [[
Flash attention, forward.

Take a sequence b with Q queries and K keys, a query head h, and its KV head
g = h / (heads / kv_heads). Query i and key j count from the start of the sequence.

  own(i) = i + K - Q, or i under TS_MASK_CAUSAL_TOP: the query's own key, which need not exist
  s(i,j) = softmax_scale * k_scale * dot(q[b,h,i], k[b,g,j])
  s(i,j) = softcap * tanh(s(i,j) / softcap)                  if softcap is not 0
  s(i,j) += full_bias[b,h,i,j], or -slopes[b,h] * |j - own(i)|
  i sees j if 0 <= j < K and own(i) - window < j <= own(i) + window_right,
    with `chunk` only if floor(j / chunk) = floor(own(i) / chunk), and with `holes` only if j has a page
  sum(i) = exp(sinks[b,h]) + the sum of exp(s(i,j)) over the keys that i sees
  o[b,h,i] = v_scale * (the sum of exp(s(i,j)) * v[b,g,j] over those keys) / sum(i)
  lse[b,h,i] = ln(sum(i))

A row that sees no key, or only scores of minus infinity, gives o = 0. Its lse is minus
infinity, or the sink's logit if there is one.

Every pointer but `instance` is to device memory, and the host never reads through one: the
launches depend on the sizes alone, so a captured graph serves new lengths and page tables.
A selection's `split_k` is the number of parts of the keys.]],
  config = function()
    local plan = require "attention.plan"
    return { name = "attention", keys = require "attention.keys", plan = plan.plan, general = plan.general }
  end,

  declarations = {
    s.constant "TS_ATTENTION_MAX_DIM" { 256, doc = "The dim and v_dim that every general instance takes." },
    s.constant "TS_ATTENTION_WIDEST_DIM" { LARGEST_DIM, doc = "Those that a set can be made for." },
    s.constant "TS_ATTENTION_WIDEST_V_DIM" { LARGEST_V_DIM },
    s.constant "TS_WINDOW_BY_MASK" { "(-1)", doc = "A `window_right` that leaves the matter to the mask." },
    mask, bias, kv_layout,
    s.struct "ts_attention_input" {
      doc = [[
Rows of contiguous elements. Strides count elements and are not negative. An input's may be 0,
which repeats it along that axis. The rows of an output must not overlap.]],
      s.c "const void *" "data", strides,
    },
    s.struct "ts_attention_output" { s.c "void *" "data", strides },
    s.struct "ts_head_values" {
      doc = "A float for each sequence and head, on the device. With both strides 0 there is one for all.",
      s.c "const float *" "data", s.integer "batch_stride head_stride",
    },
  },

  arguments = {
    s.size "batch heads" { default = 1, limit = COUNT },
    s.size "kv_heads" { limit = COUNT, doc = "divides heads; 0 means as many" },
    s.size "q_len kv_len" {
      limit = COUNT,
      doc = [[Of every sequence, or the most that any may have where the lengths are on the device. A
        length there that is larger counts as this one, and a negative one as 0.]],
    },
    s.size "dim" { limit = LARGEST_DIM, doc = "of q and k" },
    s.size "v_dim" { limit = LARGEST_V_DIM, doc = "of v and o; 0 means dim" },
    s.type "dtype" { doc = "of q and the full bias: bf16 (the default) or f16" },
    s.type "kv_type" { doc = "of k and v: `dtype` by default, or TS_FP8, or the e4m3 that this means" },
    s.type "out" { doc = "of o: `dtype` by default, or f32" },
    s.c "ts_attention_input" "q k v",
    s.c "ts_attention_output" "o",
    s.c "ts_attention_output" "lse" { doc = "optional: rows of one float" },
    s.c "const int32_t *" "q_starts" {
      doc = [[Packed queries, optional: batch + 1 ascending offsets. Sequence b has the tokens from
        q_starts[b] up to q_starts[b + 1] of q, o and lse, whose batch strides are then ignored. Those
        tensors hold `q_tokens` tokens. One that no sequence has gets o = 0, and an lse of minus infinity.]],
    },
    s.size "q_tokens" { limit = COUNT },
    s.c "const int32_t *" "kv_starts" { doc = "Packed keys and values, likewise and independently. Not with pages." },
    s.size "kv_tokens" { limit = COUNT },
    s.c "const int32_t *" "kv_lens" {
      doc = [[Optional: how many keys each sequence has, whether k and v are batched, packed or paged.
        With `kv_starts` it replaces their differences. What lies past a length may be NaN.]],
    },
    s.size "page pages" {
      limit = COUNT,
      doc = [[A paged cache, if `page`, the tokens in a page, is not 0. The batch axis of k and v then runs
        over `pages` pages, and key j of sequence b is token j % page of the page
        page_table[b * page_table_stride + j / page]. A row of the table has at least
        ceil(kv_len / page) entries, and those past the sequence's last page may hold anything.]],
    },
    s.c "const int32_t *" "page_table",
    s.integer "page_table_stride",
    s.choice "mask" { enum = mask, option = true },
    s.choice "bias" { enum = bias },
    s.integer "window" { option = true, doc = "keys visible up to and including the query's own; 0 means all" },
    s.integer "window_right" {
      default = -1,
      doc = [[Keys visible after it. TS_WINDOW_BY_MASK: none under a causal mask, else all. With a number
        here, the mask only says how queries and keys are aligned.]],
    },
    s.c "ts_attention_input" "full_bias" {
      doc = [[TS_BIAS_FULL: a row of kv_len for each query, finite or minus infinity. It is always indexed
        by sequence and by positions within it, however q, k and v are laid out.]],
    },
    s.c "ts_head_values" "slopes" { doc = "TS_BIAS_ALIBI: by query head" },
    s.c "ts_head_values" "sinks" { doc = "optional, by query head: finite or minus infinity; never scaled or capped" },
    s.c "ts_head_values" "k_scale v_scale" { doc = "optional for an fp8 cache, by KV head: positive, 1 if absent" },
    s.real "softmax_scale" { factor = true, doc = "positive; 0 means 1 / sqrt(dim)" },
    s.real "softcap" { factor = true, option = true, doc = "positive; 0 means none" },
    s.size "split_kv" {
      limit = COUNT, option = true, doc = "the most parts to split the keys into; 0 lets selection choose",
    },
    s.call_members,
    s.size "chunk" { limit = COUNT, option = true, doc = "positions in a run that sees only itself; 0 for none" },
    s.flag "latent" {
      doc = "V is the first v_dim elements of k's rows, and has k's scale. `v` and `v_scale` must be empty.",
    },
    s.choice "kv_layout" { enum = kv_layout, doc = "chunked needs pages, and token strides of 0" },
    s.flag "holes" { option = true, doc = "no query sees the keys of a negative entry of the page table" },
    s.c "const int32_t *" "page_starts" {
      doc = [[Optional: batch + 1 ascending offsets in `page_table`, which then has `page_entries` entries and no
        stride. Sequence b has the pages from page_starts[b] up to page_starts[b + 1], and they are full
        unless `kv_lens` or `last_page_lens` says otherwise.]],
    },
    s.size "page_entries" { limit = COUNT },
    s.c "const int32_t *" "last_page_lens" { doc = "optional with those: the keys in each sequence's last page" },
    s.flag "invariant" {
      option = true,
      doc = "a row's bits depend neither on the other sequences nor on the other queries; the keys are not split",
    },
  },
  released_through = "workspace_size",

  keys = {
    s.key "batch" { unset = true, doc = "sequences: 1 by default, or as many as the lengths list" },
    s.key "heads" { always = true, doc = "of the queries" },
    s.key "kv_heads" { unset = true, doc = "`heads` by default" },
    s.key "q_len kv_len" {
      required = true, takes = "numbers", sets = false,
      doc = "one length, or up to 256 with commas, which packs those tensors",
    },
    s.key "max_q_len max_kv_len" {
      unset = true, doc = "the longest by default. Giving one puts those lengths on the device, as a list does",
    },
    s.key "dim" { required = true, doc = "of a query or a key" },
    s.key "v_dim" { unset = true, doc = "of a value; `dim` by default" },
    -- The runtime says why it refuses the types that are not `served`.
    s.key "dtype" { always = true, "bf16", "f16", "f32", "fp8", served = { "bf16", "f16" }, doc = "of the queries" },
    s.key "kv" {
      sets = "kv_type", "dtype", "bf16", "f16", "fp8", "e4m3", "e4m3fnuz", "e5m2", "e5m2fnuz",
      served = { "dtype", "bf16", "f16", "fp8", "e4m3", "e4m3fnuz" },
      doc = "of K and V: that of the queries, or an e4m3",
    },
    s.key "out" {
      "bf16", "f16", "f32", "fp8", served = { "bf16", "f16", "f32" }, doc = "`dtype` by default, or `f32`",
    },
    s.key "softmax_scale" { positive = true, doc = "1 / sqrt(`dim`) by default" },
    s.key "mask" { doc = "`causal` is aligned bottom-right" },
    s.key "window" { doc = "keys visible up to and including the query's own; 0 for all" },
    s.key "window_right" { unset = true, doc = "keys visible after it; by default as the mask says" },
    s.key "chunk" { doc = "a query sees only its own run of this many positions; 0 for all" },
    s.key "bias" { doc = "what is added to the scores" },
    s.key "softcap" { doc = "0 for none" },
    s.key "sink lse" { switch = true, doc = "whether there are sinks, and whether the LSE is written" },
    s.key "page" { doc = "tokens in a page; 0 without pages" },
    s.key "pages" { unset = true, doc = "the pool's size, by default three more than are used" },
    s.key "page_index" { "table", "csr", doc = "a row of pages for each sequence, or one list with offsets" },
    s.key "holes" { switch = true, doc = "whether some entries of the page table are negative, and so skipped" },
    s.key "kv_layout" { doc = "of a page" },
    s.key "latent" { switch = true, doc = "whether V is the first `v_dim` elements of K's rows" },
    s.key "invariant" { switch = true, doc = "whether a row's bits must not depend on the batch" },
    s.key "split_kv" { zero = "auto", doc = "the most parts to split the keys into" },
    s.key "cache" {
      "packed", "padded", "spaced",
      doc = "without pages: `padded` is a batch with `kv_lens`, and `spaced` is packed with `kv_lens` "
        .. "and unused tokens. `spaced` also gives `page_index=csr` its `kv_lens`",
    },
    s.key "layout" { "bshd", "bhsd", doc = "the order of the axes" },
    s.key "gap" { doc = "unused elements after each row and each run along an axis; twice as many in V and O" },
    s.key "q_strides k_strides v_strides o_strides" {
      takes = "numbers", unset = true, doc = "batch (or page), head and token strides, in place of `layout` and `gap`",
    },
    s.key "offset" { doc = "how many elements past an aligned address every operand begins" },
    s.key "bias_shared" { "none", "batch", "heads", "both", doc = "along which axes a full bias repeats" },
    s.key "head_values" {
      "head", "sequence", "one",
      doc = "sinks, slopes and scales for each head, for each head of each sequence, or one for all",
    },
    s.key "kv_scale" { switch = true, default = 1, doc = "1 by default; 0 passes an fp8 cache without scales" },
    s.key "split_k" { absent = "the keys are split by split_kv" },
    s.key "scale" { absent = "use softmax_scale; kv=fp8 brings the scales of K and V" },
  },

  kernel = {
    declarations = {
      s.constant "TS_ATTENTION_VECTOR" { 8, doc = "Elements of q, k, v or o that a tiled instance moves at once." },
      s.struct "ts_kernel_tensor" {
        doc = "Strides in bytes. `data` is null for what a call does not have.",
        s.c "char *" "data", s.c "long long" "batch_stride head_stride token_stride",
      },
      s.struct "ts_kernel_divisor" {
        doc = "Below 2^31, x / value is (x + (x * multiplier >> 32)) >> shift.",
        s.c "unsigned" "value multiplier shift",
      },
      s.constant "TS_BOX_OFFSETS" { 1 << 30, doc = "On each of two axes of a tensor map: 2^64 bytes in all." },
      s.constant "TS_SCHEDULE_THREADS" { 256 },
      s.constant "TS_DECODE_ROWS" { 16, doc = "Of a tile of NAME_decode." },
      s.constant "TS_WIDENED_KEYS" { 16, doc = "Of one block, with 16 threads each." },
      s.struct "ts_sequence" {
        doc = "What a schedule says of one. Its lists have a copy in each place that belongs to it.",
        s.c "int" "number",
        s.c "unsigned" "first" { doc = "of its places in this list" },
        s.c "int" "splits",
        s.c "int" "part" { doc = "if it has several, the token of `part_o` at which they begin" },
        s.c "int" "q_start q_count kv_start kv_count",
      },
      s.struct "ts_work_list" {
        doc = "The part of a schedule that is for one launch of tiles.",
        s.c "unsigned" "first_entry entry_room first_finished finished_room first_part",
        s.c "unsigned" "wanted_entries least_steps" { doc = "to share all steps among, and that a split is worth" },
        s.c "unsigned" "most_splits tile_q",
        s.c "int" "tile_tokens" { doc = "the most that a tile has rows of" },
      },
    },
    s.c "ts_kernel_tensor" "q k v o lse bias slopes sinks k_scale v_scale",
    s.c "ts_kernel_tensor" "part_o part_lse" {
      doc = [[What the tiles of a split sequence write: f32 in the workspace, with tokens of its own for each split.
        An LSE is two floats there: the peak, and the total of the weights.]],
    },
    s.c "ts_kernel_tensor" "wide_k wide_v" { doc = "widen: where the cache goes, as a padded one" },
    s.c "ts_sequence *" "entries finished" {
      doc = [[With a schedule, a place for each split of each tile of one KV head, the longest first; and one for each
        token of the split sequences. Spare places have no queries. Without a schedule, null.]],
    },
    s.c "unsigned *" "claimed" { doc = "with a schedule: the items that persistent blocks took after their first" },
    s.c "ts_work_list" "list decode_list" { doc = "what the schedule's first block fills, and its second" },
    s.c "int" "decode_tokens" { doc = "the most that a sequence in the second list has; 0 without that list" },
    s.c "unsigned" "turn_bits" { doc = "finish: 2 to this many lanes share the splits of one run" },
    s.c "ts_kernel_divisor" "by_runs by_heads by_q_len" { doc = "finish: from an item to its row, token and sequence" },
    s.c "int" "split_tokens" { doc = "of `part_o` for each split, without a schedule" },
    s.passed "q_starts kv_starts kv_lens page_table page_starts last_page_lens",
    s.passed "page_table_stride",
    s.c "long long" "pairs pairs_together tiles work_items" {
      doc = [[The work is pairs x tiles x splits items, where a pair is a sequence and a KV head. The tiles
        of `pairs_together` pairs run side by side, the last and so the longest first.]],
    },
    s.c "int" "heads kv_heads group" { doc = "query heads for each KV head" },
    s.c "int" "batch q_tokens q_len kv_len dim v_dim",
    s.c "int" "splits" { doc = "of every sequence, without a schedule" },
    s.c "int" "left right top_left" { doc = "query i sees key j if own(i) - left < j <= own(i) + right" },
    s.c "ts_kernel_divisor" "by_group",
    s.c "int" "box_keys" { doc = "that TMA brings at a time" },
    s.c "ts_kernel_divisor" "page" { doc = "without a page table, 2^31" },
    s.c "ts_kernel_divisor" "chunk" { doc = "without chunks, 0" },
    s.c "unsigned" "k_run_stride v_column_stride" { doc = "bytes between a key's runs, and a value's elements" },
    s.c "int" "whole_steps" { doc = "whether steps begin at multiples of their keys" },
    s.passed "invariant",
    s.c "unsigned" "blocks" { doc = "of this launch, for the work" },
    s.c "unsigned" "clearing_blocks" { doc = "that follow them, for packed tokens that no sequence has" },
    s.c "unsigned" "out" { doc = "TS_OUT_..." },
    s.passed "scale" { from = "softmax_scale" },
    s.passed "softcap",
  },

  row = {
    doc = [[
`scores` is what may happen to a score before the softmax: "plain" (nothing), exactly one of
"softcap", "alibi" and "bias" (a full one), or "any" (each, or none, as the arguments say).
Lengths, grouped heads, masks, windows, chunks, sinks, LSE, splits and the output type are always
arguments. Unless it is `unaligned`, an instance needs dim, v_dim and the rows of q, k, v and o in
multiples of TS_ATTENTION_VECTOR elements.]],
    s.row_text "dtype",
    s.row_text "kv" { doc = "the type of K and V: `dtype`, or the target's e4m3 by its own name" },
    s.row_text "scores",
    s.row_number "tile_q" { doc = "rows of a block; a row is one token of one of a KV head's query heads" },
    s.row_number "tile_kv" { doc = "keys of one step" },
    s.row_number "dim v_dim" { doc = "the most; smaller ones are served too" },
    s.row_number "paged" { doc = "1 if it also serves a paged cache, of any page size" },
    s.row_number "unaligned" { later = true, doc = "1 if it takes rows of any length, at any address" },
    s.row_number "latent" { later = true, doc = "1 if it takes V from K's rows, and so serves no other V" },
    s.row_number "holes" { later = true, doc = "1 if it can skip pages" },
    s.row_number "chunked" { later = true, doc = "1 if it serves only TS_KV_LAYOUT_CHUNKED, and 2 if both layouts" },
    s.row_number "invariant" { later = true, doc = "1 if it serves such calls" },
    s.row_number "widens" { later = true, doc = "1 if it first widens the cache, of any pages, into the workspace" },
    s.row_number "boxed" { doc = "1 if tensor maps bring K and V, which they do from some pages too" },
    s.row_number "persistent" { doc = "1 if a block can take one tile after another" },
    s.row_number "in_flight" { doc = "bytes of K and V that a block has asked for at a time" },
    s.row_number "step_cycles" { doc = "estimate for one step on one CU" },
    s.row_number "wait_cycles" { doc = "the least that a step takes for one block, waiting for loads" },
    s.row_number "tile_cycles" { doc = "estimate for what a block does before and after its loop" },
    s.row_number "decode_tile_kv decode_threads decode_lds decode_blocks_per_cu" {
      later = true, doc = "of NAME_decode, for the decodes of a mixed batch; 0 without that kernel",
    },
    s.row_number "decode_in_flight decode_step_cycles decode_wait_cycles decode_tile_cycles" { later = true },
  },
  traits = { "dtype", "kv", "scores" },
}
