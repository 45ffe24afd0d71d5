-- The pattern `inner` less the keys that are padding. The real tokens run from "first" up to "stop", which is a range
-- that the kernels walk. With `holes`, the flags "real" name them one by one instead.
local inner = require(param("inner", "causal"))
if type(inner) == "function" then inner = { mask = inner } end

local is_real
if param("holes", false) then
  local real = input.flags("real", { sample = function() return true end })
  is_real = function(k) return real[k] end
else
  local first = input.scalar("first", { sample = 0 })
  local stop = input.scalar("stop", { sample = 1 << 30 })
  is_real = function(k) return first.value <= k and k < stop.value end
end

return {
  mask = function(q, k, head, info) return is_real(k) and inner.mask(q, k, head, info) end,
  score = inner.score,
  sinks = inner.sinks,
}
