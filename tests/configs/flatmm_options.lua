-- What the stock config leaves out of flatmm, scales and literal sequencers.

elementwise { name = "shifted", expr = "x * 0.5 + 1" }

local cdna = each { "gfx90a", "gfx942", "gfx950" }
local with_fp8 = each { "gfx942", "gfx950", "sm_90" }

--- Each argument is a slot's text and how often it repeats.
local function slots(...)
  local list, given = {}, { ... }
  for index = 1, #given, 2 do
    for _ = 1, given[index + 1] do
      list[#list + 1] = given[index]
    end
  end
  return list
end

flatmm { tile = { 32, 64, 64 }, a_op = "shifted", gated = "gelu", epilogue = "bias+mul" }
flatmm { tile = { 16, 64, 128 }, vector = { 2, 8, 1 }, loads = "registers", stages = 1 }
flatmm { tile = { 16, 64, 128 }, realign = true, weights = each { "dtype", "int4" } }
flatmm { tile = { 32, 64, 128 }, stages = 3, weight_stages = 3, out = "f32", epilogue = "bilinear" }
flatmm { tile = { 32, 64, 256 }, waves = { 2, 2 }, weights = "int4", loads = "registers", schedule = "interwave" }
flatmm { tile = { 32, 64, 128 }, weights = "mxfp4", lds = "pad", gated = "gelu_tanh", stagger = 1 }
flatmm { arch = with_fp8, dtype = "fp8", tile = { 32, 64, 128 }, scale = "row", gated = "relu", a_op = "shifted" }
flatmm { arch = cdna, dtype = "i8", tile = { 32, 128, 128 }, out = "i32" }
gemm { arch = with_fp8, dtype = "fp8", tile = { 32, 64, 128 }, scale = "block", layout = "tn", b_op = "shifted" }
flatmm {
  arch = cdna,
  dtype = "i8",
  scale = "block",
  tile = { 16, 256, 64 },
  waves = { 1, 1 },
  weight_stages = 1,
  stagger = 3,
}

-- K among the waves, and rolling reads.
flatmm { tile = { 32, 32, 512 }, k_waves = 2, waves = { 1, 2 }, weights = each { "dtype", "int4" }, stream_k = true }
flatmm { tile = { 64, 64, 64 }, reads = "rolling", gated = "silu", loads = "registers" }
gemm { dtype = "i8", scale = "block", tile = { 48, 96, 256 }, waves = { 1, 3 }, stages = 1 }
flatmm { dtype = "i8", scale = "block", tile = { 64, 64, 256 }, k_waves = 2, reads = each { "parts", "rolling" } }
flatmm { arch = cdna, tile = { 48, 128, 64 }, nontemporal = true, epilogue = "bias+add" }
flatmm { arch = "gfx950", dtype = "mxfp4", tile = { 64, 128, 256 }, atom = { 32, 32, 64 }, stagger = 1 }

flatmm {
  arch = "sm_90",
  pipeline = "producer",
  each {
    { tile = { 32, 128, 64 }, waves = { 1, 2 }, cluster = { 1, 2 }, gated = "gelu" },
    { tile = { 16, 64, 256 }, weights = "int4", group = 32, k_waves = 2, gated = "silu" },
    { tile = { 64, 64, 64 }, swap_ab = true, heights = { 16, 16 }, cluster_k = true, gated = "silu" },
    { tile = { 64, 128, 128 }, weights = "mxfp4", heights = { 32, 16 }, cluster = { 2, 1 }, stream_k = true },
    { tile = { 128, 256, 128 }, dtype = "e5m2", scale = "block" },
  },
}

-- With 16x16x16 atoms this GEMM tile has 16 slots, with two loads and four reads an operand.
gemm {
  arch = each { "gfx90a", "gfx942" },
  tile = { 64, 64, 64 },
  each {
    { sequencer = slots("sld_a+sld_b", 2, "sst", 4, "gld_a+gld_b", 2, "-", 6, "sld_a+sld_b", 2) },
    {
      lds_buffers = 2,
      sequencer = each {
        slots("gld_a", 2, "gld_b", 2, "sld_a", 4, "sld_b", 4, "sst", 4),
        slots("sst", 4, "sld_a+sld_b", 4, "", 6, "gld_a+gld_b", 2),
        slots("sld_a+sld_b", 4, "sst", 4, "gld_a+gld_a+gld_b+gld_b", 1, "-", 7),
      },
    },
  },
}

-- One set of weight registers, so the first load of a turn is for that same turn.
flatmm {
  arch = each { "gfx90a", "gfx942" },
  tile = { 16, 64, 128 },
  weight_stages = 1,
  sequencer = slots("gld_b+gld_a+sld_a", 4, "-", 4),
}

-- RDNA3: one chunk of 4-bit weights is the whole tile.
flatmm { arch = "gfx1100", dtype = "f16", weights = each { "int4", "mxfp4" }, tile = { 32, 64, 32 }, weight_stages = 3 }
