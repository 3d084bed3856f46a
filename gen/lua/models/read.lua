-- From a checkpoint's files to one rank's calls. It runs in the sandbox, since families are code
-- that nobody has vouched for. gen/import/model.c calls it.
local Section = require "models.section"
local calls = require "models.calls"
local conversion = require "models.conversion"
local families = require "models.families"
local layers = require "models.layers"
local native = require "host.native"
local places = require "host.places"
local quantisation = require "models.quantisation"
local report = require "models.report"
local sandbox = require "host.sandbox"
local unread = require "models.unread"
local weights = require "models.weights"
local words = require "host.words"

local read = {}

---@class Checkpoint
---@field path string
---@field config JsonFile
---@field beside JsonFile[] the quantisers' own files
---@field tensors Tensor[]
---@field stock { path: string, is_embedded: boolean }[] the files of families
---@field family string? a name or a file, from --as
---@field deployed Deployment

---@param top Section
---@return Section
local function language_model(top)
  for _, key in ipairs { "text_config", "llm_config", "language_config", "thinker_config" } do
    local value = top:raw(key)
    if type(value) == "table" and value.members then return language_model(top:section(key)) end
  end
  return top
end

---@param asked string
---@param model_type string
---@return Family
local function asked_family(asked, model_type)
  local name = asked:lower()
  if asked:find("/") or name:find("%.lua$") then
    local own = families.load_own(asked)
    name = words.among(model_type, own) and model_type or #own == 1 and own[1] or ""
    local family = families.named(name) or #own > 0 and families.named(model_type)
    return family or report.mistake({}, "%s declares %s", asked,
      #own == 0 and "no family" or "several families, and none is " .. words.quote(model_type))
  end
  return families.named(name) or families.within(name)
    or report.mistake({}, "--as names the unknown family %s%s A file of your own needs its ending, .lua",
      words.quote(asked), words.suggest(name, families.types()))
end

---@param top Section
---@param asked string?
---@return Model?
local function find_model(top, asked)
  local text = language_model(top)
  local outer_type, inner_type = top:get("name", "model_type"), text:get("name", "model_type")
  local model_type = inner_type or outer_type or ""
  if not asked and model_type == "" and not top:find("architectures") and not text:find("num_attention_heads") then
    report.mistake({}, "it is JSON, but not a model's config.json: it has no model_type")
  end
  local own = families.named(model_type)
  local family = asked and asked_family(asked, model_type) or own or families.within(model_type)
  if not family then
    local keys, quoted = unread.beyond_llamas(text), words.quote(model_type)
    report.say("unserved", text:place("model_type"), ("%s, so its layers are not read. %s. --as FAMILY reads it like "
      .. "a known one, and --as FILE.lua by a description of your own"):format(
      model_type == "" and "the config has no model_type" or ("the family %s is not known"):format(quoted),
      keys and "Keys that were not read, beside Llama's: " .. keys or "It has no keys but Llama's"))
    return nil
  end
  own = families.named(model_type) or text ~= top and families.within(model_type) or nil
  return {
    family = family, top = top, text = text, is_borrowed = not own or own.name ~= family.name,
    missing = {}, assumed = {},
  }
end

---@param model Model
---@param whole Config
local function note_other_parts(model, whole)
  local others = {}
  for _, key in ipairs(model.top.keys) do
    local name, value = key:lower(), model.top.values[key:lower()]
    local is_encoder = name:find("^vis[iu].*config$") or name:find("^audio.*config$") or name:find("^talker.*config$")
      or name:find("^sound.*config$") or name == "img_processor" or name == "audio_processor"
    if is_encoder and not Section.is_null(value) then
      model.top:raw(key)
      others[#others + 1] = key:sub(1, 40)
    end
  end
  if #others > 0 or model.text ~= model.top then
    report.note("only the language model is read%s", #others > 0 and ", not " .. table.concat(others, " or ") or "")
  end
  if whole.num_nextn_predict_layers > 0 then
    report.note("the layers for multi-token prediction (num_nextn_predict_layers) are not read")
  end
end

---@param model Model
---@return string in lower case; empty if the config names none
local function class_of(model)
  return (model.top:strings("architectures")[1] or ""):lower()
end

---Not so a model for classes, rewards or embeddings.
---@param model Model
---@return boolean
local function predicts_tokens(model)
  local class = class_of(model)
  if class:find("classification") or class:find("reward") or class:find("questionanswering") then return false end
  return model.text ~= model.top or not class:find("model$") or class:find("lmhead") ~= nil
end

---@param model Model
local function check_missing(model)
  if #model.missing == 0 then return end
  local why = model.is_borrowed and "A model that is read as another family gets none of its defaults"
    or "The family " .. model.family.name .. " has no default there"
  report.mistake({}, "it lacks %s: add the keys. %s", table.concat(model.missing, ", "), why)
end

---@param model Model
local function note_defaults(model)
  local sizes = words.keys(model.assumed)
  for i, key in ipairs(sizes) do sizes[i] = ("%s %d"):format(key, model.assumed[key]) end
  if #sizes > 0 then report.note("assumed the family's defaults: %s", table.concat(sizes, ", ")) end
end

---People copy a config.json without the file beside it that describes the quantisation.
---@param path string
local function note_quantised_name(path)
  local name = "-" .. (path:match("[^/]*/?[^/]*$") or ""):upper() .. "-"
  for _, format in ipairs { "FP8", "NVFP4", "MXFP4", "MXFP8", "FP4", "AWQ", "GPTQ", "INT4", "INT8" } do
    if name:find("%W" .. format .. "%W") then
      return report.note("its name says %s, but it declares no quantised weights: is a file such as "
        .. "hf_quant_config.json missing?", format)
    end
  end
end

---@param checkpoint Checkpoint
---@param found { model: Model? }
---@return table
local function read_checkpoint(checkpoint, found)
  families.load_stock(checkpoint.stock)
  local model = find_model(Section.new(checkpoint.config, checkpoint.config.value), checkpoint.family)
  if not model then return { remarks = report.remarks(0) } end
  found.model = model
  local steps, whole = layers.build(model, checkpoint.deployed, predicts_tokens(model))
  check_missing(model)
  note_other_parts(model, whole)
  if class_of(model):find("eagle") or class_of(model):find("medusa") then
    report.say("unserved", model.top:place("architectures"),
      "it is a draft model for speculative decoding, whose layers differ from those listed")
  end
  local stored = quantisation.read(model, whole, checkpoint, steps)
  local plain, is_asked = conversion.plain_type(model, checkpoint.deployed, stored.is_quantised)
  local result = { layer_count = whole.num_hidden_layers, calls = calls.of(steps, checkpoint.deployed, plain, stored) }
  if not stored.is_quantised then note_quantised_name(checkpoint.path) end
  note_defaults(model)
  unread.report(model, checkpoint.family ~= nil)
  if #checkpoint.tensors > 0 then
    weights.check(model, whole, steps, checkpoint.tensors, not is_asked and plain or nil)
  end
  result.files = sandbox.read_files
  result.remarks = report.remarks(result.layer_count)
  return result
end

---@param checkpoint Checkpoint
---@return { calls: Call[]?, layer_count: integer?, remarks: Remark[]?, mistake: Remark? }
function read.checkpoint(checkpoint)
  local found = {}
  local function handle(problem)
    -- A missing key reads as 1, which may be what went wrong.
    local is_whole, missing = pcall(check_missing, found.model or { missing = {} })
    if not is_whole then return missing end
    if type(problem) == "table" and type(problem.mistake) == "table" then return problem end
    return sandbox.stop_at_error(problem, not places.running() and checkpoint.path .. ": its family" or nil)
  end
  local _, result = xpcall(read_checkpoint, handle, checkpoint, found)
  return type(result) == "table" and result or native.stop("a family overflows Lua's stack")
end

return read
