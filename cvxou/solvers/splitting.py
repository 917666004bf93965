"""Any problem: ADMM, which alternates the exact proximal steps of the penalty and the loss.

The loss's step is diagonal in the eigenvectors of the gram and the precision. So the number of iterations
depends on the angles between those and the solution's pattern, and hardly on the condition number.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import count, islice

import numpy as np

from cvxou.checks import Array
from cvxou.convex.loss import Loss, Step
from cvxou.convex.penalties import Norm
from cvxou.linalg import thin_eigh, unit_scale
from cvxou.runtime import kernel
from cvxou.solvers.descent import Steps
from cvxou.solvers.working_set import Iterate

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
        self._shrinks: dict[float, Step] = {}

    def steps(self, lam: float, start: Iterate) -> Steps:
        """Iterates, each with the distance between the two proximal points."""
        coef, dual = np.ascontiguousarray(start.coef / self.scale), -start.gradient * self.scale
        method, rho, plain = self._alternate if self.uneven is None else self._consensus, 0.0, self.plain
        for stage in count():
            if rho != self.stiffness:
                rho = self.stiffness
                iterates = method(coef, dual / rho, lam / rho, self.cross / rho, self._shrink(rho))
            # Stages lengthen, because ADMM converges only if the stiffness settles.
            for turn, (coef, scaled, distance) in enumerate(islice(iterates, int(11 * 1.2**stage))):
                yield coef if plain else coef * self.scale, distance
                if turn == 2:
                    first_coef, first_scaled = coef, scaled.copy()
            # Convergence is fastest when the primal and the scaled dual have equally far to go.
            ratio = (_length(scaled - first_scaled) + 1e-300) / (_length(coef - first_coef) + 1e-300)
            change = math.log2(min(max(ratio, 1 / 16), 16))
            self._level, dual = min(max(self._level + change, -100), 20), rho * scaled

    @property
    def stiffness(self) -> float:
        """ADMM's rho. What one solve learns about it carries over to the next."""
        return self._typical * 2 ** (round(self._level) / 2)

    def _alternate(self, coef: Array, dual: Array, step: float, shift: Array, shrink: Step) -> Iterates:
        point, prox, past = coef + dual, self.norm.prox, np.zeros((4, coef.size))
        dual, target, distance, run = np.empty_like(point), np.empty_like(point), np.inf, 0
        while True:
            coef = prox(point, step)
            _reflect(point, coef, shift, dual, target)
            last, distance = distance, _anderson(point, coef, shrink(target), past, run, distance)
            run = run + 1 if distance < last else 1
            yield coef, dual, distance

    def _consensus(self, coef: Array, dual: Array, step: float, shift: Array, shrink: Step) -> Iterates:
        """Unequal weights give the two steps different metrics, so each keeps a point of its own."""
        assert self.uneven is not None
        weights, metric = self.uneven, self.uneven**2
        points, share = np.stack([coef + dual / metric, coef - dual]), 1 / (1 + metric)
        (point, twin), past, length, run = points, np.zeros((4, points.size)), np.inf, 0
        pair, averages = np.empty_like(points), np.empty_like(points)
        while True:
            coef, other = self.norm.prox(point * weights, step) / weights, shrink(twin - shift)
            pair[0], pair[1] = coef, other
            averages[:] = share * (2 * other - twin) + (1 - share) * (2 * coef - point)
            yield coef, metric * (point - coef), _length(other - coef)
            last, length = length, _anderson(points, pair, averages, past, run, length)
            run = run + 1 if length < last else 1

    def _shrink(self, rho: float) -> Step:
        """The map from V - cross / rho to the minimiser of f + rho |X - V|^2 / 2."""
        if rho not in self._shrinks:
            left, right, factors = self.left, self.right, rho / (self.values + rho)
            if len(right.T) < len(right):
                self._shrinks = {rho: partial(_thin_step, left, factors - 1, right)}
            elif left is None:
                matrix = (right * factors) @ right.T
                self._shrinks = {rho: lambda target: target.dot(matrix)}
            else:
                self._shrinks = {rho: lambda target: left @ (factors * (left.T @ target @ right)) @ right.T}
        return self._shrinks[rho]


def _thin_step(left: Array | None, change: Array, right: Array, target: Array) -> Array:
    """The loss is flat outside the span of `right`, so the rest of the target stays as it is."""
    inside = change * (target @ right) if left is None else left @ (change * (left.T @ (target @ right)))
    return target + inside @ right.T


@kernel
def _reflect(point: Array, coef: Array, shift: Array, dual: Array, target: Array) -> None:
    point = point.ravel()
    coef = coef.ravel()
    shift = shift.ravel()
    dual = dual.ravel()
    target = target.ravel()
    for n in range(len(point)):
        dual[n] = point[n] - coef[n]
        target[n] = 2 * coef[n] - point[n] - shift[n]


@kernel
def _anderson(point: Array, coef: Array, other: Array, past: Array, run: int, last: float) -> float:
    """Move `point` along the way from `coef` to `other`, and return the length of that way.

    Anderson's acceleration then mixes in the last two points, by the shares that make the mixed way shortest.
    `past` holds them and their ways. They count only from a `run` of steps whose length has kept falling.
    """
    point, coef, other = point.ravel(), coef.ravel(), other.ravel()
    total = aa = ab = bb = ar = br = 0.0
    for n in range(len(point)):
        way = other[n] - coef[n]
        a, b = way - past[0, n], way - past[1, n]
        total = total + way * way
        aa = aa + a * a
        ab = ab + a * b
        bb = bb + b * b
        ar = ar + a * way
        br = br + b * way
    first = second = 0.0
    if run > 0 and total < last * last and aa > 1e-4 * total:
        first, determinant = ar / aa, aa * bb - ab * ab
        if run > 1 and determinant > 1e-4 * aa * bb:
            first, second = (ar * bb - br * ab) / determinant, (br * aa - ar * ab) / determinant
    for n in range(len(point)):
        way = other[n] - coef[n]
        plain = point[n] + RELAXATION * way
        point[n] = plain + first * (past[2, n] - plain) + second * (past[3, n] - plain)
        past[0, n], past[1, n], past[2, n], past[3, n] = way, past[0, n], plain, past[2, n]
    return math.sqrt(total)


def _length(matrix: Array) -> float:
    flat = matrix.ravel()
    return math.sqrt(flat.dot(flat))
