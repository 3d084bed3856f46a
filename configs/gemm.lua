-- The stock GEMM instances. docs/operators/gemm.md explains the keys.

local odd_tiles = include "odd_tiles.lua"

local half = each { "bf16", "f16" }
local cdna = each { "gfx90a", "gfx942", "gfx950" }
local fused = each { "bias", "bias+relu", "bias+gelu", "bias+gelu_tanh+add", "bias+add", "bilinear" }
local layouts = each { "nt", "nn", "tn", "tt" }
local transposed = each { "nn", "tn", "tt" }

-- CDNA, 16-bit. Without --for, plain products get every tile, and epilogues and layouts the workhorses.

gemm {
  arch = cdna, dtype = half, open = true,
  each {
    { tile = each { { 128, 128, 64 }, { 128, 64, 64 }, { 64, 128, 64 }, { 64, 64, 64 } } },
    { tile = each { { 32, 128, 64 }, { 32, 64, 128 }, { 16, 128, 128 }, { 16, 64, 128 } } },
    { tile = each { { 256, 128, 64 }, { 128, 256, 64 }, { 224, 256, 64 } } },
    { tile = { 128, 128, 64 }, sequencer = each { "front", "none" } },
    { tile = { 128, 128, 64 }, stages = 1 },
    { tile = { 128, 128, 64 }, schedule = "interwave" },
    { tile = { 128, 128, 64 }, lds_buffers = 2 },
    { tile = { 128, 128, 64 }, lds = "pad" },
    { tile = { 128, 128, 64 }, loads = "direct", stages = each { 1, 2 } },
    { tile = { 256, 256, 32 }, pipeline = "pingpong" },
    { tile = { 128, 256, 32 }, pipeline = "pingpong", stages = 1 },
  },
}

gemm {
  arch = each { "gfx90a", "gfx942" },
  dtype = half,
  tile = { 128, 128, 64 },
  atom = { 32, 32, 8 },
  sequencer = each { "spread", "front" },
}

gemm {
  arch = each { "gfx942", "gfx950" }, dtype = half, order = "xcd", open = true,
  each {
    { tile = each { { 128, 128, 64 }, { 224, 256, 64 } } },
    { tile = each { { 128, 128, 64 }, { 256, 128, 64 } }, stream_k = true },
    { tile = { 256, 256, 32 }, pipeline = "pingpong", group_rows = 4 },
  },
}

gemm {
  arch = "gfx950", dtype = half, order = "xcd", open = true,
  each {
    { tile = { 256, 256, 64 }, pipeline = "pingpong", loads = "direct" },
    { tile = { 256, 256, 32 }, pipeline = "pingpong", loads = "direct", stages = 3 },
    { tile = { 256, 256, 64 }, loads = "direct" },
    { tile = { 128, 128, 64 }, atom = { 32, 32, 16 }, loads = "direct", stages = 3 },
  },
}

gemm {
  arch = cdna,
  dtype = half,
  tile = each { { 128, 128, 64 }, { 32, 128, 64 } },
  each { { epilogue = fused }, { out = "f32" }, { vector = each { { 8, 8, 1 }, { 2, 2, 2 } } } },
}

gemm { arch = cdna, dtype = half, tile = each { { 128, 128, 64 }, { 64, 64, 64 } }, layout = transposed }

-- CDNA, other types.

gemm {
  arch = cdna, dtype = "f32", open = true,
  each {
    { tile = each { { 128, 128, 32 }, { 64, 64, 32 } }, layout = layouts },
    { tile = { 128, 128, 16 }, atom = { 32, 32, 2 }, epilogue = each { "none", "bias+gelu" } },
  },
}

gemm {
  arch = cdna, dtype = "i8", out = each { "bf16", "i32" }, open = true,
  each {
    { tile = each { { 128, 128, 128 }, { 32, 128, 128 } }, epilogue = each { "none", "bias" } },
    { tile = { 128, 128, 128 }, layout = "nn" },
    { tile = { 256, 256, 64 }, pipeline = "pingpong" },
  },
}

gemm {
  dtype = "i8", tile = { 128, 128, 128 },
  each {
    { arch = "gfx90a", atom = { 32, 32, 8 } },
    { arch = "gfx942", atom = { 32, 32, 16 } },
    { arch = "gfx950", atom = { 32, 32, 32 } },
  },
}

-- Hopper.

local wide = { tile = { 128, 256, 64 }, cluster = { 2, 1 }, group_rows = 16 }

gemm {
  arch = "sm_90", dtype = half, pipeline = "producer", open = true,
  each {
    wide,
    { tile = each { { 128, 256, 64 }, { 128, 224, 64 }, { 128, 192, 64 }, { 128, 160, 64 } } },
    { tile = each { { 128, 128, 64 }, { 128, 96, 64 }, { 128, 64, 64 } } },
    { tile = { 128, each { 224, 192, 176 }, 64 }, cluster = { 2, 1 }, group_rows = 16 },
    { tile = { 256, 128, 64 }, cluster = { 1, 2 } },
    { tile = each { { 64, 256, 64 }, { 64, 128, 64 }, { 64, 64, 64 }, { 64, 32, 64 } } },
  },
}

gemm { arch = "sm_90", dtype = half, pipeline = "producer", open = true, odd_tiles }

gemm {
  arch = "sm_90",
  dtype = half,
  pipeline = "producer",
  each { wide, { tile = { 64, 128, 64 } } },
  each { { epilogue = fused }, { layout = transposed }, { out = "f32" }, { vector = { 8, 8, 1 } } },
}

gemm {
  arch = "sm_90", dtype = half, pipeline = "producer",
  each {
    { tile = each { { 128, 256, 64 }, { 128, 128, 64 } }, epilogue = each { "bias", "bias+gelu_tanh+add" } },
    { tile = { 64, each { 64, 32 }, 64 }, epilogue = "bias" },
  },
}

gemm {
  arch = "sm_90",
  dtype = "i8",
  pipeline = "producer",
  out = each { "bf16", "i32" },
  each { { tile = { 128, 256, 128 }, cluster = { 2, 1 } }, { tile = { 64, 128, 128 } } },
}

-- What TMA or wgmma cannot take: element operations, f32, transposed bytes, and narrow rows in place.

gemm {
  arch = "sm_90", pipeline = "lockstep", open = true,
  each {
    { dtype = half, tile = { 128, 128, 32 }, waves = { 2, 4 }, lds_buffers = 2, vector = { 2, 2, 2 } },
    { tile = { 16, 64, 64 }, lds_buffers = 2, vector = { 2, 2, 8 } },
    { tile = { 64, 64, 64 }, waves = { 4, 2 }, lds_buffers = 2, vector = { 2, 2, 8 } },
    { dtype = "f32", tile = { 128, 64, 16 }, waves = { 4, 2 }, lds_buffers = 2, layout = layouts },
    { dtype = "f32", tile = { 128, each { 128, 256 }, 8 }, atom = { 16, 32, 1 }, waves = { 2, 4 }, lds_buffers = 2 },
    { dtype = "fp8", tile = { 64, 128, 64 }, waves = { 2, 4 }, lds_buffers = 2, layout = "nn" },
  },
}

gemm { arch = "sm_90", pipeline = "lockstep", dtype = "i8", tile = { 128, 128, 128 }, waves = { 2, 4 }, layout = "nn" }
