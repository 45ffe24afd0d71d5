-- Gemma 2: causal attention with a soft cap on the scores, and a sliding window if one is set.
local cap, window = param("cap", 50.0), param("window")
return {
  mask = function(q, k) return k <= q and (window == nil or q - k < window) end,
  score = function(s) return cap * math.tanh(s / cap) end,
}
