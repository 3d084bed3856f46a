-- Lays a block's LDS out, one region after another.

local lds_map = {}

--- Empties the plan's map. The result adds a region and gives its offset; an empty one is not listed.
---@param plan {lds_map: table[], lds_bytes: integer}
---@return fun(name: string, bytes: integer): integer reserve
function lds_map.begin(plan)
  plan.lds_map, plan.lds_bytes = {}, 0
  return function(name, bytes)
    local offset = plan.lds_bytes
    plan.lds_map[#plan.lds_map + 1] = bytes > 0 and { name = name, offset = offset, bytes = bytes } or nil
    plan.lds_bytes = offset + bytes
    return offset
  end
end

return lds_map
