"""The one convex problem behind every estimator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import EPS, Array, Mask
from cvxou.linalg import symmetric
from cvxou.loss import Loss, Step
from cvxou.penalties import Norm, slope_sequence
from cvxou.runtime import serial_blas

PENALTIES = ("lasso", "slope")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Problem:
    """Minimise F(B) = 1/2 tr(B' precision B gram) + <cross, B> + lam P(weights * B) over d x d matrices B.

    Args:
        gram: Symmetric and positive semidefinite.
        cross: Its rows must lie in the range of `gram`, as they do for any path.
        penalty: "lasso" for the l1 norm, "slope" for the sorted-l1 norm of all penalised entries at once.
        precision: Symmetric and positive definite. None is the identity.
        weights: 0 leaves an entry free and inf fixes it at zero; the others are penalised. None is all ones.
        sequence: For Slope, one non-increasing weight for each penalised entry. None is (1.7).
    """

    gram: Array
    cross: Array
    penalty: str
    precision: Array | None
    weights: Array | None
    sequence: Array | None

    def __init__(
        self,
        gram: ArrayLike,
        cross: ArrayLike,
        penalty: str = "lasso",
        precision: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        sequence: ArrayLike | None = None,
    ) -> None:
        checks.series_limit("gram", getattr(gram, "shape", ())[-1:] or (0,))
        gram = symmetric("gram", checks.square("gram", gram))
        size = len(gram)
        if precision is not None:
            precision = symmetric("precision", checks.square("precision", precision, size))
        if weights is not None:
            weights = checks.array("weights", weights, (size, size), finite=False).copy()
            if not (weights >= 0).all():
                raise ValueError("weights must be 0 (free), positive, or inf (forbidden)")
        vars(self).update(
            gram=gram,
            cross=checks.square("cross", cross, size).copy(),
            penalty=checks.choice("penalty", penalty, PENALTIES),
            precision=precision,
            weights=weights,
        )
        vars(self).update(sequence=self._checked_sequence(sequence))
        with serial_blas():
            self._check_bounded()

    def _checked_sequence(self, sequence: ArrayLike | None) -> Array | None:
        if self.penalty == "lasso":
            if sequence is not None:
                raise ValueError("sequence belongs to penalty='slope'; the Lasso takes weights alone")
            return None
        count = int(np.count_nonzero(self.penalised))
        if sequence is None:
            return slope_sequence(count)
        sequence = checks.array("sequence", sequence, (count,)).copy()
        if count and (sequence[0] <= 0 or sequence[-1] < 0 or (np.diff(sequence) > 0).any()):
            raise ValueError("sequence must start above 0, never rise, and never fall below 0")
        return sequence

    def _check_bounded(self) -> None:
        loss = self.loss
        if loss.row_scale.min() <= 0 or (loss.coupled and loss.precision_factor.singular):
            raise ValueError("precision must be positive definite")
        with np.errstate(over="ignore", invalid="ignore"):
            outside = np.sum((loss.whitened_cross @ loss.gram_factor.null.T) ** 2)
            if outside > 20 * loss.depth or self.cross[:, self.gram.diagonal() == 0].any():
                raise ValueError("cross has a row outside the range of gram, so the problem is unbounded")
        if not 1e-280 < loss.depth < 1e280 and self.cross.any():
            raise ValueError("cross is too large or too small beside gram for double precision: rescale it")

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Problem, (self.gram, self.cross, self.penalty, self.precision, self.weights, self.sequence)

    def __repr__(self) -> str:
        return f"Problem(d={self.size}, penalty={self.penalty!r}, lam_max={self.lam_max:.6g})"

    @property
    def size(self) -> int:
        """d, the number of series."""
        return len(self.gram)

    @cached_property
    def loss(self) -> Loss:
        return Loss(self.gram, self.cross, self.precision)

    @cached_property
    def norm(self) -> Norm:
        return Norm(self.weights, self.sequence)

    @cached_property
    def filled_weights(self) -> Array:
        """`weights`, or the ones that None stands for."""
        return np.ones_like(self.cross) if self.weights is None else self.weights

    @cached_property
    def free(self) -> Mask:
        return np.zeros(self.gram.shape, bool) if self.weights is None else self.weights == 0

    @cached_property
    def forbidden(self) -> Mask:
        return np.zeros(self.gram.shape, bool) if self.weights is None else np.isinf(self.weights)

    @cached_property
    def penalised(self) -> Mask:
        return ~(self.free | self.forbidden)

    @cached_property
    def free_step(self) -> Step | None:
        """From a gradient, the step that minimises F over the free entries. None if there are none."""
        return self.loss.newton_on(self.free) if self.free.any() else None

    @cached_property
    def unpenalised_step(self) -> Step:
        """From a gradient, the step to a minimiser of F at lam = 0."""
        return self.loss.newton_on(~self.forbidden)

    @cached_property
    def lam_max(self) -> float:
        """The least lam at which every penalised entry of the solution is zero."""
        gradient = self.cross if self.free_step is None else self.loss.gradient(self.free_step(self.cross))
        return float(self.norm.dual(gradient))

    @cached_property
    def depth(self) -> float:
        """Minus the least value of F at lam = 0: the unit of the gap."""
        if not self.forbidden.any():
            return self.loss.depth
        return max(-float(self.loss.value(self.unpenalised_step(self.cross))), 0.0)

    @cached_property
    def floor(self) -> float:
        """The gap that rounding may leave: machine epsilon times the rescaled problem's condition number.

        It stops at 1e-4, because a wider gap certifies nothing of use.
        """
        condition = self.loss.gram_factor.condition
        if self.loss.coupled:
            condition *= self.loss.precision_factor.condition
        return min(EPS * (4 * condition + 8 * self.size), 1e-4)

    def objective(self, coef: ArrayLike, lam: float) -> float:
        """F(coef), which is infinite if a forbidden entry is not zero."""
        coef, lam = checks.square("coef", coef, self.size), checks.number("lam", lam, zero=True)
        if coef[self.forbidden].any():
            return np.inf
        return float(self.loss.value(coef) + lam * self.norm.value(coef))
