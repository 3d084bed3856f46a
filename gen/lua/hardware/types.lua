-- Element types, and which of them a product takes as A and as B. The public ts_type, the runtime's
-- table and the Python module's follow from these.

---@class Type
---@field name string
---@field bits integer
---@field bytes integer of an element, which in mxfp4 is a pair of values
---@field code integer its ts_type, which never changes
---@field doc? string
---@field python? string its name in PyTorch, NumPy and ml_dtypes
---@field format? integer[] a short float's fraction bits and bias, and the codes of its largest value and of NaN
---@field twin? string the same fp8 in the other encoding, OCP or FNUZ
---@field elements? string an MX type's values, which have an e8m0 scale for each 32
---@field device string the traits struct in templates/device/types.h
---@field sum? string these three for an A: the type that products accumulate in
---@field outputs? string[] what E may be, the default first
---@field weights? string[] what B may be beside A's own type

---@class WeightFormat how a B of another type than A's is stored
---@field name string
---@field bits integer
---@field group? integer weights along K that share an entry among the packed scales, by default
---@field scale_bytes? integer of that entry
---@field has_mx_order? boolean whether it comes in the orders of AITER's MX weights

local types = { list = {}, inputs = {}, plain_inputs = {}, outputs = { "bf16", "f16", "f32", "i32" } }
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
  { name = "mxfp4", bits = 4, code = 11, python = "float4_e2m1fn_x2", elements = "e2m1",
    doc = "e2m1, low nibble first, with an e8m0 scale for each 32. Strides count bytes" },
  { name = "mxfp8", bits = 8, code = 12, elements = "e4m3", doc = "OCP's e4m3, with an e8m0 scale for each 32" },
  { name = "e8m0", bits = 8, code = 13, python = "float8_e8m0fnu", doc = "of scales: 2^(byte - 127); 255 is NaN" },
  { name = "i64", bits = 64, code = 14, python = "int64", doc = "of indices" },
} do
  row.bytes, row.device = (row.bits + 7) // 8, "ts_" .. row.name
  types.list[i], types.named[row.name] = row, row
end

-- In the order of ts_weights, after "dtype". An entry of nvfp4 is the two scales of 32 weights.
---@type WeightFormat[]|table<string, WeightFormat>
types.weights = {
  { name = "int4", bits = 4, group = 128, scale_bytes = 2 },
  { name = "mxfp4", bits = 4, group = 32, scale_bytes = 1, has_mx_order = true },
  { name = "fp8", bits = 8 },
  { name = "i8", bits = 8 },
  { name = "nvfp4", bits = 4, group = 32, scale_bytes = 2 },
  { name = "mxfp8", bits = 8, group = 32, scale_bytes = 1, has_mx_order = true },
}
local narrow = {}
for i, format in ipairs(types.weights) do
  types.weights[format.name], narrow[i] = format, format.name
end
types.weight_names = { "dtype", table.unpack(narrow) }

for _, product in ipairs {
  { a = "bf16", b = narrow, sum = "f32", outputs = { "bf16", "f32" } },
  { a = "f16", b = narrow, sum = "f32", outputs = { "f16", "f32" } },
  { a = "f32", sum = "f32", outputs = { "f32" } },
  { a = "i8", sum = "i32", outputs = { "bf16", "f16", "f32", "i32" } },
  { a = "fp8 e4m3 e5m2 e4m3fnuz e5m2fnuz", sum = "f32", outputs = { "bf16", "f16", "f32" } },
  { a = "mxfp4", b = { "mxfp4" }, sum = "f32", outputs = { "bf16", "f16", "f32" } },
  { a = "mxfp8", b = { "mxfp8", "mxfp4" }, sum = "f32", outputs = { "bf16", "f16", "f32" } },
} do
  for name in product.a:gmatch "%S+" do
    local a = types.named[name]
    a.sum, a.outputs, a.weights = product.sum, product.outputs, product.b or {}
    table.insert(types.inputs, name)
    if not a.elements then table.insert(types.plain_inputs, name) end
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
