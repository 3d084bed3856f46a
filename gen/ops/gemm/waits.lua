-- What follows from the order of a loop's steps: its prologue, its waits and its unrolling.

local waits = {}

local MOST_PENDING_LOADS, LOADS_PER_BOUND = 63, 8
local STORE_CYCLES = 256

--- Before the first iteration, each tile gets the steps that earlier iterations would have given it.
---@param plan GemmPlan
---@return Step[][] by tile, from 1
local function prologue(plan)
  local tiles = {}
  for _, kind in ipairs { "gld", "sst" } do
    for _, step in ipairs(plan.loop.steps) do
      for tile = 1, step.kind == kind and step.ahead or 0 do
        tiles[tile] = tiles[tile] or {}
        table.insert(tiles[tile], step)
      end
    end
  end
  return tiles
end

--- Nothing else makes a wave wait for its direct loads. Loads return in order, so a wait can leave
--- in flight those that were issued after the last one that it needs. Only loads that a pin or a
--- barrier holds in that order are counted. After the loop the compiler drops the loads into
--- registers that no iteration is left to use, so there only direct ones count.
---@param plan GemmPlan
local function count_waits(plan)
  local loop = plan.loop
  local issued, moment = {}, 0
  local function issue(step, tile)
    local direct = step.operand.source == "direct"
    local counts_all = loop.pinned and plan.target.one_load_counter
    if direct or counts_all then
      local count = 1 + (counts_all and step.scales or 0)
      issued[#issued + 1] = { moment = moment, tile = direct and tile or nil, count = count }
      moment = moment + (step.is_pinned and 1 or 0)
    end
  end
  local function pending_after(tile, only_direct)
    local last, count = #issued, 0
    while issued[last].tile ~= tile do
      last = last - 1
    end
    for index = last + 1, #issued do
      local load = issued[index]
      local counted = not only_direct and load.count or load.tile and 1 or 0
      count = count + (load.moment > issued[last].moment and counted or 0)
    end
    return math.min(count, MOST_PENDING_LOADS - 1) -- the largest count means "do not wait"
  end
  for tile, steps in ipairs(loop.prologue) do
    moment = moment + 1
    for _, step in ipairs(steps) do
      issue(step, tile - 1)
    end
  end
  loop.first_wait = pending_after(0)
  for iteration = 0, #loop.prologue do -- after these, every iteration is alike
    local position = -1
    for _, step in ipairs(loop.steps) do
      moment = moment + ((step.kind == "barrier" or loop.pinned and step.position > position) and 1 or 0)
      position = step.position
      if step.kind == "gld" then
        issue(step, iteration + step.ahead)
      elseif step.kind == "await" then
        step.value = math.min(step.value or MOST_PENDING_LOADS, pending_after(iteration + 1))
        step.after_loop = math.min(step.after_loop or MOST_PENDING_LOADS, pending_after(iteration + 1, true))
      end
    end
  end
end

--- The wait counter ends at 63, and clang takes the wait before a barrier to cover every load further
--- back than that. Waits of our own make it true.
---@param plan GemmPlan
local function bound_pending_loads(plan)
  local steps, loads = {}, 0
  for _, step in ipairs(plan.loop.steps) do
    steps[#steps + 1] = step
    loads = loads + (step.kind == "gld" and 1 + (step.scales or 0) or 0)
    if loads >= LOADS_PER_BOUND then
      local value = MOST_PENDING_LOADS - math.min(loads, 2 * LOADS_PER_BOUND) - 1
      loads = 0
      steps[#steps + 1] = { kind = "await", value = value, position = step.position, is_limit = true }
    end
  end
  plan.loop.steps = steps
end

--- Direct loads have no store for the rows' scales to go with. They are stored early enough to have
--- landed by the barrier.
---@param plan GemmPlan
local function place_scale_stores(plan)
  local steps, chosen = plan.loop.steps, 1
  while steps[chosen].kind ~= "await" do chosen = chosen + 1 end
  local wanted = steps[chosen].position - STORE_CYCLES // plan.mma.atom.cycles
  while plan.row_scales.shared and chosen > 1 and steps[chosen].position > wanted do
    local before = steps[chosen - 1]
    if before.kind == "gld" and before.operand == plan.a and before.index == 0 then break end
    chosen = chosen - 1
  end
  steps[chosen].stores_scales = true
end

--- The most LDS fragments that are in registers at once.
---@param plan GemmPlan
---@return integer
function waits.live_fragments(plan)
  local live, change = 0, {}
  for _, step in ipairs(plan.loop.steps) do
    if step.kind == "sld" then
      local free = step.operand.uses[step.part * step.operand.fragments + step.index + 1].last + 1
      live = live + step.ahead
      change[step.position] = (change[step.position] or 0) + 1
      change[free] = (change[free] or 0) - 1
    end
  end
  local most = live
  for position = 0, plan.mma.slots do
    live = live + (change[position] or 0)
    most = math.max(most, live)
  end
  return most
end

---@param plan GemmPlan
function waits.complete(plan)
  local loop = plan.loop
  local own = plan.row_scales
  for _, step in ipairs(loop.steps) do
    if step.kind == "gld" and step.operand == plan.a then
      step.scales = own and step.index == 0 and own.a_loads + own.b_loads or nil
      step.is_pinned = loop.direct and loop.pinned and plan.b.source == "packed" and step.index == plan.a.loads - 1
    end
  end
  if own and loop.direct then place_scale_stores(plan) end
  loop.prologue = prologue(plan)
  if loop.direct then
    count_waits(plan)
  end
  local loads = plan.a.loads + plan.b.loads
  for _, step in ipairs(loop.steps) do loads = loads + (step.scales or 0) end
  local tiles = math.max(plan.weights.stages or 1, loop.direct and own and loop.stages or 1)
  if plan.target.one_load_counter and loads * tiles >= MOST_PENDING_LOADS then
    bound_pending_loads(plan)
  end
  -- Buffers and register sets are named by constants, so the loop repeats until all come round.
  loop.unroll = loop.buffers
  while loop.unroll % plan.a.sets ~= 0 or loop.unroll % plan.b.sets ~= 0 do
    loop.unroll = loop.unroll + loop.buffers
  end
end

return waits
