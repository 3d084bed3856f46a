-- The plan of the pipelines whose waves stage their own operands: lockstep and pingpong.

local epilogue = require "gemm.epilogue"
local estimate_cycles = require "gemm.cycles"
local layout = require "layout"
local lds_map = require "lds_map"
local lists = require "lists"
local literal = require "gemm.literal"
local operands = require "gemm.operand"
local plans = require "plans"
local rejection = require "rejection"
local scales = require "gemm.scales"
local schedule = require "gemm.schedule"
local sequencer = require "sequencer"
local targets = require "hardware.targets"
local waits = require "gemm.waits"

local unless = rejection.unless

---@class GemmLoop the loop over K; of the producer pipeline it has only `stages`
---@field stages integer
---@field direct? boolean whether loads go straight to LDS
---@field usual_loads? string
---@field rolls? boolean whether each fragment is read just before its use, and not a part ahead
---@field usual_reads? string
---@field buffers integer in LDS
---@field usual_buffers integer
---@field sequencer? string
---@field pinned? boolean whether the compiler must keep the order of the steps
---@field steps Step[] of one iteration
---@field prologue Step[][]
---@field first_wait integer direct loads that may be in flight when the first tile is read
---@field unroll integer iterations in the loop's text

local SIMDS = 4
-- Addresses, counters and temporaries, as the compilers were seen to need them.
local LOOP_OVERHEAD, EPILOGUE_OVERHEAD, GATHER_OVERHEAD, EXPANSION_OVERHEAD = 20, 56, 40, 24
-- Longer loops take long to compile and outgrow the instruction cache.
local MOST_SLOTS = 2048
-- So few sums are done before one trip to memory, and the terms of their epilogue take few registers.
local FEW_ATOMS = 4
local JOINED_ATOMS = 16 -- that a wave has on their way at once, of other slices
local MOST_PADDING = 32 -- bytes a row

---@param plan GemmPlan
local function choose_atom(plan)
  local wanted, offered = table.concat(plan.choices.atom or {}, "x"), {}
  for index, atom in ipairs(targets.atoms_for(plan.target, plan.dtype.name)) do
    offered[index] = ("%dx%dx%d"):format(atom.m, atom.n, atom.k * plan.tile.depth // plan.tile.k)
    if wanted == "" or offered[index] == wanted then
      plan.mma.atom, plan.mma.shape = atom, offered[index]
      return
    end
  end
  unless(false, "%s has no %s atom for %s, only %s", plan.arch, wanted, plan.dtype.name, table.concat(offered, ", "))
end

---@param plan GemmPlan
---@return integer[]
local function usual_waves(plan)
  local tile, target = plan.tile, plan.target
  if plan.pipeline == "pingpong" then
    return { 2, 4 }
  end
  local sums = tile.m * tile.n * plan.sides * (plan.scale == "block" and 2 or 1) // (4 * target.wave)
  -- Weights bypass LDS, so waves that shared them would each load them.
  if (plan.choices.k_waves or 1) > 1 then return { 1, math.max(1, 4 // plan.choices.k_waves) } end
  local down = (plan.op == "flatmm" or tile.m < 2 * plan.mma.atom.m) and 1 or 2
  local most_sums = target.usual_sums or plan.general and not plan.role and 32 or sums
  local eight = sums > most_sums and tile.n % (8 // down * plan.mma.atom.n) == 0
  return { down, (eight and 8 or 4) // down }
end

---@param plan GemmPlan
local function split_tile(plan)
  local mma = plan.mma
  local tile, atom = plan.tile, mma.atom
  local waves = plan.choices.waves or usual_waves(plan)
  plan.waves = { m = waves[1], n = waves[2], k = plan.choices.k_waves or 1 }
  plan.launch.threads = waves[1] * waves[2] * plan.waves.k * plan.target.wave
  unless(plan.launch.threads <= 1024, "%dx%d waves are more than 1024 threads", waves[1], waves[2])
  unless(
    tile.m % (waves[1] * atom.m) == 0 and tile.n % (waves[2] * atom.n) == 0,
    "%dx%d waves of %dx%d atoms do not divide the %dx%d tile",
    waves[1],
    waves[2],
    atom.m,
    atom.n,
    tile.m,
    tile.n
  )
  plan.wave_tile = { m = tile.m // waves[1], n = tile.n // waves[2] }
  local part_k = atom.k * atom.parts
  local least_k = part_k * math.max(1, plan.weights.density // atom.chunks) * plan.waves.k
  unless(
    tile.k % least_k == 0 and plan.tile.row_bytes & plan.tile.row_bytes - 1 == 0,
    "the tile's K of %d is not %d times a power of two",
    tile.depth,
    least_k * tile.depth // tile.k
  )
  mma.parts = tile.k // plan.waves.k // part_k
  mma.atoms = { m = plan.wave_tile.m // atom.m, n = plan.wave_tile.n // atom.n }
end

--- A lane has four adjacent sums of an atom. Where two atoms take their rows of B in turn it has eight,
--- and so 16 bytes of a 16-bit output.
---@param plan GemmPlan
local function choose_way_out(plan)
  local mma, output = plan.mma, plan.output
  local adjacent = mma.atom.m == 16 and plan.target.wave == 64 and not plan.general
  local is_short = plan.epilogue.affine and plan.sides == 1 and plan.role ~= "gate_up" and not output.exact
  local takes_terms = adjacent and plan.role == "down" and plan.out.name == "f16" -- those are f32
  local has_few = mma.atoms.m * (plan.role and FEW_ATOMS // 2 or mma.atoms.n) <= FEW_ATOMS
  local has_runs = mma.atoms.n * 4 % output.vector == 0
  output.is_direct = adjacent and is_short and not takes_terms and output.vector * plan.out.bytes == 16
    and (has_runs or has_few and not plan.role)
    and (plan.op == "flatmm" or plan.choices.lds ~= "pad") -- no padding keeps such rows of B in different banks
  output.terms_ahead = output.is_direct and has_few
  plan.launch.prefetches = adjacent and (has_few or plan.role and plan.tile.m <= 32)
  output.joins_many = output.stream_k and output.terms_ahead
  output.slices_at_once = output.joins_many and JOINED_ATOMS // (mma.atoms.m * mma.atoms.n) or nil
  output.shuffles = not output.terms_ahead or output.atomic
  output.run = output.is_direct and not has_runs and 4 or output.run
  local has_whole_blocks = plan.scale == "block" and plan.tile.n % scales.BLOCK == 0
    and plan.wave_tile.n <= scales.BLOCK
  output.quantises = adjacent and plan.role == "gate_up" and plan.scales_a and mma.atoms.n % 2 == 0
    and (plan.weights.mx or has_whole_blocks or plan.choices.keeps_rows)
  mma.paired = output.is_direct and output.run == 8 or output.quantises
end

--- The operand whose registers are worth freeing early changes slowest.
---@param plan GemmPlan
local function order_slots(plan)
  local mma, choices = plan.mma, plan.choices
  local can_roll = plan.pipeline == "lockstep" and not plan.weights.expanded and not mma.atom.across
    and type(choices.sequencer) ~= "table" and choices.schedule ~= "interwave"
  unless(can_roll or choices.reads ~= "rolling", "rolling reads need lockstep with a named sequencer, and weights "
    .. "that are multiplied as they are")
  plan.loop.usual_reads = can_roll and plan.scale == "block" and (choices.sequencer or "spread") == "spread"
    and "rolling" or "parts"
  plan.loop.rolls = (choices.reads or plan.loop.usual_reads) == "rolling"
  local a, b = { mma.atoms.m, "a", 1 }, { mma.atoms.n * plan.sides, "b", 1 }
  local step, part, in_block = { mma.atom.parts, "step", 1 }, { mma.parts, "part", 1 }, scales.parts_in_block(plan)
  if plan.loop.rolls and plan.scale == "block" then -- an atom's block of K ends as soon as it can
    mma.order = { step, { in_block, "part", 1 }, b, a, { mma.parts // in_block, "part", in_block } }
  else
    mma.order = plan.op == "flatmm" and not plan.loop.rolls and { a, step, b, part } or { b, step, a, part }
  end
  mma.slots = layout.size(mma.order)
  unless(mma.slots <= MOST_SLOTS, "the loop has %d matrix instructions, more than %d", mma.slots, MOST_SLOTS)
end

---@param plan GemmPlan
local function choose_sources(plan)
  local choices, weights = plan.choices, plan.weights
  local can_wait = plan.op == "flatmm" and not plan.general and not plan.a.elementwise and choices.lds ~= "pad"
  local has_direct = #plan.target.direct_bytes > 0
  unless(has_direct or choices.loads ~= "direct", "%s has no direct loads", plan.arch)
  plan.loop.usual_loads = has_direct and can_wait and "direct" or "registers"
  plan.loop.direct = (choices.loads or plan.loop.usual_loads) == "direct"
  local is_plain = not (plan.general or plan.loop.direct or choices.lds or plan.a.elementwise or plan.b.elementwise)
  unless(is_plain or not plan.mma.atom.across, "the %s atom takes no general, loads, lds, a_op or b_op", plan.mma.shape)
  plan.lds.operands = plan.op == "flatmm" and { plan.a } or plan.operands
  for _, operand in ipairs(plan.loop.direct and plan.lds.operands or {}) do
    unless(operand.source ~= "transposed", "direct loads cannot transpose: they need layout nt")
    unless(not operand.elementwise, "a_op and b_op need loads = registers")
    unless(choices.lds ~= "pad", "direct loads fill LDS without gaps: they need lds = swizzle")
    operand.source = "direct"
  end
  if plan.op == "flatmm" then
    weights.usual_stages = (plan.sides == 2 or plan.general) and 1 or 2
    weights.stages = choices.weight_stages or weights.usual_stages
    local may_be_dirty = not weights.scale_bytes -- padding
    weights.ragged = may_be_dirty and (plan.realigns or plan.a.vector < weights.chunk_k)
  end
end

---@param plan GemmPlan
---@param fewest integer
---@return integer
local function usual_buffers(plan, fewest)
  local wanted, rows = plan.target.usual_buffers or fewest, 0
  for _, operand in ipairs(plan.lds.operands) do
    rows = rows + operand.rows
  end
  local pitch = plan.tile.row_bytes + (plan.choices.lds == "pad" and MOST_PADDING or 0)
  if plan.general then -- one buffer is less to compile, but keeps a whole K tile in registers
    return not plan.role and plan.mma.parts > 2 and plan.target.wave_registers <= 256 and 2 or fewest
  end
  return wanted * rows * pitch <= plan.target.lds and math.max(wanted, fewest) or fewest
end

---@param plan GemmPlan
local function choose_depth(plan)
  local loop = plan.loop
  local choices, pingpong = plan.choices, plan.pipeline == "pingpong"
  loop.stages = choices.stages or loop.direct and pingpong and 1 or 2
  unless(loop.direct or loop.stages <= 2, "loads through registers have one or two stages, not %d", loop.stages)
  local fewest = pingpong and 2 or 1
  if loop.direct then
    fewest = pingpong and loop.stages + 1 or math.max(2, loop.stages)
  end
  loop.usual_buffers = usual_buffers(plan, fewest)
  loop.buffers = choices.lds_buffers or loop.usual_buffers
  unless(loop.buffers >= fewest, "this pipeline needs at least %d LDS buffers", fewest)
  unless(loop.buffers <= (loop.direct and 4 or 2), "this pipeline cannot use %d LDS buffers", loop.buffers)
end

---@param plan GemmPlan
local function map_lds(plan)
  operands.plan(plan.a, plan, 0)
  operands.plan(plan.b, plan, plan.a.lds_bytes)
  local buffer, waves = plan.a.lds_bytes + plan.b.lds_bytes, plan.waves.m * plan.waves.n
  plan.output.shuffle = epilogue.shuffle(plan, waves, math.max(buffer, 16 * 1024))
  local shuffle_bytes, offset = waves * plan.output.shuffle.wave_bytes, 0
  if plan.output.quantises then shuffle_bytes = math.max(shuffle_bytes, 16 * plan.tile.m * plan.waves.n) end
  local partial_bytes = (plan.waves.k - 1) * plan.tile.m * plan.tile.n * plan.sides * 4
  plan.lds.map, plan.lds.buffers, plan.output.partial_at = {}, {}, shuffle_bytes
  for index = 0, plan.loop.buffers - 1 do
    for _, operand in ipairs(plan.lds.operands) do
      local name = ("%s, buffer %d"):format(operand.name:upper(), index)
      table.insert(plan.lds.map, { name = name, offset = offset + operand.lds_offset, bytes = operand.lds_bytes })
    end
    local bytes = index == 0 and math.max(buffer, shuffle_bytes + partial_bytes) or buffer
    plan.lds.buffers[index + 1], offset = { name = "lds" .. index, offset = offset, bytes = bytes }, offset + bytes
  end
  table.insert(plan.lds.map, { name = "C-shuffle, after the loop", offset = 0, bytes = shuffle_bytes })
  if partial_bytes > 0 then
    table.insert(plan.lds.map, { name = "partial sums, after the loop", offset = shuffle_bytes, bytes = partial_bytes })
  end
  -- Scales must not cost a block its place on the CU.
  local blocks = math.max(1, math.min(targets.blocks_in_lds(plan.target, offset), 2))
  local room = math.min(plan.target.cu_lds // blocks, plan.target.lds) - offset
  local own = scales.of_rows(plan, room // plan.loop.buffers)
  if own and own.shared then
    own.lds_offset, offset = offset, offset + own.lds_bytes * plan.loop.buffers
    table.insert(plan.lds.map, { name = "the rows' scales", offset = own.lds_offset, bytes = offset - own.lds_offset })
  end
  plan.row_scales, plan.lds.bytes = own, offset
  lds_map.check(plan)
end

---@param plan GemmPlan
local function order_loop(plan)
  local loop = plan.loop
  local choices, wanted = plan.choices, plan.choices.sequencer or "spread"
  plan.a.uses, plan.b.uses = schedule.uses(plan, plan.a), schedule.uses(plan, plan.b)
  loop.pinned = wanted ~= "none"
  if plan.pipeline == "pingpong" then
    unless(plan.op == "gemm", "pingpong needs both operands in LDS")
    unless(plan.launch.threads == 8 * plan.target.wave, "pingpong takes eight waves")
    unless(not choices.sequencer and not choices.schedule, "pingpong has no choice of sequencer or schedule")
    loop.steps = schedule.pingpong(plan)
  else
    local listed = type(wanted) == "table"
    unless(not listed or choices.schedule ~= "interwave", "interwave takes only named sequencers")
    unless(not listed or loop.stages == 2, "a literal sequencer decides the stages itself")
    if type(wanted) == "table" then
      loop.steps = literal.order(plan, wanted)
    else
      loop.steps = schedule.lockstep(plan, wanted)
    end
    loop.sequencer = sequencer.name(wanted, loop.steps, function(rule)
      return schedule.lockstep(plan, rule)
    end)
  end
  waits.complete(plan)
end

--- Registers that only loads and matrix instructions touch, and the others.
---@param plan GemmPlan
---@return integer weights
---@return integer others
local function loop_registers(plan)
  local mma = plan.mma
  local others = 4 * waits.live_fragments(plan) + operands.registers(plan.a) + operands.registers(plan.b)
  others = others + (plan.general and GATHER_OVERHEAD or LOOP_OVERHEAD)
  others = others + (plan.output.terms_ahead and epilogue.direct_registers(plan, mma.atoms.m) or 0)
  others = others + (plan.output.joins_many and 4 or 0)
  local own = plan.row_scales
  if own then
    local held = own.rows * own.depth * math.max(1, mma.scale_blocks) * (own.shared and own.bytes or 4) // 4
    local waiting = plan.loop.direct and math.max(1, plan.loop.stages - 1) or 1
    others = others + 2 * held + (own.a_loads + own.b_loads) * (waiting + (own.shared and 2 or 1))
  end
  local fragments = plan.op == "flatmm" and plan.b.loads * plan.b.sets or 0
  if plan.weights.expanded then
    local ahead = plan.weights.bits == 8 and not plan.general and plan.target.expands_ahead
    others = others + (ahead and 10 * plan.b.loads + EXPANSION_OVERHEAD or 0)
    return 0, others + 5 * fragments + plan.b.loads + EXPANSION_OVERHEAD + 4 * (mma.atom.chunks - 1)
  elseif plan.weights.mx then
    local scaled = plan.b.fragments // plan.b.per_atom
    others = others + scaled * (1 + mma.parts * plan.b.sets)
  end
  return 4 * fragments, others
end

---@param plan GemmPlan
local function count_registers(plan)
  local target, registers, launch = plan.target, plan.registers, plan.launch
  local held = plan.mma.atoms.m * plan.mma.atoms.n * plan.sides * layout.size(plan.mma.atom.result_register)
  local sums, weights, others = held, loop_registers(plan)
  if plan.scale == "block" then -- the vector unit adds partial sums to sums
    local promotion = plan.promotion --[[@as Promotion]]
    local apart = (promotion.lag // promotion.spread + 2) * layout.size(plan.mma.atom.result_register)
    sums, others = 0, others + sums + (plan.loop.rolls and math.min(apart, sums) or sums)
  end
  local waves_per_simd = -(-launch.threads // target.wave // SIMDS)
  local limit = math.min(target.wave_registers, target.simd_registers // waves_per_simd)
  local epilogue_overhead = target.epilogue_registers or EPILOGUE_OVERHEAD
  epilogue_overhead = epilogue_overhead + (plan.output.joins_many and 4 * JOINED_ATOMS or 0)
  registers.estimate = sums + math.max(weights + others, epilogue_overhead)
  plans.check_registers(plan, limit)
  unless(
    math.max(sums, others) <= target.operand_registers,
    "needs about %d registers of one kind, and has %d",
    math.max(sums, others),
    target.operand_registers
  )
  registers.separate_sums = registers.estimate > target.operand_registers and sums > 0
  -- Asking for room for more blocks takes registers away: only where that leaves a margin.
  local is_wasteful = not plan.role and (plan.op == "flatmm" or plan.dtype.bytes == 1)
  local margin = is_wasteful and target.register_margin or 32
  local by_registers = target.simd_registers // ((registers.estimate + margin) * waves_per_simd)
  launch.blocks_per_cu = math.max(1, math.min(targets.blocks_in_lds(target, plan.lds.bytes), by_registers, 4))
  local in_waves = math.max(1, math.min(launch.blocks_per_cu, 2) * launch.threads // target.wave // SIMDS)
  launch.bound = target.bounds_count == "waves" and in_waves or launch.blocks_per_cu
  local allowed = math.min(target.simd_registers // (launch.blocks_per_cu * waves_per_simd), limit)
  registers.spare = math.min(allowed - held, target.operand_registers) - epilogue_overhead
  plans.expect_blocks(plan)
end

---@param plan GemmPlan
local function plan_staged(plan)
  unless(plan.cluster.m * plan.cluster.n == 1, "only the producer pipeline has clusters")
  choose_atom(plan)
  split_tile(plan)
  plan.mma.scale_blocks = scales.blocks(plan, plan.wave_tile.n)
  choose_way_out(plan)
  order_slots(plan)
  plan.promotion = plan.scale == "block" and scales.promotion(plan) or nil
  choose_sources(plan)
  choose_depth(plan)
  map_lds(plan)
  order_loop(plan)
  if plan.scale == "block" and plan.loop.sequencer == "spread" and (plan.choices.sequencer or "spread") ~= "spread" then
    plan.choices = lists.copy(plan.choices) -- it has that one's name, and so must have its reads
    plan.choices.sequencer = nil
    return plan_staged(plan)
  end
  count_registers(plan)
  estimate_cycles(plan)
end

return plan_staged
