"""The weighted l1 and sorted-l1 norms, and their duals."""

import numpy as np

from cvxou.checks import Array


def slope_sequence(count: int) -> Array:
    """sqrt(log(2p / j)) for j = 1..p, equation (1.7)."""
    return np.sqrt(np.log(2 * count / np.arange(1, count + 1)))


class Norm:
    """P(weights * B) over the entries whose weight is positive and finite.

    P is the sorted-l1 norm of `sequence`, or the l1 norm if there is none. Both methods take one matrix or a
    stack of them.
    """

    def __init__(self, weights: Array | None, sequence: Array | None) -> None:
        self.sequence = sequence
        self.weights = self.reciprocals = None
        if weights is not None:
            self.weights = np.where(np.isfinite(weights), weights, 0.0)
            self.reciprocals = np.divide(1.0, weights, out=np.zeros_like(weights), where=weights > 0)
        if sequence is not None:
            self._rising = sequence[::-1].copy()
            self._totals = np.cumsum(sequence)

    def value(self, coef: Array) -> Array:
        sizes = _sizes(coef, self.weights)
        if self.sequence is None:
            return sizes.sum(axis=-1)
        sizes.sort()
        return sizes[..., sizes.shape[-1] - len(self.sequence) :] @ self._rising

    def dual(self, gradient: Array) -> Array:
        """The least lam at which `gradient` is a subgradient of lam times the norm at zero."""
        sizes = _sizes(gradient, self.reciprocals)
        if self.sequence is None:
            return sizes.max(axis=-1)
        sizes.sort()
        largest = sizes[..., ::-1][..., : len(self.sequence)]
        return (largest.cumsum(axis=-1) / self._totals).max(axis=-1, initial=0.0)


def _sizes(matrices: Array, scale: Array | None) -> Array:
    sizes = np.abs(matrices)
    if scale is not None:
        sizes *= scale
    return sizes.reshape(*sizes.shape[:-2], -1)
