"""What the likelihood says of each edge when the chosen edges, and no others, adjust to it."""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array, Index, Mask
from cvxou.convex.loss import Loss
from cvxou.runtime import cached_property

BATCH = 2**20
"""The most values gathered at once."""


@dataclass(frozen=True)
class Conditional:
    """For each target and source, the unpenalised estimate of a group of k entries, and its precision."""

    estimates: Array
    """(targets, sources, k)."""
    precisions: Array
    """(targets, sources, k, k)."""

    @cached_property
    def pulls(self) -> Array:
        return _sum(self.precisions * self.estimates[..., None, :])

    @cached_property
    def chi_squares(self) -> Array:
        return np.maximum(_sum(self.estimates * self.pulls), 0)


def conditional(
    loss: Loss, coef: Array, support: Mask, sources: int, lags: int = 1, gradient: Array | None = None
) -> Conditional:
    """Source j's group is columns j, j + sources, ..., one for each of `lags`.

    With a full precision the variance is a product of one factor for the row and one for the column, which
    is exact if the support is a set of rows times a set of columns.
    """
    groups = np.arange(sources)[:, None] + sources * np.arange(lags)
    chosen, support = np.count_nonzero(support[:, groups], axis=2) > 0, support.copy()
    support[:, groups] = chosen[:, :, None]
    precisions, steps = partial(
        loss.gram, support, groups, loss.gradient(coef) if gradient is None else gradient
    )
    factors = loss.row_scale[:, None]
    if loss.coupled:
        assert loss.precision is not None
        factors = partial(loss.precision, chosen.T, np.arange(len(coef))[:, None], None)[0][..., 0, 0].T
    precisions *= factors[..., None, None]
    return Conditional(
        coef[:, groups] - steps / np.where(chosen, loss.row_scale[:, None], factors)[..., None], precisions
    )


def partial(gram: Array, support: Mask, groups: Index, gradient: Array | None) -> tuple[Array, Array]:
    """For each row and group, the Schur complement of the rest of the support, and the Newton step."""
    counts, (sources, lags) = support.sum(axis=1), groups.shape
    blocks = gram[groups[:, :, None], groups[:, None, :]]
    precisions, steps = np.empty((len(support), sources, lags, lags)), np.zeros((len(support), sources, lags))
    order, first, used = np.argsort(-counts, kind="stable"), 0, np.ascontiguousarray(gram[:, groups.ravel()])
    while first < len(order):  # rows with supports of like size go together, padded to the largest
        size = max(counts[order[first]], 1)
        last = min(first + max(BATCH // (size * groups.size), 1), int(np.sum(2 * counts + 8 >= size)))
        rows, first = order[first:last], last
        real, columns = np.arange(size) < counts[rows, None], np.zeros((len(rows), size), np.intp)
        columns[real] = np.nonzero(support[rows])[1]
        inner = gram[columns[:, :, None], columns[:, None, :]] * (real[:, :, None] & real[:, None, :])
        inverse = np.linalg.inv(inner + np.eye(size) * np.where(real, 1e-12, 1.0)[:, None, :])
        overlap = used[columns] * real[:, :, None]
        explained = inverse @ overlap
        shape = (len(rows), size, sources, lags)
        left = blocks - np.einsum("rsjk,rsjl->rjkl", overlap.reshape(shape), explained.reshape(shape))
        row, source = np.nonzero(support[rows][:, groups[:, 0]])
        places = (support[rows].cumsum(axis=1) - 1)[row[:, None], groups[source]]
        left[row, source] = _inverse(inverse[row[:, None, None], places[:, :, None], places[:, None, :]])
        precisions[rows] = left = left + 1e-12 * np.eye(lags) if lags > 1 else np.maximum(left, 1e-12)
        if gradient is not None:
            own = (np.take_along_axis(gradient[rows], columns, axis=1) * real)[:, None, :]
            rest = gradient[rows][:, groups] - (own @ explained).reshape(len(rows), sources, lags)
            step = (_inverse(left) @ rest[..., None])[..., 0] if lags > 1 else rest / left[..., 0]
            step[row, source] = (own @ inverse)[row[:, None], 0, places]
            steps[rows] = step
    return precisions, steps


def _sum(terms: Array) -> Array:
    """Over the last axis, which is often of length one."""
    return terms[..., 0] if terms.shape[-1] == 1 else terms.sum(axis=-1)


def _inverse(matrices: Array) -> Array:
    return np.asarray(np.linalg.inv(matrices), float) if matrices.shape[-1] > 1 else 1 / matrices
