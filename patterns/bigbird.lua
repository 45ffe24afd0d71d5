-- BigBird by blocks: neighbouring blocks, global first and last blocks, and a few random blocks for each row.
-- The random blocks are drawn from `seed`. With `given`, they are read from the list "random".
local block, radius = param("block", 64), param("radius", 1)
local first, last = param("first", 1), param("last", 1)
local draws, seed = param("random", 3), param("seed", 0)
local given = param("given", false)
  and input.blocks("random", { query_block = block, key_block = block, entries = draws, causal = false })

return function(q, k, head, info)
  local row, column, blocks = q // block, k // block, (info.k_len + block - 1) // block
  if math.abs(row - column) <= radius then return true end
  if row < first or column < first then return true end
  if last > 0 and (row >= blocks - last or column >= blocks - last) then return true end
  if given then return given:has(q, k) end
  for i = 0, draws - 1 do
    if column == random.draw(blocks, seed, row, i) then return true end
  end
  return false
end
