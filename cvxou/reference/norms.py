"""The sorted-l1 norm (1.7) as a linear program that stays small."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.transforms import indicator
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array, Index


def slope_sequence(count: int) -> Array:
    """The weights of (1.7): sqrt(log(2 count / j)) for j = 1, ..., count."""
    return np.sqrt(np.log(2 * count / np.arange(1, count + 1)))


def sorted_l1(x: cp.Expression, sequence: ArrayLike | None = None) -> cp.Expression:
    """sum_j sequence[j] * (the j-th largest of |x|), as a convex expression for any cvxpy model.

    `x` is an affine expression of any shape, with n entries. `sequence` holds n values that do not rise
    or go below zero, and defaults to that of (1.7).

    The magnitudes pass through a sorting network whose comparators are relaxed to high >= a, high >= b and
    high + low = a + b. Slack can only move value towards the larger weights, so the least weighted sum of
    the outputs is the norm (Goemans' formulation of the permutahedron). That takes O(n log^2 n)
    constraints, where `cp.dotsort` takes n^2.
    """
    x = cp.Expression.cast_to_const(x)
    sequence = slope_sequence(x.size) if sequence is None else checks.array("sequence", sequence, (x.size,))
    if (np.diff(sequence) > 0).any() or sequence[-1] < 0:
        raise ValueError("sequence must not rise or go below zero")

    inputs, outputs = sorting_network(x.size)
    wires = cp.Variable(x.size + inputs.size)
    constraints = [wires[: x.size] >= cp.abs(cp.vec(x, order="C"))]
    constraints += [wires[outputs] >= 0]  # keeps the slack bounded where the sequence has equal values
    if inputs.size:
        a, b = wires[inputs[:, 0]], wires[inputs[:, 1]]
        high, low = wires[x.size :: 2], wires[x.size + 1 :: 2]
        constraints += [high >= a, high >= b, high + low == a + b]
    return _SortedL1(sequence @ wires[outputs] + indicator(constraints), x, sequence)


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


class _SortedL1(Wrap):
    """The linear program to a solver, but the exact norm to `.value`, whatever slack the wires hold."""

    def __init__(self, program: cp.Expression, x: cp.Expression, sequence: Array) -> None:
        self.x, self.sequence = x, sequence
        super().__init__(program)

    def copy(self, args: Any = None, id_objects: Any = None) -> Any:
        """cvxpy compiles a model by copying it, and from then on needs only the program."""
        return (args or self.args)[0]

    def _value_impl(self) -> Any:
        value = self.x.value
        return None if value is None else np.sort(np.abs(value), axis=None)[::-1] @ self.sequence
