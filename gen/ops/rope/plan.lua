-- rope's config keys and its plan. A thread has pairs of runs: one with the first elements of some
-- rotated pairs, and one with the second.
local quantised = require "schema.quantised"
local targets = require "hardware.targets"
local types = require "hardware.types"

local THREADS, MOST_LANES, LARGEST_DIM, VECTOR = 128, 32, 576, 8

local keys = {
  { name = "arch", type = "string", values = targets.architectures },
  { name = "general", type = "boolean" },
  { name = "dtype", type = "string", values = { "bf16", "f16" }, fills = true },
  { name = "kv", type = "string", values = { "dtype", "fp8" }, fills = true },
  { name = "dim", type = "integer", min = 1, max = LARGEST_DIM, fills = true },
  { name = "aligned", type = "boolean", fills = true },
  { name = "bundle", type = "integer", min = 1, max = 4 },
}

---@param choices table
---@return table?, string?
local function make_plan(choices)
  local target, dtype, general = targets.named[choices.arch], choices.dtype or "bf16", choices.general == true
  if general and (choices.dim or choices.aligned or choices.bundle) then
    return nil, "a general instance takes any dim and alignment, one head at a time"
  end
  local kv, lacks = quantised.on_target(target, choices.kv == "fp8" and "fp8" or dtype)
  if not kv then return nil, lacks end

  local vector = (general or choices.aligned == false) and 1 or VECTOR
  local dim, bundle, lanes = general and LARGEST_DIM or choices.dim or 128, choices.bundle or 1, 1
  while 2 * lanes * vector < dim and lanes < MOST_LANES do lanes = 2 * lanes end
  local runs = (dim - 1) // (2 * lanes * vector) + 1
  if bundle > 1 and bundle * runs > 4 then return nil, ("a thread lacks the registers for %d heads"):format(bundle) end
  dim = 2 * lanes * vector * runs

  local name = ("rope_%s%s"):format(dtype, kv == dtype and "" or "_kv" .. kv)
  local shape = ("_d%d_b%d%s"):format(dim, bundle, vector == 1 and "_unaligned" or "")
  return {
    arch = choices.arch, target = target, choices = choices, general = general, facts = { choices = choices },
    operator = "rope", template = "ops/rope/kernel.hip.in", name = name .. (general and "_general" or shape),
    threads = THREADS, runs = runs, dtype = types.named[dtype], kv = types.named[kv],
    row = { dtype = dtype, kv = kv, dim = dim, vector = vector, lanes = lanes, bundle = bundle },
    instance = {
      general = general and 1 or 0, threads = THREADS, dynamic_lds = 0,
      blocks_per_cu = (runs > 1 and 512 or bundle > 2 and 640 or bundle > 1 and 768 or 1024) // THREADS,
    },
  }
end

---@param plan table
---@return table
local function general(plan)
  return { arch = plan.arch, general = true, dtype = plan.row.dtype, kv = plan.kv.bytes == 1 and "fp8" or nil }
end

---@type Operator
return { name = "rope", keys = keys, plan = make_plan, general = general }
