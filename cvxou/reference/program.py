"""One cvxpy program: the problem on a chosen set of entries, in units that suit Clarabel."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from cvxou.checks import EPS, Array, Index
from cvxou.convex.problem import Problem
from cvxou.reference.norms import sorted_l1

RIDGES = (1e-8, 1e-12)
"""Clarabel's regularisation of its linear systems. Its default, the first, can hide a very flat direction."""

THRESHOLDS = tuple(10.0**-k for k in range(4, 14))
"""Guesses at the size below which Clarabel's values are zeros, tried in turn."""

MAX_ROW_WORK = 300**4
"""The most q p^3 for a Lasso whose rows are separate programs. A row costs at least as much as at p = 200."""
MAX_JOINT = 2500
"""The most entries for Slope, a full precision or constraints, which join them all in one program."""

_CLARABEL = {
    "tol_gap_abs": 1e-15,
    "tol_gap_rel": 1e-15,
    "tol_feas": 1e-12,
    "max_iter": 70,  # twice what a run that converges needs
    "direct_solve_method": "faer",
    "accept_unknown": True,  # keep the last iterate when progress stalls
}


def check_cost(problem: Problem, by_rows: bool) -> None:
    """Refuse what would take too long."""
    (count, size), entries = problem.shape, int(np.count_nonzero(~problem.forbidden))
    if by_rows and count * max(size, 200) ** 3 > MAX_ROW_WORK:
        limit = f"q max(p, 200)^3 <= {MAX_ROW_WORK:.1e}, which allows 300 x 300 or 1 x 2,000"
    elif not by_rows and entries > MAX_JOINT:
        limit = f"{MAX_JOINT:,} entries for Slope, a full precision or constraints"
    else:
        return
    raise ValueError(
        f"problem is {count:,} x {size:,}, past the reference's limit of {limit}; "
        "cvxou.certify(problem, lam, coef) checks an unconstrained solution of any size"
    )


def run(program: cp.Problem, ridge: float) -> str:
    """Give the variables Clarabel's last iterate, or zeros if it has none. Its status is no proof."""
    # Near rounding, Clarabel's eigenvalues can fail, so a semidefinite program stops a little sooner.
    semidefinite = any(isinstance(constraint, cp.constraints.PSD) for constraint in program.constraints)
    settings = _CLARABEL | (
        {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-11} if semidefinite else {}
    )
    try:
        with warnings.catch_warnings(), suppress(cp.SolverError):
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            program.solve(cp.CLARABEL, static_regularization_constant=ridge, **settings)
    except BaseException as error:  # Rust's panic has no class that could be imported
        if type(error).__name__ != "PanicException":
            raise
    for variable in program.variables():
        if variable.value is None:
            variable.value = np.zeros(variable.shape)
    return program.status


def nearest_solution(matrix: Array, target: Array, start: Array, cutoff: float = 50 * EPS) -> Array:
    """The solution of matrix @ v = target that is nearest to `start`, in the least-squares sense."""
    if matrix.size == 0:
        return start
    return start + linalg.lstsq(matrix, target - matrix @ start, cond=cutoff, lapack_driver="gelsy")[0]


@dataclass(frozen=True)
class Program:
    """Minimise z' hessian z / 2 + linear' z + P(weights * units * z), where coef.flat[entries] = units * z.

    The units give the Hessian a diagonal of ones and `linear` a largest entry of one, whatever the scale of
    the data. `weights` includes lam, and P is the l1 norm if `sequence` is None.
    """

    entries: Index
    units: Array
    hessian: Array
    linear: Array
    weights: Array
    sequence: Array | None
    height: float
    """F is this many times the program's objective."""

    @classmethod
    def restrict(cls, problem: Problem, weights: Array, entries: Index) -> "Program":
        """The problem with every other entry held at zero. `weights` is q x p, and includes lam."""
        rows, columns = np.divmod(entries, problem.size)
        ties = rows == rows[:, None] if problem.precision is None else problem.precision[np.ix_(rows, rows)]
        hessian = ties * problem.gram[np.ix_(columns, columns)]
        curvatures = hessian.diagonal()
        scale = np.sqrt(np.where(curvatures > 0, curvatures, curvatures.max(initial=0) or 1))
        hessian /= np.outer(scale, scale)
        linear, weights = problem.cross[rows, columns] / scale, weights[rows, columns]
        size = np.abs(linear).max(initial=0) or 1.0
        sequence = None if problem.sequence is None else problem.sequence[: np.count_nonzero(weights)]
        return cls(
            entries, size / scale, hessian, linear / size, weights / size / size, sequence, size * size
        )

    def enlarged(self, factor: float) -> "Program":
        """The same program in units that are so many times larger."""
        linear, weights, height = self.linear / factor, self.weights / factor**2, self.height * factor**2
        return replace(self, units=self.units * factor, linear=linear, weights=weights, height=height)

    def objective(self, z: cp.Variable) -> cp.Expression:
        costs = self.weights * self.units
        objective = cp.quad_form(z, cp.psd_wrap(sparse.csc_array(self.hessian))) / 2 + self.linear @ z
        if (penalised := np.flatnonzero(costs)).size:
            # A small lam is shared between the norm's argument and its factor, which saves iterations.
            factor = np.sqrt(np.median(costs[penalised]))
            terms = cp.multiply(costs[penalised] / factor, z[penalised])
            objective += factor * (
                cp.norm1(terms) if self.sequence is None else sorted_l1(terms, self.sequence)
            )
        return objective

    def minimise(self, ridge: float) -> Array:
        """The interior-point solution z, whose zeros and ties are only approximate."""
        z = cp.Variable(len(self.linear))
        run(cp.Problem(cp.Minimize(self.objective(z))), ridge)
        return np.asarray(z.value)

    def pattern(self, z: Array, threshold: float, keep_free: bool = True) -> "Pattern":
        """The signs, zeros and ties which `z` shows within `threshold`."""
        costs = self.weights * self.units
        kept = np.flatnonzero((costs > 0) & (np.abs(z) > threshold))
        kept = kept[np.argsort(-np.abs(costs * z)[kept])]
        signs, costs = np.sign(z[kept]), costs[kept]
        rates, starts = np.ones(len(kept)), np.ones(len(kept), bool)  # starts marks each cluster's first
        if self.sequence is not None:
            rates = self.sequence[: len(kept)]
            starts[1:] = -np.diff(np.abs(costs * z[kept])) > threshold * np.minimum(costs[1:], costs[:-1])
        gradient = self.linear.copy()
        gradient[kept] += rates * costs * signs

        free = np.flatnonzero((self.weights == 0) & (keep_free | (np.abs(z) > threshold)))
        members, cluster = np.r_[kept, free], np.cumsum(np.r_[starts, np.ones(len(free), bool)]) - 1
        per_level = np.r_[signs / self.weights[kept], self.units[free]]
        column = per_level / self.units[members]
        lengths = np.sqrt(np.bincount(cluster, column**2))
        shape = len(z), len(lengths)
        basis = sparse.csr_array((column / lengths[cluster], (members, cluster)), shape=shape)
        return Pattern(
            basis, gradient, sparse.csr_array((per_level, (members, cluster)), shape=shape), lengths
        )

    def snap(self, z: Array, threshold: float) -> Array:
        """The best entries of coef with the pattern of `z`. The penalty is linear there."""
        pattern = self.pattern(z, threshold)
        basis = pattern.basis
        return pattern.entries(
            nearest_solution(basis.T @ self.hessian @ basis, -basis.T @ pattern.gradient, basis.T @ z)
        )


@dataclass(frozen=True)
class Pattern:
    """The points z = basis @ position. Its columns are the free entries and the clusters of tied entries."""

    basis: sparse.csr_array
    gradient: Array
    """Of the linear term and the penalty together."""
    per_level: sparse.csr_array
    """Each entry of coef, as a multiple of its cluster's common level |weights * coef|."""
    lengths: Array

    def entries(self, position: Array) -> Array:
        """The entries of coef, with ties that hold to the last bit."""
        return self.per_level @ (position / self.lengths)
