-- The stock flatmm instances. docs/operators/flatmm.md explains the keys.

local odd_tiles = include "odd_tiles.lua"
local sequencers = include "sequencers.lua"

local half = each { "bf16", "f16" }
local cdna = each { "gfx90a", "gfx942", "gfx950" }
local gates = each { "none", "silu" }
local four_bits = each { "int4", "mxfp4" }
local scales = each { "tensor", "row", "block" }

-- CDNA.

flatmm {
  arch = cdna, dtype = half, open = true,
  each {
    { tile = each { { 32, 512, 128 }, { 32, 256, 128 }, { 16, 64, 128 }, { 32, 128, 128 } }, gated = gates },
    { tile = each { { 16, 256, 128 }, { 48, 128, 128 }, { 64, 256, 64 }, { 96, 128, 64 }, { 128, 128, 64 } } },
    { tile = { 128, 128, 64 }, loads = "registers", lds_buffers = 2 },
    { tile = { 32, 256, 128 }, sequencer = each { "front", "none" } },
    { tile = { 32, 128, 128 }, each { { epilogue = "bias" }, { gated = "gelu_tanh" } } },
    { tile = each { { 16, 128, 128 }, { 64, 128, 128 } }, weights = four_bits, stages = 3, weight_stages = 3 },
    { tile = { 32, 128, 128 }, weights = four_bits, gated = "silu" },
  },
}

flatmm {
  arch = each { "gfx90a", "gfx942" }, dtype = half, atom = { 32, 32, 8 },
  each {
    { tile = { 32, 512, 128 }, sequencer = sequencers.first_gemm(512) },
    { tile = { 32, 256, 128 }, sequencer = sequencers.first_gemm(256) },
  },
}

flatmm {
  each { { arch = each { "gfx942", "gfx950" }, dtype = each { "fp8", "i8" } }, { arch = "gfx90a", dtype = "i8" } },
  scale = scales, open = true,
  each {
    { tile = each { { 32, 256, 128 }, { 64, 128, 128 } } },
    { tile = { 32, 128, 128 }, gated = "silu" },
  },
}

-- Hopper. Only the copy engine keeps enough bytes in flight to reach the memory's full rate.

flatmm {
  arch = "sm_90", pipeline = "producer", open = true,
  each {
    {
      dtype = half,
      tile = { each { 16, 32, 64, 128 }, each { 64, 128, 224 }, 64 },
    },
    { dtype = half, tile = { each { 16, 32, 64 }, each { 64, 128 }, 64 }, stagger = 2 },
    { dtype = half, tile = { each { 32, 64 }, 64, 64 }, each { { gated = "silu" }, { epilogue = "bias" } } },
    { dtype = half, each { { tile = { 128, 256, 64 } }, { tile = { 128, 128, 64 }, gated = "silu" } } },
    { dtype = half, tile = { 128, 256, 64 }, cluster = { 2, 1 }, group_rows = 16 },
    { tile = { 64, 64, 64 }, gated = "gelu_tanh" },
    { dtype = half, weights = "int4", tile = { each { 16, 32, 64 }, each { 64, 128 }, 256 } },
    { dtype = half, weights = "int4", tile = { each { 16, 32 }, 64, 512 }, k_waves = 4 },
    { dtype = half, weights = "int4", tile = { each { 16, 32 }, 256, 128 }, waves = { 1, 4 } },
    {
      dtype = half,
      weights = "int4",
      each {
        { tile = each { { 16, 128, 256 }, { 32, 64, 256 }, { 64, 64, 256 } }, cluster_k = true },
        { tile = { 16, 64, 512 }, k_waves = 4, cluster_k = true },
        { tile = { 64, 128, 256 }, stream_k = true },
        { tile = { 128, 128, 128 }, heights = { 80, 16 }, stream_k = true, cluster_k = true },
        { tile = { 192, 128, 128 }, heights = { 144, 16 } },
        { tile = { 224, 128, 128 }, heights = { 208, 16 }, stream_k = true },
        { tile = { 256, 128, 128 }, heights = { 240, 16 }, stream_k = true, cluster = { 1, 2 }, stages = 3 },
      },
    },
    { dtype = half, weights = "mxfp4", tile = { 16, 64, 256 }, k_waves = 2 },
    { weights = "mxfp4", tile = { each { 16, 32 }, 256, 128 }, waves = { 1, 4 } },
    { dtype = half, weights = "int4", tile = { 32, 128, 128 }, group = 32 },
    { dtype = half, weights = "mxfp4", tile = { each { 16, 64 }, each { 64, 128 }, 256 } },
    { dtype = half, weights = four_bits, tile = { 128, 128, 128 } },
    { dtype = half, weights = four_bits, tile = { 32, 64, 128 }, gated = "silu" },
    { dtype = "fp8", scale = scales, tile = { each { 32, 64 }, each { 64, 128 }, 128 } },
    { dtype = "fp8", scale = scales, tile = { 128, each { 128, 256 }, 128 } },
    { dtype = "fp8", scale = "block", tile = { each { 64, 128 }, 64, 128 }, cluster_k = true },
    { dtype = "fp8", scale = scales, tile = { 64, 64, 128 }, gated = "silu" },
    { dtype = "i8", scale = scales, tile = { 64, 64, 128 } },
  },
}

flatmm { arch = "sm_90", dtype = half, pipeline = "producer", open = true, odd_tiles }

-- These also take a K that ends inside 16 bytes.

flatmm {
  arch = "sm_90", pipeline = "lockstep", open = true,
  each {
    { dtype = half, tile = { 32, 64, 128 }, gated = gates },
    { dtype = half, tile = { 16, 128, 128 }, weights = four_bits },
    { tile = { 64, 128, 32 }, waves = { 1, 8 } },
    { dtype = "fp8", scale = "row", each { { tile = { 32, 64, 64 } }, { tile = { 48, 128, 64 }, waves = { 1, 8 } } } },
  },
}
