-- Holds the matrices that a config describes against the tensors in the checkpoint's headers.
local formats = require "models.formats"
local modules = require "models.modules"
local report = require "models.report"
local types = require "hardware.types"
local words = require "host.words"

local weights = {}

local MAX_NAMED = 40

---@class Tensor
---@field name string
---@field dtype string as safetensors spells it
---@field shape integer[]
---@field file string
---@field count integer of experts that have the same tensor; `name` is the first one's
---@field last_expert integer? the highest of their numbers

---What one name in a checkpoint should hold.
---@class Expected
---@field step ModelStep
---@field matrices Matrix[]
---@field is_stacked boolean? it holds all experts

-- What follows a module's name. A stacked tensor has none of these, or has it after an underscore.
local MEMBERS = {
  weight = "weight", qweight = "weight", weight_packed = "weight", blocks = "weight", bias = "bias",
  weight_scale = "scales", weight_scale_inv = "scales", scale = "scales", scales = "scales", scale_inv = "scales",
  weight_g_idx = "order", -- GPTQ writes its own g_idx even for columns that are in order
}
local NOT_PRODUCTS = {
  "norm", "conv1d", "%.conv%.conv%.", "a_log", "bias", "scale", "zero", "g_idx", "weight_shape", "%.ape$", "_ape$",
  "tid2eid", "inv_freq", "embed_[%w_]*%.weight$", "embeddings?%.weight$", "%f[%w]wpe%.", "%.absmax", "%.quant_",
  "slope_rate", "_decay$",
}
local OUTSIDE_THE_DECODER = {
  "vision", "visual", "audio", "image", "video", "speech", "projector", "^mtp", "%.mtp", "talker",
  "token2wav", "code2wav",
}
local FLOATS = { BF16 = "bf16", F16 = "f16", F32 = "f32" }
local STORED_AS = {
  fp8 = { "F8_E4M3", "F8_E4M3FNUZ" }, e5m2 = { "F8_E5M2", "F8_E5M2FNUZ" }, i8 = { "I8", "I32" },
  int4 = { "I32", "U32", "U8", "I8" }, mxfp4 = { "U8", "I8", "F4" }, nvfp4 = { "U8", "F4" },
  mxfp8 = { "F8_E4M3", "U8" },
}
local CONTAINER_BITS = { I32 = 32, U32 = 32, U8 = 8, I8 = 8 }

local function matches_any(name, patterns)
  for _, pattern in ipairs(patterns) do
    if name:find(pattern) then return true end
  end
  return false
end

local function product(shape)
  local size = 1
  for _, length in ipairs(shape) do size = size * length end
  return size
end

local function show(shape) return "[" .. table.concat(shape, ", ") .. "]" end

---@param steps ModelStep[]
---@return table<integer|false, table<string, Expected>> by layer, then by name
local function expectations(steps)
  local layers = { [false] = {} }
  for _, step in ipairs(steps) do
    local layer = layers[step.layer] or {}
    layers[step.layer] = layer
    for _, name in ipairs(step.names or {}) do layer[name] = { step = step, matrices = {} } end
    for _, matrix in ipairs(step.matrices) do
      for _, name in ipairs(matrix.names) do layer[name] = { step = step, matrices = { matrix } } end
      for _, name in ipairs(matrix.stacked or {}) do
        layer[name] = { step = step, matrices = { matrix }, is_stacked = true }
      end
      for _, name in ipairs(matrix.fused or {}) do
        if not layer[name] or layer[name].step ~= step then
          layer[name] = { step = step, matrices = {}, is_stacked = step.kind == "experts" }
        end
        table.insert(layer[name].matrices, matrix)
      end
    end
  end
  return layers
end

---@param layer table<string, Expected>
---@param name string
---@return Expected?, string? member
local function find_module(layer, name)
  if layer[name] then return layer[name], "weight" end
  name = name:gsub("%.base_layer%.", ".")
  for at in name:gmatch("()[._]") do
    local expected, member = layer[name:sub(1, at - 1)], MEMBERS[name:sub(at + 1)]
    if expected and member then return expected, member end
  end
  return nil, nil
end

---@param expected Expected
---@return integer n, integer k
local function size_of(expected)
  local n = 0
  for _, matrix in ipairs(expected.matrices) do n = n + matrix.n end
  return n, expected.matrices[1].k
end

---@param tensor Tensor
---@param expected Expected
---@return string? complaint
local function check_shape(tensor, expected)
  local step, format = expected.step, expected.matrices[1].format
  local n, k = size_of(expected)
  local narrow = format and types.weights[format.weights or format.dtype]
  local pack = narrow and (CONTAINER_BITS[tensor.dtype] or narrow.bits) // narrow.bits or 1
  local function packed(size) return (size + pack - 1) // pack end
  local allowed = { step.transposed and pack == 1 and { k, n } or { n, packed(k) } }
  -- GPTQ packs along K and AWQ along N, both transposed; ModelOpt's int4 packs along N. Stacks come either way round.
  if pack > 1 or expected.is_stacked then
    local others = { { packed(k), n }, { k, packed(n) }, { packed(n), k }, { n, k // 32, 32 // pack } }
    table.move(others, 1, pack > 1 and #others or 1, 2, allowed)
  end
  for _, shape in ipairs(allowed) do
    if expected.is_stacked then table.insert(shape, 1, step.count) end
    if show(shape) == show(tensor.shape) then return nil end
  end
  -- DBRX joins its experts along their width.
  if expected.is_stacked and show(tensor.shape) == show { step.count * step.width, step.hidden } then return nil end
  return ("is %s, but the config makes it %s"):format(show(tensor.shape), show(allowed[1]))
end

---@param tensor Tensor
---@param expected Expected
---@param plain string? nil if any 16-bit type will do
---@return string? complaint, "note"? kind
local function check_type(tensor, expected, plain)
  local format, float = expected.matrices[1].format, FLOATS[tensor.dtype]
  local wanted = format and (format.weights or format.dtype)
  if format and words.among(tensor.dtype, STORED_AS[wanted]) then return nil end
  if not format and float and (not plain or float == plain or expected.step.plain) then return nil end
  local complaint = ("is %s, but the config makes it %s"):format(tensor.dtype, wanted or plain or "16 bits")
  if not format and float == "f32" then return complaint .. "; assumed that it is converted", "note" end
  return complaint .. (float and not format and "; --dtype gives the type to run in" or "")
end

---@param tensor Tensor
---@param expected Expected
---@return string? complaint
local function check_scales(tensor, expected)
  local format, count = expected.matrices[1].format, product(tensor.shape)
  if not format or expected.is_stacked then return nil end
  local n, k = size_of(expected)
  local function runs(size, run) return (size + run - 1) // run end
  local fits, kind = count <= #expected.matrices or format.scale == "row" and count == n, format.scale
  if not format.scale then
    local group = math.min(formats.run_along_k(format) or k, k)
    fits, kind = count == n * runs(k, group), "group-of-" .. group
  elseif format.scale == "block" then
    -- A fused tensor may round each of its pieces up.
    local columns = runs(k, 128)
    fits = count == runs(n, 128) * columns or #expected.matrices > 1 and count > 1 and count % columns == 0
  end
  return not fits and ("is %s, which does not fit the config's %s scales"):format(show(tensor.shape), kind) or nil
end

---@param tensor Tensor
---@param expected Expected
---@param member string?
---@param plain string?
---@return string? complaint, "note"? kind
local function check(tensor, expected, member, plain)
  local step, format = expected.step, expected.matrices[1].format
  for _, matrix in ipairs(member == "weight" and expected.matrices or {}) do matrix.is_found = true end
  if tensor.last_expert and step.count and tensor.last_expert >= step.count then
    return ("comes for %d experts, but the config has %d"):format(tensor.last_expert + 1, step.count)
  end
  if format and format.unserved or step.is_mixed then return nil end
  if member == "order" then
    return not (format and format.act_order) and "is an activation order, which the config's actorder denies" or nil
  end
  if member == "scales" then return check_scales(tensor, expected) end
  -- GPTQ writes a bias of zeros where there is none, and a router's may only steer the choice.
  if member == "bias" then
    local is_idle = step.plain or format and format.weights
    return not step.bias and not is_idle and "is a bias that the config does not give the " .. step.role or nil
  end
  local complaint, kind = check_type(tensor, expected, plain)
  if complaint and not kind then return complaint end
  local misshapen = check_shape(tensor, expected)
  if misshapen then return misshapen end
  return complaint, kind
end

---@param stems string[]
---@param name string
---@return integer|false layer
---@return string name within it, or within the decoder
---@return boolean is_in_decoder
local function locate(stems, name)
  local stem, layer, rest = name:match("^(.-)%.(%d%d?%d?%d?%d?)%.(.*)")
  if words.among(stem, stems) then return math.tointeger(tonumber(layer)) or 0, rest, true end
  local root = ""
  for _, known in ipairs(stems) do
    local start = ""
    for component in known:gmatch("[^.]*%.") do
      start = start .. component
      if #start > #root and name:sub(1, #start) == start then root = start end
    end
  end
  return false, name:sub(#root + 1), root:find("language") ~= nil
end

---@param steps ModelStep[]
local function note_absent(steps)
  local count, first = 0, nil
  for _, step in ipairs(steps) do
    for _, matrix in ipairs(step.is_head and {} or step.matrices) do -- the head may be the embedding
      if not matrix.is_found then
        count = count + 1
        first = first or (matrix.names[1] or (matrix.fused or matrix.stacked or {})[1] or step.role)
          .. (step.layer and " of layer " .. step.layer or "")
      end
    end
  end
  if first then report.note("the weights lack %d of the config's matrices, such as %s", count, first) end
end

---@param model Model
---@param whole Config
---@param steps ModelStep[]
---@param tensors Tensor[]
---@param plain string? the type that unquantised matrices should have
function weights.check(model, whole, steps, tensors, plain)
  local layers, stems = expectations(steps), modules.stems(model.family)
  local embedding = { step = { plain = true }, matrices = { { n = whole.embedding_rows, k = whole.head_input_size } } }
  for _, name in ipairs(modules.names(model.family, "embedding")) do layers[false][name] = embedding end
  local findings, finding_named = {}, {}
  for _, tensor in ipairs(tensors) do
    local full = tensor.name:lower()
    local layer, name, is_in_decoder = locate(stems, full)
    name = name:gsub("experts%.%d+%.", "experts.#.")
    local expected, member = find_module(layers[layer] or {}, name)
    local complaint, kind
    if expected then
      if expected.step.kind ~= "unused" then complaint, kind = check(tensor, expected, member, plain) end
    else
      local is_predictor = layer and layer >= whole.num_hidden_layers
        and layer < whole.num_hidden_layers + whole.num_nextn_predict_layers
      local is_outside = is_predictor or matches_any(full, OUTSIDE_THE_DECODER)
        or model.text ~= model.top and not is_in_decoder
      if #tensor.shape >= 2 and not is_outside and not matches_any(full, NOT_PRODUCTS) then
        complaint = ("%s %s is a matrix that no problem accounts for"):format(tensor.dtype, show(tensor.shape))
      end
    end
    local label = complaint and name .. " " .. complaint
    if label and not finding_named[label] then
      finding_named[label] = { tensor = tensor, complaint = complaint, kind = kind or "unserved", count = 0 }
      findings[#findings + 1] = finding_named[label]
    end
    if label then finding_named[label].count = finding_named[label].count + tensor.count end
  end
  local shown = { note = 0, unserved = 0 }
  for _, found in ipairs(findings) do
    shown[found.kind] = shown[found.kind] + 1
    if shown[found.kind] <= (found.kind == "note" and 1 or MAX_NAMED) then
      report.say(found.kind, { file = found.tensor.file }, found.tensor.name .. " " .. found.complaint
        .. (found.count > 1 and (" (and %d more of its kind)"):format(found.count - 1) or ""))
    end
  end
  if shown.unserved > MAX_NAMED then report.note("%d further kinds of tensor differ", shown.unserved - MAX_NAMED) end
  note_absent(steps)
end

return weights
