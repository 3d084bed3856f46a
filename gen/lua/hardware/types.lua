-- Element types, and which of them a product takes as A and as B. The public ts_type, the runtime's
-- table and the Python module's follow from these.

---@class Type
---@field name string
---@field bits integer
---@field bytes integer 0 below a byte
---@field code? integer its ts_type, which never changes; only weights have none
---@field doc? string
---@field python? string its name in PyTorch, NumPy and ml_dtypes
---@field format? integer[] a short float's fraction bits and bias, and the codes of its largest value and of NaN
---@field twin? string the same fp8 in the other encoding, OCP or FNUZ
---@field scale_bytes? integer of each group's scale, for weights that have them
---@field device string the traits struct in templates/device/types.h
---@field sum? string these three for an A: the type that products accumulate in
---@field outputs? string[] what E may be, the default first
---@field weights? string[] what B may be beside A's own type

local types = { list = {}, inputs = {}, outputs = { "bf16", "f16", "f32", "i32" } }
---@type table<string, Type>
types.named = {}

for i, row in ipairs {
  { name = "bf16", bits = 16, code = 1, python = "bfloat16", format = { 7, 127, 0x7f7f, 0x7fc0 } },
  { name = "f16", bits = 16, code = 2, python = "float16", format = { 10, 15, 0x7bff, 0x7e00 } },
  { name = "f32", bits = 32, code = 3, python = "float32" },
  { name = "i8", bits = 8, code = 4, python = "int8" },
  { name = "i32", bits = 32, code = 5, python = "int32" },
  { name = "fp8", bits = 8, code = 10, doc = "the e4m3 of the context's architecture" },
  { name = "e4m3", bits = 8, code = 6, python = "float8_e4m3fn", format = { 3, 7, 0x7e, 0x7f },
    twin = "e4m3fnuz", doc = "OCP's" },
  { name = "e5m2", bits = 8, code = 7, python = "float8_e5m2", format = { 2, 15, 0x7b, 0x7f }, twin = "e5m2fnuz" },
  { name = "e4m3fnuz", bits = 8, code = 8, python = "float8_e4m3fnuz", format = { 3, 8, 0x7f, 0x80 },
    twin = "e4m3", doc = "gfx942's" },
  { name = "e5m2fnuz", bits = 8, code = 9, python = "float8_e5m2fnuz", format = { 2, 16, 0x7f, 0x80 }, twin = "e5m2" },
  { name = "int4", bits = 4, scale_bytes = 2 },
  { name = "mxfp4", bits = 4, scale_bytes = 1 },
} do
  row.bytes, row.device = row.bits // 8, "ts_" .. row.name
  types.list[i], types.named[row.name] = row, row
end

for _, product in ipairs {
  { a = "bf16", b = { "int4", "mxfp4" }, sum = "f32", outputs = { "bf16", "f32" } },
  { a = "f16", b = { "int4", "mxfp4" }, sum = "f32", outputs = { "f16", "f32" } },
  { a = "f32", sum = "f32", outputs = { "f32" } },
  { a = "i8", sum = "i32", outputs = { "bf16", "f16", "f32", "i32" } },
  { a = "fp8 e4m3 e5m2 e4m3fnuz e5m2fnuz", sum = "f32", outputs = { "bf16", "f16", "f32" } },
} do
  for name in product.a:gmatch "%S+" do
    local a = types.named[name]
    a.sum, a.outputs, a.weights = product.sum, product.outputs, product.b or {}
    table.insert(types.inputs, name)
  end
end

---The inputs of up to this many bits.
---@param bits integer
---@return string[]
function types.inputs_within(bits)
  local names = {}
  for _, name in ipairs(types.inputs) do names[#names + 1] = types.named[name].bits <= bits and name or nil end
  return names
end

return types
