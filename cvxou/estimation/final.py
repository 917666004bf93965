"""The certified fit on all the data, corrected for the length of a step where the data allow."""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.convex.certificate import Solution
from cvxou.convex.problem import Problem
from cvxou.estimation.estimator import Estimator, prepare
from cvxou.estimation.standard import Standard
from cvxou.estimation.sums import Regression
from cvxou.estimation.transition import StepLengths, Transition, transition_at
from cvxou.solvers import solve

MAX_CORRECTIONS = 10


@dataclass(frozen=True)
class Candidate:
    """A regression and its estimator, with the two results of `Estimator.settle`."""

    regression: Regression
    estimator: Estimator
    drift: Array
    shift: Array


@dataclass(frozen=True)
class Final:
    regression: Regression
    """The one that was solved: its rate is the drift."""
    estimator: Estimator
    problem: Problem
    solution: Solution
    drift: Array
    noise_cov: Array
    transition: Transition | None
    """The drift's own, or None for Euler steps."""
    note: str | None
    """Why the steps are Euler's, if they are."""


def finish(euler: Regression, estimator: Estimator, lam: float, steps: StepLengths, threads: int) -> Final:
    recipe, note, transition = estimator.recipe, None, None
    chosen = plain = Candidate(euler, estimator, *estimator.settle(lam))
    if (corrected := _correct(plain, lam, steps)) is None:
        note = "No drift in continuous time matches these steps, so their length is not corrected for"
    elif not recipe.coarse and _euler_fits_better(plain, *corrected):
        note = "The steps are short, and a sparse drift fits them better as Euler steps than as exact ones"
    else:
        chosen, transition = corrected

    standard, noise = chosen.estimator.standard, chosen.estimator.noise_cov
    problem = standard.problem(recipe.norm, chosen.estimator.weights, chosen.shift * standard.units)
    solution = solve(problem, lam, threads=threads)
    if transition is not None and recipe.noise_cov is None:
        noise = transition.continuous_noise(noise)
    note = note and f"{note}: the transition is I - drift dt."
    return Final(
        chosen.regression,
        chosen.estimator,
        problem,
        solution,
        solution.coef / standard.units,
        noise,
        transition,
        note,
    )


def _correct(plain: Candidate, lam: float, steps: StepLengths) -> tuple[Candidate, Transition] | None:
    """Linearise the exact transition at the estimate and refit, until the two agree."""
    euler, recipe = plain.regression, plain.estimator.recipe
    latest, around = plain, transition_at(plain.drift, steps)
    if around is None:
        return None

    def size(change: Array) -> float:
        """In squared standard errors, for the row that changes most."""
        return float(np.max(np.vecdot(change @ euler.gram, change) / plain.estimator.noise_cov.diagonal()))

    # The weights that were validated stand, unless the correction is large enough to make or unmake an edge.
    relearn = size(around.rate - plain.drift) > 1 and bool(plain.drift[recipe.pattern == 1].any())
    for _ in range(MAX_CORRECTIONS):
        regression = around.linearise(euler)
        estimator = prepare(regression, recipe, latest.estimator, rounds=int(relearn))
        latest = Candidate(regression, estimator, *estimator.settle(lam))
        expected, around = around.expected_rate(latest.drift), transition_at(latest.drift, steps)
        if around is None:
            break
        if size(around.rate - expected) < 0.1:
            return latest, around
    return None


def _euler_fits_better(plain: Candidate, corrected: Candidate, transition: Transition) -> bool:
    """An exact step links series two edges apart, and an Euler step does not. Ask the likelihood which holds.

    Exact steps are the model, so Euler's must be e times as likely.
    """
    standard = plain.estimator.standard
    support = (plain.drift != 0) & (corrected.drift != 0)
    links = (transition.rate - transition.drift) * standard.units
    return _least_loss(standard, support, 0 * links) < _least_loss(standard, support, links) - 1


def _least_loss(standard: Standard, support: Mask, offset: Array) -> float:
    """The least value of the loss at `offset` plus any matrix on `support`."""
    loss, offset = standard.loss, offset * ~support
    return float(loss.value(offset + standard.minimise(loss.gradient(offset), support)))
