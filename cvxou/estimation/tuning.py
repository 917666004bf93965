"""Akaike's criterion along a path of penalties: the choice of lam, and the skill to expect on new data."""

from collections.abc import Iterator

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.convex.loss import Loss
from cvxou.convex.problem import Problem
from cvxou.estimation.newton import minimise
from cvxou.estimation.records import Validation
from cvxou.estimation.sparsity import product
from cvxou.solvers import solve

LAMS = 2.0 ** np.arange(4, -5.1, -0.5)
"""In standard errors, falling."""

PATIENCE = 3
"""The path stops this many values after the criterion's minimum."""

SHOWN = 12
"""The entries whose path is kept."""


def criterion_path(problem: Problem, steps: float) -> Iterator[tuple[float, float, Array]]:
    """Each lam, its corrected Akaike criterion, and its solution.

    The degrees of freedom are the non-zero entries (Zou, Hastie and Tibshirani, 2007), and for Slope the
    distinct sizes among them (Minami, 2020).
    """
    coef, values, count = np.zeros_like(problem.cross), [], steps * len(problem.cross)
    for lam in LAMS.tolist():
        if problem.penalty == "lasso":
            coef = minimise(problem.loss, problem.weights * lam, coef, rounds=10)
        else:
            coef = solve(problem, lam, 1e-5, start=coef, threads=1).coef
        sizes = np.abs(coef[problem.penalised & (coef != 0)])
        dof = np.sum(problem.free) + len(np.unique(sizes.round(9)) if problem.penalty == "slope" else sizes)
        values.append(float(problem.loss.value(coef)) + dof * count / max(count - dof - len(coef), 1))
        yield lam, values[-1], coef
        if len(values) > np.argmin(values) + PATIENCE and values[-1] > min(values):
            return


def best_lam(problem: Problem, steps: float) -> float:
    return min(criterion_path(problem, steps), key=lambda point: point[1])[0]


def without_edges(gram: Array, coef: Array, free: Mask) -> tuple[Array, Array]:
    """The nearest model that has only rates and free entries, and each series' squared error that it adds."""
    weights = np.where(free | (np.eye(len(coef), len(gram)) * coef != 0), 0.0, np.inf)
    alone = minimise(Loss(gram, -product(coef, gram)), weights, coef * (weights == 0))
    return alone, np.vecdot(product(alone - coef, gram), alone - coef)


def validation(
    problem: Problem, coef: Array, units: Array, steps: float, shares: Array, noise: Array, path: bool
) -> Validation:
    """The record for `Fit`.

    Args:
        shares: Each series' squared one-step error on the data, over a random walk's.
        noise: The share of that error that is not jumps.
        path: Whether there is a penalty to follow.
    """
    d, (alone, lost) = len(coef), without_edges(problem.gram, coef, problem.free)
    lost *= noise / steps

    def skill(rise: Array, entries: Array) -> float:
        """Akaike's final prediction error."""
        fitted = np.minimum(np.count_nonzero(entries, axis=1) + 1, 0.9 * steps)
        return float(1 - np.mean(shares * (1 + rise) * (steps + fitted) / (steps - fitted)))

    points = list(criterion_path(problem, steps)) if path else []
    lams, values = (np.array([point[k] for point in points]) for k in (0, 1))
    strength = np.abs(points[-1][2][:, :d]) * ~np.eye(d, dtype=bool) if path else np.zeros((d, d))
    order = np.argsort(-strength, axis=None, kind="stable")[: min(np.count_nonzero(strength), SHOWN)]
    entries = np.column_stack(np.divmod(order, d))
    drifts = np.array([(point[2] / units)[tuple(entries.T)] for point in points]).reshape(
        len(lams), len(entries)
    )
    loss = 2 * (values - values[:1]) / (steps * d)
    return Validation(
        lams, loss, np.zeros(len(lams)), entries, drifts, skill(0 * lost, coef), skill(lost, alone)
    )
