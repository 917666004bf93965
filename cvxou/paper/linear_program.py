"""The Dantzig selector as linear programs, each with its duality gap."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linprog

from cvxou.checks import Array
from cvxou.convex.certificate import NotCertifiedError, Solution
from cvxou.convex.problem import Problem

MAX_UNKNOWNS = 300
"""The most entries in one linear program, whose constraints are a dense matrix of that size squared."""


def dantzig_path(problem: Problem, lams: Sequence[float]) -> list[Solution]:
    """For each lam, the B of least l1 norm at which no entry of the loss's gradient exceeds lam."""
    programs, solutions = _programs(problem), []
    for lam in lams:
        rows, gaps = zip(*(_dantzig_row(s * gram, cross, lam) for s, gram, cross in programs), strict=True)
        coef = np.reshape(rows, problem.shape)
        solution = Solution(coef, float(np.abs(coef).sum()), max(gaps))
        if solution.gap > max(1e-8, problem.floor):
            raise NotCertifiedError(f"the Dantzig selector reached a gap of {solution.gap:.1e}", solution)
        solutions.append(solution)
    return solutions


def _programs(problem: Problem) -> list[tuple[float, Array, Array]]:
    """(s, gram, cross) for each part b of B whose gradient is s gram b + cross.

    Each row is such a part, unless correlated noise ties the rows together.
    """
    d = len(problem.gram)
    precision = np.eye(d) if problem.precision is None else problem.precision
    if d > MAX_UNKNOWNS:
        raise ValueError(f"x has {d} series, past the Dantzig selector's limit of {MAX_UNKNOWNS}")
    if np.count_nonzero(precision) == d:
        return [
            (s, problem.gram, cross) for s, cross in zip(precision.diagonal(), problem.cross, strict=True)
        ]
    if d * d > MAX_UNKNOWNS:
        raise ValueError(
            f"x has {d} series, past the Dantzig selector's limit of {int(MAX_UNKNOWNS**0.5)} for correlated "
            "noise with penalise='drift'; pass penalise='whitened'"
        )
    return [(1.0, np.kron(precision, problem.gram).astype(float), problem.cross.ravel())]


def _dantzig_row(gram: Array, cross: Array, lam: float) -> tuple[Array, float]:
    """One row by HiGHS, and its gap: minimise |b|_1 with b = plus - minus and gram b + cross in [-lam, lam].

    HiGHS has absolute tolerances, so the program is in units where the gram's diagonal and `cross` are 1.
    """
    d = len(cross)
    if lam >= np.abs(cross).max():
        return np.zeros(d), 0.0
    spread = np.sqrt(gram.diagonal())
    spread[spread == 0] = spread.max()
    unit = np.abs(cross / spread).max()
    correlation, target = gram / spread / spread[:, None], -cross / (spread * unit)
    price, room = np.median(spread) / spread, lam / (spread * unit)
    result = linprog(
        np.r_[price, price, np.zeros(d)],
        A_eq=np.c_[correlation, -correlation, np.eye(d)],
        b_eq=target,
        bounds=np.r_[np.tile([0, np.inf], (2 * d, 1)), np.c_[-room, room]],
        method="highs-ds",
        options={
            "presolve": False,
            "primal_feasibility_tolerance": 1e-10,
            "dual_feasibility_tolerance": 1e-10,
        },
    )
    if result.x is None:
        return np.zeros(d), np.inf
    row, dual = result.x[:d] - result.x[d : 2 * d], result.eqlin.marginals
    dual = dual / max(1, np.abs(correlation @ dual / price).max())  # feasible, so its value is a lower bound
    cost, bound = price @ np.abs(row), target @ dual - room @ np.abs(dual)
    outside = np.max(np.abs(correlation @ row - target) - room)
    return row * unit / spread, float(max(abs(cost - bound) / (cost + price.min()), outside))
