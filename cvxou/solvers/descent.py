"""Proximal gradient steps on a working set, with the spectral step lengths of Barzilai and Borwein.

Each step minimises the penalty plus a model of the loss, whose curvature is `stiffness` times a metric. The
Lasso's metric keeps the gram whole and only the precision's diagonal, so a step is an exact Lasso on separate
rows, and the gram's conditioning does not matter. Slope's metric is diagonal.
"""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from cvxou.checks import Array
from cvxou.convex.penalties import Norm
from cvxou.runtime import check_stop
from cvxou.solvers.active_set import solve_entries
from cvxou.solvers.working_set import WorkingSet

Steps = Iterator[tuple[Array, float]]
"""Iterates, each with a residual that shrinks in step with its gap."""

ROUGH_GAIN = 12

MEMORY = 10
"""A step may climb, but not above the highest of this many objectives (Grippo, Lampariello and Lucidi)."""


def advance(steps: Steps, most: int, enough: float, rough: bool) -> tuple[Array, float, int]:
    """The first iterate whose residual is small enough, or the last of `most`, with its residual and rank.

    A `rough` round also ends once the residual has fallen by ROUGH_GAIN.
    """
    for taken in range(1, most + 1):
        check_stop()
        values, residual = next(steps)
        if rough and taken == 1:
            enough = max(enough, residual / ROUGH_GAIN)
        if residual <= enough:
            break
    return values, residual, taken


def descend(part: WorkingSet, start: Array, threads: int = 1) -> Steps:
    """Iterates on the set, from the matrix `start`."""
    metric = RowMetric(part, threads) if part.norm.sequence is None else DiagonalMetric(part)
    values, stiffness, heights = start.take(part.places), 1.0, deque([0.0], MEMORY)
    own, image = metric.products(values)
    while True:
        new = metric.step(values, own, image + part.cross, stiffness)
        new_own, new_image = metric.products(new)
        move = new - values
        size, bend = abs(float(move @ (new_own - own))), float(move @ (new_image - image))
        yield new, stiffness * math.sqrt(size)
        if size <= 1e-30 * (values @ own):  # the differences are rounding
            values, own, image, stiffness = new, new_own, new_image, max(stiffness, 1.0)
            continue
        height = heights[-1] + bend / 2 - stiffness * size  # the objective has risen by no more than this
        if height <= max(heights) - 1e-4 * stiffness * size:
            values, own, image = new, new_own, new_image
            heights.append(height)
        stiffness = max(bend / size, 1e-6)


class RowMetric:
    def __init__(self, part: WorkingSet, threads: int) -> None:
        self.part, self.threads = part, threads if len(part) > 20_000 else 1
        self.scale = part.loss.row_scale[part.rows]
        self.thresholds = part.lam * part.weights / self.scale

    def products(self, values: Array) -> tuple[Array, Array]:
        """The metric and the Hessian, times `values`."""
        own, image = self.part.products(values)
        return own * self.scale, image

    def step(self, values: Array, own: Array, gradient: Array, stiffness: float) -> Array:
        part, linear, lams = self.part, (gradient / stiffness - own) / self.scale, np.array([1 / stiffness])
        gram = part.loss.gram
        return solve_entries(
            gram, part.starts, part.columns, linear, self.thresholds, lams, values, self.threads
        )[0]


class DiagonalMetric:
    """A multiple of the squared weights, as the sorted prox needs. A free entry has its own curvature."""

    def __init__(self, part: WorkingSet) -> None:
        assert part.norm.sequence is not None
        self.part, penalised, curvatures = part, part.weights > 0, part.loss.diagonal.take(part.places)
        count = int(np.count_nonzero(penalised))
        self.unit = (
            math.sqrt((curvatures[penalised] / part.weights[penalised] ** 2).sum() / max(count, 1)) or 1.0
        )
        self.roots = np.where(penalised, self.unit * part.weights, np.sqrt(curvatures + (curvatures == 0)))
        self.metric = self.roots**2
        self.norm = Norm(None if penalised.all() else penalised.astype(float), part.norm.sequence[:count])

    def products(self, values: Array) -> tuple[Array, Array]:
        """The metric and the Hessian, times `values`."""
        return self.metric * values, self.part.products(values)[1]

    def step(self, values: Array, own: Array, gradient: Array, stiffness: float) -> Array:
        target = (own - gradient / stiffness) / self.roots
        return self.norm.prox(target, self.part.lam / (self.unit * stiffness)) / self.roots
