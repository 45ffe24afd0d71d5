-- gpt-oss: a sliding window, or none for the full layers, and a learned sink logit for each head.
local window = param("window", 128)
return {
  mask = function(q, k) return k <= q and (window == nil or q - k < window) end,
  sinks = input.floats("sinks"),
}
