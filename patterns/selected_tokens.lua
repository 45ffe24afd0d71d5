-- DeepSeek's sparse attention: each query sees the tokens that the list "tokens" names for all heads, causally.
local tokens = input.tokens("tokens", { entries = param("entries", 2048) })
return function(q, k) return k <= q and tokens:has(q, k) end
