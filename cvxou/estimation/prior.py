"""The adaptive penalty: a spike-and-slab prior, learned from all the edges, stated as Lasso weights.

A priori, an edge of the standardised series is zero at every lag or else normal. An entry with unpenalised
estimate m and precision c lands at b under an l1 weight of c |m - b|. So a weighted Lasso can take each entry
to its Bayes estimate, and the problem stays convex and certifiable.
"""

import numpy as np
from scipy.special import logit, ndtri

from cvxou.checks import Array, Index, Mask
from cvxou.convex.loss import Loss
from cvxou.estimation.conditional import Conditional, conditional
from cvxou.estimation.empirical_null import null_variance
from cvxou.estimation.persistence import Persistence
from cvxou.estimation.spike_and_slab import posterior
from cvxou.estimation.state import State

MARGIN = 4.0
"""An edge that is left out stays out even if its pull grows by this many standard errors during the solve."""

UNLIKELY = 0.37
"""An edge is left out below this probability, and fades in above it, so that there is no cliff."""

FADE = 30.0
"""In log odds the fading spans this over the root of the steps: what ten rows can move them."""


def first_weights(loss: Loss, pattern: Array, steps: float) -> Array:
    """A generous first stage: one standard error, or as many as let about eight null entries into a row.

    Fewer are let in if there are few steps for each column, where they would fit the noise.
    """
    errors = max(ndtri(1 - min(4 * min(steps / pattern.shape[1], 1) ** 2 / pattern.shape[1], 0.5)), 1.0)
    found = conditional(loss, np.zeros_like(pattern), pattern == 0, pattern.shape[1])
    return pattern * errors * np.sqrt(np.maximum(found.precisions[..., 0, 0], 1e-6))


def adaptive_weights(loss: Loss, coef: Array, units: Array, state: State, persistence: Persistence) -> Array:
    """Weights that take the likely edges to their posterior means, and the others to zero."""
    d, pattern, lags, own = len(coef), state.pattern, state.cross_lags, np.arange(len(coef))
    weights, gradient = pattern.copy(), loss.gradient(coef)
    found = conditional(loss, coef, (coef != 0) | (pattern == 0), d, lags, gradient)

    def by_edge(matrix: Array) -> Array:
        """A view, as (targets, sources, lags)."""
        return matrix[:, : lags * d].reshape(d, lags, d).mT

    # An edge of 1 between standardised series has the size of the target's own entry at that lag.
    sizes, edges = by_edge(units)[own, own], pattern[:, :d] == 1
    if edges.any():
        # An unlikely edge that is out stays out by a margin. One that is in has its weight doubled, so that
        # of two collinear sources that are each unlikely beside the other, only one leaves.
        spreads = np.sqrt(loss.row_scale[:, None, None] * loss.gram.diagonal()[: lags * d].reshape(lags, d).T)
        result, inside = np.abs(found.pulls) + MARGIN * spreads, np.count_nonzero(by_edge(coef), axis=2) > 0
        errors = np.sqrt(found.precisions[inside].diagonal(0, 1, 2))
        result[inside] = np.abs(found.pulls[inside]) + 2 * (np.abs(by_edge(gradient)[inside]) + errors)
        chance = persistence.spurious
        if state.empirical_null:
            chance = chance * null_variance(found.chi_squares / chance, lags)
        (targets, sources), shrinking = _likely_edges(found, sizes, chance, edges, persistence.steps)
        # Collinear sources that are all out each look likely, so only a target's best one enters at a time.
        entering, best = found.chi_squares[targets, sources] * ~inside[targets, sources], np.zeros(d)
        np.maximum.at(best, targets, entering)
        admitted = inside[targets, sources] | (entering == best[targets])
        result[targets[admitted], sources[admitted]] = shrinking[admitted]
        for lag in range(lags):
            np.copyto(weights[:, lag * d : (lag + 1) * d], result[..., lag], where=edges)
    rates = own[(pattern.diagonal() == 0) & ~state.model.fast]  # a fast series is far from a random walk
    if len(rates):
        errors = np.sqrt(np.linalg.inv(found.precisions[rates, rates])[:, 0, 0])
        scores, bias = np.abs(found.estimates[rates, rates, 0]) / errors, 1.0 + persistence.shared_mean
        weights[rates, rates] = _rate_weights(scores, errors / sizes[rates, 0], bias) / errors
    return weights


def _likely_edges(
    found: Conditional, sizes: Array, chance: Array, edges: Mask, steps: float
) -> tuple[tuple[Index, ...], Array]:
    """The likely edges, as targets and sources, and the weights that take them to their posterior means."""
    d, lags = sizes.shape
    sizes = (sizes * _lag_profile(found, sizes, edges) if lags > 1 else sizes)[:, None]
    power = found.precisions.diagonal(0, 2, 3) * sizes**2
    squares = np.broadcast_to((found.chi_squares / lags)[..., None], power.shape).copy()
    # The lags of an edge that may be chosen are turned into independent parts.
    strong = np.nonzero(edges & (found.chi_squares > 1.5 * lags * chance) & (lags > 1))
    power[strong], turn = np.linalg.eigh(found.precisions[strong] * sizes[strong[0]] * sizes[strong[0]].mT)
    power[strong] = np.maximum(power[strong], 1e-12)
    squares[strong] = (found.pulls[strong][:, None] * sizes[strong[0]] @ turn)[:, 0] ** 2 / power[strong]
    probability = np.zeros((d, d))
    places = np.flatnonzero(edges)
    squares, power = (
        (part / chance[..., None]).reshape(-1, lags).take(places, 0) for part in (squares, power)
    )
    probability.ravel()[places], slab = posterior(squares, power)
    likely = np.nonzero(probability > UNLIKELY)
    faded = (logit(probability[likely]) - logit(UNLIKELY)) * np.sqrt(steps) / FADE
    shares = probability[likely] * np.minimum(faded, 1)
    slabs = np.eye(lags) / (slab * sizes[likely[0]] ** 2)
    means = np.linalg.solve(found.precisions[likely] + slabs, found.pulls[likely][..., None])[..., 0]
    means *= shares[:, None]
    pulls = found.pulls[likely] - np.vecdot(found.precisions[likely], means[:, None])
    return likely, np.maximum(pulls * np.sign(means), 1e-3)


def _lag_profile(found: Conditional, sizes: Array, edges: Mask) -> Array:
    """The slab's relative size at each lag: the root mean square of the strongest edges' estimates there."""
    order = np.argsort(-found.chi_squares * edges, axis=None)[: min(len(sizes), edges.sum())]
    targets, sources = np.divmod(order, len(sizes))
    profile = np.sqrt(np.mean((found.estimates[targets, sources] / sizes[targets]) ** 2, axis=0))
    return np.maximum(profile / max(profile.max(), 1e-300), 1e-6)


def _rate_weights(scores: Array, errors: Array, bias: float) -> Array:
    """In standard errors, for rates with these z-scores and standard errors.

    A rate loses its small-sample bias. Its prior has a spike at the random walk, and a normal slab whose mean
    and variance the series share (Morris, 1983). No weight can raise a rate, so none ends above its estimate.
    """
    unbiased = np.maximum(scores - bias / np.maximum(scores, 1e-9), 0)
    probability, _ = posterior(unbiased[:, None] ** 2, errors[:, None] ** -2, prior=(1, 1))
    count, precisions, rates = probability.sum(), probability / errors**2, unbiased * errors
    if count > 3:
        mean = np.average(rates, weights=precisions)
        excess = max(precisions @ (rates - mean) ** 2 - (count - 1), 0)
        variance = excess / max(precisions.sum() - precisions @ precisions / precisions.sum(), 1e-300)
        rates -= (count - 3) / (count - 1) * errors**2 / (errors**2 + variance) * (rates - mean)
    return np.maximum(scores - probability * rates / errors, 0) + (unbiased == 0)
