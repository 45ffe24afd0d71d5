-- StreamingLLM: a sliding window, and the first few tokens as attention sinks.
local sinks, window = param("sinks", 4), param("window", 1020)
return function(q, k) return k <= q and (q - k < window or k < sinks) end
