local s = require "schema.words"

return s.operator "quantise" {
  doc = [[
Quantises a matrix on the device, to the same bits as ts_quantise and ts_quantise_mx on the host.
The values and scales are a product's A and a_scale. NaN or infinity makes its group's scale NaN.]],
  entry = "ts_quantise_on_device", -- ts_quantise is the host's
  starts_early = true,

  s.size "rows" { doc = "any count from 0" },
  s.size "columns" { in_config = true, doc = "the values of a row; for an MX type, a multiple of 32" },
  s.type "x_type" { "bf16", "f16", "f32", doc = "of x" },
  s.type "dtype" { doc = "of y; `fp8` is the target's own e4m3", table.unpack(s.quantised_types) },
  s.input "x" { "rows", "columns", doc = "[rows, columns]" },
  s.output "y" { "rows", "columns", type = "dtype", doc = "[rows, columns]; an element of mxfp4 is two values" },
  s.quantised "y" { computes_tensor = true },

  reference = { "y = x" },

  config_keys = { { name = "runs", type = "integer", min = 1, max = 8 } },
}
