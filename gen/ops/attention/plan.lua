-- From one combination of a config's choices to everything that is known about an attention instance.

local describe = require "attention.describe"
local layout = require "layout"
local lists = require "lists"
local rejection = require "rejection"
local targets = require "hardware.targets"
local types = require "hardware.types"

local unless = rejection.unless

---@class Shares how the results of matrix atoms lie in a wave
---@field rows integer that a lane has a share of
---@field sharers integer lanes that share a row
---@field run integer adjacent columns in a lane
---@field per_atom integer a lane's columns of one row in one atom
---@field scores integer a lane's scores of one row
---@field outputs integer a lane's outputs of one row

---@class AttentionPlan
---@field name string
---@field arch string
---@field template string
---@field header string
---@field choices table
---@field target Target
---@field general boolean
---@field dtype Type
---@field kv Type
---@field dim integer
---@field v_dim integer
---@field scores string
---@field paged boolean
---@field lazy boolean whether a row's peak is only raised when a score passes it by much
---@field slack integer by how much, in powers of two of the weight
---@field lift integer the power of two that is the weight of a row's largest score
---@field pipeline string
---@field tile {q: integer, kv: integer}
---@field waves {q: integer, kv: integer} the second divides the keys of the scores, and the output's columns
---@field atom Atom
---@field atom_shape string
---@field atoms {q: integer, kv: integer, out: integer} of one wave, once it has all scores
---@field shares Shares
---@field threads integer
---@field stages integer
---@field k KeyStream
---@field v KeyStream
---@field lds_bytes integer
---@field lds_map {name: string, offset: integer, bytes: integer}[]
---@field registers integer an estimate
---@field blocks_per_cu integer
---@field launch_bound integer
---@field step_cycles integer
---@field wait_cycles integer
---@field tile_cycles integer
---@field steps_in_flight integer
---@field instance table the registry's rows
---@field row table
---@field facts table for the manifest
--- Lockstep and pingpong:
---@field direct? boolean
---@field usual_loads? string
---@field ring? boolean whether K and V go round several buffers, with one barrier a step
---@field buffers integer
---@field slices integer of K
---@field rule? string the sequencer
---@field reads_ahead integer fragments
---@field repeated boolean whether the lanes of a row all feed the atom the chunks of them all
---@field joins_queries? boolean whether they still keep only their own of Q, and join them in every step
---@field crowded? boolean whether few registers are left over
---@field lds_arrays {name: string, offset: integer, bytes: integer}[]
---@field q_array? string through which Q passes
--- Producer:
---@field consumers integer
---@field turns? boolean whether the warpgroups issue their products in turn
---@field persistent? boolean whether a block can take one tile after another
---@field q_slots integer
---@field q_copiers integer threads
---@field posted_tiles integer
---@field posted_bytes integer
---@field posted_offset integer
---@field mbarrier_offset integer
---@field producer_registers? integer
---@field consumer_registers? integer

local pipelines = {
  lockstep = require "attention.staged",
  pingpong = require "attention.staged",
  producer = require "attention.producer",
}

local LARGEST_DIM, DIM_STEP, F16_HEADROOM = 256, 32, 15

---@param plan AttentionPlan
local function choose_mathematics(plan)
  local choices = plan.choices
  plan.dtype = types.named[choices.dtype or "bf16"]
  unless(choices.kv ~= "fp8" or plan.target.fp8, "%s has no fp8", plan.arch)
  plan.kv = choices.kv == "fp8" and types.named[plan.target.fp8] or plan.dtype
  for _, key in ipairs(plan.general and { "dim", "v_dim", "scores", "paged", "loads", "q" } or {}) do
    unless(choices[key] == nil, "a general instance has no choice of %s", key)
  end
  plan.dim = choices.dim or plan.general and LARGEST_DIM or 128
  plan.v_dim = choices.v_dim or plan.dim
  unless(plan.dim % DIM_STEP == 0 and plan.v_dim % DIM_STEP == 0, "dim and v_dim must be multiples of %d", DIM_STEP)
  plan.scores = choices.scores or plan.general and "any" or "plain"
  plan.paged = plan.general or choices.paged == true
  plan.lazy = choices.rescale == "lazy"
  -- In f16, lift and slack share the range above 1. Where subnormal weights are lost, lift gets more.
  local narrow = plan.dtype.name == "f16"
  plan.slack = not plan.lazy and 0 or narrow and plan.target.flushes_subnormals and 4 or 8
  plan.lift = narrow and F16_HEADROOM - plan.slack or 0
end

---@param plan AttentionPlan
local function share_results(plan)
  local tile, atom, waves = plan.tile, plan.atom, plan.waves
  unless(tile.q % (waves.q * atom.m) == 0, "%d waves of %d rows do not divide %d rows", waves.q, atom.m, tile.q)
  unless(
    tile.kv % (waves.kv * atom.n) == 0 and plan.v_dim % (waves.kv * atom.n) == 0,
    "%d waves of %d columns must divide both the tile's keys and v_dim",
    waves.kv,
    atom.n
  )
  plan.atoms = { q = tile.q // waves.q // atom.m, kv = tile.kv // atom.n, out = plan.v_dim // waves.kv // atom.n }
  local per_atom = layout.size(atom.result_register) // atom.a_rows
  plan.shares = {
    rows = plan.atoms.q * atom.a_rows,
    sharers = atom.n // per_atom,
    run = layout.run(atom.result_register, "column"),
    per_atom = per_atom,
    scores = plan.atoms.kv * per_atom,
    outputs = plan.atoms.out * per_atom,
  }
end

---@param choices table
---@return AttentionPlan
local function plan_instance(choices)
  local plan = { choices = choices, arch = choices.arch, general = choices.general == true }
  ---@cast plan AttentionPlan
  plan.target, plan.template = targets.named[choices.arch], "ops/attention/kernel.hip.in"
  plan.header = plan.target.header:gsub("%.h$", "_attention.h")
  plan.pipeline = choices.pipeline or plan.target.pipelines[1]
  unless(lists.contains(plan.target.pipelines, plan.pipeline), "%s has no %s pipeline", plan.arch, plan.pipeline)
  choose_mathematics(plan)
  pipelines[plan.pipeline].split_tile(plan)
  share_results(plan)
  pipelines[plan.pipeline].complete(plan)
  describe(plan)
  return plan
end

return {
  plan = rejection.catching(plan_instance),

  ---@param plan AttentionPlan
  ---@return table
  general = function(plan)
    return { general = true, arch = plan.arch, dtype = plan.dtype.name, kv = plan.kv ~= plan.dtype and "fp8" or nil }
  end,
}
