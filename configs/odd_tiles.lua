-- Hopper's 16-bit tiles for odd token counts: they follow M in steps of 8 rows, or split K in one launch.

---@param rows integer
---@param columns integer
---@return table
local function following(rows, columns)
  return { tile = { rows, columns, 64 }, swap_ab = true, heights = { rows - 24, 8 } }
end

return each {
  { tile = { 64, each { 80, 96 }, 64 } },
  {
    group_rows = 16,
    each {
      following(32, 64), following(64, 64), following(96, 64), following(128, 64),
      following(32, 128), following(64, 128), following(96, 128), following(160, 128), following(192, 128),
      following(64, 192), following(96, 192), following(128, 192), following(160, 192), following(192, 192),
      following(96, 256), following(160, 256),
    },
  },
  {
    stream_k = true, group_rows = 16,
    each { { tile = { 128, 256, 64 } }, following(128, 128), following(224, 128), following(160, 256) },
  },
  {
    cluster_k = true,
    each { following(32, 64), following(64, 64), following(64, 128), following(96, 128), following(128, 128) },
  },
}
