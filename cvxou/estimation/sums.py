"""The sums through which the data enter, and the regression that they define."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvxou.checks import Array, Index
from cvxou.linalg import Factor, factor, times


@dataclass(frozen=True)
class Regression:
    """dx = (velocity - rate (x - centre)) h + residual, over steps of length h.

    With x and dx taken about `centre` and `velocity` h, gram sums x x' h, cross sums dx x', and square sums
    dx dx' / h. `rate` is the drift of an Euler step.
    """

    gram: Array
    cross: Array
    square: Array
    centre: Array
    velocity: Array
    steps: int
    time: float
    replaced: Array
    """The share of each series' increments that were jumps or missing."""

    @cached_property
    def gram_factor(self) -> Factor:
        return factor(self.gram)

    @cached_property
    def least_squares(self) -> Array:
        return -self.gram_factor.solve(self.cross)

    @cached_property
    def own_rates(self) -> Array:
        """The diagonal rate that fits best."""
        spread = self.gram.diagonal()
        return np.divide(-self.cross.diagonal(), spread, out=np.zeros_like(spread), where=spread > 0)

    @property
    def trend(self) -> Array:
        """The velocity, shrunk, and zero if within its error. Noise in it would send the mean far away."""
        squares, noise = self.velocity**2 * self.time, 2 * self.square.diagonal() / self.steps
        return self.velocity * np.divide(
            squares - noise, squares, out=np.zeros_like(noise), where=squares > noise
        )

    def least_residual_square(self) -> Array:
        """`residual_square` at the least-squares rate, where one product is enough."""
        return self.square + self.least_squares @ self.cross.T

    def residual_square(self, rate: Array) -> Array:
        half = rate @ (self.cross + rate @ self.gram / 2).T
        return self.square + half + half.T

    def squared_errors(self, rates: Array) -> Array:
        """The diagonal of `residual_square`, for one rate or a stack of them."""
        return self.square.diagonal() + np.vecdot(rates, 2 * self.cross + times(rates, self.gram))

    def with_moments(self, gram: Array, cross: Array, square: Array) -> "Regression":
        return replace(self, gram=(gram + gram.T) / 2, cross=cross, square=(square + square.T) / 2)


@dataclass(frozen=True)
class Sums:
    """Sums over steps. They add, so chunks, paths, blocks and cluster workers are all one mechanism."""

    moments: Array
    """The sum of z z', for z = [x sqrt(h), sqrt(h), dx / sqrt(h)]."""
    steps: int
    replaced: Index

    @property
    def moves(self) -> Array:
        """The sum of dx dx' / h. Its diagonal is a random walk's squared errors."""
        size = len(self.replaced)
        return self.moments[size + 1 :, size + 1 :]

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.moments + other.moments, self.steps + other.steps, self.replaced + other.replaced)

    def rescale(self, scale: Array) -> "Sums":
        """Become the sums of the series divided by `scale`; in place, because they can be large."""
        factors = 1 / np.concatenate([scale, [1.0], scale])
        np.multiply(self.moments, np.outer(factors, factors), out=self.moments)
        return self

    def regression(self, mean: bool) -> Regression:
        """About the averages of x and dx / h if there is a mean, and about zero if not."""
        size = len(self.replaced)
        averages = self.moments[size] / self.moments[size, size] * mean
        return self.about(averages[:size], averages[size + 1 :])

    def about(self, centre: Array, velocity: Array) -> Regression:
        size, moments = len(centre), self.moments
        x, dx, time = slice(size), slice(size + 1, None), float(moments[size, size])
        shift = np.concatenate([centre, [0.0], velocity])
        pair = np.stack([shift, moments[size] - time * shift / 2])
        gram, cross, square = (
            moments[a, b] - pair[:, a].T @ pair[::-1, b] for a, b in ((x, x), (dx, x), (dx, dx))
        )
        constant = gram.diagonal() <= 1e-11 * moments.diagonal()[x]  # all that is left of it is rounding
        gram[constant] = gram[:, constant] = cross[:, constant] = 0.0
        return Regression(gram, cross, square, centre, velocity, self.steps, time, self.replaced / self.steps)


def total(sums: list[Sums]) -> Sums:
    return sum(sums[1:], sums[0])
