local s = require "schema.words"

return s.operator "softcap" {
  doc = "Bounds logits smoothly, as Gemma 2 does: y = cap * tanh((x + bias) / cap)",

  s.size "rows",
  s.size "columns",
  s.type "dtype" { "bf16", "f16", "f32" },
  s.real "cap" { default = 30, doc = "the bound" },
  s.input "x" { "rows", "columns" },
  s.input "bias" { "columns", optional = true },
  s.output "y" { "rows", "columns", in_place = "x" },

  reference = { "y = cap * tanh((x + bias) / cap)" },
}
