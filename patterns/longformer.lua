-- Longformer: window // 2 keys on either side, and global tokens that see and are seen by all.
-- The flags "global" choose them on each call, unless `globals` makes them that many first tokens.
-- `dilation` has one number, or one for each head. With `padded`, the flags "padding" hide tokens.
local radius, dilations, globals = param("window", 512) // 2, param("dilation", { 1 }), param("globals")
local chosen = not globals and input.flags("global")
local padding = param("padded", false) and input.flags("padding")

local function is_global(token)
  if globals then return token < globals end
  return chosen[token]
end

return function(q, k, head)
  if padding and (padding[q] or padding[k]) then return false end
  local step = dilations[head % #dilations + 1]
  return (math.abs(q - k) <= radius * step and (q - k) % step == 0) or is_global(q) or is_global(k)
end
