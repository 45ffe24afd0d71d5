-- Every fourth head retrieves from far away. The others keep sinks and a window of their own size.
local windows = { 8192, 256, 512, 1024 }
return function(q, k, head)
  if k > q then return false end
  return k < 16 or q - k < windows[head % 4 + 1]
end
