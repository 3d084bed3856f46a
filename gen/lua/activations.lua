-- The built-in activations. An entry here is all that one needs: the runtime's table, the kernels'
-- code, the reference and the docs follow from it. A new one goes last, since its place is its code.
local expression = require "expression"

---@class Activation
---@field name string
---@field expr string of `gate`. Unless it names `up` too, a gated product multiplies it by that
---@field limit? number by default; gate is first cut to at most the limit, and up to within plus and minus it
---@field code string C++
---@field takes_up boolean
---@field constant? string the kernels' name for it; a config's own has none

local activations = {}

---@type Activation[]
activations.list = {}
for i, row in ipairs {
  { name = "relu", expr = "relu(gate)" },
  { name = "gelu", expr = "gelu(gate)" },
  { name = "gelu_tanh", expr = "gelu_tanh(gate)" },
  { name = "silu", expr = "silu(gate)" },
  { name = "swiglu_clamp", expr = "gate * sigmoid(1.702 * gate) * (up + 1)", limit = 7 }, -- gpt-oss
  { name = "relu2", expr = "relu(gate) * relu(gate)" }, -- Nemotron
  { name = "silu_clamp", expr = "silu(gate)", limit = 10 }, -- DeepSeek V4
  { name = "situ", expr = "4 * tanh(gate / 4) * sigmoid(gate) * 25 * tanh(up / 25)" }, -- Kimi K3
} do
  local compiled = assert(expression.compile(row.expr, { "gate", "up" }))
  activations.list[i] = {
    name = row.name, expr = compiled.expr, limit = row.limit, code = compiled.code,
    takes_up = compiled.used.up == true, constant = "TS_STEP_" .. row.name:upper(),
  }
end

---@type string[]
activations.names = {}
---@type table<string, Activation>
local built_in = {}
for i, activation in ipairs(activations.list) do
  activations.names[i], built_in[activation.name] = activation.name, activation
end

---Whether it can also be a step of an epilogue.
---@param activation Activation
function activations.is_step(activation) return not activation.takes_up and not activation.limit end

---@param name string
---@param definitions? Definitions
---@return Activation?
function activations.named(name, definitions)
  local defined = definitions and definitions.activation[name]
  if not defined then return built_in[name] end
  return { name = name, expr = defined.expr, code = defined.code, takes_up = defined.expr:find "%f[%w]up%f[%W]" ~= nil }
end

---Experts cut gate and up before any built-in activation, so one kernel serves all with one expression.
---@param activation Activation
---@return Activation
function activations.first_alike(activation)
  for _, other in ipairs(activation.constant and activations.list or {}) do
    if other.expr == activation.expr then return other end
  end
  return activation
end

---Checks a config's key that names one, or one of `others`.
---@param others string[]
---@return fun(name: string, definitions: Definitions): string?, string?, string[]?
function activations.checker(others)
  return function(name, definitions)
    local known = { table.unpack(activations.names) }
    for _, other in ipairs(others) do table.insert(known, other) end
    for other in pairs(definitions.activation) do table.insert(known, other) end
    for _, other in ipairs(known) do
      if other == name then return nil end
    end
    table.sort(known)
    return "neither a built-in activation nor a name that activation{} defines", name, known
  end
end

return activations
