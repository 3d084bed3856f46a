local product = require "gemm.product"
local s = require "schema.words"

return s.operator "flatmm" {
  doc = [[
A product with weights that were packed beforehand, and that take no element operation:
E = epilogue(a_op(A) * B^T, D0, ...), or if gated epilogue(act(gate) * up, D0, ...).]],
  uses = { "gemm" },
  config = product.config "flatmm",

  declarations = { product.d_inputs "flatmm" },

  arguments = {
    product.sizes,
    s.type "dtype" { doc = "of A: an MX, 8- or 16-bit type" },
    product.out,
    s.choice "weights" { enum = s.weights },
    product.reduce,
    s.integer "group" { doc = "as the weights were packed" },
    s.c "ts_weight_order" "order" { doc = "likewise; it has no default" },
    s.text "gated" { doc = "NULL, or an activation: B has 2N rows, the gate's first" },
    s.c "ts_input" "a" { doc = "[M,K]" },
    s.c "ts_input" "b" { doc = "packed, with ts_packing's `ld`; the batch stride counts `dtype`s. In the MX orders, "
        .. "`b_scale` may say where their scales lie, if not behind them" },
    product.results,
    product.options,
    s.real "limit" {
      infinite = true,
      doc = [[For a gate that has one: swiglu_clamp and silu_clamp first cut gate to at most this, and up to
        within plus and minus it. 0 is their own, 7 and 10. A config's activation that names it needs one.]],
    },
    product.quantising,
    product.int4_options,
    product.invariant(),
  },
  released_through = "b_scale",

  keys = product.keys(true),
  kernel = "gemm",
  row = "gemm",
  traits = { "dtype", "out", "weights", "gated", "epilogue", "a_op", "scale" },
}
