-- The rows of Longformer's global tokens, which have projections of their own. Every other row is empty.
local global, padding = input.flags("global"), input.flags("padding", { sample = function() return false end })
return function(q, k) return global[q] and not padding[k] end
