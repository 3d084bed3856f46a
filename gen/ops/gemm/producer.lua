-- The plan of the producer pipeline: one thread feeds a ring of stages through the tensor copy
-- engine, and warpgroups multiply from it. Here `waves` counts those warpgroups.

local epilogue = require "gemm.epilogue"
local expanding = require "gemm.expanding"
local lds_map = require "lds_map"
local rejection = require "rejection"
local scales = require "gemm.scales"
local targets = require "hardware.targets"

local unless = rejection.unless

local GROUP_THREADS, GROUP_WAVES, GROUP_ROWS = 128, 4, 64
local BOX_ROW_BYTES, MOST_BOX_ROWS, SWIZZLE_PERIOD = 128, 256, 1024
local MBARRIER_BYTES, MOST_STAGES, SHUFFLE_BYTES = 8, 12, 32 * 1024
local FEWEST_REGISTERS, PRODUCER_REGISTERS, GATHERING_REGISTERS, CONSUMER_OVERHEAD = 24, 40, 56, 56
local BLOCK_REGISTERS = 65536
local MEMORY_LATENCY = 1200 -- cycles, under load

---@param plan GemmPlan
local function refuse_foreign_choices(plan)
  for _, key in ipairs { "sequencer", "schedule", "loads", "lds_buffers", "weight_stages" } do
    unless(plan.choices[key] == nil, "producer has no choice of %s", key)
  end
  unless(plan.choices.lds ~= "pad", "producer needs lds = swizzle")
  unless(not plan.general, "producer cannot be general: the copy engine needs 16-byte strides")
  unless(plan.op == "gemm" or plan.cluster.m == 1, "a cluster cannot share packed weights")
  unless(plan.dtype.bytes <= 2, "wgmma has no true f32: use lockstep")
  unless(plan.dtype.bytes == 2 or plan.layout == "nt", "wgmma transposes only 16-bit types")
  for _, operand in ipairs(plan.operands) do
    unless(not operand.elementwise, "a_op and b_op need operands in registers: use lockstep")
    unless(operand.vector * plan.dtype.bytes == 16, "producer loads A and B 16 bytes wide")
  end
end

--- A tile of 16 or 32 rows is still multiplied as 64. The other rows are whatever follows A in
--- LDS, and their sums are dropped.
---@param plan GemmPlan
local function split_tile(plan)
  local tile = plan.tile
  local rows = (tile.m == 16 or tile.m == 32) and plan.a.source ~= "transposed" and GROUP_ROWS or tile.m
  local waves = plan.choices.waves or { rows % 128 == 0 and 2 or math.max(1, rows // GROUP_ROWS), 1 }
  plan.waves, plan.consumers = { m = waves[1], n = waves[2] }, waves[1] * waves[2]
  unless(plan.row_bytes == BOX_ROW_BYTES, "producer's tile has a K of %d", BOX_ROW_BYTES // plan.dtype.bytes)
  unless(
    rows % (waves[1] * GROUP_ROWS) == 0 and tile.n % (waves[2] * 16) == 0,
    "%dx%d warpgroups of 64x16 do not divide the %dx%d tile",
    waves[1],
    waves[2],
    tile.m,
    tile.n
  )
  plan.wave_tile = { m = rows // waves[1], n = tile.n // waves[2] }
end

--- wgmma adds 8-bit floats with less than f32's precision, so those are summed a K tile at a time.
---@param plan GemmPlan
local function choose_atom(plan)
  local columns = plan.wave_tile.n
  plan.promoted = plan.scale == "block" or plan.dtype.bytes == 1 and plan.dtype.sum == "f32"
  plan.product_columns = plan.promoted and columns % scales.BLOCK == 0 and scales.BLOCK or columns
  unless(columns <= 256, "wgmma is at most 256 columns wide, not %d", columns)
  -- Gate and up are neighbours in LDS, so one wgmma can take both and read A once.
  if plan.waves.n == 1 and plan.sides * columns <= (plan.promoted and scales.BLOCK or 256) then
    plan.product_columns = plan.sides * columns
  end
  plan.atom = targets.atoms_for(plan.target, plan.dtype.name)[1]
  plan.atoms = { m = plan.wave_tile.m // GROUP_ROWS, n = columns // plan.atom.n }
  plan.parts = plan.tile.k // plan.atom.k
  plan.slots = plan.parts * plan.atoms.m * plan.sides * columns // plan.product_columns
  plan.scale_blocks = scales.blocks(plan, columns)
  plan.operand_registers = plan.promoted and plan.product_columns // 2 or 0
  -- Every wgmma reads both of its operands from LDS.
  local each = math.max(2 * plan.product_columns, GROUP_ROWS + plan.product_columns) // 4
  local matrix = plan.consumers * plan.slots * each
  if plan.promoted then -- a lone warpgroup has no other to multiply while it adds
    matrix = matrix + plan.slots * (plan.consumers == 1 and plan.product_columns // 4 or 4) + 60
  end
  plan.matrix_cycles = matrix
end

---@class BoxedOperand: Operand
---@field sharers integer blocks of the cluster that each load a share and multicast it
---@field boxes integer
---@field box_rows integer of one block's share
---@field box_bytes integer
---@field part_bytes integer from one wgmma's K to the next
---@field row_bytes integer from one of its rows to the next, eight at a time

--- K-contiguous, a tile is one box. Transposed, it is one box of K rows for every 64 of its rows.
--- Packed, it is one box, which keeps the chunks of K apart and needs no swizzle.
---@param operand BoxedOperand
---@param plan GemmPlan
---@param sharers integer
---@param wave_rows integer
local function cut_into_boxes(operand, plan, sharers, wave_rows)
  local name, transposed = operand.name:upper(), operand.source == "transposed"
  local rows = transposed and plan.tile.k or operand.rows
  unless(not transposed or wave_rows % 64 == 0, "a transposed %s needs multiples of 64 rows a warpgroup", name)
  unless(rows % (8 * sharers) == 0, "%d blocks cannot share %s's tile in multiples of 8 rows", sharers, name)
  operand.sharers, operand.box_rows = sharers, rows // sharers
  unless(operand.box_rows <= MOST_BOX_ROWS, "a box of %s has more than %d rows", name, MOST_BOX_ROWS)
  local packed = operand.source == "packed"
  rows = rows * (packed and plan.sides or 1)
  operand.lds_bytes = operand.rows * BOX_ROW_BYTES * (packed and plan.sides or 1)
  operand.box_bytes, operand.row_bytes = rows * BOX_ROW_BYTES, packed and 16 or BOX_ROW_BYTES
  operand.boxes = operand.lds_bytes // operand.box_bytes
  operand.part_bytes = plan.atom.k * (transposed and BOX_ROW_BYTES or plan.dtype.bytes * (packed and rows or 1))
end

--- A full D is read faster 16 bytes wide, after the C-shuffle, than in the accumulators' layout.
---@param plan GemmPlan
---@return boolean
local function has_light_terms(plan)
  for _, term in ipairs(plan.epilogue.terms) do
    if term.type.bytes == 1 or term.shape == "full" then
      return false
    end
  end
  return true
end

--- Sums that are rounded to 16 bits before they pass through LDS take half the traffic, and leave in
--- boxes for the copy engine or in rows to scatter.
---@param plan GemmPlan
---@param waves integer that write
local function choose_way_out(plan, waves)
  local shuffle = epilogue.shuffle(plan, waves, SHUFFLE_BYTES, plan.density == 1 and GROUP_ROWS or nil)
  local columns, two_boxes = plan.wave_tile.n, 2 * shuffle.rows * BOX_ROW_BYTES
  plan.shuffle = shuffle
  if plan.density > 1 or plan.out.bytes ~= 2 or plan.vector_e ~= 8 then
    return
  elseif plan.stage then
    local unrounded = plan.stage == "down" and plan.out.name == "f16" -- its terms are always f32
    local fits = plan.atoms.m == 1 and plan.scale ~= "row" and not unrounded
    plan.rounded_columns = fits and math.min(shuffle.columns * 2, columns & -columns, 64) or nil
  elseif plan.sides == 1 and columns >= 64 and waves * two_boxes <= SHUFFLE_BYTES and has_light_terms(plan) then
    plan.boxed_output, plan.rounded_columns, shuffle.wave_bytes = true, 64, two_boxes
    plan.rounds_terms = #plan.epilogue.terms > 0 or plan.scale == "row"
  end
end

--- The ring runs on during an epilogue, so the C-shuffle has LDS of its own.
---@param plan GemmPlan
local function map_lds(plan)
  local waves, lds = plan.consumers // plan.k_waves * GROUP_WAVES, plan.target.lds
  plan.a.lds_offset, plan.b.lds_offset = 0, plan.a.lds_bytes
  plan.loaded_bytes = plan.a.lds_bytes + plan.b.lds_bytes + plan.sides * (plan.group_box_bytes or 0)
  plan.stage_bytes = -(-plan.loaded_bytes // SWIZZLE_PERIOD) * SWIZZLE_PERIOD
  choose_way_out(plan, waves)
  local shuffle_bytes = waves * plan.shuffle.wave_bytes
  local partial_bytes = (plan.k_waves - 1) * plan.tile.m * plan.tile.n * plan.sides * 4
  -- A's scales for every row that is multiplied, then B's.
  local scale_count = plan.wave_tile.m * plan.waves.m + scales.blocks(plan, plan.tile.n)
  plan.scale_bytes = plan.scale == "block" and (scale_count + 1) // 2 * 8 or 0
  local barrier_bytes = (plan.stage and 3 or 2) * MBARRIER_BYTES
  local beside_stage = plan.scale_bytes + plan.notice_bytes + barrier_bytes
  local fitting = (lds - shuffle_bytes - partial_bytes) // (plan.stage_bytes + beside_stage)
  plan.stages = plan.choices.stages or math.max(2, math.min(fitting, MOST_STAGES))
  unless(plan.stages >= 2, "producer needs at least two stages")
  local reserve = lds_map.begin(plan)
  reserve(("%d stages of A, then B"):format(plan.stages), plan.stages * plan.stage_bytes)
  plan.shuffle_offset = reserve("C-shuffle", shuffle_bytes)
  plan.partial_offset = reserve("partial sums", partial_bytes)
  plan.notice_offset = reserve("the stages' notices", plan.stages * plan.notice_bytes)
  plan.scales_offset = reserve("the stages' scales", plan.stages * plan.scale_bytes)
  plan.mbarrier_offset = reserve("the stages' barriers", plan.stages * barrier_bytes)
  unless(plan.lds_bytes <= lds, "needs %d bytes of LDS, and %s has %d", plan.lds_bytes, plan.arch, lds)
end

---@param plan GemmPlan
local function count_registers(plan)
  local sums = plan.atoms.m * plan.atoms.n * plan.sides * 4
  local at_entry = math.min(BLOCK_REGISTERS // plan.threads // 8 * 8, plan.target.wave_registers)
  local limit = at_entry
  plan.registers = sums + math.max(CONSUMER_OVERHEAD, plan.operand_registers + (plan.density > 1 and 24 or 32))
  if plan.consumers > 1 and plan.registers + 64 > at_entry then
    local needs_all = plan.rounds_terms and plan.op == "gemm" and plan.scale ~= "block" -- and can have them
    local kept = plan.stage and GATHERING_REGISTERS or needs_all and FEWEST_REGISTERS or PRODUCER_REGISTERS
    limit = (at_entry * (plan.consumers + 1) - kept) // plan.consumers // 8 * 8
    plan.producer_registers, plan.consumer_registers = kept, limit
  end
  -- An instruction's operands must fit in the registers that the kernel starts with.
  local widest = plan.product_columns // 2 + 32
  unless(widest <= at_entry, "one wgmma needs about %d registers a lane, and has %d", widest, at_entry)
  unless(plan.registers <= limit, "needs about %d registers a lane, and has %d", plan.registers, limit)
  plan.spare_registers = limit - sums - CONSUMER_OVERHEAD
  local holds_results = not plan.promoted and sums * 3 // 2 + 32 <= limit
  plan.stores_late = plan.boxed_output and plan.consumers > 1 and holds_results
  plan.blocks_per_cu, plan.launch_bound = 1, 1
end

---@param plan GemmPlan
local function estimate_cycles(plan)
  local tile = plan.tile
  plan.wait_cycles = MEMORY_LATENCY // (plan.stages - 1)
  -- The copy engine's writes compete with wgmma's reads where those keep LDS busy.
  local competition = plan.product_columns < 128 and plan.stage_bytes // 256 or 0
  -- Gathered rows pass through the load unit as well.
  competition = competition + (plan.stage and plan.a.lds_bytes // 256 or 0)
  plan.step_cycles = math.max(plan.matrix_cycles + competition, plan.stage_bytes // plan.target.load_rate) + 20
  if plan.cluster.m * plan.cluster.n > 1 then -- blocks wait for each other's stages
    plan.step_cycles = plan.step_cycles + (plan.cluster.n > 1 and 60 or 15)
  end
  local per_sum = plan.rounded_columns and 1 or 2 * 8 // plan.vector_e
  plan.tile_cycles = 400 + tile.m * tile.n * plan.sides * per_sum // 24
end

---@param plan GemmPlan
return function(plan)
  refuse_foreign_choices(plan)
  plan.k_waves = plan.choices.k_waves or 1
  if plan.density > 1 then
    expanding(plan)
  else
    split_tile(plan)
    choose_atom(plan)
    cut_into_boxes(plan.a --[[@as BoxedOperand]], plan, plan.cluster.n, plan.wave_tile.m)
    cut_into_boxes(plan.b --[[@as BoxedOperand]], plan, plan.cluster.m, plan.wave_tile.n)
  end
  unless(plan.consumers <= 4, "producer has at most four multiplying warpgroups")
  unless(plan.cluster.m * plan.cluster.n <= 8, "a cluster has at most eight blocks")
  plan.threads = (plan.consumers + 1) * GROUP_THREADS
  plan.atom_shape = ("%dx%dx%d"):format(GROUP_ROWS, plan.product_columns, plan.atom.k)
  local wanted = plan.choices.atom and table.concat(plan.choices.atom, "x") or plan.atom_shape
  unless(wanted == plan.atom_shape, "this tile's atom is %s, not %s", plan.atom_shape, wanted)
  -- The thread that loads boxes, and the warp that publishes rows or the one that copies scales.
  plan.full_arrivals, plan.notice_bytes = plan.stage and 2 or plan.scale == "block" and 1 + 32 or 1, 32
  plan.skips_padding = plan.stage and plan.waves.m > 1
  map_lds(plan)
  count_registers(plan)
  estimate_cycles(plan)
  plan.persistent, plan.steps = true, {}
end
