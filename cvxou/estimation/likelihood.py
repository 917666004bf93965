"""The Gaussian likelihood of the steps under the exact transition, and its quadratic model at a point.

Over a step of length h the expected increment is -integral(h) coef z, which is not linear in coef. The
gradient here is exact. For the curvature, z is carried forward and the residual back to the middle of the
step, which leaves one Kronecker product and so a problem of the paper's form (1.9).
"""

from dataclasses import dataclass, replace

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.convex.loss import Loss
from cvxou.estimation.discretisation import typical_bin
from cvxou.estimation.model import Model, innovation_cov
from cvxou.estimation.noise import is_correlated
from cvxou.estimation.regression import Regression, pope_bias
from cvxou.estimation.short_paths import StationaryStart, adjustment
from cvxou.estimation.sparsity import inverse, product
from cvxou.estimation.state import State

RULES = {
    1: (np.array([0.5]), np.ones(1)),
    3: (0.5 + np.sqrt(0.15) * np.array([-1.0, 0.0, 1.0]), np.array([5, 8, 5]) / 18),
}
"""The nodes and weights of Gauss-Legendre quadrature over a step."""

DRIVER_WEIGHT = 1e-4
"""The share of its weight that the likelihood keeps along a hidden driver's loadings."""


class Point:
    """A model with its flow to each Gauss-Legendre node of each length of step.

    Args:
        rough: Whether one node will do if the steps are short. Otherwise there are three.
    """

    def __init__(self, model: Model, lengths: Array, rough: bool = True) -> None:
        short = rough and np.abs(model.generator).sum(axis=1).max() * lengths[-1] < 1
        nodes, self.weights = RULES[1 if short else 3]
        self.model, shape = model, (len(nodes) + 1, len(lengths), model.size, model.size)
        steps = model.steps(np.outer([*nodes, 1.0], lengths).ravel(), tol=1e-7 if rough else 1e-12)
        self.transitions, integrals = steps.transition.reshape(shape)[:-1], steps.integral.reshape(shape)
        self.moves, self.middle = -product(integrals[-1], model.coef), len(nodes) // 2
        self.carried = integrals[:-1]
        """At a node, the regressor X has become X - carried coef z."""
        self.carried[:, :, model.fast] = 0.0


@dataclass(frozen=True)
class Quadratic:
    """Minus the log-likelihood near `coef`, as a function of B = model.coef * units.

    One unit of B is about one standard error of an entry that is fitted alone.
    """

    coef: Array
    gradient: Array
    gram: Array
    precision: Array
    coupled: bool
    """Whether the precision's correlations are worth their cost. The gradient holds them either way."""
    units: Array

    def loss(self, ridge: float) -> Loss:
        """With a Levenberg-Marquardt ridge around `coef`, which moves no fixed point."""
        gram = self.gram.copy()
        gram[np.diag_indices_from(gram)] += ridge
        precision = self.precision if self.coupled else np.diag(self.precision.diagonal())
        return Loss(gram, self.gradient - product(precision, self.coef, gram), precision)


class Likelihood:
    """Half the sum over the steps of residual' precision residual, with the precisions held at `model`'s."""

    def __init__(self, data: Regression, state: State, bins: Mask | None = None) -> None:
        """`bins` keeps only some lengths of step."""
        model, lengths, scatter = state.model, data.lengths, state.scatter
        if not state.correlated:
            model = replace(model, diffusion=np.diag(model.diffusion.diagonal()))
        self.data, self.model = data, model
        bin_weights = (np.ones(len(lengths)) if bins is None else bins) / state.design_effect
        steps = model.steps(lengths, noise=True, tol=1e-10)
        typical = typical_bin(lengths, model.dt)
        self.covariances = covariances = innovation_cov(
            steps.transition, steps.noise, model.measurement_var, typical
        )
        precisions = inverse(covariances)
        if (loadings := model.drivers.loadings).size:
            pulls = precisions @ loadings
            precisions -= (1 - DRIVER_WEIGHT) * pulls @ np.linalg.solve(loadings.T @ pulls, pulls.mT)
        self.precisions = precisions * bin_weights[:, None, None]
        cross = data.cross
        shares = (data.counts / data.counts.sum())[:, None, None]
        self.start, self.weight = None, bin_weights[0]
        if data.panel:
            noise = np.sum(covariances * shares, axis=0)
            self.start = StationaryStart(data, noise) if StationaryStart.holds(model, data) else None
            cross = cross + adjustment(model, data, noise, self.start) * shares
        if scatter:  # slow subjects stray further and so count for more, which has the form of Pope's bias
            cross = cross.copy()
            cross[..., : model.size] -= scatter * steps.noise[typical] @ pope_bias(model, data, 0) * shares
        self.score = data.catch_up[:, None] * product(self.precisions, cross)
        root = data.seen_root * data.catch_up
        self.information = product(root.T, self.precisions, root)
        """What one step says of its own expected increment, when the filter hides part of it."""

    def pull(self, point: Point) -> Array:
        """In each bin, the sum of precision residual z'."""
        return self.score - product(self.information, point.moves - self.data.moves, self.data.gram)

    def rise(self, before: Point, after: Point) -> float:
        """How much the value grows between two points."""
        change = after.moves - before.moves
        middle = before.moves + change / 2 - self.data.moves
        rise = float(np.vdot(product(self.information, middle, self.data.gram) - self.score, change))
        if self.start:
            rise += self.weight * (self.start.value(after.moves[0]) - self.start.value(before.moves[0]))
        return rise

    def _gram(self, point: Point) -> Array:
        """The sum of z z', with what a stationary start adds to it."""
        return self.data.gram + self.start.gram(point.moves[0]) if self.start else self.data.gram

    def quadratic(self, point: Point) -> Quadratic:
        data, model, d = self.data, point.model, point.model.size
        lengths, coef = data.lengths[:, None, None], model.coef
        shares = np.where(model.fast[:, None], model.dt, lengths)
        gram, pull = self._gram(point), self.pull(point)
        if self.start:
            pull = pull + self.precisions @ self.start.cross(point.moves[0])
        pull = pull * shares
        back = point.transitions[::-1]
        gradient = product(np.tensordot(point.weights, back, 1).mT, pull).sum(axis=0)
        gram, precision = gram * lengths, self.information * shares * shares.mT / lengths
        if model.exact:
            pull = product(pull, coef.T)
            pull[:, model.fast] = 0.0
            for weight, transition, carried in zip(point.weights, back, point.carried, strict=True):
                gradient[:, :d] -= weight * product(transition.mT, pull, carried.mT).sum(axis=0)
            carry, half = product(point.carried[point.middle], coef), point.transitions[point.middle]
            gram[:, :d] -= product(carry, gram)
            gram[:, :, :d] -= product(gram, carry.mT)
            precision = product(half.mT, precision, half)

        # One Kronecker product stands for the sum over the bins.
        columns = np.sqrt(np.maximum(np.tensordot(data.lengths, data.gram.diagonal(0, 1, 2), 1), 1e-300))
        sizes = (gram.diagonal(0, 1, 2) / columns**2).sum(axis=1) + 1e-300
        common = np.tensordot(sizes / sizes.sum(), precision, 1)
        gram = np.tensordot((precision.diagonal(0, 1, 2) / common.diagonal()).mean(axis=1), gram, 1)
        rows = np.sqrt(self.model.diffusion.diagonal())
        units = columns / rows[:, None]
        return Quadratic(
            coef * units,
            gradient / units,
            (gram + gram.T) / (2 * np.outer(columns, columns)),
            (common + common.T) / 2 * np.outer(rows, rows),
            bool(model.drivers.loadings.size) or is_correlated(self.model.diffusion),
            units,
        )

    def curvature_ratio(self, point: Point, quadratic: Quadratic) -> Array:
        """Each entry's Fisher information over the Kronecker product's. Fast rotations take it far from 1."""
        data, model, d = self.data, point.model, point.model.size
        if not model.exact or len(point.weights) * len(data.lengths) == 1:
            return np.ones_like(quadratic.units)
        shares = np.where(model.fast[:, None], model.dt, data.lengths[:, None, None])
        back, carry = point.transitions[::-1], -product(point.carried, model.coef)
        rows = np.einsum("sbki,tbki->stbi", back, product(self.information * shares * shares.mT, back))
        carry[..., :d] += np.eye(d)
        columns = np.empty((len(back), len(back), *data.gram.shape[:2]))
        gram = self._gram(point)
        columns[...] = gram.diagonal(0, 1, 2)
        columns[..., :d] = np.einsum("sbjk,tbjk->stbj", carry, product(carry, gram))
        rows *= np.outer(point.weights, point.weights)[:, :, None, None]
        exact = rows.reshape(-1, d).T @ columns.reshape(-1, columns.shape[-1]) / quadratic.units**2
        return np.maximum(exact, 1e-300) / np.maximum(
            np.outer(quadratic.precision.diagonal(), quadratic.gram.diagonal()), 1e-300
        )
