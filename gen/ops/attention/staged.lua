-- The plan of the pipelines whose waves stage K and V themselves: lockstep and pingpong.

local estimate_cycles = require "attention.cycles"
local lds_map = require "lds_map"
local plans = require "plans"
local rejection = require "rejection"
local stream = require "attention.stream"
local targets = require "hardware.targets"

local unless = rejection.unless

local staged = {}

local SIMDS, CHUNK_ELEMENTS, DECODE_ROWS = 4, 8, 32
-- Addresses, counters and temporaries, as the compilers were seen to need them.
local LOOP_OVERHEAD, REGISTERS_PER_ROW, SPARE_REGISTERS = 28, 6, 8
local MOST_PENDING_LOADS = 63

---@param value integer
---@return boolean
local function is_power_of_two(value)
  return value & value - 1 == 0
end

--- Without a choice, the first of the largest atoms that fit a wave's rows.
---@param plan AttentionPlan
local function choose_atom(plan)
  local mma = plan.mma
  local wanted, offered = table.concat(plan.choices.atom or {}, "x"), {}
  local rows = plan.waves.kv == 1 and plan.tile.q // plan.waves.q or 16
  for index, atom in ipairs(targets.atoms_for(plan.target, plan.dtype.name)) do
    offered[index] = ("%dx%dx%d"):format(atom.m, atom.n, atom.k)
    local better = not mma.atom or atom.m > mma.atom.m and rows % atom.m == 0
    if offered[index] == wanted or wanted == "" and better then
      mma.atom, mma.shape = atom, offered[index]
    end
  end
  unless(mma.atom, "%s has no %s atom, only %s", plan.arch, wanted, table.concat(offered, ", "))
  unless(plan.waves.kv == 1 or mma.atom.m == 16, "waves that split the keys need an atom of 16 rows")
end

---@param plan AttentionPlan
---@return integer[] tile
---@return integer[] waves
local function choose_shape(plan)
  local choices, wave = plan.choices, plan.target.wave
  local atom_keys = targets.atoms_for(plan.target, plan.dtype.name)[1].n
  if plan.wide and not choices.waves then -- as many waves share each row as it takes to hold Q and O
    local tile = choices.tile or { 16, 32 }
    return tile, { 1, 256 // wave }
  end
  -- Where Q and the outputs of 16 rows would fill a wave's registers, waves share the rows.
  local shared = plan.general or not (choices.tile or choices.waves) and plan.dim // 2 + plan.v_dim >= 10 * wave
  local count = plan.pipeline == "pingpong" and 8 or shared and 256 // wave or plan.target.attention_waves or 4
  -- About as many rows as a wave has registers for.
  local rows = plan.dim + plan.v_dim <= 4 * wave and 32 or 16
  local tile = choices.tile -- shared rows take 32 keys, which waves split no finer than into atoms
    or shared and { math.max(wave, 16 * count // (32 // atom_keys)), 32 }
    or { count * rows, (plan.v_dim > 128 or plan.holes) and 32 or 64 }
  local down = math.min(count, tile[1] // 16)
  return tile, choices.waves or { down, math.min(count // down, tile[2] // atom_keys) }
end

---@param plan AttentionPlan
function staged.split_tile(plan)
  local launch = plan.launch
  local tile, waves = choose_shape(plan)
  plan.tile, plan.waves = { q = tile[1], kv = tile[2] }, { q = waves[1], kv = waves[2] }
  launch.threads = waves[1] * waves[2] * plan.target.wave
  unless(is_power_of_two(tile[2]) and tile[2] >= 32, "the tile's keys must be a power of two, from 32")
  unless(is_power_of_two(launch.threads) and launch.threads <= 1024, "the threads must be a power of two, up to 1024")
  unless(tile[2] <= plan.target.wave or not plan.holes, "holes need a lane for each of the tile's keys")
  choose_atom(plan)
  local has_keys_for_all = tile[2] % (waves[2] * plan.mma.atom.n) == 0
  local divide = plan.choices.divide or plan.wide and (waves[1] == 1 or not has_keys_for_all) and "dim"
  plan.mma.divides_dim = divide == "dim" and waves[2] > 1
  plan.mma.repeated = plan.mma.atom.chunks > 1
end

---@param plan AttentionPlan
local function choose_sources(plan)
  local choices, target, loop = plan.choices, plan.target, plan.loop
  -- Only a buffer descriptor clips a range for nothing. Without one, pages cost no more.
  local has_descriptors = target.driver == "hip"
  plan.paged = plan.paged or not has_descriptors
  -- clang counts a direct load without a descriptor among the LDS reads, and then waits too little.
  local can_be_direct = not (plan.paged and has_descriptors)
    and not (plan.unaligned or plan.kv ~= plan.dtype or choices.lds == "pad" or plan.holes or plan.chunked)
  loop.usual_loads = can_be_direct and target.transposing_read and "direct" or "registers"
  loop.direct = (choices.loads or loop.usual_loads) == "direct"
  unless(target.direct_bytes[1] or not loop.direct, "%s has no direct loads to LDS", plan.arch)
  unless(
    can_be_direct or not loop.direct,
    "fp8, unaligned rows, padding, holes, a chunked cache and, on CDNA, pages need loads = registers"
  )
  -- So few rows are for decode, where one tile has all the queries of its keys.
  loop.reads_once = has_descriptors and plan.tile.q <= DECODE_ROWS
  local slice = choices.k_slice or plan.dim
  unless(plan.dim % slice == 0 and slice % 32 == 0, "k_slice must be a multiple of 32 that divides dim")
  loop.slices = plan.dim // slice
  local shares_dim, chunk = plan.mma.divides_dim and plan.waves.kv or 1, CHUNK_ELEMENTS * plan.mma.shares.sharers
  plan.mma.q_chunks = -(-plan.dim // chunk // shares_dim)
  local is_plain = loop.slices == 1 and choices.q ~= "lds"
  unless(is_plain or not (plan.latent or plan.mma.divides_dim), "latent and divide = dim take no k_slice or q = lds")
  local staging = plan.unaligned and "gathered" or "registers"
  local source = loop.direct and "direct" or staging
  plan.k, plan.v = stream.pair(plan, source)
  plan.k.chunked, plan.v.chunked = plan.chunked, plan.chunked
  if target.transposing_read and not plan.chunked then
    plan.v.reads_transposed = true
  elseif plan.latent then
    plan.v.turned = true
  else
    plan.v.source, plan.v.transposed = staging, true
  end
  if plan.latent then return stream.for_latent(plan) end
  for _, x in ipairs { plan.k, plan.v } do
    stream.for_fragments(x, plan)
  end
end

---@param plan AttentionPlan
local function choose_order(plan)
  local choices, loop = plan.choices, plan.loop
  unless(not choices.turns, "only the producer pipeline has a choice of turns")
  if plan.pipeline == "pingpong" then
    unless(plan.waves.q == 8 and plan.waves.kv == 1, "pingpong takes 8x1 waves")
    loop.stages, loop.ring = choices.stages or 2, true
    unless(not choices.sequencer and loop.stages >= 2, "pingpong has two stages or more, and no choice of sequencer")
  else
    loop.stages = choices.stages or plan.latent and 2 or 1
    unless(loop.stages > 1 or not plan.latent, "a latent cache is read while it is loaded, which takes two stages")
    loop.sequencer = choices.sequencer or plan.unaligned and "none" or "spread"
    loop.ring = loop.direct and loop.stages > 1
  end
  local values = plan.latent and plan.k or plan.v
  unless(loop.stages <= 2 or values.source == "direct", "loads through registers have one or two stages")
  unless((loop.stages - 2) * (plan.k.loads + plan.v.loads) < MOST_PENDING_LOADS, "too many loads are in flight")
  unless(loop.slices == 1 or loop.stages == 1, "slices of K go with one stage")
  plan.skips_panels = plan.general and loop.slices == 1 and loop.sequencer == "none"
  -- Where all outputs are rescaled in every step, or products are few, packing saves more than it costs.
  plan.softmax.unpacked = plan.target.packed_f32_waits and plan.softmax.lazy and plan.tile.q > DECODE_ROWS
  loop.buffers = loop.ring and loop.stages or 1
  plan.mma.reads_ahead = (plan.mma.atom.m * plan.mma.atoms.q >= 32 and 2 or 4) // plan.mma.atom.chunks
  if plan.pipeline == "pingpong" then
    -- Only one wave of a SIMD multiplies at a time, so its own products have to cover LDS's latency.
    local chunk = CHUNK_ELEMENTS * plan.mma.shares.sharers
    local fewest = math.min(plan.tile.kv * plan.v_dim, plan.dim * plan.tile.kv) // (chunk * plan.mma.atom.n)
    plan.mma.reads_ahead = math.min(4, fewest)
  end
end

--- A buffer that is named by a constant is an array of its own, so that the compiler sees which
--- reads a direct load cannot touch. A ring is one array, where it would only suspect them all.
---@param plan AttentionPlan
local function map_lds(plan)
  local loop = plan.loop
  local add = lds_map.begin(plan.lds)
  local parts = plan.mma.divides_dim and plan.waves.kv or plan.waves.kv > 1 and 1 or 0 -- of a score, in LDS
  local score_bytes = 4 * plan.tile.q * plan.tile.kv * parts
  local can_take_turns = plan.wide and not loop.direct and loop.slices == 1 and plan.choices.q ~= "lds"
  loop.one_buffer = plan.latent or can_take_turns and plan.k.bytes + plan.v.bytes + score_bytes > plan.target.lds
  plan.k.offset = add("k_lds", math.max(plan.k.bytes, loop.one_buffer and plan.v.bytes or 0) * loop.buffers)
  if loop.slices > 1 then
    add("odd_k_lds", plan.k.bytes)
  end
  local q_bytes = 0 -- of one panel, which passes before the first keys arrive
  if plan.choices.q == "lds" then
    loop.q_buffer, q_bytes = loop.ring and "lds" or "v_lds", plan.tile.q * plan.waves.kv * plan.k.pitch
  end
  local v_bytes = math.max(plan.v.bytes * loop.buffers, q_bytes - (loop.ring and plan.lds.bytes or 0))
  plan.v.offset = loop.one_buffer and plan.k.offset or add("v_lds", v_bytes)
  add("scores_lds", score_bytes)
  lds_map.check(plan)
  plan.lds.buffers = loop.ring and { { name = "lds", offset = 0, bytes = plan.lds.bytes } } or plan.lds.map
end

---@param plan AttentionPlan
---@param x KeyStream
---@return integer staging
---@return integer addresses
local function stream_registers(plan, x)
  if x.source == "k" then return x.turned and (plan.mma.repeated and 56 or 16) or 0, 2 end
  local staging = x.source == "direct" and 0 or x.loads // x.slices * x.elements * plan.kv.bytes // 4
  return staging, (x.by_row and 2 * x.keys + 4 or x.loads) + x.panel // 32 * plan.mma.atom.chunks
end

---@param plan AttentionPlan
local function count_registers(plan)
  local mma, softmax, registers = plan.mma, plan.softmax, plan.registers
  local target, shares = plan.target, mma.shares
  local k_staging, k_addresses = stream_registers(plan, plan.k)
  local v_staging, v_addresses = stream_registers(plan, plan.v)
  local staging = plan.loop.stages > 1 and k_staging + v_staging or math.max(k_staging, v_staging)
  local queries = 4 * mma.q_chunks
  local per_score = (softmax.scores == "bias" or softmax.scores == "any") and 2 or 1 -- the bias arrives beside it
  per_score = mma.divides_dim and math.max(per_score, math.min(plan.waves.kv, 3)) or per_score -- or its parts do
  registers.estimate = shares.rows * (shares.outputs + queries + per_score * shares.scores + 4 + REGISTERS_PER_ROW)
    + (staging + k_addresses + v_addresses + 4 * mma.atom.chunks * (mma.reads_ahead + 1))
    + (target.attention_overhead or LOOP_OVERHEAD)
  -- The vector unit works on scores and sums, so accumulator registers would only cost copies.
  local waves_per_simd = -(-plan.launch.threads // target.wave // SIMDS)
  local limit = math.min(target.operand_registers, target.simd_registers // waves_per_simd)
  if mma.repeated then
    -- Q is joined once where there is room to spare. Else a chunk at a time is, as the weights are.
    local joined = registers.estimate + shares.rows * queries * (mma.atom.chunks - 1)
    mma.joins_queries = joined + SPARE_REGISTERS > limit
    registers.estimate = mma.joins_queries and registers.estimate or joined
  end
  registers.crowded = registers.estimate + 2 * SPARE_REGISTERS >= limit
  plans.check_registers(plan, limit)
  local by_registers = target.simd_registers // (math.min(registers.estimate + 16, limit) * waves_per_simd)
  -- NVIDIA's estimates were fitted as if every block had a wave on each SIMD.
  plan.loop.abreast = target.driver == "hip" and math.max(1, SIMDS * target.wave // plan.launch.threads) or 1
  local most = math.min(by_registers, 4) * plan.loop.abreast
  plan.launch.blocks_per_cu = math.max(1, math.min(targets.blocks_in_lds(target, plan.lds.bytes), most))
  local fit = -(-targets.blocks_in_lds(target, plan.lds.bytes) * plan.launch.threads // target.wave // SIMDS)
  plan.launch.bound = target.bounds_count == "waves" and math.max(math.min(fit, 2), waves_per_simd) or 1
end

--- Sharing them keeps V's addresses in registers from K's turn on.
---@param plan AttentionPlan
local function choose_look_ups(plan)
  local has_lanes = plan.target.driver == "hip" and plan.tile.kv <= plan.target.wave
  plan.loop.shares_look_ups = plan.paged and has_lanes and not (plan.unaligned or plan.holes or plan.registers.crowded)
end

---@param plan AttentionPlan
function staged.complete(plan)
  choose_sources(plan)
  choose_order(plan)
  map_lds(plan)
  count_registers(plan)
  choose_look_ups(plan)
  estimate_cycles(plan)
end

return staged
