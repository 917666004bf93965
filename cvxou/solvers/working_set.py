"""A sparse solution needs only a few entries: those in use, and those whose gradient nears its threshold."""

from typing import NamedTuple

import numpy as np

from cvxou.checks import Array, Index
from cvxou.convex.loss import Loss
from cvxou.convex.penalties import Norm
from cvxou.runtime import bare_kernel

MARGIN = 0.96
"""Entries whose gradient reaches this share of its threshold join early, which usually saves a round."""


class Iterate(NamedTuple):
    """A matrix, and the loss's gradient there."""

    coef: Array
    gradient: Array

    @classmethod
    def at(cls, loss: Loss, coef: Array) -> "Iterate":
        return cls(coef, loss.gradient(coef))


class WorkingSet:
    """The problem with every entry outside `places` held at zero. Its vectors run along the rows of B."""

    def __init__(self, loss: Loss, norm: Norm, lam: float, point: Iterate, kept: Index | None = None) -> None:
        """`kept` entries stay in. Far from the solution most entries look needed, so growth is capped."""
        self.loss, self.norm, self.lam = loss, norm, lam
        count, size = loss.cross.shape
        self.inside = point.coef.ravel() != 0
        self.inside[norm.free] = True
        room = int(np.count_nonzero(self.inside)) + 6 * count + 60
        if kept is not None:
            self.inside[kept] = True
        pulls = norm.pulls(point.gradient)
        new = norm.contenders(pulls, MARGIN * lam)
        new = new[~self.inside[new]]
        self.wanted = int(np.count_nonzero(self.inside)) + len(new)
        """The size that it would have without the cap."""
        if len(new) > room:
            new = new[np.argpartition(-pulls[new], room)[:room]]
        self.inside[new] = True
        self.places = np.flatnonzero(self.inside)
        self.rows, self.columns = np.divmod(self.places, size)
        self.starts = self.rows.searchsorted(np.arange(count + 1))
        self.cross, self.weights = loss.cross.take(self.places), norm.weights_at(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def misses(self, gradient: Array) -> bool:
        """Whether an entry outside may need to enter."""
        return not self.inside[self.norm.contenders(self.norm.pulls(gradient), self.lam)].all()

    def expand(self, values: Array) -> Array:
        coef = np.zeros(self.loss.cross.shape)
        coef.ravel()[self.places] = values
        return coef

    def products(self, values: Array) -> tuple[Array, Array]:
        """B gram and precision B gram, on the set."""
        loss, own, whole = self.loss, np.empty(len(values)), np.empty(len(values))
        gram, entries = np.ascontiguousarray(loss.gram), (self.starts, self.columns, values)
        dense = 5 * len(values) > loss.cross.size and len(loss.cross) > 8  # then BLAS is faster
        if loss.coupled and loss.precision is not None:
            if dense or loss.cross.size < 20_000:
                image = self.expand(values) @ gram
                return image.take(self.places), (loss.precision @ image).take(self.places)
            scratch = np.empty(len(gram)), np.empty(loss.cross.shape[::-1])
            _across_rows(gram, np.ascontiguousarray(loss.precision), *entries, *scratch, own, whole)
            return own, whole
        if dense:
            own = (self.expand(values) @ gram).take(self.places)
        else:
            _within_rows(gram, *entries, own)
        return own, own if loss.precision is None else own * loss.row_scale[self.rows]


@bare_kernel
def _within_rows(G: Array, starts: Index, columns: Index, x: Array, out: Array) -> None:
    """G is symmetric, so each of its entries is fetched once and used twice."""
    for i in range(len(starts) - 1):
        first = np.uint64(starts[i])
        for a in range(first, np.uint64(starts[i + 1])):
            source, value = G[np.uint64(columns[a])], x[a]
            total = value * source[np.uint64(columns[a])]
            for b in range(first, a):
                entry = source[np.uint64(columns[b])]
                total += entry * x[b]
                out[b] += entry * value
            out[a] = total


@bare_kernel
def _across_rows(
    G: Array,
    P: Array,
    starts: Index,
    columns: Index,
    x: Array,
    row: Array,
    images: Array,
    own: Array,
    out: Array,
) -> None:
    """`images` takes the transpose of B G, so that both passes run along memory."""
    for i in range(len(P)):
        for j in range(len(G)):
            row[j] = 0.0
        for a in range(starts[i], starts[i + 1]):
            source, value = G[columns[a]], x[a]
            for j in range(len(G) if value else 0):
                row[j] += value * source[j]
        for j in range(len(G)):
            images[j, i] = row[j]
    for i in range(len(P)):
        for a in range(starts[i], starts[i + 1]):
            image, total = images[columns[a]], 0.0
            for k in range(len(P)):
                total += P[i, k] * image[k]
            own[a], out[a] = image[i], total
