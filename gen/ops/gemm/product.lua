-- What the descriptions of gemm and flatmm share.
local activations = require "activations"
local s = require "schema.words"
local types = require "hardware.types"

local product = {}

product.sizes = { s.size "m n k", s.size "batch" { default = 1 } }
product.weights_doc = "all go with `bf16` and `f16`, and `mxfp4` with `mxfp8` too. `fp8` is OCP's e4m3"
-- As ts_order numbers them.
product.orders = { "auto", "shuffle16x16", "nibbles16x32", "mx16x32", "mx16x32_paired" }
product.order_doc = "how the weights were packed; by default as the architecture reads them fastest"
product.int4_options = { s.flag "zeros act_order" { doc = "as the weights were packed" } }
product.out = s.type "out" { doc = "of E; by default `dtype`, or for 8-bit and MX inputs `x_type` or bf16" }
product.reduce = s.choice "reduce" { enum = s.reductions }

product.results = {
  s.c "ts_input" "d" {
    count = "TS_MAX_D",
    doc = [[Each of the steps bias, add, mul and bilinear takes the next one, in E's type.
      A full D may be E itself. The `data` of the others is NULL.]],
  },
  s.c "ts_output" "e",
  s.text "epilogue" { doc = 'NULL, steps such as "bias+gelu", or a name from the config' },
  s.text "a_op" { doc = "NULL, or an element operation from the config" },
}

product.options = {
  s.real "alpha beta" {
    default = 1,
    doc = [[Finite. Where the epilogue does not name them, as `bilinear` does, alpha multiplies the
      product and is not 0, and beta multiplies the D of each `add`.]],
  },
  s.size "split_k" { doc = "0 lets selection choose" },
  s.call_members,
  s.choice "scale" { enum = s.scales },
  s.c "ts_scales" "a_scale b_scale" { doc = "gated: B has the gate's rows or blocks of rows, then up's" },
}

function product.scale_type()
  return s.type "scale_type" {
    doc = "of block scales: f32 by default, or e8m0. Those that the call computes are then powers of two",
  }
end

product.quantising = {
  s.type "x_type" {
    doc = [[bf16 or f16, with an 8-bit or MX `dtype`: A arrives in this type, and the call quantises it as
      `scale` says. It computes A's scales too, unless `a_scale` has them; tensor scales must be given.]],
  },
  product.scale_type(),
}

function product.invariant()
  return s.flag "invariant" { doc = "a row's bits do not depend on the other rows or their number; K is not split" }
end
product.invariant_key = s.key "invariant" { switch = true, doc = "whether a row's bits must not depend on the batch" }

---@param name string
function product.d_inputs(name)
  return s.func("ts_" .. name .. "_d_inputs") {
    "ts_context *context", ("const ts_%s_args *args"):format(name), "int *count",
    "ts_type types[TS_MAX_D]", "ts_d_shape shapes[TS_MAX_D]",
    doc = "The D tensors that `args->epilogue` takes, for callers that check their own against it.",
  }
end

---Both operators list every key, so that one reader serves them, and each refuses the other's.
---@param packed boolean
function product.keys(packed)
  local function own(group, reason) return group { absent = reason or nil } end
  local plain = not packed and "it is for flatmm, whose weights are packed"
  return {
    s.key "m n k" { required = true, doc = "any size from 0" },
    s.key "batch" { doc = "any count from 0" },
    s.key "dtype" {
      always = true, served = packed and types.inputs_within(16) or types.plain_inputs,
      doc = "of the inputs; `fp8` is each architecture's own e4m3" .. (packed and ". MX types need gfx950" or ""),
      table.unpack(types.inputs),
    },
    s.key "x_type" { "bf16", "f16", doc = "A arrives in this type, and the call quantises it to `dtype`" },
    s.key "out" {
      doc = [[of E: by default `dtype`, or `f32`. After 8 bits or MX by default `x_type` or `bf16`, and `i32` only
        after unscaled `i8`]],
      table.unpack(types.outputs),
    },
    own(s.key "layout" { takes = "choice", "nt", "nn", "tn", "tt", doc = "whether A and B are transposed" },
      packed and "A is [M,K], and the weights are packed"),
    own(s.key "weights" { doc = product.weights_doc, table.unpack(s.weights) }, plain),
    own(s.key "weight_order" { doc = product.order_doc, table.unpack(product.orders) }, plain),
    own(s.key "zeros" { switch = true, doc = "`int4` has a zero point for each group" }, plain),
    own(s.key "act_order" { switch = true, doc = "`int4`'s groups follow a permutation of K" }, plain),
    own(s.key "group" {
      zero = "default",
      doc = "of int4's scales: 128 by default, 32 times any power of two, or at least `k`. Other formats fix it",
    }, plain),
    own(s.key "gated" {
      takes = "name",
      doc = ([[`%s`, or an activation that the config defined: B is [2N, K], gate rows first, and
        E = epilogue(act(gate) * up). Not with `reduce=atomic` or `out=i32`]])
        :format(table.concat(activations.names, "`, `")),
    }, plain),
    own(s.key "limit" {
      takes = "real", positive = true, doc = "for an activation that has one; by default its own",
    }, plain),
    s.key "lda ldb ldd lde" {
      unset = true,
      doc = "row strides in elements; a row's length by default. `ldd` is for every full D"
        .. (packed and [[. 16 rows of weights take 16 `ldb` elements: K padded to 32, or more. Only `dtype`'s own
          have one]] or ""),
    },
    s.key "stride_a stride_b stride_d stride_e" {
      unset = true,
      doc = [[batch strides in elements; a whole matrix by default. 0 shares an input. A per-row or
        per-column D is shared unless `stride_d` is given]]
        .. (packed and ". `stride_b` counts elements of `dtype`: the packed size, more, or 0" or ""),
    },
    s.key "offset" { doc = "how many elements past an aligned address every operand begins; up to 2^20" },
    s.key "scale" { doc = "for 8-bit inputs or weights. An input with batch stride 0 shares its scales too" },
    s.key "scale_type" { "f32", "e8m0", doc = "of block scales" },
    s.key "one_scale" {
      "none", "a", "b",
      doc = "with `scale=row`: that input has one scale, with a stride of 0. With `x_type`, A's is static",
    },
    s.key "scale_order" {
      "k", "rows", doc = "which axis of the block scales is contiguous; cuBLASLt has A's by `rows`",
    },
    s.key "scale_gap" { doc = "floats that lie unused after each row scale, or each contiguous run of block scales" },
    s.key "split_k" { zero = "auto", doc = "the most slices to cut K into" },
    s.key "reduce" { doc = "`ordered` gives the same bits on every run; `atomic` may add the slices in any order" },
    product.invariant_key,
    s.key "a_op" { doc = "an element operation on A that the config defined" },
    own(s.key "b_op" { takes = "name", doc = "likewise on B" },
      packed and "weights never pass through an element operation; apply it before packing them"),
    s.key "epilogue" { doc = "up to 8 steps joined by `+`: built-in ones, or names that the config defined" },
    s.key "alpha beta" { doc = "as in BLAS" },
    s.key "in_place" { switch = true, doc = "the first full D is the same memory as E, with E's strides" },
    s.key "values" {
      "random", "codes",
      doc = "for checks: `codes` adds runs that show each code of fp8 or of narrow weights. Not with a batch",
    },
  }
end

---@param name string
---@return fun(): Operator
function product.config(name)
  return function()
    local plan = require "gemm.plan"
    return { name = name, keys = require("gemm.keys")[name], plan = plan.planner(name), general = plan.general }
  end
end

return product
