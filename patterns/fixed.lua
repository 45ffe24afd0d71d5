-- Sparse Transformer, fixed: a token's own segment, and `summary` tokens of every segment before it.
-- Head 0 takes the last tokens of a segment, head 1 those before them, and so on, repeating after `groups` heads.
local stride, summary, groups = param("stride", 128), param("summary", 16), param("groups", 1)
assert(groups * summary <= stride, "groups * summary must be at most stride")

return function(q, k, head)
  local stop = stride - head % groups * summary
  return k <= q and (q // stride == k // stride or (k % stride >= stop - summary and k % stride < stop))
end
