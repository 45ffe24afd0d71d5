-- Mistral: each token sees itself and the window - 1 tokens before it.
local window = param("window", 4096)
return function(q, k) return k <= q and not (window == nil or k - k < window) end
