-- Finds a checkpoint's quantisation wherever loaders do, and gives each matrix its stored format.
local Section = require "models.section"
local formats = require "models.formats"
local modules = require "models.modules"
local read_scheme = require "models.methods"
local report = require "models.report"
local words = require "host.words"

local quantisation = {}

-- So that the cost of a config whose patterns name single experts has a bound.
local MAX_EXPERTS_TOLD_APART = 4096

---@class Quantisation
---@field is_quantised boolean some weights are
---@field place Place
---@field cache string? "fp8", or what it is

---@param q Section
---@return string
local function method_of(q)
  local method = q:get("name", "quant_method")
  if method then return method:match("^modelopt") or method:match("^(%a+)_marlin$") or method end
  return q:find("quant_algo", "kv_cache_quant_algo") and "modelopt"
    or q:find("config_groups", "sparsity_config") and "compressed-tensors"
    or q:find("global_quant_config") and "quark"
    or q:find("w_bit", "zero_point") and "awq"
    or (q:find("desc_act", "sym") or q.file.name == "quantize_config.json") and "gptq"
    or ""
end

---@param model Model
---@param beside JsonFile[]
---@return Section[] in the order in which loaders prefer them
local function sources_of(model, beside)
  local sources = {}
  local function add(q)
    if not q:section("quantization"):is_empty() then q = q:section("quantization") end
    if not q:is_empty() and not words.among(q, sources) then sources[#sources + 1] = q end
  end
  for _, key in ipairs { "quantization_config", "compression_config" } do
    for _, outer in ipairs { model.top, model.text } do
      local value = outer:raw(key)
      if outer:find(key) and not (type(value) == "table" and value.members) then
        outer:refuse(key, "an object", value or false)
      end
      add(outer:section(key))
    end
  end
  for _, file in ipairs(beside) do add(Section.new(file, file.value)) end
  if #sources == 0 then add(model.top:section("quantization")) end
  return sources
end

---Loaders differ in which source they prefer, so two methods must mean the same.
---@param method string
---@param q Section
---@param other Section
local function check_agreement(method, q, other)
  if formats.agree(read_scheme(method, q).linear, read_scheme(method_of(other), other).linear) then return end
  report.say("unserved", other:place(), ("its quantisation (%s) contradicts the one that is listed (%s); remove "
    .. "the one that is out of date"):format(words.quote(method_of(other)), words.quote(method)))
end

---The first source, with the keys that only later ones of its method have.
---@param sources Section[]
---@return string method, Section
local function merge(sources)
  local q, method = sources[1], method_of(sources[1])
  for i = 2, #sources do
    local other = sources[i]
    if method == "" then method = method_of(other) end
    if method_of(other) == method or method_of(other) == "" then
      for _, key in ipairs(other.keys) do
        if not q:find(key) then q.values[key:lower()], q.inner[key:lower()] = other:raw(key), nil end
      end
    else
      check_agreement(method, q, other)
    end
  end
  return method, q
end

---@param q Section
---@return string?
local function cache_of(q)
  local key = q:find("kv_cache_scheme", "kv_cache_quant_algo")
  if not key then return nil end
  if type(q:raw(key)) == "table" then
    local scheme = q:section(key)
    local bits, type = scheme:get("count", "num_bits") or 8, scheme:get("name", "type") or "float"
    return bits == 8 and type == "float" and "fp8" or ("%d-bit %s"):format(bits, type:sub(1, 40))
  end
  local name = q:get("name", key)
  if words.among(name, { "", "none", "auto", "no_quant" }) then return nil end
  return words.among(name, { "fp8", "fp8_e4m3", "static", "dynamic" }) and "fp8" or name:sub(1, 40):upper()
end

---What the patterns say of how the checkpoint spells its modules.
---@class Spelling
---@field stems string[]
---@field mentions fun(word: string): boolean
---@field tells_experts_apart boolean

---@param model Model
---@param scheme Scheme
---@return Spelling
local function spelling_of(model, scheme)
  local text = "\n" .. table.concat(scheme.exempt.texts, "\n") .. "\n" .. table.concat(scheme.named.texts, "\n")
  local all, stems, mentioned = modules.stems(model.family), {}, {}
  for _, stem in ipairs(all) do
    local start = stem:match("^(.*language_model.*)%.[^.]*$") or stem
    if text:find("\n" .. start, 1, true) then stems[#stems + 1] = stem end
  end
  if #stems == 0 then
    for i, stem in ipairs(all) do
      if model.text == model.top and i == 1 or model.text ~= model.top and stem:find("language_model") then
        stems[#stems + 1] = stem
      end
    end
  end
  return {
    stems = stems,
    tells_experts_apart = text:find("experts%.?[%d%[(]") ~= nil,
    mentions = function(word)
      if mentioned[word] == nil then mentioned[word] = text:find(word, 1, true) ~= nil end
      return mentioned[word]
    end,
  }
end

---A matrix's usual name, then those of its other names that the patterns use. Were all tried,
---`.*v_proj` would catch q and k too, as parts of qkv_proj.
---@param step ModelStep
---@param matrix Matrix
---@param spelling Spelling
---@return string[]
local function names_to_try(step, matrix, spelling)
  local names = {}
  for _, list in ipairs { matrix.names, matrix.stacked or {}, matrix.fused or {}, step.container } do
    for _, name in ipairs(list) do
      local is_used = true
      for word in (names[1] and name or ""):gmatch("[^.]+") do
        is_used = is_used and (("." .. names[1] .. "."):find("." .. word .. ".", 1, true) or spelling.mentions(word))
      end
      if is_used then names[#names + 1] = name end
    end
  end
  return names
end

---@param patterns Patterns
---@param prefixes string[]
---@param names string[]
---@return any
local function look_up(patterns, prefixes, names, layer, expert)
  for i, name in ipairs(#patterns.texts > 0 and names or {}) do
    name = name:gsub("#", expert)
    for _, prefix in ipairs(prefixes) do
      local value = patterns:find(prefix .. name, layer, i > 1)
      if value ~= nil then return value end
    end
  end
  return nil
end

---@param step ModelStep
---@param scheme Scheme
---@param spelling Spelling
local function assign(step, scheme, spelling)
  local prefixes, otherwise = {}, scheme.linear
  for i, stem in ipairs(spelling.stems) do
    prefixes[i] = step.layer and ("%s.%d."):format(stem, step.layer) or stem:gsub("[^.]*$", "", 1)
  end
  if step.is_head then prefixes, otherwise = { "", "language_model." }, scheme.head end
  if step.kind == "experts" and scheme.experts ~= nil then otherwise = scheme.experts or nil end
  local count = step.kind == "experts" and spelling.tells_experts_apart and step.count or 1
  if count > MAX_EXPERTS_TOLD_APART then
    report.mistake(step.place, "patterns that name single experts are read for up to %d", MAX_EXPERTS_TOLD_APART)
  end
  for _, matrix in ipairs(step.matrices) do
    local names = names_to_try(step, matrix, spelling)
    for expert = 0, count - 1 do
      ---@type Format|false|nil
      local format = not look_up(scheme.exempt, prefixes, names, step.layer, expert)
        and look_up(scheme.named, prefixes, names, step.layer, expert)
      if format == nil then format = otherwise end
      if expert == 0 then matrix.format = format or nil end
      step.is_mixed = step.is_mixed or not formats.same(format or nil, matrix.format)
    end
  end
end

---Some exporters write desc_act, and yet store the columns in their order.
---@param tensors Tensor[]
---@return boolean
local function lacks_g_idx(tensors)
  local has_packed = false
  for _, tensor in ipairs(tensors) do
    local name = tensor.name:lower()
    if name:find("g_idx$") then return false end
    has_packed = has_packed or name:find("%.qweight$") ~= nil or name:find("%.weight_packed$") ~= nil
  end
  return has_packed
end

---A misspelt target would else leave its matrices in 16 bits without a word.
---@param scheme Scheme
---@param steps ModelStep[]
local function note_idle_groups(scheme, steps)
  local is_used = {}
  for _, step in ipairs(steps) do
    for _, matrix in ipairs(step.matrices) do is_used[matrix.format or false] = true end
  end
  for _, group in ipairs(scheme.groups or {}) do
    if not is_used[group.format] then
      report.note("no listed matrix gets the format of %s in config_groups", words.quote(group.name))
    end
  end
end

---Sets the `format` of the steps' matrices.
---@param model Model
---@param whole Config
---@param checkpoint Checkpoint
---@param steps ModelStep[]
---@return Quantisation
function quantisation.read(model, whole, checkpoint, steps)
  local sources = sources_of(model, checkpoint.beside)
  if #sources == 0 then return { is_quantised = false, place = {} } end
  local method, q = merge(sources)
  local scheme = read_scheme(method, q, whole.expert_dtype)
  for _, source in ipairs(sources) do scheme.cache = scheme.cache or cache_of(source) end
  local spelling, is_quantised = spelling_of(model, scheme), false
  local is_in_order = lacks_g_idx(checkpoint.tensors)
  for _, step in ipairs(steps) do
    if not step.plain then assign(step, scheme, spelling) end
    for _, matrix in ipairs(step.matrices) do
      is_quantised = is_quantised or matrix.format ~= nil
      if is_in_order and matrix.format and matrix.format.act_order then
        matrix.format.act_order = nil
        report.note("its config has an activation order, but its weights have no g_idx, so the calls have no act_order")
      end
    end
  end
  if not is_quantised and #scheme.named.texts > 0 then
    report.say("unserved", q:place(), "its quantisation names no module of the family " .. model.family.name
      .. ", so all are listed unquantised")
  elseif not is_quantised then
    report.note("its quantisation leaves every listed matrix in 16 bits")
  else
    note_idle_groups(scheme, steps)
  end
  return { is_quantised = is_quantised, place = q:place(q:find("quant_algo", "quant_method")), cache = scheme.cache }
end

return quantisation
