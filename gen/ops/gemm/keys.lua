-- The keys of `gemm` and `flatmm` entries. Their pages in docs/operators/ explain them.

local activations = require "activations"
local epilogue = require "gemm.epilogue"
local lists = require "lists"
local sequencer = require "sequencer"
local targets = require "hardware.targets"
local types = require "hardware.types"

local architectures = {}
for index, target in ipairs(targets.list) do
  architectures[index] = target.arch
end

---@param name string
---@param definitions table
---@return string?, string?, string[]?
local function check_elementwise(name, definitions)
  if name ~= "none" and not definitions.elementwise[name] then
    local known = epilogue.with_defined({ "none" }, definitions.elementwise)
    return "no elementwise{} defines this name", name, known
  end
end

---@type Key[]
local shared = {
  { name = "arch", type = "string", values = architectures },
  { name = "dtype", type = "string", values = types.inputs, fills = true },
  { name = "out", type = "string", values = types.outputs, fills = true },
  { name = "scale", type = "string", values = { "none", "tensor", "row", "block" }, fills = true },
  { name = "epilogue", type = "string", check = epilogue.check, fills = true },
  { name = "a_op", type = "string", check = check_elementwise, fills = true },
  { name = "general", type = "boolean" },
  { name = "tile", type = "integers", count = 3, min = 1, max = 4096 },
  { name = "waves", type = "integers", count = 2, min = 1, max = 16 },
  { name = "k_waves", type = "integer", min = 1, max = 16 },
  { name = "atom", type = "integers", count = 3, min = 1, max = 256 },
  { name = "pipeline", type = "string", values = { "lockstep", "pingpong", "producer" } },
  { name = "stages", type = "integer", min = 1, max = 16 },
  { name = "sequencer", type = "strings", check = sequencer.check },
  { name = "schedule", type = "string", values = { "intrawave", "interwave" } },
  { name = "loads", type = "string", values = { "registers", "direct" } },
  { name = "reads", type = "string", values = { "parts", "rolling" } },
  { name = "nontemporal", type = "boolean" },
  { name = "lds", type = "string", values = { "swizzle", "pad" } },
  { name = "lds_buffers", type = "integer", min = 1, max = 4 },
  { name = "vector", type = "integers", count = 3, min = 1, max = 16, fills = true },
  { name = "realign", type = "boolean", fills = true },
  { name = "order", type = "string", values = { "grouped", "xcd" } },
  { name = "group_rows", type = "integer", min = 1, max = 64 },
  { name = "stagger", type = "integer", min = 0, max = 64 },
  { name = "cluster", type = "integers", count = 2, min = 1, max = 4 },
  { name = "swap_ab", type = "boolean" },
  { name = "heights", type = "integers", count = 2, min = 8, max = 256 },
  { name = "stream_k", type = "boolean" },
  { name = "cluster_k", type = "boolean" },
}

return {
  gemm = lists.extend({
    { name = "layout", type = "string", values = { "nt", "nn", "tn", "tt" }, fills = true },
    { name = "b_op", type = "string", check = check_elementwise, fills = true },
  }, shared),
  flatmm = lists.extend({
    { name = "weights", type = "string", values = types.weight_names, fills = true },
    { name = "zeros", type = "boolean", fills = true },
    { name = "gated", type = "string", check = activations.checker { "none" }, fills = true },
    { name = "group", type = "integer", min = 32, max = 128, fills = true },
    { name = "weight_stages", type = "integer", min = 1, max = 4 },
  }, shared),
}
