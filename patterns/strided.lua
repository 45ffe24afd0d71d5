-- Sparse Transformer, strided: a sliding window, and every stride-th token before it.
-- The window is as wide as the stride unless it is set. With window=0, only the strided keys remain.
local stride = param("stride", 128)
local window = param("window") or stride
return function(q, k) return k <= q and (q - k < window or (q - k) % stride == 0) end
