-- CDNA's tiles for every count of rows, chosen by predicted times on gfx942 and gfx950. Few rows
-- divide K among the waves, so that narrow tiles give every CU work. Many roll their reads.

local of = include("shapes.lua").of

local older = each { "gfx90a", "gfx942" }
local three, four = { stages = 3, weight_stages = 3 }, { stages = 4, weight_stages = 4 }

--- An entry for each type, with the shapes in its width.
---@param operator function
---@param common table
---@param types table[] each with its `bits` first
---@param list table[]
local function for_types(operator, common, types, list)
  for _, type in ipairs(types) do
    operator { open = true, common, type[2], of(type[1], list) }
  end
end

local bf16 = { 16, {} }
local by_row, by_block = { 8, { dtype = "fp8", scale = "row" } }, { 8, { dtype = "fp8", scale = "block" } }
local integers = { 8, { dtype = "i8", scale = "row" } }
local a4, a8 = { 4, { dtype = "mxfp4" } }, { 8, { dtype = "mxfp8", weights = "mxfp4" } }
local four_bits = { 16, { weights = each { "int4", "mxfp4" } } }

-- gfx950 has the LDS for several stages of direct loads.

local gfx950, every = { arch = "gfx950" }, { bf16, by_row, by_block, a4, a8 }

for_types(flatmm, { gfx950, four }, every, {
  { 16, 16, 512, k_waves = 4 },
  { 16, 32, 512, k_waves = 4, nontemporal = each { false, true } },
  { 16, 64, 256, k_waves = 2, nontemporal = true, stream_k = true },
  { 32, 64, 256, k_waves = 2 },
})
-- A short K wants the least code, and few columns want many slices that meet in one launch.
for_types(flatmm, gfx950, every, {
  { 16, 16, 512, k_waves = 4, weight_stages = 1 },
  { 16, 64, 256 },
  { 32, 64, 256 },
  { 16, 16, 512, k_waves = 4, stream_k = true },
  { 32, 64, 256, k_waves = 2, stream_k = true },
})
for_types(flatmm, { gfx950, three }, every, {
  { 16, 128, 256, nontemporal = true },
  { 32, 32, 512, k_waves = 4 },
  { 32, 128, 256 },
  { 64, 64, 256, k_waves = 2 },
  { 64, 128, 128 },
  { 96, 128, 128, reads = "rolling" },
  { 128, 64, 256, k_waves = 2, reads = "rolling" },
  { 128, 128, 128, reads = "rolling" },
})
for_types(flatmm, { gfx950, reads = "rolling" }, every, { { 96, 256, 128 }, { 128, 256, 128 } })
for_types(flatmm, { gfx950, reads = "rolling" }, { bf16, by_row, a4, a8 }, { { 192, 256, 128 }, { 256, 256, 128 } })
for_types(flatmm, { gfx950, reads = "rolling" }, { by_row }, { { 256, 256, 128, waves = { 1, 8 } } })
for_types(flatmm, { gfx950, reads = "rolling" }, { a4 }, { { 128, 512, 128 } })
for_types(flatmm, gfx950, { by_block }, { { 256, 128, 128, waves = { 2, 4 } } })

for_types(flatmm, { gfx950, gated = "silu", weight_stages = 2 }, every, {
  { 16, 32, 512, k_waves = 4, nontemporal = true },
  { 64, 64, 256, k_waves = 2, reads = "rolling" },
  { 128, 128, 128, reads = "rolling" },
})
for_types(flatmm, { gfx950, gated = "silu", weight_stages = 2 }, { bf16, by_row, a4, a8 }, {
  { 256, 128, 128, reads = "rolling" },
})

local direct = { gfx950, loads = "direct", reads = "rolling" }

for_types(gemm, direct, { bf16, by_row, by_block }, {
  { 16, 16, 512, k_waves = 4 },
  { 16, 64, 256 },
  { 32, 32, 256, waves = { 2, 2 } },
  { 16, 16, 512, k_waves = 4, stream_k = true },
  { 32, 32, 512, k_waves = 4, stream_k = true },
  { 32, 64, 256, k_waves = 2, stages = 3, stream_k = true },
  { 64, 64, 256, waves = { 2, 2 }, stages = 3, stream_k = true },
  { 16, 16, 512, k_waves = 4, stages = 4 },
  { 16, 16, 1024, k_waves = 8, stages = 4, nontemporal = true },
  { 16, 32, 512, k_waves = 4, stages = 4 },
  { 16, 64, 512, k_waves = 2, stages = 3, nontemporal = true },
  { 32, 32, 512, k_waves = 4, stages = 4 },
  { 32, 64, 256, k_waves = 2, stages = 4 },
  { 32, 64, 512, k_waves = 2, stages = 3 },
  { 48, 64, 256, k_waves = 2, waves = { 1, 2 }, stages = 4 },
  { 64, 64, 256, k_waves = 2, waves = { 2, 2 }, stages = 4 },
  { 64, 128, 128, stages = 3 },
  { 64, 128, 256, waves = { 2, 4 }, stages = 3 },
  { 96, 64, 256, stages = 3 },
  { 96, 128, 128, stages = 4 },
  { 128, 128, 128, waves = { 2, 4 }, stages = 4 },
  { 128, 256, 128, waves = { 2, 4 }, stages = 3 },
  { 192, 256, 128, waves = { 2, 4 } },
})
for_types(gemm, direct, { bf16, by_row }, { { 256, 256, 128, waves = { 2, 4 } } })
for_types(gemm, direct, { by_block }, { { 256, 128, 128, waves = { 4, 2 }, stages = 3 } })

-- Before it, direct loads are too narrow, and 64 KiB hold two small buffers or one large one.

local registers, gfx942 = { loads = "registers" }, { arch = "gfx942" }
local packed = {
  { 32, 64, 256 },
  { 16, 32, 512, k_waves = 2, stream_k = true },
  { 16, 16, 1024, k_waves = 8 },
  { 16, 32, 1024, k_waves = 4, waves = { 1, 2 }, nontemporal = each { false, true } },
  { 16, 64, 512, k_waves = 2, waves = { 1, 4 }, nontemporal = true },
  { 32, 64, 512, k_waves = 4, waves = { 1, 2 } },
  { 32, 128, 256 },
  { 64, 64, 256, k_waves = 2, waves = { 1, 2 } },
  { 64, 128, 128, lds_buffers = 2, weight_stages = 4, reads = "rolling" },
  { 48, 128, 256, lds_buffers = 2, reads = "rolling" },
  { 80, 128, 256, lds_buffers = 2, reads = "rolling" },
  { 80, 128, 128, lds_buffers = 2, reads = "rolling" },
  { 96, 128, 128, lds_buffers = 2, reads = "rolling" },
  { 112, 128, 128, lds_buffers = 2, reads = "rolling" },
  { 128, 128, 128, lds_buffers = 2, reads = "rolling" },
  { 128, 256, 128, lds_buffers = 2, reads = "rolling" },
}
local tall = { { 192, 256, 128 }, { 256, 256, 128, waves = { 1, 8 } } }

for_types(flatmm, { registers, arch = older }, { bf16, integers }, packed)
for_types(flatmm, { registers, gfx942 }, { by_row, by_block }, packed)
for_types(flatmm, { registers, arch = older, lds_buffers = 2, reads = "rolling" }, { bf16, integers }, tall)
for_types(flatmm, { registers, gfx942, lds_buffers = 2, reads = "rolling" }, { by_row }, tall)
for_types(flatmm, { registers, gfx942, lds_buffers = 2 }, { by_block }, { { 256, 128, 64, waves = { 2, 4 } } })
for_types(flatmm, { registers, gfx942, gated = "silu", weight_stages = 2 }, { bf16, by_row, by_block }, {
  { 16, 32, 1024, k_waves = 4, waves = { 1, 2 }, nontemporal = true },
  { 64, 64, 128, lds_buffers = 2, reads = "rolling" },
  { 128, 128, 128, lds_buffers = 2, reads = "rolling" },
})

local plain = {
  { 16, 64, 256, lds_buffers = 2 },
  { 32, 64, 256, waves = { 2, 2 }, lds_buffers = 2 },
  { 16, 16, 512, k_waves = 4, lds_buffers = 2, stream_k = true },
  { 32, 32, 512, k_waves = 4, stream_k = true },
  { 16, 16, 512, k_waves = 4, lds_buffers = 2 },
  { 16, 16, 1024, k_waves = 8, lds_buffers = 2, nontemporal = true },
  { 16, 32, 1024, k_waves = 4, waves = { 1, 2 } },
  { 16, 64, 512, k_waves = 2, waves = { 1, 4 }, nontemporal = true },
  { 32, 64, 512, k_waves = 2, waves = { 1, 4 } },
  { 64, 64, 256, k_waves = 2, waves = { 2, 2 }, lds_buffers = 2 },
  { 64, 128, 128, lds_buffers = 2 },
  { 96, 128, 128, lds_buffers = 2 },
}

for_types(gemm, { arch = older }, { bf16 }, plain)
for_types(gemm, gfx942, { by_row, by_block }, plain)
for_types(gemm, gfx942, { by_block }, {
  { 128, 128, 128 },
  { 128, 256, 64, waves = { 2, 4 }, lds_buffers = 2 },
  { 256, 128, 64, waves = { 4, 2 }, lds_buffers = 2 },
})
for_types(gemm, gfx942, { by_row }, { { 256, 256, 64, waves = { 2, 4 }, lds_buffers = 2, reads = "rolling" } })

-- Weights that are expanded to 16 bits. A wave takes at least 128 of K.

local cdna = each { "gfx90a", "gfx942", "gfx950" }
local expanded = {
  { 16, 32, 1024, k_waves = 4, nontemporal = true },
  { 16, 64, 512, k_waves = 2, waves = { 1, 4 }, nontemporal = true },
  { 32, 64, 512, k_waves = 2, waves = { 1, 4 } },
  { 32, 128, 256 },
  { 64, 256, 256 },
}

for_types(flatmm, { registers, arch = older }, { four_bits }, expanded)
for_types(flatmm, gfx950, { four_bits }, expanded)
for_types(flatmm, gfx950, { four_bits }, { { 128, 256, 256 } })
for_types(flatmm, { arch = cdna }, { four_bits }, { { 128, 128, 256 } })
for_types(flatmm, { arch = older, atom = { 32, 32, 8 } }, { four_bits }, { { 256, 128, 128 } })
for_types(flatmm, { gfx950, atom = { 32, 32, 16 } }, { four_bits }, { { 256, 128, 128 } })

-- Experts.

-- Low tiles go row by row. Keeping an expert's together would take two more trips to memory.
local function of_experts(list)
  for _, shape in ipairs(list) do
    if shape[1] <= 32 then shape.group_rows = 1 else shape.order = "expert" end
  end
  return list
end

local experts = { weight_stages = 2 }
local staged = of_experts {
  { 16, 32, 512, k_waves = 4, down = { 128, 256 }, nontemporal = true },
  { 16, 64, 256, k_waves = 2, down = { 256, 128 }, nontemporal = true },
  { 16, 128, 256, down = { 256, 128 }, nontemporal = true },
  { 32, 128, 128, down = { 256, 128 } },
  { 48, 128, 128, down = { 256, 128 } },
  { 64, 128, 128, down = { 256, 128 }, reads = "rolling" },
  { 96, 128, 128, down = { 256, 128 }, reads = "rolling" },
  { 128, 128, 128, down = { 256, 128 }, reads = "rolling" },
}
local fused = of_experts {
  { 16, 128, 256, nontemporal = true },
  { 64, 128, 128 },
  { 32, 256, 128, waves = { 1, 8 } },
  { 64, 256, 128, waves = { 1, 8 } },
}
local older_experts = { experts, registers, lds_buffers = 2 }

for_types(moe, { experts, gfx950 }, every, staged)
for_types(moe, { experts, gfx950 }, { bf16, a4, a8 }, of_experts {
  { 192, 128, 128, down = { 256, 128 }, reads = "rolling" },
})
for_types(moe, { experts, gfx950, form = "fused" }, { by_row, by_block, a4, a8 }, fused)
for_types(moe, { experts, gfx950, form = "fused" }, { a8 }, of_experts { { 48, 512, 128 } })
for_types(moe, { older_experts, gfx942 }, { bf16, by_row, by_block }, staged)
for_types(moe, { older_experts, gfx942, form = "fused" }, { by_row, by_block }, fused)

-- An intermediate of 192 or 384 columns wastes none of these.
local narrow = of_experts {
  { 16, 64, 256, down = { 128, 128 }, nontemporal = true },
  { 32, 64, 256, down = { 256, 128 } },
  { 64, 64, 128, down = { 256, 128 }, reads = "rolling" },
  { 128, 64, 128, down = { 256, 128 }, reads = "rolling" },
  { 128, 192, 128, down = { 256, 128 }, reads = "rolling" },
}

for_types(moe, { experts, gfx950 }, { bf16 }, narrow)
for_types(moe, { older_experts, arch = older }, { bf16 }, narrow)

local expanded_experts = of_experts {
  { 16, 32, 1024, k_waves = 4, down = { 256, 256 }, nontemporal = true },
  { 16, 64, 512, k_waves = 2, waves = { 1, 4 }, down = { 256, 256 }, nontemporal = true },
  { 32, 128, 256, down = { 256, 256 } },
  { 64, 128, 256, down = { 256, 256 } },
  { 128, 128, 256, down = { 256, 256 } },
}

for_types(moe, { experts, gfx950 }, { four_bits }, expanded_experts)
for_types(moe, { older_experts, gfx942 }, { four_bits }, expanded_experts)
