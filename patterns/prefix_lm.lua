-- Prefix-LM: causal attention in which every token also sees the whole prefix, whose length is given on each call.
local prefix = input.scalar("prefix")
return function(q, k) return k <= q or k < prefix.value end
