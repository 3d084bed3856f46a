-- Pieces of C text, so that templates need not build strings.

local code = {}

--- The pieces one after another, or nothing.
---@param condition any
---@param ... string|integer
---@return string
function code.when(condition, ...)
  return condition and table.concat { ... } or ""
end

--- An expression that can stand before ` * `.
---@param text string
---@return string
function code.grouped(text)
  return text:gsub("%b()", ""):find " [-+] " and "(" .. text .. ")" or text
end

--- What adds `number` to an expression.
---@param number integer
---@return string
function code.plus(number)
  return code.when(number ~= 0, number < 0 and " - " or " + ", math.abs(number))
end

--- `count` items with commas between them, `per_line` to a line. Each is `item` with its index, from 0.
---@param count integer
---@param per_line integer
---@param item string|fun(index: integer): string a format, or a function
---@param line_break? string
---@return string
function code.list(count, per_line, item, line_break)
  local text = ""
  for index = 0, count - 1 do
    local before = index == 0 and "" or index % per_line == 0 and "," .. (line_break or "\n") or ", "
    text = text .. before .. (type(item) == "string" and item:format(index) or item(index))
  end
  return text
end

--- Lines of about `width` characters.
---@param text string
---@param width integer
---@return string[]
function code.wrap(text, width)
  local lines = {}
  for word in text:gmatch "%S+" do
    local fits = lines[1] and #lines[#lines] + #word < width
    lines[#lines + (fits and 0 or 1)] = fits and lines[#lines] .. " " .. word or word
  end
  return lines
end

--- The parameters that follow a kernel's arguments.
---@param names string[]
---@return string
function code.tensor_maps(names)
  local before = ",\nTS_PARAMETER ts_tensor_map "
  return code.when(names[1], before, table.concat(names, "_map" .. before), "_map")
end

---@param region Region
---@return string
function code.span(region)
  return ("%6d to %6d"):format(region.offset, region.offset + region.bytes)
end

--- The statement that adds one atom's product to `sums[i][j]`. `a` and `b` name its first and second fragment.
---@param atom Atom
---@param a fun(index: integer): string
---@param b fun(index: integer): string
---@param part string which of the instructions that share those fragments
---@param pinned? boolean
---@return string
---@param more? table<string, string> what else the atom's call names
function code.multiply(atom, a, b, part, pinned, more)
  local names = { SUM = "sums[i][j]", PART = part, A0 = a(0), A1 = a(1), B0 = b(0), B1 = b(1) }
  for name, value in pairs(more or {}) do names[name] = value end
  return ((atom.call .. code.when(pinned and atom.pin, "\n", atom.pin)):gsub("%$([%w_]+)", names))
end

return code
