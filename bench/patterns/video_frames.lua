-- Streaming video: a patch sees its frame, the frame before, the first frame, and its own place in all earlier frames.
local patches = 576
return function(q, k)
  local frame, other = q // patches, k // patches
  if other > frame then return false end
  return other >= frame - 1 or other == 0 or (q - k) % patches == 0
end
