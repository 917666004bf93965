"""The sorted-l1 norm (1.7) as a linear program that stays small."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array, Index


def slope_sequence(count: int) -> Array:
    """The weights of (1.7): sqrt(log(2 count / j)) for j = 1, ..., count."""
    return np.sqrt(np.log(2 * count / np.arange(1, count + 1)))


def sorted_l1(x: cp.Expression, sequence: ArrayLike | None = None) -> cp.Expression:
    """sum_j sequence[j] * (the j-th largest of |x|), as a convex atom for any cvxpy model.

    It is `cp.dotsort(cp.abs(x), sequence)` in all but cost: O(n log^2 n) constraints, where that takes n^2.

    Args:
        x: An affine expression of any shape, with n entries.
        sequence: n values that do not rise or go below zero. The default is that of (1.7).

    Returns:
        A scalar cvxpy expression.

    Example:
        >>> float(sorted_l1(cp.Constant([1, -4, 2]), [3, 2, 1]).value)
        17.0
    """
    sizes = cp.abs(x)
    count = sizes.size
    sequence = slope_sequence(count) if sequence is None else checks.array("sequence", sequence, (count,))
    if (np.diff(sequence) > 0).any() or sequence[-1] < 0:
        raise ValueError("sequence must not rise or go below zero")
    return SortedSum(sizes, sequence.copy())


class SortedSum(cp.dotsort):
    """`cp.dotsort` of values that are not negative, which cvxpy compiles to a sorting network."""


def _network_program(
    expr: Any, args: Any, solver_context: Any = None
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """Comparators are relaxed to high >= a, high >= b and high + low = a + b.

    Slack can only move value towards the larger weights, so the least weighted sum of the outputs is the
    norm (Goemans' formulation of the permutahedron).
    """
    sizes, count = args[0], args[0].size
    inputs, outputs = sorting_network(count)
    wires = cp.Variable(count + inputs.size)
    constraints = [wires[:count] >= cp.vec(sizes, order="C")]
    constraints += [wires[outputs] >= 0]  # keeps the slack bounded where the sequence has equal values
    if inputs.size:
        a, b = wires[inputs[:, 0]], wires[inputs[:, 1]]
        high, low = wires[count::2], wires[count + 1 :: 2]
        constraints += [high >= a, high >= b, high + low == a + b]
    return expr.args[1].value @ wires[outputs], constraints


CANON_METHODS[SortedSum] = _network_program


def sorting_network(count: int) -> tuple[Index, Index]:
    """Batcher's merge exchange: the two wires that each comparator reads, and the outputs, largest first.

    Wires 0, ..., count - 1 are the inputs. Comparator k writes its larger value to wire count + 2k, and
    its smaller value to the next. The letters p, q, r and d are those of Knuth's Algorithm 5.2.2M.
    """
    wire = list(range(count))  # the latest wire at each position
    inputs: list[tuple[int, int]] = []
    powers = [1 << k for k in reversed(range((count - 1).bit_length()))]
    for p in powers:
        for d, r in [(p, 0)] + [(q - p, p) for q in powers if q > p]:
            for i in range(count - d):
                if i & p == r:
                    high = count + 2 * len(inputs)
                    inputs.append((wire[i], wire[i + d]))
                    wire[i], wire[i + d] = high, high + 1
    return np.array(inputs, dtype=np.intp).reshape(-1, 2), np.array(wire, dtype=np.intp)
