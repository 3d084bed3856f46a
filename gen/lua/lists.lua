local lists = {}

---@generic T
---@param list T[]
---@param wanted T
---@return boolean
function lists.contains(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then
      return true
    end
  end
  return false
end

--- Appends each list of `...` to `list`.
---@generic T
---@param list T[]
---@param ... T[]
---@return T[]
function lists.extend(list, ...)
  for _, more in ipairs { ... } do
    table.move(more, 1, #more, #list + 1, list)
  end
  return list
end

---@param map table
---@return table
function lists.copy(map)
  local result = {}
  for key, value in pairs(map) do result[key] = value end
  return result
end

return lists
