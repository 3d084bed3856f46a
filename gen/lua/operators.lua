-- The operators that a config can name.
local describe = require "schema.describe"

---@class Key
---@field name string
---@field type "string"|"integer"|"boolean"|"integers"|"strings" the last is one string or a list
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
for i, description in ipairs(describe.all()) do operators[i] = description.config() end
return operators
