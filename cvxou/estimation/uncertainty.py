"""The intervals and p-values of a fit, with variances raised wherever the model is known to fall short."""

import numpy as np
from scipy.special import chdtrc

from cvxou.checks import Array, Mask
from cvxou.estimation import short_paths
from cvxou.estimation.debiasing import unpenalised
from cvxou.estimation.empirical_null import null_variance
from cvxou.estimation.likelihood import Quadratic
from cvxou.estimation.loop import Round
from cvxou.estimation.records import Uncertainty
from cvxou.linalg import factor

MIN_DOF = 5

BATCHES = 32
"""If the innovations are still autocorrelated, their scores are summed over this many stretches of time."""


def uncertainty(
    latest: Round, quadratic: Quadratic, support: Mask, units: Array, failed: bool
) -> tuple[Uncertainty | None, float]:
    """In the data's units, which are those of `quadratic` over `units`. None if the steps are too few.

    Also return the factor by which the empirical null raised the typical standard error.

    Args:
        failed: Whether a test still rejects the model.
    """
    estimate, data, persistence = latest.estimate, latest.newton.data, latest.newton.persistence
    model, lags = latest.state.model, latest.state.cross_lags
    (d, p), own = model.coef.shape, np.arange(model.size)
    if data.steps - d < MIN_DOF:
        return None, 1.0
    common = np.r_[~persistence.walks, np.ones(p - d, bool)] & (data.steps > 2 * p)
    found = unpenalised(estimate, quadratic, common, support, shared_mean=persistence.shared_mean)
    result, alone = found.estimate.copy(), own[~common[:d]]
    errors = np.sqrt(found.variance[alone, alone])
    result[alone, alone] -= errors * persistence.bias(result[alone, alone] / errors)

    # The true curvature scales the step from the fit, and the variance.
    ratio = estimate.likelihood.curvature_ratio(estimate.point, quadratic)
    if data.panel:
        typical = latest.sample.walk.filter.typical
        keeps = 1 + estimate.point.moves[typical].diagonal()
        noise = estimate.likelihood.covariances[typical].diagonal()
        ratio[:, :d] /= short_paths.inflation(data, keeps, noise, estimate.likelihood.start)
    result = quadratic.coef + (result - quadratic.coef) / ratio
    inflation = 1 / ratio
    inflation[:, :d] *= _sandwich(latest, quadratic, common[:d], failed)
    inflation[:, :d] *= np.where(common[:d] | np.eye(d, dtype=bool), 1.0, persistence.spurious)
    if model.measurement_var.any():  # a rate and its series' measurement noise partly stand for each other
        overlap = np.maximum(latest.sample.echo.errors**2 * latest.sample.count, 1)
        inflation[own, own] *= np.where(model.measurement_var > 0, overlap, 1.0)
    scores = found.scores if lags > 1 else (result / np.sqrt(found.variance))[:, :d, None]
    squares = np.vecdot(scores, scores) / inflation[:, :d]
    excess = null_variance(squares, lags) if failed else np.ones((1, 1))
    inflation[:, :d] *= excess
    errors = np.sqrt(found.variance * inflation)
    dof = data.steps - max(common.sum(), min(support.sum(axis=1).max(), d))
    p_values = _p_values(scores / np.sqrt(inflation[:, :d, None]), dof)
    np.fill_diagonal(p_values, np.nan)

    result, errors, fast, first = result / units, errors / units, own[model.fast], model.lags * d
    drift, stderr = result[:, :d] * model.stretch, errors[:, :d] * np.abs(model.stretch)
    drift[fast, fast] = model.fast_rates[fast]
    stderr[fast, fast] = errors[fast, fast] * np.exp(model.fast_rates[fast] * model.dt)
    effects = errors[:, first : first + len(model.input_centre)]
    return Uncertainty(drift, stderr, dof, p_values, effects), float(np.sqrt(np.median(excess)))


def _p_values(scores: Array, dof: float) -> Array:
    """Bonferroni's test of an edge's lags together, and of the pattern of lags in the other targets."""
    d, _, lags = scores.shape

    def tail(squares: Array, count: int) -> Array:
        """Bartlett's correction turns the F statistic into a chi-square."""
        return chdtrc(count, (dof + count / 2 - 1) * np.log1p(squares / dof))

    together = tail(np.vecdot(scores, scores), lags)
    if lags == 1:
        return together
    edges = scores * ~np.eye(d, dtype=bool)[:, :, None]
    products = edges.mT @ edges
    patterns = np.linalg.eigh(products.sum(axis=0) - products)[1][:, None, :, -1]
    return np.minimum(2 * np.minimum(together, tail(np.vecdot(scores, patterns) ** 2, 1)), 1.0)


def _sandwich(latest: Round, quadratic: Quadratic, common: Mask, failed: bool) -> Array:
    """White's variance over the plain one, where clearly larger; and that of batch means if need be."""
    sample, d = latest.sample, len(common)
    rows = sample.levels
    if common.sum() > 1:  # each source counts by what the others do not explain of it
        inverse = np.eye(d)
        inverse[np.ix_(common, common)] = factor(quadratic.gram[:d, :d][np.ix_(common, common)]).inverse()
        rows = rows @ (inverse / np.abs(inverse).max(axis=0).clip(1e-300)).astype(np.float32)
    rows = np.square(rows)
    ratios = np.square(sample.innovations).T @ rows / (rows.sum(axis=0) + 1e-30)
    ratios = np.where(ratios > 1 + 2 * np.sqrt(8 / sample.count), ratios, 1.0)
    if failed and sample.count > 4 * BATCHES:
        batches = np.arange(len(rows)) * BATCHES // len(rows)
        ratios = np.maximum(ratios, sample.design_effects(batches)[:, None] / latest.state.design_effect)
    return ratios
