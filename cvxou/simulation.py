"""Paths of dX = -drift (X - mean) dt + sigma dW + jumps, and random drifts to drive them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import expm

from cvxou import checks
from cvxou.checks import Array
from cvxou.runtime import kernel

Seed = int | np.random.Generator | None

MAX_VALUES = 10**9
"""The most values in one path: 8 GB."""
MAX_JUMPS = 10**8
"""The most jumps behind one block of steps, or behind a stationary start."""

_BLOCK = 2**16  # values drawn at a time, so that the work stays in cache


class Simulation(NamedTuple):
    path: Array
    """(steps + 1, d)."""
    continuous: Array
    """(steps, d): the path's increments without their jumps."""


@dataclass(frozen=True)
class CompoundPoisson:
    """`rate` jumps per unit of time in each series, at the same times in all of them if `common`.

    A jump is `scale` times a draw from `law(rng, shape)`, which is standard Laplace by default. The shape is
    (jumps, d) at common times, so that sizes may be correlated, and (jumps,) otherwise.
    """

    rate: float
    scale: float = 1.0
    law: Callable[[np.random.Generator, tuple[int, ...]], ArrayLike] | None = None
    common: bool = False

    def __post_init__(self) -> None:
        checks.number("rate", self.rate, zero=True)
        checks.number("scale", self.scale, zero=True)
        if self.law is not None and not callable(self.law):
            raise ValueError("law must be a function of (rng, shape) that returns jump sizes")

    def increments(self, rng: np.random.Generator, duration: float, rows: int, d: int) -> Array:
        """(rows, d): the sums of the jumps in `rows` intervals of this duration."""
        expected = self.rate * duration * rows * d
        if expected > MAX_JUMPS:
            raise ValueError(f"rate asks for {expected:.1e} jumps at once; lower it, or pass start")
        total = np.zeros((rows, d))
        slots = total if self.common else total.reshape(-1)
        count = rng.poisson(self.rate * duration * len(slots))
        for done in range(0, count, _BLOCK):
            shape = (min(_BLOCK, count - done), *slots.shape[1:])
            sizes = self.law(rng, shape) if self.law else rng.laplace(size=shape)
            places = rng.integers(len(slots), size=shape[0])
            np.add.at(slots, places, self.scale * checks.array("law(rng, shape)", sizes, shape))
        return total


@dataclass(frozen=True)
class VarianceGamma:
    """Infinitely many small jumps: `scale` times a Brownian motion that runs on a gamma clock.

    Over one unit of time the clock has mean 1 and variance `nu`, so the jumps add variance scale^2, with
    excess kurtosis 3 nu. All series share one clock if `common`.
    """

    scale: float = 1.0
    nu: float = 1.0
    common: bool = False

    def __post_init__(self) -> None:
        checks.number("scale", self.scale, zero=True)
        checks.number("nu", self.nu)

    def increments(self, rng: np.random.Generator, duration: float, rows: int, d: int) -> Array:
        """(rows, d): the sums of the jumps in `rows` intervals of this duration."""
        total, shape = np.zeros((rows, d)), duration / self.nu
        slots = total if self.common else total.reshape(-1, 1)
        # Gamma(shape) is Gamma(1 + shape) U^(1 / shape). Over a short time, most such powers round to 0.
        uniform = rng.random(len(slots))
        live = np.flatnonzero(uniform > checks.EPS**shape)
        clock = self.nu * rng.standard_gamma(1 + shape, len(live)) * np.exp(np.log(uniform[live]) / shape)
        slots[live] = self.scale * np.sqrt(clock)[:, None] * rng.standard_normal((len(live), slots.shape[1]))
        return total


def random_drift(
    d: int, density: float = 0.2, *, edges_per_row: int | None = None, margin: float = 0.5, seed: Seed = None
) -> Array:
    """A sparse stable drift, whose eigenvalues' least real part is `margin`.

    A share `density` of the off-diagonal entries, or else `edges_per_row` in each row, is uniform on [-1, 1].
    The diagonal is constant.
    """
    checks.series_limit("d", (checks.count("d", d),))
    rng = generator(seed)
    if edges_per_row is None:
        if checks.number("density", density, zero=True) > 1:
            raise ValueError(f"density must be at most 1, not {density}")
        chosen = rng.permutation(d * (d - 1)) < round(density * d * (d - 1))
    elif checks.count("edges_per_row", edges_per_row, 0) < d:
        chosen = rng.permuted(np.tile(np.arange(d - 1) < edges_per_row, (d, 1)), axis=1).ravel()
    else:
        raise ValueError(f"edges_per_row must be less than d = {d}, not {edges_per_row}")
    drift = np.zeros((d, d))
    drift[~np.eye(d, dtype=bool)] = np.where(chosen, rng.uniform(-1, 1, chosen.size), 0)
    return drift + (checks.number("margin", margin) - np.linalg.eigvals(drift).real.min()) * np.eye(d)


def simulate(
    drift: ArrayLike,
    steps: int,
    dt: float,
    *,
    sigma: ArrayLike | None = None,
    jumps: CompoundPoisson | VarianceGamma | None = None,
    mean: ArrayLike | None = None,
    start: ArrayLike | None = None,
    method: str = "exact",
    seed: Seed = None,
) -> Simulation:
    """Simulate `steps` steps of length `dt`, from `start` or else from the stationary law.

    `sigma` is a matrix, its diagonal, or one number; 1 by default. Jumps are not centred, so one-sided ones
    move the long-run average away from `mean`. An "exact" step has the transition exp(-drift dt), and lets
    the noise and the jumps decay from where in the step they arrive. An "euler" step has I - drift dt.
    """
    checks.series_limit("drift", np.shape(drift) or (1,))
    drift = checks.square("drift", drift)
    d = len(drift)
    path = empty_path(checks.count("steps", steps) + 1, d)
    dt, sigma = checks.number("dt", dt), checks.sigma_matrix(sigma, d)
    mean = np.zeros(d) if mean is None else checks.array("mean", mean, (d,))
    if not isinstance(jumps, CompoundPoisson | VarianceGamma | None):
        raise ValueError(f"jumps must be a CompoundPoisson, a VarianceGamma or None, not {jumps!r}")
    if start is None and (least := np.linalg.eigvals(drift).real.min()) <= 0:
        raise ValueError(f"drift is not stable (an eigenvalue has real part {least:.3g}), so pass start")
    exact = checks.choice("method", method, ("exact", "euler")) == "exact"
    rng, continuous = generator(seed), np.empty((steps, d))

    with np.errstate(over="ignore", invalid="ignore"):
        step = (_exact_step if exact else _euler_step)(drift, dt, sigma, jumps)
        first = mean + _stationary(step, rng) if start is None else checks.array("start", start, (d,))
        path[0] = first - mean
        for top in range(0, steps, rows := max(_BLOCK // d, 256)):
            block = path[top : top + rows + 1]
            block[1:], jumped = step.noise(rng, len(block) - 1)
            propagate(step.transition, block)
            continuous[top : top + rows] = block[1:] - block[:-1] - jumped
            if not np.isfinite(block[-1]).all():
                raise ValueError("the path overflows, because drift is not stable at steps of dt")
    path += mean
    path[0] = first
    return Simulation(path, continuous)


def generator(seed: Seed) -> np.random.Generator:
    """The user's `seed` argument as a generator."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(f"seed must be a whole number >= 0, a Generator or None, not {seed!r}") from None


def empty_path(rows: int, d: int) -> Array:
    """Room for a path, unless it is too long."""
    if rows * d > MAX_VALUES:
        raise ValueError(f"steps asks for {rows * d:,} values, past the limit of {MAX_VALUES:,}")
    return np.empty((rows, d))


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
class _Step:
    """x -> transition x + noise."""

    transition: Array
    root: Array
    """A square root of the Gaussian noise's covariance."""
    jumps: CompoundPoisson | VarianceGamma | None
    arrivals: list[tuple[float, Array]]
    """The step in parts: each one's duration, and what is left of its jumps at the end of the step."""

    def noise(self, rng: np.random.Generator, rows: int, pooled: float = 1) -> tuple[Array, Array]:
        """The noise of `rows` steps, each the sum of `pooled` draws, and the undecayed jumps in it."""
        noise = rng.standard_normal((rows, len(self.root))) @ (math.sqrt(pooled) * self.root.T)
        jumped = np.zeros_like(noise)
        if self.jumps:
            for duration, decay in self.arrivals:
                sizes = self.jumps.increments(rng, pooled * duration, *noise.shape)
                jumped += sizes
                noise += sizes @ decay.T
        return noise, jumped


def _euler_step(
    drift: Array, dt: float, sigma: Array, jumps: CompoundPoisson | VarianceGamma | None
) -> _Step:
    identity = np.eye(len(drift))
    return _Step(identity - drift * dt, math.sqrt(dt) * sigma, jumps, [(dt, identity)])


def _exact_step(
    drift: Array, dt: float, sigma: Array, jumps: CompoundPoisson | VarianceGamma | None
) -> _Step:
    covariance = _accumulated(drift, dt, sigma @ sigma.T)
    if not np.isfinite(covariance).all():
        raise ValueError("one step overflows: drift is not stable over dt, or sigma is too large")
    arrivals = _arrivals(drift, dt) if jumps else []
    return _Step(np.ascontiguousarray(expm(-drift * dt)), covariance_root(covariance), jumps, arrivals)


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


def _stationary(step: _Step, rng: np.random.Generator) -> Array:
    """Run in from so long ago that the start is forgotten.

    The last 1024 steps are taken singly, the 2048 before them in pairs, and so on. A slow drift then costs
    little more than a fast one, and the variance is out by about a thousandth at most.
    """
    powers = [step.transition]
    while not np.abs(powers[-1]).max() < 1e-8:
        if len(powers) > 60:
            raise ValueError("drift is not stable at steps of dt; change dt or the method, or pass start")
        powers.append(powers[-1] @ powers[-1])
    block = np.zeros((1025, len(step.transition)))
    for level in reversed(range(max(len(powers) - 10, 1))):
        block[0], block[1:] = block[-1], step.noise(rng, 1024, 2.0**level)[0]
        propagate(powers[level], block)
    return block[-1]
