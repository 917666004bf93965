"""Empirical Bayes for many estimates, each of which is zero or else drawn from one normal law."""

import numpy as np

from cvxou.checks import Array

LEAST_POWER = 2.0
"""A slab must add at least this to a typical z-score's variance, or it could not be told from the spike."""

THINNED = 2**11
"""Beyond this many estimates, the prior is fitted to the large ones and an even sample of the rest."""


def posterior(squares: Array, power: Array, prior: tuple[float, float] = (0.25, 9.75)) -> tuple[Array, float]:
    """The probability that each of n groups is not zero, and the slab's variance.

    The share of non-zero groups and that variance are fitted by expectation-maximisation.

    Args:
        squares: (n, k): the squared z-scores of a group's k independent parts.
        power: (n, k): what a part of size one would score.
        prior: The share's beta prior, as counts of non-zero and zero groups. By default few are expected.
    """
    count = len(squares)
    large = squares.sum(axis=1) > 4 * squares.shape[1]
    stride = 1 + count // THINNED
    rows = np.flatnonzero(large | (np.arange(count) % stride == 0)) if stride > 1 else slice(None)
    some, their_power, weights = squares[rows], power[rows], np.where(large[rows], 1.0, stride)
    least = LEAST_POWER / np.exp(weights @ np.log(their_power.max(axis=1)) / weights.sum())
    share, variance = max(prior[0] / sum(prior), 0.1), 5 * least
    for _ in range(8):
        probability, gain = _probability(some, their_power, share, variance)
        expected = weights * probability
        share = (expected.sum() + prior[0]) / (count + sum(prior))
        moments = ((1 - 1 / gain) * some + 1) / gain
        variance = max(variance * (expected @ moments.mean(axis=1)) / expected.sum(), least)
    return _probability(squares, power, share, variance)[0], variance


def _probability(squares: Array, power: Array, share: float, variance: float) -> tuple[Array, Array]:
    gain = 1 + variance * power
    against = (np.log(gain) - (1 - 1 / gain) * squares).sum(axis=1) / 2
    return share / (share + (1 - share) * np.exp(np.clip(against, -50, 50))), gain
