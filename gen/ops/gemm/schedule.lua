-- The order of one iteration of the loop, for the pipelines whose waves move their own operands.
--
-- A K tile has `parts`, each one fragment deep. While tile t is multiplied, tile t + 1 reaches LDS
-- and later ones are asked for.

local layout = require "layout"
local sequencer = require "sequencer"

local schedule = {}

-- Cycles until an LDS access has completed, and between two that a wave issues at full rate.
local LDS_LATENCY, LDS_INTERVAL = 128, 32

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
  local atoms = operand.fragments // operand.per_atom
  local stride, span = layout.step(plan.mma.order, operand.name), plan.mma.slots // operand.parts
  local uses = {}
  for part = 0, operand.parts - 1 do
    for index = 0, operand.fragments - 1 do
      local first = part * span + index // operand.per_atom * stride
      local last = first + span - 1 - (atoms - 1) * stride
      uses[#uses + 1] = { operand = operand, part = part, index = index, first = first, last = last }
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
--- group's scale, and an MX part's last chunk those of A.
---@param plan GemmPlan
---@return Step[]
function schedule.weight_loads(plan)
  local steps = {}
  for index, use in ipairs(plan.b.source == "packed" and plan.b.uses or {}) do
    steps[index] = { kind = "gld", operand = plan.b, index = index - 1, ahead = plan.b.sets, earliest = use.last + 1 }
    local own = plan.weights.scale_bytes and use.index % plan.b.per_atom == 0 and 1 or 0
    steps[index].scales = own + (plan.weights.mx and use.index == plan.b.fragments - 1 and plan.mma.atoms.m or 0)
  end
  return steps
end

--- The barrier after which the next tile can be read.
---@param plan GemmPlan
---@return Step[]
function schedule.publication(plan)
  return plan.loop.direct and { { kind = "await" }, { kind = "barrier" } } or { { kind = "barrier" } }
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
  local read_span = #reads(plan, 0, 0) * math.max(1, LDS_INTERVAL // mma.atom.cycles)
  local publish = math.max(slots - slack - read_span, slots - size, slots // 2)
  local moves_end = math.max(0, publish - slack)

  -- With one buffer, the whole tile is read into fragments before the next may overwrite it.
  local reads_end = math.min((mma.parts - 1) * read_span, publish // 5)
  local writable = loop.buffers > 1 and 0 or math.min(reads_end + slack, moves_end)
  for part = 1, mma.parts - 1 do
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
  add(publish, slots - slack, reads(plan, 0, 1))
  if reloads_own_buffer then
    add(publish, slots, moves(plan, { "gld" }))
  end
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
