local s = require "schema.words"

return s.operator "norm" {
  doc = [[
RMS or layer normalisation of each row:

  h = x + residual, rounded to `dtype` and written back to `residual`; without one, h = x
  h = h - mean(h)                                                      for TS_NORM_KIND_LAYER
  y = h / sqrt(mean(h * h) + epsilon) * (weight + weight_offset) + bias

An 8-bit or MX y is first rounded to `dtype`, and then quantised.]],
  released_through = "y",
  starts_early = true,

  s.size "rows" { doc = "any count from 0" },
  s.size "columns" { in_config = true, doc = "the length of a row" },
  s.type "dtype" { "bf16", "f16", "f32", doc = "of x, the residual, the weight and the bias" },
  s.type "out" {
    like = "dtype", doc = "of y; `dtype` by default", "bf16", "f16", "f32", table.unpack(s.quantised_types),
  },
  s.choice "kind" { "rms", "layer", doc = "`layer` subtracts each row's mean first" },
  s.real "epsilon" { default = 1e-6, factor = true, doc = "added to the mean square" },
  s.real "weight_offset" { doc = "added to each weight in f32; Gemma's is 1" },
  s.input "x" { "rows", "columns", doc = "[rows, columns]" },
  s.input "weight" { "columns", doc = "[columns]" },
  s.update "residual" { "rows", "columns", optional = true, doc = "added to x, and replaced by that sum" },
  s.input "bias" { "columns", optional = true, doc = "added to each row of the result" },
  s.output "y" { "rows", "columns", type = "out", in_place = "x", doc = "[rows, columns]; it may be x itself" },
  s.quantised "y" { from = "dtype" },

  reference = {
    "residual = x + residual",
    "h = residual",
    "kind=layer: centre = mean(h)",
    "kind=layer: h = h - centre",
    "square = mean(h * h)",
    "y = h * rsqrt(square + epsilon) * (weight + weight_offset) + bias",
  },

  config_keys = { { name = "runs", type = "integer", min = 1, max = 8 } },
  plan = require "norm.plan",
}
