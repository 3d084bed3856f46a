-- How a tile of A or B gets from global memory into LDS, and from there into fragments.
--
-- A "row" is an index of M or N. In LDS, K is contiguous, unless the atom's chunks run across the
-- rows; a place is named by its row and its byte of K either way. The sources:
--   registers   K is contiguous in memory; each load is stored as it came
--   transposed  rows are contiguous; a thread loads several values of K and stores columns
--   gathered    any strides and alignment, element by element where it has to be
--   any         as `registers`, as `transposed` or element by element, as the arguments allow
--   direct      straight into LDS; the swizzle is applied to the global address
--   packed      past LDS: the weights were shuffled so that each load is a fragment

local layout = require "layout"
local lists = require "lists"
local rejection = require "rejection"
local swizzle = require "swizzle"

---@class Address an LDS address: a register for each base, and an offset in the instruction
---@field base integer
---@field offset integer

---@class Operand
---@field name "a"|"b"
---@field axis "row"|"column" of E, along which its rows lie
---@field rows integer
---@field source string
---@field elementwise? {name: string, expr: string, code: string}
---@field vector integer elements that pointer and strides must be a multiple of
---@field once? boolean whether its loads are non-temporal
---@field load_bytes integer
---@field store_bytes integer
---@field early? integer direct: bytes by which the descriptor begins before the tile
---@field thread Layout to the row and k of its first load
---@field load Layout from a load's number to its row and k
---@field store Layout
---@field loads integer
---@field stores integer
---@field batches integer runs of loads and stores that share registers
---@field transposed? Operand any: how the same loads are stored if they run along the rows
---@field across? boolean whether LDS has a line for each K, and not for each row
---@field pitch integer of those lines
---@field swizzle Swizzle
---@field swizzled boolean
---@field lds_offset integer within a buffer
---@field lds_bytes integer
---@field fragments integer a lane's chunks in one part of the K tile
---@field atoms integer of a wave, on each side
---@field per_atom integer of those, how many one atom takes
---@field fragment Layout from a fragment's number to its row, chunk and side
---@field lane Layout from a lane to its row and chunk
---@field part Layout from a part of the K tile to its chunk
---@field parts integer that have fragments of their own
---@field uses Use[]
---@field sets integer copies of the fragments' registers, which the loop's iterations take in rotation
---@field read_bases {row: integer, byte: integer}[]
---@field write_bases {row: integer, byte: integer}[]
---@field reads Address[][] by part and fragment, from 0
---@field writes Address[] from 0

local operands = {}

local SWIZZLED_BYTES = 256 -- no swizzle moves a chunk out of these
local MOST_SHIFT = 4096 -- an instruction's offset is below this

---@param operand Operand
---@param plan GemmPlan
---@param bytes integer a load
---@return boolean
local function split_along_k(operand, plan, bytes)
  local across = plan.tile.row_bytes // bytes
  local down = plan.launch.threads // across
  if plan.launch.threads % across ~= 0 or operand.rows % down ~= 0 then
    return false
  end
  operand.load_bytes, operand.store_bytes = bytes, bytes
  operand.thread = { { across, "k", bytes // plan.dtype.bytes }, { down, "row", 1 } }
  operand.load = { { operand.rows // down, "row", down } }
  operand.store, operand.batches = operand.load, operand.rows // down
  return true
end

--- Four lanes side by side read 64 bytes; the next lanes go along K, which spreads the stores.
---@param operand Operand
---@param plan GemmPlan
---@param bytes integer
---@return boolean
local function split_transposed(operand, plan, bytes)
  local width = bytes // plan.dtype.bytes
  for _, store_bytes in ipairs { 16, 8, 4 } do
    local groups, depth = plan.tile.row_bytes // store_bytes, store_bytes // plan.dtype.bytes
    local down = plan.launch.threads // groups * width
    if plan.launch.threads % (4 * groups) == 0 and operand.rows % down == 0 then
      local batches = { operand.rows // down, "row", down }
      operand.load_bytes, operand.store_bytes = bytes, store_bytes
      operand.thread = {
        { 4, "row", width },
        { groups, "k", depth },
        { plan.launch.threads // groups // 4, "row", 4 * width },
      }
      operand.load, operand.store = { { depth, "k", 1 }, batches }, { { width, "row", 1 }, batches }
      operand.batches = batches[1]
      return true
    end
  end
  return false
end

--- A wave fills adjacent rows, so that its loads differ only in the instruction's offset.
---@param operand Operand
---@param plan GemmPlan
---@param bytes integer
---@return boolean
local function split_direct(operand, plan, bytes)
  local across, waves = plan.tile.row_bytes // bytes, plan.launch.threads // plan.target.wave
  local down = plan.target.wave // across
  if not lists.contains(plan.target.direct_bytes, bytes) or down == 0 or operand.rows % (down * waves) ~= 0 then
    return false
  end
  operand.load_bytes, operand.store_bytes, operand.early = bytes, 0, MOST_SHIFT
  operand.thread = {
    { across, "k", bytes // plan.dtype.bytes },
    { down, "row", 1 },
    { waves, "row", operand.rows // waves },
  }
  operand.load = { { operand.rows // waves // down, "row", down } }
  operand.store, operand.batches = { { 0, "row", 0 } }, operand.load[1][1]
  return true
end

--- What came along K is stored element by element.
---@param operand Operand
---@param plan GemmPlan
---@param bytes integer
---@return boolean
local function split_across(operand, plan, bytes)
  local width = bytes // plan.dtype.bytes
  if operand.source == "registers" then
    if not split_along_k(operand, plan, bytes) then return false end
    operand.store_bytes, operand.store = plan.dtype.bytes, { { width, "k", 1 }, operand.load[1] }
    return true
  end
  local across = operand.rows // width
  local down = plan.launch.threads // across
  if plan.launch.threads % across ~= 0 or plan.tile.k % down ~= 0 then return false end
  operand.load_bytes, operand.store_bytes = bytes, bytes
  operand.thread, operand.load = { { across, "row", width }, { down, "k", 1 } }, { { plan.tile.k // down, "k", down } }
  operand.store, operand.batches = operand.load, plan.tile.k // down
  return true
end

local splitters = {
  registers = split_along_k,
  gathered = split_along_k,
  any = split_along_k,
  transposed = split_transposed,
  direct = split_direct,
}

---@param operand Operand
---@param plan GemmPlan
local function split_among_threads(operand, plan)
  local gathered = operand.source == "gathered" or operand.source == "any"
  local bytes = gathered and 16 or operand.vector * plan.dtype.bytes
  rejection.unless(bytes >= 4, "loads narrower than 4 bytes need general = true")
  while not (operand.across and split_across or splitters[operand.source])(operand, plan, bytes) do
    bytes = bytes // 2
    rejection.unless(
      bytes >= 4 and not gathered,
      "%d threads cannot share the loads of %s's %dx%d tile evenly%s",
      plan.launch.threads,
      operand.name:upper(),
      operand.rows,
      plan.tile.k,
      operand.source == "direct" and "; try loads = registers" or ""
    )
  end
  operand.loads, operand.stores = layout.size(operand.load), layout.size(operand.store)
  if operand.source ~= "any" then return end
  local turned = setmetatable({ source = "transposed", write_bases = {}, writes = {} }, { __index = operand })
  if split_transposed(turned, plan, 16) then
    operand.transposed, turned.stores = turned, layout.size(turned.store)
  end
  operand.stores, operand.batches = 1, 1 -- one step has them all
end

---@param lanes Layout
---@param axis string the one along K
---@param unit integer its bytes
---@param size integer
---@param banks Banks
---@param wave integer
---@return Access
local function access(lanes, axis, unit, size, banks, wave)
  local rows, bytes = {}, {}
  for lane = 0, wave - 1 do
    rows[lane], bytes[lane] = layout.at(lanes, lane, "row"), layout.at(lanes, lane, axis) * unit
  end
  return { size = size, banks = banks, rows = rows, bytes = bytes }
end

---@type table<string, {masks: Swizzle, padding: integer}>
local known_remedies = {}

--- The swizzle, and the padding, that leave the fewest bank conflicts.
---@param operand Operand
---@param plan GemmPlan
---@return {masks: Swizzle, padding: integer}
local function find_remedies(operand, plan)
  local target, lanes = plan.target, operand.lane
  local key = { target.arch, plan.tile.row_bytes, plan.dtype.bytes, operand.store_bytes }
  for _, digits in ipairs { lanes, operand.thread, operand.transposed and operand.transposed.thread } do
    for _, digit in ipairs(digits) do
      key[#key + 1] = table.concat(digit)
    end
  end
  local name = table.concat(key, " ")
  if not known_remedies[name] then
    local accesses = { access(lanes, "chunk", 16, 16, target.read_banks, target.wave) }
    for _, form in ipairs(operand.stores > 0 and { operand, operand.transposed } or {}) do
      local groups, together = {}, target.write_banks // form.store_bytes
      for lane = 0, target.wave - 1 do
        groups[lane // together + 1] = groups[lane // together + 1] or {}
        table.insert(groups[lane // together + 1], lane)
      end
      local banks = { bytes = target.write_banks, groups = groups }
      table.insert(accesses, access(form.thread, "k", plan.dtype.bytes, form.store_bytes, banks, target.wave))
    end
    known_remedies[name] =
      { masks = swizzle.find(accesses, plan.tile.row_bytes), padding = swizzle.padding(accesses, plan.tile.row_bytes) }
  end
  return known_remedies[name]
end

--- Rows a whole period of the swizzle apart share a base, so the loop computes no addresses.
---@param operand Operand
---@param bases {row: integer, byte: integer}[]
---@param row integer
---@param byte integer
---@return Address
local function address(operand, bases, row, byte)
  local base = { row = row % (1 << #operand.swizzle), byte = operand.swizzled and byte % SWIZZLED_BYTES or 0 }
  local offset = (row - base.row) * operand.pitch + byte - base.byte
  if operand.across then offset = byte // 4 * operand.pitch + row * 4 end
  for index, known in ipairs(bases) do
    if known.row == base.row and known.byte == base.byte then
      return { base = index - 1, offset = offset }
    end
  end
  bases[#bases + 1] = base
  return { base = #bases - 1, offset = offset }
end

--- A chunk of weights that are expanded spans several chunks of A, which the lane then takes one after
--- another. The scaled matrix instruction takes a narrower B in fewer chunks.
---@param operand Operand
---@param plan GemmPlan
local function cut_into_fragments(operand, plan)
  local atom, is_a = plan.mma.atom, operand.name == "a"
  local runs = atom.across and 1 or atom.k * atom.parts * plan.dtype.bytes // (16 * atom.chunks)
  local expands = plan.weights.expanded
  local density, rows = is_a and expands and plan.weights.density or 1, is_a and atom.a_rows or 1
  local chunks = is_a and atom.chunks or expands and 1 or atom.chunks // plan.weights.density
  local sharing = expands and plan.weights.density // atom.chunks or 1 -- parts that one chunk of weights serves
  operand.per_atom, operand.atoms = chunks * rows, is_a and plan.mma.atoms.m or plan.mma.atoms.n
  operand.fragment = {
    { chunks, "chunk", expands and 1 or runs },
    { rows * (is_a and plan.mma.atoms.m or plan.mma.atoms.n), "row", is_a and atom.m // rows or atom.n },
    { is_a and 1 or plan.sides, "side", 1 },
  }
  operand.lane = {}
  for index, digit in ipairs(atom[operand.name]) do
    operand.lane[index] = { digit[1], digit[2], digit[3] * (digit[2] == "chunk" and density or 1) }
  end
  if plan.mma.paired and not is_a then -- two atoms take four rows of B in turn
    operand.fragment[2] = { 2, "row", 4 }
    table.insert(operand.fragment, 3, { plan.mma.atoms.n // 2, "row", 32 })
    operand.lane[1] = { 4, "row", 1 }
    table.insert(operand.lane, 2, { 4, "row", 8 })
  end
  local within = is_a and sharing or 1
  operand.part = { { within, "chunk", chunks }, { plan.mma.parts // sharing, "chunk", runs * chunks * within } }
  operand.fragments, operand.parts, operand.sets = layout.size(operand.fragment), layout.size(operand.part), 1
end

--- The chunk of the K tile that a fragment begins at, for the lanes that hold chunk 0.
---@param operand Operand
---@param part integer
---@param index integer
---@return integer
function operands.chunk_of(operand, part, index)
  return layout.at(operand.part, part, "chunk") + layout.at(operand.fragment, index, "chunk")
end

---@param operand Operand
local function assign_addresses(operand)
  for part = 0, operand.parts - 1 do
    operand.reads[part] = {}
    for index = 0, operand.fragments - 1 do
      local row, chunk = layout.at(operand.fragment, index, "row"), operands.chunk_of(operand, part, index)
      operand.reads[part][index] = address(operand, operand.read_bases, row, (operand.across and 4 or 16) * chunk)
    end
  end
  for _, form in ipairs { operand, operand.transposed } do
    for index = 0, layout.size(form.store) - 1 do
      local row, k = layout.at(form.store, index, "row"), layout.at(form.store, index, "k")
      form.writes[index] = address(operand, form.write_bases, row, operand.across and 4 * k or 0)
    end
  end
end

--- Completes `operand`, whose name, rows, source and vector are set.
---@param operand Operand
---@param plan GemmPlan
---@param lds_offset integer
function operands.plan(operand, plan, lds_offset)
  cut_into_fragments(operand, plan)
  operand.read_bases, operand.write_bases, operand.reads, operand.writes = {}, {}, {}, {}
  if operand.source == "packed" then
    operand.loads, operand.stores, operand.lds_bytes = operand.parts * operand.fragments, 0, 0
    operand.sets = plan.weights.stages
    return
  end
  operand.across = plan.mma.atom.across
  split_among_threads(operand, plan)
  if operand.across then -- a chunk of padding spreads the elements' stores
    operand.pitch, operand.swizzle = operand.rows * plan.dtype.bytes + 16, {}
  else
    local padded, remedies = plan.choices.lds == "pad", find_remedies(operand, plan)
    operand.pitch = plan.tile.row_bytes + (padded and remedies.padding or 0)
    operand.swizzle = padded and {} or remedies.masks
  end
  operand.swizzled = #operand.swizzle > 0 or operand.swizzle.fold ~= nil
  operand.lds_offset, operand.lds_bytes = lds_offset, (operand.across and plan.tile.k or operand.rows) * operand.pitch
  assign_addresses(operand)
end

--- Registers that an operand holds throughout the loop, fragments aside.
---@param operand Operand
---@return integer
function operands.registers(operand)
  if operand.source == "packed" then
    return operand.atoms * (operand.vector == 1 and 4 or 1)
  end
  local staged = operand.source == "direct" and 0 or operand.loads * operand.load_bytes // 4
  local offsets = operand.loads * (operand.source == "gathered" and 4 or 1)
  local temporaries = operand.elementwise and 16 or 0
  local write_bases = #operand.write_bases + (operand.transposed and #operand.transposed.write_bases or 0)
  return staged + offsets + temporaries + #operand.read_bases + write_bases
end

return operands
