"""From the loop's last round to the certified solution and its records, in the data's own units."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.convex.certificate import NotCertifiedError, Solution
from cvxou.convex.loss import Loss
from cvxou.convex.problem import Problem
from cvxou.estimation import noise, remarks, start, tuning
from cvxou.estimation.debiasing import beside_chosen
from cvxou.estimation.evidence import effects, links
from cvxou.estimation.likelihood import Quadratic
from cvxou.estimation.loop import Loop, Round
from cvxou.estimation.model import Model
from cvxou.estimation.newton import Penalty
from cvxou.estimation.records import Evidence, Finding, Jumps, PathSums, Uncertainty
from cvxou.estimation.sample import Sample
from cvxou.estimation.search import fitted
from cvxou.estimation.spike_and_slab import posterior
from cvxou.estimation.terms import hidden, subjects
from cvxou.estimation.uncertainty import uncertainty
from cvxou.linalg import unit_diagonal
from cvxou.solvers import solve

SHOCK_VALUES = 2**16
"""The size of the sample of forecast errors that a model keeps."""


@dataclass(frozen=True)
class Conclusion:
    """The part of `Fit` that estimation fills in."""

    model: Model
    lam: float
    lam_rule: str
    gap: float
    problem: Problem
    units: Array
    uncertainty: Uncertainty | None
    evidence: Evidence
    findings: tuple[Finding, ...]
    path_sums: PathSums | None
    validation: Any
    """A function that makes it, since few users ask for it."""
    jumps: Jumps
    reverting: Mask
    steps: int
    notes: tuple[str, ...]


def conclude(loop: Loop) -> Conclusion:
    """Find the terms with the adaptive penalty, and then fit them with the one that was asked for."""
    searched, (latest, penalty, rule) = fitted(loop)
    estimate, data, scale = latest.estimate, latest.newton.data, loop.scale
    same_step = links(latest)
    problem, solution = certified(latest, penalty)
    model = finished(latest, solution, shrink=loop.request.penalty == "adaptive" and penalty.lam > 0)
    d, to_data = model.size, replace(model, coef=np.ones_like(model.coef)).rescaled(scale).coef

    quadratic = estimate.likelihood.quadratic(estimate.point)
    support = _support(searched.latest, quadratic)
    lagged = effects(latest, quadratic, support)
    errors, widening = uncertainty(latest, quadratic, support, quadratic.units / to_data, searched.failed)

    units = estimate.units / to_data
    units[:, :d] /= np.where(model.stretch != 0, model.stretch, 1.0)
    sizes, jumps = latest.sample.moments.sizes, latest.sample.moments.jumps
    seasonal = (
        np.diff(model.baseline(latest.sample.rows.times[:2000]), axis=0)
        if model.baseline.coef.size
        else np.zeros((1, d))
    )
    shares = latest.raw_errors / np.maximum(sizes[3] + sizes[1] * np.mean(seasonal**2, axis=0), 1e-300)
    calm = np.minimum(model.diffusion.diagonal() * model.dt / model.shock_cov.diagonal(), 1)
    judge = partial(
        tuning.validation, problem, solution.coef, units, data.steps, shares, calm, penalty.lam > 0
    )
    rows, series = jumps.largest.table[:, :2].T.astype(np.intp)
    return Conclusion(
        model=model.rescaled(scale),
        lam=penalty.lam,
        lam_rule=rule,
        gap=solution.gap,
        problem=problem,
        units=units,
        uncertainty=errors,
        evidence=Evidence(*lagged, *same_step),
        findings=remarks.findings(loop, latest, searched.checks),
        path_sums=_path_sums(latest, scale[:d]),
        validation=judge if data.steps >= 10 else None,
        jumps=Jumps(jumps.counts, rows, series, jumps.largest.table[:, 2] * scale[series]),
        reverting=latest.newton.persistence.reverting,
        steps=jumps.steps,
        notes=tuple(remarks.notes(loop, latest, model, errors, widening)),
    )


def certified(latest: Round, penalty: Penalty) -> tuple[Problem, Solution]:
    """The last convex problem, solved with a certificate."""
    estimate, loss = latest.estimate, latest.estimate.loss
    coef = estimate.state.model.coef * estimate.units

    def attempt(loss: Loss) -> tuple[Problem, Solution]:
        problem = Problem(loss.gram, loss.cross, penalty.norm, loss.precision, estimate.weights)
        return problem, solve(problem, penalty.lam, start=coef, threads=latest.newton.threads)

    try:
        return attempt(loss)
    except (
        NotCertifiedError,
        ValueError,
    ):  # a stiffer problem with the same gradient has the same fixed point
        assert loss.precision is not None
        precision = loss.precision * (1 + 1e-6 * np.eye(len(coef)))
        return attempt(
            Quadratic(coef, loss.gradient(coef), loss.gram, precision, True, estimate.units).loss(1e-3)
        )


def finished(latest: Round, solution: Solution, shrink: bool) -> Model:
    """The model that forecasts, in standard units: its errors include the jumps."""
    model, data, sample = latest.state.model, latest.newton.data, latest.sample
    if count := len(model.drivers.effect):
        model = hidden.refined(sample, count).model
    model = replace(model, coef=solution.coef / latest.estimate.units)
    model, jumps, walk = (
        start.with_fast(model, model.fast, data.steps),
        sample.moments.jumps,
        sample.walk.filter,
    )
    # Each bin's squares are scaled to the typical step's.
    variances, typical = walk.covariances.diagonal(0, 1, 2), walk.covariances[walk.typical].diagonal()
    near = (data.lengths < 3 * model.dt) | (data.dof[data.lengths < 3 * model.dt].sum() == 0)
    roots = np.sqrt(typical / variances)[near]
    squares = (
        noise.innovation_square(model, data, latest.estimate.point.moves)[near]
        * roots[:, None]
        * roots[:, :, None]
    )
    covariance = squares.sum(axis=0) / data.dof[near].sum() + jumps.square / jumps.steps
    covariance = (covariance + covariance.T) / 2
    np.fill_diagonal(
        covariance, np.maximum(covariance.diagonal(), model.diffusion.diagonal() * model.dt * 0.02)
    )
    deviations = np.sqrt(covariance.diagonal())  # what missing cells add can take an eigenvalue below zero
    covariance = (
        noise.with_least_eigenvalue(unit_diagonal(covariance), 0.0) * deviations * deviations[:, None]
    )
    shocks = _shocks(latest.sample)
    # A prior of one lasting jump of ten noise levels keeps a few chance reversals from counting.
    lasting, undone = jumps.energies
    shares = undone / (lasting + undone + 100 * typical) * (model.coef.diagonal() * model.dt < 0.5)
    model = replace(model, shock_cov=covariance, shocks=shocks, outlier_shares=shares)
    if not shrink:
        return model
    # Most series have no steady rise or fall, so the velocity has a spike at zero too.
    power = (data.counts @ data.lengths * model.dt / covariance.diagonal())[:, None]
    probability, slab = posterior(model.velocity[:, None] ** 2 * power, np.ones_like(power), prior=(1, 1))
    return replace(model, velocity=model.velocity * np.maximum(2 * probability - 1, 0) * slab / (1 + slab))


def _shocks(sample: Sample) -> Array:
    """An evenly spread sample of the one-step errors, scaled to the typical step."""
    rows, walk, d = sample.rows, sample.walk.filter, sample.size
    lengths = rows.ratios * walk.lengths[rows.bins] / walk.model.dt
    stepped = np.flatnonzero(
        (lengths > 1 / 3) & (lengths < 3) if np.any((lengths > 1 / 3) & (lengths < 3)) else lengths
    )
    count = min(len(stepped), max(SHOCK_VALUES // d, 64), 2000)
    chosen = stepped[np.linspace(0, len(stepped) - 1, count).astype(np.intp)]
    variances = walk.covariances.diagonal(0, 1, 2)
    scales = variances[walk.typical] / variances[rows.bins[chosen]] / rows.ratios[chosen, None]
    shocks = sample.residuals(chosen) * np.sqrt(scales)
    shocks -= sample.moments.jumps.total / sample.moments.jumps.steps  # the velocity holds the jumps' mean
    for column in shocks.T:
        if (holes := np.isnan(column)).any():  # they borrow the series' other errors, to keep its spread
            column[holes] = np.resize(column[~holes], holes.sum())
    return shocks


def _support(searched: Round, quadratic: Quadratic) -> Mask:
    """The entries beside which the others are tested. A rate is among them only if it is evident."""
    support, d = (searched.state.model.coef != 0) | (searched.state.pattern == 0), searched.state.model.size
    persistence = searched.newton.persistence
    if persistence.walks.any():
        found = beside_chosen(quadratic.loss(searched.newton.least_ridge), quadratic.coef, support, d, 1)[1]
        evident = replace(persistence, statistics=np.sqrt(found.chi_squares.diagonal())).reverting
        support[np.diag_indices(d)] &= ~persistence.walks | evident
    return support


def _path_sums(latest: Round, scale: Array) -> PathSums | None:
    sums, square = subjects.path_sums(latest.sample), np.outer(scale, scale)
    return sums and PathSums(sums.gram * square, sums.cross * square, sums.variances * scale**2, sums.steps)
