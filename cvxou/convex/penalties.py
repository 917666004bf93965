"""The weighted l1 and sorted-l1 norms, and their duals."""

import numpy as np

from cvxou.checks import Array, Index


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

    def value(self, coef: Array, places: Index | None = None) -> Array:
        """For one matrix, `places` may say where it is not zero."""
        if places is None:
            sizes = np.abs(_flat(coef, self.weights))
        else:
            sizes = np.abs(coef.take(places) * (1.0 if self.weights is None else self.weights.take(places)))
        if self.sequence is None:
            return sizes.sum(axis=-1)
        sizes.sort()
        count = min(sizes.shape[-1], len(self.sequence))
        return sizes[..., sizes.shape[-1] - count :] @ self._rising[len(self.sequence) - count :]

    def dual(self, gradient: Array) -> Array:
        """The least lam at which `gradient` is a subgradient of lam times the norm at zero."""
        pulls = _flat(gradient, self.reciprocals)
        if self.sequence is None:
            return np.maximum(pulls.max(axis=-1), -pulls.min(axis=-1)) + 0.0
        sizes = np.abs(pulls)
        sizes.sort()
        largest = sizes[..., ::-1][..., : len(self.sequence)]
        return (largest.cumsum(axis=-1) / self._totals).max(axis=-1, initial=0.0)


def _flat(matrices: Array, scale: Array | None) -> Array:
    return (matrices if scale is None else matrices * scale).reshape(*matrices.shape[:-2], -1)
