-- The parts that families build their layers from, by name. Each is a function of the layer's
-- config and of `add`, which models.layers defines.
local parts = {}

---@alias Part fun(c: Config, add: Builder)

for _, module in ipairs { "models.parts.attention", "models.parts.mlp", "models.parts.recurrent" } do
  for name, part in pairs(require(module)) do parts[name] = part end
end

---@type table<string, Part>
return parts
