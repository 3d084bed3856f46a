-- What the stock config leaves out of attention.

local cdna = each { "gfx90a", "gfx942", "gfx950" }
local radeon = each { "gfx1100", "gfx1101", "gfx1102", "gfx1151", "gfx1200", "gfx1201" }

attention { dim = 96, v_dim = 64, tile = { 64, 64 }, k_slice = 32, q = "lds", rescale = "lazy", dtype = "f16" }
attention { dim = 64, tile = { 64, 32 }, aligned = false }
attention { dim = 32, v_dim = 128, tile = { 32, 64 }, waves = { 2, 2 }, lds = "pad", scores = "alibi" }
attention {
  each { { arch = each { "gfx90a", "gfx942", "gfx950", "sm_90" }, loads = "direct" }, { arch = radeon } },
  { dim = 64, tile = { 16, 64 }, q = "lds", stages = 2, sequencer = "front" },
}
attention { dim = 64, tile = { 16, 32 }, waves = { 1, 1 }, loads = "registers", scores = "bias", paged = true }
attention { arch = cdna, dim = 64, tile = { 256, 32 }, waves = { 4, 1 }, loads = "direct", k_slice = 32 }
attention { arch = cdna, dim = 64, pipeline = "pingpong", paged = true, scores = "any", q = "lds" }
attention { arch = each { "gfx942", "gfx950" }, dim = 128, pipeline = "pingpong", kv = "fp8", scores = "softcap" }
attention { arch = "gfx950", dim = 64, pipeline = "pingpong", tile = { 256, 32 }, stages = 4, loads = "direct" }
attention { arch = cdna, dim = 32, pipeline = "pingpong", tile = { 256, 128 }, rescale = "lazy", scores = "bias" }
attention { arch = each { "gfx950", "sm_90" }, dim = 64, tile = { 64, 32 }, stages = 4 }
attention { arch = radeon, dim = 192, v_dim = 128, k_slice = 64 }
attention { arch = radeon, dim = 64, tile = { 128, 32 }, sequencer = "none" }
attention { arch = radeon, dim = 256, v_dim = 64, tile = { 64, 32 }, q = "lds" }
attention { dim = 192, v_dim = 128, latent = true, tile = { 32, 32 }, waves = { 2, 2 }, divide = "dim" }
attention { dim = 128, latent = true, paged = true }
attention { arch = cdna, dim = 64, pipeline = "pingpong", kv_layout = "chunked" }
attention { dim = 64, tile = { 32, 32 }, kv_layout = "chunked", holes = true, scores = "alibi" }
attention { arch = "gfx950", dim = 64, atom = { 32, 32, 8 } }
attention {
  arch = "sm_90",
  pipeline = "producer",
  each {
    { dim = 128, each { { tile = { 128, 176 } }, { tile = { 128, 144 }, paged = true } } },
    { dim = 96, tile = { 64, 80 }, kv = "fp8" },
    { dim = 96, v_dim = 160, tile = { 64, 48 }, stages = 5, scores = "any" },
    { dim = 64, tile = { 192, 96 }, turns = true, paged = true },
  },
}
