-- A short window, then single tokens at distances that double.
return function(q, k)
  local distance = q - k
  if distance < 0 then return false end
  if distance < 128 then return true end
  for power = 7, 14 do
    if distance == 2 ^ power then return true end
  end
  return false
end
