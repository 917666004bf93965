"""The problem under constraints: one cvxpy program, and a lower bound recomputed from its multipliers."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.certificate import NotCertifiedError, Solution, constrained_gap, lower_bound
from cvxou.convex.problem import Problem, check_problem
from cvxou.reference.constraints import Cone, Constraints, read
from cvxou.reference.program import RIDGES, THRESHOLDS, Program, check_cost, nearest_solution, run

TOL = 1e-7
FEASIBLE = 1e-9
"""The largest gap and the largest violation of an answer."""


@dataclass(frozen=True)
class Verdict:
    """How a matrix does under constraints. It is true if the matrix is feasible and its gap small.

    Attributes:
        objective: F at the matrix.
        gap: A proven bound on (objective - the least feasible F) / problem.depth.
        violation: How far the matrix is outside the worst constraint, with no units.
        passed: Whether both are within the tolerance.
    """

    objective: float
    gap: float
    violation: float
    passed: bool

    def __bool__(self) -> bool:
        return self.passed


def check(
    problem: Problem, lam: float, coef: ArrayLike, constraints: Constraints, tol: float = 1e-6
) -> Verdict:
    """Judge the answer of your own constrained solver, against the reference's lower bound.

    Args:
        problem: A `Problem`.
        lam: The strength of the penalty.
        coef: Your q x p answer. A vector stands for one row.
        constraints: As in `reference.solve`.
        tol: The largest gap and violation that pass.

    Returns:
        A `Verdict`, with the `objective`, `gap` and `violation`. It is true if the answer passes.

    Example:
        >>> problem, signs = Problem([[1, 0], [0, 1]], [[-3, 2]]), lambda coef: [coef >= 0]
        >>> check(problem, 1, [2, 0], signs).passed, check(problem, 1, [2, -1], signs).passed
        (True, False)
    """
    check_problem(problem)
    lam = checks.number("lam", lam, zero=True)
    coef = problem.matrix("coef", coef)
    tol = checks.number("tol", tol)
    model = ConstrainedProgram(problem, lam, constraints)
    model.solve()
    with np.errstate(over="ignore", invalid="ignore"):
        found, violation = model.assess(coef), model.violation(coef)
    return Verdict(found.objective, found.gap, violation, found.gap <= tol and violation <= tol)


class ConstrainedProgram:
    """Every entry that is not forbidden, in the units of `Program`, with the constraints scaled to match."""

    def __init__(self, problem: Problem, lam: float, constraints: Constraints) -> None:
        check_cost(problem, by_rows=False)
        self.problem, self.lam, self.bound = problem, lam, -problem.depth
        """The best lower bound on F so far."""
        entries, cones = np.flatnonzero(~problem.forbidden), read(constraints, problem.shape)
        weights = lam * np.where(problem.penalised, problem.filled_weights, 0.0)
        program = Program.restrict(problem, weights, entries)
        # Constraints may hold the solution far outside the data's own scale, or there may be no data.
        reach = _least_size(cones, program)
        self.program = (
            program.enlarged(reach) if reach > 1 or (reach and not program.linear.any()) else program
        )
        self.cones = [cone.scaled(entries, self.program.units) for cone in cones]

    def solve(self) -> Solution:
        """The sparsest feasible answer that is as good as Clarabel's, or NotCertifiedError."""
        problem, program, found = self.problem, self.program, []
        if not len(program.entries):
            return self.assess(np.zeros(problem.shape))
        # Rounding can make a singular gram look unbounded, so the last try adds a slight pull towards zero.
        for ridge, pull in [(RIDGES[0], 0.0), (RIDGES[1], 0.0), (RIDGES[0], 1e-9)]:
            z = cp.Variable(len(program.entries))
            constraints = [cone.constraint(z) for cone in self.cones]
            objective = program.objective(z) + pull * cp.sum_squares(z) if pull else program.objective(z)
            run(cp.Problem(cp.Minimize(objective), constraints), ridge)
            point = np.asarray(z.value)
            raw = self._matrix(program.units * point)
            force, offset = np.zeros_like(point), 0.0
            for cone, constraint in zip(self.cones, constraints, strict=True):
                multiplier = cone.multiplier(constraint) * program.height
                force, offset = force + multiplier @ cone.matrix, offset + float(multiplier @ cone.offset)
            bound = lower_bound(problem, self.lam, raw, self._matrix(force / program.units), offset)
            self.bound = max(self.bound, bound)
            enough = min(2 * self.assess(raw).gap + 1e-12, TOL)
            for threshold in THRESHOLDS[:7]:
                coef = self._matrix(self._snap(point, threshold))
                if self.violation(coef) <= FEASIBLE / 1000 and (solution := self.assess(coef)).gap <= enough:
                    return solution
            found.append(raw)
            best = min(found, key=lambda it: max(self.assess(it).gap / TOL, self.violation(it) / FEASIBLE))
            solution, violation = self.assess(best), self.violation(best)
            if solution.gap <= TOL and violation <= FEASIBLE:
                return solution
        raise NotCertifiedError(
            f"the reference reached a gap of {solution.gap:.1e} and a violation of {violation:.1e},"
            f" past the limits of {TOL:.0e} and {FEASIBLE:.0e}; the constraints may leave no room inside",
            solution if violation <= FEASIBLE else replace(solution, gap=np.inf),
        )

    def assess(self, coef: Array) -> Solution:
        return constrained_gap(self.problem, self.lam, coef, self.bound)

    def violation(self, coef: Array) -> float:
        z = coef.flat[self.program.entries] / self.program.units
        return max((cone.violation(z) for cone in self.cones), default=0.0)

    def _matrix(self, values: Array) -> Array:
        coef = np.zeros(self.problem.shape)
        coef.flat[self.program.entries] = values
        return coef

    def _snap(self, z: Array, threshold: float) -> Array:
        """The nearest entries that have exactly the zeros, ties and tight constraints which z nearly has."""
        pattern = self.program.pattern(z, threshold, keep_free=False)
        position = pattern.basis.T @ z
        if self.cones:
            matrices, offsets = zip(*(cone.tight(z, threshold) for cone in self.cones), strict=True)
            equations = sparse.csr_array(sparse.vstack(matrices) @ pattern.basis)
            targets = -np.concatenate(offsets)
            used = np.flatnonzero(abs(equations).sum(axis=1) > 1e-12)
            position = nearest_solution(equations[used].toarray(), targets[used], position, 1e-9)
        return pattern.entries(position)


def _least_size(cones: list[Cone], program: Program) -> float:
    """About the largest entry of the smallest feasible z, or a ValueError if nothing is feasible."""
    entries, units = program.entries, program.units
    size = max((cone.demand(entries, units) for cone in cones), default=0.0)
    if size == 0:
        return 0.0
    if size < np.inf:
        z = cp.Variable(len(entries))
        constraints = [cone.scaled(entries, size * units).constraint(z) for cone in cones]
        status = run(cp.Problem(cp.Minimize(cp.norm2(z)), constraints), RIDGES[0])
        if status not in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE):
            return float(size * np.abs(np.asarray(z.value)).max())
    also = ", with the forbidden entries at zero" if len(entries) < cones[0].matrix.shape[1] else ""
    raise ValueError(f"the constraints are infeasible: no matrix meets them all{also}")
