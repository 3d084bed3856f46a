-- Lays a block's LDS out, one region after another.

local rejection = require "rejection"

local lds_map = {}

--- Empties the map. The result adds a region and gives its offset; an empty one is not listed.
---@param lds Lds
---@return fun(name: string, bytes: integer): integer reserve
function lds_map.begin(lds)
  lds.map, lds.bytes = {}, 0
  return function(name, bytes)
    local offset = lds.bytes
    lds.map[#lds.map + 1] = bytes > 0 and { name = name, offset = offset, bytes = bytes } or nil
    lds.bytes = offset + bytes
    return offset
  end
end

---@param plan GemmPlan|AttentionPlan
function lds_map.check(plan)
  local needs, has = plan.lds.bytes, plan.target.lds
  rejection.unless(needs <= has, "needs %d bytes of LDS, and %s has %d", needs, plan.arch, has)
end

return lds_map
