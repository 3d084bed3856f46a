-- An instance with `columns` keeps rows of up to that length in registers, and reads them once.
-- Any other reads a row again for each of its sums.
local row_plan = require "schema.row_plan"

---@param plan table
---@return string? why it is rejected
return function(plan)
  return row_plan(plan, plan.choices.columns, plan.tensors.x.type.bytes)
end
