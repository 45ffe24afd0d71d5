local windows, global = { 4, 9, 30 }, input.flags('global')
return {
  mask = function(q, k, head, info)
    local count = 0
    for i = 1, 3 do
      if k <= q and q - k < windows[(head + i) % 3 + 1] then count = count + 1 end
    end
    return global[k] and 1 or count
  end,
  score = function(s, q, k, head, info) return s * 2 - math.abs(q - k) / 8 end,
}
