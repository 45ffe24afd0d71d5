-- Packed answers to one prompt: each is causal, and also sees the prompt, whose length changes from call to call.
local answer = input.segments("answers")
local prompt = input.scalar("prompt", { sample = 700 })
return function(q, k)
  return k <= q and (k < prompt.value or answer[k] == answer[q])
end
