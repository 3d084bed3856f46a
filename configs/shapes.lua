-- Tiles that serve several types alike, with a K that counts bytes of A.

local shapes = {}

--- The alternatives for a type of so many bits.
---@param bits integer
---@param list table[] entries whose first three items are M, N and K; `down` has N and K
---@return table
function shapes.of(bits, list)
  local entries = {}
  for index, shape in ipairs(list) do
    local entry = { tile = { shape[1], shape[2], shape[3] * 8 // bits } }
    for key, value in pairs(shape) do
      if type(key) == "string" and key ~= "down" then entry[key] = value end
    end
    entry.down_tile = shape.down and { shape.down[1], shape.down[2] * 8 // bits }
    entries[index] = entry
  end
  return each(entries)
end

return shapes
