"""The smooth half of the objective: the discretised likelihood (1.9), as a quadratic in B."""

from collections.abc import Callable

import numpy as np

from cvxou.checks import Array, Index, Mask
from cvxou.linalg import Factor, factor, is_diagonal, times, unit_scale
from cvxou.runtime import cached_property

Step = Callable[[Array], Array]

DIRECT_WORK = 4e9
"""The most that factoring blocks of the Hessian may cost, as the sum of their sizes cubed."""


class Loss:
    """f(B) = 1/2 tr(B' precision B gram) + <cross, B>.

    The Hessian is the Kronecker product of `precision` and `gram`, and is never formed whole.
    """

    def __init__(self, gram: Array, cross: Array, precision: Array | None = None) -> None:
        self.gram, self.cross, self.precision = gram, cross, precision
        self.gram_root: Array | None = None
        """A thin R with R R' = gram, if the maker knows one. It makes the factor cheap."""
        self.coupled = precision is not None and not is_diagonal(precision)
        """Whether the precision ties the rows of B together."""
        self.row_scale = np.ones(len(cross)) if precision is None else precision.diagonal().copy()

    @cached_property
    def gram_factor(self) -> Factor:
        return factor(self.gram, "gram", self.gram_root)

    @cached_property
    def precision_factor(self) -> Factor:
        assert self.precision is not None
        return factor(self.precision, "precision")

    @cached_property
    def whitened_cross(self) -> Array:
        """`cross` as it would be if the precision were the identity."""
        if self.coupled:
            return self.precision_factor.whiten(self.cross.T).T
        return self.cross if self.precision is None else self.cross / np.sqrt(self.row_scale)[:, None]

    @cached_property
    def depth(self) -> float:
        """Minus the least value of f."""
        whitened = self.gram_factor.whiten(self.whitened_cross)
        return float(np.vdot(whitened, whitened)) / 2

    @cached_property
    def least_curvature(self) -> float:
        """The Hessian's least eigenvalue, or a lower bound on it."""
        if self.gram_factor.singular:
            return 0.0
        rows = self.precision_factor.least_eigenvalue() if self.coupled else float(self.row_scale.min())
        return rows * self.gram_factor.least_eigenvalue()

    @cached_property
    def condition(self) -> float:
        """Of the Hessian on its range, once its diagonal is scaled to one."""
        return self.gram_factor.condition * (self.precision_factor.condition if self.coupled else 1.0)

    @cached_property
    def diagonal(self) -> Array:
        """The Hessian's diagonal, in the shape of B."""
        return self.row_scale[:, None] * self.gram.diagonal()

    def curvature(self, coef: Array, places: Index | None = None) -> Array:
        """precision B gram, for one matrix or a stack of them."""
        product = times(coef, self.gram, places)
        if self.precision is None:
            return product
        return self.precision @ product if self.coupled else self.row_scale[:, None] * product

    def gradient(self, coef: Array, places: Index | None = None) -> Array:
        """precision B gram + cross."""
        if self.precision is None:
            return times(coef, self.gram, places, self.cross)
        result = self.curvature(coef, places)
        result += self.cross
        return result

    def value(self, coef: Array) -> Array:
        return inner(coef, self.curvature(coef) / 2 + self.cross)

    def newton(self, gradient: Array) -> Array:
        """The step from a point with this gradient to a minimiser of f."""
        step = -self.gram_factor.solve(gradient)
        if self.coupled:
            return self.precision_factor.solve(step.mT).mT
        return step / self.row_scale[:, None]

    def newton_on(self, mask: Mask) -> Step:
        """Like `newton`, but moving only the entries in `mask`. The step takes one gradient or a stack."""
        counts = mask.sum(axis=1).astype(float)
        if mask.all():
            return self.newton
        if not self.coupled and counts.max() <= 1:
            inverse = -1 / np.where(mask & (self.diagonal > 0), self.diagonal, np.inf)
            return lambda gradient: gradient * inverse
        if not self.coupled and counts.max() <= 12:
            return self._row_newton(mask)
        if mask.mean() > 0.6 and self.condition < 1e8 and not self.gram_factor.singular:
            return self._held_newton(~mask)
        if self.coupled and counts.sum() ** 3 <= DIRECT_WORK:
            return self._block_newton([np.flatnonzero(mask)])
        guess: Step = self.newton
        if np.sum(counts**3) <= DIRECT_WORK:
            guess = self._block_newton([i * len(row) + np.flatnonzero(row) for i, row in enumerate(mask)])
            if not self.coupled:
                return guess

        def step(gradient: Array) -> Array:
            if gradient.ndim > 2:
                return np.stack([step(one) for one in gradient])
            return conjugate_gradients(
                lambda move: self.curvature(move) * mask, -gradient * mask, lambda rest: -guess(rest) * mask
            )

        return step

    def hessian(self, places: Index) -> Array:
        """The block of the Hessian for these entries of B, numbered along the rows."""
        rows, columns = np.divmod(places, len(self.gram))
        block = self.gram.take(columns[:, None] * len(self.gram) + columns)
        block *= (
            rows == rows[:, None] if self.precision is None else self.precision.take(rows, 0).take(rows, 1)
        )
        return block

    def _row_newton(self, mask: Mask) -> Step:
        """For a few entries in each of separate rows, whose blocks are padded and inverted together."""
        rows, columns = np.divmod(np.flatnonzero(mask), len(self.gram))
        slots = np.arange(len(rows)) - rows.searchsorted(rows)
        padded = np.zeros((len(mask), slots.max(initial=0) + 1), np.intp)
        scale = np.zeros(padded.shape)
        padded[rows, slots], scale[rows, slots] = columns, unit_scale(self.gram)[columns]
        scales = scale[:, :, None] * scale[:, None]
        values, vectors = np.linalg.eigh(self.gram[padded[:, :, None], padded[:, None]] * scales)
        values = np.where(values > 1e-14 * values[:, -1:], values, np.inf) * self.row_scale[:, None]
        roots = vectors * scale[:, :, None] / np.sqrt(values)[:, None]

        def step(gradient: Array) -> Array:
            result, pulls = np.zeros(gradient.shape), gradient[..., np.arange(len(mask))[:, None], padded]
            result[..., rows, columns] = -(pulls[..., None, :] @ roots @ roots.mT)[..., rows, 0, slots]
            return result

        return step

    def _held_newton(self, held: Mask) -> Step:
        """For all but a few entries: the multipliers that hold those still solve a system in the inverse."""
        rows = self.precision_factor.inverse() if self.coupled else np.diag(1 / self.row_scale)
        multipliers = Loss(self.gram_factor.inverse(), self.cross, rows).newton_on(held)
        return lambda gradient: np.where(
            held, 0.0, self.newton(gradient - multipliers(self.newton(gradient)))
        )

    def _block_newton(self, blocks: list[Index]) -> Step:
        factors = [(places, factor(self.hessian(places))) for places in blocks if len(places)]

        def step(gradient: Array) -> Array:
            flat = gradient.reshape(-1, self.cross.size)
            result = np.zeros(flat.shape)
            for places, block in factors:
                result[:, places] = -block.solve(flat[:, places])
            return result.reshape(gradient.shape)

        return step


def inner(left: Array, right: Array, places: Index | None = None) -> Array:
    """<left, right> over the last two axes. For one matrix, `places` may say where `left` is not zero."""
    if places is not None:
        return np.vecdot(left.take(places), right.take(places))[None]
    return np.vecdot(left.reshape(*left.shape[:-2], -1), right.reshape(*right.shape[:-2], -1))


def conjugate_gradients(apply: Step, target: Array, precondition: Step, steps: int = 2000) -> Array:
    """Solve apply(x) = target to rounding, for a positive semidefinite map."""
    solution, residual = np.zeros_like(target), target.copy()
    direction = precondition(residual)
    size = first = np.vdot(residual, direction)
    for _ in range(steps):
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
