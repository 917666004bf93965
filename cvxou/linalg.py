"""Positive semidefinite matrices that may be singular or badly scaled."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from cvxou.checks import Array, Index
from cvxou.runtime import cached_property, compiled


@dataclass(frozen=True)
class Factor:
    """A generalised inverse `root.T @ root`, found after scaling the diagonal to one.

    The scaling makes the rank and the condition number independent of each series' units.
    """

    scale: Array
    basis: Array
    """Of the scaled matrix: its lower Cholesky factor if `triangular`, and otherwise its root."""
    triangular: bool
    condition: float
    """Of the scaled matrix, on its range; an estimate in the 1-norm if `triangular`."""
    cutoff: float = 0.0
    """The eigenvalue of the scaled matrix below which a direction counts as singular."""

    @property
    def rank(self) -> int:
        return len(self.basis)

    @property
    def singular(self) -> bool:
        return self.rank < len(self.scale)

    def square_root(self) -> Array:
        """(d, rank), with R R' the matrix itself."""
        columns = self.basis if self.triangular else self.basis.T / np.sum(self.basis**2, axis=1)
        return columns / self.scale[:, None]

    @cached_property
    def root(self) -> Array:
        """(rank, d)."""
        return (lapack.dtrtri(self.basis, lower=True)[0] if self.triangular else self.basis) * self.scale

    def whiten(self, rows: Array) -> Array:
        """`rows @ root.T`, without the cost of forming the root."""
        if not self.triangular:
            return rows @ self.root.T
        return blas.dtrsm(1.0, self.basis, (rows * self.scale).T, lower=True, overwrite_b=True).T

    def outside(self, rows: Array) -> float:
        """The squares that `whiten` would add, if each singular direction's eigenvalue were `cutoff`."""
        if not self.singular:
            return 0.0
        rest, vectors = rows * self.scale, self.basis / np.linalg.norm(self.basis, axis=1, keepdims=True)
        rest -= rest @ vectors.T @ vectors
        return float(np.vdot(rest, rest)) / self.cutoff

    def inverse(self) -> Array:
        return self.root.T @ self.root

    def least_eigenvalue(self) -> float:
        """Of a regular matrix. Read off the inverse, it stays accurate however the rows are scaled.

        Past 2,000 rows it is a lower bound, as no eigenvalue of the inverse is above its 1-norm.
        """
        inverse = self.inverse()
        return float(
            1 / (np.linalg.eigvalsh(inverse)[-1] if len(inverse) <= 2000 else np.linalg.norm(inverse, 1))
        )

    def solve(self, rows: Array) -> Array:
        """`rows` times the generalised inverse."""
        return rows @ self.root.T @ self.root


def factor(matrix: Array, name: str = "the matrix", root: Array | None = None) -> Factor:
    """Factor a symmetric matrix, or raise a ValueError if it is indefinite. Pass a thin `root` if known."""
    scale = unit_scale(matrix)
    if root is not None:
        root = root * scale[:, None]
    else:
        scaled = matrix * scale
        scaled *= scale[:, None]
        lower, failed = lapack.dpotrf(scaled.T, lower=True)
        if not failed:
            reciprocal, _ = lapack.dpocon(lower, lapack.dlange("1", scaled.T), uplo="L")
            if reciprocal > 1e-11:
                return Factor(scale, lower, True, 1 / reciprocal)
        root = _thin_root(scaled)
    values, vectors = np.linalg.eigh(scaled) if root is None else thin_eigh(root)
    largest = values.max(initial=1.0)
    if values.min() < -1e-11 * largest:
        raise ValueError(f"{name} must be positive semidefinite, but has a negative eigenvalue")
    kept = values > (cutoff := 1e-14 * largest)
    basis = vectors.T[kept] / np.sqrt(values[kept])[:, None]
    return Factor(scale, basis, False, largest / values[kept].min(initial=largest), cutoff)


def thin_eigh(root: Array) -> tuple[Array, Array]:
    """The eigenvalues and vectors of root root' on the span of `root`.

    Those of the small root' root lead to them cheaply, but with an error that grows with its condition.
    """
    vectors = root @ np.linalg.eigh(root.T @ root)[1]
    values = np.einsum("ij,ij->j", vectors, vectors)
    if ((values > 1e-20 * values.max()) & (values < 1e-6 * values.max())).any():
        vectors, sizes, _ = np.linalg.svd(root, full_matrices=False)
        return sizes**2, vectors
    return values, vectors / np.sqrt(np.where(values > 0, values, 1.0))


def _thin_root(scaled: Array) -> Array | None:
    """R with R R' = scaled, by pivoted Cholesky, if the matrix is large, semidefinite and of low rank."""
    if len(scaled) < 100:
        return None
    lower, pivots, rank, _ = lapack.dpstrf(scaled.T, tol=1e-13, lower=True)
    if not 0 < rank <= len(scaled) / 2:
        return None
    root = np.tril(lower[:, :rank])[np.argsort(pivots)]
    rest = np.matmul(root, root.T.copy(), out=lower.T)
    rest -= scaled
    return root if max(rest.max(), -rest.min()) <= 2e-13 else None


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
    if coefs.size * coefs.shape[-1] < 4e6:
        return None
    rows = coefs.size // coefs.shape[-1]  # BLAS gains on the sparse product only as the rows grow in number
    places = np.empty(coefs.size // min(1 + rows, 12) + 64, np.intp)
    count = compiled(_nonzeros)(coefs.ravel(), places)
    return places[:count] if count >= 0 else None


def times(coefs: Array, matrix: Array, places: Index | None = None, plus: Array | None = None) -> Array:
    """`coefs @ matrix + plus` for one matrix or a stack of them. Pass their `sparse_places` if known."""
    rows, places = coefs.reshape(-1, len(matrix)), sparse_places(coefs) if places is None else places
    if places is None:
        product = (rows @ matrix).reshape(*coefs.shape[:-1], -1)
        return product if plus is None else np.add(product, plus, out=product)
    product = np.empty((len(rows), matrix.shape[1]))
    offsets = np.zeros_like(product[:1]) if plus is None else np.ascontiguousarray(plus)
    compiled(_sparse_product)(rows.ravel(), places, np.ascontiguousarray(matrix), offsets, product)
    return product.reshape(*coefs.shape[:-1], -1)


def _nonzeros(values: Array, places: Index) -> int:
    """Fill `places` and return their count, or -1 if they do not fit. A block of zeros takes one look."""
    count = 0
    for first in range(0, len(values), 32):
        last, used = min(first + 32, len(values)), 0
        for n in range(np.uint64(first), np.uint64(last)):
            used += values[n] != 0
        if count + used >= len(places):
            return -1
        for n in range(np.uint64(first), np.uint64(last if used else first)):
            places[np.uint64(count)] = n
            count += values[n] != 0
    return count


def _sparse_product(values: Array, places: Index, matrix: Array, offsets: Array, out: Array) -> None:
    n, size = 0, len(matrix)
    for i in range(len(out)):
        row, offset = out[i], offsets[i % len(offsets)]
        for j in range(len(row)):
            row[j] = offset[j]
        while n < len(places) and places[n] < (i + 1) * size:
            value, source = values[places[n]], matrix[places[n] - i * size]
            for j in range(len(row)):
                row[j] += value * source[j]
            n += 1
