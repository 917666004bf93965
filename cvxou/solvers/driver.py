"""Choose a method, run it along the penalties, and return only what the certificate accepts."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.certificate import NotCertifiedError, Solution, assess
from cvxou.convex.loss import Step
from cvxou.convex.problem import Problem
from cvxou.runtime import ordered_map, serial_blas, thread_count
from cvxou.solvers.active_set import solve_rows
from cvxou.solvers.coupled import Coupled
from cvxou.solvers.exact import finish
from cvxou.solvers.splitting import Splitting

Steps = Iterator[tuple[Array, float]]
"""Iterates, each with a residual that shrinks in step with its gap."""

THREADED_SIZE = 150
"""Below this many series, threads cost more than they save."""

COUPLED_STEPS = 30
"""A coupled Lasso that takes more than this many row-wise steps is handed to splitting."""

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
    """Minimise `problem` at `lam`. See `solve_path`."""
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
    """Minimise `problem` at each of `lams`, and return the solutions in that order.

    Args:
        tol: The largest gap to accept. Where rounding keeps the gap above it, `problem.floor` is accepted.
        start: A matrix near the solution at the largest lam, to save time.
        max_iter: The most iterations for one lam.
        threads: The most cores to use; all by default.

    Raises:
        NotCertifiedError: If a gap stays too wide. It carries the best iterate.
    """
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a cvxou.Problem, not {type(problem).__name__}")
    lams = checks.array("lams", lams, (None,))
    if (lams < 0).any():
        raise ValueError(f"lams must be >= 0, not {lams.min()}")
    if len(lams) * problem.cross.nbytes > MAX_PATH_BYTES:
        raise ValueError(f"lams has {len(lams):,} values, whose solutions would take over 8 GB")
    tol, max_iter = checks.number("tol", tol, zero=True), checks.count("max_iter", max_iter)
    threads = min(thread_count(threads), 1 + problem.cross.size // THREADED_SIZE**2)

    if start is not None:
        start = np.where(problem.forbidden, 0.0, checks.array("start", start, problem.shape))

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
        solutions += assess(problem, np.zeros(1), _refined(problem, problem.unpenalised_step)[None])
    return solutions


def _refined(problem: Problem, step: Step) -> Array:
    """A Newton step from zero, and a second to remove its rounding."""
    coef = step(problem.cross)
    return coef + step(problem.loss.gradient(coef))


def _separate_rows(
    problem: Problem, lams: Array, start: Array | None, max_iter: int, threads: int
) -> list[Solution]:
    cross, weights = problem.cross, problem.filled_weights
    if problem.precision is not None:
        cross, weights = cross / problem.loss.row_scale[:, None], weights / problem.loss.row_scale[:, None]
    coefs = solve_rows(problem.gram, cross, weights, lams, start, threads=threads, rounds=max_iter)
    batch = max(2**15 // problem.cross.size, 1)  # as many as fit in cache
    batches = ordered_map(
        lambda n: assess(problem, lams[n : n + batch], coefs[n : n + batch]),
        range(0, len(lams), batch),
        threads if problem.size >= 3 * THREADED_SIZE else 1,  # smaller certificates mostly hold the GIL
    )
    return list(chain.from_iterable(batches))


class Follower:
    """Runs the iterative methods along a falling path."""

    def __init__(self, problem: Problem, tol: float, max_iter: int, threads: int) -> None:
        self.problem, self.tol, self.max_iter, self.threads = problem, tol, max_iter, threads
        self.gap_per_residual = 0.0
        """Learned from each check, so that the next is made only when it is likely to pass."""
        self._coupled: Coupled | None = None
        self._splitting: Splitting | None = None

    def path(self, lams: Array, start: Array | None) -> list[Solution]:
        """Solve at each lam, starting on the line through the last two solutions."""
        problem, slope = self.problem, np.zeros_like(self.problem.cross)
        last_lam = problem.lam_max
        last = slope if problem.free_step is None else _refined(problem, problem.free_step)
        solutions = [self._assess(lam, last.copy()) for lam in lams[lams >= last_lam]]
        for lam in lams[len(solutions) :].tolist():
            solutions.append(self._solve(lam, last + slope * (lam - last_lam) if start is None else start))
            start = None
            slope = (solutions[-1].coef - last) / min(lam - last_lam, -1e-3 * lam)
            last_lam, last = lam, solutions[-1].coef
        return solutions

    def _solve(self, lam: float, start: Array) -> Solution:
        """Iterate until the gap is under tol, or under the floor and has stopped falling."""
        problem, best, checkpoint, last_gap = self.problem, None, 64, np.inf
        finished: Solution | None = None
        for used, (coef, residual) in enumerate(self._steps(lam, start), 1):
            overdue = used in (checkpoint, self.max_iter)
            if residual * self.gap_per_residual > 0.8 * self.tol and not overdue:
                continue
            found = [self._assess(lam, coef)]
            self.gap_per_residual = found[0].gap / residual if residual and found[0].gap < np.inf else 0.0
            if overdue and self._splitting is not None:
                # Carry on from the last finish, unless splitting has got further since.
                origin = finished if finished and finished.objective < found[0].objective else found[0]
                finished = self._assess(lam, finish(problem, lam, origin.coef, used // 3))
                found.append(finished)
            best = min(found if best is None else [best, *found], key=lambda solution: solution.gap)
            if best.gap <= self.tol or used == self.max_iter:
                break
            if overdue:
                if last_gap / 2 <= best.gap <= problem.floor:
                    break
                checkpoint, last_gap = checkpoint * 3 // 2, best.gap
        assert best is not None
        return best

    def _assess(self, lam: float, coef: Array) -> Solution:
        return assess(self.problem, np.array([lam]), coef[None])[0]

    def _steps(self, lam: float, start: Array) -> Steps:
        """Sparse Lasso solutions come fastest row by row. Once that proves slow, splitting takes over."""
        problem = self.problem
        if problem.penalty == "lasso" and self._splitting is None:
            self._coupled = self._coupled or Coupled(problem.loss, self.threads)
            thresholds = lam * problem.filled_weights
            for step in islice(self._coupled.steps(problem.cross, thresholds, start), COUPLED_STEPS):
                yield step
            start, self.gap_per_residual = step[0], 0.0
        self._splitting = self._splitting or Splitting(problem)
        yield from self._splitting.steps(lam, start)
