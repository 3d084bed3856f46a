-- The plan of the producer pipeline: one warpgroup loads, and the others have 64 rows each, or share them.

local lds_map = require "lds_map"
local plans = require "plans"
local rejection = require "rejection"
local stream = require "attention.stream"
local targets = require "hardware.targets"
local work = require "attention.work"

local unless = rejection.unless

---@class AttentionRing the producer pipeline's rings of Q, K and V
---@field consumers integer warpgroups
---@field pingpong? boolean whether they issue their products one after the other
---@field halves? boolean whether two share their rows, and have half of the output's columns each
---@field weights_at integer where one of those hands the weights to the other
---@field streams KeyStream[] those that are loaded
---@field loads_ahead boolean whether the next step waits in the loading threads' registers
---@field notice integer steps before a tile's last is loaded, at which the next tile is claimed
---@field drains boolean whether the output passes through Q's slot, and Q's copiers store it
---@field q_slots integer
---@field q_copiers integer threads
---@field work_tiles integer that are posted in LDS at a time
---@field work_bytes integer of each
---@field work_at integer
---@field barriers_at integer

local producer = {}

local GROUP_ROWS, GROUP_THREADS, GROUP_WAVES, PRODUCT_K = 64, 128, 4, 16
local RESERVED_LDS = 1024 -- for each block
local MBARRIER_BYTES, WORK_BYTES, WORK_TILES = 8, 64, 8
local MOST_COLUMNS, NOTICE_KEYS = 256, 256
local LOOP_OVERHEAD, GATHER_REGISTERS, FINDING_REGISTERS, SPARE_REGISTERS = 32, 24, 56, 16
local START_CYCLES = 1500 -- to set up the barriers and share out the registers
local STEP_CYCLES = 130 -- of a warpgroup, to wait and hand over. A third hides more of all that is no product
local PRODUCTS_PER_CYCLE = 2048 -- multiply-adds of one SM
local BYTES_PER_CYCLE = 32 -- that one block draws from memory

---@param plan AttentionPlan
function producer.split_tile(plan)
  local choices, ring = plan.choices, plan.ring
  unless(choices.aligned ~= false, "the producer pipeline needs aligned rows, unless it is general")
  for _, key in ipairs { "waves", "divide", "atom", "sequencer", "loads", "lds", "q", "k_slice" } do
    unless(choices[key] == nil, "the producer pipeline has no choice of %s", key)
  end
  local widens_all = plan.general and plan.kv ~= plan.dtype -- which takes more of the registers
  ring.halves = plan.v_dim > MOST_COLUMNS
  local tile = choices.tile
    or ring.halves and { GROUP_ROWS, plan.latent and plan.kv == plan.dtype and 64 or 32 }
    or { 128, widens_all and 48 or plan.v_dim > 128 and 64 or 128 }
  plan.tile, ring.consumers = { q = tile[1], kv = tile[2] }, ring.halves and 2 or tile[1] // GROUP_ROWS
  unless(ring.halves or not plan.latent, "under producer, a latent v_dim must be more than %d", MOST_COLUMNS)
  unless(
    not ring.halves or tile[1] == GROUP_ROWS and plan.v_dim % 128 == 0 and not choices.turns,
    "a v_dim over %d must be a multiple of 128, with a tile of 64 rows and no turns",
    MOST_COLUMNS
  )
  unless(tile[1] % GROUP_ROWS == 0 and ring.consumers <= 3, "the tile must have 64, 128 or 192 rows")
  unless(tile[2] % PRODUCT_K == 0 and tile[2] <= 256, "the tile's keys must be a multiple of 16, up to 256")
  plan.waves = { q = tile[1] // GROUP_ROWS * GROUP_WAVES, kv = ring.halves and 2 or 1 }
  plan.launch.threads = GROUP_THREADS * (ring.consumers + 1)
  plan.mma.atom = targets.atoms_for(plan.target, plan.dtype.name)[1]
  plan.mma.shape = ("%dx%dx%d"):format(GROUP_ROWS, tile[2], PRODUCT_K)
  plan.loop.stages, plan.loop.slices = choices.stages or 2, 1
  ring.pingpong, plan.skips_panels = choices.turns, plan.general
  unless(plan.loop.stages >= 2, "the producer pipeline needs two stages or more")
  unless(not ring.pingpong or ring.consumers > 1, "one warpgroup cannot take turns")
end

---@param plan AttentionPlan
---@param q_slots integer
local function map_lds(plan, q_slots)
  local ring = plan.ring
  ring.q_slots = q_slots
  local reserve = lds_map.begin(plan.lds)
  reserve("ring of Q", q_slots * plan.tile.q * plan.k.columns * plan.dtype.bytes)
  plan.k.offset = reserve("ring of K", plan.loop.stages * plan.k.bytes)
  plan.v.offset = plan.latent and plan.k.offset or reserve("ring of V", plan.loop.stages * plan.v.bytes)
  local weight_bytes = 2 * -(-plan.mma.shares.scores // 8) * 16 + 8 -- of a thread, with what rescales its two rows
  ring.weights_at = reserve("weights that pass", ring.halves and GROUP_THREADS * weight_bytes or 0)
  ring.work_tiles, ring.work_bytes = WORK_TILES, WORK_BYTES
  ring.work_at = reserve("posted tiles", ring.work_tiles * WORK_BYTES)
  local barriers = 4 * plan.loop.stages + 2 * q_slots + WORK_TILES + 1
  ring.barriers_at = reserve("the slots' barriers", MBARRIER_BYTES * barriers)
end

--- The next tile's Q gets a slot of its own, unless that costs a CU its second block.
---@param plan AttentionPlan
local function choose_q_slots(plan)
  local lds = plan.target.lds
  map_lds(plan, 2)
  if plan.lds.bytes > (plan.launch.blocks_per_cu == 2 and (lds - RESERVED_LDS) // 2 or lds) then
    map_lds(plan, 1)
  end
  lds_map.check(plan)
end

--- The loading warpgroup hands the registers that it does not need to the others.
---@param plan AttentionPlan
local function share_registers(plan)
  local launch = plan.launch
  local target, shares, groups = plan.target, plan.mma.shares, plan.ring.consumers + 1
  -- One step's weights are multiplied while the next step's scores arrive.
  local scores = plan.ring.halves and shares.scores or shares.scores * 3 // 2
  plan.registers.estimate = shares.rows * (shares.outputs + scores) + LOOP_OVERHEAD
  local kept = plan.paged and 32 + math.max(2, -(-plan.k.keys // 4)) * 8 or 32
  if plan.k.source == "registers" then
    local function with(loads) return kept + -(-loads // 4) * 8 end
    local loads = plan.latent and plan.k.loads or plan.k.loads + plan.v.loads
    local room = target.simd_registers // groups // 8 * 8 * groups - plan.ring.consumers * plan.registers.estimate
    plan.ring.loads_ahead = not plan.general and with(loads) <= room
    kept = with(plan.ring.loads_ahead and loads or math.max(plan.k.loads, plan.v.loads))
  end
  kept = kept + (plan.general and GATHER_REGISTERS or 0)
  local function at_launch(blocks)
    return target.simd_registers // blocks // groups // 8 * 8
  end
  local function left_for_each(blocks)
    return math.min((at_launch(blocks) * groups - kept) // plan.ring.consumers // 8 * 8, target.wave_registers)
  end
  -- An instruction's operands must fit in the registers that the kernel starts with.
  local widest = shares.rows * math.max(shares.outputs, shares.scores) + LOOP_OVERHEAD
  local fit_twice = 2 * plan.lds.bytes + RESERVED_LDS <= target.lds
    and plan.registers.estimate <= left_for_each(2)
    and widest <= at_launch(2)
  launch.blocks_per_cu = plan.ring.consumers == 1 and fit_twice and 2 or 1
  local at_entry = at_launch(launch.blocks_per_cu)
  unless(widest <= at_entry, "one wgmma needs about %d registers a lane, and has %d", widest, at_entry)
  launch.bound = launch.blocks_per_cu
  -- Finding a tile takes more than loading does, if the others can spare it.
  local ample = -(-(plan.registers.estimate + SPARE_REGISTERS) // 8) * 8
  local limit = left_for_each(launch.blocks_per_cu)
  kept = math.max(kept, FINDING_REGISTERS + (plan.paged and plan.wide and SPARE_REGISTERS or 0))
  limit = math.min(limit, math.max(ample, left_for_each(launch.blocks_per_cu)))
  plans.check_registers(plan, limit)
  if limit < target.wave_registers then
    plan.registers.consumer = limit
    plan.registers.producer = at_entry * groups - plan.ring.consumers * limit
  end
end

---@param plan AttentionPlan
local function estimate_cycles(plan)
  local elements = plan.tile.kv * (plan.dim + plan.v_dim)
  local matrix, vector = GROUP_ROWS * elements // PRODUCTS_PER_CYCLE, work.vector_instructions(plan)
  -- Fitted to an H100. A lone warpgroup shares its keys with no other, and so leans on L2.
  local loading_percent = ({ tma = 0, direct = 10, registers = 35 })[plan.k.source]
  local percent = 100 + loading_percent + (plan.ring.consumers == 1 and 25 or plan.ring.pingpong and 0 or 3)
  percent = percent + (plan.general and 30 or 0) -- it waits for each product
  local each = (work.overlapped(matrix, vector * 3 // 2) + STEP_CYCLES) * (plan.ring.consumers == 3 and 81 or 91) // 100
  plan.cycles.step = (plan.ring.halves and matrix + 2 * vector or plan.ring.consumers * each) * percent // 100
  local bytes = plan.tile.kv * work.loaded_columns(plan) * plan.kv.bytes
  local loading = math.max(work.MEMORY_LATENCY // (plan.loop.stages - 1), bytes // BYTES_PER_CYCLE)
  if plan.k.source == "registers" then -- K and then V are awaited and widened
    loading = work.MEMORY_LATENCY + elements // GROUP_THREADS * 6
  end
  plan.cycles.wait = math.max(matrix + vector * 7 // 2, loading) * 86 // 100
  plan.cycles.tile = work.tile_cycles(plan) + START_CYCLES
  plan.loop.in_flight = plan.k.source == "registers" and 1 or plan.loop.stages
end

---@param plan AttentionPlan
function producer.complete(plan)
  unless(not (plan.widens_first and plan.paged), "a cache that is widened first may have any pages, without `paged`")
  -- The loading threads widen fp8 on the way, and then pages cost no more.
  local source = plan.kv ~= plan.dtype and "registers" or plan.paged and "direct" or "tma"
  plan.paged = source ~= "tma"
  plan.k, plan.v = stream.pair(plan, source)
  plan.v.source = plan.latent and "k" or source
  stream.for_descriptors(plan.k, plan, GROUP_THREADS)
  stream.for_descriptors(plan.v, plan, GROUP_THREADS)
  plan.ring.streams, plan.ring.notice = { plan.k, not plan.latent and plan.v or nil }, NOTICE_KEYS // plan.tile.kv
  -- Beside TMA, one warp finds the tiles and one issues the loads.
  plan.ring.q_copiers = plan.paged and GROUP_THREADS or GROUP_THREADS // 2
  plan.launch.persistent, plan.launch.tensor_maps = true, plan.paged and {} or { "k", not plan.latent and "v" or nil }
  map_lds(plan, 1)
  share_registers(plan)
  choose_q_slots(plan)
  -- Two warps would not keep up with the rows of three warpgroups.
  plan.ring.drains = not plan.paged and plan.tile.q < 192 and plan.ring.q_slots > 1 and plan.v.columns <= plan.k.columns
    and not plan.ring.halves
  estimate_cycles(plan)
end

return producer
