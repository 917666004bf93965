"""The smooth half of the objective: the discretised likelihood (1.9), as a quadratic in B."""

from collections.abc import Callable

import numpy as np

from cvxou.checks import Array, Index, Mask
from cvxou.runtime import cached_property
from cvxou.linalg import Factor, factor, is_diagonal, times

Step = Callable[[Array], Array]

DIRECT_WORK = 4e9
"""The most that factoring blocks of the Hessian may cost, as the sum of their sizes cubed."""


class Loss:
    """f(B) = 1/2 tr(B' precision B gram) + <cross, B>.

    The Hessian is the Kronecker product of `precision` and `gram`, and is never formed whole.
    """

    def __init__(self, gram: Array, cross: Array, precision: Array | None = None) -> None:
        self.gram, self.cross, self.precision = gram, cross, precision
        self.coupled = precision is not None and not is_diagonal(precision)
        """Whether the precision ties the rows of B together."""
        self.row_scale = np.ones(len(cross)) if precision is None else precision.diagonal().copy()

    @cached_property
    def gram_factor(self) -> Factor:
        return factor(self.gram, "gram")

    @cached_property
    def precision_factor(self) -> Factor:
        assert self.precision is not None
        return factor(self.precision, "precision")

    @cached_property
    def whitened_cross(self) -> Array:
        """`cross` as it would be if the precision were the identity."""
        if self.coupled:
            return self.precision_factor.root @ self.cross
        return self.cross if self.precision is None else self.cross / np.sqrt(self.row_scale)[:, None]

    @cached_property
    def depth(self) -> float:
        """Minus the least value of f."""
        whitened = self.gram_factor.whiten(self.whitened_cross)
        return float(np.vdot(whitened, whitened)) / 2

    @cached_property
    def least_curvature(self) -> float:
        """The Hessian's least eigenvalue."""
        if self.gram_factor.singular:
            return 0.0
        rows = self.precision_factor.least_eigenvalue() if self.coupled else float(self.row_scale.min())
        return rows * self.gram_factor.least_eigenvalue()

    def curvature(self, coef: Array, places: Index | None = None) -> Array:
        """precision B gram, for one matrix or a stack of them."""
        product = times(coef, self.gram, places)
        if self.precision is None:
            return product
        return self.precision @ product if self.coupled else self.row_scale[:, None] * product

    def gradient(self, coef: Array, places: Index | None = None) -> Array:
        result = self.curvature(coef, places)
        result += self.cross
        return result

    def value(self, coef: Array) -> Array:
        return inner(coef, self.curvature(coef) / 2 + self.cross)

    def newton(self, gradient: Array) -> Array:
        """The step from a point with this gradient to a minimiser of f."""
        step = -self.gram_factor.solve(gradient)
        if self.coupled:
            return self.precision_factor.solve(step.T).T
        return step / self.row_scale[:, None]

    def newton_on(self, mask: Mask) -> Step:
        """Like `newton`, but moving only the entries in `mask`."""
        counts = mask.sum(axis=1).astype(float)
        if mask.all():
            return self.newton
        if not self.coupled and counts.max() <= 1:
            diagonal = np.outer(self.row_scale, self.gram.diagonal())
            inverse = np.divide(-1.0, diagonal, out=np.zeros_like(diagonal), where=mask & (diagonal > 0))
            return lambda gradient: gradient * inverse
        if self.coupled and counts.sum() ** 3 <= DIRECT_WORK:
            return self._block_newton([np.flatnonzero(mask)])
        guess: Step = self.newton
        if np.sum(counts**3) <= DIRECT_WORK:
            guess = self._block_newton([i * len(row) + np.flatnonzero(row) for i, row in enumerate(mask)])
            if not self.coupled:
                return guess
        return lambda gradient: conjugate_gradients(
            lambda step: self.curvature(step) * mask, -gradient * mask, lambda r: -guess(r) * mask
        )

    def hessian(self, places: Index) -> Array:
        """The block of the Hessian for these entries of B, numbered along the rows."""
        rows, columns = np.divmod(places, len(self.gram))
        block = self.gram[columns][:, columns]
        if self.precision is None:
            return block * (rows == rows[:, None])
        return block * self.precision[rows][:, rows]

    def _block_newton(self, blocks: list[Index]) -> Step:
        factors = [(places, factor(self.hessian(places))) for places in blocks if len(places)]

        def step(gradient: Array) -> Array:
            result = np.zeros(gradient.size)
            for places, block in factors:
                result[places] = -block.solve(gradient.ravel()[places])
            return result.reshape(gradient.shape)

        return step


def inner(left: Array, right: Array, places: Index | None = None) -> Array:
    """<left, right> over the last two axes. For one matrix, `places` may say where `left` is not zero."""
    if places is not None:
        return np.vecdot(left.take(places), right.take(places))
    return np.vecdot(left.reshape(*left.shape[:-2], -1), right.reshape(*right.shape[:-2], -1))


def conjugate_gradients(apply: Step, target: Array, precondition: Step) -> Array:
    """Solve apply(x) = target to rounding, for a positive semidefinite map."""
    solution, residual = np.zeros_like(target), target.copy()
    direction = precondition(residual)
    size = first = np.vdot(residual, direction)
    for _ in range(2000):
        image = apply(direction)
        bend = np.vdot(direction, image)
        if size <= 1e-24 * first or bend <= 0:
            break
        solution += size / bend * direction
        residual -= size / bend * image
        preconditioned = precondition(residual)
        size, last = np.vdot(residual, preconditioned), size
        direction = preconditioned + size / last * direction
    return solution
