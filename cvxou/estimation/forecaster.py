"""The model that forecasts. Unlike the one that was fitted, its errors include the jumps."""

from dataclasses import replace

import numpy as np

from cvxou.checks import Array
from cvxou.convex.certificate import Solution
from cvxou.estimation import noise, start
from cvxou.estimation.loop import Round
from cvxou.estimation.model import Model
from cvxou.estimation.sample import Sample
from cvxou.estimation.spike_and_slab import posterior
from cvxou.estimation.terms import hidden

SHOCK_VALUES = 2**16
"""The size of the sample of forecast errors that a model keeps."""


def forecaster(latest: Round, solution: Solution, shrink: bool) -> Model:
    """In standard units. With `shrink`, the velocity has a spike-and-slab prior too."""
    model, data, sample = latest.state.model, latest.newton.data, latest.sample
    if count := len(model.drivers.effect):
        model = hidden.refined(sample, count).model
    model = start.with_fast(
        replace(model, coef=solution.coef / latest.estimate.units), model.fast, data.steps
    )
    covariance, walk = _shock_cov(latest, model), sample.walk.filter
    # A prior of one lasting jump of ten noise levels keeps a few chance reversals from counting.
    lasting, undone = sample.moments.jumps.energies
    shares = undone / (lasting + undone + 100 * walk.covariances[walk.typical].diagonal())
    shares *= model.coef.diagonal() * model.dt < 0.5
    model = replace(model, shock_cov=covariance, shocks=_shocks(sample), outlier_shares=shares)
    if not shrink:
        return model
    power = (data.counts @ data.lengths * model.dt / covariance.diagonal())[:, None]
    probability, slab = posterior(model.velocity[:, None] ** 2 * power, np.ones_like(power), prior=(1, 1))
    return replace(model, velocity=model.velocity * np.maximum(2 * probability - 1, 0) * slab / (1 + slab))


def _shock_cov(latest: Round, model: Model) -> Array:
    """From the short steps, each scaled to the typical one."""
    data, walk, jumps = latest.newton.data, latest.sample.walk.filter, latest.sample.moments.jumps
    near = (data.lengths < 3 * model.dt) | (data.dof[data.lengths < 3 * model.dt].sum() == 0)
    variances = walk.covariances.diagonal(0, 1, 2)
    roots = np.sqrt(variances[walk.typical] / variances[near])
    squares = noise.innovation_square(model, data, latest.estimate.point.moves)[near]
    covariance = np.sum(squares * roots[:, None] * roots[:, :, None], axis=0) / data.dof[near].sum()
    covariance = (covariance + covariance.T) / 2 + jumps.square / jumps.steps
    np.fill_diagonal(
        covariance, np.maximum(covariance.diagonal(), model.diffusion.diagonal() * model.dt * 0.02)
    )
    # What missing cells add can take an eigenvalue below zero.
    return noise.with_least_eigenvalue(covariance, 0.0)


def _shocks(sample: Sample) -> Array:
    """An evenly spread sample of the one-step errors, scaled to the typical step."""
    rows, walk, jumps = sample.rows, sample.walk.filter, sample.moments.jumps
    lengths = rows.ratios * walk.lengths[rows.bins] / walk.model.dt
    usual = (lengths > 1 / 3) & (lengths < 3)
    stepped = np.flatnonzero(usual if usual.any() else lengths)
    count = min(len(stepped), max(SHOCK_VALUES // sample.size, 64), 2000)
    chosen = stepped[np.linspace(0, len(stepped) - 1, count).astype(np.intp)]
    variances = walk.covariances.diagonal(0, 1, 2)
    scales = variances[walk.typical] / variances[rows.bins[chosen]] / rows.ratios[chosen, None]
    # The velocity holds the jumps' mean.
    shocks = sample.residuals(chosen) * np.sqrt(scales) - jumps.total / jumps.steps
    for column in shocks.T:
        if (holes := np.isnan(column)).any():  # they borrow the series' other errors, to keep its spread
            column[holes] = np.resize(column[~holes], holes.sum())
    return shocks
