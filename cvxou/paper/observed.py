"""From what the paper takes as known to the convex problem, and from its solutions back to drifts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.certificate import NotCertifiedError, Solution
from cvxou.convex.problem import Problem
from cvxou.paper.linear_program import dantzig_path
from cvxou.solvers import solve_path

TOL = 1e-10


@dataclass(frozen=True)
class ObservedPath:
    """X_k, dX_k, dt and sigma."""

    states: Array
    increments: Array
    dt: float
    sigma: Array

    @classmethod
    def checked(
        cls, x: ArrayLike, dt: float, sigma: ArrayLike | None, continuous: ArrayLike | None
    ) -> ObservedPath:
        x = checks.array("x", x, (None, None))
        checks.series_limit("x", x.shape)
        steps, d = len(x) - 1, x.shape[1]
        if steps < 1 or d < 1:
            raise ValueError(f"x needs two rows and one column at least, but has shape {x.shape}")
        if continuous is None:
            increments = np.diff(x, axis=0)
        else:
            increments = checks.array("continuous", continuous, (steps, d))
        return cls(
            x[:-1], increments, checks.number("dt", dt), checks.sigma_matrix(sigma, d, invertible=True)
        )

    def part(self, steps: slice) -> ObservedPath:
        return replace(self, states=self.states[steps], increments=self.increments[steps])

    def problem(self, penalty: str, penalise: str, sequence: ArrayLike | None = None) -> Problem:
        """L_T(A) = tr(A' C^-1 A gram) / 2 + <C^-1 moment, A> with C = sigma sigma', and `gram` from (2.2)."""
        gram = self.states.T @ self.states / len(self.states)
        moment = self.increments.T @ self.states / (len(self.states) * self.dt)
        inverse = np.linalg.inv(self.sigma)
        norm = "lasso" if penalty == "dantzig" else penalty  # Both measure a matrix by its l1 norm.
        if checks.choice("penalise", penalise, ("whitened", "drift")) == "whitened":
            return Problem(gram, inverse @ moment, norm, sequence=sequence)
        precision = inverse.T @ inverse
        return Problem(gram, precision @ moment, norm, precision, sequence=sequence)

    def estimates(
        self, penalty: str, penalise: str, lams: Sequence[float], sequence: ArrayLike | None = None
    ) -> list[Solution]:
        """The drift at each of `lams`, by "lasso", "slope" or "dantzig"."""

        def in_drift(solution: Solution) -> Solution:
            return solution if penalise == "drift" else replace(solution, coef=self.sigma @ solution.coef)

        problem = self.problem(penalty, penalise, sequence)
        lams = [checks.number("lam", lam, zero=True) for lam in lams]
        try:
            found = dantzig_path(problem, lams) if penalty == "dantzig" else solve_path(problem, lams, TOL)
        except NotCertifiedError as error:
            raise NotCertifiedError(str(error), in_drift(error.solution)) from None
        return [in_drift(solution) for solution in found]
