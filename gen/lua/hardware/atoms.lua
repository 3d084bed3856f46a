-- Matrix atoms: one instruction each, with the layouts of its operands and its result.
--
-- A lane always takes 16 adjacent bytes of a row of A or B, its "chunk", and feeds them to `parts`
-- instructions in turn. That permutes K, which is harmless because A and B agree.

local types = require "hardware.types"

---@class Atom
---@field input string
---@field m integer
---@field n integer
---@field k integer
---@field cycles integer on one SIMD
---@field instruction string as a disassembler spells it
---@field parts integer instructions per chunk
---@field chunks integer chunks per instruction; this or `parts` is 1
---@field a Layout lane to row and chunk; lanes that differ along the axis "none" hold the same
---@field b Layout
---@field across? boolean whether a chunk runs across the rows at one K, and not along K
---@field a_rows integer how many rows of A a lane holds, evenly spaced
---@field result_lane Layout to row and column
---@field result_register Layout its first digit spans at most 16 bytes
---@field call string C text; $SUM, $PART, and $A0, $A1, $B0, $B1 for an atom's fragments;
---an MX atom has $A and $B for all of them, $B_SCALE, and $A_SCALE as a word and its byte
---@field pin? string C text that keeps the call between its pins, where clang would put it off

local atoms = {}

--- A and B change places, so that a lane's results are adjacent columns of one row.
---@param input string
---@param size integer
---@param k integer
---@param cycles integer
---@param suffix string what follows the shape in the builtin's name
---@param operand string the builtin's operand type
---@return Atom
local function mfma(input, size, k, cycles, suffix, operand)
  local type, runs = types.named[input], 64 // size
  local stem = ("mfma_%s_%dx%dx%d"):format(type.sum, size, size, k)
  local operands = { { size, "row", 1 }, { runs, "chunk", 1 } }
  return {
    input = input,
    m = size,
    n = size,
    k = k,
    cycles = cycles,
    instruction = "v_" .. stem,
    parts = math.max(1, 16 * runs // (k * type.bytes)),
    chunks = math.max(1, k * type.bytes // (16 * runs)),
    a = operands,
    b = operands,
    a_rows = 1,
    result_lane = { { size, "row", 1 }, { runs, "column", 4 } },
    result_register = { { 4, "column", 1 }, { size // runs // 4, "column", 4 * runs } },
    call = ("typedef %s Operand;\n$SUM = __builtin_amdgcn_%s%s(\n"):format(operand, stem, suffix)
      .. "ts_operand<Operand>($B0, $PART), ts_operand<Operand>($A0, $PART), $SUM, 0, 0, 0);",
  }
end

--- Each row is a 16x16 atom, and stands for its 32x32 sibling with half the K too.
---@param rows [string, integer, integer, string, string][] input, k, cycles, suffix, operand
---@return Atom[]
local function mfma_pairs(rows)
  local list = {}
  for _, row in ipairs(rows) do
    local input, k, cycles, suffix, operand = table.unpack(row)
    list[#list + 1] = mfma(input, 16, k, cycles, suffix, operand)
    list[#list + 1] = mfma(input, 32, k // 2, 2 * cycles, suffix, operand)
  end
  return list
end

-- The first atom of a type is its default.
atoms.cdna2 = mfma_pairs {
  { "bf16", 16, 32, "bf16_1k", "ts_vector<short, 4>" },
  { "f16", 16, 32, "f16", "ts_vector<_Float16, 4>" },
  { "f32", 4, 32, "f32", "float" },
  { "i8", 16, 32, "i8", "int" },
}

---@param e4m3 string
---@param e5m2 string
---@return Atom[]
local function cdna3(e4m3, e5m2)
  return mfma_pairs {
    { "bf16", 16, 16, "bf16_1k", "ts_vector<short, 4>" },
    { "f16", 16, 16, "f16", "ts_vector<_Float16, 4>" },
    { "f32", 4, 32, "f32", "float" },
    { "i8", 32, 16, "_i8", "long" },
    { e4m3, 32, 16, "_fp8_fp8", "long" },
    { e5m2, 32, 16, "_bf8_bf8", "long" },
  }
end

atoms.cdna3 = cdna3("e4m3fnuz", "e5m2fnuz")

atoms.cdna4 = mfma_pairs {
  { "bf16", 32, 16, "_bf16", "ts_vector<__bf16, 8>" },
  { "f16", 32, 16, "_f16", "ts_vector<_Float16, 8>" },
  { "i8", 64, 16, "_i8", "ts_vector<int, 4>" },
  { "e4m3", 128, 32, "", "" },
  { "e5m2", 128, 32, "", "" },
}
-- The widest take their format as an argument. Scales of 0 select the unscaled instruction.
for _, atom in ipairs(atoms.cdna4) do
  if atom.chunks == 2 then
    local format = atom.input == "e4m3" and 0 or 1
    atom.call = ("$SUM = __builtin_amdgcn_mfma_scale_f32_%dx%dx%d_f8f6f4(\n"):format(atom.m, atom.n, atom.k)
      .. ("ts_joined($B0, $B1), ts_joined($A0, $A1), $SUM, %d, %d, 0, 0, 0, 0);"):format(format, format)
  end
end
-- A lane gives the scale of one block of 32: the first for the lanes that hold chunk 0, and so on. An
-- element of mxfp4 is a pair, so its K is half of the instruction's. B's format is the weights'.
for _, atom in ipairs(mfma_pairs { { "mxfp8", 128, 32, "", "" }, { "mxfp4", 64, 16, "", "" } }) do
  local shape = ("%dx%dx%d"):format(atom.m, atom.n, 2048 // atom.m)
  atom.instruction = "v_mfma_scale_f32_" .. shape
  atom.call = "$SUM = ts_multiply_mx<Weights, In>(\nts_mx_operand($B), ts_mx_operand($A), $SUM, $B_SCALE, $A_SCALE);"
  table.insert(atoms.cdna4, atom)
end
for _, atom in ipairs(cdna3("e4m3", "e5m2")) do
  table.insert(atoms.cdna4, atom)
end

--- As with MFMA, A and B change places. Each half of the wave gets eight adjacent columns of a row.
---@param input string
---@param cycles integer
---@param suffix string the input's name in the instruction
---@param operand string the builtin's operand type
---@param repeated boolean whether both halves of the wave hold all of K, as on RDNA3
---@return Atom
local function wmma(input, cycles, suffix, operand, repeated)
  local type = types.named[input]
  local stem, lane_bytes = ("wmma_%s_16x16x16"):format(type.sum), type.bytes * (repeated and 16 or 8)
  local halves = repeated and { 2, "none", 0 } or { 2, "chunk", 1 }
  local lanes = { { 16, "row", 1 }, halves }
  local argument = lane_bytes > 16 and "(Operand)ts_joined($X0, $X1)" or "ts_operand<Operand>($X0, $PART)"
  -- Integers are signed, and their sums do not saturate.
  local arguments = type.sum == "i32" and "true, %s, true, %s, $SUM, false" or "%s, %s, $SUM"
  return {
    input = input,
    m = 16,
    n = 16,
    k = 16,
    cycles = cycles,
    instruction = "v_" .. stem,
    parts = math.max(1, 16 // lane_bytes),
    chunks = math.max(1, lane_bytes // 16),
    a = lanes,
    -- RDNA3 deals its results out to the halves in turn. Taking B's rows in this order undoes that.
    b = repeated and { { 2, "row", 8 }, { 8, "row", 1 }, halves } or lanes,
    a_rows = 1,
    result_lane = { { 16, "row", 1 }, { 2, "column", 8 } },
    result_register = { { 4, "column", 1 }, { 2, "column", 4 } },
    call = ("typedef %s Operand;\n"):format(operand)
      .. ("$SUM = __builtin_amdgcn_%s_%s_w32%s(\n"):format(stem, suffix, repeated and "" or "_gfx12")
      .. arguments:format((argument:gsub("X", "B")), (argument:gsub("X", "A")))
      .. ");",
    pin = "ts_keep_in_place($SUM);",
  }
end

atoms.rdna3 = {
  wmma("bf16", 32, "bf16", "ts_vector<short, 16>", true),
  wmma("f16", 32, "f16", "ts_vector<_Float16, 16>", true),
  wmma("i8", 32, "iu8", "ts_vector<int, 4>", true),
}

atoms.rdna4 = {
  wmma("bf16", 16, "bf16", "ts_vector<short, 8>", false),
  wmma("f16", 16, "f16", "ts_vector<_Float16, 8>", false),
  wmma("i8", 8, "iu8", "ts_vector<int, 2>", false),
  wmma("e4m3", 8, "fp8_fp8", "ts_vector<int, 2>", false),
  wmma("e5m2", 8, "bf8_bf8", "ts_vector<int, 2>", false),
}

---@param input string
---@return Atom
local function mma_sync(input)
  local operands = { { 4, "chunk", 1 }, { 8, "row", 1 } }
  return {
    input = input,
    m = 16,
    n = 8,
    k = 32 // types.named[input].bytes,
    cycles = 7,
    instruction = "mma.sync",
    parts = 2,
    chunks = 1,
    a = operands,
    b = operands,
    a_rows = 2,
    result_lane = { { 4, "column", 2 }, { 8, "row", 1 } },
    result_register = { { 2, "column", 1 }, { 2, "row", 8 } },
    call = "ts_mma_" .. input .. "($SUM, $A0, $A1, $B0, $PART);",
  }
end

-- Tensor cores would round f32 to TF32, so a warp's plain FMA stands in as an atom.
---@type Atom
local fma = {
  input = "f32",
  m = 4,
  n = 8,
  k = 1,
  cycles = 1,
  instruction = "fma",
  parts = 4,
  chunks = 1,
  a = { { 8, "none", 0 }, { 4, "row", 1 } },
  b = { { 8, "row", 1 }, { 4, "none", 0 } },
  a_rows = 1,
  result_lane = { { 8, "column", 1 }, { 4, "row", 1 } },
  result_register = {},
  call = "$SUM[0] += ts_as_float($A0[$PART]) * ts_as_float($B0[$PART]);",
}

-- A lane multiplies four rows by four columns. Each then stays in one bank of the registers, which
-- an FMA at full rate needs.
---@type Atom
local outer_product = {
  input = "f32",
  m = 16,
  n = 32,
  k = 1,
  cycles = 16,
  instruction = "fma",
  parts = 1,
  chunks = 1,
  across = true,
  a = { { 8, "none", 0 }, { 4, "row", 4 } },
  b = { { 8, "row", 4 }, { 4, "none", 0 } },
  a_rows = 1,
  result_lane = { { 8, "column", 4 }, { 4, "row", 4 } },
  result_register = { { 4, "row", 1 }, { 4, "column", 1 } },
  call = "ts_outer_product($SUM, $A0, $B0);",
}

-- wgmma's result is laid out as mma.sync's: 16 rows a warp, and one such atom every 8 columns.
atoms.hopper =
  { mma_sync "bf16", mma_sync "f16", fma, outer_product, mma_sync "i8", mma_sync "e4m3", mma_sync "e5m2" }

return atoms
