-- Each token sees its own block of `stride` tokens, and the first token of every block.
local stride = param("stride", 128)
return function(q, k) return q // stride == k // stride or k % stride == 0 end
