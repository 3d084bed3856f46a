-- Holds the generator's atoms against AMD's tables in the folder `...`, and returns how many
-- tables it read. The generator swaps A and B, so the tables' D is the transposed result.

local folder = ...
package.path = "gen/lua/?.lua;" .. package.path
local atoms, layout, types = require "hardware.atoms", require "layout", require "hardware.types"

local suffixes = {
  cdna2 = { bf16 = "bf16_1k", f16 = "f16", i8 = "i8" },
  cdna3 = { bf16 = "_bf16", f16 = "_f16", f32 = "_f32", i8 = "_i8", e4m3fnuz = "_fp8_fp8" },
  rdna3 = { f16 = "_f16" },
  rdna4 = { f16 = "_f16" },
}

local function read_table(name)
  local places = { A = {}, B = {}, D = {} }
  for line in io.lines(folder .. "/" .. name) do
    local matrix, row, column, lane, register, bit = line:match "^([ABD]),(%d+),(%d+),(%d+),(%d+),(%d+)"
    if matrix then
      local place = { row = row, column = column, lane = lane, register = register, bit = bit, line = line }
      for key, text in pairs(place) do
        place[key] = math.tointeger(tonumber(text)) or text
      end
      table.insert(places[matrix], place)
    end
  end
  return places
end

-- An atom may renumber the instruction's rows, columns and K, provided that every place agrees.
local function renumbering(name)
  local ours, theirs = {}, {}
  return function(place, their, our)
    ours[their], theirs[our] = ours[their] or our, theirs[our] or their
    assert(ours[their] == our and theirs[our] == their, name .. " disagrees at " .. place.line)
  end
end

local function check(atom, name)
  local places, bits = read_table(name), 8 * types.named[atom.input].bytes
  local same_row, same_column, same_k = renumbering(name), renumbering(name), renumbering(name)
  local run = 128 // bits * atom.chunks // atom.parts
  local function k_at(lanes, place)
    return layout.at(lanes, place.lane, "chunk") * run + (32 * place.register + place.bit) // bits
  end
  local function result_at(place, axis)
    return layout.at(atom.result_lane, place.lane, axis) + layout.at(atom.result_register, place.register, axis)
  end
  for _, place in ipairs(places.A) do
    same_column(place, place.row, layout.at(atom.b, place.lane, "row"))
    same_k(place, place.column, k_at(atom.b, place))
  end
  for _, place in ipairs(places.B) do
    same_row(place, place.column, layout.at(atom.a, place.lane, "row"))
    same_k(place, place.row, k_at(atom.a, place))
  end
  for _, place in ipairs(places.D) do
    same_row(place, place.column, result_at(place, "row"))
    same_column(place, place.row, result_at(place, "column"))
  end
  local held = layout.size(atom.a) * run
  assert(#places.A == held and #places.B == held and #places.D == atom.m * atom.n, name .. " has another shape")
end

local tables = 0
for family, suffix_of in pairs(suffixes) do
  for _, atom in ipairs(atoms[family]) do
    if suffix_of[atom.input] then
      check(atom, ("%s_%s%s.csv"):format(family, atom.instruction, suffix_of[atom.input]))
      tables = tables + 1
    end
  end
end
return tables
