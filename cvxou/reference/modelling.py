"""The likelihood (1.9) and the penalties, as plain cvxpy expressions that users can add to."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.problem import Problem, check_problem
from cvxou.reference.norms import slope_sequence, sorted_l1


@dataclass(frozen=True, eq=False)
class Formulation:
    """F(coef) = likelihood + lam * penalty. Forbidden entries of `coef` are bounded to zero."""

    coef: cp.Variable
    likelihood: cp.Expression
    penalty: cp.Expression


def model(problem: Problem) -> Formulation:
    """The problem as it is written, in its own units, for use with any constraints and any solver.

    Args:
        problem: A `Problem`.

    Returns:
        A `Formulation`: the cvxpy variable `coef`, and the expressions `likelihood` and `penalty`.

    Example:
        >>> parts = model(Problem([[1]], [[-3]]))
        >>> round(float(cp.Problem(cp.Minimize(parts.likelihood + parts.penalty)).solve()), 3)
        -2.0
    """
    check_problem(problem)
    reach = np.where(problem.forbidden, 0, np.inf)
    coef = cp.Variable(reach.shape, name="coef", bounds=[-reach, reach] if problem.forbidden.any() else None)

    whitened = coef if problem.precision is None else _root(problem.precision).T @ coef
    likelihood = cp.sum_squares(whitened @ _root(problem.gram)) / 2 + cp.sum(cp.multiply(problem.cross, coef))

    if not problem.penalised.any():
        return Formulation(coef, likelihood, cp.Constant(0))
    terms = coef[problem.penalised]
    if problem.weights is not None:
        terms = cp.multiply(problem.weights[problem.penalised], terms)
    penalty = cp.norm1(terms) if problem.penalty == "lasso" else sorted_l1(terms, problem.sequence)
    return Formulation(coef, likelihood, penalty)


def from_path(
    x: ArrayLike,
    dt: float,
    penalty: str = "lasso",
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
    *,
    penalise: str = "whitened",
) -> Problem:
    """The likelihood (1.9) of a raw path as a Problem, in B = sigma^-1 A, or in A if `penalise` is "drift".

    With X_k the rows of `x` but the last, dX_k those of `continuous`, and T = n dt,

        L_T(A) = 1/T sum_k (sigma^-1 A X_k)' sigma^-1 dX_k + 1/(2T) sum_k |sigma^-1 A X_k|^2 dt.

    Args:
        x: The path, (n + 1, d).
        dt: The length of a step.
        penalty: "lasso" or "slope".
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments without their jumps, (n, d). None takes the increments of `x`.
        penalise: "whitened" or "drift".

    Returns:
        A d x d `Problem`.

    Example:
        >>> from_path([[1.0], [2.0], [0.0]], 0.5).gram
        array([[2.5]])
    """
    x, dt = checks.array("x", x, (None, None)), checks.number("dt", dt)
    checks.series_limit("x", x.shape)
    states = x[:-1]
    if states.size == 0:
        raise ValueError(f"x needs two rows and one column at least, but has shape {x.shape}")
    moves = x[1:] - states if continuous is None else checks.array("continuous", continuous, states.shape)
    whiten = np.linalg.inv(noise_matrix(sigma, x.shape[1]))
    horizon = len(states) * dt

    quadratic = np.einsum("ki,kj->ij", states, states) * dt / horizon
    linear = np.einsum("ki,kj->ij", moves @ whiten.T, states) / horizon
    sequence = slope_sequence(linear.size) if penalty == "slope" else None
    if checks.choice("penalise", penalise, ("whitened", "drift")) == "whitened":
        return Problem(quadratic, linear, penalty, sequence=sequence)
    return Problem(quadratic, whiten.T @ linear, penalty, whiten.T @ whiten, sequence=sequence)


def noise_matrix(sigma: ArrayLike | None, size: int) -> Array:
    """Sigma as an invertible matrix, from a matrix, its diagonal, one number, or None for the identity."""
    shape = (size,) * min(np.ndim(sigma), 2)  # type: ignore[arg-type]
    given = checks.array("sigma", 1 if sigma is None else sigma, shape)
    matrix = given if given.ndim == 2 else given * np.eye(size)
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    if not lengths.all() or np.linalg.matrix_rank(matrix / lengths) < size:
        raise ValueError("sigma must be invertible, but is singular")
    return matrix


def _root(matrix: Array) -> Array:
    """R with R R' = matrix."""
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))[:, None]
    values, vectors = np.linalg.eigh(matrix / scale / scale.T)
    return scale * vectors * np.sqrt(values.clip(0))
