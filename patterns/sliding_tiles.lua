-- Sliding-tile attention: video in tiles of `tile` tokens, followed by as much text as the scalar "text" says.
-- `tiles` is the grid of tiles. `window` counts tiles: one number for each axis, or that for each head in turn.
local tiles, tile, window = param("tiles", { 5, 6, 10 }), param("tile", 384), param("window", { 3, 3, 3 })
local text = input.scalar("text", { sample = 256 })
assert(#window % #tiles == 0, "window needs one number for each axis of tiles")

local video = tile
for _, extent in ipairs(tiles) do video = video * extent end

return function(q, k, head)
  if k >= video then return k < video + text.value end
  if q >= video then return true end
  local x, y = q // tile, k // tile
  for axis = #tiles, 1, -1 do
    local extent, radius = tiles[axis], window[head % (#window // #tiles) * #tiles + axis] // 2
    local centre = math.min(math.max(x % extent, radius), extent - 1 - radius)
    if math.abs(y % extent - centre) > radius then return false end
    x, y = x // extent, y // extent
  end
  return true
end
