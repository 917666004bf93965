"""Any problem: ADMM, which alternates the exact proximal steps of the penalty and the loss.

The loss's step is diagonal in the eigenvectors of the gram and the precision. So the number of iterations
depends on the angles between those and the solution's pattern, and hardly on the condition number.
"""

import math
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from cvxou.checks import Array
from cvxou.convex.loss import Loss, Step
from cvxou.convex.penalties import Norm
from cvxou.linalg import thin_eigh, unit_scale
from cvxou.runtime import bare_kernel
from cvxou.solvers.descent import Steps
from cvxou.solvers.working_set import Point

RELAXATION = 1.65

Iterates = Iterator[tuple[Array, Array, float]]
"""The penalty's proximal point, the scaled dual, and the distance from there to the loss's proximal point."""


class Splitting:
    """Works on X = B / scale: unit curvature for the Lasso, and a typical weight of one for Slope."""

    def __init__(self, loss: Loss, norm: Norm) -> None:
        weights = np.ones(loss.cross.shape) if norm.weights is None else norm.weights
        self.uneven = None
        """Slope's weights on X, if they differ."""
        if norm.sequence is None:
            rows, columns = loss.row_scale**-0.5, unit_scale(loss.gram)
            self.norm = Norm(weights * np.outer(rows, columns), None)
        else:
            penalised = (weights > 0) & (weights < np.inf)
            sizes = weights[penalised] if penalised.any() else np.ones(1)
            even = sizes.min() == sizes.max()
            typical = sizes[0] if even else np.exp(np.log(sizes).mean())
            rows, columns = np.ones(len(weights)), np.full(len(loss.gram), 1 / typical)
            self.norm = Norm(np.where(penalised, 1.0, weights), norm.sequence)
            if not even:
                self.uneven = np.where(penalised, weights / typical, 1.0)
        self.scale = np.outer(rows, columns)
        self.plain, self.cross = bool((self.scale == 1).all()), loss.cross * self.scale

        if len(loss.gram) >= 100 and 0 < 3 * loss.gram_factor.rank < len(
            loss.gram
        ):  # only the eigenvectors of the gram's range are needed
            values, self.right = thin_eigh(loss.gram_factor.square_root() * columns[:, None])
        else:
            values, self.right = np.linalg.eigh(loss.gram * columns * columns[:, None])
        self.values, self.left = np.maximum(values, 0), None
        if loss.precision is not None:
            values, self.left = np.linalg.eigh(loss.precision * rows * rows[:, None])
            self.values = np.outer(values, self.values)
        self._typical, self._level = float(self.values.mean()) * len(self.right.T) / len(columns), 0.0
        self._last: tuple[float, Step] | None = None

    def steps(self, lam: float, start: Point) -> Steps:
        """Iterates, each with the distance between the two proximal points."""
        coef, dual = start.coef / self.scale, -start.gradient * self.scale
        method, rho, plain = self._alternate if self.uneven is None else self._consensus, 0.0, self.plain
        for stage in count():
            if rho != self.stiffness:
                rho = self.stiffness
                iterates = method(coef, dual / rho, lam / rho, self._loss_prox())
            # Stages lengthen, because ADMM converges only if the stiffness settles.
            for turn, (coef, scaled, distance) in enumerate(islice(iterates, int(11 * 1.2**stage))):
                yield coef if plain else coef * self.scale, distance
                if turn == 2:
                    first_coef, first_scaled = coef, scaled
            # Convergence is fastest when the primal and the scaled dual have equally far to go.
            ratio = (_length(scaled - first_scaled) + 1e-300) / (_length(coef - first_coef) + 1e-300)
            change = math.log2(min(max(ratio, 1 / 16), 16))
            self._level, dual = min(max(self._level + change, -100), 20), rho * scaled

    @property
    def stiffness(self) -> float:
        """ADMM's rho. What one solve learns about it carries over to the next."""
        return self._typical * 2 ** (round(self._level) / 2)

    def _alternate(self, coef: Array, dual: Array, step: float, loss_prox: Step) -> Iterates:
        point, prox = coef + dual, self.norm.prox
        while True:
            coef = prox(point, step)
            dual = point - coef
            yield coef, dual, _relax(point, coef, loss_prox(coef - dual))

    def _consensus(self, coef: Array, dual: Array, step: float, loss_prox: Step) -> Iterates:
        """Unequal weights give the two steps different metrics, so each keeps a point of its own."""
        assert self.uneven is not None
        weights, metric = self.uneven, self.uneven**2
        point, twin, share = coef + dual / metric, coef - dual, 1 / (1 + metric)
        while True:
            coef, other = self.norm.prox(point * weights, step) / weights, loss_prox(twin)
            average = share * (2 * other - twin) + (1 - share) * (2 * coef - point)
            yield coef, metric * (point - coef), _length(other - coef)
            point += RELAXATION * (average - coef)
            twin += RELAXATION * (average - other)

    def _loss_prox(self) -> Step:
        """The map from V to the minimiser of f + rho |X - V|^2 / 2."""
        rho, left, right = self.stiffness, self.left, self.right
        if self._last is None or self._last[0] != rho:
            shift, shrink = self.cross / rho, rho / (self.values + rho)
            if len(right.T) < len(right):
                self._last = rho, lambda target: _thin_step(target - shift, left, shrink - 1, right)
            elif left is None:
                matrix = (right * shrink) @ right.T
                self._last = rho, lambda target: (target - shift).dot(matrix)
            else:
                self._last = (
                    rho,
                    lambda target: left @ (shrink * (left.T @ (target - shift) @ right)) @ right.T,
                )
        return self._last[1]


def _thin_step(target: Array, left: Array | None, change: Array, right: Array) -> Array:
    """The loss is flat outside the span of `right`, so the rest of the target stays as it is."""
    inside = change * (target @ right) if left is None else left @ (change * (left.T @ (target @ right)))
    return target + inside @ right.T


@bare_kernel
def _relax(point: Array, coef: Array, other: Array) -> float:
    """Move `point` by a multiple of the way from `coef` to `other`, and return the length of that way."""
    total = 0.0
    for i in range(point.shape[0]):
        for j in range(point.shape[1]):
            move = other[i, j] - coef[i, j]
            point[i, j] += RELAXATION * move
            total += move * move
    return math.sqrt(total)


def _length(matrix: Array) -> float:
    flat = matrix.ravel()
    return math.sqrt(flat.dot(flat))
