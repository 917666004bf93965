"""A user's cvxpy constraints as plain matrices, in units where each has size one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxou.checks import Array, Index

Constraints = Callable[[cp.Variable], Iterable[cp.Constraint] | cp.Constraint]
"""From the q x p variable to cvxpy constraints on it."""

KINDS = {
    cp.constraints.Equality: ("zero", 1),
    cp.constraints.Zero: ("zero", 1),
    cp.constraints.Inequality: ("nonnegative", -1),
    cp.constraints.NonPos: ("nonnegative", -1),
    cp.constraints.NonNeg: ("nonnegative", 1),
    cp.constraints.PSD: ("semidefinite", 1),
}
"""The cone that each kind's expression lies in, once it has this sign."""

MAX_ROWS = 20_000
MAX_ORDER = 100


@dataclass(frozen=True)
class Cone:
    """matrix @ z + offset is "zero", "nonnegative", or the entries of a symmetric "semidefinite" matrix."""

    kind: str
    matrix: sparse.csr_array
    offset: Array

    @property
    def order(self) -> int:
        return round(len(self.offset) ** 0.5)

    def scaled(self, entries: Index, units: Array) -> "Cone":
        """The same set in z, where these entries of the variable are units * z and the others zero.

        Each row gets a size of one. A matrix M becomes D M D, which keeps it semidefinite, for a diagonal D.
        """
        matrix = sparse.csr_array(self.matrix[:, entries] @ sparse.diags_array(units))
        sizes = np.maximum(abs(matrix).sum(axis=1), np.abs(self.offset))
        if self.kind == "semidefinite":
            diagonal = sizes[:: self.order + 1]
            roots = np.sqrt(np.where(diagonal > 0, diagonal, sizes.max()))
            sizes = np.outer(roots, roots).ravel()
        factors = 1 / np.where(sizes > 0, sizes, 1)
        return Cone(self.kind, sparse.csr_array(sparse.diags_array(factors) @ matrix), factors * self.offset)

    def demand(self, entries: Index, units: Array) -> float:
        """A size that some entry of z must reach: 0 if the origin is feasible, and inf if nothing can be."""
        reaches, needs = abs(self.matrix[:, entries]) @ units, -self.offset
        if self.kind == "semidefinite":  # v' M v >= 0 is a linear constraint, for any v
            roots = np.sqrt(np.maximum(reaches, np.abs(needs))[:: self.order + 1])
            roots = np.where(roots > 0, roots, 1.0)
            values, vectors = self._spectrum(needs / np.outer(roots, roots).ravel())
            sizes = np.abs(vectors) / roots[:, None]
            reaches = np.sum(sizes * (reaches.reshape(sizes.shape) @ sizes), axis=0)
            needs = values * (values > 1e-12 * np.abs(values).max())
        needs = np.abs(needs) if self.kind == "zero" else needs
        with np.errstate(divide="ignore"):
            return float(np.max(needs[needs > 0] / reaches[needs > 0], initial=0.0))

    def constraint(self, z: cp.Expression) -> cp.Constraint:
        values = self.matrix @ z + self.offset
        if self.kind == "semidefinite":
            return cp.reshape(values, (self.order, self.order), order="C") >> 0
        return values >= 0 if self.kind == "nonnegative" else -values == 0

    def multiplier(self, constraint: cp.Constraint) -> Array:
        """Clarabel's multiplier, moved into the dual cone: its product with a feasible value is >= 0."""
        if constraint.dual_value is None or not np.isfinite(constraint.dual_value).all():
            return np.zeros_like(self.offset)
        found = np.reshape(constraint.dual_value, -1)
        if self.kind == "semidefinite":
            values, vectors = self._spectrum(found)
            return (vectors * values.clip(0) @ vectors.T).ravel()
        return found.clip(0) if self.kind == "nonnegative" else found

    def violation(self, z: Array) -> float:
        """How far z is outside, as a share of its size or of the data's, whichever is larger."""
        values = self.matrix @ z + self.offset
        if self.kind == "semidefinite":
            values = self._spectrum(values)[0]
        worst = np.max(np.abs(values) if self.kind == "zero" else -values, initial=0.0)
        return float(worst / np.abs(z).max(initial=1.0)) + 0.0

    def tight(self, z: Array, threshold: float) -> tuple[sparse.csr_array, Array]:
        """The matrix and offset of the equations that z meets within `threshold`."""
        values = self.matrix @ z + self.offset
        if self.kind == "semidefinite":
            values, vectors = self._spectrum(values)
            null = vectors[:, values <= threshold]
            pairs = np.triu(np.ones((null.shape[1],) * 2, bool)).ravel()
            face = np.kron(null, null).T[pairs]
            return sparse.csr_array(face @ self.matrix), face @ self.offset
        rows = np.flatnonzero((values <= threshold) | (self.kind == "zero"))
        return self.matrix[rows], self.offset[rows]

    def _spectrum(self, entries: Array) -> tuple[Array, Array]:
        square = entries.reshape(self.order, self.order)
        return np.linalg.eigh((square + square.T) / 2)


def read(constraints: Constraints, shape: tuple[int, int]) -> list[Cone]:
    """The cones on the entries of a matrix of this shape, numbered along its rows."""
    if not callable(constraints):
        raise ValueError("constraints must be a function of the variable, such as lambda coef: [coef >= 0]")
    coef = cp.Variable(shape, name="coef")
    given: Any = constraints(coef)
    many = isinstance(given, Iterable) and not isinstance(given, cp.Expression)
    listed: list[Any] = list(given) if many else [given]
    for number, constraint in enumerate(listed):
        _check_kind(f"constraints[{number}]", constraint, coef)
    if (rows := sum(constraint.size for constraint in listed)) > MAX_ROWS:
        raise ValueError(f"constraints hold {rows:,} entries, past the reference's limit of {MAX_ROWS:,}")
    cones = [_cone(f"constraints[{number}]", constraint, coef) for number, constraint in enumerate(listed)]
    return [cone for cone in cones if len(cone.offset)]


def _check_kind(name: str, constraint: cp.Constraint, coef: cp.Variable) -> None:
    supported = "only ==, <=, >= and >> between real affine expressions of coef can be certified"
    advice = "reference.model takes any convex constraint, without a certificate"
    if not isinstance(constraint, cp.Constraint):
        raise ValueError(f"{name} must be a cvxpy constraint, not {type(constraint).__name__}")
    if type(constraint) not in KINDS:
        raise ValueError(f"{name} is of the kind {type(constraint).__name__}, but {supported}; {advice}")
    if not constraint.expr.is_affine() or constraint.expr.is_complex():
        raise ValueError(f"{name} is not real and affine, but {supported}; {advice}")
    if any(variable is not coef for variable in constraint.variables()):
        raise ValueError(f"{name} has a variable other than coef, but {supported}; {advice}")
    if any(parameter.value is None for parameter in constraint.parameters()):
        raise ValueError(f"{name} has a parameter without a value")
    if isinstance(constraint, cp.constraints.PSD) and (
        constraint.ndim != 2 or constraint.shape[0] > MAX_ORDER
    ):
        raise ValueError(f"{name} must be one matrix of order {MAX_ORDER} at most, not {constraint.shape}")


def _cone(name: str, constraint: cp.Constraint, coef: cp.Variable) -> Cone:
    """An affine expression is its value at zero plus its gradient. cvxpy numbers entries down the columns."""
    (kind, sign), expression = KINDS[type(constraint)], constraint.expr
    coef.value = np.zeros(coef.shape)
    value = expression.value
    offset = sign * np.ravel(value.toarray() if sparse.issparse(value) else value, order="F").astype(float)
    gradient = expression.grad.get(coef, sparse.csr_array((coef.size, len(offset))))
    matrix = sign * sparse.csr_array(gradient if sparse.issparse(gradient) else np.atleast_2d(gradient)).T
    matrix = sparse.csr_array(matrix)[:, np.arange(coef.size).reshape(coef.shape, order="F").ravel()]
    if kind == "nonnegative":  # a bound of infinity says nothing
        rows = np.flatnonzero(offset != np.inf)
        matrix, offset = matrix[rows], offset[rows]
    if not (np.isfinite(offset).all() and np.isfinite(matrix.data).all()):
        raise ValueError(f"{name} must hold finite numbers")
    if kind == "semidefinite":  # as in cvxpy, this constrains the symmetric part
        mirror = np.arange(len(offset)).reshape(constraint.shape).T.ravel()
        matrix, offset = (matrix + matrix[mirror]) / 2, (offset + offset[mirror]) / 2
    return Cone(kind, matrix, offset)
