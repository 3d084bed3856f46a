-- route's config keys and its plan. Some lanes of a wave hold all of a token's experts in registers.
local targets = require "hardware.targets"
local types = require "hardware.types"

local THREADS, MOST_LANES, MOST_HELD, MOST_KEPT, CLUMP = 128, 32, 64, 4, 4
local MOST_EXPERTS, USUAL_TOPK, MOST_TOPK = 1024, 8, 64

local keys = {
  { name = "arch", type = "string", values = targets.architectures },
  { name = "general", type = "boolean" },
  { name = "dtype", type = "string", values = { "bf16", "f16", "f32" }, fills = true },
  { name = "experts", type = "integer", min = 1, max = MOST_EXPERTS, fills = true },
  { name = "topk", type = "integer", min = 1, max = MOST_TOPK, fills = true },
  { name = "aligned", type = "boolean", fills = true },
  { name = "held", type = "integer", min = 1, max = MOST_HELD },
}

---@param choices table
---@return table?, string?
local function make_plan(choices)
  local dtype, general = types.named[choices.dtype or "bf16"], choices.general == true
  if general and (choices.experts or choices.topk or choices.held or choices.aligned) then
    return nil, "a general instance takes any experts, topk and alignment"
  end
  local experts = general and MOST_EXPERTS or choices.experts or 128
  local held, lanes = choices.held or 1, 1
  if held & (held - 1) ~= 0 then return nil, "held must be a power of two" end
  while not choices.held and held * MOST_LANES < experts do held = 2 * held end
  while lanes * held < experts do lanes = 2 * lanes end
  if lanes > MOST_LANES then return nil, ("%d lanes cannot hold %d experts"):format(MOST_LANES, experts) end
  local kept = (math.min(general and MOST_TOPK or choices.topk or USUAL_TOPK, experts) - 1) // lanes + 1
  if kept > MOST_KEPT then return nil, ("a lane cannot keep %d of a token's choices"):format(kept) end

  local is_unaligned = general or choices.aligned == false
  local vector = is_unaligned and 1 or math.min(held, 16 // dtype.bytes)
  local clump = vector >= CLUMP and held >= 32 and 2 * kept * CLUMP <= held and CLUMP or 1
  if held // clump > 32 then return nil, ("a thread lacks the registers for %d experts"):format(held) end
  -- A choice is a chain of exchanges, so as many threads as the registers allow must hide it.
  local words = held * dtype.bytes // 4 + (clump > 1 and 3 or 5) * (held // clump)
  local resident = words > 112 and 256 or words > 80 and 512 or words > 56 and 768 or 1024
  local shape = ("_e%d_k%d_h%d"):format(lanes * held, lanes * kept, held)
  if is_unaligned and held > 1 then shape = shape .. "_unaligned" end
  return {
    arch = choices.arch, target = targets.named[choices.arch], choices = choices, general = general,
    facts = { choices = choices }, operator = "route", template = "ops/route/kernel.hip.in",
    name = "route_" .. dtype.name .. (general and "_general" or shape), threads = THREADS, dtype = dtype, clump = clump,
    row = { dtype = dtype.name, lanes = lanes, held = held, vector = vector, topk = lanes * kept },
    instance = {
      general = general and 1 or 0, threads = THREADS, dynamic_lds = 0,
      blocks_per_cu = resident // THREADS,
    },
  }
end

---@param plan table
---@return table
local function general(plan) return { arch = plan.arch, general = true, dtype = plan.row.dtype } end

---@type Operator
return { name = "route", keys = keys, plan = make_plan, general = general }
