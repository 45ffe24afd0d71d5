-- Mamba-2: a decay for each step and head. q is C, k is B, v is x, and the gate is the raw dt.
local a_log, dt_bias, d = input.floats("A_log"), input.floats("dt_bias"), input.floats("D")

local function delta(at)
  local dt = at.gate + dt_bias[at.head]
  return dt > 20 and dt or math.log(1 + math.exp(dt))
end

return {
  recurrence = {
    decay = function(at) return -math.exp(a_log[at.head]) * delta(at) end,
    write = delta,
    output = function(y, at) return y + d[at.head] * at.v end,
  },
}
