-- Spells the parts of a description in C.
local c_text = {}

local WIDTH = 100

-- Kernels include no header, so they have the compiler's own types.
local ON_DEVICE = {
  int64_t = "long long", ["const int32_t *"] = "const int *", ts_type = "int",
  ts_input = "ts_kernel_rows", ts_output = "ts_kernel_rows",
}

---A comment. Text that has its own line breaks keeps them.
---@param doc string?
---@param indent string?
---@return string lines each with its end
function c_text.comment(doc, indent)
  if not doc then return "" end
  local lead, lines = (indent or "") .. "//", {}
  doc = doc:gsub("^\n", ""):gsub("%s+$", ""):gsub("\\\n", "\\ \n")
  for paragraph in (doc .. "\n"):gmatch "(.-)\n" do
    table.insert(lines, lead)
    for space, word in paragraph:gmatch "(%s*)(%S+)" do
      space = lines[#lines] == lead and " " .. space or space
      if #lines[#lines] + #space + #word > WIDTH then lines[#lines + 1], space = lead, " " end
      lines[#lines] = lines[#lines] .. space .. word
    end
  end
  return table.concat(lines, "\n") .. "\n"
end

---An indented line, with its comment beside it if there is room, and else above it.
---@return string
local function documented(line, doc)
  local beside = doc and ("  %s // %s"):format(line, doc)
  if beside and #beside <= WIDTH and not doc:find "\n" then return beside end
  return c_text.comment(doc and doc:gsub("%s*\n%s*", " "), "  ") .. "  " .. line
end

---@param group Group
---@return string
function c_text.type_of(group)
  return group.ctype or group.enum.name
end

---@param ctype string
---@param names string[]
---@param count? string|integer
local function declarator(ctype, names, count)
  local base, stars = ctype:match "^(.-)%s*(%**)$"
  return ("%s %s%s%s;"):format(base, stars, table.concat(names, ", " .. stars), count and "[" .. count .. "]" or "")
end

---@param groups table Groups, or lists of them
---@param members? Member[] the arguments, for kernel arguments that are passed on
---@return string
function c_text.members(groups, members)
  local lines = {}
  for i, group in ipairs(groups) do
    if not group.names then
      lines[i] = c_text.members(group, members)
    elseif group.kind == "passed" then
      local from = assert(members)[group.from or group.names[1]]
      local ctype = from.enum and "int" or ON_DEVICE[from.ctype] or from.ctype
      lines[i] = documented(declarator(ctype, group.names), group.doc)
    else
      lines[i] = documented(declarator(c_text.type_of(group), group.names, group.count), group.doc)
    end
  end
  return table.concat(lines, "\n")
end

---@param enum Enum
local function enumerators(enum)
  local lines = {}
  for i, item in ipairs(enum) do
    local line = ("%s%s = %d%s"):format(enum.prefix, (item[1] or item):upper(), i - 1, i < #enum and "," or "")
    lines[i] = documented(line, item.doc)
  end
  return table.concat(lines, "\n")
end

---@param item table an enumeration, a struct, a constant or a function
---@return string
function c_text.declaration(item)
  local text
  if item.kind == "constant" then
    text = ("#define %s %s"):format(item.name, item[1])
  elseif item.kind == "function" then
    text = ("TS_API ts_status %s;"):format(c_text.signature(item, #"TS_API ts_status "))
  else
    local body = item.kind == "enum" and enumerators(item) or c_text.members(item)
    text = ("typedef %s %s {\n%s\n} %s;"):format(item.kind, item.name, body, item.name)
  end
  return c_text.comment(item.doc) .. text
end

---@param func { name: string, [integer]: string }
---@param column integer where its name begins
---@return string
function c_text.signature(func, column)
  local text, margin = func.name .. "(", (" "):rep(column + #func.name + 1)
  for i, parameter in ipairs(func) do
    local used = #text:match "[^\n]*$" + (text:find "\n" and 0 or column)
    text = text .. (i == 1 and "" or used + #parameter + 4 > WIDTH and ",\n" .. margin or ", ") .. parameter
  end
  return text .. ")"
end

---The three functions that every operator has.
---@param op Description
---@return { name: string, step: string, last: string, [integer]: string }[]
function c_text.entry_points(op)
  local function entry(ending, step, ctype, last)
    local args = ("const ts_%s_args *args"):format(op.name)
    local name = (op.entry or ("ts_" .. op.name)) .. ending
    return { "ts_context *context", args, ctype .. last, name = name, step = step, last = last }
  end
  return {
    entry("_select", "select", "ts_selection *", "selection"),
    entry("_prepare", "prepare", "size_t *", "workspace_size"),
    entry("", "launch", "void *", "stream"),
  }
end

---@param text string
---@return string
function c_text.string(text)
  return '"' .. text:gsub('[%c"\\?]', function(c) return ("\\%03o"):format(c:byte()) end) .. '"'
end

---@param list string[]?
---@return string
function c_text.words(list)
  if not list or not list[1] then return "NULL" end
  local quoted = {}
  for i, word in ipairs(list) do quoted[i] = c_text.string(word) end
  return ("(const char *const[]){%s, NULL}"):format(table.concat(quoted, ", "))
end

---A member's or a key's default.
---@param item Member
---@return string?
function c_text.default(item)
  if item.kind == "numbers" then return nil end
  local value = item.unset and "TS_UNSET" or item.default
  if item.kind == "name" then return c_text.string(value) end
  if item.kind == "type" and value then return "TS_" .. value:upper() end
  if math.type(value) == "float" then return ("%.9g"):format(value):gsub("^%-?%d+$", "%0.0") .. "F" end
  return value and tostring(value)
end

---The options among `names` that an item has, as designated initialisers that follow others.
---@param item table
---@param names string[]
---@return string
function c_text.options(item, names)
  local text = ""
  for _, name in ipairs(names) do
    local value = item[name]
    if value then
      value = type(value) == "table" and c_text.words(value)
        or type(value) == "string" and c_text.string(value) or value
      text = ("%s, .%s = %s"):format(text, name, value)
    end
  end
  return text
end

return c_text
