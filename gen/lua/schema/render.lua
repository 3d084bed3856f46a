-- The files that are rendered from the operators' descriptions, as lists of { path, text }.
local data = require "schema.data"
local describe = require "schema.describe"
local native = require "host.native"
local template = require "host.template"

local render = {}

local function add(files, path, name, globals)
  table.insert(files, { path = path, text = template.render("bindings/" .. name .. ".in", globals) })
end

---@param op Description
local function add_header(files, op) add(files, "tilesmith_" .. op.name .. ".h", "public.h", { op = op }) end

---@param op Description
local function add_operator(files, op)
  add_header(files, op)
  for _, part in ipairs { "kernel.h", "schema.h", "schema.c" } do
    add(files, op.name .. "_" .. part, part, { op = op, described = describe.all() })
  end
end

---@param declared Description[] those that a program may call
---@param linked table<string, boolean> those of them that the library serves
local function add_lists(files, declared, linked)
  for _, name in ipairs { "tilesmith_operators.h", "tilesmith_types.h", "operators.h", "operators.c", "tables.c" } do
    add(files, name, name, { declared = declared, linked = linked })
  end
end

---For the program itself, which has every operator.
function render.program()
  local files, linked = {}, {}
  for _, op in ipairs(describe.all()) do
    add_operator(files, op)
    linked[op.name] = true
  end
  add_lists(files, describe.all(), linked)
  return files
end

---@param op Description
local function is_built_in(op) return native.asset("rendered/tilesmith_" .. op.name .. ".h") ~= nil end

---The users' operators, as data.
function render.own()
  local list = {}
  for _, op in ipairs(describe.all()) do
    if not is_built_in(op) and not op.reference then
      error(op.name .. " has launches of its own, so the program must be built with it", 0)
    end
    if not is_built_in(op) then table.insert(list, data.of(op)) end
  end
  return list
end

---For a set. It declares the built-in operators that it lacks too, so that any program links.
---@param used table<string, boolean> the operators that have instances
---@return { files: table[], linked: string[], own: table[] }
function render.set(used)
  local all, declared, linked = describe.all(), {}, {}
  local result = { files = {}, linked = {}, own = {} }
  for name in pairs(used) do
    linked[name] = true
    for _, other in ipairs(all[name].uses) do linked[other] = true end
  end
  for _, op in ipairs(all) do
    if linked[op.name] then
      add_operator(result.files, op)
      table.insert(result.linked, op.name)
      if not is_built_in(op) then table.insert(result.own, data.of(op)) end
    elseif is_built_in(op) then
      add_header(result.files, op)
    end
    if linked[op.name] or is_built_in(op) then table.insert(declared, op) end
  end
  for _, file in ipairs(result.files) do
    if (native.asset("rendered/" .. file.path) or file.text) ~= file.text then
      error(file.path .. " differs from the one that this program was built with; build it with your "
        .. "description, or give your operator another name", 0)
    end
  end
  add_lists(result.files, declared, linked)
  return result
end

---What the checkout keeps, since it must be there without a build: the types and each operator as
---data for the Python module, and the table of an operator's keys for its page in the docs.
---@return { name: string, data: table, keys: string? }[]
function render.checkout()
  local list = { { name = "types", data = { types = data.types() } } }
  for _, op in ipairs(describe.all()) do
    local keys = template.render("bindings/keys.md.in", { op = op })
    table.insert(list, { name = "operators/" .. op.name, data = data.of(op), keys = keys })
  end
  return list
end

return render
