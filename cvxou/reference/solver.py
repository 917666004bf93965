"""Solve a `Problem`: grow a working set until it is optimal, make its zeros and ties exact, and certify."""

from collections.abc import Iterator

import numpy as np

from cvxou import checks
from cvxou.checks import Array, Index, Mask
from cvxou.convex.certificate import NotCertifiedError, Solution, certify
from cvxou.convex.problem import Problem, check_problem
from cvxou.reference.constrained import ConstrainedProgram
from cvxou.reference.constraints import Constraints
from cvxou.reference.program import RIDGES, THRESHOLDS, Program, check_cost

TOL = 1e-9
EXACT = 1e-12
"""A gap so small that no other pattern is worth trying."""

Part = tuple[Program, Array]
"""A program, and values for its entries."""


def solve(problem: Problem, lam: float, constraints: Constraints | None = None) -> Solution:
    """Minimise F(B) = 1/2 tr(B' precision B gram) + <cross, B> + lam P(weights * B) by cvxpy and Clarabel.

    Args:
        problem: A `Problem`: a Lasso up to 300 x 300 or 1 x 2,000, and any other up to 2,500 entries.
        lam: The strength of the penalty.
        constraints: A function from the q x p cvxpy variable to a list of constraints on it: `==`, `<=`, `>=`
            or `>>` between affine expressions.

    Returns:
        A `Solution` with a recomputed gap of at most 1e-9, or `problem.floor` if that is larger. Under
        constraints it is feasible, and its gap is at most 1e-7.

    Raises:
        NotCertifiedError: If no such gap is reached. It carries the best matrix.
        ValueError: If the problem is too large, or the constraints are infeasible or of another kind.

    Example:
        >>> problem = Problem([[1, 0], [0, 1]], [[-3, 2]])
        >>> solve(problem, 1).coef.round(6)
        array([[ 2., -1.]])
        >>> solve(problem, 1, constraints=lambda coef: [coef >= 0]).coef.round(6)
        array([[2., 0.]])
    """
    check_problem(problem)
    lam = checks.number("lam", lam, zero=True)
    if constraints is not None:
        return ConstrainedProgram(problem, lam, constraints).solve()
    weights, found = lam * np.where(problem.penalised, problem.filled_weights, 0.0), []
    for ridge in RIDGES:
        parts = [part for block in _blocks(problem) if (part := _minimise(problem, weights, block, ridge))]
        for coef in _candidates(problem, parts):
            certificate = certify(problem, lam, coef)
            found.append(Solution(coef, certificate.objective, certificate.gap))
            if certificate.gap <= min(EXACT, problem.floor):
                break
        best = min(found, key=lambda solution: solution.gap)
        if best.gap <= max(min(EXACT, problem.floor), problem.floor / 100):
            break
    if best.gap > max(TOL, problem.floor):
        raise NotCertifiedError(
            f"the reference reached a gap of {best.gap:.1e}, above {max(TOL, problem.floor):.1e}", best
        )
    return best


def _candidates(problem: Problem, parts: list[Part]) -> Iterator[Array]:
    """Clarabel's answer, made exact under each guess at its zeros and ties, the sparsest first."""
    for threshold in THRESHOLDS:
        yield _assemble(problem, [(program, program.snap(z, threshold)) for program, z in parts])


def _blocks(problem: Problem) -> Iterator[Mask]:
    """Sets of entries that can be solved apart: each row if nothing joins the rows, or else all of them."""
    size, precision = len(problem.cross), problem.precision
    by_rows = problem.penalty == "lasso" and (precision is None or np.count_nonzero(precision) == size)
    check_cost(problem, by_rows)
    for rows in np.eye(size, dtype=bool) if by_rows else [np.ones(size, bool)]:
        yield rows[:, None] & ~problem.forbidden


def _minimise(problem: Problem, weights: Array, block: Mask, ridge: float) -> Part | None:
    """The last program on a growing set of the block's entries, and its solution. None if all stay zero.

    Entries held at zero rank last in the sorted-l1 norm, so a set of k entries meets the first k weights.
    """
    working, penalised = np.flatnonzero(block & (weights == 0)), np.flatnonzero(block & (weights > 0))
    gradient, part = problem.cross, None
    while True:
        if working.size:
            program = Program.restrict(problem, weights, working)
            part = program, (z := program.minimise(ridge))
            gradient = _gradient(problem, _assemble(problem, [(program, program.units * z)]))
        steepest, violators = _violators(gradient, weights, problem.sequence, penalised)
        outside = ~np.isin(steepest, working)
        if not (count := int(outside[:violators].sum())):
            return part
        count += (working.size + count) // 10  # a few that are close to entering often save a round
        count = min(count, max(64 if problem.penalty == "slope" else 300, working.size))  # the cost is cubic
        working = np.union1d(working, steepest[outside][:count])


def _violators(gradient: Array, weights: Array, sequence: Array | None, entries: Index) -> tuple[Index, int]:
    """The entries, steepest first, and the k at which they break the optimality condition by the most.

    The condition is that for every k, the k largest of |gradient / weights| sum to no more than the first
    k of the sequence, which is all ones for the Lasso. k is 0 if it holds.
    """
    slopes = np.abs(gradient.flat[entries]) / weights.flat[entries]
    order = np.argsort(-slopes)
    excess = np.cumsum(slopes[order] - (1 if sequence is None else sequence[: len(entries)]))
    return entries[order], int(np.argmax(np.r_[0, excess]))


def _gradient(problem: Problem, coef: Array) -> Array:
    used = coef.any(axis=1)
    precision = np.eye(len(problem.cross)) if problem.precision is None else problem.precision
    return precision[:, used] @ (coef[used] @ problem.gram) + problem.cross


def _assemble(problem: Problem, parts: list[Part]) -> Array:
    coef = np.zeros(problem.shape)
    for program, values in parts:
        coef.flat[program.entries] = values
    return coef
