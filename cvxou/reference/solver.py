"""Solve a `Problem`: grow a working set until it is optimal, make its zeros and ties exact, and certify."""

from collections.abc import Iterator

import numpy as np

from cvxou import checks
from cvxou.checks import Array, Index, Mask
from cvxou.convex.certificate import NotCertifiedError, Solution, certify
from cvxou.convex.problem import Problem
from cvxou.reference.program import RIDGES, Program

TOL = 1e-9
MAX_BY_ROWS = 300
"""The largest d for a Lasso whose rows are separate problems."""
MAX_JOINT = 50
"""The largest d for Slope or a full precision, which join all d^2 entries in one program."""

THRESHOLDS = tuple(10.0**-k for k in range(4, 14))
"""Guesses at the size below which Clarabel's values are zeros, tried in turn."""


def solve(problem: Problem, lam: float) -> Solution:
    """Minimise F(B) = 1/2 tr(B' precision B gram) + <cross, B> + lam P(weights * B) by cvxpy and Clarabel.

    The answer has a recomputed gap of at most 1e-9, or `problem.floor` if that is larger; otherwise
    NotCertifiedError is raised. Past d = 300, or d = 50 for Slope or a full precision, it is a ValueError.
    """
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a cvxou.Problem, not {type(problem).__name__}")
    lam = checks.number("lam", lam, zero=True)
    found = []
    for coef in _candidates(problem, lam):
        certificate = certify(problem, lam, coef)
        found.append(Solution(coef, certificate.objective, certificate.gap))
        if certificate.gap <= problem.floor:
            break
    best = min(found, key=lambda solution: solution.gap)
    if best.gap > max(TOL, problem.floor):
        raise NotCertifiedError(
            f"the reference reached a gap of {best.gap:.1e}, above {max(TOL, problem.floor):.1e}", best
        )
    return best


def check_size(size: int, by_rows: bool) -> None:
    """Refuse what would take too long."""
    limit, kind = (MAX_BY_ROWS, "") if by_rows else (MAX_JOINT, " for Slope or a full precision")
    if size > limit:
        raise ValueError(
            f"problem has d = {size}, past the reference's limit of {limit}{kind}; "
            "cvxou.certify(problem, lam, coef) checks a solution of any size"
        )


def _candidates(problem: Problem, lam: float) -> Iterator[Array]:
    """Clarabel's answer, made exact under each guess at its zeros and ties, the sparsest first."""
    weights = lam * np.where(problem.penalised, 1.0 if problem.weights is None else problem.weights, 0.0)
    for ridge in RIDGES:
        parts = [part for block in _blocks(problem) if (part := _minimise(problem, weights, block, ridge))]
        for threshold in THRESHOLDS:
            yield _assemble(problem, [(program, program.snap(z, threshold)) for program, z in parts])


def _blocks(problem: Problem) -> Iterator[Mask]:
    """Sets of entries that can be solved apart: each row if nothing joins the rows, or else all of them."""
    size, precision = len(problem.cross), problem.precision
    by_rows = problem.penalty == "lasso" and (precision is None or np.count_nonzero(precision) == size)
    check_size(size, by_rows)
    for rows in np.eye(size, dtype=bool) if by_rows else [np.ones(size, bool)]:
        yield rows[:, None] & ~problem.forbidden


def _minimise(problem: Problem, weights: Array, block: Mask, ridge: float) -> tuple[Program, Array] | None:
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
        if problem.penalty == "slope":  # the network's cost is nearly cubic, so the set doubles at most
            count = min(count, max(64, working.size))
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


def _assemble(problem: Problem, parts: list[tuple[Program, Array]]) -> Array:
    coef = np.zeros(problem.shape)
    for program, values in parts:
        coef.flat[program.entries] = values
    return coef
