-- What the stock config leaves out: defined epilogues, element operations and rare options.

epilogue {
  name = "gated",
  expr = "silu(acc + d0) * d1",
  d0 = { shape = "column", type = "f32" },
  d1 = { shape = "full" },
}
epilogue {
  name = "four",
  expr = "clamp(alpha * acc * d0 * d1, -40, 40.5) + tanh(d2) - beta * max(d3, exp(-abs(d2)))",
  d0 = { shape = "row", type = "f32" },
  d1 = { shape = "column", type = "f16" },
  d2 = { shape = "full", type = "f32" },
  d3 = { shape = "full", type = "i8" },
}
-- Neither maps zero to zero, so a K tail that is masked too early shows.
elementwise { name = "shifted", expr = "x * 0.5 + 1" }
elementwise { name = "soft", expr = "sigmoid(x)" }

local cdna = each { "gfx90a", "gfx942", "gfx950" }

gemm { tile = { 64, 64, 64 }, epilogue = each { "gated", "four", "mul+silu" } }
gemm { tile = { 64, 64, 64 }, layout = each { "nt", "tn" }, a_op = "shifted", b_op = "soft" }
gemm { dtype = "i8", tile = { 64, 64, 128 }, out = "f32", a_op = "shifted", epilogue = "gated" }
gemm { dtype = "f32", b_op = "soft", epilogue = "add+gelu_tanh", tile = { 64, 64, 16 }, lds_buffers = 2 }
gemm { dtype = "f16", tile = { 96, 160, 32 }, stages = 1, lds_buffers = 2, group_rows = 3, stagger = 1 }
gemm { tile = { 32, 64, 128 }, schedule = "interwave", stages = each { 1, 2 }, vector = { 4, 2, 4 } }
gemm { tile = { 64, 64, 64 }, realign = true, layout = each { "nt", "tn" }, a_op = "shifted", vector = { 8, 8, 1 } }

gemm { tile = { 64, 64, 64 }, stream_k = true, epilogue = "bias+gelu" }
gemm { arch = "sm_90", dtype = "f32", tile = { 128, 128, 8 }, atom = { 16, 32, 1 }, layout = each { "nn", "tn", "tt" } }

gemm { arch = cdna, tile = { 128, 128, 64 }, general = true }
gemm { arch = cdna, tile = { 128, 128, 32 }, pipeline = "pingpong", loads = "direct", stages = each { 1, 2 } }
gemm { arch = cdna, tile = { 128, 128, 64 }, pipeline = "pingpong", layout = "nn", a_op = "shifted", stagger = 3 }
gemm { arch = cdna, tile = { 64, 64, 64 }, loads = "direct", stages = 2, lds_buffers = 3 }

gemm {
  arch = "sm_90",
  pipeline = "producer",
  each {
    { tile = { 128, 128, 64 }, epilogue = each { "gated", "four", "gelu" } },
    { tile = { 128, 128, 64 }, cluster = { 2, 2 }, layout = each { "nt", "tn" } },
    { tile = { 128, 128, 64 }, realign = true, layout = each { "nt", "tn" }, out = "f32" },
    { tile = { 128, 128, 64 }, layout = each { "nn", "tt" }, vector = each { { 2, 4, 2 }, { 4, 8, 8 } } },
    { tile = { 64, 64, 64 }, realign = true, layout = "nn", vector = { 2, 8, 8 } },
    { tile = { 128, 128, 128 }, dtype = "fp8", scale = "block", vector = { 4, 4, 8 } },
    { tile = { 96, 128, 64 }, swap_ab = true, heights = { 16, 16 }, epilogue = each { "bias+gelu", "four" } },
    { tile = { 96, 128, 64 }, swap_ab = true, heights = { 72, 8 }, cluster = { 2, 2 }, stream_k = true },
    { tile = { 64, 64, 128 }, swap_ab = true, dtype = each { "fp8", "i8" }, scale = each { "tensor", "row" } },
    { tile = { 64, 64, 64 }, stream_k = true, cluster_k = true, each { { layout = "tn" }, { out = "f32" } } },
    { tile = { 192, 80, 64 }, stages = 2, stagger = 1 },
    { tile = { 256, 80, 64 }, epilogue = "bias+mul" },
    { tile = { 64, 256, 64 }, waves = { 1, 2 }, cluster = { 1, 2 } },
  },
}

-- Radeon: on RDNA3 this tile's fragments are reloaded in place.
gemm {
  arch = each { "gfx1100", "gfx1201" },
  tile = { 64, 128, 64 },
  waves = { 2, 2 },
  each { { sequencer = "front" }, { schedule = "interwave" }, { stages = 1 }, { lds = "pad" } },
}
gemm { arch = "gfx1201", tile = { 64, 128, 64 }, sequencer = "none" }
gemm { arch = "gfx1100", tile = { 128, 128, 16 }, waves = { 2, 2 } }
gemm { arch = "gfx1100", tile = { 64, 64, 32 }, lds_buffers = 1 }
gemm { arch = "gfx1201", tile = { 32, 32, 32 }, sequencer = { "sld_a+sld_b+sst+sst+gld_a+gld_b", "sld_a+sld_b" } }
