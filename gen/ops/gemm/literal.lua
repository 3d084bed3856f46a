-- A literal sequencer says only which kind of operation goes into which slot. This finds what
-- each one then has to move, and where the barriers go.
--
-- One cut divides the list. Before it, LDS reads finish the current tile and writes finish the
-- next; after it, reads begin the next tile and writes begin the one after. A barrier is the cut.

local lists = require "lists"
local rejection = require "rejection"
local schedule = require "gemm.schedule"
local sequencer = require "sequencer"

local literal = {}

local unless = rejection.unless

---@alias Listed table<string, Step[]> a list's steps by operation; each also has its `order`

---@param counts table<string, integer>
---@return string
local function spell_counts(counts)
  local words = {}
  for _, name in ipairs(sequencer.operations) do
    words[#words + 1] = (counts[name] or 0) > 0 and counts[name] .. " " .. name or nil
  end
  return #words > 0 and table.concat(words, ", ") or "nothing"
end

---@param plan GemmPlan
---@param list string[]
---@param expected table<string, integer> how many of each operation the loop has
---@return Step[] steps
---@return Listed
function literal.read(plan, list, expected)
  local steps, listed, found = {}, {}, {}
  for _, name in ipairs(sequencer.operations) do
    listed[name] = {}
  end
  for slot, text in ipairs(list) do
    for name in sequencer.operations_in(text) do
      local step = { kind = name:sub(1, 3), operand = plan[name:sub(5)], order = #steps + 1 }
      step.position, step.index = slot * plan.mma.slots // #list, #listed[name]
      steps[#steps + 1], listed[name][#listed[name] + 1] = step, step
    end
  end
  for _, name in ipairs(sequencer.operations) do
    found[name] = #listed[name]
  end
  local has, needs = spell_counts(found), spell_counts(expected)
  unless(
    #list > 0 and plan.mma.slots % #list == 0 and has == needs,
    "the sequencer has %d slots with %s; this loop needs %d slots (or a divisor of that) with %s",
    #list,
    has,
    plan.mma.slots,
    needs
  )
  return steps, listed
end

---@param plan GemmPlan
---@param list string[]
---@return Step[] steps
---@return Listed
local function read_list(plan, list)
  local expected = { sst = plan.a.stores + plan.b.stores }
  for _, operand in ipairs(plan.operands) do
    expected["gld_" .. operand.name] = operand.loads
    expected["sld_" .. operand.name] = operand.source == "packed" and 0 or #operand.uses
  end
  local steps, listed = literal.read(plan, list, expected)
  for index = plan.a.stores + 1, #listed.sst do
    listed.sst[index].operand, listed.sst[index].index = plan.b, index - 1 - plan.a.stores
  end
  for index = 1, plan.a.stores do
    listed.sst[index].operand = plan.a
  end
  return steps, listed
end

---@param steps Step[]
---@param cut integer
---@return integer
local function count_before(steps, cut)
  local count = 0
  while steps[count + 1] and steps[count + 1].order <= cut do
    count = count + 1
  end
  return count
end

--- The first `behind` steps take the last fragments, and the others begin again a tile later.
---@param steps Step[]
---@param uses Use[]
---@param behind integer
---@param ahead integer of the first `behind`
---@return boolean in_time
---@return boolean in_place whether each of the others finds its register free
local function rotate(steps, uses, behind, ahead)
  local in_time, in_place = true, true
  for index, step in ipairs(steps) do
    local number = (index - 1 - behind) % #uses
    local use = uses[number + 1]
    step.part, step.index = use.part, step.kind == "sld" and use.index or number
    step.ahead = index <= behind and ahead or ahead + 1
    in_time = in_time and (step.ahead > 0 or step.position <= use.first)
    in_place = in_place and (index <= behind or step.position > use.last)
  end
  return in_time, in_place
end

--- A batch's registers must be loaded all before its stores, or all after them.
---@param operand Operand
---@param loads Step[]
---@param stores Step[]
---@return boolean
local function pair_loads_with_stores(operand, loads, stores)
  local load_count, store_count = operand.loads // operand.batches, operand.stores // operand.batches
  for index, load in ipairs(loads) do
    local batch = (index - 1) // load_count
    local first, last = stores[batch * store_count + 1], stores[(batch + 1) * store_count]
    local before = loads[(batch + 1) * load_count].order < first.order
    if first.ahead ~= last.ahead or not before and loads[batch * load_count + 1].order < last.order then
      return false
    end
    load.ahead = first.ahead + (before and 0 or 1)
  end
  return true
end

--- With one buffer, all writes must fall between the last read of a tile and the cut.
---@param plan GemmPlan
---@param steps Step[]
---@param stores Step[]
---@param cut integer
---@return boolean
local function leaves_buffer_free(plan, steps, stores, cut)
  if plan.loop.buffers > 1 then
    return true
  end
  for order = stores[1].order, cut do
    if steps[order].kind == "sld" then
      return false
    end
  end
  return stores[#stores].order <= cut
end

---@param plan GemmPlan
---@param steps Step[]
---@param listed Listed
---@param cut integer how many steps are before it
---@return boolean
local function try_cut(plan, steps, listed, cut)
  if not leaves_buffer_free(plan, steps, listed.sst, cut) then
    return false
  end
  for _, store in ipairs(listed.sst) do
    store.ahead = store.order <= cut and 1 or 2
  end
  for _, operand in ipairs(plan.lds.operands) do
    local reads, loads = listed["sld_" .. operand.name], listed["gld_" .. operand.name]
    local in_time, in_place = rotate(reads, operand.uses, count_before(reads, cut), 0)
    operand.sets = in_place and 1 or 2
    local first_store = operand == plan.a and 1 or plan.a.stores + 1
    if plan.loop.direct then
      for _, load in ipairs(loads) do
        load.ahead = plan.loop.buffers - (load.order <= cut and 1 or 0)
      end
    elseif not pair_loads_with_stores(operand, loads, { table.unpack(listed.sst, first_store) }) then
      return false
    end
    if not in_time then
      return false
    end
  end
  return true
end

---@param plan GemmPlan
---@param loads Step[]
function literal.rotate_weights(plan, loads)
  for behind = 0, #loads do
    local in_time, in_place = rotate(loads, plan.b.uses, behind, plan.b.sets - 1)
    if in_place then
      local masks_tail = behind > 0 and plan.b.sets == 1 and plan.weights.ragged
      unless(in_time and not masks_tail, "this order of gld_b needs weight_stages = 2")
      return
    end
  end
end

--- Also sets how many register sets each operand's fragments need.
---@param plan GemmPlan
---@param list string[]
---@return Step[]
function literal.order(plan, list)
  local steps, listed = read_list(plan, list)
  if plan.b.source == "packed" then
    literal.rotate_weights(plan, listed.gld_b)
  end
  -- The latest cut keeps fragments in registers for the shortest time.
  local cut = #steps
  while not try_cut(plan, steps, listed, cut) do
    cut = cut - 1
    unless(
      cut >= 0,
      plan.loop.buffers == 1 and "with one LDS buffer, every sst must lie between the reads of two tiles"
        or "a gld falls among the sst that store its registers"
    )
  end
  local ordered = {}
  for order, step in ipairs(steps) do
    local barriers = order == cut + 1 and schedule.publication(plan)
      or plan.loop.buffers == 1 and step == listed.sst[1] and { { kind = "barrier" } }
      or {}
    for _, barrier in ipairs(barriers) do
      barrier.position = step.position
    end
    lists.extend(ordered, barriers, { step })
  end
  return ordered
end

return literal
