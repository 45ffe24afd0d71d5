-- RetNet's retention: a sum that decays at a fixed rate in each head, with no rotation or normalisation.
return {
  recurrence = {
    decay = function(at) return math.log(1 - 2 ^ (-5 - at.head)) end,
    scale = function(at) return 1 / math.sqrt(at.dim) end,
  },
}
