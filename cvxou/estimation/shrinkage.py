"""How hard to pull on each entry, learned from the spread of all the estimates (empirical Bayes).

An entry with unpenalised estimate m and variance v lands at mu under a linear pull of (m - mu) / v. So a
weighted Lasso can reproduce each entry's posterior mean, and the problem stays convex and certifiable.
"""

import numpy as np

from cvxou.checks import Array
from cvxou.estimation.standard import Standard

LIKELY = 0.4
"""The posterior probability at which an edge is kept."""


def first_weights(standard: Standard, pattern: Array) -> Array:
    """One standard error for each entry that `pattern` penalises: a generous first stage."""
    _, variances = standard.isolate(np.zeros_like(pattern), pattern == 0)
    return pattern / np.sqrt(np.minimum(variances, 1e6))


def adaptive_weights(standard: Standard, pattern: Array, coef: Array) -> Array:
    """Weights that, at lam = 1, take likely edges to their posterior means and the others to zero.

    A priori, an entry of the standardised series' drift is zero or else normal. The share of edges and their
    variance are fitted to the estimates by expectation-maximisation.
    """
    penalised = pattern == 1
    estimates, variances = standard.isolate(coef, (coef != 0) | (pattern == 0))
    errors = np.sqrt(np.minimum(variances, 1e6))
    z = np.abs(estimates) / np.sqrt(variances)
    squares = z[penalised] ** 2
    power = (standard.units.diagonal()[:, None] ** 2 / variances)[penalised]  # z^2 of an edge of size one
    if len(squares) == 0:
        return pattern
    least = 2 / np.exp(np.log(power).mean())  # edges too small to see cannot be told from zeros
    share, spread = 0.1, 5 * least
    for _ in range(EM):
        signal = spread * power
        kept = signal / (1 + signal)
        probability = 1 / (
            1 + (1 / share - 1) * np.sqrt(1 + signal) * np.exp(np.maximum(-kept * squares / 2, -50))
        )
        edges = probability.sum()
        share = (edges + 0.5) / (len(squares) + PRIOR)
        spread = max(probability @ (kept * (kept * squares + 1) / power) / edges, least)

    size = np.sqrt(squares)
    likely = (probability > LIKELY) & (size > MINZ)
    weights = pattern.copy()
    weights[penalised] = np.where(
        likely, np.maximum(size * (1 - probability * kept), 0.01), np.maximum(1.5 * size, 3)
    )
    return weights / errors


EM, PRIOR, MINZ = 6, 10, 1.5


def diagonal_target(estimates: Array, variances: Array, means: int) -> Array:
    """Rates of mean reversion, without their small-sample bias and pooled as far as they agree.

    Least squares overstates a rate a by about (1 + means) variance / a, so that even a random walk seems to
    revert. Then James-Stein shrinkage draws the rates together if they differ by no more than their errors.
    """
    squares = estimates**2 / variances
    rates = estimates * squares / (squares + 1 + means + (WEAK / np.maximum(squares, 1e-9)) ** 2)
    if len(rates) < 4:
        return rates
    weights = 1 / variances
    common = weights @ rates / weights.sum()
    excess = weights @ (rates - common) ** 2 - (len(rates) - 3)
    spread = max(excess / (weights.sum() - weights @ weights / weights.sum() + 1e-300), 0.0)
    return common + (rates - common) * spread / (spread + variances)


WEAK = 6.0
