-- A moe instance is a whole layer: two products from the GEMM's plan, and the kernels around them.

local activations = require "activations"
local describe = require "gemm.describe"
local fused = require "moe.fused"
local gemm = require "gemm.plan"
local keys = require "moe.keys"
local plans = require "plans"
local rejection = require "rejection"
local sequencer = require "sequencer"
local targets = require "hardware.targets"
local types = require "hardware.types"

local unless = rejection.unless

---@class MoePlan: Plan
---@field gated boolean
---@field act string
---@field activation? Activation unless it is "any"
---@field scale string
---@field x_type? Type a general instance has none
---@field out? Type
---@field gate_up GemmPlan
---@field down GemmPlan|DownLoop
---@field fused boolean
---@field biased boolean whether it takes biases

---@param plan MoePlan
---@param definitions Definitions
local function choose_mathematics(plan, definitions)
  local choices = plan.choices
  local dtype = choices.dtype or "bf16"
  unless(dtype ~= "f32", "only gemm takes f32")
  local narrow = dtype ~= "bf16" and dtype ~= "f16"
  plan.gated, plan.fused = choices.gated ~= false, choices.form == "fused"
  local format = types.weights[choices.weights]
  local scaled = narrow and not types.named[dtype].elements or format ~= nil and not format.scale_bytes
  plan.scale = choices.scale or scaled and "row" or "none"
  local activation = activations.first_alike(assert(activations.named(choices.act or "silu", definitions)))
  plan.activation = not (plan.general and activation.constant) and activation or nil
  plan.act = plan.activation and activation.name or "any"
  unless(plan.activation or not choices.act, "a general instance has no choice of act, but for a config's own")
  unless(not scaled or plan.scale ~= "none", "8-bit experts need scales")
  unless(plan.gated or not activation.takes_up, "%s is gated", activation.name)
  for _, key in ipairs(plan.fused and {} or { "interleave", "reduce", "bias" }) do
    unless(choices[key] == nil, "only a fused instance has a choice of %s: a staged one takes all", key)
  end
  for _, key in ipairs(plan.general and { "x_type", "out", "form" } or {}) do
    unless(choices[key] == nil, "a general instance has no choice of %s", key)
  end
  if not plan.general then
    local x_type = choices.x_type or narrow and "bf16" or dtype
    local out = choices.out or x_type
    unless(narrow or x_type == dtype, "with a 16-bit dtype, x_type is that type")
    unless(out == x_type or out == "f32" and not plan.fused, "out must be %s, or f32 in the staged form", x_type)
    plan.x_type, plan.out = types.named[x_type], types.named[out]
  end
end

---@param plan MoePlan
---@return table
local function first_choices(plan)
  local choices = { scale = plan.scale, order = plan.choices.order, out = plan.x_type and plan.x_type.name }
  for _, key in ipairs(keys.shared) do
    choices[key] = plan.choices[key]
  end
  -- The GEMM's plan only needs to know that there are two sides.
  choices.gated = plan.gated and "silu" or "none"
  choices.presorted = plan.choices.presort == "both"
  choices.keeps_rows = plan.fused and plan.scale == "row" and plan.choices.dtype ~= "i8"
  if plan.general then -- every block size is a multiple of 16
    local atom = targets.atoms_for(plan.target, "bf16")[1]
    local dtype, format = types.named[choices.dtype or "bf16"], types.weights[choices.weights]
    local fragment_k = atom.k * atom.parts * (format and 16 // format.bits or 1)
    local depth = dtype.elements and 256 or dtype.bytes == 1 and 128 or math.max(64, fragment_k)
    choices.tile = choices.tile or { 16, 64, depth }
    choices.waves = choices.waves or { 1, 128 // plan.target.wave }
    unless(choices.tile[1] == 16, "a general instance's tile has 16 rows")
  end
  return choices
end

--- By default the down product has as many sums a lane as the first.
---@param plan MoePlan
---@return table
local function second_choices(plan)
  local first, choices = plan.gate_up, first_choices(plan)
  local tile = plan.choices.down_tile or { first.tile.n * (plan.general and 1 or first.sides), first.tile.depth }
  choices.tile, choices.gated, choices.out = { first.tile.m, tile[1], tile[2] }, "none", plan.out and plan.out.name
  choices.presorted = (plan.choices.presort or "none") ~= "none"
  choices.sequencer = plan.choices.down_sequencer or type(choices.sequencer) == "string" and choices.sequencer or nil
  if first.pipeline == "lockstep" then
    choices.weight_stages = first.weights.stages
    if first.waves.k > 1 then choices.k_waves, choices.waves = nil, nil end -- it is short, and has many tiles
  end
  return choices
end

---@param plan MoePlan
---@return string
local function name(plan)
  local first, down, words = plan.gate_up, plan.down, {}
  local add = plans.speller(words)
  add(true, "moe_%s_%dx%dx%d", first.dtype.name, first.tile.m, first.tile.n, first.tile.depth)
  describe.spell_loop(first, add)
  add(true, "%s%dx%d", plan.fused and "fused" or "down", down.tile.n, down.tile.depth or down.tile.k)
  if not plan.fused then
    add(down.waves.m ~= first.waves.m or down.waves.n ~= first.waves.n, "w%dx%d", down.waves.m, down.waves.n)
    add(down.loop.stages ~= first.loop.stages, "stages%d", down.loop.stages)
  end
  add(down.presorted, "presort%s", first.presorted and "" or "down")
  add(down.loop.sequencer ~= first.loop.sequencer, "%s", down.loop.sequencer)
  if plan.fused then
    add(down.interleaved == false, "stores_last")
    add(down.atomic, "atomic")
    add(down.bias, "bias")
  end
  add(not plan.gated, "ungated")
  if not plan.general then
    add(first.dtype.bytes == 1 and plan.x_type.name ~= "bf16", "from%s", plan.x_type.name)
    add(plan.out ~= plan.x_type, "to%s", plan.out.name)
  end
  if plan.activation then
    add(plan.act ~= "silu", plan.activation.constant and "%s" or "with_%s", plan.act)
  end
  return table.concat(words, "_")
end

---@param plan MoePlan
---@return table
local function row(plan)
  local first, down = plan.gate_up, plan.down
  local fields = {
    dtype = first.dtype.name,
    x_type = plan.general and "any" or plan.x_type.name,
    out = plan.general and "any" or plan.out.name,
    weights = first.weights.format,
    scale = plan.scale,
    act = plan.act,
    form = plan.fused and "fused" or "staged",
    reduce = not plan.fused and "any" or down.atomic and "atomic" or "ordered",
    gated = plan.gated and 1 or 0,
    takes_bias = plan.biased and 1 or 0,
  }
  local launch = plan.fused and plan.instance or down.instance
  for _, key in ipairs { "threads", "dynamic_lds", "blocks_per_cu" } do
    fields["down_" .. key] = launch[key]
  end
  local fused_row =
    { tile_n = down.tile.n, tile_k = down.tile.k, step_cycles = down.cycles.step, wait_cycles = down.cycles.wait }
  for key, value in pairs(first.row) do
    fields["gate_up." .. key] = value
    fields["down." .. key] = plan.fused and (fused_row[key] or value) or down.row[key]
  end
  return fields
end

---@param plan MoePlan
local function describe_layer(plan)
  local first, down = plan.gate_up, plan.down
  describe.complete(first)
  plan.name, plan.instance, plan.facts = name(plan), first.instance, first.facts
  plan.row, plan.facts.choices = row(plan), plan.choices
  first.name, down.name = plan.name, plan.name .. "_down"
  plan.facts.down_slots, plan.facts.down_schedule = down.mma.slots, sequencer.spell(down.loop.steps)
end

---@param choices table
---@param definitions Definitions
---@return MoePlan
local function plan_layer(choices, definitions)
  local plan = { choices = choices, arch = choices.arch, general = choices.general == true }
  ---@cast plan MoePlan
  plan.target, plan.template = targets.named[choices.arch], "ops/moe/kernel.hip.in"
  choose_mathematics(plan, definitions)
  plan.gate_up = gemm.for_experts("gate_up", first_choices(plan))
  unless(plan.gate_up.tile.m <= 256, "an expert's tile has at most 256 rows")
  unless((choices.presort or "none") == "none" or plan.gate_up.pipeline == "producer", "only producer has presort")
  local down, reason = rejection.catching(function()
    return plan.fused and fused(plan.gate_up, choices) or gemm.for_experts("down", second_choices(plan))
  end)()
  unless(down, "the down product: %s", reason)
  ---@cast down -nil
  plan.down, plan.biased = down, not plan.fused or choices.bias == true
  describe_layer(plan)
  return plan
end

return {
  plan = plans.with_any_waves(plan_layer),

  ---@param plan MoePlan
  ---@return table
  general = function(plan)
    local first = plan.gate_up
    return {
      general = true,
      arch = plan.arch,
      dtype = first.dtype.name,
      weights = plan.choices.weights,
      zeros = plan.choices.zeros,
      scale = plan.scale,
      gated = plan.gated,
      act = not (plan.activation or {}).constant and plan.choices.act or nil,
    }
  end,
}
