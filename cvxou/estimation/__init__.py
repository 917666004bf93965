"""From chunks to a model: `filter` and `moments` add up sums, `likelihood` and `prior` make them a convex
problem, and `loop` alternates the two while `terms` propose what else the data call for."""
