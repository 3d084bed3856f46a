-- Element types.

---@class Type
---@field name string
---@field bytes integer
---@field device string the traits struct in templates/device/types.h
---@field sum? string the type that products accumulate in; only inputs have one
---@field outputs? string[] what E may be for this input, the default first

---@type table<string, Type>
local named = {}
for _, row in ipairs {
  { name = "bf16", bytes = 2, sum = "f32", outputs = { "bf16", "f32" } },
  { name = "f16", bytes = 2, sum = "f32", outputs = { "f16", "f32" } },
  { name = "f32", bytes = 4, sum = "f32", outputs = { "f32" } },
  { name = "i8", bytes = 1, sum = "i32", outputs = { "bf16", "f16", "f32", "i32" } },
  { name = "e4m3", bytes = 1, sum = "f32", outputs = { "bf16", "f16", "f32" } },
  { name = "e5m2", bytes = 1, sum = "f32", outputs = { "bf16", "f16", "f32" } },
  { name = "e4m3fnuz", bytes = 1, sum = "f32", outputs = { "bf16", "f16", "f32" } },
  { name = "e5m2fnuz", bytes = 1, sum = "f32", outputs = { "bf16", "f16", "f32" } },
  { name = "i32", bytes = 4 },
} do
  row.device = "ts_" .. row.name
  named[row.name] = row
end

return {
  named = named,
  inputs = { "bf16", "f16", "f32", "i8", "fp8", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz" },
  outputs = { "bf16", "f16", "f32", "i32" },
}
