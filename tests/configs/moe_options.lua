-- What the stock config leaves out of the layers of experts.

local cdna = each { "gfx90a", "gfx942", "gfx950" }

moe {
  arch = each { "gfx942", "gfx950" }, dtype = "fp8", act = "swiglu_clamp", x_type = "f16",
  each {
    { scale = "block", tile = { 32, 128, 256 }, k_waves = 2, waves = { 2, 2 } },
    { scale = each { "row", "block" }, tile = { 16, 128, 128 }, form = "fused", bias = true },
  },
}
moe { arch = "gfx950", dtype = "mxfp8", tile = { 16, 128, 128 }, form = "fused", gated = false }

moe { tile = { 32, 64, 64 }, gated = false, act = "relu", dtype = "f16", stages = 1 }
moe { tile = { 32, 64, 128 }, dtype = "i8", x_type = "f16", out = "f32", down_tile = { 64, 256 }, stagger = 1 }
moe { arch = each { "gfx942", "gfx950" }, tile = { 16, 64, 128 }, order = "xcd", down_sequencer = "front" }
moe { arch = cdna, tile = { 64, 64, 64 }, waves = { 2, 2 }, order = "expert", group_rows = 2 }
moe { form = "fused", tile = { 16, 64, 64 }, bias = true, act = "gelu", interleave = false }
moe { form = "fused", tile = { 16, 128, 128 }, dtype = "i8", bias = true, down_sequencer = "none", gated = false }

moe {
  arch = "sm_90",
  pipeline = "producer",
  each {
    { tile = { 32, 64, 64 }, gated = false, out = "f32" },
    { tile = { 32, 64, 128 }, dtype = "i8", scale = "block", order = "expert", group_rows = 2 },
    { tile = { 64, 64, 64 }, cluster = { 2, 1 }, out = "f32" },
    { tile = { 64, 64, 128 }, dtype = "i8", presort = "both", swap_ab = true, heights = { 16, 16 } },
    { tile = { 16, 64, 256 }, weights = "int4", k_waves = 2 },
    { tile = { 128, 48, 64 }, waves = { 2, 1 }, down_tile = { 80, 64 }, act = "swiglu_clamp" },
  },
}
moe { arch = "gfx1201", form = "fused", tile = { 32, 64, 64 }, down_sequencer = "front" }
