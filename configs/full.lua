-- Every stock entry, for every target. With --for, those that are `open` are made for your problems.

include "gemm.lua"
include "gemm_scaled.lua"
include "flatmm.lua"
include "moe.lua"
include "quantised.lua"
include "radeon.lua"
include "attention.lua"
include "radeon_attention.lua"
include "norm.lua"
include "quantise.lua"
include "gfx942_variants.lua"
include "general.lua"
