"""The regression as a convex problem in units of standard errors, where lam means the same for any data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.convex.loss import Loss
from cvxou.convex.problem import Problem
from cvxou.estimation.sums import Regression
from cvxou.linalg import factor, is_diagonal, unit_scale
from cvxou.runtime import kernel
from cvxou.solvers import solve_path
from cvxou.solvers.active_set import solve_rows
from cvxou.solvers.coupled import Coupled

ONE = np.ones(1)
MAX_VARIANCE = 1e6
"""An entry with a larger variance belongs to a series that is all but a combination of others."""


@dataclass(frozen=True)
class Standard:
    """`loss` is minus the log-likelihood of the whole path, as a function of B = drift * units."""

    loss: Loss
    units: Array

    def problem(self, penalty: str, weights: Array, shift: Array | None = None) -> Problem:
        """With the loss's minimum moved by `shift`. On its support, the solution moves alike."""
        cross = self.loss.cross if shift is None else self.loss.gradient(-shift)
        return Problem(self.loss.gram, cross, penalty, self.loss.precision, weights)

    def sketch(self, penalty: str, weights: Array, lams: Array, start: Array) -> Array:
        """Solutions to a small fraction of a standard error. They only steer the tuning."""
        if penalty == "slope":
            problem = self.problem(penalty, weights)
            return np.stack([solution.coef for solution in solve_path(problem, lams, 1e-4, threads=1)])
        if not self.loss.coupled:
            return solve_rows(self.loss.gram, self.loss.cross, weights, lams, start)
        coefs = [start]
        for lam in lams:
            coefs.append(_roughly(self._coupled.steps(self.loss.cross, lam * weights, coefs[-1])))
        return np.stack(coefs[1:])

    def isolate(self, coef: Array, support: Mask) -> tuple[Array, Array]:
        """Each entry's unpenalised estimate and its variance, when the others in `support` adjust to it."""
        variances = _variances(self.loss.gram, support)
        if self.loss.precision is not None:  # exact if the support is a set of rows times a set of columns
            variances *= _variances(self.loss.precision, np.ascontiguousarray(support.T)).T
        return coef - variances * self.loss.gradient(coef), variances

    def minimise(self, cross: Array, support: Mask) -> Array:
        """The matrix on `support` that minimises the loss's quadratic part plus <cross, B>."""
        weights = np.where(support, 0.0, np.inf)
        if not self.loss.coupled:
            return solve_rows(self.loss.gram, cross, weights, ONE)[0]
        return _roughly(self._coupled.steps(cross, weights, np.zeros_like(cross)))

    @cached_property
    def _coupled(self) -> Coupled:
        return Coupled(self.loss)


def _roughly(steps: Iterator[tuple[Array, float]]) -> Array:
    for coef, residual in islice(steps, 100):
        if residual < 0.01 * len(coef) ** 0.5:
            break
    return coef


def standardise(regression: Regression, noise_cov: Array) -> Standard:
    columns, rows = unit_scale(regression.gram), unit_scale(noise_cov)
    gram = regression.gram * np.outer(columns, columns)
    cross, precision = regression.cross * np.outer(rows, columns), None
    if not is_diagonal(noise_cov):
        precision = factor(noise_cov * np.outer(rows, rows)).inverse()
        cross = precision @ cross
    return Standard(Loss(gram, cross, precision), np.outer(rows, 1 / columns))


@kernel
def _variances(G: Array, support: Mask) -> Array:
    """Entry (i, j) is the diagonal of inv(G[S, S]) at j, where S is row i's support together with j.

    Gram-Schmidt takes the support's columns out of G one at a time, leaving Q = L^-1 G[S] for the Cholesky
    factor L. Beside it, V = L^-1.
    """
    d = len(G)
    out, Q, V = np.empty((d, d)), np.empty((d, d)), np.empty((d, d))
    left, inverse, taken = np.empty(d), np.empty(d), np.empty(d, np.intp)
    for i in range(d):
        k = 0
        for j in range(d):
            left[j] = G[j, j]
        for j in range(d):
            if not support[i, j] or left[j] < 1e-12:
                continue
            q, v, scale = Q[k], V[k], 1 / np.sqrt(left[j])
            for n in range(d):
                q[n], v[n] = G[j, n] * scale, 0.0
            v[k], inverse[k] = scale, 0.0
            for a in range(k):
                overlap = Q[a, j] * scale
                for n in range(d):
                    q[n] -= overlap * Q[a, n]
                for n in range(a + 1):
                    v[n] -= overlap * V[a, n]
            for n in range(d):
                left[n] -= q[n] * q[n]
            for n in range(k + 1):
                inverse[n] += v[n] * v[n]
            taken[k], k = j, k + 1
        for j in range(d):
            out[i, j] = 1 / max(left[j], 1e-12)
        for a in range(k):
            out[i, taken[a]] = inverse[a]
    return out
