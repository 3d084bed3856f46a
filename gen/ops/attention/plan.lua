-- From one combination of a config's choices to everything that is known about an attention instance.

local describe = require "attention.describe"
local layout = require "layout"
local plans = require "plans"
local rejection = require "rejection"
local types = require "hardware.types"

local unless = rejection.unless

---@class Shares how the results of matrix atoms lie in a wave
---@field rows integer that a lane has a share of
---@field sharers integer lanes that share a row
---@field run integer adjacent columns in a lane
---@field per_atom integer a lane's columns of one row in one atom
---@field scores integer a lane's scores of one row
---@field outputs integer a lane's outputs of one row

---@class Softmax
---@field scores string
---@field lazy boolean whether a row's peak is only raised when a score passes it by much
---@field slack integer by how much, in powers of two of the weight
---@field lift integer the power of two that is the weight of a row's largest score
---@field votes boolean whether, if lazy, a wave skips all work on the peaks unless one of its lanes asks for it
---@field quick_cap boolean whether steps without a mask take a tanh with only absolute accuracy
---@field unpacked? boolean whether it does without packed f32 instructions

---@class AttentionMma
---@field atom Atom
---@field shape string
---@field atoms {q: integer, kv: integer, out: integer} of one wave, once it has all scores
---@field shares Shares
---@field reads_ahead integer fragments
---@field repeated boolean whether the lanes of a row all feed the atom the chunks of them all
---@field divides_dim? boolean whether the waves of a row each sum a part of every score, and not all of some
---@field q_chunks integer of one row in a lane
---@field joins_queries? boolean whether they still keep only their own of Q, and join them in every step

---@class AttentionLoop the loop over the keys
---@field stages integer
---@field slices integer of K
---@field in_flight integer steps
---@field direct? boolean whether loads go straight to LDS
---@field usual_loads? string
---@field ring? boolean whether K and V go round several buffers, with one barrier a step
---@field buffers integer
---@field one_buffer? boolean whether V lies where K does: as a part of it, or after it
---@field sequencer? string
---@field reads_once? boolean whether K and V are loaded non-temporally
---@field prefetches? boolean whether the step after the one that is loaded is asked into L2
---@field shares_look_ups? boolean whether K and V have one look-up of their pages, with a lane for each key
---@field abreast? integer blocks that it takes to give each SIMD a wave
---@field q_buffer? string the array in LDS through which Q passes

---@class AttentionRegisters: Registers
---@field crowded? boolean whether few are left over

---@class AttentionPlan: Plan
---@field header string
---@field dtype Type
---@field stored Type of the cache
---@field kv Type of what the loop loads
---@field widens_first boolean whether a launch before the loop turns the one into the other
---@field dim integer
---@field v_dim integer
---@field paged boolean whether it takes any pages
---@field takes_pages boolean or at least those that TMA can bring
---@field unaligned boolean whether it takes rows of any length, at any address
---@field wide boolean whether dim or v_dim is beyond what the usual general instance takes
---@field latent boolean whether V is the first columns of K
---@field holes boolean whether a negative page is skipped
---@field chunked boolean whether it is made for a chunked cache
---@field any_layout boolean whether it reads either kind of cache, by its strides
---@field invariant boolean whether it serves such calls
---@field aligns_steps boolean whether a call can have its steps begin at multiples of their keys
---@field skips_panels? boolean whether each 64 columns past the call's dim and v_dim are left out
---@field decode? AttentionPlan of its kernel for the decodes of a mixed batch
---@field k KeyStream
---@field v KeyStream
---@field softmax Softmax
---@field tile {q: integer, kv: integer}
---@field waves {q: integer, kv: integer} the second divides the keys of the scores, and the output's columns
---@field mma AttentionMma
---@field loop AttentionLoop
---@field ring AttentionRing
---@field registers AttentionRegisters

local pipelines = {
  lockstep = require "attention.staged",
  pingpong = require "attention.staged",
  producer = require "attention.producer",
}

local USUAL_DIM, LARGEST_DIM, LARGEST_V_DIM, DIM_STEP, F16_HEADROOM = 256, 576, 512, 32, 15
local COMPUTED = { "arch", "dtype", "kv", "dim", "v_dim", "latent", "scores", "paged", "holes", "kv_layout" }
local NOT_GENERAL = { "v_dim", "latent", "scores", "paged", "holes", "kv_layout", "aligned", "loads", "q", "widen" }

--- The wider of the two general instances takes every cache too.
---@param plan AttentionPlan
local function choose_cache(plan)
  local choices = plan.choices
  plan.dim = choices.dim or plan.general and USUAL_DIM or 128
  plan.v_dim = choices.v_dim or math.min(plan.dim, LARGEST_V_DIM)
  unless(plan.dim % DIM_STEP == 0 and plan.v_dim % DIM_STEP == 0, "dim and v_dim must be multiples of %d", DIM_STEP)
  local is_general_dim = plan.dim == USUAL_DIM or plan.dim == LARGEST_DIM
  unless(is_general_dim or not plan.general, "a general instance has a dim of %d or %d", USUAL_DIM, LARGEST_DIM)
  plan.wide, plan.latent = math.max(plan.dim, plan.v_dim) > USUAL_DIM, choices.latent == true
  plan.any_layout, plan.chunked = plan.general and plan.wide, choices.kv_layout == "chunked"
  plan.holes = plan.any_layout or choices.holes == true
  plan.unaligned = plan.general or choices.aligned == false
  plan.paged = plan.unaligned or plan.holes or plan.chunked or choices.paged == true
  unless(plan.v_dim <= plan.dim or not plan.latent, "a latent v_dim cannot be more than dim")
  unless(not (plan.chunked and (plan.latent or plan.unaligned)), "a chunked cache is aligned, and not latent")
  unless(plan.pipeline == "lockstep" or not plan.holes, "only lockstep takes holes")
  unless(plan.pipeline ~= "producer" or not plan.chunked, "producer takes no chunked cache")
  local is_special = plan.wide or plan.latent
  unless(plan.pipeline ~= "pingpong" or not is_special, "pingpong takes no latent cache, or dims over %d", USUAL_DIM)
end

---@param plan AttentionPlan
local function choose_mathematics(plan)
  local choices, softmax = plan.choices, plan.softmax
  plan.dtype = types.named[choices.dtype or "bf16"]
  unless(choices.kv ~= "fp8" or plan.target.fp8, "%s has no fp8", plan.arch)
  plan.stored = choices.kv == "fp8" and types.named[plan.target.fp8] or plan.dtype
  plan.widens_first = choices.widen == "first"
  plan.kv = plan.widens_first and plan.dtype or plan.stored
  unless(not choices.widen or choices.kv == "fp8", "only an fp8 cache has a choice of widen")
  unless(not plan.widens_first or plan.pipeline == "producer" and not choices.latent,
    "widen = first is for the producer pipeline, and not for a latent cache")
  for _, key in ipairs(plan.general and NOT_GENERAL or {}) do
    unless(choices[key] == nil, "a general instance has no choice of %s", key)
  end
  choose_cache(plan)
  softmax.scores = choices.scores or plan.general and "any" or "plain"
  softmax.lazy = choices.rescale == "lazy" or not choices.rescale and plan.general and plan.pipeline == "producer"
  -- In f16, lift and slack share the range above 1. Where subnormal weights are lost, lift gets more.
  local narrow = plan.dtype.name == "f16"
  softmax.slack = not softmax.lazy and 0 or narrow and plan.target.flushes_subnormals and 4 or 8
  softmax.lift = narrow and F16_HEADROOM - softmax.slack or 0
  softmax.quick_cap = softmax.scores == "softcap" and plan.target.driver == "hip"
  softmax.votes = softmax.lazy and plan.target.driver == "hip"
end

---@param plan AttentionPlan
local function share_results(plan)
  local mma = plan.mma
  local tile, atom, waves = plan.tile, mma.atom, plan.waves
  unless(tile.q % (waves.q * atom.m) == 0, "%d waves of %d rows do not divide %d rows", waves.q, atom.m, tile.q)
  unless(
    (mma.divides_dim or tile.kv % (waves.kv * atom.n) == 0) and plan.v_dim % (waves.kv * atom.n) == 0,
    "%d waves of %d columns must divide both the tile's keys and v_dim",
    waves.kv,
    atom.n
  )
  mma.atoms = { q = tile.q // waves.q // atom.m, kv = tile.kv // atom.n, out = plan.v_dim // waves.kv // atom.n }
  local per_atom = layout.size(atom.result_register) // atom.a_rows
  mma.shares = {
    rows = mma.atoms.q * atom.a_rows,
    sharers = atom.n // per_atom,
    run = layout.run(atom.result_register, "column"),
    per_atom = per_atom,
    scores = mma.atoms.kv * per_atom,
    outputs = mma.atoms.out * per_atom,
  }
end

local plan_instance ---@type fun(choices: table): AttentionPlan

--- A second kernel for the decodes of a mixed batch, which would leave a large tile all but empty.
---@param plan AttentionPlan
---@return AttentionPlan?
local function plan_decode(plan)
  if plan.pipeline == "producer" or plan.tile.q <= 64 or not plan.paged or plan.unaligned then return nil end
  local fits_one_wave = plan.target.wave == 64 and plan.dim + plan.v_dim <= 256 and not plan.chunked
  local alone = { tile = { 16, 32 }, waves = { 1, 1 }, stages = 2, rescale = "lazy" }
  local shapes = {
    fits_one_wave and alone or { tile = { 16, 64 }, stages = 2 },
    { tile = { 16, 32 }, stages = 2 },
    { tile = { 16, 64 } },
  }
  for _, choices in ipairs(shapes) do
    for _, key in ipairs(COMPUTED) do choices[key] = plan.choices[key] end
    local decode = rejection.catching(plan_instance)(choices)
    if decode and not decode.registers.crowded then return decode end
  end
  return nil
end

---@param choices table
---@return AttentionPlan
function plan_instance(choices)
  ---@type AttentionPlan
  local plan = plans.begin(choices, "attention", { "softmax" },
    plans.general_pipeline(choices, { "dtype", "kv", choices.dim == USUAL_DIM and "dim" or nil }))
  plan.header = plan.target.header:gsub("%.h$", "_attention.h")
  choose_mathematics(plan)
  pipelines[plan.pipeline].split_tile(plan)
  share_results(plan)
  pipelines[plan.pipeline].complete(plan)
  -- Registers hold too few steps of fp8 to keep memory busy.
  plan.loop.prefetches = plan.target.driver ~= "hip" and plan.kv ~= plan.dtype and plan.tile.q <= 64
    and (plan.pipeline == "lockstep" or plan.latent) and not (plan.unaligned or plan.holes or plan.chunked)
  plan.takes_pages = plan.paged or plan.k.source == "tma"
  -- A vote lets one row raise another's peak. Unaligned instances have no register to spare.
  plan.invariant = plan.paged and not plan.softmax.votes and (plan.general or not plan.unaligned)
  plan.aligns_steps = plan.invariant or plan.chunked or plan.any_layout
  plan.decode = plan_decode(plan)
  describe(plan)
  return plan
end

return {
  plan = plans.with_any_waves(plan_instance),

  ---@param plan AttentionPlan
  ---@return table
  general = function(plan)
    return {
      general = true, arch = plan.arch, dtype = plan.dtype.name, kv = plan.stored ~= plan.dtype and "fp8" or nil,
      dim = (plan.wide or plan.holes or plan.chunked) and LARGEST_DIM or nil,
    }
  end,
}
