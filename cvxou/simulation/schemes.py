"""One step of the process, exact or by Euler's scheme, and the stationary law of many such steps."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm

from cvxou.checks import Array
from cvxou.runtime import kernel
from cvxou.simulation.levy import LevyProcess, draw

MAX_VALUES = 10**9
"""The most values in one path: 8 GB."""


@kernel
def propagate(transition: Array, path: Array) -> None:
    """Turn a start, followed by each step's noise, into a path: row += transition @ (row before)."""
    for row in range(1, path.shape[0]):
        for i in range(path.shape[1]):
            total = 0.0
            for j in range(path.shape[1]):
                total += transition[i, j] * path[row - 1, j]
            path[row, i] += total


@dataclass(frozen=True)
class Scheme:
    """x -> transition x + noise."""

    transition: Array
    root: Array
    """A square root of the Gaussian noise's covariance."""
    jumps: LevyProcess | None
    arrivals: list[tuple[float, Array]]
    """The step in parts: each one's duration, and what is left of its jumps at the end of the step."""

    def noise(self, rng: np.random.Generator, rows: int, pooled: float = 1) -> tuple[Array, Array]:
        """The noise of `rows` steps, each the sum of `pooled` draws, and the undecayed jumps in it."""
        noise = rng.standard_normal((rows, len(self.root))) @ (math.sqrt(pooled) * self.root.T)
        jumped = np.zeros_like(noise)
        if self.jumps is not None:
            for duration, decay in self.arrivals:
                sizes = draw(self.jumps, rng, pooled * duration, *noise.shape)
                jumped += sizes
                noise += sizes @ decay.T
        return noise, jumped


def euler_scheme(drift: Array, dt: float, sigma: Array, jumps: LevyProcess | None) -> Scheme:
    """The Euler-Maruyama step of section 5."""
    identity = np.eye(len(drift))
    return Scheme(identity - drift * dt, math.sqrt(dt) * sigma, jumps, [(dt, identity)])


def exact_scheme(drift: Array, dt: float, sigma: Array, jumps: LevyProcess | None) -> Scheme:
    """The step of the continuous process, in which noise and jumps decay from where they arrive."""
    covariance = _accumulated(drift, dt, sigma @ sigma.T)
    if not np.isfinite(covariance).all():
        raise ValueError("one step overflows: drift is not stable over dt, or sigma is too large")
    arrivals = [] if jumps is None else _arrivals(drift, dt)
    return Scheme(np.ascontiguousarray(expm(-drift * dt)), covariance_root(covariance), jumps, arrivals)


def covariance_root(covariance: Array) -> Array:
    """R with R R' = covariance, which may be singular and may mix very different units."""
    scale = np.sqrt(np.maximum(np.diag(covariance), 0))
    divisor = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(divisor, divisor))
    return scale[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


def _accumulated(drift: Array, dt: float, covariance: Array) -> Array:
    """The integral of exp(-drift u) covariance exp(-drift' u) over one step.

    Van Loan's block exponential holds exp(+drift u), so take it over a short time, and double that up to dt.
    """
    d, size = len(drift), np.abs(covariance).max() or 1.0
    doublings = max(math.frexp(np.linalg.norm(drift, 1) * dt)[1], 0)
    block = np.block([[drift, covariance / (size * dt)], [np.zeros((d, d)), -drift.T]])
    block = expm(block * math.ldexp(dt, -doublings))
    decay = block[d:, d:].T
    total = decay @ block[:d, d:]
    for _ in range(doublings):
        total, decay = total + decay @ total @ decay.T, decay @ decay
    return total * size * dt


def _arrivals(drift: Array, dt: float) -> list[tuple[float, Array]]:
    """Where in a step jumps arrive: at Gauss-Legendre nodes, enough to get their covariance right to 1e-6.

    The log characteristic function of the decayed jumps is an integral over their time of arrival. This is
    its quadrature, so it serves any law, whether or not the jumps can be counted.
    """
    wanted = _accumulated(drift, dt, np.eye(len(drift)))
    allowed = 1e-6 * np.sqrt(np.outer(np.diag(wanted), np.diag(wanted)))
    for count in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256):
        if count * drift.size > MAX_VALUES // 8:
            break
        nodes, weights = np.polynomial.legendre.leggauss(count)
        ages, durations = (nodes + 1) * dt / 2, (weights * dt / 2).tolist()
        parts = [(duration, expm(-drift * age)) for age, duration in zip(ages, durations, strict=True)]
        if (np.abs(sum(duration * decay @ decay.T for duration, decay in parts) - wanted) <= allowed).all():
            return parts
    raise ValueError("dt is too long to follow the decay of jumps under this drift; take shorter steps")


def stationary_draw(scheme: Scheme, rng: np.random.Generator) -> Array:
    """Run in from so long ago that the start is forgotten.

    The last 1024 steps are taken singly, the 2048 before them in pairs, and so on. A slow drift then costs
    little more than a fast one, and the variance is out by about a thousandth at most.
    """
    powers = [scheme.transition]
    while not np.abs(powers[-1]).max() < 1e-8:
        if len(powers) > 60:
            raise ValueError("drift is not stable at steps of dt; change dt or the method, or pass start")
        powers.append(powers[-1] @ powers[-1])
    block = np.zeros((1025, len(scheme.transition)))
    for level in reversed(range(max(len(powers) - 10, 1))):
        block[0], block[1:] = block[-1], scheme.noise(rng, 1024, 2.0**level)[0]
        propagate(powers[level], block)
    return block[-1]
