"""The Solve half of the loop: proximal Newton steps on the penalised likelihood of one pass's sums."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.convex.loss import Loss
from cvxou.convex.penalties import slope_sequence
from cvxou.convex.problem import Problem
from cvxou.estimation import noise, prior, start
from cvxou.estimation.likelihood import Likelihood, Point, Quadratic
from cvxou.estimation.model import Model
from cvxou.estimation.persistence import Persistence, unit_root_tests
from cvxou.estimation.regression import Regression
from cvxou.estimation.short_paths import SHORT
from cvxou.estimation.state import State
from cvxou.runtime import cached_property
from cvxou.solvers import solve
from cvxou.solvers.active_set import solve_rows
from cvxou.solvers.coupled import Coupled

LEARNING_ROUNDS = int(__import__('os').environ.get('LR',5))
"""The adaptive weights are learned again in at most this many steps for each pass."""

DIVERGED = 1000
"""No sound model leaves errors whose variance is this many times a random walk's."""


class Unfit(ValueError):
    """The data cannot bear this model."""


@dataclass(frozen=True)
class Penalty:
    """lam times a weighted norm."""

    norm: str = "lasso"
    lam: float = 1.0
    weights: Array | None = None
    """None learns them at each step."""


@dataclass(frozen=True)
class Estimate:
    """The last convex problem, and the model that solves it."""

    state: State
    likelihood: Likelihood
    point: Point
    loss: Loss
    units: Array
    weights: Array


@dataclass(frozen=True)
class Newton:
    data: Regression
    known_noise: Array | None
    means: int
    """The number of means that are fitted to each series."""
    threads: int = 1

    def from_scratch(self, state: State) -> State:
        """A generous Lasso on the short steps, with Euler's transition, and then its logarithm."""
        data, model = self.data, state.model
        short = (data.lengths < 1.2 * model.dt) | (data.dof[data.lengths < 1.2 * model.dt].sum() < 3)
        step = float(np.average(data.lengths, weights=data.counts * short))
        euler = replace(model, coef=np.zeros_like(model.coef), exact=False, fast_rates=np.zeros(model.size))
        # The free entries are fitted alone first. Nickell's bias depends on them, so it takes a few turns.
        own = euler.coef
        for sums in [replace(data, panel=None)] + [data] * (5 if data.panel else 0):
            square = data.residual_square(-data.lengths[:, None, None] * own)[short].sum(axis=0).diagonal()
            latest = replace(euler, coef=own, diffusion=np.diag(square / (data.dof @ short * step) + 1e-12))
            quadratic = Likelihood(sums, State(latest, state.pattern, None), short).quadratic(Point(latest, data.lengths))
            loss = replace(quadratic, coupled=False).loss(self.least_ridge)
            own = minimise(loss, np.where(state.pattern == 0, 0.0, np.inf), quadratic.coef) / quadratic.units
        left = data.residual_square(-data.lengths[:, None, None] * own)[short].sum(axis=0).diagonal()
        levels = np.sqrt(np.maximum(left / (square + 1e-300), noise.FLOOR))
        weights = prior.first_weights(loss, state.pattern) * levels[:, None]
        weights[:, : model.size] *= self.persistence.spurious
        euler = replace(euler, coef=minimise(loss, weights, own * quadratic.units) / quadratic.units)
        # Large edges that cancel in Euler's transition need not do so in the exact one.
        starts = [start.logarithm(replace(model, coef=coef), step, data.dof @ short) for coef in (euler.coef, own)]
        with np.errstate(over="ignore", invalid="ignore"):
            misfit = data.residual_square(Point(starts[0], data.lengths).moves)[short].sum(axis=0).diagonal()
        return replace(state, model=starts[0 if np.all(misfit <= 4 * square) else 1])

    def __call__(self, state: State, penalty: Penalty, tol: float, steps: int = 30) -> Estimate:
        """Step until no entry moves by `tol` standard errors."""
        data, ridge, weights = self.data, self.least_ridge, penalty.weights
        point, last = Point(state.model, data.lengths), np.zeros_like(state.pattern)
        for turn in range(steps):
            model = point.model
            if turn < 2 or tol < 0.01 or data.panel:
                model = replace(model, diffusion=self.diffusion(model, point.moves))
                likelihood = Likelihood(data, replace(state, model=model))
            elif model.fast_rates is not likelihood.model.fast_rates:
                likelihood = Likelihood(data, replace(state, model=model))
            quadratic = likelihood.quadratic(point)
            loss, units = quadratic.loss(ridge), quadratic.units
            if penalty.weights is None and turn < LEARNING_ROUNDS:
                weights = prior.adaptive_weights(
                    loss, quadratic.coef, units, state.pattern, state.cross_lags, self.persistence, model.fast, state.empirical_null
                )
            assert weights is not None
            while True:  # Levenberg-Marquardt: stiffen the problem until its solution is an improvement
                coef = self._solve(loss, penalty, weights, quadratic, tol)
                with np.errstate(over="ignore", invalid="ignore"):
                    after = Point(replace(model, coef=coef / units), data.lengths)
                    rise = likelihood.rise(point, after)
                rise += _size(penalty, weights, coef) - _size(penalty, weights, quadratic.coef)
                if rise < 0.1 or ridge > 1e30:
                    break
                loss = quadratic.loss(ridge := max(100 * ridge, 1e-4) if not 0.01 < ridge < 1000 else 4 * ridge)
            change = coef - quadratic.coef
            moved = np.sqrt(np.abs(change * loss.curvature(change)).max())
            estimate = Estimate(replace(state, model=after.model), likelihood, after, loss, units, weights)
            ridge = np.clip(ridge / 4, self.least_ridge, 1000)
            if np.vdot(change, last) < -0.5 * np.vdot(last, last):  # it swings, so go half way
                after = Point(replace(model, coef=(coef - change / 2) / units), data.lengths)
            point, last = after, change
            if (slowed := start.held_if_fast(after.model, data)) is not after.model:
                point = Point(slowed, data.lengths)
            elif moved < tol:
                break
        return estimate

    @cached_property
    def persistence(self) -> Persistence:
        return unit_root_tests(self.data, self.means)

    @property
    def least_ridge(self) -> float:
        """Enough to make the gram regular, and more if there are too few steps for that."""
        return 1e-10 if self.data.steps > self.data.gram.shape[1] else 1e-3

    def diffusion(self, model: Model, moves: Array) -> Array:
        if self.known_noise is not None:
            return self.known_noise
        estimate, errors = noise.diffusion(model, self.data, moves)
        steady = self.data.increment_var + model.shock_cov.diagonal()
        if not np.all(estimate.diagonal() * model.dt < DIVERGED * steady):
            raise Unfit("the fit diverged under the exact transition; try transition='euler'")
        # In short paths the noise's correlations and the drift's symmetric part are estimated together.
        short = self.data.panel and self.data.steps < SHORT * self.means and self.data.steps > 10 * model.size
        return noise.positive(estimate, errors) if short else noise.shrunk(estimate, errors)

    def _solve(self, loss: Loss, penalty: Penalty, weights: Array, quadratic: Quadratic, tol: float) -> Array:
        if penalty.norm == "lasso" and tol >= 0.01:
            return minimise(loss, weights * np.where(np.isinf(weights), 1.0, penalty.lam), quadratic.coef)
        problem = Problem(loss.gram, loss.cross, penalty.norm, loss.precision, weights)
        return solve(problem, penalty.lam, 1e-12, start=quadratic.coef, threads=self.threads).coef


def minimise(loss: Loss, weights: Array, coef: Array) -> Array:
    """The weighted Lasso from `coef`, to a small fraction of a standard error and with no certificate."""
    if not loss.coupled:
        rows = loss.row_scale[:, None]
        return solve_rows(loss.gram, loss.cross / rows, weights / rows, np.ones(1), coef)[0]
    for latest, residual in islice(Coupled(loss).steps(loss.cross, weights, coef), 200):
        if residual < 0.01 * len(latest) ** 0.5:
            break
    return latest


def _size(penalty: Penalty, weights: Array, coef: Array) -> float:
    penalised: Mask = (weights > 0) & (weights < np.inf)
    sizes = np.abs(weights[penalised] * coef[penalised])
    if penalty.norm == "slope":
        sizes = np.sort(sizes)[::-1] * slope_sequence(len(sizes))
    return penalty.lam * float(sizes.sum())
