-- The expressions of a config's epilogues and element operations. What reaches a kernel is
-- printed from the parsed tree, never copied from the user's text.
local words = require "host.words"

local expression = {}

local MAX_LENGTH, MAX_DEPTH = 1000, 32
local LARGEST_F32, SMALLEST_F32 = 0x1.ffffffp127, 0x1p-150 -- beyond these, rounding gives inf or 0
local ARITY = {
  relu = 1, gelu = 1, gelu_tanh = 1, silu = 1, sigmoid = 1, tanh = 1, exp = 1, abs = 1,
  sqrt = 1, rsqrt = 1, log = 1, min = 2, max = 2, clamp = 3,
}
local DEVICE_NAMES = { min = "ts_minimum", max = "ts_maximum" } -- these keep NaN
local SUM, PRODUCT, NEGATION, ATOM = 1, 2, 3, 4
local PRECEDENCE = { ["+"] = SUM, ["-"] = SUM, ["*"] = PRODUCT, ["/"] = PRODUCT }

---@class Node
---@field kind "number"|"variable"|"call"|"negation"|"binary"
---@field text string the literal, name or operator
---@field [integer] Node operands

---@class Parser
---@field text string
---@field at integer
---@field variables string[]
---@field used table<string, boolean>

---@param parser Parser
local function refuse(parser, message)
  error({ mistake = ("column %d: %s"):format(parser.at, message) })
end

---Skips blanks and returns the next character, or "" at the end.
---@param parser Parser
local function peek(parser)
  parser.at = parser.text:match("^%s*()", parser.at)
  return parser.text:sub(parser.at, parser.at)
end

---@param parser Parser
local function accept(parser, symbol)
  if peek(parser) ~= symbol then return false end
  parser.at = parser.at + 1
  return true
end

---@param parser Parser
local function expected(parser, what)
  local found = peek(parser)
  refuse(parser, ("expected %s, found %s"):format(
    what, found == "" and "the end" or words.quote(found)))
end

---The shortest digits that give this f32 back.
local function spell_f32(value)
  local bits = ("f"):pack(value)
  if value < 1e7 and value % 1 == 0 then return ("%d"):format(value) end
  for digits = 1, 8 do
    local text = ("%." .. digits .. "g"):format((("f"):unpack(bits)))
    if ("f"):pack(tonumber(text) or 0) == bits then return text end
  end
  return ("%.9g"):format((("f"):unpack(bits)))
end

---@param parser Parser
---@return Node
local function parse_number(parser)
  local digits = parser.text:match("^[%d.]+", parser.at)
  local exponent = parser.text:match("^[eE][-+]?%d+", parser.at + #digits)
  local value = tonumber(digits .. (exponent or "e0"))
  if not value then refuse(parser, words.quote(digits) .. " is not a number") end
  if value >= LARGEST_F32 or value <= SMALLEST_F32 and digits:find("[1-9]") then
    refuse(parser, words.quote(digits .. (exponent or "")) .. " is out of f32's range")
  end
  parser.at = parser.at + #digits + #(exponent or "")
  return { kind = "number", text = spell_f32(value) }
end

local parse_binary

---@param parser Parser
---@return Node
local function parse_name(parser, depth)
  local name = parser.text:match("^[%w_]+", parser.at)
  local is_call = parser.text:find("^%s*%(", parser.at + #name) ~= nil
  local known = is_call and words.keys(ARITY) or parser.variables
  if not words.among(name, known) then
    refuse(parser, ("unknown %s %s%s"):format(
      is_call and "function" or "variable", words.quote(name), words.suggest(name, known)))
  end
  local start = parser.at
  parser.at = start + #name
  if not accept(parser, "(") then
    parser.used[name] = true
    return { kind = "variable", text = name }
  end
  local call = { kind = "call", text = name }
  repeat
    table.insert(call, parse_binary(parser, SUM, depth + 1))
  until not accept(parser, ",")
  if not accept(parser, ")") then expected(parser, "',' or ')'") end
  if #call ~= ARITY[name] then
    parser.at = start
    refuse(parser, ("%s takes %d argument%s, not %d"):format(
      name, ARITY[name], ARITY[name] == 1 and "" or "s", #call))
  end
  return call
end

---@param parser Parser
---@return Node
local function parse_operand(parser, depth)
  if depth > MAX_DEPTH then refuse(parser, ("nested more than %d deep"):format(MAX_DEPTH)) end
  if accept(parser, "-") then
    return { kind = "negation", text = "-", parse_operand(parser, depth + 1) }
  elseif accept(parser, "(") then
    local inner = parse_binary(parser, SUM, depth + 1)
    if not accept(parser, ")") then expected(parser, "')'") end
    return inner
  elseif peek(parser):find("[%d.]") then
    return parse_number(parser)
  end
  if not peek(parser):find("[%a_]") then expected(parser, "a number, a name or '('") end
  return parse_name(parser, depth)
end

---@param parser Parser
---@return Node
function parse_binary(parser, precedence, depth)
  if precedence == NEGATION then return parse_operand(parser, depth) end
  local left = parse_binary(parser, precedence + 1, depth)
  while PRECEDENCE[peek(parser)] == precedence do
    local operator = peek(parser)
    accept(parser, operator)
    left = { kind = "binary", text = operator, left, parse_binary(parser, precedence + 1, depth) }
  end
  return left
end

---Prints with just the parentheses that keep the tree: floating point is not associative.
---@param node Node
---@param as_code boolean
---@param needed integer the lowest precedence that can stand here bare
---@return string
local function print_node(node, as_code, needed)
  local text, precedence = node.text, ATOM
  if node.kind == "number" and as_code then
    text = ("real(%s%sf)"):format(text, text:find("[.e]") and "" or ".0")
  elseif node.kind == "call" then
    local arguments = {}
    for i, argument in ipairs(node) do arguments[i] = print_node(argument, as_code, SUM) end
    text = (as_code and (DEVICE_NAMES[text] or ("ts_" .. text)) or text) .. "(" .. table.concat(arguments, ", ") .. ")"
  elseif node.kind == "negation" then
    text, precedence = "-" .. print_node(node[1], as_code, ATOM), NEGATION -- never `--x`
  elseif node.kind == "binary" then
    precedence = PRECEDENCE[text]
    text = ("%s %s %s"):format(
      print_node(node[1], as_code, precedence), text, print_node(node[2], as_code, precedence + 1))
  end
  return precedence < needed and "(" .. text .. ")" or text
end

---@class Expression
---@field expr string normalised
---@field code string C++
---@field used table<string, boolean> its variables

---@param text string
---@param variables string[]
---@return Expression? compiled, string? mistake
function expression.compile(text, variables)
  if #text > MAX_LENGTH then return nil, ("longer than %d characters"):format(MAX_LENGTH) end
  local parser = { text = text, at = 1, variables = variables, used = {} }
  local parsed, tree = pcall(function()
    local whole = parse_binary(parser, SUM, 0)
    if peek(parser) ~= "" then expected(parser, "one of + - * /") end
    return whole
  end)
  if not parsed then return nil, tree["mistake"] or error(tree, 0) end
  return {
    expr = print_node(tree, false, SUM), code = print_node(tree, true, SUM), used = parser.used,
  }
end

return expression
