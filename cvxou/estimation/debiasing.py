"""An unpenalised estimate whose errors hold for chosen and unchosen entries alike.

Every series that reverts is in the regression for every target, so no selection touches the estimate. That
fails for random walks: with many of them, least squares finds relations in any data. Such a source is tested
beside the chosen edges alone, where its t-statistic is mixed normal (Phillips, 1991). So is every source if
there are few steps, or if a hidden driver leaves a dense drift unidentified.
"""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.convex.loss import Loss
from cvxou.estimation.conditional import Conditional, conditional, partial
from cvxou.estimation.discretisation import typical_bin
from cvxou.estimation.likelihood import Quadratic
from cvxou.estimation.newton import Estimate, minimise
from cvxou.estimation.regression import pope_bias
from cvxou.estimation.sparsity import product
from cvxou.linalg import factor


@dataclass(frozen=True)
class Unpenalised:
    """In the units of `Quadratic`."""

    estimate: Array
    variance: Array
    scores: Array
    """(d, d, lags): each edge's z-scores, turned so that they are independent."""


def beside_chosen(
    loss: Loss, coef: Array, support: Mask, sources: int, lags: int
) -> tuple[Array, Conditional]:
    """The unpenalised fit on the support, and each edge's estimate beside it."""
    refit = minimise(loss, np.where(support, 0.0, np.inf), coef * support)
    return refit, conditional(loss, refit, support, sources, lags)


def unpenalised(
    estimate: Estimate, quadratic: Quadratic, common: Mask, support: Mask, shared_mean: bool
) -> Unpenalised:
    """Profile out the `common` columns, test the others beside `support`, and substitute back."""
    (d, p), lags = quadratic.coef.shape, estimate.state.cross_lags
    gram, rest = quadratic.gram, ~common
    result, variance = quadratic.coef.copy(), np.zeros((d, p))
    inverse = factor(gram[np.ix_(common, common)]).inverse() if common.any() else np.zeros((0, 0))
    carried = inverse @ gram[np.ix_(common, rest)]
    if common.any():
        pulls = (quadratic.gradient - _score_bias(estimate, quadratic, shared_mean))[:, common] @ inverse
        if quadratic.coupled:  # the other targets' residuals help, wherever they have no edge from the source
            precisions, steps = partial(
                quadratic.precision, support[:, common].T, np.arange(d)[:, None], pulls.T
            )
            steps, noise = steps[..., 0].T, 1 / precisions[..., 0, 0].T
        else:
            noise = factor(quadratic.precision).inverse()
            steps, noise = noise @ pulls, noise.diagonal()[:, None]
        result[:, common] -= steps
        variance[:, common] = noise * inverse.diagonal()
    if rest.any():
        schur = gram[np.ix_(rest, rest)] - gram[np.ix_(rest, common)] @ carried
        gradient = quadratic.gradient[:, rest] - quadratic.gradient[:, common] @ carried
        coef, chosen = np.ascontiguousarray(quadratic.coef[:, rest]), np.ascontiguousarray(support[:, rest])
        reduced = Quadratic(
            coef, gradient, (schur + schur.T) / 2, quadratic.precision, quadratic.coupled, coef
        )
        refit, found = beside_chosen(loss := reduced.loss(1e-10), coef, chosen, rest.sum(), 1)
        result[:, rest], variance[:, rest] = found.estimates[..., 0], 1 / found.precisions[..., 0, 0]
        result[:, common] -= (refit - coef) @ carried.T
        variance[:, common] += (variance[:, rest] * chosen) @ (carried**2).T
    groups = np.arange(d)[:, None] + d * np.arange(lags)
    scores = (result / np.sqrt(variance))[:, groups]
    if lags == 1:
        return Unpenalised(result, variance, scores)
    if common.any():
        covariance = np.eye(p)
        covariance[np.ix_(common, common)] = inverse
        blocks = covariance[groups[:, :, None], groups[:, None, :]]
    else:
        found = conditional(loss, refit, support, d, lags)
        blocks = np.linalg.inv(found.precisions)
        scores = found.estimates / np.sqrt(np.abs(blocks.diagonal(0, 2, 3)))
    deviations = np.sqrt(np.abs(blocks.diagonal(0, -2, -1)))
    values, vectors = np.linalg.eigh(blocks / deviations[..., None] / deviations[..., None, :])
    roots = vectors / np.sqrt(np.maximum(values, 1e-10))[..., None, :] @ vectors.mT
    return Unpenalised(result, variance, np.vecdot(roots, scores[:, :, None, :]))


def _score_bias(estimate: Estimate, quadratic: Quadratic, means: int) -> Array:
    """What least squares' small-sample bias adds to the gradient."""
    model, data = estimate.state.model, estimate.likelihood.data
    typical = typical_bin(data.lengths, model.dt)
    half, bias = estimate.point.transitions[estimate.point.middle, typical], np.zeros_like(quadratic.units)
    total = data.lengths[typical] * pope_bias(model, data, means) / estimate.state.design_effect
    bias[:, : model.size] = -product(half.T, total, half.T)
    return bias / quadratic.units
