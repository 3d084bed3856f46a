-- Attention over latent caches, with heads of 512, with holes, and over chunked caches.
-- docs/operators/attention.md explains the keys.

local cdna = each { "gfx90a", "gfx942", "gfx950" }
local rdna3, rdna4 = each { "gfx1100", "gfx1101", "gfx1102", "gfx1151" }, each { "gfx1200", "gfx1201" }
local either = each { "dtype", "fp8" }
local on_cdna = each { { arch = "gfx90a" }, { arch = each { "gfx942", "gfx950" }, kv = either } }
local on_radeon = each { { arch = rdna3 }, { arch = rdna4, kv = either } }
local on_hopper = { arch = "sm_90", kv = either }
local everywhere = each { on_cdna, on_radeon, on_hopper }

attention { everywhere, dtype = each { "bf16", "f16" }, general = true, dim = 576 }

local latent = { dim = 576, v_dim = 512, latent = true }
local wide = { paged = true, stages = 2, rescale = "lazy", open = true }
local heads = each { latent, { latent, holes = true }, { dim = 512 } }

-- With 16 rows, the waves divide the head. More rows take as many waves as have room for Q and O.

attention { everywhere, wide, heads }
attention { arch = "sm_90", wide, latent, tile = { 16, 32 }, waves = { 1, 4 } }
attention { on_cdna, wide, heads, tile = { 32, 32 }, waves = { 2, 4 } }
attention { arch = rdna4, kv = either, wide, latent, tile = { 32, 32 }, waves = { 2, 4 } }
attention { on_cdna, wide, each { latent, { latent, holes = true } }, tile = { 64, 32 }, waves = { 4, 2 } }
attention { arch = cdna, paged = true, open = true, dim = 512, tile = { 64, 32 }, waves = { 4, 2 } }

-- On Hopper, two warpgroups share 64 rows.

attention {
  arch = "sm_90", pipeline = "producer", rescale = "lazy", open = true,
  each { { each { latent, { dim = 512 } }, paged = each { false, true } }, { latent, kv = "fp8", stages = 4 } },
}

-- Chunked caches.

attention {
  kv_layout = "chunked", dim = each { 64, 128 },
  each {
    { each { on_cdna, on_radeon }, each { { tile = { 16, 64 }, stages = 2 }, { tile = { 128, 64 } } } },
    { on_hopper, each { { tile = { 16, 32 }, stages = 2 }, { tile = { 64, 32 }, waves = { 4, 1 } } } },
  },
}

attention { everywhere, holes = true, dim = 128, tile = { 16, 32 }, stages = 2 }
