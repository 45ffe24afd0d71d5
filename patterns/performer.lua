-- Performer (FAVOR+): random positive features that estimate causal softmax attention.
-- The input "projection" holds the random matrix, features x dim.
return {
  recurrence = {
    projection = input.floats("projection"),
    features = param("features", 256),
    -- With a peak, the features are exp(feature - the largest peak) + floor.
    feature = function(x, at) return x * at.dim ^ -0.25 - at.square * at.dim ^ -0.5 / 2 end,
    peak = function(x, at) return x * at.dim ^ -0.25 end,
    floor = 1e-6,
    normalise = 0,
  },
}
