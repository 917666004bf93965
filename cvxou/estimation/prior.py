"""The adaptive penalty: a spike-and-slab prior, learned from all the edges, stated as Lasso weights.

A priori, an edge of the standardised series is zero at every lag or else normal. An entry with unpenalised
estimate m and precision c lands at b under an l1 weight of c |m - b|. So a weighted Lasso can take each entry
to its Bayes estimate, and the problem stays convex and certifiable.
"""

import numpy as np
from scipy.special import ndtri

from cvxou.checks import Array
from cvxou.convex.loss import Loss
from cvxou.estimation.conditional import Conditional, conditional
from cvxou.estimation.persistence import Persistence
from cvxou.estimation.spike_and_slab import posterior
import os

MARGIN = float(os.environ.get("MG", 4))
LO, HI = float(os.environ.get("LO", 0.3)), float(os.environ.get("HI", 0.5))


def first_weights(loss: Loss, pattern: Array) -> Array:
    """A generous first stage: one standard error, or as many as let about eight null entries into a row."""
    errors = max(ndtri(1 - min(4 / pattern.shape[1], 0.5)), 1.0)
    found = conditional(loss, np.zeros_like(pattern), pattern == 0, pattern.shape[1])
    return pattern * errors * np.sqrt(np.maximum(found.precisions[..., 0, 0], 1e-6))


def adaptive_weights(
    loss: Loss, coef: Array, units: Array, pattern: Array, lags: int, persistence: Persistence
) -> Array:
    """Weights that take the likely edges to their posterior means, and the others to zero.

    Args:
        lags: The lags that an edge has.
    """
    d, weights = len(coef), pattern.copy()
    found = conditional(loss, coef, (coef != 0) | (pattern == 0), d, lags)
    own = np.arange(d)
    sizes = units[:, : lags * d].reshape(d, lags, d)[
        own, :, own
    ]  # of an edge of 1 between standardised series
    edges = pattern[:, :d] == 1
    spreads = np.sqrt(loss.row_scale[:, None, None] * loss.gram.diagonal()[: lags * d].reshape(lags, d).T)
    if edges.any():
        chosen = Conditional(found.estimates[edges], found.precisions[edges])
        by_lag = _edge_weights(
            chosen, sizes[np.nonzero(edges)[0]], persistence.spurious[edges], spreads[edges]
        )
        for lag in range(lags):
            weights[:, lag * d : (lag + 1) * d][edges] = by_lag[:, lag]
    rates = own[pattern.diagonal() == 0]
    if len(rates):
        bias = 1.0 + (persistence.shared_mean)
        errors = np.sqrt(np.linalg.inv(found.precisions[rates, rates])[:, 0, 0])
        scores = np.abs(found.estimates[rates, rates, 0]) / errors
        weights[rates, rates] = _rate_weights(scores, (sizes[rates, 0] / errors) ** 2, bias) / errors
    return weights


def _edge_weights(found: Conditional, sizes: Array, spurious: Array, spreads: Array) -> Array:
    count, lags = sizes.shape
    if lags == 1:
        power, squares, turn = (
            found.precisions[:, 0] * sizes**2,
            found.chi_squares[:, None],
            np.ones((1, 1, 1)),
        )
        parts = found.pulls * sizes
    else:
        sizes = sizes * _lag_profile(found, sizes)
        power, turn = np.linalg.eigh(found.precisions * sizes[:, :, None] * sizes[:, None, :])
        power, parts = np.maximum(power, 1e-12), ((found.pulls * sizes)[:, None, :] @ turn)[:, 0]
        squares = parts**2 / power
    probability, slab = posterior(squares / spurious[:, None], power / spurious[:, None])
    weights = np.abs(found.pulls) + MARGIN * spreads
    likely = np.flatnonzero(probability > LO)
    shares = probability[likely] * np.minimum((probability[likely] - LO) / (HI - LO), 1)
    means = shares[:, None] * parts[likely] / (power[likely] + 1 / slab)
    means = sizes[likely] * (turn[likely] @ means[..., None])[..., 0] if lags > 1 else sizes[likely] * means
    pulls = found.pulls[likely] - (found.precisions[likely] @ means[..., None])[..., 0]
    weights[likely] = np.maximum(pulls * np.sign(means), 1e-3)
    return weights


def _lag_profile(found: Conditional, sizes: Array) -> Array:
    """The slab's relative size at each lag: the root mean square of the strongest edges' estimates there."""
    strongest = np.argsort(-found.chi_squares)[: int(np.sqrt(len(sizes))) + 1]
    profile = np.sqrt(np.mean((found.estimates[strongest] / sizes[strongest]) ** 2, axis=0))
    return np.maximum(profile / max(profile.max(), 1e-300), 1e-6)


def _rate_weights(scores: Array, power: Array, bias: float) -> Array:
    """In standard errors. A rate loses its small-sample bias, and then has a spike at the random walk."""
    unbiased = np.maximum(scores - bias / np.maximum(scores, 1e-9), 0)
    probability, _ = posterior(unbiased[:, None] ** 2, power[:, None], prior=(1, 1))
    return scores - probability * unbiased + (unbiased == 0)
