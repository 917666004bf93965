"""From chunks to a model: sums, jumps, noise, weights, tuning and uncertainty."""
