-- A causal window of `keys` tokens that lie `dilation` apart.
local keys, dilation = param("keys", 512), param("dilation", 4)
return function(q, k) return k <= q and q - k < keys * dilation and (q - k) % dilation == 0 end
