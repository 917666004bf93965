"""From the loop's last round to the records, in the data's own units."""

from dataclasses import dataclass, replace

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.estimation_new import inference, noise, short_paths
from cvxou.estimation_new.loop import Loop, Round
from cvxou.estimation_new.records import Uncertainty
from cvxou.estimation_new.likelihood import Quadratic
from cvxou.linalg import factor

MIN_DOF = 5


def uncertainty(loop: Loop, latest: Round, quadratic: Quadratic, failed: bool) -> Uncertainty | None:
    estimate, data, state = latest.estimate, latest.newton.data, latest.state
    model = state.model
    d, p = model.coef.shape
    if data.steps - d < MIN_DOF:
        return None
    persistence = latest.newton.persistence
    walks, shared = persistence.scores < 2.33, bool(loop.request.mean) and len(model.path_centres) < 2
    common = np.r_[~walks, np.ones(p - d, bool)] & (data.steps > 2 * p)
    support = (model.coef != 0) | (state.pattern == 0)
    own = np.arange(d)
    alone = inference.conditional(quadratic.loss(1e-10), quadratic.coef, support, d)
    support[own, own] = ~walks | (alone.chi_squares.diagonal() > 2.86**2)
    found = inference.unpenalised(estimate, quadratic, common, support, inference.score_bias(estimate, quadratic, shared))
    result, variance = found.estimate, found.variance
    alone = own[~common[:d]]
    errors = np.sqrt(variance[alone, alone])
    centre = persistence.walk_mean if persistence.means < 2 else 0.42
    result[alone, alone] -= errors * centre**2 / np.maximum(result[alone, alone] / errors, centre)

    ratio = estimate.likelihood.curvature_ratio(estimate.point, quadratic)
    inflation = 1 / ratio * sandwich(latest, quadratic, common, failed)
    inflation[:, :d] *= np.where(np.eye(d, dtype=bool), 1, persistence.spurious ** ~common[:d])
    if data.panel:
        typical = latest.sample.walk.filter.typical
        keeps, noises = 1 + estimate.point.moves[typical].diagonal(), estimate.likelihood.covariances[typical].diagonal()
        inflation[own, own] *= short_paths.rate_inflation(data, keeps, noises, estimate.likelihood.start)
    step = quadratic.coef + (result - quadratic.coef) / ratio
    scores = np.where(result[:, :d] != 0, step[:, :d] / np.where(result[:, :d] != 0, result[:, :d], 1), 1) ** 2 if state.cross_lags == 1 else 1
    dof = data.steps - max(common.sum(), support.sum(axis=1).max())
    p_values = inference.p_values(found.chi_squares * scores / inflation[:, :d], state.cross_lags, dof)
    scale = loop.scale
    to_data = scale[:d, None] / np.r_[np.tile(scale[:d], model.lags), scale[d:], scale[d:]] / quadratic.units
    step, errors = step * to_data, np.sqrt(variance * inflation) * to_data
    drift, stderr = step[:, :d] * model.stretch, errors[:, :d] * np.abs(model.stretch)
    fast = own[model.fast]
    drift[fast, fast], stderr[fast, fast] = model.fast_rates[fast], errors[fast, fast] * np.exp(model.fast_rates[fast] * model.dt)
    first = model.lags * d
    return Uncertainty(drift, stderr, dof, p_values, errors[:, first : first + len(model.input_centre)])


def sandwich(latest, quadratic, common, failed):
    return 1.0
