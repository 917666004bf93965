"""How hard to pull on each entry, learned from the spread of all the estimates (empirical Bayes).

An entry with unpenalised estimate m and variance v lands at mu under an l1 weight of |m - mu| / v. So a
weighted Lasso can reproduce each entry's posterior mean, and the problem stays convex and certifiable.
"""

from statistics import NormalDist

import numpy as np

from cvxou.checks import Array
from cvxou.estimation.standard import MAX_VARIANCE, Standard

LIKELY = 0.37
"""The posterior probability at which an edge is kept. Lower favours the error, and higher the F1 score."""


def first_weights(standard: Standard, pattern: Array) -> Array:
    """A generous first stage: one standard error, or as many as let about eight null entries into a row."""
    errors = max(NormalDist().inv_cdf(1 - min(4 / len(pattern), 0.5)), 1.0)
    _, variances = standard.isolate(np.zeros_like(pattern), pattern == 0)
    return pattern * errors / np.sqrt(np.minimum(variances, MAX_VARIANCE))


def adaptive_weights(standard: Standard, pattern: Array, coef: Array) -> Array:
    """Weights that, at lam = 1, take likely edges to their posterior means and the others to zero."""
    penalised = pattern == 1
    if not penalised.any():
        return pattern
    estimates, variances = standard.isolate(coef, (coef != 0) | (pattern == 0))
    scores = (np.abs(estimates) / np.sqrt(variances))[penalised]
    power = (standard.units.diagonal()[:, None] ** 2 / variances)[penalised]
    probability, kept = _posterior(scores**2, power)
    likely = (probability > LIKELY) & (scores > 1.5)
    weights = pattern.copy()
    weights[penalised] = np.where(
        likely, np.maximum(scores * (1 - probability * kept), 0.01), np.maximum(1.5 * scores, 3)
    )
    return weights / np.sqrt(np.minimum(variances, MAX_VARIANCE))


def _posterior(squares: Array, power: Array) -> tuple[Array, Array]:
    """The probability that each entry is an edge, and the share of its estimate that it keeps if so.

    A priori, an entry of the standardised series' drift is zero, or else normal. The share of edges and their
    variance are fitted by expectation-maximisation. `squares` are the squared z-scores, and `power` is what
    an edge of size one would score.
    """
    least = 2 / np.exp(np.log(power).mean())  # edges too small to see could not be told from zeros
    share, variance = 0.1, 5 * least
    for _ in range(5):
        gain = 1 + variance * power
        kept = 1 - 1 / gain
        explained = kept * squares
        probability = share / (
            share + (1 - share) * np.sqrt(gain) * np.exp(np.maximum(explained * -0.5, -50))
        )
        edges = probability.sum()
        share = (edges + 0.25) / (len(squares) + 10)  # as if ten more entries had been seen, nearly all zero
        variance = max(variance * (probability @ ((explained + 1) / gain)) / edges, least)
    return probability, kept


def diagonal_target(estimates: Array, variances: Array, means: int, pool: bool) -> Array:
    """Rates of mean reversion without their small-sample bias, and pooled as far as they agree.

    Least squares overstates a rate a by about (1 + means) variance / a, so that even a random walk seems to
    revert. A rate within two standard errors of zero keeps less still. Then James-Stein shrinkage draws the
    rates together if they differ by little more than their errors.
    """
    squares = np.maximum(estimates**2 / variances, 1e-9)
    rates = estimates * np.maximum(squares / (squares + 1 + means + (10 / squares) ** 2), 0.05)
    if len(rates) < 4 or not pool:
        return rates
    weights = 1 / variances
    common = weights @ rates / weights.sum()
    excess = weights @ (rates - common) ** 2 - (len(rates) - 3)
    spread = max(excess, 0.0) / max(weights.sum() - weights @ weights / weights.sum(), 1e-300)
    limit = 1.5 * np.sqrt(variances)  # so that a rate that is truly apart is not dragged far
    return rates + np.clip((common - rates) * variances / (spread + variances), -limit, limit)
