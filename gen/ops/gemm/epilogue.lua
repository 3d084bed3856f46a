-- What an epilogue computes, and how sums pass through LDS on their way to it.

local activations = require "activations"
local rejection = require "rejection"
local types = require "hardware.types"

---@class Term a D tensor
---@field name string
---@field shape string
---@field type Type
---@field device? string that type in a kernel

---@class Epilogue
---@field name string
---@field label? string its part of the instance's name
---@field terms Term[]
---@field lines string[] C statements that update `acc`
---@field scalars string[] the arguments that those use
---@field inputs? table where sums are rounded in their registers: see `epilogue.inputs`
---@field affine boolean whether slices can be added to E one by one

---@class Shuffle each wave moves its sums through LDS of its own, one piece at a time
---@field rows integer of a piece
---@field columns integer
---@field row_step integer from a piece to the one below it
---@field down integer pieces
---@field across integer
---@field wave_bytes integer

local epilogue = {}

-- The runtime's limits.
local MAX_CHAIN, MAX_TERMS, MAX_LENGTH = 8, 4, 79

---@type {name: string, code: string, shape?: string, affine?: boolean, constant?: string}[]
epilogue.steps = {
  { name = "bias", code = "acc += d;", shape = "column", affine = true },
  { name = "add", code = "acc += ts_times(addend_factor, d);", shape = "full", affine = true },
  { name = "mul", code = "acc *= d;", shape = "full" },
  { name = "bilinear", code = "acc = alpha * acc + ts_times(beta, d);", shape = "full", affine = true },
}
for _, activation in ipairs(activations.list) do
  if activations.is_step(activation) then
    local code = "acc = " .. activation.code:gsub("gate", "acc") .. ";"
    table.insert(epilogue.steps, { name = activation.name, code = code })
  end
end

local step_named, step_names = {}, { "none" }
for _, step in ipairs(epilogue.steps) do
  step.constant = "TS_STEP_" .. step.name:upper()
  step_named[step.name], step_names[#step_names + 1] = step, step.name
end

---@param built_in string[]
---@param defined table<string, any>
---@return string[]
function epilogue.with_defined(built_in, defined)
  local names = { table.unpack(built_in) }
  for name in pairs(defined) do
    names[#names + 1] = name
  end
  table.sort(names)
  return names
end

---@param text string
---@param definitions table
---@return string? message
---@return string? word
---@return string[]? candidates
function epilogue.check(text, definitions)
  if text == "none" then
    return nil
  end
  local steps, terms = 0, 0
  for word in text:gmatch "[^+]*" do
    local defined = definitions.epilogue[word]
    if word == "none" then
      return "'none' cannot be joined with other steps"
    elseif not defined and not step_named[word] then
      local known = epilogue.with_defined(step_names, definitions.epilogue)
      return "neither a built-in step nor a name that epilogue{} defines", word, known
    end
    steps, terms = steps + 1, terms + (defined and #defined.d or step_named[word].shape and 1 or 0)
  end
  if steps > MAX_CHAIN or terms > MAX_TERMS or #text > MAX_LENGTH then
    local message = "an epilogue has at most %d steps and %d D tensors, in %d characters"
    return message:format(MAX_CHAIN, MAX_TERMS, MAX_LENGTH)
  end
end

--- Whether a step is the config's own, so that no general instance has it unasked.
---@param text string
---@param definitions table
---@return boolean
function epilogue.has_defined(text, definitions)
  for word in text:gmatch "[^+]+" do
    if definitions.epilogue[word] then return true end
  end
  return false
end

--- With `out` nil, a term in the output's type has none yet.
---@param text string
---@param definitions table
---@param out Type?
---@return Epilogue
function epilogue.plan(text, definitions, out)
  local plan = { name = text, terms = {}, lines = {}, scalars = {}, affine = true }
  local labels = {}
  for word in (text ~= "none" and text ~= "any" and text or ""):gmatch "[^+]+" do
    local defined, step, first = definitions.epilogue[word], step_named[word], #plan.terms
    -- Each step takes the next D tensors, whatever it calls them.
    for _, term in ipairs(defined and defined.d or { step.shape and step or nil }) do
      table.insert(plan.terms, { name = "d" .. #plan.terms, shape = term.shape, type = types.named[term.type] or out })
    end
    local line = defined and "acc = " .. defined.code .. ";" or step.code
    plan.lines[#plan.lines + 1] = line:gsub("%f[%w_]d(%d?)%f[^%w_]", function(n)
      return "d" .. first + (tonumber(n) or 0)
    end)
    plan.affine = plan.affine and not defined and step.affine == true
    labels[#labels + 1] = defined and "with_" .. word or word
  end
  plan.label = labels[1] and table.concat(labels, "_")
  for _, term in ipairs(plan.terms) do
    term.device = term.type and (term.type == out and "Out" or term.type.device)
  end
  for _, name in ipairs { "alpha", "beta", "addend_factor" } do
    plan.scalars[#plan.scalars + 1] = (text == "any" or table.concat(plan.lines):find(name)) and name or nil
  end
  return plan
end

--- The scales and D values beside a sum, in the lists `row` and `column` by what they vary with.
---@param plan GemmPlan
---@return table
function epilogue.inputs(plan)
  local inputs = { row = {}, column = {} }
  if plan.scale == "tensor" or plan.scale == "row" then
    local cheaper = plan.mma.swapped and inputs.column or inputs.row -- a lane has few of those
    table.insert(plan.scale == "row" and inputs.row or cheaper, { name = "a_scale" })
    table.insert(plan.scale == "row" and inputs.column or cheaper, { name = "b_scale" })
  end
  for index, term in ipairs(plan.epilogue.terms) do
    table.insert(inputs[term.shape], { name = term.name, device = term.device, term = index - 1 })
  end
  return inputs
end

--- Pieces are as wide as fits into `room`, since wider rows coalesce better.
---@param plan GemmPlan
---@param waves integer that hold sums
---@param room integer bytes
---@param row_step integer? where a wave's pieces are not adjacent
---@return Shuffle
function epilogue.shuffle(plan, waves, room, row_step)
  local rows = math.max(plan.mma.atom.m, 16)
  local narrowest = math.max(plan.mma.atom.n, plan.mma.paired and 32 or 16)
  local down, across = plan.wave_tile.m, plan.wave_tile.n
  rejection.unless(
    down % rows == 0 and across % narrowest == 0,
    "a wave's %dx%d part of the tile is not a multiple of the %dx%d that the C-shuffle moves",
    down,
    across,
    rows,
    narrowest
  )
  local columns, sum_bytes = 64, 4 * plan.sides
  while columns > narrowest and (across % columns ~= 0 or waves * rows * columns * sum_bytes > room) do
    columns = columns // 2
  end
  return {
    rows = rows,
    columns = columns,
    row_step = row_step or rows,
    down = down // (row_step or rows),
    across = across // columns,
    wave_bytes = rows * columns * sum_bytes,
  }
end

--- Registers that a piece's D values take if they are all loaded at once.
---@param plan GemmPlan
---@return integer
function epilogue.term_registers(plan)
  local values, registers = plan.output.shuffle.rows * plan.output.shuffle.columns // plan.target.wave, 0
  if plan.role then -- only what a row needs is loaded early
    return 4 * values // plan.output.vector
  elseif plan.scale == "row" or plan.scale == "tensor" then
    registers = values * plan.sides + 8
  end
  for _, term in ipairs(plan.epilogue.terms) do
    registers = registers + (term.shape == "row" and 4 or values * term.type.bytes // 4)
  end
  return registers
end

--- What the terms of so many of a lane's rows take, where sums leave from their registers. An expert's
--- columns have theirs apart.
---@param plan GemmPlan
---@param rows integer
---@return integer
function epilogue.direct_registers(plan, rows)
  if plan.role then return 4 * rows end
  local values = plan.mma.atoms.n * 4
  local registers = rows + (plan.scale == "row" and values or 0)
  for _, term in ipairs(plan.epilogue.terms) do
    local copies = term.shape == "full" and rows or term.shape == "column" and 1 or 0
    registers = registers + copies * values * term.type.bytes // 4
  end
  return registers
end

--- How many of a lane's rows have room for their terms at once.
---@param plan GemmPlan
---@return integer
function epilogue.rows_at_once(plan)
  local rows, of_columns = plan.mma.atoms.m, plan.role and (plan.scale == "row" and 8 or 4) * plan.mma.atoms.n or 0
  local room = plan.output.terms_ahead and math.huge or plan.registers.spare - of_columns
  while rows > 1 and (plan.mma.atoms.m % rows ~= 0 or epilogue.direct_registers(plan, rows) > room) do
    rows = rows - 1
  end
  return rows
end

return epilogue
