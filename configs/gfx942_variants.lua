-- More ways to run each operator on gfx942, for `tilesmith tune` to choose among.

local half = each { "bf16", "f16" }
local eight_bits = each { "fp8", "i8" }
local scales = each { "tensor", "row", "block" }
local rules = each { "spread", "front", "none" }
local pinned = each { "spread", "front" }
local gates = each { "none", "silu", "gelu" }
local common_epilogues = each { "none", "bias", "bias+gelu" }
local epilogues = each {
  "none", "relu", "silu", "add", "bilinear",
  "bias", "bias+relu", "bias+silu", "bias+gelu", "bias+gelu_tanh", "bias+add",
}

gemm {
  arch = "gfx942",
  dtype = half,
  each {
    {
      tile = { each { 32, 64, 96, 128, 160, 192 }, each { 64, 96, 128, 192 }, 64 },
      sequencer = rules,
      epilogue = epilogues,
    },
    {
      tile = { each { 64, 128 }, each { 64, 128 }, each { 32, 64 } },
      layout = each { "nn", "tn", "tt" },
      sequencer = pinned,
      epilogue = common_epilogues,
    },
    {
      tile = { each { 64, 128 }, each { 64, 128, 192 }, 64 },
      atom = { 32, 32, 8 },
      sequencer = pinned,
      epilogue = common_epilogues,
    },
    {
      tile = { each { 128, 256 }, each { 128, 256 }, 32 },
      pipeline = "pingpong",
      stages = each { 1, 2 },
      epilogue = epilogues,
    },
    { tile = { each { 32, 64, 128 }, each { 64, 128 }, 64 }, stagger = 2 },
  },
}

gemm {
  arch = "gfx942",
  dtype = eight_bits,
  scale = scales,
  tile = { each { 32, 64, 96 }, each { 64, 128 }, 128 },
  sequencer = pinned,
  epilogue = each { "none", "silu", "bias", "bias+gelu" },
}

flatmm {
  arch = "gfx942",
  each {
    { dtype = half, tile = { each { 16, 32, 48, 64 }, each { 64, 128 }, 128 }, sequencer = rules, gated = gates },
    { dtype = half, tile = { each { 16, 32, 64 }, each { 64, 128 }, 64 }, epilogue = common_epilogues },
    {
      dtype = half,
      tile = { each { 16, 32, 64 }, each { 64, 128 }, 128 },
      stagger = 2,
      gated = each { "none", "silu" },
    },
    { dtype = eight_bits, scale = "block", tile = { each { 16, 32 }, 128, 128 }, stagger = 2 },
    { dtype = half, weights = each { "int4", "mxfp4" }, tile = { each { 16, 32 }, 64, 128 }, gated = gates },
    { dtype = eight_bits, scale = scales, tile = { each { 16, 32 }, each { 64, 128 }, 128 }, gated = gates },
  },
}

moe {
  arch = "gfx942",
  sequencer = pinned,
  act = each { "silu", "relu", "gelu", "gelu_tanh", "swiglu_clamp" },
  each {
    { dtype = half, order = "expert", tile = { each { 16, 32, 64 }, each { 64, 128 }, 64 } },
    { dtype = half, form = "fused", tile = { each { 16, 32 }, 128, 128 } },
    { dtype = "fp8", scale = each { "row", "block" }, order = "expert", loads = "registers", tile = { 32, 64, 128 } },
  },
}

moe { arch = "gfx942", dtype = half, order = "expert", tile = { each { 16, 32, 64 }, 64, 128 }, stagger = 2 }
