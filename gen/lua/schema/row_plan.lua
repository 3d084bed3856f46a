-- The plan of a single pass that works on whole rows. Given the longest, it keeps them in registers.
-- Otherwise its threads go along a row again for each step.
local quantised = require "schema.quantised"

local USUAL_THREADS, MOST_THREADS, LEAST_LANES, MOST_PIECES = 256, 1024, 4, 8
-- Cycles: one trip to memory, a sum over a wave and over a block, and a run's arithmetic.
local LATENCY, WAVE_SUM, BLOCK_SUM, RUN = 1200, 150, 150, 60

---@param plan table
---@param columns integer? the longest row
---@param bytes integer of an element that it holds
---@return string? why it is rejected
return function(plan, columns, bytes)
  local choices = plan.choices
  if plan.general and (columns or choices.runs) then return "a general instance takes rows of any length" end
  if choices.runs and not columns then return "runs needs columns, the longest row" end
  plan.vector = plan.quantiser and quantised.RUN or plan.unaligned and 1 or 16 // bytes
  if not columns then
    plan.threads = plan.general and USUAL_THREADS or MOST_THREADS
    plan.block_cycles = (plan.quantiser and 32 or 16) * LATENCY * MOST_THREADS // plan.threads
    return nil
  end

  plan.runs = choices.runs or 2
  local pieces = plan.runs * math.max(1, plan.vector * bytes // 16) -- of 16 bytes
  if pieces > MOST_PIECES then return ("a thread lacks the registers for %d such runs"):format(plan.runs) end
  local lanes = plan.quantiser and quantised.BLOCK_LANES or LEAST_LANES
  while lanes * plan.runs * plan.vector < columns do lanes = 2 * lanes end
  if lanes > MOST_THREADS then
    return ("rows of %d columns need more than %d runs a thread"):format(columns, plan.runs)
  end
  if lanes == MOST_THREADS and pieces > 4 then
    return ("so many threads lack the registers for more than %d runs"):format(4 * plan.runs // pieces)
  end
  plan.threads, plan.most_columns = math.max(lanes, USUAL_THREADS), lanes * plan.runs * plan.vector
  plan.rows_per_block = plan.threads // lanes
  local resident = pieces > 4 and 512 or pieces > 2 and 1024 or pieces > 1 and 1280 or 1536 -- threads
  if plan.quantiser then resident = math.min(resident, plan.ragged and 1024 or 1280) end
  plan.blocks_per_cu = math.max(1, resident // plan.threads)
  plan.block_cycles = 2 * LATENCY + WAVE_SUM + (lanes > plan.target.wave and BLOCK_SUM or 0)
    + RUN * plan.runs * plan.threads // USUAL_THREADS
  -- These two are fitted to predicted times; see docs/internals/prediction.md.
  if plan.target.fit and plan.quantiser then
    plan.blocks_per_cu = MOST_THREADS // plan.threads
    plan.block_cycles = 1800 + 4400 * plan.runs + 50 * plan.threads // USUAL_THREADS
  elseif plan.target.fit then
    plan.blocks_per_cu = math.max(1, (pieces > 2 and 512 or 1024) // plan.threads)
    plan.block_cycles = 2 * LATENCY + plan.runs * (3600 + 800 * plan.threads // USUAL_THREADS)
  end
  plan.name = ("%s_c%d_r%d"):format(plan.name, plan.most_columns, plan.runs)
  return nil
end
