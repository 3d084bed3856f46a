-- The stock gemm, flatmm and moe instances for Radeon. A wave has 256 registers, and RDNA3's
-- fragments take twice those of RDNA4, so tiles are smaller than CDNA's.

local rdna3 = each { "gfx1100", "gfx1101", "gfx1102", "gfx1151" }
local rdna4 = each { "gfx1200", "gfx1201" }
local radeon = each { { arch = rdna3 }, { arch = rdna4 } }
local eight_bits = each { { arch = rdna3, dtype = "i8" }, { arch = rdna4, dtype = each { "i8", "fp8" } } }
local half = each { "bf16", "f16" }
local four_bits = each { "int4", "mxfp4" }
local scales = each { "tensor", "row", "block" }

-- gemm. Waves of 64x64 read the least from LDS; smaller ones leave registers for more.

gemm { arch = rdna4, dtype = half, tile = { 128, 128, 32 }, waves = { 2, 2 }, open = true }

gemm {
  radeon, dtype = half, open = true,
  each {
    { tile = each { { 128, 256, 32 }, { 64, 128, 64 }, { 64, 64, 64 }, { 16, 64, 128 } } },
    { tile = each { { 128, 128, 32 }, { 32, 64, 64 } }, epilogue = each { "none", "bias", "bias+gelu" } },
    { tile = { 128, 128, 32 }, layout = each { "nn", "tn", "tt" } },
    { tile = { 128, 128, 32 }, each { { out = "f32" }, { vector = { 2, 2, 1 } } } },
  },
}

gemm {
  eight_bits, open = true,
  each {
    { scale = each { "tensor", "row" }, tile = { 128, 128, 64 }, waves = { 2, 2 } },
    { scale = "block", tile = { 64, 128, 128 } },
    { scale = scales, tile = { 32, 64, 128 } },
  },
}

gemm { radeon, dtype = "i8", out = "i32", tile = each { { 128, 128, 64 }, { 32, 64, 128 } } }
gemm { arch = rdna4, dtype = "e5m2", scale = "tensor", tile = { 128, 128, 64 } }

-- flatmm.

-- Narrow tiles for a few rows give every CU work.
flatmm {
  radeon, open = true, nontemporal = true, k_waves = 4,
  each { { tile = { 16, 32, 256 } }, { tile = { 16, 32, 512 }, weights = each { "int4", "mxfp4" } } },
}

flatmm {
  radeon, dtype = half, open = true,
  each {
    { tile = each { { 16, 64, 64 }, { 32, 128, 32 }, { 64, 128, 32 }, { 128, 128, 32 } } },
    { tile = each { { 16, 64, 64 }, { 64, 64, 32 } }, gated = "silu" },
    { weights = four_bits, tile = each { { 16, 64, 128 }, { 64, 128, 64 }, { 128, 128, 64 } } },
    { weights = four_bits, tile = { 16, 64, 128 }, gated = "silu" },
    { weights = "int4", tile = { 64, 64, 64 }, gated = "silu" },
    { epilogue = "bias", tile = each { { 16, 64, 64 }, { 64, 128, 32 } } },
    { epilogue = "bias", weights = "int4", tile = each { { 16, 64, 128 }, { 64, 128, 64 } } },
  },
}

flatmm { radeon, gated = "gelu_tanh", tile = each { { 16, 64, 64 }, { 64, 64, 32 } } }

flatmm {
  eight_bits, open = true,
  each {
    { scale = scales, tile = each { { 16, 64, 128 }, { 64, 128, 64 } } },
    { scale = each { "row", "block" }, tile = { 16, 64, 128 }, gated = "silu" },
  },
}

-- moe.

moe {
  radeon, order = "expert", open = true,
  each {
    { dtype = half, tile = each { { 16, 64, 64 }, { 32, 64, 64 }, { 64, 64, 64 } } },
    { dtype = half, weights = "int4", tile = each { { 16, 64, 128 }, { 64, 64, 64 } } },
    { dtype = half, weights = "mxfp4", act = "swiglu_clamp", tile = each { { 16, 64, 128 }, { 64, 64, 64 } } },
  },
}

moe {
  eight_bits, order = "expert", open = true,
  each {
    { scale = "row", tile = each { { 16, 64, 128 }, { 64, 64, 64 } } },
    { scale = "block", tile = { each { 16, 32 }, 64, 128 } },
  },
}

moe {
  form = "fused", each { { arch = rdna3, tile = { 16, 64, 64 } }, { arch = rdna4, tile = { 16, 128, 64 } } },
  open = true,
  each {
    { dtype = half, reduce = each { "ordered", "atomic" } },
    { dtype = "f16", reduce = "atomic", gated = false, act = "gelu_tanh" },
  },
}

moe { radeon, form = "fused", dtype = "i8", tile = { 16, 128, 128 }, open = true }
