-- The second loop of a fused instance. The first leaves a block of the intermediate in LDS, the
-- bridge; every wave takes all of it into registers, and streams W2's rows past it.

local layout = require "layout"
local lds_map = require "lds_map"
local lists = require "lists"
local literal = require "gemm.literal"
local operands = require "gemm.operand"
local plans = require "plans"
local rejection = require "rejection"
local schedule = require "gemm.schedule"
local sequencer = require "sequencer"
local targets = require "hardware.targets"

local unless = rejection.unless

local WAVE_COLUMNS, SIMDS = 32, 4
local OVERHEAD = 48 -- registers

---@class DownLoop: GemmPlan
---@field stores integer pairs of output columns that a lane writes in one iteration
---@field atomic boolean
---@field interleaved boolean
---@field bias boolean
---@field is_scaled boolean whether the first product quantises in its registers, and terms leave from theirs
---@field template string
---@field bridge {offset: integer, bytes: integer, pitch: integer}

---@param first GemmPlan
---@return DownLoop
local function shape_loop(first)
  local atom, waves = first.mma.atom, first.waves.n
  local atoms = { m = first.mma.atoms.m, n = WAVE_COLUMNS // atom.n }
  local depth = first.tile.n * first.tile.k // first.tile.depth
  unless(depth % (atom.k * atom.parts) == 0, "the tile's N is not a multiple of the atom's K")
  ---@type any only what the weights' plan reads
  local down = {
    target = first.target,
    dtype = first.dtype,
    sides = 1,
    weights = { density = first.weights.density, mx = first.weights.mx, stages = 1 },
    tile = { m = first.tile.m, n = waves * WAVE_COLUMNS, k = depth, depth = first.tile.n },
    mma = { atom = atom, atoms = atoms, parts = depth // (atom.k * atom.parts) },
    is_scaled = first.output.quantises == true,
    template = first.output.quantises and "ops/moe/fused_scaled.hip.in" or "ops/moe/fused.hip.in",
    stores = first.tile.m * WAVE_COLUMNS // 2 // first.target.wave,
    b = { name = "b", source = "packed" },
    loop = {},
    cycles = {},
  }
  down.mma.order =
    { { atoms.m, "a", 1 }, { atom.parts, "step", 1 }, { atoms.n, "b", 1 }, { down.mma.parts, "part", 1 } }
  down.mma.slots = layout.size(down.mma.order)
  operands.plan(down.b, down, 0)
  down.b.uses = schedule.uses(down, down.b)
  return down
end

--- An interleaved store writes what the iteration before it computed.
---@param down DownLoop
---@param wanted string|string[]
local function order_loop(down, wanted)
  local stores = down.interleaved and down.stores or 0
  local function order_by(rule)
    local outputs = {}
    for index = 1, stores do
      outputs[index] = { kind = "gst", index = index - 1 }
    end
    local loads = { from = 0, to = down.mma.slots, steps = schedule.weight_loads(down) }
    return sequencer.place(rule, { loads, { from = 1, to = down.mma.slots, steps = outputs } }, 1)
  end
  if type(wanted) == "table" then
    local steps, listed = literal.read(down, wanted, { gld_b = down.b.loads, gst_o = stores })
    literal.rotate_weights(down, listed.gld_b)
    down.loop.steps = steps
  else
    down.loop.steps = order_by(wanted)
  end
  down.loop.sequencer, down.loop.pinned = sequencer.name(wanted, down.loop.steps, order_by), wanted ~= "none"
end

--- The output is shuffled in the first loop's LDS, and the bridge follows that.
---@param first GemmPlan
---@param down DownLoop
local function map_lds(first, down)
  local buffer, offset = first.a.lds_bytes, 0
  local shuffle_bytes = first.waves.n * first.tile.m * (down.is_scaled and 16 or WAVE_COLUMNS * 2)
  first.lds.map = {}
  for index = 1, first.loop.buffers do
    local bytes = index == 1 and math.max(buffer, shuffle_bytes) or buffer
    first.lds.map[index] = { name = "A, buffer " .. index - 1, offset = offset, bytes = buffer }
    first.lds.buffers[index].offset, first.lds.buffers[index].bytes = offset, bytes
    offset = offset + bytes
  end
  local own = first.row_scales
  if own and own.shared then
    own.lds_offset, offset = offset, offset + own.lds_bytes * first.loop.buffers
    table.insert(first.lds.map, { name = "the rows' scales", offset = own.lds_offset, bytes = offset - own.lds_offset })
  end
  -- To quantise a row, the waves also exchange its largest magnitudes.
  local pitch, magnitudes = first.tile.n * first.dtype.bytes + 16, first.dtype.bytes == 1 and 4 * first.waves.n or 0
  if down.is_scaled then -- the scales of a row are its padding
    local scales = first.weights.mx and first.tile.n // 32 or 4 * math.max(1, first.tile.n // 128)
    pitch, magnitudes = down.tile.k + (scales + 15) // 32 * 32 + 16, 0
  end
  down.bridge = { offset = offset, bytes = first.tile.m * (pitch + magnitudes), pitch = pitch }
  local reused = down.is_scaled and "magnitudes, between the loops" or "C-shuffle, in the second loop"
  lists.extend(first.lds.map, {
    { name = "the bridge", offset = offset, bytes = down.bridge.bytes },
    { name = reused, offset = 0, bytes = shuffle_bytes },
  })
  first.lds.bytes = offset + down.bridge.bytes
  lds_map.check(first)
end

---@param first GemmPlan
---@param down DownLoop
local function count_registers(first, down)
  local target, per_simd = first.target, -(-first.waves.n // SIMDS)
  local sums = down.mma.atoms.m * down.mma.atoms.n * layout.size(down.mma.atom.result_register)
  local needed = 4 * down.mma.parts * (first.a.fragments + down.b.fragments) + 2 * sums + 2 * down.stores + OVERHEAD
  if down.is_scaled then
    local rows, depth = down.mma.atoms.m, first.weights.mx and down.mma.parts or math.max(1, first.tile.n // 128)
    local weights = 2 * (4 * down.b.loads + 2 * depth + 16) + down.b.loads // 2
    local held = rows * first.mma.atoms.n * first.sides * 4
    needed = math.max(4 * down.mma.parts * first.a.fragments + rows * (depth + 3) + 8 * depth, held + 4 * rows)
      + weights + OVERHEAD
  end
  local limit = math.min(target.wave_registers, target.simd_registers // per_simd)
  unless(needed <= limit, "the second loop needs about %d registers a lane, and has %d", needed, limit)
  first.registers.estimate = math.max(first.registers.estimate, needed)
  local by_registers = target.simd_registers // ((first.registers.estimate + 48) * per_simd)
  first.launch.blocks_per_cu = math.max(1, math.min(targets.blocks_in_lds(target, first.lds.bytes), by_registers, 2))
  first.launch.bound = first.launch.blocks_per_cu * (target.bounds_count == "waves" and per_simd or 1)
  plans.expect_blocks(first)
end

--- Also gives `first` the LDS and registers of both loops.
---@param first GemmPlan
---@param choices table
---@return DownLoop
return function(first, choices)
  unless(first.pipeline == "lockstep", "a fused instance needs the lockstep pipeline")
  unless(first.waves.m * first.waves.k == 1, "a fused instance's waves lie side by side")
  unless(not first.weights.expanded, "weights that are narrower than 16-bit activations need the staged form")
  unless(first.output.quantises or first.dtype.bytes == 2 or first.dtype.name == "i8" and first.scale == "row",
    "fused, fp8, MX types and block scales need CDNA's 16x16 atoms, a multiple of 32 columns a wave, and whole blocks")
  unless(first.tile.n % 64 == 0, "a fused instance's tile is a multiple of 64 columns wide")
  local down = shape_loop(first)
  local tile, wanted = down.tile, choices.down_tile
  unless(not wanted or wanted[1] == tile.n and wanted[2] == tile.depth,
    "fused, down_tile is { %d, %d }", tile.n, tile.depth)
  down.atomic, down.bias = choices.reduce == "atomic", choices.bias == true
  if down.is_scaled then
    unless(not down.atomic and not choices.down_sequencer and choices.interleave == nil,
      "fused in this type, there is no choice of reduce, down_sequencer or interleave")
    down.loop.steps, down.loop.sequencer = {}, first.loop.sequencer
  else
    down.interleaved = choices.interleave ~= false
    order_loop(down, choices.down_sequencer or "spread")
  end
  map_lds(first, down)
  count_registers(first, down)
  local bytes = tile.n * tile.k * first.dtype.bytes // first.weights.density
  down.cycles.wait = math.max(first.cycles.wait, bytes // first.target.block_rate)
  down.cycles.step = math.max(down.mma.slots * down.mma.atom.cycles, bytes // first.target.load_rate) + 300
  local fit = first.target.fit
  if fit then -- as in gemm.cycles
    local matrix = down.mma.slots * down.mma.atom.cycles * -(-first.waves.n // SIMDS)
    down.cycles.step = math.floor(0.8 * matrix * (1 + fit.products.throttling))
    down.cycles.wait = math.floor(down.cycles.step + fit.products.latency)
  end
  return down
end
