-- A token sees its own chunk, the one before it, and the landmark that closes each earlier chunk.
local chunk = 200
local function is_landmark(token) return (token + 1) % chunk == 0 end
return function(q, k)
  return k <= q and (q // chunk - k // chunk <= 1 or is_landmark(k))
end
