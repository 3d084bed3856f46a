-- Loads a config's files and gives them their globals. gen/config/sandbox.c enforces the limits.
local declare = require "host.declare"
local library = require "host.library"
local native = require "host.native"
local places = require "host.places"
local words = require "host.words"

local sandbox = {}

local CONFIG_FORMAT, MAX_INCLUDE_DEPTH = 1, 16
local WITHHELD = {
  io = true, os = true, debug = true, package = true, coroutine = true, collectgarbage = true,
  load = true, require = "include", dofile = "include", loadfile = "include",
}

---@type string[] the files being run, outermost first
local files = {}
---@type string[], table<string, boolean> every file that has been read
local read_files, was_read = {}, {}
local root_file = ""

local function here()
  return places.running() or root_file
end

local function stop(message)
  native.stop(here() .. ": " .. message)
end

---A path as messages and JSON can hold it.
local function printable(path)
  return (path:gsub(utf8.len(path) and "%c" or "[^ -~]", "?"))
end

local function syntax_error(message, file)
  local line, cause = message:match("^config:(%d+): (.*)")
  if message:find("near '<\\[12]%d%d>'") then
    cause = "a character that is not ASCII, such as a curly quote or a no-break space, stands "
      .. "outside a string or comment"
  end
  native.stop(line and ("%s:%s: %s"):format(file, line, cause) or file .. ": " .. message)
end

---@return string
local function read_source(path)
  local file = printable(path)
  local source, cause = native.read(path, #files > 0)
  if not source then
    local message = ("cannot read %s: %s"):format(file, cause)
    native.stop(#files > 0 and here() .. ": " .. message or message)
  end
  return ((source or ""):gsub("^\u{FEFF}", ""):gsub("\r\n?", "\n"))
end

local function run_file(path, globals)
  local file, source = printable(path), read_source(path)
  if not was_read[file] then table.insert(read_files, file) end
  was_read[file] = true
  if source:find("^\27") then native.stop(file .. ": a config must be Lua source, not bytecode") end
  -- The text as written goes first, so that a syntax error speaks of the user's own tokens.
  local chunk, message = load(source, "=config", "t", globals)
  if not chunk then return syntax_error(message, file) end
  local instrumented, place = places.instrument(source, file)
  chunk, message = load(instrumented, "=" .. file, "t", globals)
  if not chunk then return syntax_error(message, file) end
  local _ <close> = setmetatable({}, { __close = function() table.remove(files) end })
  files[#files + 1] = path
  return chunk(place)
end

local function included_path(name)
  if type(name) == "string" and name:find("^[%w_-]+$") then
    local path, cause = native.stock(name)
    return path or stop(cause .. "; a file of your own needs its ending, .lua")
  elseif type(name) ~= "string" or not name:find("^[^%c]+%.lua$") then
    stop("`include` takes the name of a .lua file or of a stock config, not " .. words.show(name))
  end
  return name:find("^/") and name or (files[#files]:match("^.*/") or "") .. name
end

local function include(globals, name)
  local path = included_path(name)
  for _, running in ipairs(files) do
    if running == path then stop(printable(path) .. " includes itself") end
  end
  if #files >= MAX_INCLUDE_DEPTH then
    stop(("includes are nested more than %d deep"):format(MAX_INCLUDE_DEPTH))
  end
  return run_file(path, globals)
end

local function config_format(version)
  if math.type(version) ~= "integer" or version < 1 then
    stop("`config_format` takes a version, as in config_format(1)")
  elseif version > CONFIG_FORMAT then
    stop(("the config has format %d, and this Tilesmith reads up to %d; upgrade Tilesmith"):format(
      version, CONFIG_FORMAT))
  end
end

-- As nil, a misspelled or unquoted word would silently leave its key at the default.
local function unknown_global(globals, name)
  if type(name) ~= "string" then return nil end
  if WITHHELD[name] then
    error(("'%s' is not available in a config%s"):format(
      name, WITHHELD[name] == "include" and '; use include "file.lua"' or ""), 0)
  end
  error(("unknown name %s; did you mean '%s', or the string %s?"):format(
    words.quote(name), native.nearest(name, words.keys(globals)), words.show(name)), 0)
end

---Ends the sandbox with a Lua error. Lua's own prefix shortens long paths, and may name one of our files.
---@param problem any
---@param where string? in place of the running line
function sandbox.stop_at_error(problem, where)
  local message = type(problem) ~= "string" and "error: " .. words.show(problem)
    or problem:gsub("^[^\n]-:%d+: ", "", 1):gsub("[\0-\8\11-\31]", "?")
  return native.stop((where and printable(where) or here()) .. ": " .. message)
end

---The globals of a user's file: the library, `include`, `config_format` and these.
---@param own table<string, any>
---@return table<string, any>
function sandbox.globals(own)
  local globals = library.globals()
  for name, value in pairs(own) do globals[name] = value end
  function globals.include(name) return include(globals, name) end
  globals.config_format = config_format
  return setmetatable(globals, { __index = unknown_global, __metatable = false })
end

sandbox.run_file, sandbox.read_files = run_file, read_files

---Runs a file that comes with Tilesmith. Noting where its tables stand would cost more than it does.
---@param path string
---@param source string? in place of the file's
---@param globals table<string, any>
function sandbox.run_stock_file(path, source, globals)
  local chunk, message = load(source or read_source(path), "=" .. printable(path), "t", globals)
  if not chunk then return native.stop(printable(message or "")) end
  files[#files + 1] = path
  chunk()
  files[#files] = nil
end

---@param path string
---@param operators string[]
---@return { entries: Entry[], definitions: Declared[], files: string[] }
function sandbox.run(path, operators)
  local entries, definitions, globals = {}, {}, {}
  root_file = printable(path)
  for _, operator in ipairs(operators) do
    globals[operator] = function(...)
      table.insert(entries, declare.entry(operator, here(), ...))
    end
  end
  for _, kind in ipairs { "epilogue", "elementwise", "activation" } do
    globals[kind] = function(...)
      table.insert(definitions, declare.definition(kind, here(), ...))
    end
  end
  function globals.each(...) return declare.each(here(), ...) end
  -- The handler never returns, but Lua does not call it when it cannot run.
  if not xpcall(run_file, sandbox.stop_at_error, path, sandbox.globals(globals)) then
    stop("the config overflows Lua's stack")
  end
  if #entries == 0 then stop("the config has no entry, such as " .. operators[1] .. " {...}") end
  return { entries = entries, definitions = definitions, files = read_files }
end

return sandbox
