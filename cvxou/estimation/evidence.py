"""Evidence for every pair of series: for an effect over time, and for a link within one step."""

import numpy as np

from cvxou.checks import Array
from cvxou.estimation import noise
from cvxou.estimation.conditional import Conditional
from cvxou.estimation.loop import Round
from cvxou.estimation.records import Evidence
from cvxou.linalg import unit_diagonal

DIRECTED_VALUES = 2**21
"""Directions are judged for the strongest links, on as many rows as keep their product within this."""


def evidence(latest: Round, found: Conditional, units: Array) -> Evidence:
    """`found` holds each edge's estimate beside the chosen ones."""
    d, _, lags = found.estimates.shape
    squares = found.chi_squares / latest.newton.persistence.spurious
    if lags > 1:  # about the squared z-score that has the same p-value
        excess = squares - (lags - 1) * (1 + np.log(np.maximum(squares / lags, 1)))
        squares = np.where(squares > lags, excess, squares / lags)
    scores = np.sqrt(squares) * ~np.eye(d, dtype=bool)
    correlations, link_z = _partial_correlations(latest)
    return Evidence(scores, _delays(found, units), correlations, link_z, _directions(latest, link_z))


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
    result = np.clip(np.eye(d) - unit_diagonal(np.linalg.inv(correlations)), -1 + 1e-12, 1 - 1e-12)
    result = (result + result.T) / 2 * ~np.eye(d, dtype=bool)
    return result, np.arctanh(result) * np.sqrt(max(1 - (d + 1) / data.steps, 0.5) / np.outer(errors, errors))


def _directions(latest: Round, link_z: Array) -> Array:
    """Hyvärinen and Smith's (2013) measures. An effect adds noise to its cause, so it is nearer to normal.

    One measure rests on skewness and one on heavy tails. Each is a z-score, and they count equally.
    """
    d = len(link_z)
    result, strength = np.zeros((d, d)), np.abs(np.tril(link_z))
    count = min(np.count_nonzero(strength > 2), 3 * d)
    if not count:
        return result
    targets, sources = np.divmod(np.argpartition(-strength, count, axis=None)[:count], d)
    # Links that chance could well have made are judged on few rows.
    wanted = max(DIRECTED_VALUES // count, 200) if strength.max() > np.sqrt(4 * np.log(d) + 4) else 200
    values = latest.sample.residuals(slice(wanted)).T.copy()
    values[np.isnan(values)] = 0.0
    values -= values.mean(axis=1, keepdims=True)
    values /= np.sqrt(np.mean(values**2, axis=1, keepdims=True)) + 1e-30
    squares = values**2
    values *= _signs(values * (squares - 3))[:, None]
    tails, bent = _signs(squares * (squares - 6) + 3), np.tanh(values)
    cause, effect = values[sources], values[targets]
    signs = np.sign(np.vecdot(cause, effect))
    skew = _z_scores(cause * effect * (cause - signs[:, None] * effect))
    heavy = _z_scores(cause * bent[targets] - bent[sources] * effect) * (tails[sources] + tails[targets]) / 2
    result[targets, sources] = signs * (skew + heavy) / np.sqrt(2)
    return result - result.T


def _signs(terms: Array) -> Array:
    """The sign of each series' mean term: that of all the series together, unless its own clearly differs."""
    shared = np.float32(1 if terms.sum() > 0 else -1)
    return np.where(_z_scores(terms) * shared < -3, -shared, shared)


def _z_scores(terms: Array) -> Array:
    return terms.sum(axis=1) / (np.sqrt(np.vecdot(terms, terms)) + 1e-30)
