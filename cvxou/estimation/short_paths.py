"""What the likelihood needs when each path has a level of its own, so that even short paths give no bias."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from cvxou.checks import Array
from cvxou.estimation.model import Model
from cvxou.estimation.regression import Regression

SHORT = 16
"""In paths of more steps than this, the first row adds next to nothing to what the others say."""


def adjustment(model: Model, data: Regression, noise: Array, start: "StationaryStart | None") -> Array:
    """What to add to the sum of innovation z', given the innovation's covariance.

    A path's mean holds the echo of every innovation in it (Nickell, 1981). Adding back the expectation of
    that gives the adjusted profile likelihood of Dhaene and Jochmans (2016), which holds for any start.
    One path's share is left out, so that a single path is fitted as with a shared mean.
    """
    assert data.panel
    (d, p), (paths, steps, _) = model.coef.shape, data.panel.lengths
    step = float(data.counts @ data.lengths / data.counts.sum())
    space = replace(model, dt=model.dt if model.fast.any() or model.lags > 1 else step).state_space()
    own, echo, transition = model.lags * d, np.zeros((d, p)), _within(space.transition, 1.0)
    counts, lengths = paths[paths > 0], np.rint(steps[paths > 0] / paths[paths > 0]).astype(int)
    echoes = np.array([_echo(transition, space.gain, length)[:own].T / length for length in lengths])
    if start:  # its score has the echo already, but for the use of one V for paths of all lengths
        uneven = np.tensordot(counts * (1 / lengths - np.average(1 / lengths, weights=counts)), echoes, 1)
        return -noise @ np.linalg.solve(start.covariances(space.transition)[1], noise @ uneven)
    echo[:, :own] = np.tensordot(counts, echoes, 1)
    # A random walk's noise is the most that the paths can have, which keeps the adjustment bounded.
    roots = np.sqrt(np.minimum(data.increment_var / noise.diagonal(), 1.0))
    return data.seen @ (noise * roots * roots[:, None]) @ echo * (1 - 1 / paths.sum())


def _echo(transition: Array, gain: Array, length: int) -> Array:
    """The sum of (length - u) transition^(u - 1) gain over u < length, by doubling."""
    power, once, twice, count = transition, gain, 0 * gain, 1
    for bit in bin(length)[3:]:
        power, once, twice = power @ power, once + power @ once, twice + count * once + power @ twice
        count *= 2
        if bit == "1":
            power, once, twice, count = power @ transition, once + power @ gain, twice + once, count + 1
    return twice


class StationaryStart:
    """The rest of the exact likelihood of each path's differences (Hsiao, Pesaran and Tahmiscioglu, 2002).

    With M = I - T for the transition T, the contrast w = mean increment + M (mean row - first row) is free of
    the level. From a stationary start with covariance Gamma, w has covariance V = noise / steps + M Gamma M'.
    """

    def __init__(self, data: Regression, noise: Array) -> None:
        assert data.panel
        self.noise, self.contrasts = noise, data.panel.contrasts
        self.count, _, reciprocals = data.panel.lengths.sum(axis=1)
        self.share = reciprocals / self.count

    @staticmethod
    def holds(model: Model, data: Regression) -> bool:
        """Whether the paths are short, evenly and fully seen, and start no further out than they end."""
        assert data.panel
        (total, square), (paths, steps, _) = data.panel.asymmetry, data.panel.lengths.sum(axis=1)
        plain = model.coef.shape[1] == model.size and not (
            model.measurement_var.any() or model.drivers.effect.size
        )
        even = len(data.lengths) == 1 and data.seen.diagonal().min() > 0.98
        return bool(model.exact and plain and even and steps <= SHORT * paths and total**2 < 9 * square)

    def covariances(self, transition: Array) -> tuple[Array, Array]:
        """Gamma and V."""
        transition = _within(transition, 0.99)
        pull, spread = np.eye(len(transition)) - transition, solve_discrete_lyapunov(transition, self.noise)
        return spread, self.noise * self.share + pull @ spread @ pull.T

    def value(self, moves: Array) -> float:
        """Minus the log-likelihood, for T = I + moves."""
        if not np.isfinite(moves).all():
            return np.inf
        identity = np.eye(len(moves))
        contrast, variance = np.hstack([identity, -moves]), self.covariances(identity + moves)[1]
        squares = np.trace(np.linalg.solve(variance, contrast @ self.contrasts @ contrast.T))
        return float(self.count * np.linalg.slogdet(variance)[1] + squares) / 2

    def cross(self, moves: Array) -> Array:
        """Its score, as an addition to the sum of innovation z'."""
        identity = np.eye(len(moves))
        transition, contrast = _within(identity + moves, 0.99), np.hstack([identity, -moves])
        (spread, variance), pull = self.covariances(transition), identity - transition
        inverse, products = np.linalg.inv(variance), contrast @ self.contrasts
        misfit = self.count * inverse - inverse @ products @ contrast.T @ inverse
        adjoint = solve_discrete_lyapunov(transition.T, pull.T @ misfit @ pull)
        return self.noise @ (
            inverse @ products[:, len(moves) :] + (misfit @ pull - adjoint @ transition) @ spread
        )

    def gram(self, moves: Array) -> Array:
        """Its curvature, as an addition to the sum of z z'.

        w is one more observation of the drift's antisymmetric part. For the symmetric part, the change in V
        takes back about what it gives. An entry is half of each.
        """
        d, variance = len(moves), self.covariances(np.eye(len(moves)) + moves)[1]
        roots = np.sqrt(self.noise.diagonal() / variance.diagonal() / 2)
        return self.contrasts[d:, d:] * roots * roots[:, None]


def inflation(data: Regression, keeps: Array, noise: Array, start: StationaryStart | None) -> Array:
    """How many times the plain variance each entry has, from the score's slope for a series on its own.

    The drift's symmetric part, which holds the rates, is less well known than its antisymmetric part.
    """
    assert data.panel
    paths, steps, _ = data.panel.lengths.sum(axis=1)
    length, keeps, d = max(round(steps / paths), 2), np.clip(keeps, 1e-3, 0.999), len(keeps)
    lags = np.arange(1, min(length, 10_000))
    terms = (1 - lags / length) * keeps[:, None] ** (lags - 1)
    echo = terms.sum(axis=1)
    slope = terms @ (lags - 1) / keeps
    plain = data.gram.sum(axis=0).diagonal()[:d] / (paths * noise)
    slope, echo = slope * (1 - 1 / paths), echo * (1 - 1 / paths)
    if start:
        variance = start.share + (1 - keeps) / (1 + keeps)
        change = 2 / (1 + keeps) ** 2 / variance
        drifted = start.contrasts.diagonal()[d:] / (paths * noise * variance)
        symmetric = np.clip(
            plain + drifted + change * (change / 2 - 2 * echo - echo / (length - 1)), 0.1 * plain, plain
        )
        rates = (plain + drifted / 2) / symmetric
        edges = (2 * plain + drifted) / (plain + drifted + symmetric)
    else:
        rates = 1 / np.clip(1 - (slope + 2 * echo**2 / (length - 1)) / plain, 0.25, 1.0) ** 2
        edges = 1 / np.clip(1 - (slope / plain) ** 2, 0.25, 1.0)
    result = np.sqrt(np.outer(edges, edges))
    np.fill_diagonal(result, rates)
    return result


def _within(transition: Array, radius: float) -> Array:
    """The transition, shrunk if need be to this spectral radius."""
    if np.abs(transition).sum(axis=1).max() < radius:
        return transition
    return transition * (radius / max(np.abs(np.linalg.eigvals(transition)).max(), radius))
