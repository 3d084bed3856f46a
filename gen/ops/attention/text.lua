-- The C expressions of the attention templates that have to be put together.

local code = require "code"
local layout = require "layout"

local when = code.when

local text = {}

--- Of a lane's row `r`, its column `n` in an array of atoms. `n` is a variable.
---@param plan AttentionPlan
---@param sums string
---@param n string
---@return string
function text.element(plan, sums, n)
  local rows, count = plan.mma.atom.a_rows, plan.mma.shares.per_atom
  return rows == 1 and ("%s[r][%s / %d][%s %% %d]"):format(sums, n, count, n, count)
    or ("%s[r / %d][%s / %d][r %% %d * %d + %s %% %d]"):format(sums, rows, n, count, rows, count, n, count)
end

--- The matrix instruction for `i`, `j` and `part`, from `rows[...][chunk]` and `fragment`.
---@param plan AttentionPlan
---@return string
function text.multiply(plan)
  local atom = plan.mma.atom
  local function fragment(index)
    return "fragment" .. when(plan.mma.repeated, ".chunks[", index, "]")
  end
  local function row(index)
    local which = atom.a_rows == 1 and "i" or "2 * i" .. code.plus(index)
    return ("rows[%s][chunk]%s"):format(which, when(plan.mma.repeated, ".chunks[", index, "]"))
  end
  return code.multiply(atom, row, fragment, "part", plan.loop.sequencer ~= "none")
end

--- Which chunk of a row of Q a lane loads. Lanes that repeat each other load one each, and join them.
---@param plan AttentionPlan
---@return string
function text.lane_chunk(plan)
  local lanes = plan.mma.atom.a
  return plan.mma.repeated and "lane / " .. layout.step(lanes, "none") or layout.expression(lanes, "lane", "chunk")
end

--- Whether what was loaded for a hole must become zero: it may be NaN, which no weight hides.
---@param plan AttentionPlan
---@param x KeyStream
---@return boolean
function text.clears_holes(plan, x)
  return plan.holes and x == (plan.latent and plan.k or plan.v)
end

--- The load `index` of the current `slice`, in the type of Q.
---@param plan AttentionPlan
---@param x KeyStream
---@param index string
---@return string
function text.staged(plan, x, index)
  local staged = ("stream.staged[%s%s]"):format(when(x.slices > 1, "slice * ", x.loads // x.slices, " + "), index)
  if x.chunked and x == plan.v then
    staged = ("kept_bits(%s, stream.kept)"):format(staged)
  elseif text.clears_holes(plan, x) then
    staged = ("unless_hole(stream.row[(%s) %% %d], %s)"):format(index, x.keys, staged)
  end
  return plan.kv == plan.dtype and staged or ("widen<%d>(%s)"):format(x.elements, staged)
end

--- Whether `x` leaves out the columns that a call lacks. Joined weights would spill at a branch.
---@param plan AttentionPlan
---@param x KeyStream
---@return boolean?
function text.skips_panels(plan, x)
  return plan.skips_panels and (x == plan.k or not plan.mma.repeated)
end

--- How many of a general instance's columns are multiplied. wgmma takes K in 64, 128 or 256.
---@param plan AttentionPlan
---@param x KeyStream
---@return string
function text.used_columns(plan, x)
  return plan.pipeline == "producer" and x == plan.k and "args.dim > 128 ? 256 : args.dim" or "args." .. x.size
end

---@class Piece one step's K or V, or a slice of its K
---@field stream KeyStream
---@field key string the step's first
---@field lds string its buffer
---@field slice integer

--- A piece in a buffer that has a name.
---@param x KeyStream
---@param ahead integer steps after the current one
---@param lds string
---@param slice? integer
---@return Piece
function text.piece(x, ahead, lds, slice)
  local key = "key" .. when(ahead > 0, " - ", when(ahead > 1, ahead, " * "), "TILE_KV")
  return { stream = x, key = key, lds = lds, slice = slice or 0 }
end

--- A piece in one of a ring's buffers.
---@param x KeyStream
---@param ahead integer
---@param buffer string|integer
---@param ring? string where the ring begins, if it has no name
---@return Piece
function text.ring_piece(x, ahead, buffer, ring)
  local first = ring and ("%s + %d"):format(ring, x.offset) or x.name .. "_lds"
  return text.piece(x, ahead, ("%s + %s * %d"):format(first, buffer, x.bytes))
end

--- The statement that issues a piece's load number `index`, and how many there are.
---@param piece Piece
---@param index string
---@param wave? string
---@return string
---@return integer
function text.load(piece, index, wave)
  local x = piece.stream
  local count, target = x.loads // x.slices, when(x.source == "direct", ", ", piece.lds, ", ", wave or "wave")
  local before = when(piece.slice > 0, piece.slice * count, " + ")
  return ("load(%s, args, %s%s%s);"):format(x.name, before, index, target), count
end

return text
