-- Gated linear attention: the gate is the logarithm of a decay for each step and key channel.
return {
  recurrence = {
    decay = function(at) return at.key_gate end,
    scale = function(at) return 1 / math.sqrt(at.dim) end,
  },
}
