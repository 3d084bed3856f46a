-- The C expressions of the GEMM templates that have to be put together.

local code = require "code"
local layout = require "layout"
local operands = require "gemm.operand"

local plus, when = code.plus, code.when

local text = {}

--- Where in the slice's K the tile lies that is taken after `done` of it.
---@param plan GemmPlan
---@param done string|integer
---@return string|integer
function text.staggered(plan, done)
  return plan.order.stagger > 0 and ("stagger.after(%s)"):format(done) or done
end

--- A quotient on the way from a work item to its tile.
---@param plan GemmPlan
---@param x string
---@param y string
---@param name? string of its reciprocal, if the host knows `y`
---@return string
function text.divided(plan, x, y, name)
  local known = name and plan.order.has_reciprocals
  return known and ("ts_divided(%s, args.over.%s)"):format(x, name) or ("quotient(%s, %s)"):format(x, y)
end

---@param plan GemmPlan
---@param has_known_rows? boolean
---@return string
function text.column_in_group(plan, has_known_rows)
  if plan.order.has_reciprocals and plan.order.group_rows == 1 then return "in_group" end
  if not (plan.order.has_reciprocals and has_known_rows) then return "quotient(in_group, rows)" end
  return "ts_divided(in_group, ts_either(rows == GROUP_ROWS, args.over.group, args.over.last_group))"
end

---@class Aim names a K tile for loads
---@field tag string|integer ends the names of its variables
---@field k string|integer in the slice
---@field open string whether it exists
---@field limit? string where it may end early

--- The tail of K is taken first.
---@param plan GemmPlan
---@param tile integer
---@return Aim
function text.prologue_aim(plan, tile)
  local k = (tile - 1) * plan.tile.k
  return tile == 0 and { tag = "", k = "full_depth", open = "true", limit = "tail" }
    or { tag = "", k = text.staggered(plan, k), open = k .. " < full_depth" }
end

---@param plan GemmPlan
---@param ahead integer tiles, of the one being multiplied
---@return Aim
function text.loop_aim(plan, ahead)
  if ahead == 0 then
    local k = ("(k > 0 ? %s : full_depth)"):format(text.staggered(plan, "k - TILE_K"))
    return { tag = 0, k = k, open = "true", limit = "(k > 0 ? TILE_K : tail)" }
  end
  local k = ahead == 1 and "k" or ("(k + %d)"):format((ahead - 1) * plan.tile.k)
  return { tag = ahead, k = text.staggered(plan, k), open = k .. " < full_depth" }
end

--- An operand's registers for a tile, counted from the one that the loop's text begins with.
---@param x Operand
---@param tile integer
---@return string
function text.fragments(x, tile)
  return x.name .. when(x.sets > 1, "[", tile % x.sets, "]")
end

--- The matrix instruction for `i`, `j`, `part` and `step`.
---@param plan GemmPlan
---@param a Operand
---@param sum? string what it adds to, if not `sums[i][j]`
---@return string
function text.multiply(plan, a, sum)
  local function fragments(x, atom)
    return function(index)
      return x == plan.b and plan.weights.expanded and ("expanded[%d]"):format(index)
        or ("%s[part][%s%s%s]"):format(x.name, when(x.per_atom > 1, x.per_atom, " * "), atom, plus(index))
    end
  end
  local of_a, of_b = fragments(a, "i"), fragments(plan.b, "j")
  local scaled = plan.weights.mx and {
    A = code.list(a.per_atom, 2, of_a), A_SCALE = "row_scales.word(i, part), row_scales.byte(i, part)",
    B = code.list(plan.b.per_atom, 2, of_b), B_SCALE = "scales.b[part][j]",
  } or {}
  scaled.SUM = sum or plan.promotion and "apart.products[i][j]" or nil
  return code.multiply(plan.mma.atom, of_a, of_b, "step", plan.loop.pinned, scaled)
end

--- Whether a call may want f32 of an instance with a narrower output, which then takes the C-shuffle.
---@param plan GemmPlan
---@return boolean
function text.has_f32_terms(plan)
  return plan.role ~= nil and plan.out.bytes == 2
end

--- The first column that `lane` has of the atom `j`, among a side's.
---@param plan GemmPlan
---@return string
function text.result_column(plan)
  local atom = plan.mma.atom
  return plan.mma.paired and "j / 2 * 32 + j % 2 * 4 + lane / 16 * 8"
    or ("j * %d + %s"):format(atom.n, layout.expression(atom.result_lane, "lane", "column"))
end

--- The row of B that the atom `j` begins at, for the lanes that hold its first.
---@param plan GemmPlan
---@return string
function text.atom_row(plan)
  return plan.mma.paired and "j / 2 * 32 + j % 2 * 4" or "j * " .. plan.mma.atom.n
end

--- The LDS offsets from which a thread's reads or writes are reached. `row` and `byte` are its own.
---@param x Operand
---@param bases {row: integer, byte: integer}[]
---@param row string
---@param byte string
---@return string
function text.bases(x, bases, row, byte)
  return code.list(#bases, 2, function(index)
    local n, base = x.name, bases[index + 1]
    return ("%s_lds(%s_%s%s, %s_%s%s)"):format(n, n, row, plus(base.row), n, byte, plus(base.byte))
  end)
end

--- How many elements of K exist from a thread's first.
---@param x Operand
---@param aim Aim
---@return string
function text.gathered_count(x, aim)
  return aim.limit and ("%s - %s_k"):format(aim.limit, x.name) or "TILE_K"
end

--- What a thread's `i`-th store writes to LDS.
---@param x Operand
---@param i integer
---@param is_tail? boolean
---@return string
function text.stored(x, i, is_tail)
  local value = ("%s_staged[%d]"):format(x.name, i)
  if x.across then
    local width = x.stores // x.loads
    return width > 1 and ("%s_staged[%d][%d]"):format(x.name, i // width, i % width) or value
  elseif x.source == "transposed" then
    local depth, width = x.loads // x.batches, x.stores // x.batches
    value = ("ts_column<In, %d>(%s_staged%s, %d)"):format(depth, x.name, plus(i // width * depth), i % width)
  end
  value = x.elementwise and ("%s_op(%s)"):format(x.name, value) or value
  local masked = is_tail and (x.elementwise or x.source == "gathered")
  return masked and ("ts_keep_first<In>(%s, tail - %s_k)"):format(value, x.name) or value
end

--- One load of packed weights: where it and its `scale` go, and how much `further` than the tile they lie.
--- `left` counts the weights that exist from there, where K may end.
---@param plan GemmPlan
---@param number integer
---@param aim Aim
---@param tile integer
---@return table
function text.weight_load(plan, number, aim, tile)
  local x = plan.b
  local part, index = number // x.fragments, number % x.fragments
  local chunk = operands.chunk_of(x, part, index)
  local k = chunk * plan.weights.chunk_k
  local left = aim.limit and ("%s - (b_k%s)"):format(aim.limit, plus(k))
  local has_scale = plan.weights.scale_bytes and index % x.per_atom == 0
  local scale_k = operands.chunk_of(x, part, 0) * plan.weights.chunk_k
  return {
    side = layout.at(x.fragment, index, "side"),
    j = index // x.per_atom % plan.mma.atoms.n,
    to = ("%s[%d][%d]"):format(text.fragments(x, tile), part, index),
    further = plus(chunk * 256),
    left = left,
    exists = left and left .. " > 0" or aim.open,
    scale = has_scale and ("scales[%d].b[%d][%d]"):format(tile % x.sets, part, index // x.per_atom),
    scale_k = scale_k,
    scale_exists = aim.limit and ("%s > group_k%s"):format(aim.limit, plus(scale_k)),
  }
end

--- The column and row at which this block's share of a TMA box begins.
---@param x TmaOperand
---@param box integer
---@return string
function text.box_corner(x, box)
  local first, share = "tile." .. x.axis, when(x.sharers > 1, " + ", x.name, "_share")
  return x.source == "transposed" and ("%s + %d, k%s"):format(first, box * 64, share)
    or ("k%s, %s%s"):format(plus(box * 64), first, share)
end

--- `count` adjacent elements of an array.
---@param array string
---@param first integer
---@param count integer
---@return string
function text.registers(array, first, count)
  return code.list(count, count, function(index)
    return ("%s[%d]"):format(array, first + index)
  end)
end

--- The epilogue's D values as parameters or arguments: each name after `prefix`.
---@param plan GemmPlan
---@param prefix string
---@return string
function text.terms(plan, prefix)
  local list = ""
  for _, term in ipairs(plan.epilogue.terms) do
    list = list .. ", " .. prefix .. term.name
  end
  return list
end

return text
