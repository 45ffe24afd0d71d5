-- BigBird by tokens: window // 2 keys on either side, global first tokens, and distinct random keys for each query.
-- The random keys are drawn from `seed`. With `given`, they are read from the list "random".
local radius, globals = param("window", 64) // 2, param("globals", 64)
local draws, seed = param("random", 64), param("seed", 0)
local given = param("given", false) and input.tokens("random", { entries = draws, causal = false })

return function(q, k, head, info)
  if math.abs(q - k) <= radius or q < globals or k < globals then return true end
  if given then return given:has(q, k) end
  for i = 0, draws - 1 do
    if k == random.distinct(i, info.k_len, seed, q) then return true end
  end
  return false
end
