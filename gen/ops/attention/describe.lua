-- What others read of an attention plan: its name, its registry row and its entry in the manifest.

local plans = require "plans"
local work = require "attention.work"

---@param plan AttentionPlan
---@return string
local function name(plan)
  local loop = plan.loop
  local choices, words = plan.choices, {}
  local add = plans.speller(words)
  add(true, "attention_%s_d%d%s", plan.dtype.name, plan.dim, plan.v_dim ~= plan.dim and "v" .. plan.v_dim or "")
  add(true, "%dx%d_w%dx%d", plan.tile.q, plan.tile.kv, plan.waves.q, plan.waves.kv)
  add(plan.mma.divides_dim, "dims")
  add(true, "a%s_%s%d", plan.mma.shape, plan.pipeline, loop.stages)
  add(loop.sequencer, "%s", loop.sequencer)
  add(plan.ring.pingpong, "turns")
  add(choices.loads and choices.loads ~= loop.usual_loads, "%s", choices.loads)
  add(choices.lds == "pad", "pad")
  add(loop.q_buffer, "qlds")
  add(loop.slices > 1, "k%d", choices.k_slice)
  add(plan.softmax.lazy, "lazy")
  add(plan.general, "general")
  add(plan.unaligned and not plan.general, "unaligned")
  add(plan.paged and not plan.unaligned, "paged")
  add(plan.latent, "latent")
  add(plan.holes and not plan.general, "holes")
  add(plan.chunked, "chunked")
  add(plan.stored ~= plan.dtype, "kv%s", plan.stored.name)
  add(plan.widens_first, "widened")
  add(plan.softmax.scores ~= "plain" and not plan.general, "%s", plan.softmax.scores)
  return table.concat(words, "_")
end

---@param plan AttentionPlan
return function(plan)
  plan.name = name(plan)
  plan.row = {
    dtype = plan.dtype.name,
    kv = plan.stored.name,
    scores = plan.softmax.scores,
    tile_q = plan.tile.q,
    tile_kv = plan.tile.kv,
    dim = plan.dim,
    v_dim = plan.v_dim,
    paged = plan.paged and 1 or 0,
    unaligned = plan.unaligned and 1 or 0,
    latent = plan.latent and 1 or 0,
    holes = plan.holes and 1 or 0,
    chunked = plan.any_layout and 2 or plan.chunked and 1 or 0,
    invariant = plan.invariant and 1 or 0,
    widens = plan.widens_first and 1 or 0,
    boxed = plan.k.source == "tma" and 1 or 0,
    in_flight = plan.loop.in_flight * plan.tile.kv * work.loaded_columns(plan) * plan.kv.bytes,
  }
  plans.publish(plan)
  local decode = plan.decode or { row = {}, instance = {} }
  for _, key in ipairs { "tile_kv", "in_flight", "step_cycles", "wait_cycles", "tile_cycles" } do
    plan.row["decode_" .. key] = decode.row[key] or 0
  end
  plan.row.decode_threads, plan.row.decode_lds = decode.instance.threads or 0, decode.instance.dynamic_lds or 0
  plan.row.decode_blocks_per_cu, decode.name = decode.instance.blocks_per_cu or 0, plan.name .. "_decode"
end
