-- LongNet: ever longer segments, ever more thinly sampled. A key that two branches see counts twice.
local segments = param("segments", { 2048, 4096, 8192, 16384, 32768 })
local dilations = param("dilations", { 1, 2, 4, 8, 16 })
local causal = param("causal", true)
assert(#segments == #dilations, "give one dilation for each segment length")
for i, segment in ipairs(segments) do
  assert(segment % dilations[i] == 0, "each dilation must divide its segment length")
end

return function(q, k, head, info)
  if causal and k > q then return 0 end
  local count = 0
  for i, segment in ipairs(segments) do
    local step = dilations[i]
    local offset = head // ((info.heads + step - 1) // step)
    if q // segment == k // segment and q % step == offset and k % step == offset then count = count + 1 end
  end
  return count
end
