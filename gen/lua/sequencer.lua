-- Sequencers place a loop's memory operations among its matrix instructions.
-- A position counts the matrix instructions that have been issued before it.

---@class Step
---@field kind string gld, gst, sst, sld, await, barrier or priority
---@field position integer
---@field operand? Operand
---@field index? integer which load, store or fragment
---@field part? integer sld: which part of the K tile
---@field ahead? integer how many K tiles its data is ahead of the one being multiplied
---@field earliest? integer
---@field latest? integer
---@field scales? integer loads of scales that go with a load of weights
---@field order? integer in a literal list
---@field value? integer await: loads that may stay in flight; priority: the level
---@field after_loop? integer await: that count in the iterations that follow the loop
---@field is_pinned? boolean gld: later loads stay behind it, so that a wait can leave them in flight
---@field stores_scales? boolean whether the next tile's row scales are stored before it
---@field is_limit? boolean await: it only keeps the count within the counter

---@class Stream steps that keep their order and share a range of positions
---@field from integer
---@field to integer
---@field steps Step[]

local lists = require "lists"

local sequencer = {}

local RULES = { "spread", "front", "none" }

sequencer.operations = { "gld_a", "gld_b", "sld_a", "sld_b", "sst", "gst_o" }

---@type table<string, fun(index: integer, count: integer, width: integer): integer>
local offsets = {
  spread = function(index, count, width)
    return index * width // count
  end,
  front = function(index, count, width)
    return math.min(index, index * width // count)
  end,
  -- Nothing is pinned either, so the compiler decides.
  none = function()
    return 0
  end,
}

--- Merges the streams by position. Where positions are equal, the earlier stream goes first.
---@param rule string
---@param streams Stream[]
---@param grain integer only multiples of it are positions
---@return Step[]
function sequencer.place(rule, streams, grain)
  local steps, rank = {}, {}
  for _, stream in ipairs(streams) do
    local reached = 0
    for index, step in ipairs(stream.steps) do
      local width = math.max(0, stream.to - stream.from)
      local wanted = stream.from + offsets[rule](index - 1, #stream.steps, width)
      local position = math.min(wanted, step.latest or wanted) // grain
      reached = math.max(reached, position, -(-(step.earliest or 0) // grain))
      step.position = reached * grain
      steps[#steps + 1] = step
      rank[step] = #steps
    end
  end
  table.sort(steps, function(left, right)
    if left.position ~= right.position then
      return left.position < right.position
    end
    return rank[left] < rank[right]
  end)
  return steps
end

--- One slot of a literal list: operations joined by "+", or "" or "-" for none.
---@param slot string
---@return fun(): string?
function sequencer.operations_in(slot)
  return (slot == "-" and "" or slot):gmatch "[^+%s]+"
end

---@param value string|string[] a rule or a literal list
---@return string? message
---@return string? word
---@return string[]? candidates
function sequencer.check(value)
  if type(value) == "string" then
    if offsets[value] then
      return nil
    end
    return ("'%s' is not a rule"):format(value), value, RULES
  end
  for index, slot in ipairs(value) do
    for word in sequencer.operations_in(slot) do
      if not lists.contains(sequencer.operations, word) then
        return ("entry %d has the unknown operation '%s'"):format(index, word), word, sequencer.operations
      end
    end
  end
end

---@param step Step
---@return string as configs and manifests spell it
local function label(step)
  if step.kind == "gst" then
    return "gst_o"
  elseif step.kind == "sst" or not step.operand then
    return step.kind
  end
  return step.kind .. "_" .. step.operand.name
end

--- STEP@N follows N matrix instructions.
---@param steps Step[]
---@return string
function sequencer.spell(steps)
  local words = {}
  for index, step in ipairs(steps) do
    words[index] = label(step) .. "@" .. step.position
  end
  return table.concat(words, " ")
end

--- Goes through one iteration in order: runs of matrix instructions, and the steps between them.
---@param plan GemmPlan
---@param multiply fun(first: integer, last: integer) up to `last`, and without it
---@param issue fun(step: Step)
function sequencer.walk(plan, multiply, issue)
  local issued = 0
  local function multiply_to(position)
    if position > issued then
      multiply(issued, position)
      issued = position
    end
  end
  for _, step in ipairs(plan.loop.steps) do
    multiply_to(step.position)
    issue(step)
  end
  multiply_to(plan.mma.slots)
end

---@param steps Step[]
---@return string
local function signature(steps)
  local words = {}
  for index, step in ipairs(steps) do
    words[index] = ("%s%d+%d"):format(label(step), step.position, step.ahead or 0)
  end
  return table.concat(words)
end

--- Sequencers that give one order are one instance, under the first name that gives it.
---@param wanted string|string[]
---@param steps Step[] what it gave
---@param order_by fun(rule: string): Step[]
---@return string
function sequencer.name(wanted, steps, order_by)
  if wanted == "spread" or wanted == "none" then
    return wanted --[[@as string]]
  end
  local own = signature(steps)
  for _, rule in ipairs { "spread", "front" } do
    if rule == wanted or own == signature(order_by(rule)) then
      return rule
    end
  end
  local hash = 0x811c9dc5
  for index = 1, #own do
    hash = (hash ~ own:byte(index)) * 0x01000193 & 0xffffffff
  end
  return ("seq%08x"):format(hash)
end

return sequencer
