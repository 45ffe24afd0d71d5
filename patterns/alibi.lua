-- ALiBi: scores fall with distance, at a slope of each head's own.
local causal, max_bias = param("causal", true), param("max_bias", 8.0)

local function largest_power_of_two(limit)
  for i = 0, 4 do limit = limit | limit >> (1 << i) end
  return limit - (limit >> 1)
end

-- Heads past the largest power of two take the slopes halfway between the others'.
local function slope(head, heads)
  local power = largest_power_of_two(heads)
  local half_steps = head < power and 2 * (head + 1) or 2 * (head - power) + 1
  return 2 ^ (-max_bias * half_steps / (2 * power))
end

return {
  mask = function(q, k) return not causal or k <= q end,
  score = function(s, q, k, head, info) return s - slope(head, info.heads) * math.abs(q - k) end,
}
