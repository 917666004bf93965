"""Any problem, at any conditioning: proximal-point steps, each solved by Newton's method on its dual.

This finishes what the cheaper methods leave. In scaled variables x, with Hessian H and linear term c, one step
minimises F(x) + |x - centre|^2 / (2 sigma). Its dual is smooth in y, with gradient H (y - x(y)), where

    x(y) = prox(centre - sigma (H y + c), sigma lam).

The prox's Jacobian is U U', where each column of U is one cluster of equal non-zero sizes. So a Newton step
is one linear system with an unknown for each cluster. sigma grows until the centre has no pull left.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array

from cvxou.checks import Array, Index
from cvxou.loss import Step, conjugate_gradients
from cvxou.problem import Problem
from cvxou.solvers.prox import SortedProx, soft_threshold

ALWAYS_DIRECT, NEVER_DIRECT = 200, 6000
"""Between these numbers of non-zeros, conjugate gradients get a try before a Cholesky factorisation."""


@dataclass(frozen=True)
class Clusters:
    """The matrix U: non-zero entry number `places[n]` has the value `loadings[n]` in column `labels[n]`."""

    places: Index
    labels: Index
    loadings: Array
    size: int

    def gather(self, matrix: Array) -> Array:
        return np.bincount(self.labels, self.loadings * matrix.ravel()[self.places]).astype(float, copy=False)

    def scatter(self, levels: Array) -> Array:
        result = np.zeros(self.size**2)
        result[self.places] = self.loadings * levels[self.labels]
        return result.reshape(self.size, self.size)


class Newton:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        curvature = np.outer(problem.loss.row_scale, problem.gram.diagonal())
        weights = np.ones_like(curvature) if problem.weights is None else problem.weights
        # x = B / scale. Slope's prox needs equal weights; everything else can have unit curvature.
        self.scale = 1 / np.sqrt(np.where(curvature > 0, curvature, 1.0))
        self.sorted_prox = None if problem.sequence is None else SortedProx(problem)
        if self.sorted_prox is not None:
            penalised = problem.penalised
            self.unit = float(np.exp(np.log((weights * self.scale)[penalised]).mean()))
            self.scale[penalised] = self.unit / weights[penalised]
        self.thresholds = weights * self.scale
        self.diagonal, self.linear = curvature * self.scale**2, problem.cross * self.scale
        self.direct = False

    def steps(self, lam: float, start: Array) -> Iterator[tuple[Array, float]]:
        """Iterates. Each is costly, so each asks to be checked."""
        centre = y = start / self.scale
        for sigma in np.minimum(
            4.0 ** np.arange(1, 40) / self.diagonal.max(), 1e14 / np.median(self.diagonal)
        ):
            for turn in range(50):
                gradient = self._hessian(y) + self.linear
                point = centre - sigma * gradient
                x = self._prox(point, sigma * lam)
                clusters, residual = self._clusters(x), x - y
                image = self._hessian(residual)
                close = sigma * np.vdot(residual, image) <= 0.01 * np.vdot(x - centre, x - centre)
                if close or turn == 49:
                    break
                direction = residual - self._solve(clusters, image, sigma, 1e-3)
                y = y + self._line_search(y, point, direction, sigma, lam) * direction
            # Rounding in x grows with sigma. A Newton step on its own pattern removes that.
            polished = x - self._solve(clusters, gradient + image + (point - x) / sigma, 1e3 * sigma, 1e-3)
            yield self.scale * (polished if (np.sign(polished) == np.sign(x)).all() else x), 0.0
            centre = x

    def _hessian(self, x: Array) -> Array:
        return self.scale * self.problem.loss.curvature(self.scale * x)

    def _prox(self, point: Array, step: float) -> Array:
        if self.sorted_prox is None:
            return soft_threshold(point, step * self.thresholds)
        return self.sorted_prox(point, step * self.unit)

    def _clusters(self, x: Array) -> Clusters:
        places = np.flatnonzero((x != 0) | self.problem.free)
        values, labels = x.ravel()[places], np.arange(len(places))
        if self.sorted_prox is not None:
            sizes = np.where(self.problem.free.ravel()[places], -1.0 - labels, np.abs(values))
            labels = np.unique(sizes, return_inverse=True)[1]
        return Clusters(places, labels, np.copysign(np.bincount(labels)[labels] ** -0.5, values), len(x))

    def _solve(self, clusters: Clusters, right: Array, sigma: float, tol: float) -> Array:
        """U (U' H U + I / sigma)^-1 U' right."""
        target, count = clusters.gather(right), len(clusters.places)
        if count == 0:
            return np.zeros_like(right)
        diagonal = np.bincount(clusters.labels, clusters.loadings**2 * self.diagonal.ravel()[clusters.places])
        if count > NEVER_DIRECT or (count > ALWAYS_DIRECT and not self.direct):
            apply: Step = lambda v: clusters.gather(self._hessian(clusters.scatter(v))) + v / sigma  # noqa: E731
            levels, converged = conjugate_gradients(
                apply,
                target,
                lambda r: r / (diagonal + 1 / sigma),
                tol / np.sqrt(1 + sigma),
                max(count // 2, 100),
            )
            if converged or count > NEVER_DIRECT:
                return clusters.scatter(levels)
            self.direct = True
        entries = clusters.loadings * self.scale.ravel()[clusters.places]
        fold = csr_array((entries, (clusters.labels, np.arange(count))))
        system = fold @ (fold @ self.problem.loss.hessian(clusters.places)).T
        system[np.diag_indices_from(system)] += np.maximum(1 / sigma, 1e-15 * len(system) * diagonal)
        lower = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
        return clusters.scatter(cho_solve(lower, target, check_finite=False))

    def _line_search(self, y: Array, point: Array, direction: Array, sigma: float, lam: float) -> float:
        """A length near the dual's minimum. Its slope only rises, and keeps more digits than its value."""
        image = self._hessian(direction)

        def slope(length: float) -> float:
            x = self._prox(point - length * sigma * image, sigma * lam)
            return float(np.vdot(image, y + length * direction - x))

        low, high, first = 0.0, 1.0, slope(0.0)
        length = 1.0
        for _ in range(30):
            value = slope(length)
            if abs(value) <= 0.3 * abs(first) or (length == 1 and value < 0):
                break
            low, high = (length, high) if value < 0 else (low, length)
            length = (low + high) / 2 if low else high / 4
        return length
