"""One question for a solver, and its answer."""

from dataclasses import dataclass

from cvxou import reference
from cvxou.checks import Array
from cvxou.convex.certificate import Solution
from cvxou.convex.problem import Problem
from cvxou.runtime import cached_property
from cvxou.solvers import solve

LARGE = 1000
"""From this many entries on, a case is judged by the certificate, as the reference would take long."""


@dataclass(frozen=True, eq=False)
class Case:
    """One problem and lam.

    Attributes:
        sharp: Whether the minimiser is unique and well determined, entry by entry.
        X: In the regression form, the design that `problem` was made from; otherwise None.
        y: Its response.
    """

    name: str
    problem: Problem
    lam: float
    sharp: bool
    seed: int
    X: Array | None = None
    y: Array | None = None

    def __str__(self) -> str:
        return self.name

    @property
    def form(self) -> str:
        return "matrix" if self.X is None else "regression"

    @property
    def sizes(self) -> str:
        count, size = self.problem.shape
        if self.X is not None:
            return f"n = {len(self.X)}, p = {size}"
        return f"d = {size}" if count == size else f"q = {count}, p = {size}"

    @cached_property
    def answer(self) -> Solution:
        """The certified solution."""
        return self.answer_at(self.lam)

    def answer_at(self, lam: float) -> Solution:
        """From the reference. For a large case it is from the fast solver, and stands on its duality gap."""
        if self.problem.cross.size < LARGE:
            return reference.solve(self.problem, lam)
        return solve(self.problem, lam, tol=1e-12, threads=1)
