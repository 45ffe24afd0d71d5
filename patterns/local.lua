-- Each token sees window // 2 tokens on either side, as in ModernBERT.
local window = param("window", 512)
return function(q, k) return math.abs(q - k) <= window // 2 end
