-- Block diffusion in training: a noised copy of the sequence, then the clean one. A noised block sees itself and the
-- clean blocks before it. The clean copy is causal by blocks.
local block = 16
return function(q, k, head, info)
  local half = info.k_len // 2
  local q_clean, k_clean = q >= half, k >= half
  local q_block, k_block = (q_clean and q - half or q) // block, (k_clean and k - half or k) // block
  if q_clean then return k_clean and k_block <= q_block end
  if k_clean then return k_block < q_block end
  return k_block == q_block
end
