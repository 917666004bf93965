"""The certified fit on all the data, corrected for the length of a step where that is possible."""

from dataclasses import dataclass

import numpy as np

from cvxou.certificate import Solution
from cvxou.checks import Array
from cvxou.estimation.estimator import Estimator, prepare
from cvxou.estimation.sums import Regression
from cvxou.estimation.transition import StepLengths, Transition
from cvxou.problem import Problem
from cvxou.solvers import solve

MAX_CORRECTIONS = 10
MAX_DECAY = 4.0
"""A series that keeps under exp(-4) of itself over a step might as well keep nothing: its rate is unknown."""


@dataclass(frozen=True)
class Final:
    """`regression` is the one that was solved. `transition` is the drift's own, or None for Euler steps."""

    regression: Regression
    problem: Problem
    solution: Solution
    drift: Array
    noise_cov: Array
    transition: Transition | None


def finish(euler: Regression, estimator: Estimator, lam: float, steps: StepLengths, threads: int) -> Final:
    """Linearise the exact transition at the estimate and refit, until the two agree. Failing that, use Euler's."""
    recipe, step = estimator.recipe, steps.shares @ steps.lengths
    regression, latest, transition = euler, estimator, None
    pull, drift = _trial(latest, lam)
    for _ in range(MAX_CORRECTIONS + 1):
        if np.abs(drift.diagonal()).max() * step > MAX_DECAY:
            break
        with np.errstate(over="ignore", invalid="ignore"):
            own = Transition(drift, steps)
            if not np.isfinite(own.rate).all() or np.abs(own.half).max() > 1e4:
                break
        if transition is not None:
            # The error of the linear model in each row's fitted values, in standard errors.
            error = (own.rate - transition.expected_rate(drift)) / np.sqrt(estimator.noise_cov.diagonal())[
                :, None
            ]
            if np.sum(error @ euler.gram * error, axis=1).max() < 0.1:
                return _certified(regression, latest, lam, pull, own, threads)
        try:
            transition, regression = own, own.linearise(euler)
            latest = prepare(regression, recipe, latest.start / latest.standard.units)
        except (ValueError, np.linalg.LinAlgError):  # the half step cannot be undone
            break
        pull, drift = _trial(latest, lam)
    return _certified(euler, estimator, lam, _trial(estimator, lam)[0], None, threads)


def _trial(estimator: Estimator, lam: float) -> tuple[Array | float, Array]:
    if lam > 0:
        return estimator.pull(lam)
    standard = estimator.standard
    return 0.0, standard.loss.newton_on(estimator.weights < np.inf)(standard.loss.cross) / standard.units


def _certified(
    regression: Regression,
    estimator: Estimator,
    lam: float,
    pull: Array | float,
    transition: Transition | None,
    threads: int,
) -> Final:
    problem = estimator.standard.problem(estimator.recipe.norm, estimator.weights, pull)
    solution, noise = solve(problem, lam, threads=threads), estimator.noise_cov
    if transition is not None and estimator.recipe.noise_cov is None:
        noise = noise / np.outer(transition.noise_gain(), transition.noise_gain())
    return Final(regression, problem, solution, solution.coef / estimator.standard.units, noise, transition)
