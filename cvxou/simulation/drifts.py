"""Random sparse drifts."""

from __future__ import annotations

import numpy as np

from cvxou import checks
from cvxou.checks import Array
from cvxou.simulation.seeds import Seed, generator


def random_drift(
    d: int, density: float = 0.2, *, edges_per_row: int | None = None, margin: float = 0.5, seed: Seed = None
) -> Array:
    """A sparse stable drift, with edges uniform on [-1, 1] and a constant diagonal.

    Args:
        d: The number of series.
        density: The share of the off-diagonal entries that are edges. Any share above 0 gives one at least.
        edges_per_row: The number of edges in each row, in place of `density`.
        margin: The least real part of an eigenvalue, which is the slowest rate of decay.
        seed: A whole number or a NumPy generator. None draws afresh.

    Returns:
        A d x d array, indexed [target, source].

    Example:
        >>> from cvxou import random_drift
        >>> random_drift(2, seed=0).round(2).tolist()
        [[0.5, -0.46], [0.0, 0.5]]
    """
    checks.series_limit("d", (checks.count("d", d),))
    rng = generator(seed)
    if edges_per_row is None:
        if checks.number("density", density, zero=True) > 1:
            raise ValueError(f"density must be at most 1, not {density}")
        edges = max(round(density * d * (d - 1)), 1) if density else 0
        chosen = rng.permutation(d * (d - 1)) < edges
    elif checks.count("edges_per_row", edges_per_row, 0) < d:
        chosen = rng.permuted(np.tile(np.arange(d - 1) < edges_per_row, (d, 1)), axis=1).ravel()
    else:
        raise ValueError(f"edges_per_row must be less than d = {d}, not {edges_per_row}")
    drift = np.zeros((d, d))
    drift[~np.eye(d, dtype=bool)] = np.where(chosen, rng.uniform(-1, 1, chosen.size), 0)
    return drift + (checks.number("margin", margin) - np.linalg.eigvals(drift).real.min()) * np.eye(d)
