-- Llama 4: causal attention that restarts with each chunk.
local chunk = param("chunk", 8192)
return function(q, k) return k <= q and q // chunk == k // chunk end
