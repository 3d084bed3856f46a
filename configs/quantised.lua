-- The stock products of quantised checkpoints: zero points, nvfp4, 8-bit weights and the MX types.
-- Plain int4 and mxfp4 weights are among each operator's own entries, which are open to these too.

local half = each { "bf16", "f16" }
local cdna = each { "gfx90a", "gfx942", "gfx950" }
local radeon = each { "gfx1100", "gfx1101", "gfx1102", "gfx1151", "gfx1200", "gfx1201" }
local four_bits = each { { dtype = half, weights = "int4", zeros = true }, { weights = "nvfp4" } }
local eight_bits = each {
  { weights = "fp8", scale = each { "row", "block" } },
  { weights = "i8", scale = "row" },
  { weights = "mxfp8" },
}
local narrow = each { { four_bits }, { eight_bits } }

-- gfx950's scaled matrix instruction. A tile's K is 128 or 256 bytes of A.

local a4 = { arch = "gfx950", dtype = "mxfp4", open = true }
local a8 = { arch = "gfx950", dtype = "mxfp8", weights = each { "dtype", "mxfp4" }, open = true }

flatmm {
  a4,
  each {
    { tile = each { { 16, 64, 512 }, { 32, 64, 512 }, { 32, 128, 512 }, { 64, 128, 256 }, { 96, 256, 256 } } },
    { tile = each { { 128, 128, 256 }, { 128, 256, 256 } }, order = "xcd" },
    { tile = each { { 32, 64, 512 }, { 128, 128, 256 } }, gated = "silu" },
  },
}

flatmm {
  a8,
  each {
    { tile = each { { 16, 64, 256 }, { 32, 128, 256 }, { 64, 128, 256 } } },
    { tile = { 128, 256, 128 }, order = "xcd" },
    { tile = { 32, 64, 256 }, gated = "silu" },
  },
}

moe {
  order = "expert", act = each { "silu", "swiglu_clamp" },
  each {
    { a4, tile = each { { 16, 64, 256 }, { 32, 128, 256 }, { 64, 128, 256 }, { 128, 128, 256 } } },
    { a8, tile = each { { 16, 64, 256 }, { 32, 128, 256 }, { 64, 128, 128 }, { 128, 128, 128 } } },
  },
}

-- Weights that are expanded to 16 bits.

flatmm {
  arch = cdna, narrow,
  each {
    { tile = each { { 16, 128, 128 }, { 64, 128, 128 } }, stages = 3, weight_stages = 3 },
    { tile = { 32, 128, 128 }, gated = "silu" },
  },
}
moe { arch = cdna, narrow, order = "expert", tile = { each { 16, 64 }, 64, 128 } }

flatmm {
  arch = radeon, narrow,
  each { { tile = each { { 16, 64, 128 }, { 64, 128, 64 } } }, { tile = { 16, 64, 128 }, gated = "silu" } },
}
moe { arch = radeon, narrow, order = "expert", tile = each { { 16, 64, 128 }, { 64, 64, 64 } } }

flatmm {
  arch = "sm_90", pipeline = "producer", four_bits,
  each {
    { tile = { each { 16, 32, 64 }, each { 64, 128 }, 256 } },
    { tile = { each { 16, 32 }, 256, 128 }, waves = { 1, 4 } },
    { tile = { 32, 64, 128 }, gated = "silu" },
    { tile = { 128, 128, 128 }, heights = { 80, 16 }, stream_k = true, cluster_k = true },
    { tile = { 192, 128, 128 }, heights = { 144, 16 } },
  },
}

flatmm {
  arch = "sm_90", pipeline = "producer", dtype = half, weights = "int4", zeros = true,
  each {
    { tile = { each { 16, 32 }, 64, 512 }, k_waves = 4 },
    { tile = each { { 16, 128, 256 }, { 32, 64, 256 }, { 64, 64, 256 } }, cluster_k = true },
    { tile = { 16, 64, 512 }, k_waves = 4, cluster_k = true },
    { tile = { 64, 128, 256 }, stream_k = true },
    { tile = { 224, 128, 128 }, heights = { 208, 16 }, stream_k = true },
    { tile = { 256, 128, 128 }, heights = { 240, 16 }, stream_k = true, cluster = { 1, 2 }, stages = 3 },
    { tile = { 32, 128, 128 }, group = 32 },
  },
}
moe { arch = "sm_90", pipeline = "producer", four_bits, order = "expert", tile = { each { 16, 64 }, 64, 128 } }

-- wgmma cannot take these from registers in the order in which they lie.
flatmm {
  arch = "sm_90", pipeline = "lockstep", eight_bits,
  each {
    { tile = { 16, 64, 128 } }, { tile = { 64, 64, 64 }, waves = { 2, 4 } }, { tile = { 16, 64, 64 }, gated = "silu" },
  },
}
moe {
  arch = "sm_90", pipeline = "lockstep", eight_bits, order = "expert", open = true,
  tile = { each { 16, 32 }, 64, 64 },
}
