"""The weighted l1 and sorted-l1 norms: their value, dual norm and proximal step."""

import numpy as np

from cvxou.checks import Array, Index
from cvxou.runtime import cached_property, compiled


def slope_sequence(count: int) -> Array:
    """sqrt(log(2p / j)) for j = 1..p, equation (1.7)."""
    return np.sqrt(np.log(2 * count / np.arange(1, count + 1)))


class Norm:
    """P(weights * B) over the entries whose weight is positive and finite.

    P is the sorted-l1 norm of `sequence`, or the l1 norm if there is none. `value` and `dual` take one matrix
    or a stack of them.
    """

    def __init__(self, weights: Array | None, sequence: Array | None) -> None:
        self.weights, self.sequence = weights, sequence
        self.free = np.zeros(0, np.intp) if weights is None else np.flatnonzero(weights == 0)
        """The flat places of the free entries."""

    @cached_property
    def _factors(self) -> Array | None:
        return None if self.weights is None else np.where(self.weights < np.inf, self.weights, 0.0)

    @cached_property
    def _reciprocals(self) -> Array | None:
        return None if self.weights is None else 1 / np.where(self.weights > 0, self.weights, np.inf)

    @cached_property
    def _rising(self) -> Array:
        assert self.sequence is not None
        return self.sequence[::-1].copy()

    @cached_property
    def _totals(self) -> Array:
        assert self.sequence is not None
        return self.sequence.cumsum()

    def weights_at(self, places: Index) -> Array:
        return np.ones(len(places)) if self.weights is None else self.weights.take(places)

    def value(self, coef: Array, places: Index | None = None) -> Array:
        """For a stack of one matrix, `places` may say where it is not zero."""
        if places is None:
            sizes = np.abs(_flat(coef, self._factors))
        else:
            sizes = np.abs(coef.take(places) * self.weights_at(places))[None]
        if self.sequence is None:
            return sizes.sum(axis=-1)
        sizes.sort()
        count = min(sizes.shape[-1], len(self.sequence))
        return sizes[..., sizes.shape[-1] - count :] @ self._rising[len(self.sequence) - count :]

    def dual(self, gradient: Array, above: float = 0.0) -> Array:
        """The least lam at which `gradient` is a subgradient of lam times the norm at zero.

        For one matrix, `above` saves time: the result is then exact only if it is above that.
        """
        if self.sequence is None:
            pulls = _flat(gradient, self._reciprocals)
            return np.maximum(pulls.max(axis=-1), -pulls.min(axis=-1)) + 0.0
        sizes = self.pulls(gradient)
        if above and sizes.size > 20_000:
            sizes = sizes.take(self.contenders(sizes.ravel(), above), axis=-1)
        sizes.sort()
        totals = sizes[..., ::-1][..., : len(self.sequence)].cumsum(axis=-1)
        totals /= self._totals[: totals.shape[-1]]
        return totals.max(axis=-1, initial=0.0)

    def pulls(self, gradient: Array) -> Array:
        """|gradient| / weights along one axis, and zero where there is no penalty."""
        return np.abs(_flat(gradient, self._reciprocals))

    def contenders(self, pulls: Array, lam: float) -> Index:
        """The places of the pulls that may put the dual norm above lam.

        If only k pulls pass some weight of the sequence, then a contender ranks k at worst, and must pass
        the k-th weight. That raises the bar, and the argument repeats.
        """
        if self.sequence is None or not len(self.sequence):
            return np.flatnonzero(~(pulls <= lam))
        rank = len(self.sequence)
        while True:
            beaten = pulls <= lam * self.sequence[rank - 1]
            last, rank = rank, len(pulls) - int(np.count_nonzero(beaten))
            if not 0 < rank < 0.9 * last:
                return np.flatnonzero(~beaten)

    def prox(self, values: Array, step: float) -> Array:
        """The minimiser of 1/2 |C - values|^2 + step P(weights * C). Slope's weights must be 0, 1 or inf."""
        if self.sequence is None:
            thresholds = step if self.weights is None else step * self.weights
            return values - np.clip(values, -thresholds, thresholds)
        places, keys, scratch = self._workspace
        flat, result, bits = values.ravel(), np.zeros(values.shape), values.size.bit_length()
        keys = keys[: compiled(_keys)(flat, places, self.sequence, step, bits, keys)]
        keys.sort()
        compiled(_pool)(flat, keys, self.sequence, step, bits, self.free, scratch, result.ravel())
        return result

    @cached_property
    def _workspace(self) -> tuple[Index, Index, Array]:
        """So a thread that calls `prox` needs a Norm of its own."""
        count = len(self._rising)
        places = np.arange(count) if self._factors is None else np.flatnonzero(self._factors)
        return places, np.empty(count, np.int64), np.empty((3, count + 1))


def _flat(matrices: Array, scale: Array | None) -> Array:
    return (matrices if scale is None else matrices * scale).reshape(*matrices.shape[:-2], -1)


def _keys(values: Array, places: Index, sequence: Array, step: float, bits: int, keys: Index) -> int:
    """Sort keys of the entries that pass the least weight; the others must end at zero.

    A key is the bits of a size, negated to put the largest first, with the entry's place in the lowest bits.
    NumPy sorts plain integers several times faster than it finds an order.
    """
    count, least = 0, step * sequence[-1] if len(sequence) else 0.0
    for n in range(len(places)):
        size = abs(values[np.uint64(places[n])])
        keys[np.uint64(count)] = places[n] - (np.float64(size).view(np.int64) >> bits << bits)
        count += size > least
    return count


def _pool(
    values: Array,
    keys: Index,
    sequence: Array,
    step: float,
    bits: int,
    free: Index,
    scratch: Array,
    out: Array,
) -> None:
    """Subtract the sequence from the sorted sizes, and average adjacent ones until they never rise."""
    sizes, totals, lengths, last = scratch[0], scratch[1], scratch[2], np.inf
    for n in range(len(keys)):  # the keys dropped the sizes' last bits, so finish the sort
        place = keys[n] & ((1 << bits) - 1)
        size = abs(values[np.uint64(place)])
        sizes[n], keys[n] = size, place
        m = n
        while size > last and m > max(n - 32, 0) and sizes[m - 1] < size:
            sizes[m], keys[m], sizes[m - 1], keys[m - 1] = sizes[m - 1], keys[m - 1], size, place
            m -= 1
        last = min(size, last)
    top, totals[0], lengths[0] = np.uint64(0), np.inf, 1.0
    for n in range(len(keys)):
        total, length = sizes[n] - step * sequence[n], 1.0
        while total * lengths[top] > totals[top] * length:
            total, length, top = total + totals[top], length + lengths[top], top - np.uint64(1)
        top += np.uint64(1)
        totals[top], lengths[top] = total, length
    first = np.uint64(0)
    for pool in range(np.uint64(1), top + np.uint64(1)):
        level, end = totals[pool] / lengths[pool], first + np.uint64(lengths[pool])
        if level <= 1e-15 * sizes[first]:
            break
        while first < end:
            out[np.uint64(keys[first])] = np.copysign(level, values[np.uint64(keys[first])])
            first += np.uint64(1)
    for place in free:
        out[place] = values[place]
