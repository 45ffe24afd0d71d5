-- Linformer: keys and values are mixed along the sequence into a few, which every query sees. It is not causal.
-- The inputs "E" and "F" hold the weights, keys x tokens. With shared=true, "E" serves both.
local e = input.floats("E")
return {
  compress = { keys = param("keys", 256), key_mix = e, value_mix = param("shared", false) and e or input.floats("F") },
}
