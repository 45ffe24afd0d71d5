-- A pixel sees its own row and its own column.
local width = 128
return function(q, k)
  local same_row = math.floor(q / width) == math.floor(k / width)
  local same_column = q % width == k % width
  return same_row or same_column
end
