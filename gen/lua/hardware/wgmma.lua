-- The text of one wgmma in inline assembly, which has no loops and so names every operand.

local code = require "code"

---@class WgmmaForm
---@field dtype Type
---@field columns integer
---@field from_registers? boolean whether its 64-row side is in registers, and not in LDS
---@field transposed {a: boolean?, b: boolean?}
---@field tag? string a first parameter's type, which tells one name's functions apart

--- The operands are numbered: the sums, `b`, `adds`, and then `a`.
---@param form WgmmaForm
---@return table<string, string>
return function(form)
  local dtype, count = form.dtype, form.columns // 2
  local integer, in_lds = dtype.sum == "i32", not form.from_registers
  local types = integer and "s32.s8.s8" or ("f32.%s.%s"):format(dtype.name, dtype.name)
  local a = code.list(in_lds and 1 or 4, 4, function(index)
    return "%" .. count + 2 + index
  end)
  local transposes = code.when(in_lds, ", ", form.transposed.a and 1 or 0) .. ", " .. (form.transposed.b and 1 or 0)
  local sums = ("TS_%s_SUMS(s[%%d])"):format(dtype.sum:upper())
  return {
    shape = ("m64n%dk%d.%s"):format(form.columns, 32 // dtype.bytes, types),
    sums = code.list(count, 16, "%%%d", '"\n"'),
    a = in_lds and a or "{" .. a .. "}",
    options = code.when(not integer, ", 1, 1", code.when(dtype.bytes == 2, transposes)),
    outputs = code.list(count // 4, 4, sums),
    inputs = in_lds and '"l"(a)' or code.list(4, 4, '"r"(a[%d])'),
  }
end
