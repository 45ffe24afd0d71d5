-- A window that widens along the sequence, up to a limit.
return function(q, k)
  local window = math.min(128 + q // 8, 2048)
  return q - window < k and k <= q
end
