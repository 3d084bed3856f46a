-- General instances for the 16-, 8- and 4-bit types of products, so that full.lua serves them all.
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
local weights = each { { dtype = half, weights = each { "dtype", "int4", "mxfp4" } }, scaled }

gemm { general = true, each { { dtype = half }, scaled } }
flatmm { general = true, weights, gated = each { "none", "silu" } }
moe { general = true, weights, gated = each { true, false } }
