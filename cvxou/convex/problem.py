"""The one convex problem behind every estimator."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import EPS, Array, Mask
from cvxou.convex.loss import Loss, Step, conjugate_gradients
from cvxou.convex.penalties import Norm, slope_sequence
from cvxou.linalg import symmetric
from cvxou.runtime import cached_property, serial_blas

PENALTIES = ("lasso", "slope")
MAX_COLUMNS = 10_000
MAX_ENTRIES = 25_000_000


def check_size(name: str, shape: tuple[int, ...], entries: float = np.inf) -> None:
    """Refuse too many columns or entries, from the shape alone."""
    if shape and shape[-1] > MAX_COLUMNS:
        raise ValueError(f"{name} has {shape[-1]:,} columns, past the limit of {MAX_COLUMNS:,}")
    if math.prod(shape) > entries:
        raise ValueError(f"{name} has {math.prod(shape):,} entries, past the limit of {entries:,}")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Problem:
    """Minimise F(B) = 1/2 tr(B' precision B gram) + <cross, B> + lam P(weights * B) over q x p matrices B.

    Args:
        gram: p x p, symmetric and positive semidefinite.
        cross: q x p. Its rows must lie in the range of `gram`, as they do for any path.
        penalty: "lasso" for the l1 norm, "slope" for the sorted-l1 norm of all penalised entries at once.
        precision: q x q, symmetric and positive definite. None is the identity.
        weights: 0 leaves an entry free and inf fixes it at zero; the others are penalised. None is all ones.
        sequence: For Slope, one non-increasing weight for each penalised entry. None is (1.7).

    Example:
        >>> problem = Problem([[2, 1], [1, 2]], [[-7, -7]])
        >>> problem.shape, problem.lam_max
        ((1, 2), 7.0)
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
        check_size("gram", getattr(gram, "shape", ()))
        check_size("cross", getattr(cross, "shape", ()), MAX_ENTRIES)
        gram = symmetric("gram", checks.square("gram", gram))
        check_size("gram", gram.shape)
        self._define(gram, cross, penalty, precision, weights, sequence)

    def _define(
        self,
        gram: Array,
        cross: ArrayLike,
        penalty: str,
        precision: ArrayLike | None,
        weights: ArrayLike | None,
        sequence: ArrayLike | None,
        gram_root: Array | None = None,
    ) -> None:
        """Check and keep the arguments. `gram` is symmetric, and the problem's own."""
        cross = checks.array("cross", cross, (None, len(gram))).copy()
        if cross.size == 0:
            raise ValueError("cross must have a row")
        if precision is not None:
            precision = symmetric("precision", checks.square("precision", precision, len(cross)))
        if weights is not None:
            weights = checks.array("weights", weights, cross.shape, finite=False).copy()
            if not (weights >= 0).all():
                raise ValueError("weights must be 0 (free), positive, or inf (forbidden)")
        vars(self).update(
            gram=gram,
            cross=cross,
            penalty=checks.choice("penalty", penalty, PENALTIES),
            precision=precision,
            weights=weights,
        )
        vars(self).update(sequence=self._checked_sequence(sequence))
        self.loss.gram_root = gram_root
        with serial_blas():
            self._check_bounded()

    @classmethod
    def regression(
        cls,
        X: ArrayLike,
        y: ArrayLike,
        penalty: str = "lasso",
        ridge: float = 0.0,
        weights: ArrayLike | None = None,
        sequence: ArrayLike | None = None,
    ) -> "Problem":
        """|y - X b|^2 / (2n) + ridge |b|^2 / 2 + lam P(weights * b), less the constant |y|^2 / (2n).

        Nothing is centred or scaled. For an intercept, add a column of ones with a weight of 0.

        Args:
            X: The n x p design. n may be above or below p.
            y: n responses, or n x q for q regressions on the same design.
            penalty: "lasso" or "slope".
            ridge: Above 0, it makes the Lasso an elastic net. It acts on free entries too.
            weights: p of them, or q x p; as in `Problem`.
            sequence: As in `Problem`.

        Returns:
            A Problem whose solutions are q x p, or 1 x p for a vector y.

        Example:
            >>> Problem.regression([[1, 0], [0, 1]], [6, 1]).lam_max
            3.0
        """
        check_size("X", getattr(X, "shape", ()))
        design, ridge = checks.array("X", X, (None, None)), checks.number("ridge", ridge, zero=True)
        count, size = design.shape
        if design.size == 0:
            raise ValueError(f"X needs a row and a column at least, but has shape {design.shape}")
        check_size("X", design.shape)
        responses = checks.array("y", y, (count, None) if checks.ndim(y) > 1 else (count,)).reshape(count, -1)
        check_size("the solution", (responses.shape[1], size), MAX_ENTRIES)
        if weights is not None and checks.ndim(weights) == 1:
            weights = np.tile(
                checks.array("weights", weights, (size,), finite=False), (responses.shape[1], 1)
            )
        with np.errstate(over="ignore", invalid="ignore"):
            gram, cross = design.T @ design, responses.T @ design / -count  # NumPy mirrors one triangle
        vanished = gram.diagonal() < 1e-280
        if not (gram.diagonal().max() < np.inf and np.isfinite(cross).all()) or design[:, vanished].any():
            raise ValueError("X or y is too large or too small for double precision: rescale it")
        gram /= count
        gram.flat[:: size + 1] += ridge
        problem = object.__new__(cls)
        root = design.T / math.sqrt(count) if 2 * count < size and not ridge else None
        problem._define(gram, cross, penalty, None, weights, sequence, root)
        return problem

    def _checked_sequence(self, sequence: ArrayLike | None) -> Array | None:
        if self.penalty == "lasso":
            if sequence is not None:
                raise ValueError("sequence belongs to penalty='slope'; the Lasso takes weights alone")
            return None
        count = self.cross.size if self.weights is None else int(np.count_nonzero(self.penalised))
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
            outside = loss.gram_factor.outside(loss.whitened_cross)
            if outside > 20 * loss.depth or self.cross[:, self.gram.diagonal() == 0].any():
                raise ValueError("cross has a row outside the range of gram, so the problem is unbounded")
        if not 1e-280 < loss.depth < 1e280 and self.cross.any():
            raise ValueError("cross is too large or too small beside gram for double precision: rescale it")

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Problem, (self.gram, self.cross, self.penalty, self.precision, self.weights, self.sequence)

    def __repr__(self) -> str:
        return f"Problem(shape={self.shape}, penalty={self.penalty!r}, lam_max={self.lam_max:.6g})"

    @property
    def shape(self) -> tuple[int, int]:
        """(q, p), the shape of B."""
        return len(self.cross), len(self.gram)

    @property
    def size(self) -> int:
        """p, the number of columns."""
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
        return np.zeros(self.shape, bool) if self.weights is None else self.weights == 0

    @cached_property
    def forbidden(self) -> Mask:
        return np.zeros(self.shape, bool) if self.weights is None else np.isinf(self.weights)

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
    def depth_bound(self) -> float:
        """The depth, or less where forbidden entries make it dear. A gap over it is still a bound."""
        if self.cross.size > 500 and self.forbidden.any():
            loss, allowed = self.loss, ~self.forbidden
            scale = allowed / np.where(loss.diagonal > 0, loss.diagonal, np.inf)
            near = conjugate_gradients(loss.curvature, -self.cross, lambda rest: scale * rest, steps=6)
            if (bound := -float(loss.value(near))) > loss.depth / 4:
                return bound
        return self.depth

    @cached_property
    def floor(self) -> float:
        """The gap that rounding may leave: machine epsilon times the rescaled problem's condition number.

        It stops at 1e-4, because a wider gap certifies nothing of use.
        """
        return min(EPS * (4 * self.loss.condition + 8 * max(self.shape)), 1e-4)

    def matrix(self, name: str, value: ArrayLike) -> Array:
        """`value` as a finite q x p matrix. If q is 1, it may be a vector."""
        is_row = len(self.cross) == 1 and checks.ndim(value) == 1
        return checks.array(name, value, self.shape[is_row:]).reshape(self.shape)

    def objective(self, coef: ArrayLike, lam: float) -> float:
        """F(coef), which is infinite if a forbidden entry is not zero.

        Args:
            coef: A q x p matrix. A vector stands for one row.
            lam: The strength of the penalty.

        Example:
            >>> Problem([[1]], [[-3]]).objective([[2]], lam=1)
            -2.0
        """
        coef, lam = self.matrix("coef", coef), checks.number("lam", lam, zero=True)
        if coef[self.forbidden].any():
            return np.inf
        return float(self.loss.value(coef) + lam * self.norm.value(coef))


def check_problem(problem: object) -> None:
    """Refuse anything but a Problem."""
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a cvxou.Problem, not {type(problem).__name__}")
