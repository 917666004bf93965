"""The proximal step of the penalty."""

import numpy as np

from cvxou.checks import Array, Index
from cvxou.convex.problem import Problem
from cvxou.runtime import kernel

INDEX_BITS = 25
"""Enough to number every entry at the largest d."""


def soft_threshold(values: Array, thresholds: Array) -> Array:
    """The proximal step of the weighted l1 norm. An infinite threshold gives zero."""
    return values - np.clip(values, -thresholds, thresholds)


class SortedProx:
    """The proximal step of the sorted-l1 norm on a problem's penalised entries, without their weights."""

    def __init__(self, problem: Problem) -> None:
        assert problem.sequence is not None
        self.sequence = problem.sequence
        self.penalised, self.free = np.flatnonzero(problem.penalised), np.flatnonzero(problem.free)
        self._keys, self._least = np.empty(len(self.penalised), np.int64), float(self.sequence[-1])

    def __call__(self, values: Array, step: float) -> Array:
        """The minimiser of 1/2 |C - values|^2 + step P(C)."""
        keys, result = self._keys, np.zeros(values.shape)
        keys = keys[: _keys(values, self.penalised, step * self._least, keys)]
        keys.sort()
        _pool(values, keys, self.sequence, step, self.free, result)
        return result


@kernel
def _keys(matrix: Array, places: Index, least: float, keys: Index) -> int:
    """Sort keys of the entries larger than `least`; the others must end at zero.

    A key is the bits of a size, negated to put the largest first, with the entry's place in the lowest bits.
    NumPy sorts plain integers several times faster than it finds an order.
    """
    values = matrix.ravel()
    bits, count, high = values.view(np.int64), 0, (1 << 63) - (1 << INDEX_BITS)
    for place in places:
        keys[count] = place - (bits[place] & high)
        count += abs(values[place]) > least
    return count


@kernel
def _pool(matrix: Array, keys: Index, sequence: Array, step: float, free: Index, result: Array) -> None:
    """Subtract the sequence from the sorted sizes, and average adjacent ones until they never rise."""
    values, out, count = matrix.ravel(), result.ravel(), len(keys)
    sizes, totals, ends = np.empty(count), np.empty(count + 1), np.empty(count + 1, np.intp)
    for n in range(count):  # the keys dropped the sizes' last bits, so finish the sort
        place = keys[n] & ((1 << INDEX_BITS) - 1)
        size, m = abs(values[place]), n
        while m > max(n - 32, 0) and sizes[m - 1] < size:
            sizes[m], keys[m] = sizes[m - 1], keys[m - 1]
            m -= 1
        sizes[m], keys[m] = size, place
    pools, ends[0] = 0, 0
    for n in range(count):
        total, length = sizes[n] - step * sequence[n], 1
        while pools > 0 and total * (ends[pools] - ends[pools - 1]) > totals[pools] * length:
            total += totals[pools]
            length += ends[pools] - ends[pools - 1]
            pools -= 1
        pools += 1
        totals[pools], ends[pools] = total, n + 1
    for pool in range(1, pools + 1):
        level = totals[pool] / (ends[pool] - ends[pool - 1])
        if level <= 1e-15 * sizes[ends[pool - 1]]:
            break
        for n in range(ends[pool - 1], ends[pool]):
            out[keys[n]] = np.copysign(level, values[keys[n]])
    for place in free:
        out[place] = values[place]
