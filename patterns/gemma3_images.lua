-- Gemma 3: causal attention in which the tokens of an image also see each other; local layers set a window.
-- The offsets "images" are each image's first token and the token after its last, in turn.
local window = param("window")

local function an_image_in_every_1024_tokens(info)
  local offsets = {}
  for start = 16, math.max(info.k_len - 1, 16), 1024 do
    table.insert(offsets, start)
    table.insert(offsets, start + 256)
  end
  return offsets
end
local span = input.segments("images", { sample = an_image_in_every_1024_tokens })

return function(q, k)
  local last = span[q] % 2 == 0 and span.stop[q] - 1 or q
  return k <= last and (window == nil or q - k < window)
end
