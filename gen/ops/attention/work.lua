-- Estimates that the plans of all attention pipelines share. They only rank instances.

local work = { MEMORY_LATENCY = 1200 } -- cycles, under load

local PER_SCORE = { plain = 5, alibi = 8, bias = 12, softcap = 18, any = 20 }

--- Of one key and its value.
---@param plan AttentionPlan
---@return integer
function work.loaded_columns(plan)
  return plan.dim + (plan.latent and 0 or plan.v_dim)
end

--- For each score, beyond a plain one's.
---@param plan AttentionPlan
---@return integer
function work.logit_instructions(plan)
  return PER_SCORE[plan.softmax.scores] - PER_SCORE.plain
end

--- Of one wave in one step.
---@param plan AttentionPlan
---@return integer
function work.vector_instructions(plan)
  local shares, softmax = plan.mma.shares, plan.softmax
  local per_row = shares.scores * PER_SCORE[softmax.scores] + shares.outputs // (softmax.lazy and 4 or 1) + 16
  return shares.rows * per_row + 24
end

--- Two units hide each other only in part.
---@param first integer
---@param second integer
---@return integer
function work.overlapped(first, second)
  return math.max(first, second) + math.min(first, second) // 4
end

--- Lengths, Q and the first keys arrive one after the other, and the output leaves.
---@param plan AttentionPlan
---@return integer
function work.tile_cycles(plan)
  return 3 * work.MEMORY_LATENCY + plan.tile.q * (plan.dim + plan.v_dim) // (plan.unaligned and 2 or 16)
end

return work
