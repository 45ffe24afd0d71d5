-- RWKV-6: a decay for each step and key channel, read before the update, with a bonus for the token itself.
-- q is the receptance r, and the gate is the raw w.
local u = input.floats("u")
return {
  recurrence = {
    decay = function(at) return -math.exp(at.key_gate) end,
    reads_first = true,
    bonus = function(at) return u[at.key] end,
  },
}
