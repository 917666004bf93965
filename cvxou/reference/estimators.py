"""The paper's estimators from a raw path, by cvxpy and Clarabel. The arguments are those of `cvxou.paper`."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.certificate import NotCertifiedError, Solution
from cvxou.convex.problem import Problem
from cvxou.reference.modelling import from_path, noise_matrix
from cvxou.reference.program import RIDGES, THRESHOLDS, check_cost, nearest_solution, run
from cvxou.reference.solver import TOL, solve


def lasso(
    x: ArrayLike,
    dt: float,
    lam: float,
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
    *,
    penalise: str = "whitened",
) -> Solution:
    """(1.10): the A that minimises L_T(A) + lam |sigma^-1 A|_1, or lam |A|_1 if `penalise` is "drift".

    Args:
        x: The path, (n + 1, d).
        dt: The length of a step.
        lam: The strength of the penalty.
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments without their jumps, (n, d). None takes the increments of `x`.
        penalise: "whitened" or "drift".

    Returns:
        A certified `Solution`, whose `coef` is A.

    Example:
        >>> lasso([[1.0], [2.0], [0.0]], 0.5, lam=0.5).coef.round(3)
        array([[1.]])
    """
    problem = from_path(x, dt, "lasso", sigma, continuous, penalise=penalise)
    return _estimate(problem, lam, sigma if penalise == "whitened" else None)


def slope(
    x: ArrayLike,
    dt: float,
    lam: float,
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
    *,
    penalise: str = "whitened",
) -> Solution:
    """(1.11): the A that minimises L_T(A) + lam |sigma^-1 A|_*, or lam |A|_* if `penalise` is "drift".

    Args:
        x: The path, (n + 1, d).
        dt: The length of a step.
        lam: The strength of the penalty.
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments without their jumps, (n, d). None takes the increments of `x`.
        penalise: "whitened" or "drift".

    Returns:
        A certified `Solution`, whose `coef` is A.

    Example:
        >>> slope([[1.0], [2.0], [0.0]], 0.5, lam=0.5).coef.round(3)
        array([[1.033]])
    """
    problem = from_path(x, dt, "slope", sigma, continuous, penalise=penalise)
    return _estimate(problem, lam, sigma if penalise == "whitened" else None)


def mle(
    x: ArrayLike, dt: float, sigma: ArrayLike | None = None, continuous: ArrayLike | None = None
) -> Solution:
    """An A that minimises L_T(A), equation (1.9).

    Args:
        x: The path, (n + 1, d).
        dt: The length of a step.
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments without their jumps, (n, d). None takes the increments of `x`.

    Returns:
        A certified `Solution`, whose `coef` is A.

    Example:
        >>> mle([[1.0], [2.0], [0.0]], 0.5).coef.round(3)
        array([[1.2]])
    """
    return lasso(x, dt, 0.0, sigma, continuous)


def dantzig(
    x: ArrayLike, dt: float, lam: float, sigma: ArrayLike | None = None, continuous: ArrayLike | None = None
) -> Solution:
    """The A whose B = sigma^-1 A minimises |B|_1, subject to max |B gram + cross| <= lam.

    Args:
        x: The path, (n + 1, d).
        dt: The length of a step.
        lam: The bound on the gradient.
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments without their jumps, (n, d). None takes the increments of `x`.

    Returns:
        A certified `Solution`, whose `coef` is A. `objective` is |B|_1. `gap` is the worst row's duality gap
        or broken constraint, each as a share.

    Example:
        >>> dantzig([[1.0], [2.0], [0.0]], 0.5, lam=0.5).coef.round(3)
        array([[1.]])
    """
    problem, lam = from_path(x, dt, "lasso", sigma, continuous), checks.number("lam", lam, zero=True)
    check_cost(problem, by_rows=True)
    rows = [
        min((_dantzig_row(problem.gram, cross, lam, ridge) for ridge in RIDGES), key=lambda row: row.gap)
        for cross in problem.cross
    ]
    found = Solution(
        noise_matrix(sigma, problem.size) @ np.array([row.coef for row in rows]),
        sum(row.objective for row in rows),
        max(row.gap for row in rows),
    )
    if found.gap > max(TOL, problem.floor):
        raise NotCertifiedError(f"the reference's Dantzig selector reached a gap of {found.gap:.1e}", found)
    return found


def _estimate(problem: Problem, lam: float, sigma: ArrayLike | None) -> Solution:
    """Solve for B, and report A = sigma B."""
    matrix = noise_matrix(sigma, problem.size)
    try:
        found = solve(problem, lam)
    except NotCertifiedError as error:
        error.solution = replace(error.solution, coef=matrix @ error.solution.coef)
        raise
    return replace(found, coef=matrix @ found.coef)


def _dantzig_row(gram: Array, cross: Array, lam: float, ridge: float) -> Solution:
    """Minimise costs' |z| subject to |matrix z + offset| <= limits: one row, on a gram of unit diagonal.

    Any y with |matrix y| <= costs proves the lower bound offset' y - limits' |y|.
    """
    if np.abs(cross).max() <= lam:
        return Solution(np.zeros_like(cross), 0.0, 0.0)
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), gram.max()))
    size = np.abs(cross / scale).max()
    matrix, offset, limits = gram / np.outer(scale, scale), cross / scale / size, lam / scale / size
    costs = np.median(scale) / scale

    z = cp.Variable(len(cross))
    upper, lower = matrix @ z + offset <= limits, matrix @ z + offset >= -limits
    run(cp.Problem(cp.Minimize(cp.norm1(cp.multiply(costs, z))), [upper, lower]), ridge)
    primal = np.asarray(z.value)
    dual = np.zeros_like(primal) if upper.dual_value is None else upper.dual_value - lower.dual_value

    def snap(threshold: float) -> Solution:
        """Where z is not zero the dual constraint is tight, and the other way round: two linear solves."""
        used, tight = np.abs(primal) > threshold, np.abs(dual) > threshold * costs.min()
        block, point, y = matrix[np.ix_(tight, used)], np.zeros_like(primal), np.zeros_like(dual)
        point[used] = nearest_solution(block, (np.sign(dual) * limits - offset)[tight], primal[used])
        y[tight] = nearest_solution(block.T, -(np.sign(primal) * costs)[used], dual[tight])
        bound = (offset @ y - limits @ np.abs(y)) / max(1, np.abs(matrix @ y / costs).max())
        value, broken = costs @ np.abs(point), (np.abs(matrix @ point + offset) - limits).max()
        coef = point * size / scale
        return Solution(
            coef, float(np.abs(coef).sum()), max(abs(value - bound) / (value + costs.min()), broken)
        )

    return min(map(snap, THRESHOLDS), key=lambda found: max(found.gap, 1e-13))
