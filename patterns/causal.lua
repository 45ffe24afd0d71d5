-- Each token sees itself and all tokens before it.
return function(q, k) return k <= q end
