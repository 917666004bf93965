"""The proof that a matrix solves a problem: a duality gap."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import EPS, Array
from cvxou.convex.loss import inner
from cvxou.convex.problem import Problem, check_problem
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
    """Bound how far any matrix is from solving `problem` at `lam`, without knowing the solution.

    Args:
        problem: A `Problem`.
        lam: The strength of the penalty.
        coef: A q x p matrix from any solver. A vector stands for one row.

    Returns:
        A `Certificate`: the `objective`, the `gap`, and the `distance` that the minimiser lies within.

    Example:
        >>> round(certify(Problem([[1]], [[-3]]), 1, [[1]]).distance, 6)
        1.0
    """
    check_problem(problem)
    lam = checks.number("lam", lam, zero=True)
    coef = problem.matrix("coef", coef)
    if coef[problem.forbidden].any():
        return Certificate(np.inf, np.inf, np.inf)
    with np.errstate(over="ignore", invalid="ignore"), serial_blas():
        solution = assess(problem, np.array([lam]), coef[None])[0]
    # F is strongly convex, so excess >= least curvature * distance^2 / 2.
    excess = max(solution.gap, problem.floor) * problem.depth_bound if solution.gap < np.inf else np.inf
    least = problem.loss.least_curvature
    distance = float(np.sqrt(2 * excess / least)) if least > 0 else np.inf
    return Certificate(solution.objective, solution.gap, distance)


def assess(problem: Problem, lams: Array, coefs: Array, gradients: Array | None = None) -> list[Solution]:
    """The objective and gap of each matrix in a stack, whose forbidden entries must be zero.

    Write f for the loss and P for the weighted norm. Any Z that is zero on the free entries and has dual norm
    at most lam gives min F >= min f + <Z, .>. We minimise over the free entries, take the gradient R at that
    point B', and use Z = -t R, with t <= 1 as large as is allowed. As f is quadratic,

        F(B) - min F <= f(B) - f(B') + lam P(B) + t <R, B'> + (1 - t)^2 (f(B') - min f).

    No inverse of the gram appears, so it may be singular.
    """
    loss, norm = problem.loss, problem.norm
    places = sparse_places(coefs) if len(coefs) == 1 else None
    gradients = loss.gradient(coefs, places) if gradients is None else gradients
    slopes, linears = inner(coefs, gradients, places), inner(coefs, loss.cross, places)
    if places is None:
        squares = inner(coefs * coefs, loss.diagonal)
    else:
        rows, columns = np.divmod(places, problem.size)
        squares = np.array([coefs.take(places) ** 2 @ (loss.row_scale[rows] * loss.gram.diagonal()[columns])])

    gains, residuals, pulls = np.zeros(len(lams)), gradients, slopes
    if problem.free_step is not None:
        steps = problem.free_step(gradients)
        gains, residuals = -inner(steps, gradients) / 2, loss.curvature(steps)
        residuals += gradients
        pulls = inner(coefs, residuals, places) + inner(steps, residuals)
    duals = norm.dual(residuals, float(lams[0]) if len(lams) == 1 else 0.0)
    terms = np.array([lams, norm.value(coefs, places), slopes, linears, squares, gains, pulls, duals])
    return from_terms(problem, coefs, terms)


def from_terms(problem: Problem, coefs: Array, terms: Array) -> list[Solution]:
    """The bound in `assess`, from a column for each matrix.

    The rows are lam, P(B), <B, gradient>, <B, cross>, <B * B, the Hessian's diagonal>, f(B) - f(B'), <R, B'>,
    and the dual norm of R.
    """
    loss = problem.loss
    solutions, growth, depth, floor = [], math.sqrt(problem.cross.size), problem.depth_bound, problem.floor
    for k, (lam, size, slope, linear, square, gain, pull, dual) in enumerate(terms.T.tolist()):
        value, penalty = (slope + linear) / 2, lam * size
        if lam == 0:  # every entry is free, so the excess is known outright
            gradient = loss.gradient(coefs[k])
            excess = -float(inner(problem.unpenalised_step(gradient), gradient)) / 2
        else:
            t = 1.0 if dual <= lam else lam / dual
            above = max(value - gain + loss.depth, 0) + floor * loss.depth
            excess = gain + penalty + t * pull + (1 - t) ** 2 * above
        # The gradient's rounding goes with the squares, and that of a long sum with the root of its length.
        rounding = EPS * (square + growth * (abs(linear) + penalty))
        solutions.append(Solution(coefs[k], value + penalty, _share(excess, rounding, depth, floor)))
    return solutions


def lower_bound(problem: Problem, lam: float, coef: Array, force: Array, offset: float) -> float:
    """A value that F is above wherever <force, B> + offset >= 0. Multipliers turn constraints into that form.

    As in `assess`, with R = gradient - force at B', and the multipliers shrunk by t along with it:

        min F >= f(B') - t (<gradient, B'> + offset) - (1 - t)^2 (f(B') - min f).
    """
    loss, free = problem.loss, problem.free if lam else ~problem.forbidden
    step = problem.free_step if lam else problem.unpenalised_step
    moved = coef if step is None else coef + step(loss.gradient(coef) - force)
    gradient, value = loss.gradient(moved), float(loss.value(moved))
    residual, spread = gradient - force, np.sqrt(np.where(loss.diagonal > 0, loss.diagonal, np.inf))
    # With a singular gram, the force may pull free entries along a direction in which no step can answer it.
    left, reach = np.abs(residual / spread)[free].sum(), np.abs(moved * np.sqrt(loss.diagonal)).max()
    if not left <= 1e-8 * (np.abs(problem.cross / spread).sum() + reach):
        return -np.inf
    t = lam / max(float(problem.norm.dual(residual)), lam) if lam else 1.0
    above = max(value + loss.depth, 0) + problem.floor * loss.depth
    return float(value - t * (inner(gradient, moved) + offset) - (1 - t) ** 2 * above - left * reach)


def constrained_gap(problem: Problem, lam: float, coef: Array, bound: float) -> Solution:
    """A matrix's objective and its gap to a `lower_bound`.

    Constraints can hold F so far above zero that its rounding outgrows the depth. The gap's unit is then a
    ten-thousandth of the bound.
    """
    objective, unit = problem.objective(coef, lam), max(problem.depth, 1e-4 * bound)
    if not objective < np.inf:
        return Solution(coef, np.inf, np.inf)
    rounding = EPS * (float(inner(coef * coef, problem.loss.diagonal)) + math.sqrt(coef.size) * abs(bound))
    return Solution(coef, objective, _share(max(objective - bound, 0), rounding, unit, problem.floor))


def _share(excess: float, rounding: float, depth: float, floor: float) -> float:
    """The depth is itself rounded. An excess below zero is rounding too, and NaN proves nothing."""
    bound = abs(excess) + rounding
    if bound == 0:
        return 0.0
    return bound * (1 + floor) / depth if depth > 0 and bound < np.inf else np.inf
