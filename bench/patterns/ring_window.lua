-- A window on a circle, as on a plasmid or around the globe.
return function(q, k, head, info)
  local apart = math.abs(q - k)
  return math.min(apart, info.k_len - apart) <= 384
end
