"""Efron's (2004) empirical null, for when the model fails a test and so the nominal null is in doubt.

Most pairs have no edge, so the median pair shows what a pair without one scores.
"""

import numpy as np
from scipy.special import chdtri

from cvxou.checks import Array

LEAST_SERIES = 5
"""Among fewer, most pairs may well have an edge."""


def null_variance(chi_squares: Array, lags: int) -> Array:
    """d x d: the factor by which each pair's chi-square exceeds the nominal one, if it has no edge.

    What the model lacks may touch some series more than others, so each target and source has its own median.
    """
    d = len(chi_squares)
    if d < LEAST_SERIES:
        return np.ones((d, d))
    off = ~np.eye(d, dtype=bool)
    targets, sources = (_excess(part[off].reshape(d, -1), lags) for part in (chi_squares, chi_squares.T))
    return np.maximum(np.maximum.outer(targets, sources), _excess(chi_squares[off][None], lags))


def _excess(rows: Array, lags: int) -> Array:
    """Each row's median over the nominal one, less a standard error so that a few pairs show little."""
    count = rows.shape[1]
    place = int(count - np.sqrt(count)) // 2
    return np.maximum(np.partition(rows, place, axis=1)[:, place] / chdtri(lags, 0.5), 1.0)
