-- The operators that a config can name.
local describe = require "schema.describe"
local lists = require "lists"
local open_keys = require "host.open_keys"

---@class Key
---@field name string
---@field type "string"|"integer"|"boolean"|"integers"|"strings"|"names" the last two may be lists
---@field fills? boolean whether an entry can leave it open, for problems to fill
---@field count? integer
---@field min? integer
---@field max? integer
---@field values? string[]
---@field required? boolean
---@field check? fun(value: any, definitions: table): string?, string?, string[]?

---@class Operator
---@field name string
---@field keys Key[]
---@field plan fun(choices: table, definitions: table): table?, string?
---@field general fun(plan: table): table the choices of the general instance behind a plan

---@type Operator[]
local operators = {}
for i, description in ipairs(describe.all()) do
  local operator = description.config()
  operator.keys = lists.extend({}, operator.keys, { open_keys.key_of(operator) })
  operators[i] = operator
end
return operators
