"""The proof that a matrix solves a problem: a duality gap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.loss import inner
from cvxou.convex.problem import Problem
from cvxou.linalg import sparse_places
from cvxou.runtime import serial_blas


@dataclass(frozen=True, eq=False)
class Solution:
    """A matrix, its objective F(coef), and a proven bound on (F(coef) - min F) / problem.depth."""

    coef: Array
    objective: float
    gap: float


@dataclass(frozen=True)
class Certificate:
    """As in `Solution`, with a bound on the Frobenius distance to the minimiser (inf for a singular gram)."""

    objective: float
    gap: float
    distance: float


class NotCertifiedError(RuntimeError):
    """A solver could not prove its answer. `solution` is the best that it reached."""

    def __init__(self, message: str, solution: Solution) -> None:
        super().__init__(message)
        self.solution = solution

    def __reduce__(self) -> tuple[type, tuple[str, Solution]]:
        return type(self), (str(self), self.solution)


def certify(problem: Problem, lam: float, coef: ArrayLike) -> Certificate:
    """Bound how far any matrix is from solving `problem` at `lam`."""
    lam = checks.number("lam", lam, zero=True)
    coef = checks.array("coef", coef, problem.shape)
    if coef[problem.forbidden].any():
        return Certificate(np.inf, np.inf, np.inf)
    with np.errstate(over="ignore", invalid="ignore"), serial_blas():
        solution = assess(problem, np.array([lam]), coef[None])[0]
    # F is strongly convex, so excess >= least curvature * distance^2 / 2.
    excess = max(solution.gap, problem.floor) * problem.depth if solution.gap < np.inf else np.inf
    least = problem.loss.least_curvature
    distance = float(np.sqrt(2 * excess / least)) if least > 0 else np.inf
    return Certificate(solution.objective, solution.gap, distance)


def assess(problem: Problem, lams: Array, coefs: Array) -> list[Solution]:
    """The objective and gap of each matrix in a stack, whose forbidden entries must be zero.

    Write f for the loss and P for the weighted norm. Any Z that is zero on the free entries and has dual norm
    at most lam gives min F >= min f + <Z, .>. We minimise over the free entries, take the gradient R at that
    point B', and use Z = -t R, with t <= 1 as large as is allowed. As f is quadratic,

        F(B) - min F <= f(B) - f(B') + lam P(B) + t <R, B'> + (1 - t)^2 (f(B') - min f).

    No inverse of the gram appears, so it may be singular.
    """
    loss, norm = problem.loss, problem.norm
    places = sparse_places(coefs) if len(coefs) == 1 else None
    gradients, penalties = loss.gradient(coefs, places), lams * norm.value(coefs, places)
    slopes = inner(coefs, gradients, places)
    values = (slopes + inner(coefs, loss.cross, places)) / 2

    gains, residuals = np.zeros(len(lams)), gradients
    if problem.free_step is not None:
        steps = np.stack([problem.free_step(gradient) for gradient in gradients])
        gains, residuals = -inner(steps, gradients) / 2, loss.curvature(steps)
        residuals += gradients
        slopes = inner(coefs, residuals, places) + inner(steps, residuals)
    t = lams / np.maximum(norm.dual(residuals), np.maximum(lams, 1e-300))
    excesses = gains + penalties + t * slopes + (1 - t) ** 2 * np.maximum(values - gains + loss.depth, 0)

    for k in (lams == 0).nonzero()[0]:  # every entry is free, so the excess is known outright
        excesses[k] = -inner(problem.unpenalised_step(gradients[k]), gradients[k]) / 2
    return [
        Solution(coef, objective, _relative(excess, problem.depth))
        for coef, objective, excess in zip(
            coefs, (values + penalties).tolist(), excesses.tolist(), strict=True
        )
    ]


def _relative(excess: float, depth: float) -> float:
    """A bound below zero is rounding, and its size is the fairer figure. NaN proves nothing."""
    if excess == 0:
        return 0.0
    return abs(excess) / depth if depth > 0 and abs(excess) < np.inf else np.inf
