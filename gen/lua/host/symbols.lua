-- The names that the runtime gives the linker, read from its headers, for a set with a prefix.
local symbols = {}

---@param set { declaring: string[], texts: table<string, string> }
---@return string[] all sorted
---@return string[] public those marked TS_API
function symbols.declared_in(set)
  local is_public = {}
  for _, path in ipairs(set.declaring) do
    local text = "\n" .. set.texts[path]:gsub("//[^\n]*", "")
    -- A declaration starts in the first column, and runs to a semicolon unless it has a body.
    for start in text:gmatch("\n()%a") do
      local declaration = text:match("^[^;{]*;", math.tointeger(start)) or ""
      if not declaration:find("^typedef") and not declaration:find("^static") then
        local called = declaration:match("%f[%w_](ts_[%w_]+)%(")
        if called then
          is_public[called] = is_public[called] or declaration:find("^TS_API") ~= nil
        elseif declaration:find("^extern") or declaration:find("^ts_[%w_]+_fn ") then
          for name in declaration:gmatch("[ *](ts_[%w_]+)[,;[]") do is_public[name] = false end
        end
      end
    end
  end
  local all, public = {}, {}
  for name in pairs(is_public) do table.insert(all, name) end
  table.sort(all)
  for _, name in ipairs(all) do
    if is_public[name] then table.insert(public, name) end
  end
  return all, public
end

return symbols
