local activations = require "activations"
local product = require "gemm.product"
local s = require "schema.words"
local types = require "hardware.types"

local part = s.enum "ts_moe_part" {
  prefix = "TS_MOE_",
  doc = "What a call does. The parts take and give ts_sorted_tokens, which may come from elsewhere.",
  { "layer", doc = "from x, ids and their weights to out" },
  { "sort", doc = "from ids and their weights to `sorted`" },
  { "gate_up", doc = "from x and `sorted` to `intermediate`" },
  { "down", doc = "from `intermediate` and `sorted` to out" },
}

local form = s.enum "ts_moe_form" {
  prefix = "TS_FORM_", "auto", "fused", "staged",
  doc = "Chooses among a layer's specialised instances. The general one is staged, and stands behind both.",
}

local weight_on = s.enum "ts_weight_on" {
  prefix = "TS_WEIGHT_ON_",
  { "output", doc = "the routed weight multiplies the down product, its bias included" },
  { "input", doc = "it multiplies gate and up, their biases included" },
}

local sorted_tokens = s.struct "ts_sorted_tokens" {
  doc = [[
Composable Kernel's format, on the device. Each expert's entries ascend by token, and are padded
to whole blocks with `tokens | topk << 24` and weight 0. Empty experts take no block.]],
  s.integer "block_size" { doc = "rows; a multiple of 16" },
  s.c "int32_t *" "token_ids" { doc = "token | slot << 24" },
  s.c "float *" "weights" { doc = "beside the ids" },
  s.c "int32_t *" "expert_ids" { doc = "one local id a block; the GEMMs skip a block whose id is out of range" },
  s.c "int32_t *" "num_valid" { doc = "[0] is the padded row count; what lies past it is never read" },
  s.c "int32_t *" "first_blocks" { doc = "[experts + 1], a running sum; may be NULL" },
}

local expert_weights = s.struct "ts_expert_weights" {
  doc = "One matrix for each local expert, each packed as for ts_flatmm.",
  s.c "const void *" "data",
  s.integer "expert_stride" { doc = "in elements of `dtype`" },
  s.c "ts_scales" "scale" {
    doc = "for 8-bit types, or an MX order's if they lie apart; its batch stride is the experts'",
  },
  s.c "const void *" "bias" {
    doc = "NULL, or a row for each expert in `x_type`, `bias_stride` elements apart. "
      .. "Both matrices or neither have one.",
  },
  s.integer "bias_stride",
}

local routing = s.struct "ts_routing" {
  s.c "const int *" "ids expert_map",
  s.c "const float *" "ids_weights",
  s.c "int *" "token_ids expert_ids num_valid first_blocks" {
    doc = "All null for a few tokens that are not sorted, whose `weights` are then their `ids_weights`.",
  },
  s.c "int *" "token_count" { doc = "or null" },
  s.c "int *" "expert_rows" { doc = "how many each has before padding, or null" },
  s.c "int *" "pair_rows" { doc = "the sorted row of each routed token * topk + slot, or null" },
  s.c "float *" "weights",
  s.c "int *" "tallies" { doc = "[segment][expert], or null: each block then counts all entries itself" },
  s.c "int" "tokens topk experts global_experts block_size",
  s.c "int" "topk_reciprocal" { doc = "over 2^16, which divides up to TS_MOST_UNSORTED exactly" },
  s.c "int" "segments segment_size" { doc = "a sorting block places one segment of the entries" },
}

-- Sorting does not read the arguments of the products, so ts_moe_shape checks those where it must.
local function of_products(group) return group { unchecked = true } end

return s.operator "moe" {
  doc = [[
Mixture of experts:

  out[t] = sum over slots s of weight[t,s] * W2[e] * (act(Wg[e] * x[t]) * (Wu[e] * x[t]))

with e = ids[t,s]. An id that is negative, too large or mapped away adds nothing. Nothing waits
for the device, so a graph replays with new routing.]],
  uses = { "gemm" },
  config = function()
    local plan = require "moe.plan"
    return { name = "moe", keys = require("moe.keys").all, plan = plan.plan, general = plan.general }
  end,

  declarations = {
    part, form, weight_on, sorted_tokens, expert_weights,
    s.func "ts_moe_sorted_rows" {
      "const ts_moe_args *args", "int64_t *rows",
      doc = "How many entries `token_ids` and `weights` need; `expert_ids` needs one for each block of them.",
    },
  },

  arguments = {
    s.choice "part" { enum = part },
    of_products(s.choice "form" { enum = form }),
    s.size "tokens",
    of_products(s.size "hidden inter"),
    s.size "topk",
    s.size "experts" { doc = "local ones" },
    s.integer "global_experts" { doc = "entries of `expert_map`" },
    of_products(s.type "dtype" { doc = "of the products; bf16 by default" }),
    of_products(s.type "x_type" { doc = "of x, the intermediate and biases: bf16 or f16, and `dtype` if that is one" }),
    of_products(s.type "out" { doc = "`x_type` by default, or f32" }),
    of_products(s.choice "weights" { enum = s.weights }),
    s.integer "group",
    s.c "ts_weight_order" "order",
    of_products(s.choice "scale" {
      enum = s.scales,
      doc = [[8-bit types need one. x and the intermediate are quantised on the device: by 1x128 blocks for
        block scales, otherwise by rows. Tensor scales are one for each expert and matrix.]],
    }),
    of_products(s.choice "reduce" { enum = s.reductions }),
    s.text "act" { doc = 'an activation; NULL is "silu"' },
    s.flag "gated" { default = 1, doc = "1 by default; 0: W1 has only the gate's rows" },
    s.real "limit" {
      infinite = true,
      doc = [[Before the activation, gate is at most this, and up within plus and minus it. Infinity is no
        limit. 0 is the activation's own: 7 for swiglu_clamp, 10 for silu_clamp, and none for the others.
        A config's activation gets gate and up uncut, and needs a limit if it names one.]],
    },
    of_products(s.choice "weight_on" { enum = weight_on }),
    s.c "const int32_t *" "ids" { doc = "[tokens, topk], without gaps" },
    s.c "const float *" "ids_weights" { doc = "likewise" },
    s.c "const int32_t *" "expert_map" {
      doc = [[NULL, or from global ids to local ones, or to -1. AITER's `expert_mask` is no such map: its 0s
        and 1s would route every token to experts 0 and 1.]],
    },
    s.c "ts_sorted_tokens" "sorted" { doc = "for the parts; a layer keeps its own in the workspace" },
    s.c "ts_input" "x" { doc = "[tokens, hidden]" },
    s.c "ts_expert_weights" "w1" { doc = "[2 * inter, hidden] each, the gate's rows first" },
    s.c "ts_expert_weights" "w2" { doc = "[hidden, inter] each" },
    s.c "ts_output" "intermediate" { doc = "for the parts: [tokens * topk, inter], row token * topk + slot" },
    s.c "ts_output" "output" { doc = "[tokens, hidden]; every row is written" },
    s.c "ts_scales" "input_scale" {
      doc = [[For the first product of a call with an 8-bit or MX `dtype`. With `data` set, x (or TS_MOE_DOWN's
        intermediate) is already in `dtype`, and these are its scales.]],
    },
    of_products(s.size "split_k" { doc = "of both products; 0 lets selection choose" }),
    s.call_members,
    s.c "int32_t *" "token_count" {
      doc = [[NULL, or where TS_MOE_SORT writes `tokens`. For AITER's `num_valid_ids`, which has two
        entries, that is `sorted.num_valid + 1`.]],
    },
    product.int4_options,
    of_products(product.scale_type()),
    of_products(product.invariant()),
  },
  released_through = "workspace_size",

  keys = {
    s.key "tokens" { required = true, doc = "from 0, and below 2^24" },
    s.key "hidden inter" {
      unset = true, doc = "the widths of x and of the intermediate; required except with `part=sort`",
    },
    s.key "experts" { required = true, doc = "the local ones" },
    s.key "topk" { required = true, doc = "slots of a token, up to 127" },
    s.key "global_experts" {
      doc = "the length of an expert map, at least `experts`. Checks shuffle the local experts into it",
    },
    s.key "dtype" {
      always = true, doc = "of the products; `fp8` is each architecture's own e4m3. MX types need gfx950",
      table.unpack(types.inputs_within(16)),
    },
    s.key "x_type" {
      "bf16", "f16", doc = "of x, the intermediate and biases: `dtype`, or after 8 bits or MX by default `bf16`",
    },
    s.key "out" { "bf16", "f16", "f32", doc = "`x_type` by default, or `f32`" },
    s.key "weights" { doc = product.weights_doc },
    s.key "weight_order" { doc = product.order_doc, table.unpack(product.orders) },
    s.key "zeros act_order" { switch = true, doc = "as for `flatmm`; each expert has its own permutation" },
    s.key "group" { zero = "default", doc = "of int4's scales, as for `flatmm`" },
    s.key "scale" { doc = "of the weights; 8-bit types need one" },
    s.key "scale_type" { "f32", "e8m0", doc = "of block scales" },
    s.key "quantised" {
      switch = true, doc = "x, and the intermediate that the down part takes, arrive in `dtype` with scales",
    },
    s.key "act" {
      default = "silu",
      doc = ("`%s`, or an activation that the config defined"):format(table.concat(activations.names, "`, `")),
    },
    s.key "gated" { switch = true, doc = "1 by default; 0 has only the gate" },
    s.key "limit" {
      positive = true,
      doc = [[before any built-in activation, gate is cut to at most this, and up to within plus and minus it.
        By default 7 for `swiglu_clamp`, 10 for `silu_clamp`, and else `inf`]],
    },
    s.key "bias" { switch = true, doc = "each expert has one for both products" },
    s.key "weight_on" { doc = "`input` multiplies gate and up before the activation" },
    s.key "form" { doc = "which instances may serve" },
    s.key "reduce" {
      doc = "`ordered` gives the same bits on every run; `atomic` may add a token's terms in any order",
    },
    s.key "split_k" { zero = "auto", doc = "the most slices to cut K into, in both products" },
    product.invariant_key,
    s.key "ldx ldi ldo" {
      unset = true, doc = "row strides of x, the intermediate (only with `part=parts`) and the output",
    },
    s.key "expert_gap" { doc = "elements that lie unused after each expert's weights and bias" },
    s.key "scale_gap" { doc = "floats that lie unused after each contiguous run of scales" },
    s.key "offset" { doc = "how many elements past an aligned address every operand begins" },
    s.key "routing" {
      "uniform", "skewed", "one", "last", "unrouted", "stale", "repeated", doc = "for checks: how ids are drawn",
    },
    s.key "part" {
      sets = false, "layer", "parts", "sort",
      doc = [[for checks: `parts` calls sorting, gate and up, and down in turn on one instance; `sort` only
        sorts, and takes none of the keys from `x_type` to `scale_gap`]],
    },
    s.key "block_size" { default = 32, doc = "rows of a sorted block, a multiple of 16; for `parts` and `sort`" },
    s.key "m" { absent = "its sizes are tokens, hidden, inter, experts and topk" },
    s.key "epilogue" { absent = "it takes act and bias" },
  },

  kernel = {
    doc = [[
A product's rows are sorted entries, its batches experts, and d[0] is its bias. Its `out` is the
instance's own type, or f32 for rows that must not be rounded yet.
Combining adds the rows of `a` into `e`, `slices` of them for each slot.]],
    base = "gemm",
    declarations = {
      s.constant "TS_SLOT_SHIFT" { 24, doc = "A sorted entry is token | slot << TS_SLOT_SHIFT." },
      s.constant "TS_MOST_UNSORTED" { 256, doc = "Pairs of a token and a slot." },
      routing,
    },
    s.c "ts_routing" "routing",
    s.c "unsigned" "reads_pairs" { doc = "whether x has a row for each token and slot, as once it is permuted" },
    s.c "ts_kernel_matrix" "w2 w2_scale" { doc = "fused; its bias is d[1]" },
    s.c "unsigned" "x_type term_type" { doc = "TS_OUT_...; the latter of what is combined" },
    s.c "unsigned" "weighted" { doc = "whether this product, or a fused first one, takes the weight" },
    s.c "unsigned" "sorts_output" { doc = "whether the intermediate's rows stay in sorted order" },
    s.passed "limit" { doc = "infinite for none" },
    s.c "ts_quantising" "quantising",
    s.c "ts_permuting" "permuting",
  },

  row = {
    doc = [[
A whole layer: sorting, quantising, both products and their sum. The instance's own `threads`,
`dynamic_lds` and `blocks_per_cu` are the first product's. "any" means a run-time argument.]],
    s.row_text "dtype x_type out",
    s.row_text "weights" { doc = '"dtype" or a format' },
    s.row_text "scale" { doc = '"none", "block", or "row", which takes tensor scales too' },
    s.row_text "act",
    s.row_text "form" { doc = '"fused", or "staged", as every general instance is' },
    s.row_text "reduce" { doc = '"any" unless fused' },
    s.row_number "gated",
    s.row_number "takes_bias" { doc = "it takes problems without one too" },
    s.row_number "down_threads down_dynamic_lds down_blocks_per_cu",
    s.c "ts_gemm_row" "gate_up down" {
      row_of = "gemm", doc = "Both have one `tile_m`. Fused, the down product's `tile_k` is the first one's `tile_n`.",
    },
  },
  traits = { "dtype", "x_type", "out", "weights", "scale", "act" },
}
