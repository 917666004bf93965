"""The adaptive penalty: a spike-and-slab prior, learned from all the edges, stated as Lasso weights.

A priori, an edge of the standardised series is zero at every lag or else normal. An entry with unpenalised
estimate m and precision c lands at b under an l1 weight of c |m - b|. So a weighted Lasso can take each entry
to its Bayes estimate, and the problem stays convex and certifiable.
"""

import os

import numpy as np
from scipy.special import ndtri

from cvxou.checks import Array, Index, Mask
from cvxou.convex.loss import Loss
from cvxou.estimation.conditional import Conditional, conditional
from cvxou.estimation.empirical_null import null_variance
from cvxou.estimation.persistence import Persistence
from cvxou.estimation.spike_and_slab import posterior

MARGIN = float(os.environ.get("MG", 4))
LO, HI = float(os.environ.get("LO", 0.3)), float(os.environ.get("HI", 0.5))


def first_weights(loss: Loss, pattern: Array) -> Array:
    """A generous first stage: one standard error, or as many as let about eight null entries into a row."""
    errors = max(ndtri(1 - min(4 / pattern.shape[1], 0.5)), 1.0)
    found = conditional(loss, np.zeros_like(pattern), pattern == 0, pattern.shape[1])
    return pattern * errors * np.sqrt(np.maximum(found.precisions[..., 0, 0], 1e-6))


def adaptive_weights(
    loss: Loss, coef: Array, units: Array, pattern: Array, lags: int, persistence: Persistence, fast: Mask, empirical_null: bool
) -> Array:
    """Weights that take the likely edges to their posterior means, and the others to zero.

    Args:
        lags: The lags that an edge has.
        fast: The series whose rates are left free, since they are far from random walks.
    """
    d, weights, own = len(coef), pattern.copy(), np.arange(len(coef))
    gradient = loss.gradient(coef)
    found = conditional(loss, coef, (coef != 0) | (pattern == 0), d, lags, gradient)
    # An edge of 1 between standardised series has the size of the target's own entry at that lag.
    sizes, edges = units[:, : lags * d].reshape(d, lags, d)[own, :, own], pattern[:, :d] == 1
    if edges.any():
        grouped = (part[:, : lags * d].reshape(d, lags, d).mT[edges] for part in (coef, gradient))
        (values, pulls), (targets, sources) = grouped, np.nonzero(edges)
        spreads = np.sqrt(loss.row_scale[:, None, None] * loss.gram.diagonal()[: lags * d].reshape(lags, d).T)
        some = Conditional(found.estimates[edges], found.precisions[edges])
        # An unlikely edge that is out stays out by a margin. One that is in has its weight doubled, so that of
        # two collinear sources that are each unlikely beside the other, one leaves first and the other stays.
        errors = np.sqrt(some.precisions.diagonal(0, 1, 2))
        margins = np.where(values.any(axis=1, keepdims=True), 2 * (np.abs(pulls) + errors), MARGIN * spreads[edges])
        by_lag = np.abs(some.pulls) + margins
        chance = persistence.spurious
        if empirical_null:
            chance = chance * null_variance(found.chi_squares / chance, lags)
        likely, shrinking = _edge_weights(some, sizes[targets], chance[edges])
        # Collinear sources that are all out each look likely, so only a target's best one enters at a time.
        entering = np.zeros((d, d))
        entering[targets[likely], sources[likely]] = (some.chi_squares * ~values.any(axis=1))[likely]
        admitted = values[likely].any(axis=1) | (entering.argmax(axis=1)[targets[likely]] == sources[likely])
        by_lag[likely[admitted]] = shrinking[admitted]
        for lag in range(lags):
            weights[:, lag * d : (lag + 1) * d][edges] = by_lag[:, lag]
    rates = own[(pattern.diagonal() == 0) & ~fast]
    if len(rates):
        errors = np.sqrt(np.linalg.inv(found.precisions[rates, rates])[:, 0, 0])
        scores, bias = np.abs(found.estimates[rates, rates, 0]) / errors, 1.0 + persistence.shared_mean
        weights[rates, rates] = _rate_weights(scores, (sizes[rates, 0] / errors) ** 2, bias) / errors
    return weights


def _edge_weights(found: Conditional, sizes: Array, spurious: Array) -> tuple[Index, Array]:
    """The likely edges, and the weights that take them to their posterior means."""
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
    likely = np.flatnonzero(probability > LO)
    shares = probability[likely] * np.minimum((probability[likely] - LO) / (HI - LO), 1)
    means = shares[:, None] * parts[likely] / (power[likely] + 1 / slab)
    means = sizes[likely] * (turn[likely] @ means[..., None])[..., 0] if lags > 1 else sizes[likely] * means
    pulls = found.pulls[likely] - (found.precisions[likely] @ means[..., None])[..., 0]
    return likely, np.maximum(pulls * np.sign(means), 1e-3)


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
