-- The stock layers of experts. docs/operators/moe.md explains the keys.

local sequencers = include "sequencers.lua"

local half = each { "bf16", "f16" }
local cdna = each { "gfx90a", "gfx942", "gfx950" }
local eight_bits = each {
  { arch = each { "gfx942", "gfx950" }, dtype = each { "fp8", "i8" } },
  { arch = "gfx90a", dtype = "i8" },
}

-- CDNA, fused.

moe {
  arch = cdna, form = "fused", open = true,
  each {
    { dtype = each { "bf16", "f16", "i8" }, tile = { 32, each { 512, 256 }, 128 }, gated = each { true, false } },
    { dtype = half, tile = { 32, 256, 128 }, reduce = "atomic", interleave = each { true, false } },
    { dtype = "i8", tile = { 32, 256, 128 }, reduce = "atomic" },
    { dtype = half, tile = { 32, 256, 128 }, reduce = "atomic", gated = false, act = "gelu_tanh" },
    { tile = { 32, 256, 128 }, act = "swiglu_clamp", bias = true },
  },
}

for _, columns in ipairs { 512, 256 } do
  moe {
    arch = each { "gfx90a", "gfx942" },
    form = "fused",
    gated = false,
    tile = { 32, columns, 128 },
    atom = { 32, 32, 8 },
    sequencer = sequencers.first_gemm(columns),
    down_sequencer = sequencers.second_gemm(columns),
  }
end

-- CDNA, staged.

moe {
  arch = cdna, order = "expert", open = true,
  each {
    { dtype = half, tile = each { { 16, 64, 128 }, { 32, 128, 128 }, { 64, 128, 64 }, { 128, 64, 64 } } },
    { tile = { 32, 128, 128 }, each { { act = "gelu" }, { out = "f32" } } },
    { dtype = half, tile = { each { 16, 64 }, 64, 128 }, weights = "int4" },
    { tile = { each { 16, 64 }, 64, 128 }, weights = "mxfp4", act = "swiglu_clamp" },
  },
}

moe {
  eight_bits, order = "expert", loads = "registers", open = true,
  each {
    { scale = each { "row", "block" }, tile = { each { 16, 64 }, 128, 128 }, down_tile = { 128, 128 } },
    { scale = "block", tile = { 32, 64, 128 }, lds_buffers = 2, act = each { "silu", "gelu" } },
  },
}

-- Hopper.

moe {
  arch = "sm_90", pipeline = "producer", order = "expert", open = true,
  each {
    { dtype = half, tile = each { { 16, 32, 64 }, { 16, 64, 64 }, { 32, 64, 64 }, { 64, 128, 64 }, { 192, 64, 64 } } },
    { dtype = half, tile = { 16, 16, 64 }, down_tile = { 64, 64 }, stages = 16 },
    { dtype = half, tile = { 128, 128, 64 }, group_rows = 16 },
    {
      dtype = half, tile = { 160, 128, 64 }, swap_ab = true, heights = { 48, 16 }, group_rows = 16,
      each { { presort = "down" }, { presort = "both", cluster = { 2, 1 } } },
    },
    { tile = { 64, 128, 64 }, act = "gelu" },
    {
      dtype = "fp8",
      scale = each { "row", "block" },
      each {
        { tile = { each { 16, 32, 64 }, 128, 128 }, waves = { 1, 2 } },
        { tile = each { { 16, 64, 128 }, { 128, 128, 128 } } },
      },
    },
    {
      dtype = "fp8",
      scale = "block",
      each {
        { tile = { 16, 64, 128 }, swap_ab = true },
        { tile = { 32, 128, 128 }, swap_ab = true, heights = { 8, 8 } },
        {
          group_rows = 16,
          each {
            { tile = { 96, 128, 128 }, swap_ab = true, heights = { 48, 16 }, cluster = { 2, 1 }, presort = "down" },
            { tile = { 128, 128, 128 }, each { { presort = "down" }, { presort = "both", cluster = { 1, 2 } } } },
          },
        },
      },
    },
    { dtype = "i8", tile = { 64, 64, 128 } },
    { dtype = half, tile = { each { 16, 64 }, 64, 128 }, weights = "int4" },
    { tile = { each { 16, 64 }, 64, 128 }, weights = "mxfp4", act = "swiglu_clamp" },
  },
}

moe {
  arch = "sm_90", form = "fused", open = true,
  each {
    { dtype = half, tile = { 16, each { 64, 128 }, 64 }, reduce = each { "ordered", "atomic" } },
    { dtype = "i8", tile = { 16, 128, 128 } },
    { dtype = "f16", tile = { 16, 128, 64 }, reduce = "atomic", gated = false, act = "gelu_tanh" },
  },
}
