-- The order of one iteration of the loop, for the pipelines whose waves move their own operands.
--
-- A K tile has `parts`, each one fragment deep. While tile t is multiplied, tile t + 1 reaches LDS
-- and later ones are asked for.

local layout = require "layout"
local lists = require "lists"
local sequencer = require "sequencer"

local schedule = {}

-- Cycles until an LDS access has completed, and between two that a wave issues at full rate.
local LDS_LATENCY, LDS_INTERVAL = 128, 32
local LOAD_RATE = 32 -- bytes a cycle that leave L1 time for other loads

---@class Use the slots that need a fragment
---@field operand Operand
---@field part integer
---@field index integer
---@field first integer
---@field last integer

--- An operand's fragments, part by part.
---@param plan GemmPlan
---@param operand Operand
---@return Use[]
function schedule.uses(plan, operand)
  local order, sharing, uses = plan.mma.order, plan.mma.parts // operand.parts, {}
  for slot = 0, plan.mma.slots - 1 do
    local part, atom = layout.at(order, slot, "part") // sharing, layout.at(order, slot, operand.name)
    for index = atom * operand.per_atom, (atom + 1) * operand.per_atom - 1 do
      local number = part * operand.fragments + index + 1
      uses[number] = uses[number] or { operand = operand, part = part, index = index, first = slot }
      uses[number].last = slot
    end
  end
  return uses
end

--- Whether each fragment waits for the last use of its like in the part before, and so takes no
--- registers of its own.
---@param plan GemmPlan
---@return boolean
local function reloads_in_place(plan)
  local registers = 0
  for _, operand in ipairs(plan.lds.operands) do
    registers = registers + 2 * 4 * operand.fragments + operand.loads * operand.load_bytes // 4
  end
  return plan.mma.parts == 1 or plan.loop.buffers > 1 and registers > (plan.target.read_ahead_registers or registers)
end

--- The LDS reads of one part, in the order in which they are needed.
---@param plan GemmPlan
---@param part integer
---@param ahead integer
---@return Step[]
local function reads(plan, part, ahead)
  local uses, rank, free = {}, {}, {}
  local in_place = (part > 0 or ahead > 0) and reloads_in_place(plan)
  for _, operand in ipairs(plan.lds.operands) do
    for index = 1, operand.fragments do
      local use = operand.uses[part * operand.fragments + index]
      local replaced = in_place and operand.uses[(part - 1) % plan.mma.parts * operand.fragments + index]
      free[use] = replaced and replaced.last + 1 or ahead > 0 and use.last + 1 or nil
      rank[use] = (in_place and free[use] or use.first) << 16 | #uses
      uses[#uses + 1] = use
    end
  end
  table.sort(uses, function(left, right)
    return rank[left] < rank[right]
  end)
  local steps = {}
  for index, use in ipairs(uses) do
    steps[index] = { kind = "sld", operand = use.operand, index = use.index, part = part, ahead = ahead }
    steps[index].earliest, steps[index].latest = free[use], ahead == 0 and use.first or nil
  end
  return steps
end

--- For each batch of each operand that passes through LDS, its steps of each of `kinds` in turn.
---@param plan GemmPlan
---@param kinds string[]
---@return Step[]
local function moves(plan, kinds)
  local steps = {}
  for _, operand in ipairs(plan.lds.operands) do
    for batch = 0, operand.batches - 1 do
      for _, kind in ipairs(kinds) do
        local count = (kind == "gld" and operand.loads or operand.stores) // operand.batches
        for index = batch * count, (batch + 1) * count - 1 do
          local ahead = kind == "gld" and plan.loop.stages or 1
          steps[#steps + 1] = { kind = kind, operand = operand, index = index, ahead = ahead }
        end
      end
    end
  end
  return steps
end

--- Each register of packed weights is reloaded after its last use. An atom's first chunk brings its
--- group's scale.
---@param plan GemmPlan
---@return Step[]
function schedule.weight_loads(plan)
  local steps = {}
  for index, use in ipairs(plan.b.source == "packed" and plan.b.uses or {}) do
    steps[index] = { kind = "gld", operand = plan.b, index = index - 1, ahead = plan.b.sets, earliest = use.last + 1 }
    steps[index].scales = plan.weights.scale_bytes and use.index % plan.b.per_atom == 0 and 1 or 0
  end
  return steps
end

--- Under rolling reads a part's weights all come free in its last row, so their loads are spread over
--- what follows, which for the last part is the next iteration.
---@param plan GemmPlan
---@return Stream[]
local function rolling_weight_loads(plan)
  local steps, slots, streams = schedule.weight_loads(plan), plan.mma.slots, {}
  local passes = plan.mma.order[#plan.mma.order][1]
  local each, span = #steps // passes, slots // passes
  for index, step in ipairs(steps) do
    local position = step.earliest --[[@as integer]]
    if plan.mma.atoms.m > 2 and plan.b.sets > 1 then
      position = ((index - 1) // each + 1) * span + (index - 1) % each * math.min(span, slots // 2) // each
      if position >= slots then position, step.ahead, step.earliest = position - slots, step.ahead - 1, nil end
    end
    streams[index] = { from = position, to = position, steps = { step } }
  end
  return streams
end

--- Each read is as late as its use and the reads after it allow. Those that this puts before the
--- tile's beginning belong to the iteration before.
---@param plan GemmPlan
---@return Step[] own
---@return Step[] ahead
---@return fun(deadline: integer): table<Step, integer> positions
local function rolling_reads(plan)
  local all, uses, cycles = {}, {}, plan.mma.atom.cycles
  for _, operand in ipairs(plan.lds.operands) do
    for _, use in ipairs(operand.uses) do
      local step = { kind = "sld", operand = operand, index = use.index, part = use.part, order = #all }
      all[#all + 1], uses[step] = step, use
    end
  end
  table.sort(all, function(left, right)
    return uses[left].first << 16 | left.order < uses[right].first << 16 | right.order
  end)
  local interval = math.min(LDS_INTERVAL / cycles, 0.75 * plan.mma.slots / #all)
  -- Between two rows the wave has a wait to issue, so reads fall in the middle of one.
  local row = layout.step(plan.mma.order, "a")
  local lead = math.max(LDS_LATENCY // cycles, (3 * LDS_LATENCY // 2 // cycles) // row * row + row // 2)
  local function positions(deadline)
    local found, at = {}, deadline + interval
    for index = #all, 1, -1 do
      at = math.min(uses[all[index]].first - lead, at - interval)
      found[all[index]] = math.floor(at)
    end
    return found
  end
  local own, ahead, wanted = {}, {}, positions(plan.mma.slots)
  for _, step in ipairs(all) do
    step.ahead = wanted[step] < 0 and 1 or 0
    step.earliest = step.ahead > 0 and uses[step].last + 1 or nil
    table.insert(step.ahead > 0 and ahead or own, step)
  end
  table.sort(ahead, function(left, right)
    return left.earliest << 16 | left.order < right.earliest << 16 | right.order
  end)
  return own, ahead, positions
end

--- The barrier after which the next tile can be read.
---@param plan GemmPlan
---@return Step[]
function schedule.publication(plan)
  return plan.loop.direct and { { kind = "await" }, { kind = "barrier" } } or { { kind = "barrier" } }
end

--- Direct loads into the buffer that has just been read. Those that L1 could not take before the
--- iteration ends go on into the next one.
---@param plan GemmPlan
---@param publish integer
---@return Stream[]
local function reloads(plan, publish)
  local steps, slots, bytes = moves(plan, { "gld" }), plan.mma.slots, 0
  for _, operand in ipairs(plan.lds.operands) do bytes = bytes + operand.lds_bytes end
  local waves_per_simd = math.max(1, plan.launch.threads // plan.target.wave // 4)
  local wanted = bytes // LOAD_RATE // (plan.mma.atom.cycles * waves_per_simd)
  local further = math.min(wanted - (slots - publish), plan.loop.stages > 2 and publish // 2 or publish // 3)
  local early = further > 0 and math.max(1, #steps * (slots - publish) // (slots - publish + further)) or #steps
  for index = early + 1, #steps do steps[index].ahead = steps[index].ahead - 1 end
  return {
    { from = publish, to = slots, steps = { table.unpack(steps, 1, early) } },
    { from = 0, to = further, steps = { table.unpack(steps, early + 1) } },
  }
end

---@param plan GemmPlan
---@return Stream[]
local function lockstep_streams(plan)
  local mma, loop = plan.mma, plan.loop
  local slots, size, streams = mma.slots, mma.slots // mma.parts, {}
  local function add(from, to, steps)
    streams[#streams + 1] = { from = from, to = to, steps = steps }
  end
  local slack = math.min(LDS_LATENCY // mma.atom.cycles, size // 6)
  local own, ahead, positions = {}, reads(plan, 0, 1), nil
  if loop.rolls then
    own, ahead, positions = rolling_reads(plan)
    slack, size = math.min(LDS_LATENCY // mma.atom.cycles, slots // 6), slots
  end
  local interval = math.max(1, LDS_INTERVAL // mma.atom.cycles)
  local read_span = #ahead * interval
  local publish = math.max(slots - slack - read_span, slots - size, slots // 2)
  local moves_end = math.max(0, publish - slack)

  -- With one buffer, the whole tile is read into fragments before the next may overwrite it.
  local reads_end = math.min(loop.rolls and #own * interval or (mma.parts - 1) * read_span, publish // 5)
  local writable = loop.buffers > 1 and 0 or math.min(reads_end + slack, moves_end)
  if positions and loop.buffers > 1 then
    local wanted = positions(moves_end)
    for _, step in ipairs(own) do add(math.max(0, wanted[step]), 0, { step }) end
  elseif positions then
    add(0, math.min(reads_end, writable), own)
  end
  for part = 1, loop.rolls and 0 or mma.parts - 1 do
    if loop.buffers > 1 then
      add((part - 1) * size, part * size - slack, reads(plan, part, 0))
    else
      local share = math.min(reads_end, writable) // (mma.parts - 1)
      add((part - 1) * share, part * share, reads(plan, part, 0))
    end
  end

  local reloads_own_buffer = loop.direct and loop.stages == loop.buffers
  local late_stores = not loop.direct and loop.stages == 1
  if late_stores or loop.direct and not reloads_own_buffer then
    add(0, loop.stages == 1 and moves_end // 3 or moves_end, moves(plan, { "gld" }))
  end
  if late_stores then
    writable = math.max(writable, moves_end * 2 // 3)
  end
  if loop.buffers == 1 then
    add(writable, writable, { { kind = "barrier" } })
  end
  if not loop.direct then
    add(writable, moves_end, moves(plan, late_stores and { "sst" } or { "sst", "gld" }))
  end
  add(publish, publish, schedule.publication(plan))
  add(publish, slots - slack, ahead)
  if reloads_own_buffer then
    lists.extend(streams, reloads(plan, publish))
  end
  if loop.rolls then return lists.extend(streams, rolling_weight_loads(plan)) end
  add(0, slots, schedule.weight_loads(plan))
  return streams
end

--- Raises the priority for each part's matrix instructions, which nothing interrupts.
---@param plan GemmPlan
---@param steps Step[]
---@return Step[]
local function with_priorities(plan, steps)
  local size, result, next_step = plan.mma.slots // plan.mma.parts, {}, 1
  for position = 0, plan.mma.slots, size do
    if position > 0 then
      result[#result + 1] = { kind = "priority", value = 0, position = position }
    end
    while steps[next_step] and steps[next_step].position == position do
      result[#result + 1], next_step = steps[next_step], next_step + 1
    end
    if position < plan.mma.slots then
      result[#result + 1] = { kind = "priority", value = 1, position = position }
    end
  end
  return result
end

---@param plan GemmPlan
---@param rule string
---@return Step[]
function schedule.lockstep(plan, rule)
  local interwave = plan.choices.schedule == "interwave"
  local grain = interwave and plan.mma.slots // plan.mma.parts or 1
  local steps = sequencer.place(rule, lockstep_streams(plan), grain)
  return interwave and with_priorities(plan, steps) or steps
end

--- Each part is a memory phase and a matrix phase, with a barrier after each. The two groups of
--- waves are one phase apart, so a tile's buffer is free for the whole of the next iteration.
---@param plan GemmPlan
---@return Step[]
function schedule.pingpong(plan)
  local mma = plan.mma
  local size, streams = mma.slots // mma.parts, {}
  local function add(part, steps)
    streams[#streams + 1] = { from = part * size, to = part * size, steps = steps }
  end
  local last = mma.parts - 1
  local paired = not plan.loop.direct and plan.loop.stages == 2
  local traffic = moves(plan, paired and { "sst", "gld" } or { "gld" })
  for part = 0, last do
    add(part, reads(plan, part, 0))
    if paired then
      local from, to = part * #traffic // mma.parts, (part + 1) * #traffic // mma.parts
      add(part, { table.unpack(traffic, from + 1, to) })
    elseif part == 0 then
      add(part, traffic)
    end
    if part == last and not paired then
      add(part, moves(plan, { "sst" }))
    end
    add(part, part == last and schedule.publication(plan) or { { kind = "barrier" } })
    add(part + 1, { { kind = "barrier" } })
  end
  local steps = sequencer.place("none", streams, size)
  return with_priorities(plan, steps)
end

return schedule
