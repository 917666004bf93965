"""Evidence for every pair of series: for an effect over time, and for a link within one step."""

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.estimation import noise
from cvxou.estimation.conditional import Conditional
from cvxou.estimation.debiasing import beside_chosen
from cvxou.estimation.likelihood import Quadratic
from cvxou.estimation.loop import Round
from cvxou.estimation.sample import dots
from cvxou.estimation.sparsity import inverse
from cvxou.linalg import unit_diagonal

DIRECTED_VALUES = 2**17
"""Directions are judged on this many values from the start."""


def effects(latest: Round, quadratic: Quadratic, support: Mask) -> tuple[Array, Array]:
    """Each edge's score beside those in `support`, and its delay."""
    d, lags = latest.state.model.size, latest.state.cross_lags
    found = beside_chosen(quadratic.loss(latest.newton.least_ridge), quadratic.coef, support, d, lags)[1]
    squares = found.chi_squares / latest.newton.persistence.spurious
    if lags > 1:  # about the squared z-score that has the same p-value
        excess = squares - (lags - 1) * (1 + np.log(np.maximum(squares / lags, 1)))
        squares = np.where(squares > lags, excess, squares / lags)
    return np.sqrt(squares) * ~np.eye(d, dtype=bool), _delays(found, quadratic.units)


def links(latest: Round) -> tuple[Array, Array, Array]:
    """Each pair's partial correlation, its z-score, and that of its direction."""
    correlations, link_z = _partial_correlations(latest)
    return correlations, link_z, _directions(latest, link_z)


def _delays(found: Conditional, units: Array) -> Array:
    """The lag of the largest coefficient, once the level and the increments are written as past rows."""
    d, _, lags = found.estimates.shape
    if lags == 1:
        return np.ones((d, d))
    coef = found.estimates / units[:, : lags * d].reshape(d, lags, d).mT
    increments = np.concatenate([coef[..., 1:], np.zeros((d, d, 1))], axis=2)
    by_row = increments - np.concatenate([-coef[..., :1], coef[..., 1:]], axis=2)
    return np.abs(by_row).argmax(axis=2) + 1.0


def _partial_correlations(latest: Round) -> tuple[Array, Array]:
    """Of the noise, which leaves out what the edges pass on within a step; and Fisher's z for each."""
    data, d = latest.newton.data, latest.state.model.size
    covariance, errors = noise.diffusion(latest.state.model, data, latest.estimate.point.moves)
    # With few steps for each series, the correlations are drawn towards none, so that they can be inverted.
    blend = min((d / data.steps) ** 2, 0.5)
    correlations = (1 - blend) * unit_diagonal(covariance) + blend * np.eye(d)
    try:
        np.linalg.cholesky(correlations)
    except np.linalg.LinAlgError:
        correlations = noise.with_least_eigenvalue(correlations, max(blend, 1 / data.steps))
    result = np.clip(np.eye(d) - unit_diagonal(inverse(correlations)), -1 + 1e-12, 1 - 1e-12)
    result = (result + result.T) / 2 * ~np.eye(d, dtype=bool)
    return result, np.arctanh(result) * np.sqrt(max(1 - (d + 1) / data.steps, 0.5) / np.outer(errors, errors))


def _directions(latest: Round, link_z: Array) -> Array:
    """Hyvärinen and Smith's (2013) measures. An effect adds noise to its cause, so it is nearer to normal.

    One measure rests on skewness and one on heavy tails. Each is a z-score, and they count equally.
    """
    # If chance could have made every link, few rows are spent on them.
    d = len(link_z)
    rows = DIRECTED_VALUES // d if np.abs(link_z).max() > np.sqrt(4 * np.log(d) + 4) else 256
    x = latest.sample.residuals(slice(rows))
    x[np.isnan(x)] = 0.0
    x -= x.mean(axis=0)
    x /= np.sqrt(dots(x, x) / len(x))
    squares = x * x
    x *= _signs(x * (squares - 3))
    tails, bent, cubes = _signs(squares * (squares - 6) + 3), np.tanh(x), squares * x
    signs, both = np.sign(x.T @ x), x * bent
    skew = _contrast(signs * (x.T @ squares), squares.T @ (squares * squares), signs * (cubes.T @ cubes))
    heavy = _contrast(signs * (bent.T @ x), (bent * bent).T @ squares, both.T @ both)
    return (skew + heavy * (tails + tails[:, None]) / 2).astype(float) / np.sqrt(2)


def _contrast(sums: Array, squares: Array, products: Array) -> Array:
    """The z-scores of a[i, j] - a[j, i], from the sums of a, of its squares, and of its products with a'."""
    return (sums - sums.T) / np.sqrt(np.maximum(squares + squares.T - 2 * products, 1.0))


def _signs(terms: Array) -> Array:
    """The sign of each series' mean term: that of all the series together, unless its own clearly differs."""
    shared = np.float32(1 if terms.sum() > 0 else -1)
    return np.where(terms.sum(axis=0) * shared < -3 * np.sqrt(dots(terms, terms)), -shared, shared)
