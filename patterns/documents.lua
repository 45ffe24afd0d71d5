-- Packed documents: the pattern `inner`, restarted in each document. Tokens after the last offset see nothing.
local doc = input.segments("documents")
local inner = param("inner", "causal")
if type(inner) == "string" then inner = require(inner) end
if type(inner) == "function" then inner = { mask = inner } end

-- What the inner pattern is told about q and k: their places in a sequence that is just their document.
local function within_document(q, k, head, info)
  local start, length = doc.start[q], doc.stop[q] - doc.start[q]
  local sizes = { batch = info.batch, kv_head = info.kv_head, heads = info.heads, q_len = length, k_len = length }
  return q - start, k - start, head, sizes
end

return {
  mask = function(q, k, head, info)
    if doc[q] ~= doc[k] or doc[q] >= #doc then return false end
    return not inner.mask or inner.mask(within_document(q, k, head, info))
  end,
  score = inner.score and function(s, ...) return inner.score(s, within_document(...)) end,
  sinks = inner.sinks,
}
