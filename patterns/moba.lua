-- MoBA: each query sees its own block causally, and the earlier blocks that the list "blocks" names for its head.
local block = param("block", 512)
local blocks = input.blocks("blocks", { key_block = block, entries = param("entries", 2), per = "head" })
return function(q, k) return k <= q and (q // block == k // block or blocks:has(q, k)) end
