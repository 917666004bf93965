"""Slope, and the Lasso with a full precision: follow a path by iterative methods, and decide when to stop.

A solve starts with descent on a working set. If the set is dense or descent proves slow, splitting takes
over. At growing checkpoints, the exact finish gets as much time as they have had.
"""

import numpy as np

from cvxou.checks import Array
from cvxou.convex.certificate import Solution, assess
from cvxou.convex.loss import Loss, Step
from cvxou.convex.penalties import Norm
from cvxou.convex.problem import Problem
from cvxou.solvers.descent import Steps, advance, descend
from cvxou.solvers.exact import FIRST_CREDIT, finish, finish_lasso
from cvxou.solvers.splitting import Splitting
from cvxou.solvers.working_set import Iterate, WorkingSet

ENTRIES_TOL = 1e-8
ENTRY_ERROR = 1e-6
"""At that tol or below, the entries' error, about the gap times the condition, must be under this share."""

LAST_CREDIT = 5000
"""The least credit for the exact finish, when only the entries are left to get right."""

DENSE = 0.3
SMALL = 2500
"""A working set with more than that share of the entries saves nothing, nor does one of so few entries."""

PATIENCE = 64
"""The steps after which descent counts as slow. It gets half as many on a dense set."""


def refined(problem: Problem, step: Step) -> Array:
    """A Newton step from zero, and a second to remove its rounding."""
    coef = step(problem.cross)
    return coef + step(problem.loss.gradient(coef))


class Follower:
    """Follows one falling path. What it learns about the methods at one lam carries over to the next."""

    def __init__(self, problem: Problem, tol: float, max_iter: int, threads: int) -> None:
        self.problem, self.loss, self.norm = problem, problem.loss, problem.norm
        self.tol, self.max_iter, self.threads = tol, max_iter, threads
        self.gap_per_residual = 0.0
        """Learned from each check, so that the next is made only when it is likely to pass."""
        self.credit, self.slow = FIRST_CREDIT, False
        self.splitting: Splitting | None = None
        """On the whole problem. Once it has taken over, it stays."""

    def path(self, lams: Array, start: Array | None) -> list[Solution]:
        """Solve at each lam, starting on the line through the last two solutions."""
        problem, last_lam = self.problem, self.problem.lam_max
        if problem.free_step is None:
            last = Iterate(np.zeros(problem.shape), problem.cross)
        else:
            last = Iterate.at(self.loss, refined(problem, problem.free_step))
        solutions = [
            self._assess(lam, Iterate(last.coef.copy(), last.gradient)) for lam in lams[lams >= last_lam]
        ]
        guess, rest = last if start is None else Iterate.at(self.loss, start), lams[len(solutions) :].tolist()
        for lam, next_lam in zip(rest, [*rest[1:], None], strict=False):
            solution, point = self._solve(lam, guess)
            solutions.append(solution)
            if next_lam is not None:
                reach = (next_lam - lam) / min(lam - last_lam, -1e-3 * lam)
                guess = Iterate(*(_beyond(old, new, reach) for old, new in zip(last, point, strict=True)))
                last_lam, last = lam, point
        return solutions

    @property
    def goal(self) -> float:
        """The gap to aim for. Descent on the Lasso does not feel the gram's conditioning."""
        if self.tol > ENTRIES_TOL:
            return self.tol
        if self.norm.sequence is None and self.splitting is None:
            return min(self.tol, ENTRY_ERROR / self.loss.precision_factor.condition)
        curvatures = self.loss.diagonal[self.loss.diagonal > 0]
        return min(self.tol, ENTRY_ERROR / self.loss.condition * curvatures.min() / curvatures.max())

    def _solve(self, lam: float, point: Iterate) -> tuple[Solution, Iterate]:
        """Iterate until the gap meets the goal. A gap that is only acceptable must be exact or stalled."""
        accepted = max(self.tol, self.problem.floor)
        if self.norm.sequence is None and self.splitting is None and self.max_iter >= self.credit:
            point, done = finish_lasso(self.loss, self.norm, lam, point, self.credit)
            if done and (solution := self._assess(lam, point)).gap <= accepted:
                return solution, point
        best, finished, last_gap = None, None, np.inf
        part, steps = self._method(lam, point, self._working_set(lam, point, None))
        used, checkpoint, goal, rough = 0, PATIENCE // 2, self.goal, False
        while True:
            enough = 0.8 * goal / self.gap_per_residual if self.gap_per_residual else 0.0
            rough = rough or not enough
            values, residual, taken = advance(steps, min(checkpoint, self.max_iter) - used, enough, rough)
            point, used = Iterate.at(self.loss, values if part is None else part.expand(values)), used + taken
            solution = self._assess(lam, point)
            missed = part is not None and solution.gap > goal and part.misses(point.gradient)
            rough = rough and missed  # from a cold start, the set takes some rounds to fill
            if not missed:
                self.gap_per_residual = solution.gap / residual if residual and solution.gap < np.inf else 0.0
            best = (solution, point) if best is None or solution.gap < best[0].gap else best
            if best[0].gap <= goal or used == self.max_iter:
                self.credit = max(used, FIRST_CREDIT)
                return best
            if used == checkpoint:
                # Carry on from the last finish, unless the iterations have got further since.
                origin = finished[1] if finished and finished[0].objective < solution.objective else point
                stalled = last_gap / 2 <= best[0].gap <= accepted
                exact, done = finish(self.loss, self.norm, lam, origin, used / 3 + stalled * LAST_CREDIT)
                finished = (solution if exact is point else self._assess(lam, exact)), exact
                if done and finished[0].gap <= accepted:
                    self.credit = used
                    return finished
                best = min(best, finished, key=lambda found: found[0].gap)
                if stalled:
                    return best
                checkpoint, last_gap = checkpoint * 3 // 2, best[0].gap
            if part is not None:
                slow = not self.slow and used >= PATIENCE / (1 + _is_dense(part))
                if slow:
                    self.slow, self.gap_per_residual = True, 0.0
                if slow or missed:
                    part, steps = self._method(
                        lam, point, part if slow else self._working_set(lam, point, part)
                    )
                    goal = self.goal

    def _working_set(self, lam: float, point: Iterate, last: WorkingSet | None) -> WorkingSet | None:
        small = self.loss.cross.size <= SMALL and len(self.loss.gram) <= 100
        if self.splitting is not None or (small and self.norm.sequence is not None):
            return None
        return WorkingSet(self.loss, self.norm, lam, point, None if last is None else last.places)

    def _method(self, lam: float, point: Iterate, part: WorkingSet | None) -> tuple[WorkingSet | None, Steps]:
        """The working set, if it is worth using, and the iterates to go on with."""
        if part is not None:
            if not self.slow and (self.norm.sequence is None or not _is_dense(part)):
                return part, descend(part, point.coef, self.threads)
            if 2 * len(part) < self.loss.gram_factor.rank:  # its own Hessian has fewer eigenvalues to find
                return part, _split_on(part, point)
        if self.splitting is None:
            self.splitting, self.gap_per_residual = Splitting(self.loss, self.norm), 0.0
        return None, self.splitting.steps(lam, point)

    def _assess(self, lam: float, point: Iterate) -> Solution:
        return assess(self.problem, np.array([lam]), point.coef[None], point.gradient[None])[0]


def _is_dense(part: WorkingSet) -> bool:
    """The count from a cold start overstates, so it is trusted only where splitting is cheap anyway."""
    size = part.loss.cross.size
    return (part.wanted if size <= 4 * SMALL and len(part.loss.gram) <= 100 else len(part)) > DENSE * size


def _beyond(old: Array, new: Array, reach: float) -> Array:
    result = new - old
    result *= reach
    result += new
    return result


def _split_on(part: WorkingSet, start: Iterate) -> Steps:
    """Splitting on the set, as a problem with one row."""
    sequence = part.norm.sequence
    norm = Norm(part.weights[None], None if sequence is None else sequence[: np.count_nonzero(part.weights)])
    splitting = Splitting(Loss(part.loss.hessian(part.places), part.cross[None]), norm)
    for values, residual in splitting.steps(part.lam, Iterate(*(it.take(part.places)[None] for it in start))):
        yield values[0], residual
