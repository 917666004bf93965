"""One cvxpy program: the problem on a chosen set of entries, in units that suit Clarabel."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from cvxou.checks import EPS, Array, Index
from cvxou.convex.problem import Problem
from cvxou.reference.norms import sorted_l1

RIDGES = (1e-8, 1e-12)
"""Clarabel's regularisation of its linear systems. Its default, the first, can hide a very flat direction."""

_CLARABEL = {
    "tol_gap_abs": 1e-15,
    "tol_gap_rel": 1e-15,
    "tol_feas": 1e-12,
    "max_iter": 70,  # twice what a run that converges needs
    "direct_solve_method": "faer",
    "accept_unknown": True,  # keep the last iterate when progress stalls
}


def run(program: cp.Problem, ridge: float) -> None:
    """Give the variables Clarabel's last iterate, or zeros if it has none. Its status proves nothing."""
    with warnings.catch_warnings(), suppress(cp.SolverError):
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        program.solve(cp.CLARABEL, static_regularization_constant=ridge, **_CLARABEL)
    for variable in program.variables():
        if variable.value is None:
            variable.value = np.zeros(variable.shape)


def nearest_solution(matrix: Array, target: Array, start: Array) -> Array:
    """The solution of matrix @ v = target that is nearest to `start`, in the least-squares sense."""
    if matrix.size == 0:
        return start
    return start + linalg.lstsq(matrix, target - matrix @ start, cond=50 * EPS, lapack_driver="gelsy")[0]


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

    @classmethod
    def restrict(cls, problem: Problem, weights: Array, entries: Index) -> "Program":
        """The problem with every other entry held at zero. `weights` is d x d, and includes lam."""
        rows, columns = np.divmod(entries, problem.size)
        precision = np.eye(len(problem.cross)) if problem.precision is None else problem.precision
        hessian = precision[np.ix_(rows, rows)] * problem.gram[np.ix_(columns, columns)]
        scale = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
        hessian /= np.outer(scale, scale)
        linear, weights = problem.cross[rows, columns] / scale, weights[rows, columns]
        size = np.abs(linear).max() or 1.0
        sequence = None if problem.sequence is None else problem.sequence[: np.count_nonzero(weights)]
        return cls(entries, size / scale, hessian, linear / size, weights / size / size, sequence)

    def minimise(self, ridge: float) -> Array:
        """The interior-point solution z, whose zeros and ties are only approximate."""
        z, costs = cp.Variable(len(self.linear)), self.weights * self.units
        objective = cp.quad_form(z, cp.psd_wrap(sparse.csc_array(self.hessian))) / 2 + self.linear @ z
        if (penalised := np.flatnonzero(costs)).size:
            # A small lam is shared between the norm's argument and its factor, which saves iterations.
            factor = np.sqrt(np.median(costs[penalised]))
            terms = cp.multiply(costs[penalised] / factor, z[penalised])
            objective += factor * (
                cp.norm1(terms) if self.sequence is None else sorted_l1(terms, self.sequence)
            )
        run(cp.Problem(cp.Minimize(objective)), ridge)
        return np.asarray(z.value)

    def snap(self, z: Array, threshold: float) -> Array:
        """The best entries of coef that have the signs, zeros and ties which `z` shows within `threshold`.

        On such points the penalty is linear, so this is one linear solve. Its unknowns are the free entries
        and, for each cluster of tied entries, their common level |weights * coef|.
        """
        costs = self.weights * self.units
        kept = np.flatnonzero((costs > 0) & (np.abs(z) > threshold))
        kept = kept[np.argsort(-np.abs(costs * z)[kept])]
        signs, costs = np.sign(z[kept]), costs[kept]
        rates, starts = np.ones(len(kept)), np.ones(len(kept), bool)  # starts marks each cluster's first
        if self.sequence is not None:
            rates = self.sequence[: len(kept)]
            starts[1:] = -np.diff(np.abs(costs * z[kept])) > threshold * np.minimum(costs[1:], costs[:-1])
        gradient = self.linear.copy()  # of the linear term and the penalty together
        gradient[kept] += rates * costs * signs

        free = np.flatnonzero(self.weights == 0)
        members, cluster = np.r_[kept, free], np.cumsum(np.r_[starts, np.ones(len(free), bool)]) - 1
        per_level = np.r_[signs / self.weights[kept], self.units[free]]
        column = per_level / self.units[members]
        lengths = np.sqrt(np.bincount(cluster, column**2))
        basis = sparse.csr_array(
            (column / lengths[cluster], (members, cluster)), shape=(len(z), len(lengths))
        )
        levels = nearest_solution(basis.T @ self.hessian @ basis, -basis.T @ gradient, basis.T @ z) / lengths

        coef = np.zeros(len(z))
        coef[members] = per_level * levels[cluster]
        return coef
