-- Swin: windows of 16 x 16 on an image that is 128 wide, shifted by half a window.
local width, size = 128, 16
local function window(token)
  local y, x = token // width, token % width
  return (y + size // 2) // size, (x + size // 2) // size
end
return function(q, k)
  local qy, qx = window(q)
  local ky, kx = window(k)
  return qy == ky and qx == kx
end
