-- What the C host asks of the operators and targets, as plain data.
local definitions = require "host.definitions"
local lists = require "lists"
local open_keys = require "host.open_keys"
local operators = require "operators"
local targets = require "hardware.targets"
local template = require "host.template"

local planner = {}

local operator_named = {}
for _, operator in ipairs(operators) do operator_named[operator.name] = operator end

local defined = definitions.by_name {}

---@return { operators: string[], targets: table[], own: table[] }
function planner.describe()
  local description = { operators = {}, targets = {}, own = require("schema.render").own() }
  for i, operator in ipairs(operators) do description.operators[i] = operator.name end
  for i, target in ipairs(targets.list) do
    local row = lists.copy(target.row)
    row.arch, row.driver, row.object = target.arch, target.driver, target.object
    description.targets[i] = row
  end
  return description
end

---@param list Definition[]
function planner.define(list)
  defined = definitions.by_name(list)
end

---A plan's fields in the registry, shaped as in the manifest.
local function registry_entry(name, plan)
  local entry = lists.copy(plan.instance)
  entry.name, entry.arch, entry.op, entry.row = plan.name, plan.arch, name, plan.row
  return entry
end

---@param name string the operator's
---@param choices table
---@param render boolean whether to add `source` and `facts`
---@return { rejected: string?, entry: table?, general: table?, source: string?, facts: table? }
function planner.plan(name, choices, render)
  local operator = operator_named[name]
  local plan, reason = operator.plan(choices, defined)
  if not plan then return { rejected = reason or "the operator gave no reason" } end
  local answer = { entry = registry_entry(name, plan), general = operator.general(plan) }
  if render then
    answer.source, answer.facts = template.render(plan.template, { plan = plan }), plan.facts
  end
  return answer
end

---@param name string the operator's
---@param choices table without `open`
---@param open boolean|string|string[]
---@param needs table[]
---@return table[]
function planner.fill(name, choices, open, needs)
  return open_keys.fill(operator_named[name], choices, open, needs)
end

return planner
