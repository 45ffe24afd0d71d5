-- Linear attention: the features elu(x) + 1, no decay, and a division by the sum of the weights.
return {
  recurrence = {
    feature = function(x) return x > 0 and x + 1 or math.exp(x) end,
    normalise = param("epsilon", 1e-6),
  },
}
