-- FlashAttention's window_size: `left` tokens before the query, the query, and `right` tokens after it.
-- A negative bound is an ordinary bound. For no bound, set it to none.
local left, right = param("left", 256), param("right", 256)
return function(q, k) return (left == nil or q - k <= left) and (right == nil or k - q <= right) end
