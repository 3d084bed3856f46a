-- What others read of an attention plan: its name, its registry row and its entry in the manifest.

--- Options at their default are left out, so that a new option renames nothing.
---@param plan AttentionPlan
---@return string
local function name(plan)
  local choices, words = plan.choices, {}
  local function add(shown, format, ...)
    words[#words + 1] = shown and format:format(...) or nil
  end
  add(true, "attention_%s_d%d%s", plan.dtype.name, plan.dim, plan.v_dim ~= plan.dim and "v" .. plan.v_dim or "")
  add(true, "%dx%d_w%dx%d", plan.tile.q, plan.tile.kv, plan.waves.q, plan.waves.kv)
  add(true, "a%s_%s%d", plan.atom_shape, plan.pipeline, plan.stages)
  add(plan.rule, "%s", plan.rule)
  add(plan.turns, "turns")
  add(choices.loads and choices.loads ~= plan.usual_loads, "%s", choices.loads)
  add(choices.lds == "pad", "pad")
  add(plan.q_array, "qlds")
  add(plan.slices > 1, "k%d", choices.k_slice)
  add(plan.lazy, "lazy")
  add(plan.general, "general")
  add(plan.paged and not plan.general, "paged")
  add(plan.kv ~= plan.dtype, "kv%s", plan.kv.name)
  add(plan.scores ~= "plain" and not plan.general, "%s", plan.scores)
  return table.concat(words, "_")
end

---@param plan AttentionPlan
return function(plan)
  plan.name = name(plan)
  plan.row = {
    dtype = plan.dtype.name,
    kv = plan.kv.name,
    scores = plan.scores,
    tile_q = plan.tile.q,
    tile_kv = plan.tile.kv,
    dim = plan.dim,
    v_dim = plan.v_dim,
    paged = plan.paged and 1 or 0,
    boxed = plan.k.source == "boxes" and 1 or 0,
    persistent = plan.persistent and 1 or 0,
    in_flight = plan.steps_in_flight * plan.tile.kv * (plan.dim + plan.v_dim) * plan.kv.bytes,
    step_cycles = plan.step_cycles,
    wait_cycles = plan.wait_cycles,
    tile_cycles = plan.tile_cycles,
  }
  plan.facts = {
    choices = plan.choices,
    instruction = plan.pipeline == "producer" and "wgmma" or plan.atom.instruction,
    registers_estimate = plan.registers,
    lds_bytes = plan.lds_bytes,
    lds_map = plan.lds_map,
  }
  plan.instance = {
    general = plan.general and 1 or 0,
    threads = plan.threads,
    dynamic_lds = plan.target.dynamic_lds and plan.lds_bytes or 0,
    blocks_per_cu = plan.blocks_per_cu,
  }
end
