-- Every stock instance, for every target. Narrow it with --arch and --for.

include "gemm.lua"
include "gemm_scaled.lua"
include "flatmm.lua"
include "moe.lua"
include "radeon.lua"
include "attention.lua"
include "radeon_attention.lua"
include "norm.lua"
include "gfx942_variants.lua"
include "general.lua"
