-- The stock attention instances for Radeon. docs/operators/attention.md explains the keys.

local rdna3 = each { "gfx1100", "gfx1101", "gfx1102", "gfx1151" }
local rdna4 = each { "gfx1200", "gfx1201" }
local radeon = each { { arch = rdna3 }, { arch = rdna4 } }
local half = each { "bf16", "f16" }
local either = each { false, true }

local usual = { tile = { 128, 64 } }
local deepseek = { dim = 192, v_dim = 128 }
-- Two waves share each row, since one would not have the registers.
local wide = { dim = 256, tile = { 64, 32 }, waves = { 4, 2 } }
local any_scores = { scores = "any", paged = true, each { { dim = 128, tile = { 128, 32 } }, wide } }

-- Prefill.

attention {
  radeon, dtype = half, open = true,
  each {
    { dim = each { 32, 96 }, usual },
    { each { { dim = each { 64, 128 }, usual }, deepseek, wide }, paged = either },
    { dim = each { 64, 128 }, usual, paged = either, rescale = "lazy" },
    { dim = each { 64, 128 }, tile = { 64, 64 }, waves = { 4, 1 } },
    { each { { dim = 128 }, wide }, scores = "softcap", paged = true },
    { dim = 128, scores = "alibi" },
    { dim = each { 64, 128 }, usual, scores = "bias" },
    any_scores,
  },
}

-- Decode: the waves split the keys.

local decode = {
  paged = true,
  each {
    { dim = each { 64, 128 }, tile = each { { 16, 64 }, { 32, 64 } }, stages = 2 },
    { dim = 128, tile = { 16, 64 }, scores = "any" },
    { deepseek, tile = { 16, 64 } },
    { dim = 256, tile = { 32, 32 } },
  },
}

attention { radeon, dtype = half, decode, open = true }

attention {
  arch = rdna4,
  dtype = half,
  kv = "fp8",
  each { decode, any_scores, { each { { dim = each { 64, 128 }, usual }, wide }, paged = true } },
}

-- The other ways to run the common sizes, to be timed on one's own GPU.

attention {
  radeon,
  each {
    { dim = 128, each { { stages = 2 }, { q = "lds" } } },
    { dim = 64, tile = { 256, 64 } },
  },
}

attention { arch = rdna4, dim = 128, each { { lds = "pad" }, { sequencer = "front" } } }
