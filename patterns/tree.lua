-- Tree decoding: each draft token sees the prefix, and the drafts that its row of the mask "tree" names.
-- The mask's columns are the last keys. With `ragged`, a sequence has as many drafts as queries, in the first columns.
-- A window goes by position, not by slot: the integers "depth" give each draft's depth, which is 0 for the root.
local tree, window, ragged = input.mask("tree"), param("window"), param("ragged", false)
local depth = window and input.integers("depth", { sample = function(draft) return math.min(draft, 4) end })

return function(q, k, head, info)
  local prefix = info.k_len - (ragged and info.q_len or #tree)
  local function in_window(position) return window == nil or prefix + depth[q - prefix] - position < window end
  if k < prefix then return in_window(k) end
  return tree:at(q - (info.k_len - info.q_len), k - prefix) and in_window(window and prefix + depth[k - prefix])
end
