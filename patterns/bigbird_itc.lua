-- BigBird as Hugging Face computes it: a random block that is also a fixed one counts again.
-- In evaluation mode, every random block is block 0. With `given`, the list "random" holds each head's blocks.
local block, draws = param("block", 64), param("random", 3)
local given = param("given", false)
  and input.blocks("random", { query_block = block, key_block = block, entries = draws, per = "head", causal = false })

return function(q, k, head, info)
  local row, column, last = q // block, k // block, (info.k_len - 1) // block
  if row == 0 or row == last then return 1 end
  local count = (math.abs(row - column) <= 1 or column == 0 or column == last) and 1 or 0
  if given then return count + (given:has(q, k) and 1 or 0) end
  return count + (column == 0 and draws or 0)
end
