"""Slope with equal weights: ADMM, which alternates the exact proximal steps of the penalty and the loss.

The loss's step is diagonal in the eigenvectors of the gram and the precision, so a few large eigenvalues,
which slow gradient methods down, cost nothing here.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from cvxou.checks import Array
from cvxou.loss import Step
from cvxou.problem import Problem
from cvxou.solvers.prox import SortedProx

RELAXATION = 1.7


class Splitting:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.prox = problem, SortedProx(problem)
        self.weight = 1.0 if problem.weights is None else float(problem.weights[problem.penalised][0])
        self.values, self.vectors = np.linalg.eigh(problem.gram)
        self.values = np.maximum(self.values, 0)
        self.row_vectors = None
        if problem.precision is not None:
            row_values, self.row_vectors = np.linalg.eigh(problem.precision)
            self.values = np.outer(row_values, self.values)
        self.stiffness = float(self.values.mean())
        """ADMM's rho. What one solve learns about it carries over to the next."""
        self._maps: dict[int, tuple[float, Step]] = {}

    def steps(self, lam: float, start: Array) -> Iterator[tuple[Array, float]]:
        """Iterates, each with the distance between the two proximal points."""
        coef, dual = start, -self.problem.loss.gradient(start)
        for stage in count():
            rho, loss_prox = self._loss_prox()
            point, step = coef + dual / rho, lam * self.weight / rho
            for turn in range(8 << min(stage, 3)):
                coef = self.prox(point, step)
                scaled_dual = point - coef
                move = loss_prox(coef - scaled_dual)
                move -= coef
                yield coef, float(np.sqrt(np.vdot(move, move)))
                point += RELAXATION * move
                if turn == 2:
                    mark, dual_mark = coef, scaled_dual
            # Convergence is fastest when the primal and the scaled dual have equally far to go.
            primal, scaled = np.linalg.norm(coef - mark), np.linalg.norm(scaled_dual - dual_mark)
            self.stiffness = rho * float(np.clip(scaled / primal, 1 / 16, 16) if primal else 16) ** 0.5
            coef = self.prox(point, step)
            dual = rho * (point - coef)

    def _loss_prox(self) -> tuple[float, Step]:
        """The stiffness rounded to a grid, and the map from V to the minimiser of f + rho |B - V|^2 / 2."""
        mean = self.values.mean()
        level = int(np.clip(round(2 * np.log2(self.stiffness / mean)), -80, 20))
        if level not in self._maps:
            rho = float(mean * 2 ** (level / 2))
            shift, shrink = self.problem.cross / rho, rho / (self.values + rho)
            right, left = self.vectors, self.row_vectors
            if left is None:
                matrix = (right * shrink) @ right.T
                self._maps = {level: (rho, lambda target: (target - shift) @ matrix)}
            else:
                self._maps = {
                    level: (
                        rho,
                        lambda target: left @ (shrink * (left.T @ (target - shift) @ right)) @ right.T,
                    )
                }
        return self._maps[level]
