"""Any problem: ADMM, which alternates the exact proximal steps of the penalty and the loss.

The loss's step is diagonal in the eigenvectors of the gram and the precision. So the number of iterations
depends on the angles between those and the solution's pattern, and hardly on the condition number.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from cvxou.checks import Array
from cvxou.linalg import unit_scale
from cvxou.loss import Step
from cvxou.problem import Problem
from cvxou.solvers.prox import SortedProx, soft_threshold

RELAXATION = 1.7


class Splitting:
    """Works on X = B / scale: unit curvature for the Lasso, and a typical weight of one for Slope."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        ones = np.ones(problem.size)
        weights = np.outer(ones, ones) if problem.weights is None else problem.weights
        self.uneven = None
        """Slope's weights on X, if they differ."""
        if problem.sequence is None:
            rows, columns = problem.loss.row_scale**-0.5, unit_scale(problem.gram)
            thresholds = weights * np.outer(rows, columns)
            self.prox = lambda point, step: soft_threshold(point, step * thresholds)
        else:
            penalised = weights[problem.penalised]
            even = penalised.min() == penalised.max()
            typical = penalised[0] if even else np.exp(np.log(penalised).mean())
            rows, columns, self.prox = ones, ones / typical, SortedProx(problem)
            if not even:
                self.uneven = np.where(problem.penalised, weights / typical, 1.0)
        self.scale = np.outer(rows, columns)

        values, self.right = np.linalg.eigh(problem.gram * columns * columns[:, None])
        self.values, self.left = np.maximum(values, 0), None
        if problem.precision is not None:
            values, self.left = np.linalg.eigh(problem.precision * rows * rows[:, None])
            self.values = np.outer(values, self.values)
        self.typical_value = self.stiffness = float(self.values.mean())
        """The stiffness is ADMM's rho. What one solve learns about it carries over to the next."""
        self._last: tuple[float, Step] | None = None

    def steps(self, lam: float, start: Array) -> Iterator[tuple[Array, float]]:
        """Iterates, each with the distance between the two proximal points."""
        coef, dual = start / self.scale, -self.problem.loss.gradient(start) * self.scale
        for stage in count():
            rho, loss_prox = self._loss_prox()
            iterate = self._alternate if self.uneven is None else self._consensus
            # Stages lengthen, because ADMM converges only if the stiffness settles.
            length = int(8 * 1.2**stage)
            for turn, (new, scaled_dual, move) in enumerate(iterate(coef, dual / rho, lam / rho, loss_prox)):
                yield new * self.scale, float(np.sqrt(np.vdot(move, move)))
                if turn == 2:
                    coef, dual = new, scaled_dual
                elif turn == length:
                    break
            # Convergence is fastest when the primal and the scaled dual have equally far to go.
            primal_move, dual_move = np.linalg.norm(new - coef), np.linalg.norm(scaled_dual - dual)
            self.stiffness = (
                rho * float(np.clip(dual_move / primal_move, 1 / 16, 16) if primal_move else 16) ** 0.5
            )
            coef, dual = new, rho * scaled_dual

    def _alternate(
        self, coef: Array, dual: Array, step: float, loss_prox: Step
    ) -> Iterator[tuple[Array, ...]]:
        point = coef + dual
        while True:
            coef = self.prox(point, step)
            dual = point - coef
            move = loss_prox(coef - dual)
            move -= coef
            yield coef, dual, move
            point += RELAXATION * move

    def _consensus(
        self, coef: Array, dual: Array, step: float, loss_prox: Step
    ) -> Iterator[tuple[Array, ...]]:
        """Unequal weights give the two steps different metrics, so each keeps a point of its own."""
        assert self.uneven is not None
        weights, metric = self.uneven, self.uneven**2
        point, twin, share = coef + dual / metric, coef - dual, 1 / (1 + metric)
        while True:
            coef, other = self.prox(point * weights, step) / weights, loss_prox(twin)
            average = share * (2 * other - twin) + (1 - share) * (2 * coef - point)
            yield coef, metric * (point - coef), other - coef
            point += RELAXATION * (average - coef)
            twin += RELAXATION * (average - other)

    def _loss_prox(self) -> tuple[float, Step]:
        """The stiffness rounded to a grid, and the map from V to the minimiser of f + rho |X - V|^2 / 2."""
        level = min(max(round(2 * np.log2(self.stiffness / self.typical_value)), -100), 20)
        rho = self.typical_value * 2 ** (level / 2)
        if self._last is None or self._last[0] != rho:
            shift, shrink = self.problem.cross * self.scale / rho, rho / (self.values + rho)
            left, right = self.left, self.right
            if left is None:
                matrix = (right * shrink) @ right.T
                self._last = rho, lambda target: (target - shift) @ matrix
            else:
                self._last = (
                    rho,
                    lambda target: left @ (shrink * (left.T @ (target - shift) @ right)) @ right.T,
                )
        return self._last
