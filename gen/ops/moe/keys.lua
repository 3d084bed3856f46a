-- The keys of a `moe` entry. docs/operators/moe.md explains them.

local activations = require "activations"
local lists = require "lists"
local sequencer = require "sequencer"

-- These mean what they mean for flatmm.
local SHARED = {
  "arch",
  "dtype",
  "weights",
  "zeros",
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
  "reads",
  "nontemporal",
  "lds",
  "lds_buffers",
  "group_rows",
  "k_waves",
  "stagger",
  "cluster",
  "swap_ab",
  "heights",
}

---@type Key[]
local keys = {
  { name = "x_type", type = "string", values = { "bf16", "f16" }, fills = true },
  { name = "out", type = "string", values = { "bf16", "f16", "f32" }, fills = true },
  { name = "scale", type = "string", values = { "none", "row", "block" }, fills = true },
  { name = "act", type = "string", check = activations.checker {}, fills = true },
  { name = "gated", type = "boolean", fills = true },
  { name = "form", type = "string", values = { "staged", "fused" } },
  { name = "order", type = "string", values = { "grouped", "expert", "xcd" } },
  { name = "down_tile", type = "integers", count = 2, min = 1, max = 1024 },
  { name = "down_sequencer", type = "strings", check = sequencer.check },
  { name = "presort", type = "string", values = { "none", "down", "both" } },
  { name = "interleave", type = "boolean" },
  { name = "reduce", type = "string", values = { "ordered", "atomic" }, fills = true },
  { name = "bias", type = "boolean", fills = true },
}
for _, key in ipairs(require("gemm.keys").flatmm) do
  keys[#keys + 1] = lists.contains(SHARED, key.name) and key or nil
end

return { all = keys, shared = SHARED }
