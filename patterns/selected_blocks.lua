-- NSA's selection branch: each query sees the blocks that the list "blocks" names for its key/value head, causally.
local blocks = input.blocks("blocks", {
  query_block = param("query_block", 1),
  key_block = param("block", 64),
  entries = param("entries", 16),
  per = "kv_head",
})
return function(q, k) return k <= q and blocks:has(q, k) end
