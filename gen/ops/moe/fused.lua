-- The second loop of a fused instance. The first leaves a block of the intermediate in LDS, the
-- bridge; every wave takes all of it into registers, and streams W2's rows past it.

local layout = require "layout"
local lists = require "lists"
local literal = require "gemm.literal"
local operands = require "gemm.operand"
local rejection = require "rejection"
local schedule = require "gemm.schedule"
local sequencer = require "sequencer"
local targets = require "hardware.targets"

local unless = rejection.unless

local WAVE_COLUMNS, SIMDS = 32, 4
local OVERHEAD = 48 -- registers

---@class DownLoop: GemmPlan
---@field stores integer pairs of output columns that a lane writes in one turn
---@field atomic boolean
---@field interleaved boolean
---@field bias boolean
---@field bridge {offset: integer, bytes: integer, pitch: integer}

---@param first GemmPlan
---@return DownLoop
local function shape_loop(first)
  local atom, waves = first.atom, first.waves.n
  ---@diagnostic disable-next-line: missing-fields
  local loop = { -- only what the weights' plan reads
    target = first.target,
    dtype = first.dtype,
    atom = atom,
    density = 1,
    sides = 1,
    weight_stages = 1,
    tile = { m = first.tile.m, n = waves * WAVE_COLUMNS, k = first.tile.n },
    atoms = { m = first.atoms.m, n = WAVE_COLUMNS // atom.n },
    parts = first.tile.n // (atom.k * atom.parts),
    stores = first.tile.m * WAVE_COLUMNS // 2 // first.target.wave,
    ---@diagnostic disable-next-line: missing-fields
    b = { name = "b", source = "packed" },
  } --[[@as DownLoop]]
  loop.slot_order =
    { { loop.atoms.m, "a", 1 }, { atom.parts, "step", 1 }, { loop.atoms.n, "b", 1 }, { loop.parts, "part", 1 } }
  loop.slots = layout.size(loop.slot_order)
  operands.plan(loop.b, loop, 0)
  loop.b.uses = schedule.uses(loop, loop.b)
  return loop
end

--- An interleaved store writes what the turn before it computed.
---@param loop DownLoop
---@param wanted string|string[]
local function order_loop(loop, wanted)
  local stores = loop.interleaved and loop.stores or 0
  local function order_by(rule)
    local outputs = {}
    for index = 1, stores do
      outputs[index] = { kind = "gst", index = index - 1 }
    end
    local loads = { from = 0, to = loop.slots, steps = schedule.weight_loads(loop) }
    return sequencer.place(rule, { loads, { from = 1, to = loop.slots, steps = outputs } }, 1)
  end
  if type(wanted) == "table" then
    local steps, listed = literal.read(loop, wanted, { gld_b = loop.b.loads, gst_o = stores })
    literal.rotate_weights(loop, listed.gld_b)
    loop.steps = steps
  else
    loop.steps = order_by(wanted)
  end
  loop.rule, loop.pinned = sequencer.name(wanted, loop.steps, order_by), wanted ~= "none"
end

--- The output is shuffled in the first loop's LDS, and the bridge follows that.
---@param first GemmPlan
---@param loop DownLoop
local function map_lds(first, loop)
  local buffer, offset = first.a.lds_bytes, 0
  local shuffle_bytes = first.waves.n * first.tile.m * WAVE_COLUMNS * 2
  first.lds_map = {}
  for index = 1, first.buffers do
    local bytes = index == 1 and math.max(buffer, shuffle_bytes) or buffer
    first.lds_map[index] = { name = "A, buffer " .. index - 1, offset = offset, bytes = buffer }
    first.lds_buffers[index], offset = { offset = offset, bytes = bytes }, offset + bytes
  end
  -- To quantise a row, the waves also exchange its largest magnitudes.
  local pitch, magnitudes = first.tile.n * first.dtype.bytes + 16, first.dtype.bytes == 1 and 4 * first.waves.n or 0
  loop.bridge = { offset = offset, bytes = first.tile.m * (pitch + magnitudes), pitch = pitch }
  lists.extend(first.lds_map, {
    { name = "the bridge", offset = offset, bytes = loop.bridge.bytes },
    { name = "C-shuffle, in the second loop", offset = 0, bytes = shuffle_bytes },
  })
  first.lds_bytes = offset + loop.bridge.bytes
  local lds = first.target.lds
  unless(first.lds_bytes <= lds, "needs %d bytes of LDS, and %s has %d", first.lds_bytes, first.arch, lds)
end

---@param first GemmPlan
---@param loop DownLoop
local function count_registers(first, loop)
  local target, per_simd = first.target, -(-first.waves.n // SIMDS)
  local sums = loop.atoms.m * loop.atoms.n * layout.size(loop.atom.result_register)
  loop.registers = 4 * loop.parts * (first.a.fragments + loop.b.fragments) + 2 * sums + 2 * loop.stores + OVERHEAD
  local limit = math.min(target.wave_registers, target.simd_registers // per_simd)
  unless(loop.registers <= limit, "the second loop needs about %d registers a lane, and has %d", loop.registers, limit)
  first.registers = math.max(first.registers, loop.registers)
  local by_registers = target.simd_registers // ((first.registers + 48) * per_simd)
  first.blocks_per_cu = math.max(1, math.min(targets.blocks_in_lds(target, first.lds_bytes), by_registers, 2))
  first.launch_bound = first.blocks_per_cu * (target.bounds_count == "waves" and per_simd or 1)
end

--- Also gives `first` the LDS and registers of both loops.
---@param first GemmPlan
---@param choices table
---@return DownLoop
return function(first, choices)
  unless(first.pipeline == "lockstep", "a fused instance needs the lockstep pipeline")
  unless(first.waves.m == 1, "a fused instance's waves lie side by side")
  unless(first.density == 1 and first.scale ~= "block", "4-bit weights and block scales need the staged form")
  unless(first.dtype.bytes == 2 or first.dtype.name == "i8", "a fused instance is for bf16, f16 or i8")
  unless(first.tile.n % 64 == 0, "a fused instance's tile is a multiple of 64 columns wide")
  local loop = shape_loop(first)
  local tile, wanted = loop.tile, choices.down_tile
  unless(not wanted or wanted[1] == tile.n and wanted[2] == tile.k, "fused, down_tile is { %d, %d }", tile.n, tile.k)
  loop.atomic, loop.bias = choices.reduce == "atomic", choices.bias == true
  loop.interleaved = choices.interleave ~= false
  order_loop(loop, choices.down_sequencer or "spread")
  map_lds(first, loop)
  count_registers(first, loop)
  local bytes = tile.n * tile.k * first.dtype.bytes
  loop.wait_cycles = math.max(first.wait_cycles, bytes // first.target.block_rate)
  loop.step_cycles = math.max(loop.slots * loop.atom.cycles, bytes // first.target.load_rate) + 300
  return loop
end
