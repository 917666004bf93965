"""Positive semidefinite matrices that may be singular or badly scaled."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from cvxou.checks import Array, Index
from cvxou.runtime import cached_property


@dataclass(frozen=True)
class Factor:
    """A generalised inverse `root.T @ root`, found after scaling the diagonal to one.

    The scaling makes the rank and the condition number independent of each series' units.
    """

    scale: Array
    basis: Array
    """Of the scaled matrix: its lower Cholesky factor if `triangular`, and otherwise its root."""
    triangular: bool
    null: Array
    """(d - rank, d): the singular directions, as rows of `root` if their eigenvalue were the cutoff."""
    condition: float
    """Of the scaled matrix, on its range; an estimate in the 1-norm if `triangular`."""

    @property
    def singular(self) -> bool:
        return len(self.null) > 0

    @cached_property
    def root(self) -> Array:
        """(rank, d)."""
        return (lapack.dtrtri(self.basis, lower=True)[0] if self.triangular else self.basis) * self.scale

    def whiten(self, rows: Array) -> Array:
        """`rows @ root.T`, without the cost of forming the root."""
        if not self.triangular:
            return rows @ self.root.T
        return blas.dtrsm(1.0, self.basis, (rows * self.scale).T, lower=True, overwrite_b=True).T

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
    scale = unit_scale(matrix)
    scaled = matrix * scale
    scaled *= scale[:, None]
    lower, failed = lapack.dpotrf(scaled.T, lower=True)
    if not failed:
        reciprocal, _ = lapack.dpocon(lower, np.abs(scaled).sum(axis=0).max(), uplo="L")
        if reciprocal > 1e-11:
            return Factor(scale, lower, True, np.empty((0, len(scale))), 1 / reciprocal)
    values, vectors = np.linalg.eigh(scaled)
    largest = max(values[-1], 1.0)
    if values[0] < -1e-11 * largest:
        raise ValueError(f"{name} must be positive semidefinite, but has a negative eigenvalue")
    cutoff = 1e-14 * largest
    kept, rows = values > cutoff, vectors.T / np.sqrt(np.maximum(values, cutoff))[:, None]
    return Factor(scale, rows[kept], False, rows[~kept] * scale, largest / values[kept].min(initial=largest))


def unit_scale(matrix: Array) -> Array:
    """The scaling of rows and columns that puts ones on the diagonal, where it is not zero."""
    diagonal = np.abs(matrix.diagonal())
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))


def unit_diagonal(matrix: Array) -> Array:
    """The matrix under that scaling: for a covariance, its correlations."""
    scale = unit_scale(matrix)
    return matrix * scale * scale[:, None]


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


def sparse_places(coefs: Array) -> Index | None:
    """The flat places of the non-zeros, if the matrices are large and sparse enough for that to pay."""
    if coefs.shape[-1] < 200:
        return None
    places = np.flatnonzero(coefs != 0)
    return places if len(places) < coefs.size / 16 else None


def times(coefs: Array, matrix: Array, places: Index | None = None) -> Array:
    """`coefs @ matrix` for one matrix or a stack of them. Pass their `sparse_places` if known."""
    size = len(matrix)
    rows, places = coefs.reshape(-1, size), sparse_places(coefs) if places is None else places
    if places is not None:
        from scipy.sparse import csr_array

        starts = places.searchsorted(np.arange(0, rows.size + 1, size))
        rows = csr_array((rows.take(places), places % size, starts), shape=rows.shape)
    return (rows @ matrix).reshape(coefs.shape)
