return function(q, k, head, info)
  return (q - k) % 4 == 0 and q // 16 >= k // 16 or k * 3 + 1 < q - 7 or q + head > info.k_len - 3 and k & 3 ~= 1
end
