-- Mamba-1's selective scan: a decay for each step and cell of the state.
-- q is C, k is B, v is x, the gate is the raw dt, and with gated=true the out_gate is z.
local gated = param("gated", true)
local a_log, dt_bias, d = input.floats("A_log"), input.floats("dt_bias"), input.floats("D")

local function delta(at)
  local dt = at.value_gate + dt_bias[at.value]
  return dt > 20 and dt or math.log(1 + math.exp(dt))
end

return {
  recurrence = {
    decay = function(at) return -math.exp(a_log[at.cell]) * delta(at) end,
    write = delta,
    output = function(y, at)
      y = y + d[at.value] * at.v
      return gated and y * at.out_gate / (1 + math.exp(-at.out_gate)) or y
    end,
  },
}
