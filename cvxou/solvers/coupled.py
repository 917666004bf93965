"""The Lasso with a full precision: accelerated proximal steps, each an exact Lasso on separate rows.

The precision is bounded by a diagonal matrix, and the gram is kept whole. So the number of steps depends on
the conditioning of the precision alone.
"""

from collections.abc import Iterator

import numpy as np

from cvxou.checks import Array
from cvxou.convex.loss import Loss
from cvxou.linalg import times
from cvxou.solvers.active_set import solve_rows


class Coupled:
    def __init__(self, loss: Loss, threads: int = 1) -> None:
        assert loss.precision is not None
        self.loss, self.threads = loss, threads
        scale = 1 / np.sqrt(loss.row_scale)
        largest = np.linalg.eigvalsh(loss.precision * scale * scale[:, None])[-1]
        self.bound = largest * loss.row_scale[:, None]
        self.coupling = loss.precision / self.bound - np.eye(len(scale))

    def steps(self, cross: Array, thresholds: Array, start: Array) -> Iterator[tuple[Array, float]]:
        """Iterates for this cross and the penalty |thresholds * B|_1, each with the length of its step."""
        loss, one = self.loss, np.ones(1)
        cross, thresholds = cross / self.bound, thresholds / self.bound
        coef, image = start, times(start, loss.gram)
        ahead, ahead_image, momentum = coef, image, 1.0
        while True:
            linear = cross + self.coupling @ ahead_image
            new = solve_rows(loss.gram, linear, thresholds, one, coef, self.threads)[0]
            new_image = times(new, loss.gram)
            force = self.bound * (new_image - ahead_image)
            yield new, float(np.sqrt(abs(np.vdot(force, new - ahead))))
            move = new - coef
            momentum = 1.0 if np.vdot(force, move) < 0 else momentum + 1  # restart on overshooting
            share = (momentum - 1) / (momentum + 2)
            ahead, ahead_image = new + share * move, new_image + share * (new_image - image)
            coef, image = new, new_image
