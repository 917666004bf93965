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
    scores = np.sqrt(found.chi_squares / latest.newton.persistence.spurious) * ~np.eye(d, dtype=bool)
    correlations, link_z = _partial_correlations(latest)
    direction_z = _skew_directions(latest, link_z)
    link_scores = np.abs(link_z) * (1 + np.tanh(direction_z) / 2)
    return Evidence(scores, _delays(found, units), correlations, link_z, direction_z, link_scores)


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


def _skew_directions(latest: Round, link_z: Array) -> Array:
    """Hyvärinen and Smith's (2013) measure: a cause is more skewed than its effect, which adds noise to it."""
    d, rows = len(link_z), latest.sample.rows
    result, strength = np.zeros((d, d)), np.abs(np.tril(link_z))
    count = min(np.count_nonzero(strength > 2), 3 * d)
    targets, sources = np.divmod(np.argpartition(-strength, count, axis=None)[:count], d)
    if not count:
        return result
    values = np.nan_to_num(rows.residuals[: max(DIRECTED_VALUES // count, 1000)].astype(np.float32))
    values -= values.mean(axis=0)
    values /= np.sqrt(np.mean(values**2, axis=0)) + 1e-30
    values *= np.where(np.einsum("tj,tj,tj->j", values, values, values) < 0, -1, 1).astype(np.float32)
    cause, effect = values[:, sources], values[:, targets]
    together = cause * effect
    signs = np.sign(together.sum(axis=0))
    terms = together * (signs * cause - signs * effect)
    result[targets, sources] = terms.sum(axis=0) / (np.sqrt(np.sum(terms**2, axis=0)) + 1e-30)
    return result - result.T
