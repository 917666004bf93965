"""From the loop's last round to the certified solution and its records, in the data's own units."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.convex.certificate import NotCertifiedError, Solution
from cvxou.convex.loss import Loss
from cvxou.convex.problem import Problem
from cvxou.estimation import remarks, tuning
from cvxou.estimation.debiasing import beside_chosen
from cvxou.estimation.evidence import effects, links
from cvxou.estimation.forecaster import forecaster
from cvxou.estimation.likelihood import Quadratic
from cvxou.estimation.loop import Loop, Round
from cvxou.estimation.model import Model
from cvxou.estimation.newton import Penalty
from cvxou.estimation.records import Evidence, Finding, Jumps, PathSums, Uncertainty
from cvxou.estimation.search import fitted
from cvxou.estimation.terms import subjects
from cvxou.estimation.uncertainty import uncertainty
from cvxou.solvers import solve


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
    estimate, scale = latest.estimate, loop.scale
    same_step = links(latest)
    problem, solution = certified(latest, penalty)
    model = forecaster(latest, solution, shrink=loop.request.penalty == "adaptive" and penalty.lam > 0)
    d, to_data = model.size, replace(model, coef=np.ones_like(model.coef)).rescaled(scale).coef

    quadratic = estimate.likelihood.quadratic(estimate.point)
    support = _support(searched.latest, quadratic)
    lagged = effects(latest, quadratic, support)
    errors, widening = uncertainty(latest, quadratic, support, quadratic.units / to_data, searched.failed)

    units = estimate.units / to_data
    units[:, :d] /= np.where(model.stretch != 0, model.stretch, 1.0)
    jumps = latest.sample.moments.jumps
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
        validation=_validation(latest, model, problem, solution.coef, units, penalty.lam),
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
    except (NotCertifiedError, ValueError):
        # A stiffer problem with the same gradient has the same fixed point.
        assert loss.precision is not None
        precision = loss.precision * (1 + 1e-6 * np.eye(len(coef)))
        return attempt(
            Quadratic(coef, loss.gradient(coef), loss.gram, precision, True, estimate.units).loss(1e-3)
        )


def _validation(latest: Round, model: Model, problem: Problem, coef: Array, units: Array, lam: float) -> Any:
    """The function that makes the record, or None if the steps are too few."""
    steps, sizes = latest.newton.data.steps, latest.sample.moments.sizes
    if steps < 10:
        return None
    # A random walk's errors hold the baseline's moves too.
    moves = np.diff(model.baseline(latest.sample.rows.times[:2000]), axis=0)
    shares = latest.raw_errors / np.maximum(sizes[3] + sizes[1] * np.mean(moves**2, axis=0), 1e-300)
    calm = np.minimum(model.diffusion.diagonal() * model.dt / model.shock_cov.diagonal(), 1)
    return partial(tuning.validation, problem, coef, units, steps, shares, calm, lam > 0)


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
