-- The calls of norm, rope and route. A model runs without them too, so what they lack gets only a note.
local report = require "models.report"

local pass_calls = {}

local MOST_DIM, MOST_HEADS = 576, 1 << 26
local MOST_EXPERTS, MOST_TOPK, MOST_GROUPS = 1024, 64, 32
local NORMS = { [""] = "", rms = " qk_norm=1", offset = " qk_norm=1 weight_offset=1", plain = " qk_norm=1 weights=0" }

---Which of a layer's sums a norm takes over is the engine's choice, so it is listed in both forms.
---@param rank Rank
---@param step ModelStep
function pass_calls.norm(rank, step)
  if step.norm ~= "rms" and step.norm ~= "layer" then error("norm_kind is rms or layer, not " .. step.norm, 0) end
  if not (step.epsilon >= 0 and step.epsilon <= 1) then
    return report.note("norm is not listed: its epsilon is %g", step.epsilon)
  end
  local line = ("norm rows=$ columns=%d dtype=%s kind=%s epsilon=%.9g"):format(
    step.columns, rank.plain, step.norm, step.epsilon)
    .. (step.has_offset and " weight_offset=1" or "") .. (step.has_bias and " bias=1" or "")
  rank.emit(step, step.role, { pattern = line })
  rank.emit(step, "residual and " .. step.role, { pattern = line .. " residual=1" })
end

---@param rank Rank
---@param step ModelStep
function pass_calls.rope(rank, step)
  local heads, cache = step.heads + 2 * step.kv_heads, rank.deployed.kv or rank.stored.cache or "dtype"
  if cache ~= "dtype" and cache ~= "fp8" then return end -- attention says so
  if math.max(step.dim, step.v_dim) > MOST_DIM or heads > 1 << 16 or step.rotary > step.dim or step.rotary < 0
    or step.rotary % 2 ~= 0 then
    return report.note("rope is not listed: it cannot rotate %d elements in heads of %d", step.rotary, step.dim)
  end
  local line = ("rope tokens=$ heads=%d kv_heads=%d dim=%d v_dim=%d dtype=%s rotary=%d page=%d"):format(
    step.heads, step.kv_heads, step.dim, step.v_dim, rank.plain, step.rotary, rank.deployed.page)
    .. (step.is_adjacent and step.rotary > 0 and " pairs=adjacent" or "")
    .. (NORMS[step.norm] or error("head_norm is rms, offset or plain, not " .. step.norm, 0))
  local lines = cache == "dtype" and { pattern = line } or {
    pattern = line .. " kv=fp8", fallback = line,
    fallback_note = "has no 8-bit floats, so there the model's cache has 16 bits",
  }
  rank.emit(step, step.role, lines, math.min(rank.deployed.max_tokens, MOST_HEADS // heads))
end

---@param step ModelStep
---@return string? what route lacks for it
local function lack_of(step)
  if step.score ~= "softmax" and step.score ~= "sigmoid" then return "scores by " .. step.score:sub(1, 40) end
  local size, room = step.count // step.groups, 1
  while room < step.groups do room = 2 * room end
  local fits = step.count % step.groups == 0 and room * size <= MOST_EXPERTS and step.groups <= MOST_GROUPS
    and step.top_groups <= step.groups and step.topk <= math.min(MOST_TOPK, step.top_groups * size)
    and (size > 1 or step.groups == 1 or step.by_best)
  return not fits and ("choice of %d among %d experts in %d groups"):format(step.topk, step.count, step.groups) or nil
end

---@param rank Rank
---@param step ModelStep
function pass_calls.route(rank, step)
  local lack = lack_of(step)
  if lack then return report.note("route is not listed: it has no %s", lack) end
  local groups = (" groups=%d top_groups=%d group_score=%s"):format(
    step.groups, step.top_groups, step.by_best and "max" or "top2")
  rank.emit(step, step.role, {
    pattern = ("route tokens=$ experts=%d topk=%d dtype=%s score=%s renormalise=%d factor=%.9g"):format(
      step.count, step.topk, rank.plain, step.score, step.renormalise and 1 or 0, step.factor)
      .. (step.groups > 1 and groups or "") .. (step.has_bias and " bias=1" or ""),
  })
end

return pass_calls
