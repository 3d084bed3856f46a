-- What the reader of a model has to say beside its calls: notes, parts that are not served, and
-- mistakes. One sandbox reads one model, so this is the module's own state.
local report = {}

---@class Place
---@field file string? beside the config; nil is the config itself
---@field line integer?

---@class Remark: Place
---@field kind "note"|"unserved"
---@field text string

---@class Gap a part that is not served
---@field what string
---@field place Place
---@field advice string?
---@field layers table<integer, true>
---@field roles string[]

---@type Remark[], table<string, true>
local remarks, said = {}, {}
---@type Gap[], table<string, Gap>
local gaps, gap_named = {}, {}

---@param text string
---@return string
local function printable(text)
  return (text:gsub("[^ -~]", "?"))
end

---@param kind "note"|"unserved"
---@param place Place
---@param text string
function report.say(kind, place, text)
  if said[text] then return end
  said[text] = true
  remarks[#remarks + 1] = { kind = kind, file = place.file, line = place.line, text = printable(text) }
end

---@param format string
function report.note(format, ...)
  report.say("note", {}, format:format(...))
end

---Counts the layer among those that have something which no operator runs.
---@param gap { what: string, place: Place, advice: string?, role: string? }
---@param layer integer|false false outside the layers
function report.unserved(gap, layer)
  local known = gap_named[gap.what]
  if not known then
    known = { what = gap.what, place = gap.place, advice = gap.advice, layers = {}, roles = {} }
    gap_named[gap.what], gaps[#gaps + 1] = known, known
  end
  if layer then known.layers[layer] = true end
  for _, role in ipairs(known.roles) do
    if role == gap.role then return end
  end
  known.roles[#known.roles + 1] = gap.role
end

---Ends the reading, with exit status 2.
---@param place Place
---@param format string
---@return any never
function report.mistake(place, format, ...)
  error({ mistake = { file = place.file, line = place.line, text = printable(format:format(...)) } })
end

---@param layer_count integer
---@return Remark[]
function report.remarks(layer_count)
  for _, gap in ipairs(gaps) do
    local count = 0
    for _ in pairs(gap.layers) do count = count + 1 end
    report.say("unserved", gap.place, gap.what
      .. (count > 0 and (", in %d of %d layers"):format(count, layer_count) or "")
      .. (#gap.roles > 0 and " (" .. table.concat(gap.roles, ", ") .. ")" or "")
      .. (gap.advice and "; " .. gap.advice or ""))
  end
  return remarks
end

return report
