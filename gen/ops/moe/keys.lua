-- The keys of a `moe` entry. docs/operators/moe.md explains them.

local activations = require "activations"
local lists = require "lists"
local sequencer = require "sequencer"

-- These mean what they mean for flatmm.
local SHARED = {
  "arch",
  "dtype",
  "weights",
  "group",
  "general",
  "tile",
  "waves",
  "atom",
  "pipeline",
  "stages",
  "weight_stages",
  "sequencer",
  "schedule",
  "loads",
  "lds",
  "lds_buffers",
  "group_rows",
  "k_waves",
  "stagger",
}

---@type Key[]
local keys = {
  { name = "x_type", type = "string", values = { "bf16", "f16" } },
  { name = "out", type = "string", values = { "bf16", "f16", "f32" } },
  { name = "scale", type = "string", values = { "none", "row", "block" } },
  { name = "act", type = "string", check = activations.checker {} },
  { name = "gated", type = "boolean" },
  { name = "form", type = "string", values = { "staged", "fused" } },
  { name = "order", type = "string", values = { "grouped", "expert", "xcd" } },
  { name = "down_tile", type = "integers", count = 2, min = 1, max = 1024 },
  { name = "down_sequencer", type = "strings", check = sequencer.check },
  { name = "interleave", type = "boolean" },
  { name = "reduce", type = "string", values = { "ordered", "atomic" } },
  { name = "bias", type = "boolean" },
}
for _, key in ipairs(require("gemm.keys").flatmm) do
  keys[#keys + 1] = lists.contains(SHARED, key.name) and key or nil
end

return { all = keys, shared = SHARED }
