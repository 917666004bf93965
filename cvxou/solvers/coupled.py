"""The Lasso with a full precision, for callers who need no certificate and judge each iterate themselves."""

import numpy as np

from cvxou.checks import Array
from cvxou.convex.loss import Loss
from cvxou.convex.penalties import Norm
from cvxou.solvers.descent import Steps, advance, descend
from cvxou.solvers.exact import FIRST_CREDIT, finish_lasso
from cvxou.solvers.working_set import Iterate, WorkingSet

ROUND_STEPS = 12
"""The most steps in a round on one working set."""


class Coupled:
    def __init__(self, loss: Loss, threads: int = 1) -> None:
        self.loss, self.threads = loss, threads
        self.credit = FIRST_CREDIT
        """The steps that a solve has needed. An exact finish is used when it costs no more."""

    def steps(self, cross: Array, thresholds: Array, start: Array) -> Steps:
        """Iterates for this cross and the penalty |thresholds * B|_1, one for each round on a working set.

        The residual is the length of the least subgradient, in units where the Hessian's diagonal is one.
        """
        loss, norm, used = Loss(self.loss.gram, cross, self.loss.precision), Norm(thresholds, None), 0
        point = Iterate.at(loss, np.where(thresholds < np.inf, start, 0.0))
        spread = np.sqrt(self.loss.diagonal)
        while True:
            point, done = finish_lasso(loss, norm, 1.0, point, self.credit)
            if not done:
                part = WorkingSet(loss, norm, 1.0, point)
                values, _, taken = advance(descend(part, point.coef, self.threads), ROUND_STEPS, 0.0, True)
                point, used = Iterate.at(loss, part.expand(values)), used + taken
                self.credit = max(self.credit, used)
            least = norm.prox(point.gradient, 1.0)
            used_places = np.flatnonzero(point.coef != 0)
            signed = np.copysign(thresholds.take(used_places), point.coef.take(used_places))
            least.put(used_places, point.gradient.take(used_places) + signed)
            yield point.coef, float(np.linalg.norm(np.divide(least, spread, out=least, where=spread > 0)))
