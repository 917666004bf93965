"""Lévy processes: the laws of the jumps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array

MAX_JUMPS = 10**8
"""The most jumps behind one block of steps, or behind a stationary start."""
BLOCK = 2**16
"""The number of values drawn at a time, so that the work stays in cache."""


class LevyProcess(Protocol):
    """What `simulate` asks of its `jumps`: one method, `increments`. Inherit from this to gain `+`.

    Increments must be independent, and two of durations s and t must add up in law to one of duration s + t.
    `simulate` relies on this to split a step, and to pool the steps before a stationary start.

    Example:
        >>> from cvxou.simulation import LevyProcess, simulate
        >>> class Gamma(LevyProcess):
        ...     def increments(self, rng, duration, rows, d):
        ...         return rng.gamma(duration, size=(rows, d))
        >>> simulate([[1.0]], 100, 0.1, jumps=Gamma(), seed=0).path.shape
        (101, 1)
    """

    def increments(self, rng: Generator, duration: float, rows: int, d: int) -> Array:
        """(rows, d): the moves of d series in `rows` separate intervals of this duration, drawn by `rng`."""
        raise NotImplementedError("a LevyProcess must define increments(rng, duration, rows, d)")

    def __add__(self, other: LevyProcess) -> LevySum:
        return LevySum(self, other)

    def __radd__(self, other: LevyProcess) -> LevySum:
        return LevySum(other, self)


@dataclass(frozen=True)
class LevySum(LevyProcess):
    """The sum of two independent processes, which is what `first + second` returns.

    Args:
        first, second: Any objects with the `increments` method of a `LevyProcess`.

    Example:
        >>> from cvxou.simulation import CompoundPoisson, VarianceGamma
        >>> crashes_and_tremors = CompoundPoisson(0.1, scale=5, common=True) + VarianceGamma(0.5)
    """

    first: LevyProcess
    second: LevyProcess

    def __post_init__(self) -> None:
        for part in (self.first, self.second):
            check_process("each term of a sum", part)

    def increments(self, rng: Generator, duration: float, rows: int, d: int) -> Array:
        return draw(self.first, rng, duration, rows, d) + draw(self.second, rng, duration, rows, d)


@dataclass(frozen=True)
class CompoundPoisson(LevyProcess):
    """Jumps that can be counted. It has the moments that its sizes have: all of them, by default.

    Args:
        rate: The expected number of jumps in each series in a unit of time.
        scale: What each size is multiplied by: one number, or one for each series.
        law: `law(rng, shape)` draws the sizes; standard Laplace by default. The shape is (jumps, d) if
            `common`, so that sizes may be correlated, and (jumps,) otherwise.
        common: Whether all series jump at the same times.

    Example:
        >>> from cvxou.simulation import CompoundPoisson
        >>> upward = CompoundPoisson(2, scale=[1, 10], law=lambda rng, shape: rng.exponential(size=shape))
    """

    rate: float
    scale: ArrayLike = 1.0
    law: Callable[[Generator, tuple[int, ...]], ArrayLike] | None = None
    common: bool = False

    def __post_init__(self) -> None:
        checks.number("rate", self.rate, zero=True)
        _freeze_scale(self)
        if self.law is not None and not callable(self.law):
            raise ValueError("law must be a function of (rng, shape) that returns jump sizes")

    def increments(self, rng: Generator, duration: float, rows: int, d: int) -> Array:
        expected = self.rate * duration * rows * d
        if expected > MAX_JUMPS:
            raise ValueError(f"rate asks for {expected:.1e} jumps at once; lower it, or pass start")
        total = np.zeros((rows, d))
        slots = total if self.common else total.reshape(-1)
        count = rng.poisson(self.rate * duration * len(slots))
        for done in range(0, count, BLOCK):
            shape = (min(BLOCK, count - done), *slots.shape[1:])
            sizes = self.law(rng, shape) if self.law else rng.laplace(size=shape)
            places = rng.integers(len(slots), size=shape[0])
            np.add.at(slots, places, checks.array("law(rng, shape)", sizes, shape))
        return _scaled(total, self.scale)


@dataclass(frozen=True)
class VarianceGamma(LevyProcess):
    """Infinitely many small jumps: a Brownian motion that runs on a gamma clock. It has every moment.

    Over a time t, the characteristic function is (1 + nu (scale u)^2 / 2)^(-t / nu).

    Args:
        scale: The standard deviation over a unit of time: one number, or one for each series.
        nu: The clock's variance over a unit of time. The excess kurtosis is 3 nu / t.
        common: Whether all series share one clock, and so have their large moves together.

    Example:
        >>> from cvxou.simulation import VarianceGamma
        >>> jumps = VarianceGamma(scale=2, nu=0.5)
    """

    scale: ArrayLike = 1.0
    nu: float = 1.0
    common: bool = False

    def __post_init__(self) -> None:
        _freeze_scale(self)
        checks.number("nu", self.nu)

    def increments(self, rng: Generator, duration: float, rows: int, d: int) -> Array:
        total, shape = np.zeros((rows, d)), duration / self.nu
        slots = total if self.common else total.reshape(-1, 1)
        # Gamma(shape) is Gamma(1 + shape) U^(1 / shape). Over a short time, most such powers round to 0.
        uniform = rng.random(len(slots))
        live = np.flatnonzero(uniform > checks.EPS**shape)
        clock = self.nu * rng.standard_gamma(1 + shape, len(live)) * np.exp(np.log(uniform[live]) / shape)
        slots[live] = np.sqrt(clock)[:, None] * rng.standard_normal((len(live), slots.shape[1]))
        return _scaled(total, self.scale)


@dataclass(frozen=True)
class NormalInverseGaussian(LevyProcess):
    """A Brownian motion, with drift `skew`, that runs on an inverse Gaussian clock. It has every moment.

    Over a time t, with v = scale u, the characteristic function is
    exp(t (1 - sqrt(1 + nu v^2 - 2i nu skew v)) / nu). In the usual parameters, delta = scale / sqrt(nu),
    beta = skew / scale and alpha = sqrt(1 / nu + skew^2) / scale.

    Args:
        scale: With no skew, the standard deviation over a unit of time: one number, or one for each series.
        nu: The clock's variance over a unit of time. With no skew, the excess kurtosis is 3 nu / t.
        common: Whether all series share one clock, and so have their large moves together.
        skew: Above 0, large moves tend upwards. The mean over a unit of time is scale * skew.

    Example:
        >>> from cvxou.simulation import NormalInverseGaussian
        >>> crashes = NormalInverseGaussian(scale=1, nu=2, skew=-0.5)
    """

    scale: ArrayLike = 1.0
    nu: float = 1.0
    common: bool = False
    skew: float = 0.0

    def __post_init__(self) -> None:
        _freeze_scale(self)
        checks.number("nu", self.nu)
        checks.array("skew", self.skew, ())

    def increments(self, rng: Generator, duration: float, rows: int, d: int) -> Array:
        # Rounding can take NumPy's least draws below zero.
        clock = duration * rng.wald(1, duration / self.nu, (rows, 1 if self.common else d)).clip(min=0)
        return _scaled(self.skew * clock + np.sqrt(clock) * rng.standard_normal((rows, d)), self.scale)


@dataclass(frozen=True)
class Stable(LevyProcess):
    """The symmetric alpha-stable process, with characteristic function exp(-t |scale u|^alpha) over a time t.

    Below alpha = 2 its variance is infinite, so it is outside the paper's assumptions, and from alpha = 1
    down it has no mean. A stationary law still exists, and a path starts from it. That law is alpha-stable
    too, so the first row can be very far from the centre.

    Args:
        alpha: Above 0 and at most 2. The chance of a move beyond x falls as x^-alpha. 1 is the Cauchy
            process, and 2 is a Brownian motion of variance 2 scale^2.
        scale: One number, or one for each series.
        common: Whether all series have their large moves together. |scale u| is then a vector's length.

    Example:
        >>> from cvxou.simulation import Stable
        >>> jumps = Stable(1.5, scale=0.3)
    """

    alpha: float
    scale: ArrayLike = 1.0
    common: bool = False

    def __post_init__(self) -> None:
        if checks.number("alpha", self.alpha) > 2:
            raise ValueError(f"alpha must be at most 2, not {self.alpha}")
        _freeze_scale(self)

    def increments(self, rng: Generator, duration: float, rows: int, d: int) -> Array:
        from scipy.stats import levy_stable

        if self.common and self.alpha < 2:
            # A Brownian motion on one clock, whose Laplace transform is exp(-s^(alpha / 2)).
            spread = math.cos(math.pi * self.alpha / 4) ** (2 / self.alpha)
            clock = levy_stable(self.alpha / 2, 1, scale=spread)
            clock.parameterization = "S1"  # SciPy's default is a setting that any program can change.
            sizes = np.sqrt(2 * clock.rvs((rows, 1), rng).clip(min=0)) * rng.standard_normal((rows, d))
        else:
            sizes = levy_stable.rvs(self.alpha, 0, size=(rows, d), random_state=rng)
        return _scaled(np.power(duration, 1 / self.alpha) * sizes, self.scale)


def check_process(name: str, process: object) -> None:
    """Refuse anything that does not follow the `LevyProcess` protocol."""
    if isinstance(process, type) or not callable(getattr(process, "increments", None)):
        raise ValueError(
            f"{name} must be a Lévy process, such as Stable(1.5), CompoundPoisson(2) + VarianceGamma() or an "
            f"object with a method increments(rng, duration, rows, d), not {process!r}"
        )


def draw(process: LevyProcess, rng: Generator, duration: float, rows: int, d: int) -> Array:
    """The increments of a process, checked, because it may be the user's own."""
    name = f"the result of {type(process).__name__}.increments"
    sizes = checks.array(name, process.increments(rng, duration, rows, d), (rows, d), finite=False)
    if not np.isfinite(sizes).all():
        raise ValueError(f"jumps must be finite, but {process!r} drew one that overflows or is NaN")
    return sizes


def _freeze_scale(process: CompoundPoisson | VarianceGamma | NormalInverseGaussian | Stable) -> None:
    """Check the scale, and keep several as a tuple, so that processes can be compared and hashed."""
    if np.ndim(process.scale) == 0:
        checks.number("scale", process.scale, zero=True)
    else:
        scales = checks.array("scale", process.scale, (None,))
        object.__setattr__(process, "scale", tuple(checks.number("scale", s, zero=True) for s in scales))


def _scaled(sizes: Array, scale: ArrayLike) -> Array:
    if np.ndim(scale) and np.size(scale) != sizes.shape[1]:
        raise ValueError(f"scale has {np.size(scale)} values, but there are {sizes.shape[1]} series")
    return sizes * np.asarray(scale, dtype=float)
