"""Positive semidefinite matrices that may be singular or badly scaled."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from cvxou.checks import Array


@dataclass(frozen=True)
class Factor:
    """A generalised inverse `root.T @ root`, found after scaling the diagonal to one.

    The scaling makes the rank and the condition number independent of each series' units.
    """

    root: Array
    """(rank, d)."""
    null: Array
    """(d - rank, d): the singular directions, as rows of `root` if their eigenvalue were the cutoff."""
    condition: float
    """Of the scaled matrix, on its range; an estimate in the 1-norm unless it is nearly singular."""

    @property
    def singular(self) -> bool:
        return len(self.null) > 0

    def inverse(self) -> Array:
        return self.root.T @ self.root

    def least_eigenvalue(self) -> float:
        """Of a regular matrix. Read off the inverse, it stays accurate however the rows are scaled."""
        return float(1 / np.linalg.eigvalsh(self.inverse())[-1])

    def solve(self, rows: Array) -> Array:
        """`rows` times the generalised inverse."""
        return rows @ self.root.T @ self.root


def factor(matrix: Array, name: str = "the matrix") -> Factor:
    """Factor a symmetric matrix, or raise a ValueError if it is indefinite."""
    size = len(matrix)
    scale = unit_scale(matrix)
    scaled = matrix * scale * scale[:, None]
    lower, failed = lapack.dpotrf(scaled.T, lower=True)
    if not failed:
        reciprocal, _ = lapack.dpocon(lower, np.abs(scaled).sum(axis=0).max(), uplo="L")
        if reciprocal > 1e-11:
            root, _ = lapack.dtrtri(lower, lower=True, overwrite_c=True)
            return Factor(root * scale, np.empty((0, size)), 1 / reciprocal)
    values, vectors = np.linalg.eigh(scaled)
    largest = max(values[-1], 1.0)
    if values[0] < -1e-11 * largest:
        raise ValueError(f"{name} must be positive semidefinite, but has a negative eigenvalue")
    cutoff = 1e-14 * largest
    kept = values > cutoff
    rows = vectors.T * scale / np.sqrt(np.maximum(values, cutoff))[:, None]
    return Factor(rows[kept], rows[~kept], largest / values[kept].min(initial=largest))


def unit_scale(matrix: Array) -> Array:
    """The scaling of rows and columns that puts ones on the diagonal, where it is not zero."""
    diagonal = np.abs(matrix.diagonal())
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))


def symmetric(name: str, matrix: Array) -> Array:
    """A new, exactly symmetric matrix, or a ValueError if more than rounding stands in the way."""
    if np.array_equal(matrix, matrix.T):
        return matrix.copy()
    scale = unit_scale(matrix)
    if np.abs((matrix - matrix.T) * scale * scale[:, None]).max() > 1e-6:
        raise ValueError(f"{name} must be symmetric")
    return (matrix + matrix.T) / 2


def is_diagonal(matrix: Array) -> bool:
    return np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal())


def times(coefs: Array, matrix: Array) -> Array:
    """`coefs @ matrix` for one matrix or a stack of them, skipping the zeros where that pays."""
    size = len(matrix)
    rows = coefs.reshape(-1, size)
    if size >= 200 and len(places := np.flatnonzero(rows != 0)) < rows.size / 16:
        from scipy.sparse import csr_array

        starts = np.searchsorted(places, np.arange(0, rows.size + 1, size))
        rows = csr_array((rows.ravel()[places], places % size, starts), shape=rows.shape)
    return (rows @ matrix).reshape(coefs.shape)
