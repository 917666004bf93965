"""The Solve half of the loop: proximal Newton steps on the penalised likelihood of one pass's sums."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.convex.loss import Loss
from cvxou.convex.penalties import slope_sequence
from cvxou.convex.problem import Problem
from cvxou.estimation import noise, prior, start
from cvxou.estimation.likelihood import Likelihood, Point
from cvxou.estimation.model import Model
from cvxou.estimation.persistence import Persistence, unit_root_tests
from cvxou.estimation.regression import Regression
from cvxou.estimation.short_paths import SHORT
from cvxou.estimation.state import State
from cvxou.runtime import cached_property
from cvxou.solvers import solve
from cvxou.solvers.active_set import solve_rows
from cvxou.solvers.coupled import Coupled

ROUGH = 0.3
"""Unless told otherwise, the steps stop once no entry moves by this many standard errors."""

MOST_STEPS = 30

LEARNING_ROUNDS = 5
"""The adaptive weights are learned again in at most this many steps for each pass."""

DIVERGED = 1000
"""No sound model leaves errors whose variance is this many times a random walk's."""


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
            quadratic = Likelihood(sums, State(latest, state.pattern, None), short).quadratic(
                Point(latest, data.lengths)
            )
            loss = replace(quadratic, coupled=False).loss(self.least_ridge)
            own = minimise(loss, np.where(state.pattern == 0, 0.0, np.inf), quadratic.coef) / quadratic.units
        left = data.residual_square(-data.lengths[:, None, None] * own)[short].sum(axis=0).diagonal()
        levels = np.sqrt(np.maximum(left / (square + 1e-300), noise.FLOOR))
        weights = prior.first_weights(loss, state.pattern, data.steps) * levels[:, None]
        weights[:, : model.size] *= self.persistence.spurious
        euler = replace(euler, coef=minimise(loss, weights, own * quadratic.units) / quadratic.units)
        # Large edges that cancel in Euler's transition need not do so in the exact one.
        guess = start.logarithm(replace(model, coef=euler.coef), step, data.dof @ short)
        with np.errstate(over="ignore", invalid="ignore"):
            misfit = data.residual_square(Point(guess, data.lengths).moves)[short].sum(axis=0).diagonal()
        if not np.all(misfit <= 4 * square):
            guess = start.logarithm(replace(model, coef=own), step, data.dof @ short)
        return replace(state, model=guess)

    def __call__(self, state: State, penalty: Penalty, tol: float) -> Estimate:
        """Step until no entry moves by `tol` standard errors."""
        rough, ridge = tol >= ROUGH, self.least_ridge
        point, last = self._point(state.model, rough), np.zeros_like(state.pattern)
        likelihood = None
        for turn in range(1, MOST_STEPS + 1):
            model = point.model
            if likelihood is None or turn == 2 or not rough or self.data.panel:
                model = replace(model, diffusion=self.diffusion(model, point.moves))
                likelihood = Likelihood(self.data, replace(state, model=model))
            estimate, ridge = self._step(
                replace(state, model=model), point, likelihood, penalty, ridge, rough
            )
            change = (estimate.state.model.coef - model.coef) * estimate.units
            moved = np.sqrt(np.abs(change * estimate.loss.curvature(change)).max())
            held = start.held_if_fast(estimate.state.model, self.data)
            if turn == MOST_STEPS or (moved < tol and held is estimate.state.model):
                break
            if held is not estimate.state.model:
                point, likelihood = self._point(held, rough), None
            elif np.vdot(change, last) < -0.5 * np.vdot(last, last):  # it swings, so go half way
                point = self._point(replace(model, coef=(model.coef + held.coef) / 2), rough)
            else:
                point = estimate.point
            if turn == LEARNING_ROUNDS:
                penalty = replace(penalty, weights=estimate.weights)
            last, ridge = change, np.clip(ridge / 4, self.least_ridge, 1000)
        return estimate

    def _step(
        self, state: State, point: Point, likelihood: Likelihood, penalty: Penalty, ridge: float, rough: bool
    ) -> tuple[Estimate, float]:
        """Levenberg-Marquardt: stiffen the convex problem until its solution is an improvement."""
        quadratic = likelihood.quadratic(point)
        loss, units, before, weights = quadratic.loss(ridge), quadratic.units, quadratic.coef, penalty.weights
        if weights is None:
            weights = prior.adaptive_weights(loss, before, units, state, self.persistence)
        while True:
            coef = self._solve(loss, penalty, weights, before, rough)
            with np.errstate(over="ignore", invalid="ignore"):
                after = self._point(replace(state.model, coef=coef / units), rough)
                rise = likelihood.rise(point, after)
            if rise + _size(penalty, weights, coef) - _size(penalty, weights, before) < 0.1 or ridge > 1e30:
                return Estimate(
                    replace(state, model=after.model), likelihood, after, loss, units, weights
                ), ridge
            ridge = 4 * ridge if 0.01 < ridge < 1000 else max(100 * ridge, 1e-4)
            loss = quadratic.loss(ridge)

    def _point(self, model: Model, rough: bool) -> Point:
        return Point(model, self.data.lengths, rough and not self.short_paths)

    @cached_property
    def persistence(self) -> Persistence:
        return unit_root_tests(self.data, self.means)

    @property
    def short_paths(self) -> bool:
        return bool(self.data.panel) and self.data.steps < SHORT * self.means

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
            raise FloatingPointError("the Newton steps diverged")
        # In short paths the noise's correlations and the drift's symmetric part are estimated together.
        together = self.short_paths and self.data.steps > 10 * model.size
        return noise.positive(estimate, errors) if together else noise.shrunk(estimate, errors)

    def _solve(self, loss: Loss, penalty: Penalty, weights: Array, coef: Array, rough: bool) -> Array:
        if penalty.norm == "lasso" and rough:
            return minimise(loss, weights * np.where(np.isinf(weights), 1.0, penalty.lam), coef, rounds=4)
        problem = Problem(loss.gram, loss.cross, penalty.norm, loss.precision, weights)
        return solve(problem, penalty.lam, 1e-12, start=coef, threads=self.threads).coef


def minimise(loss: Loss, weights: Array, coef: Array, rounds: int = 50) -> Array:
    """The weighted Lasso from `coef`, to a small fraction of a standard error and with no certificate."""
    if not loss.coupled:
        rows = loss.row_scale[:, None]
        return solve_rows(loss.gram, loss.cross / rows, weights / rows, np.ones(1), coef)[0]
    for latest, residual in islice(Coupled(loss).steps(loss.cross, weights, coef), rounds):
        if residual < 0.01 * len(latest) ** 0.5:
            break
    return latest


def _size(penalty: Penalty, weights: Array, coef: Array) -> float:
    penalised: Mask = (weights > 0) & (weights < np.inf)
    sizes = np.abs(weights[penalised] * coef[penalised])
    if penalty.norm == "slope":
        sizes = np.sort(sizes)[::-1] * slope_sequence(len(sizes))
    return penalty.lam * float(sizes.sum())
