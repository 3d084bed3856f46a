-- The keys of `attention` entries. docs/operators/attention.md explains them.

local targets = require "hardware.targets"

local architectures = {}
for index, target in ipairs(targets.list) do
  architectures[index] = target.arch
end

---@type Key[]
return {
  { name = "arch", type = "string", values = architectures },
  { name = "dtype", type = "string", values = { "bf16", "f16" }, fills = true },
  { name = "kv", type = "string", values = { "dtype", "fp8" }, fills = true },
  { name = "dim", type = "integer", min = 32, max = 576, fills = true },
  { name = "v_dim", type = "integer", min = 32, max = 512, fills = true },
  { name = "latent", type = "boolean", fills = true },
  { name = "scores", type = "string", values = { "plain", "softcap", "alibi", "bias", "any" }, fills = true },
  { name = "paged", type = "boolean", fills = true },
  { name = "holes", type = "boolean", fills = true },
  { name = "kv_layout", type = "string", values = { "rows", "chunked" }, fills = true },
  { name = "aligned", type = "boolean", fills = true },
  { name = "general", type = "boolean" },
  { name = "tile", type = "integers", count = 2, min = 16, max = 512 },
  { name = "waves", type = "integers", count = 2, min = 1, max = 16 },
  { name = "divide", type = "string", values = { "keys", "dim" } },
  { name = "atom", type = "integers", count = 3, min = 1, max = 256 },
  { name = "pipeline", type = "string", values = { "lockstep", "pingpong", "producer" } },
  { name = "stages", type = "integer", min = 1, max = 8 },
  { name = "sequencer", type = "string", values = { "spread", "front", "none" } },
  { name = "loads", type = "string", values = { "registers", "direct" } },
  { name = "lds", type = "string", values = { "swizzle", "pad" } },
  { name = "q", type = "string", values = { "registers", "lds" } },
  { name = "k_slice", type = "integer", min = 32, max = 256 },
  { name = "rescale", type = "string", values = { "always", "lazy" } },
  { name = "widen", type = "string", values = { "steps", "first" } },
  { name = "turns", type = "boolean" },
}
