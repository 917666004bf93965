"""Empirical Bayes for many estimates, each of which is zero or else drawn from one normal law."""

from math import exp, log, sqrt

import numpy as np

from cvxou.checks import Array
from cvxou.runtime import bare_kernel

LEAST_POWER = 2.0
"""A slab must add at least this to a typical z-score's variance, or it could not be told from the spike."""

TURNS = 8
"""Of expectation-maximisation."""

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
    large, stride = squares.sum(axis=1) > 4 * squares.shape[1], 1 + len(squares) // THINNED
    weights = np.where(large, 1.0, 0.0)
    weights[::stride][~large[::stride]] = stride
    probability = np.empty(len(squares))
    squares, power = np.ascontiguousarray(squares, float), np.ascontiguousarray(power, float)
    return probability, _fit(squares, power, weights, float(prior[0]), float(prior[1]), probability)


@bare_kernel
def _fit(squares: Array, power: Array, weights: Array, some: float, none: float, probability: Array) -> float:
    count, parts = squares.shape
    total = typical = 0.0
    for n in range(count):
        if weights[n] > 0:
            largest = 0.0
            for k in range(parts):
                largest = max(largest, power[n, k])
            total, typical = total + weights[n], typical + weights[n] * log(largest)
    least = LEAST_POWER / exp(typical / total)
    # Among the pairs of many series, the search starts from a few for each series.
    share, variance = max(some / (some + none), min(2 / sqrt(count), 0.1)), 5 * least
    for turn in range(TURNS + 1):
        expected = moment = 0.0
        for n in range(count):
            if weights[n] > 0 or turn == TURNS:
                gains, explained, size = 1.0, 0.0, 0.0
                for k in range(parts):
                    gain = 1 + variance * power[n, k]
                    part = (1 - 1 / gain) * squares[n, k]
                    gains, explained, size = gains * gain, explained + part, size + (part + 1) / gain
                probability[n] = share / (share + (1 - share) * sqrt(min(gains, 1e100)) * exp(-explained / 2))
                expected += weights[n] * probability[n]
                moment += weights[n] * probability[n] * size / parts
        if turn < TURNS:
            share = (expected + some) / (count + some + none)
            variance = max(variance * moment / expected, least)
    return variance
