"""The estimators of "On Lasso and Slope drift estimators for Lévy-driven Ornstein–Uhlenbeck processes".

They are exactly as printed: no mean, no scaling and no jump filter. All take the same arguments:

    x           The path, (n + 1, d), at steps of `dt`. Its first n rows are X_k, and T = n dt.
    sigma       The diffusion matrix, its diagonal, or one number. None is the identity.
    continuous  The increments dX_k without their jumps, (n, d). None takes the increments of `x`.
    penalise    "whitened" penalises sigma^-1 A, as (1.10) and (1.11) do. "drift" penalises A, as section 5
                does.

The `coef` of each solution is the drift A.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.certificate import NotCertifiedError, Solution
from cvxou.convex.problem import Problem
from cvxou.solvers import solve_path

TOL = 1e-10
MAX_DANTZIG = 300
"""The largest d for the Dantzig selector, which solves d linear programs with d^2 coefficients each."""


def likelihood(
    drift: ArrayLike,
    x: ArrayLike,
    dt: float,
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
) -> float:
    """(1.9): L_T(A) = 1/T sum_k (sigma^-1 A X_k)' sigma^-1 dX_k + 1/(2T) sum_k |sigma^-1 A X_k|^2 dt."""
    path = _Path.checked(x, dt, sigma, continuous)
    return path.problem("lasso", "drift").objective(checks.square("drift", drift, len(path.sigma)), 0)


def lasso(
    x: ArrayLike,
    dt: float,
    lam: float,
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
    *,
    penalise: str = "whitened",
) -> Solution:
    """(1.10): the A that minimises L_T(A) + lam |sigma^-1 A|_1."""
    lam = checks.number("lam", lam, zero=True)
    return _Path.checked(x, dt, sigma, continuous).estimates("lasso", penalise, [lam])[0]


def slope(
    x: ArrayLike,
    dt: float,
    lam: float,
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
    *,
    penalise: str = "whitened",
) -> Solution:
    """(1.11): the A that minimises L_T(A) + lam |sigma^-1 A|_*, with the sorted-l1 norm of (1.7)."""
    lam = checks.number("lam", lam, zero=True)
    return _Path.checked(x, dt, sigma, continuous).estimates("slope", penalise, [lam])[0]


def mle(
    x: ArrayLike, dt: float, sigma: ArrayLike | None = None, continuous: ArrayLike | None = None
) -> Solution:
    """An A that minimises L_T(A). It is unique if the path spans all d directions."""
    return lasso(x, dt, 0.0, sigma, continuous)


def dantzig(
    x: ArrayLike, dt: float, lam: float, sigma: ArrayLike | None = None, continuous: ArrayLike | None = None
) -> Solution:
    """The A whose B = sigma^-1 A minimises |B|_1, while no entry of L_T's gradient in B exceeds lam.

    `objective` is |B|_1. `gap` is the worst row's duality gap or broken constraint, each as a share.
    """
    path, lam = _Path.checked(x, dt, sigma, continuous), checks.number("lam", lam, zero=True)
    if len(path.sigma) > MAX_DANTZIG:
        raise ValueError(
            f"x has {len(path.sigma)} series, past the Dantzig selector's limit of {MAX_DANTZIG}"
        )
    problem = path.problem("lasso", "whitened")
    coefs, gaps = zip(*(_dantzig_row(problem.gram, cross, lam) for cross in problem.cross), strict=True)
    solution = Solution(path.sigma @ coefs, float(np.abs(coefs).sum()), max(gaps))
    if solution.gap > max(1e-8, problem.floor):
        raise NotCertifiedError(f"the Dantzig selector reached a gap of {solution.gap:.1e}", solution)
    return solution


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen `lam`, its estimate from the training part, and the score of each of `lams`."""

    lam: float
    solution: Solution
    lams: Array
    scores: Array


def select(
    x: ArrayLike,
    dt: float,
    penalty: str = "lasso",
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
    *,
    penalise: str = "whitened",
    rule: str = "loss",
    lams: ArrayLike | None = None,
) -> Selection:
    """Section 5: fit on the first 80% of the steps, and choose the lam with the least score on the rest.

    The score is the held-out L if `rule` is "loss". If it is "ratio", as section 5 prints it, that is divided
    by the estimate's penalty norm, which favours an estimate that is nearly zero. `lams` defaults to 40
    log-spaced values from 10 to 1e-3. There is no refit on the whole path.
    """
    checks.choice("rule", rule, ("loss", "ratio"))
    lams = np.geomspace(10, 1e-3, 40) if lams is None else checks.array("lams", lams, (None,)).copy()
    if not lams.size or lams.min() < 0:
        raise ValueError("lams must hold one value at least, and none below zero")
    path = _Path.checked(x, dt, sigma, continuous)
    if not (cut := 4 * len(path.states) // 5):
        raise ValueError("x needs three rows at least, to be split in two")

    solutions = path.part(slice(cut)).estimates(penalty, penalise, lams.tolist())
    held_out = path.part(slice(cut, None)).problem(penalty, penalise)
    coefs = np.array([solution.coef for solution in solutions])
    if penalise == "whitened":
        coefs = np.linalg.solve(path.sigma, coefs)
    scores = held_out.loss.value(coefs)
    if rule == "ratio":
        norms = held_out.norm.value(coefs)
        scores = np.divide(scores, norms, out=np.full(len(lams), np.inf), where=norms > 0)
    best = np.argmin(scores)
    return Selection(float(lams[best]), solutions[best], lams, scores)


def lasso_lam(horizon: float, d: int, nonzeros: int, kappa_max: float, constant: float) -> float:
    """(2.4): 2 c sqrt(kappa_max / T log(2 e d^2 / s)), for s `nonzeros` in sigma^-1 A and T the `horizon`.

    `kappa_max` is the largest eigenvalue of the stationary second moment. `constant` is the paper's c_*.
    """
    if checks.count("nonzeros", nonzeros) > checks.count("d", d) ** 2:
        raise ValueError(f"nonzeros must be at most d^2 = {d**2}, not {nonzeros}")
    return slope_lam(horizon, kappa_max, constant) * math.sqrt(math.log(2 * math.e * d**2 / nonzeros))


def slope_lam(horizon: float, kappa_max: float, constant: float) -> float:
    """(2.9): 2 c_S / sqrt(T), with c_S = c sqrt(kappa_max). Unlike (2.4), it needs no sparsity."""
    ratio = checks.number("kappa_max", kappa_max) / checks.number("horizon", horizon)
    return 2 * checks.number("constant", constant) * math.sqrt(ratio)


@dataclass(frozen=True)
class _Path:
    """What the paper takes as known: X_k, dX_k, dt and sigma."""

    states: Array
    increments: Array
    dt: float
    sigma: Array

    @classmethod
    def checked(
        cls, x: ArrayLike, dt: float, sigma: ArrayLike | None, continuous: ArrayLike | None
    ) -> "_Path":
        x = checks.array("x", x, (None, None))
        checks.series_limit("x", x.shape)
        steps, d = len(x) - 1, x.shape[1]
        if steps < 1 or d < 1:
            raise ValueError(f"x needs two rows and one column at least, but has shape {x.shape}")
        if continuous is None:
            increments = np.diff(x, axis=0)
        else:
            increments = checks.array("continuous", continuous, (steps, d))
        return cls(
            x[:-1], increments, checks.number("dt", dt), checks.sigma_matrix(sigma, d, invertible=True)
        )

    def part(self, steps: slice) -> "_Path":
        return replace(self, states=self.states[steps], increments=self.increments[steps])

    def problem(self, penalty: str, penalise: str) -> Problem:
        """L_T(A) = tr(A' C^-1 A gram) / 2 + <C^-1 moment, A> with C = sigma sigma', and `gram` from (2.2)."""
        gram = self.states.T @ self.states / len(self.states)
        moment = self.increments.T @ self.states / (len(self.states) * self.dt)
        inverse = np.linalg.inv(self.sigma)
        if checks.choice("penalise", penalise, ("whitened", "drift")) == "whitened":
            return Problem(gram, inverse @ moment, penalty)
        precision = inverse.T @ inverse
        return Problem(gram, precision @ moment, penalty, precision)

    def estimates(self, penalty: str, penalise: str, lams: Sequence[float]) -> list[Solution]:
        def in_drift(solution: Solution) -> Solution:
            return solution if penalise == "drift" else replace(solution, coef=self.sigma @ solution.coef)

        try:
            return [in_drift(solution) for solution in solve_path(self.problem(penalty, penalise), lams, TOL)]
        except NotCertifiedError as error:
            raise NotCertifiedError(str(error), in_drift(error.solution)) from None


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
