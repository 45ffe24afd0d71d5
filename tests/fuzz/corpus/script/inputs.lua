local doc, list, ids = input.segments('doc'), input.blocks('list', { key_block = 8, entries = 2 }), input.integers('ids')
return function(q, k, head, info)
  return doc[q] == doc[k] and k - doc.start[k] < 4 or list:has(q, k) or k % 16 < 2 and ids[k // 2] <= ids[q]
end
