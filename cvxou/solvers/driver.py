"""Choose a method, run it along the penalties, and return only what the certificate accepts."""

from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.certificate import NotCertifiedError, Solution, assess
from cvxou.convex.problem import Problem, check_problem
from cvxou.runtime import ordered_map, serial_blas, thread_count
from cvxou.solvers.active_set import solve_rows
from cvxou.solvers.follower import Follower, refined
from cvxou.solvers.path_gaps import assess_path
from cvxou.solvers.simd import LANES

THREADED_ENTRIES = 150**2
"""Below this many entries, threads cost more than they save."""

MAX_PATH_BYTES = 2**33


def solve(
    problem: Problem,
    lam: float,
    tol: float = 1e-8,
    *,
    start: ArrayLike | None = None,
    max_iter: int = 100_000,
    threads: int | None = None,
) -> Solution:
    """Minimise `problem` at `lam`, and prove it.

    Args:
        problem: A `Problem`.
        lam: The strength of the penalty.
        tol: The largest gap to accept. Where rounding keeps the gap above it, `problem.floor` is accepted.
            At the default or below, an ill-conditioned problem is solved on until its entries are right too.
        start: A matrix near the solution, to save time.
        max_iter: The most iterations.
        threads: The most cores to use; all by default.

    Returns:
        A `Solution`: the matrix `coef`, its `objective`, and its `gap`.

    Raises:
        NotCertifiedError: If the gap stays too wide. It carries the best iterate.

    Example:
        >>> solve(Problem([[1, 0], [0, 1]], [[-3, 0.5]]), lam=1).coef
        array([[2., 0.]])
    """
    lam = checks.number("lam", lam, zero=True)
    return solve_path(problem, [lam], tol, start=start, max_iter=max_iter, threads=threads)[0]


def solve_path(
    problem: Problem,
    lams: ArrayLike,
    tol: float = 1e-8,
    *,
    start: ArrayLike | None = None,
    max_iter: int = 100_000,
    threads: int | None = None,
) -> list[Solution]:
    """Minimise `problem` at each of `lams`, each solve starting from the last.

    Args:
        problem: A `Problem`.
        lams: Strengths of the penalty, in any order.
        tol: The largest gap to accept, as in `solve`.
        start: A matrix near the solution at the largest lam, to save time.
        max_iter: The most iterations for one lam.
        threads: The most cores to use; all by default.

    Returns:
        A `Solution` for each of `lams`, in their order.

    Raises:
        NotCertifiedError: If a gap stays too wide. It carries the best iterate.

    Example:
        >>> [solution.coef.item() for solution in solve_path(Problem([[1]], [[-3]]), [1, 2, 4])]
        [2.0, 1.0, 0.0]
    """
    check_problem(problem)
    lams = checks.array("lams", lams, (None,))
    if (lams < 0).any():
        raise ValueError(f"lams must be >= 0, not {lams.min()}")
    if len(lams) * problem.cross.nbytes > MAX_PATH_BYTES:
        raise ValueError(f"lams has {len(lams):,} values, whose solutions would take over 8 GB")
    tol, max_iter = checks.number("tol", tol, zero=True), checks.count("max_iter", max_iter)
    threads = min(thread_count(threads), 1 + problem.cross.size // THREADED_ENTRIES)

    if start is not None:
        start = np.where(problem.forbidden, 0.0, problem.matrix("start", start))

    falling = sorted(set(lams.tolist()), reverse=True)
    with serial_blas():
        path = _falling_path(problem, np.array(falling), start, tol, max_iter, threads)
    solutions = dict(zip(falling, path, strict=True))
    for lam, solution in solutions.items():
        if solution.gap > tol and solution.gap > problem.floor:
            raise NotCertifiedError(
                f"could not certify lam = {lam:.6g}: the gap reached is {solution.gap:.3g}, above tol;"
                " raise tol or max_iter, or put the series on one scale",
                solution,
            )
    return [solutions[lam] for lam in lams.tolist()]


def _falling_path(
    problem: Problem, lams: Array, start: Array | None, tol: float, max_iter: int, threads: int
) -> list[Solution]:
    positive = lams[lams > 0]
    if problem.penalty == "lasso" and not problem.loss.coupled:
        solutions = _separate_rows(problem, positive, start, max_iter, threads)
    else:  # each thread follows its own interleaved share of the path
        shares = max(min(threads, len(positive) // 3), 1)
        followers = [Follower(problem, tol, max_iter, threads // shares) for _ in range(shares)]
        paths = list(
            ordered_map(lambda n: followers[n].path(positive[n::shares], start), range(shares), shares)
        )
        solutions = [paths[n % shares][n // shares] for n in range(len(positive))]
    if len(positive) < len(lams):
        solutions += assess(problem, np.zeros(1), refined(problem, problem.unpenalised_step)[None])
    return solutions


def _separate_rows(
    problem: Problem, lams: Array, start: Array | None, max_iter: int, threads: int
) -> list[Solution]:
    cross, weights = problem.cross, problem.filled_weights
    if problem.precision is not None:
        cross, weights = cross / problem.loss.row_scale[:, None], weights / problem.loss.row_scale[:, None]
    coefs = solve_rows(problem.gram, cross, weights, lams, start, threads=threads, rounds=max_iter)
    if len(lams) > 1 and problem.size >= LANES and problem.weights is None and problem.precision is None:
        return assess_path(problem, lams, coefs)
    batch = max(2**16 // problem.cross.size, 1)  # as many as fit in cache
    batches = ordered_map(
        lambda n: assess(problem, lams[n : n + batch], coefs[n : n + batch]),
        range(0, len(lams), batch),
        threads
        if problem.cross.size >= 9 * THREADED_ENTRIES
        else 1,  # smaller certificates mostly hold the GIL
    )
    return list(chain.from_iterable(batches))
