-- The stock GEMM instances with scales and 8-bit floats.

local with_fp8 = each { "gfx942", "gfx950" }
local scales = each { "tensor", "row", "block" }

gemm {
  each { { arch = with_fp8, dtype = each { "fp8", "i8" } }, { arch = "gfx90a", dtype = "i8" } }, open = true,
  each {
    { scale = scales, tile = each { { 64, 128, 128 }, { 32, 128, 128 } } },
    { scale = each { "tensor", "row" }, tile = { 128, 128, 128 } },
    { scale = "block", tile = { 128, 128, 128 }, waves = { 4, 2 } },
  },
}

gemm {
  arch = with_fp8, dtype = "fp8", open = true,
  each {
    { tile = { 128, 128, 128 }, scale = each { "none", "row" }, epilogue = each { "none", "bias" } },
    { tile = { 128, 256, 128 }, scale = each { "tensor", "row" }, order = "xcd" },
    { tile = { 128, 128, 128 }, scale = "block", pipeline = "pingpong" },
  },
}

gemm {
  tile = { 128, 128, 128 }, scale = "tensor",
  each {
    { arch = "gfx942", dtype = "e5m2fnuz" },
    { arch = "gfx942", dtype = "fp8", atom = { 32, 32, 16 } },
    { arch = "gfx950", dtype = "e5m2" },
    { arch = "gfx950", dtype = "fp8", atom = each { { 32, 32, 64 }, { 16, 16, 32 } }, loads = "direct" },
  },
}

gemm {
  arch = "sm_90", pipeline = "producer", open = true,
  each {
    {
      dtype = "fp8",
      scale = scales,
      tile = each { { 128, 256, 128 }, { 128, 128, 128 }, { 64, 128, 128 }, { 64, 64, 128 } },
    },
    { dtype = "fp8", scale = scales, tile = { 128, 256, 128 }, cluster = { 2, 1 }, group_rows = 16 },
    { dtype = "fp8", scale = each { "none", "row" }, epilogue = each { "none", "bias" }, tile = { 128, 256, 128 } },
    {
      dtype = "fp8",
      scale = "block",
      each {
        { tile = { 128, 128, 128 }, stages = 6 },
        { tile = { 64, each { 32, 64, 128 }, 128 }, cluster_k = true },
        { tile = { 32, 128, 128 }, swap_ab = true, heights = { 8, 8 } },
        { tile = { 96, 256, 128 }, swap_ab = true, heights = { 72, 8 } },
      },
    },
    { dtype = "i8", scale = each { "tensor", "row" }, tile = each { { 128, 256, 128 }, { 64, 128, 128 } } },
    { dtype = "i8", scale = "block", tile = { each { 128, 64 }, 128, 128 } },
    { dtype = "e5m2", scale = "tensor", tile = { 128, 256, 128 } },
  },
}
