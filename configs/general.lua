-- General instances for the types of products, so that full.lua serves them all.
-- Combinations that a target lacks are left out here, where they would only be rejected.

local half = each { "bf16", "f16" }
local ocp = each { "gfx950", "gfx1200", "gfx1201", "sm_90" }
local eight_bits = each {
  { dtype = "i8" },
  { arch = "gfx942", dtype = each { "e4m3fnuz", "e5m2fnuz" } },
  { arch = ocp, dtype = each { "e4m3", "e5m2" } },
}
-- The instance for row scales also takes tensor scales, and in a product none.
local scaled = { eight_bits, scale = each { "row", "block" } }
local narrow = each {
  { weights = each { "dtype", "int4", "mxfp4", "nvfp4", "mxfp8" } },
  { weights = "int4", zeros = true },
  { weights = each { "fp8", "i8" }, scale = each { "row", "block" } },
}
local mx = each { { dtype = each { "mxfp4", "mxfp8" } }, { dtype = "mxfp8", weights = "mxfp4" } }
local weights = each { { dtype = half, narrow }, scaled, { arch = "gfx950", mx } }

gemm { general = true, each { { dtype = half }, scaled } }
flatmm { general = true, weights, gated = each { "none", "silu" } }
moe { general = true, weights, gated = each { true, false } }
