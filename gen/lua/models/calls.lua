-- The problem lines of one rank's steps, each once, with the layers that make it.
local conversion = require "models.conversion"
local formats = require "models.formats"
local pass_calls = require "models.pass_calls"
local report = require "models.report"

local calls = {}

local OUTSIDE = -1

---@class Lines
---@field pattern string a problem line in which '$' stands for the count
---@field fallback string? the same for a target that lacks its type
---@field fallback_note string? says so, after the target's name

---@class Call: Lines
---@field role string
---@field largest integer count
---@field line integer? of the config
---@field layers integer[] once for each time that a layer makes it; -1 is outside the layers

---@class Rank
---@field deployed Deployment
---@field plain string the type of all that is not quantised
---@field stored Quantisation
---@field emit fun(step: ModelStep, role: string, lines: Lines, largest: integer?)
---@field has_scales boolean?

---@param rank Rank
---@param step ModelStep
---@param matrix Matrix
---@return Format? format nil if it is not served
local function format_of(rank, step, matrix)
  local is_exempt = not matrix.format and (step.plain or step.is_head or rank.stored.is_quantised)
  local format = is_exempt and {} or conversion.of(matrix.format or {}, rank.deployed)
  rank.has_scales = rank.has_scales or format.scale ~= nil
  if not format.unserved then
    for _, text in ipairs(format.notes or {}) do report.note("%s", text) end
    return format
  end
  report.unserved({
    what = format.unserved, place = rank.stored.place, role = step.role,
    advice = "--dtype or --weights gives a format to convert them to",
  }, step.layer)
  return nil
end

---What a rank can run of a matrix whose K is shared out.
---@param rank Rank
---@param step ModelStep
---@param format Format
---@param whole integer
---@param share integer
---@return Format? format nil if it is not served
local function format_of_share(rank, step, format, whole, share)
  local run = formats.run_along_k(format) or 1
  local is_cut = share < whole and run < whole
  if is_cut and format.act_order then
    report.unserved({
      what = "int4 weights with act_order whose K is split among the ranks", place = rank.stored.place,
      role = step.role, advice = "g_idx scatters each group over all of K, so one rank's slice cannot be loaded: "
        .. "use --tp 1, for experts an --ep as large as --tp, or a checkpoint without desc_act",
    }, step.layer)
    return nil
  end
  if is_cut and share % run ~= 0 then
    report.note("a rank's width of %d cuts through the %d weights that share a scale; assumed that each rank's are "
      .. "quantised anew", share, run)
  end
  if not formats.is_mx(format.dtype) or share % run == 0 then return format end
  report.note("%s inputs come in blocks of %d, so those with a width of %d keep their 16 bits",
    format.dtype, run, share)
  return formats.under_16_bits(format)
end

---@param format Format
---@param line_of fun(format: Format): string
---@return Lines
local function lines_of(format, line_of)
  local wide = format.dtype and formats.under_16_bits(format)
  if not wide then return { pattern = line_of(format) } end
  return {
    pattern = line_of(format), fallback = line_of(wide),
    fallback_note = ("has no %s products, so there the model's %s weights take 16-bit activations"):format(
      format.dtype, wide.weights),
  }
end

---@param format Format
local function note_shared_scale(format)
  if format.scale ~= "tensor" or not format.is_static then return end
  report.note("assumed that the matrices of one product are brought to one scale; with --scale row each keeps its own")
end

local emitters = {}

function emitters.unused() end

---Matrices of one format make one product.
---@param rank Rank
---@param step ModelStep
function emitters.projection(rank, step)
  local products = {}
  for _, matrix in ipairs(step.matrices) do
    local format, product = format_of(rank, step, matrix), nil
    for _, earlier in ipairs(products) do
      if formats.same(earlier.format, format) then product = earlier end
    end
    if format and not product then
      product = { format = format, n = 0, count = 0 }
      products[#products + 1] = product
    end
    if product then product.n, product.count = product.n + matrix.share, product.count + 1 end
  end
  for _, product in ipairs(products) do
    local operands = { plain = step.dtype or rank.plain, k = step.k_share, is_fused = product.count > 1 }
    local function line_of(format)
      local is_packed = format.weights or formats.is_mx(format.dtype) or rank.deployed.packed and not step.dtype
      -- flatmm adds a bias after the gate, and a model before it.
      local gate = is_packed and product.count == 2 and not step.bias and step.gate
      return ("%s m=$ n=%d k=%d"):format(
        is_packed and "flatmm" or "gemm", gate and product.n // 2 or product.n, step.k_share)
        .. (step.batch > 1 and " batch=" .. step.batch or "") .. formats.keys(format, operands)
        .. (gate and " gated=" .. gate or "") .. (step.bias and " epilogue=bias" or "")
    end
    if operands.is_fused and not rank.deployed.scale then note_shared_scale(product.format) end
    local format = format_of_share(rank, step, product.format, step.k, step.k_share)
    if format then rank.emit(step, step.role, lines_of(format, line_of)) end
  end
end

---@param rank Rank
---@param step ModelStep
function emitters.experts(rank, step)
  local format, is_served, is_mixed = nil, step.act, step.is_mixed
  for i, matrix in ipairs(step.matrices) do
    local own = format_of(rank, step, matrix)
    is_served, is_mixed = is_served and own, is_mixed or i > 1 and not formats.same(own, format)
    format = own
  end
  if is_mixed then
    report.unserved({ what = "experts whose matrices differ in their formats", place = rank.stored.place }, step.layer)
  end
  if is_mixed or not is_served or not format then return end
  if format.is_static and not rank.deployed.scale then
    report.note("experts scale each token as it comes, so their static input scales are unused")
  end
  local first = format_of_share(rank, step, format, step.hidden, step.hidden)
  local both = first and format_of_share(rank, step, first, step.width, step.width_share)
  if not both then return end
  local operands = { plain = rank.plain, k = math.max(step.hidden, step.width_share), are_experts = true }
  rank.emit(step, "experts", lines_of(both, function(own)
    return ("moe tokens=$ hidden=%d inter=%d experts=%d topk=%d act=%s"):format(
      step.hidden, step.width_share, step.local_count, step.topk, step.act)
      .. (rank.deployed.ep > 1 and " global_experts=" .. step.count or "") .. formats.keys(own, operands)
      .. (step.gated and "" or " gated=0") .. (step.bias and " bias=1" or "")
      .. (step.limit > 0 and (" limit=%.9g"):format(step.limit) or "")
      .. (step.weight_on_input and " weight_on=input" or "")
  end))
end

emitters.attention = require "models.attention_calls"
emitters.norm, emitters.rope, emitters.route = pass_calls.norm, pass_calls.rope, pass_calls.route

---Puts the roles that a layer brings before the next one of its roles that is known already.
---@param order string[]
---@param roles string[]
local function merge_roles(order, roles)
  local place = #order + 1
  for i = #roles, 1, -1 do
    local known
    for j, role in ipairs(order) do
      if role == roles[i] then known = j end
    end
    if not known then table.insert(order, place, roles[i]) end
    place = known or place
  end
end

---@param steps ModelStep[]
---@param deployed Deployment
---@param plain string
---@param stored Quantisation
---@return Call[] role by role, in the order in which a layer makes them
function calls.of(steps, deployed, plain, stored)
  local by_role, by_line, order, layer_roles, has_experts = {}, {}, {}, {}, false
  local rank = { deployed = deployed, plain = plain, stored = stored }
  function rank.emit(step, role, lines, largest)
    local label = role .. "\n" .. lines.pattern
    if not by_line[label] then
      by_line[label] = {
        role = role, pattern = lines.pattern, fallback = lines.fallback, fallback_note = lines.fallback_note,
        largest = largest or deployed.max_tokens, line = step.place.line, layers = {},
      }
      by_role[role] = by_role[role] or {}
      table.insert(by_role[role], by_line[label])
    end
    table.insert(by_line[label].layers, step.layer or OUTSIDE)
    layer_roles[#layer_roles + 1] = role
  end
  for i, step in ipairs(steps) do
    emitters[step.kind](rank, step)
    has_experts = has_experts or step.kind == "experts"
    if not steps[i + 1] or steps[i + 1].layer ~= step.layer then
      merge_roles(order, layer_roles)
      layer_roles = {}
    end
  end
  if deployed.ep > 1 and not has_experts then report.note("--ep is unused: the model has no experts") end
  if deployed.scale and not rank.has_scales then report.note("--scale is unused: no weights are fp8 or i8") end
  local all = {}
  for _, role in ipairs(order) do table.move(by_role[role], 1, #by_role[role], #all + 1, all) end
  return all
end

return calls
