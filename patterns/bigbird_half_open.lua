-- BigBird by tokens, with a window that has one key fewer on the right, and random keys that may repeat.
local radius, globals = param("window", 64) // 2, param("globals", 64)
local draws, seed = param("random", 64), param("seed", 0)

return function(q, k, head, info)
  if (k - q >= -radius and k - q < radius) or q < globals or k < globals then return true end
  for i = 0, draws - 1 do
    if k == random.draw(info.k_len, seed, q, i) then return true end
  end
  return false
end
