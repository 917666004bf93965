"""Products and inverses that skip zeros. With many series, the model's own matrices hold little else."""

from functools import reduce

import numpy as np

from cvxou.checks import Array, Index
from cvxou.linalg import sparse_places
from cvxou.runtime import compiled

LARGE = 200
"""With fewer series, looking for zeros costs more than it saves."""


def product(*matrices: Array) -> Array:
    """Their product, as `@` would give it for matrices or stacks of them."""
    return reduce(np.matmul if matrices[0].shape[-2] < LARGE else _stacked, matrices)


def _stacked(left: Array, right: Array) -> Array:
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left, right = (np.broadcast_to(part, stack + part.shape[-2:]) for part in (left, right))
    parts = [_pair(left[k], right[k]) for k in np.ndindex(stack)]
    return (parts[0] if len(parts) == 1 else np.array(parts)).reshape(*stack, *parts[0].shape)


def _pair(left: Array, right: Array) -> Array:
    if (found := _entries(left)) is not None:
        kernel, dense = _sparse_dense, right
    elif (found := _entries(right)) is not None:
        kernel, dense = _dense_sparse, left
    else:
        return left @ right
    result = np.zeros((len(left), right.shape[1]))
    compiled(kernel)(*found, np.require(dense, requirements="C"), result)
    return result


def _entries(matrix: Array) -> tuple[Index, Index, Array] | None:
    """The rows, columns and values of the non-zeros, if they are few."""
    turned = not matrix.flags.c_contiguous
    base = np.ascontiguousarray(matrix.T if turned else matrix)
    if (places := sparse_places(base)) is None:
        return None
    rows, columns = np.divmod(places, base.shape[1])[:: -1 if turned else 1]
    return rows, columns, base.ravel()[places]


def _sparse_dense(rows: Index, columns: Index, values: Array, dense: Array, out: Array) -> None:
    for n in range(len(values)):
        target, source = out[rows[n]], dense[columns[n]]
        for j in range(len(target)):
            target[j] += values[n] * source[j]


def _dense_sparse(rows: Index, columns: Index, values: Array, dense: Array, out: Array) -> None:
    for i in range(len(out)):
        target, source = out[i], dense[i]
        for n in range(len(values)):
            target[np.uint64(columns[n])] += values[n] * source[np.uint64(rows[n])]


def linked(*matrices: Array) -> Index | None:
    """The series that have an entry off some diagonal, if it pays to treat the others alone."""
    size = matrices[0].shape[-1]
    if size < LARGE:
        return None
    entries = np.any([np.any(matrix.reshape(-1, size, size), axis=0) for matrix in matrices], axis=0)
    np.fill_diagonal(entries, False)
    series = np.flatnonzero(entries.any(axis=0) | entries.any(axis=1) | (np.arange(size) == 0))
    return series if len(series) < 0.8 * size else None


def assembled(diagonals: Array, series: Index, blocks: Array) -> Array:
    """Matrices that are diagonal but for one block."""
    size = diagonals.shape[-1]
    result = np.zeros((*diagonals.shape, size))
    result[..., np.arange(size), np.arange(size)] = diagonals
    result[..., series[:, None], series] = blocks
    return result


def inverse(matrices: Array) -> Array:
    """Of a matrix or a stack of them."""
    if (series := linked(matrices)) is None:
        return np.asarray(np.linalg.inv(matrices), float)
    diagonals = matrices.diagonal(0, -2, -1).copy()
    diagonals[..., series] = 1.0
    return assembled(1 / diagonals, series, inverse(matrices[..., series[:, None], series]))
