-- How one step's K or V gets from global memory into LDS, and from there into fragments.
--
-- In LDS a tile is a row of panels, each at most 128 bytes wide, so that a row need not be a power
-- of two. V lies there by key where the target has a transposing read, and else by column. A latent
-- V lies in K, and is then transposed in registers.

local layout = require "layout"
local rejection = require "rejection"
local swizzle = require "swizzle"

local unless = rejection.unless

---@class KeyStream
---@field name string
---@field label string the name in capitals
---@field size string the argument that has its real width
---@field source "tma"|"direct"|"registers"|"gathered"|"k"
---@field by_row boolean whether each key has an address of its own, and not an offset in a buffer descriptor
---@field transposed? boolean whether it lies in LDS by column
---@field chunked? boolean whether it lies in memory by runs of K's columns, or by V's columns
---@field turned? boolean whether a lane reads four columns of eight keys, and transposes them itself
---@field columns integer
---@field slices integer
---@field threads integer that load it
---@field elements integer of one load
---@field thread Layout to key and column
---@field load Layout
---@field keys integer of one thread
---@field loads integer of one thread, for all slices
---@field quads? integer transposed: runs of four keys
---@field rows integer in LDS
---@field panels integer
---@field padded? boolean
---@field paired? boolean whether two short rows count as one, so that the swizzle reaches all banks
---@field panel integer bytes of a row in one panel
---@field pitch integer
---@field panel_bytes integer
---@field bytes integer of one slice in LDS
---@field swizzle? Swizzle
---@field read Layout from a lane to the row and byte that it addresses
---@field read_bytes integer
---@field reads_transposed? boolean
---@field offset integer in the block's LDS

local stream = {}

local ELEMENT_BYTES, WIDEST_PANEL, MOST_PADDING, QUAD, RUN = 2, 128, 64, 4, 8
-- Transposing writes go to rows that lie far apart, which the textbook swizzle leaves alike.
local SCATTERING, PAIRED = { 1, 2, 4, 4, 2 }, { 2, 4, 3, 5 }

---@param x KeyStream
---@param keys integer
local function cut_panels(x, keys)
  local rows, row_bytes = keys, x.columns // x.slices * ELEMENT_BYTES
  if x.transposed then
    x.paired = keys * ELEMENT_BYTES < WIDEST_PANEL and not x.padded
    rows, row_bytes = x.columns // (x.paired and 2 or 1), keys * ELEMENT_BYTES * (x.paired and 2 or 1)
  end
  x.panel = math.min(row_bytes & -row_bytes, WIDEST_PANEL)
  x.rows, x.panels = rows, row_bytes // x.panel
end

---@param x KeyStream
---@param padding integer
local function measure(x, padding)
  x.pitch = x.panel + padding
  x.panel_bytes = x.rows * x.pitch
  x.bytes = x.panels * x.panel_bytes
end

--- Threads and then loads follow each other in LDS, as direct loads need it.
---@param x KeyStream
---@param keys integer
---@param elements integer
---@return boolean
local function deal_by_key(x, keys, elements)
  local width = x.panel // ELEMENT_BYTES
  local along = width // elements
  local down = math.min(x.threads // along, keys)
  local span = x.threads // along // down * width
  x.thread = { { along, "column", elements }, { down, "key", 1 }, { span // width, "column", width } }
  if x.chunked then -- adjacent keys lie side by side
    x.thread = { { RUN, "key", 1 }, x.thread[1], { down // RUN, "key", RUN }, x.thread[3] }
  end
  x.load = { { keys // down, "key", down }, { x.columns // span, "column", span } }
  return x.columns // x.slices % span == 0 and (down >= RUN or not x.chunked)
end

--- A thread takes eight adjacent keys of a column.
---@param x KeyStream
---@param keys integer
---@param elements integer
---@return boolean
local function deal_by_column(x, keys, elements)
  local span = x.threads // (keys // RUN)
  x.thread = { { 4, "key", RUN }, { span, "column", 1 }, { keys // RUN // 4, "key", 4 * RUN } }
  x.load = { { 1, "key", 1 }, { x.columns // span, "column", span } }
  return elements == RUN and x.columns % span == 0
end

--- A thread takes four adjacent keys. They are stored in the order in which lanes hold weights.
---@param x KeyStream
---@param keys integer
---@param elements integer
---@param shares Shares
---@return boolean
local function deal_by_quad(x, keys, elements, shares)
  local sharers = shares.sharers
  local adjacent = shares.run > QUAD -- whether the two quads of a lane's chunk follow each other
  x.quads = keys // QUAD
  -- No padding parts the banks of rows that lie eight apart, so there lanes fill one row first.
  local along = x.padded and 1 or elements == 8 and 4 or 8
  local span = x.threads // x.quads * elements
  if span < along * elements or x.columns % span ~= 0 then
    return false
  end
  x.thread = {
    { along, "column", elements },
    { 2, "key", adjacent and QUAD or QUAD * sharers },
    { sharers, "key", adjacent and 2 * QUAD or QUAD },
    { x.quads // sharers // 2, "key", 2 * QUAD * sharers },
    { span // along // elements, "column", along * elements },
  }
  x.load = { { QUAD, "key", 1 }, { x.columns // span, "column", span } }
  return true
end

---@param x KeyStream
---@param plan AttentionPlan
local function deal_loads(x, plan)
  for _, bytes in ipairs(x.source == "direct" and plan.target.direct_bytes or { 16, 8, 4 }) do
    x.elements = bytes // ELEMENT_BYTES
    local deal = x.transposed and (x.chunked and deal_by_column or deal_by_quad) or deal_by_key
    if x.elements * plan.kv.bytes >= 4 and deal(x, plan.tile.kv, x.elements, plan.mma.shares) then
      x.keys, x.loads = x.load[1][1], layout.size(x.load)
      return
    end
  end
  unless(false, "%d threads cannot share the loads of %s evenly", x.threads, x.name:upper())
end

---@param x KeyStream
---@param plan AttentionPlan
local function choose_reads(x, plan)
  local mma = plan.mma
  x.read, x.read_bytes = {}, x.reads_transposed and plan.target.transposing_read.bytes or 16
  if not x.reads_transposed then
    for index, digit in ipairs(mma.atom.b) do
      x.read[index] = digit[2] == "chunk" and { digit[1], "byte", 16 } or digit
    end
  elseif x.read_bytes == 16 then -- each lane names a row of one of four 8x8 matrices
    x.read = { { plan.target.wave, "row", 1 } }
  else -- sixteen lanes turn four keys of sixteen columns
    x.read = { { 4, "byte", 8 }, { 4, "row", 1 }, { mma.atom.n // 16, "byte", 32 }, { mma.shares.sharers, "row", 4 } }
  end
end

--- Where in a column's row a key lies: in the order in which lanes hold weights.
---@param shares Shares
---@param keys integer
---@return Layout from the key to its byte
function stream.key_order(shares, keys)
  local run, sharers = shares.run, shares.sharers
  return {
    { run, "byte", ELEMENT_BYTES },
    { sharers, "byte", RUN * ELEMENT_BYTES },
    { RUN // run, "byte", run * ELEMENT_BYTES },
    { keys // (RUN * sharers), "byte", RUN * sharers * ELEMENT_BYTES },
  }
end

---@param x KeyStream
---@param plan AttentionPlan
---@return Access
local function write_of(x, plan)
  local size = not x.transposed and x.elements * ELEMENT_BYTES or x.chunked and plan.mma.shares.run * ELEMENT_BYTES or 8
  local write = { size = size, banks = { bytes = plan.target.write_banks, groups = { {} } }, rows = {}, bytes = {} }
  for lane = 0, plan.target.write_banks // size - 1 do
    local key, column = layout.at(x.thread, lane, "key"), layout.at(x.thread, lane, "column")
    local byte = not x.transposed and column * ELEMENT_BYTES
      or x.chunked and layout.at(stream.key_order(plan.mma.shares, plan.tile.kv), key, "byte")
      or lane // x.thread[1][1] * size
    table.insert(write.banks.groups[1], lane)
    write.rows[lane], write.bytes[lane] = x.transposed and column or key, byte % x.panel
  end
  return write
end

---@param x KeyStream
---@param plan AttentionPlan
---@return Access[]
local function accesses_of(x, plan)
  local target = plan.target
  local banks = x.reads_transposed and target.transposing_read.banks or target.read_banks
  local read = { size = x.read_bytes, banks = banks, rows = {}, bytes = {} }
  local write = (x.transposed or x.chunked) and write_of(x, plan) or nil -- other writes fill whole rows
  for lane = 0, target.wave - 1 do
    read.rows[lane], read.bytes[lane] = layout.at(x.read, lane, "row"), layout.at(x.read, lane, "byte")
  end
  for _, access in ipairs(x.paired and { read, write } or {}) do
    for lane = 0, #access.rows do
      access.bytes[lane] = access.bytes[lane] % (x.panel // 2) + access.rows[lane] % 2 * x.panel // 2
      access.rows[lane] = access.rows[lane] // 2
    end
  end
  return { read, write }
end

---@param plan AttentionPlan
---@param source string
---@return KeyStream k
---@return KeyStream v
function stream.pair(plan, source)
  local k = { name = "k", label = "K", size = "dim", columns = plan.dim, slices = plan.loop.slices }
  local v = { name = "v", label = "V", size = "v_dim", columns = plan.v_dim, slices = 1 }
  k.source, k.by_row, v.source, v.by_row = source, plan.paged, source, plan.paged
  ---@cast k KeyStream
  ---@cast v KeyStream
  return k, v
end

---@type table<string, {masks?: Swizzle, padding: integer}>
local remedies = {}

--- Plans a stream whose fragments the waves read for themselves.
---@param x KeyStream
---@param plan AttentionPlan
---@param guest? KeyStream another that is read from the same place
function stream.for_fragments(x, plan, guest)
  x.threads, x.padded = plan.launch.threads, plan.choices.lds == "pad"
  cut_panels(x, plan.tile.kv)
  deal_loads(x, plan)
  choose_reads(x, plan)
  local writes = (x.transposed or x.chunked) and x.elements or 0
  local kind = ("%s %s %d %d %d"):format(plan.arch, x.name, plan.mma.atom.n, x.panel, writes)
    .. (" %s %s %s %s"):format(x.padded, x.paired, x.chunked, guest ~= nil)
  if not remedies[kind] then
    local accesses = accesses_of(x, plan)
    accesses[#accesses + 1] = guest and accesses_of(guest, plan)[1]
    local start = not x.chunked and (x.paired and PAIRED or x.transposed and SCATTERING) or nil
    remedies[kind] = x.padded and { padding = swizzle.padding(accesses, x.panel, MOST_PADDING) }
      or { padding = 0, masks = swizzle.find(accesses, x.panel, start) }
  end
  x.swizzle = remedies[kind].masks
  measure(x, remedies[kind].padding)
end

--- Plans K, and the reads of V from its first columns. Turned reads fill whole rows.
---@param plan AttentionPlan
function stream.for_latent(plan)
  local k, v = plan.k, plan.v
  v.source, v.loads, v.keys, v.bytes = "k", 0, 0, 0
  choose_reads(v, plan)
  stream.for_fragments(k, plan, v.reads_transposed and v or nil)
  local together = QUAD * plan.mma.atom.n * plan.waves.kv
  unless(v.columns % together == 0 or not v.turned, "a latent v_dim must be a multiple of %d for these waves", together)
end

--- Plans a stream in the one layout that TMA and wgmma agree on.
---@param x KeyStream
---@param plan AttentionPlan
---@param threads integer
function stream.for_descriptors(x, plan, threads)
  local width = WIDEST_PANEL // ELEMENT_BYTES
  x.columns, x.threads, x.swizzle = -(-x.columns // width) * width, threads, { 1, 2, 4 }
  cut_panels(x, plan.tile.kv)
  measure(x, 0)
  deal_loads(x, plan)
end

return stream
