-- Every query sees every key.
return function(q, k) return true end
