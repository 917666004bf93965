"""The one model that every fit is a case of.

    row(t) = X(t) + centre + baseline(t) + measurement noise
    dX     = (velocity - coef z + hidden drivers) dt + Sigma dW + jumps

The regressors are z = [X, the last lags - 1 increments of X, inputs - input_centre, the inputs' increment
over the step]. All but X are held constant over a step.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import exprel

from cvxou.checks import Array, Mask
from cvxou.estimation.discretisation import Flow, flow
from cvxou.runtime import cached_property


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Baseline:
    """Seasons, a trend and level shifts. The last two are zero at the end of the data."""

    coef: Array
    """(d, k): each series' coefficient on each column of `basis`."""
    frequencies: Array = field(default_factory=_nothing)
    """In cycles per unit of time. Each has a cosine and a sine."""
    trend: Array = field(default_factory=_nothing)
    """The first and last times of the data if there is a trend, and otherwise empty."""
    shifts: Array = field(default_factory=_nothing)
    """The times from which a new level holds."""

    def basis(self, times: Array) -> Array:
        """(len(times), k): the cosines, the sines, the trend and the shifts."""
        angles = 2 * np.pi * np.outer(times, self.frequencies)
        line = (times[:, None] - self.trend[1:]) / np.diff(self.trend)
        return np.hstack([np.cos(angles), np.sin(angles), line, (times[:, None] >= self.shifts) - 1.0])

    def __call__(self, times: Array) -> Array:
        """(len(times), d)."""
        return self.basis(times) @ self.coef.T


@dataclass(frozen=True)
class Drivers:
    """k hidden drivers. Their filtered state h adds `loadings @ effect @ h` to the next step.

    It then becomes `persistence @ h + gain @ innovation`.
    """

    loadings: Array
    """(d, k): the directions in which the drivers push."""
    effect: Array
    persistence: Array
    gain: Array
    """(k, d)."""

    @staticmethod
    def none(size: int) -> "Drivers":
        return Drivers(np.zeros((size, 0)), np.zeros((0, 0)), np.zeros((0, 0)), np.zeros((0, size)))


@dataclass(frozen=True)
class StateSpace:
    """One typical step in innovations form. The state is [X, its last increments, the hidden drivers].

        expected = transition @ state + offset + inputs @ [u - input_centre, next u - u]
        next row = centre + baseline + expected[:d] + innovation
        state    = expected + gain @ innovation

    Innovations are uncorrelated over time, and have covariance `Model.shock_cov`.
    """

    transition: Array
    offset: Array
    inputs: Array
    gain: Array


@dataclass(frozen=True)
class Model:
    """The parameters. This form stays well defined when the series have no long-run mean."""

    coef: Array
    """(d, lags * d + 2 * inputs). Its first d columns are the drift, but see `fast_rates`."""
    centre: Array
    """The average of the data, less the baseline; zero if no mean was fitted."""
    velocity: Array
    """Expected change per unit of time at the centre, one-sided jumps included."""
    diffusion: Array
    """Sigma Sigma', but see `fast_rates`."""
    dt: float
    """The length of one step; the typical step if times are irregular."""
    exact: bool
    """Whether a step's transition is exp(-drift dt). Otherwise it is I - drift dt."""
    shock_cov: Array
    """Covariance of the one-step forecast error, jumps included and bad values left out."""
    shocks: Array
    """(m, d): an evenly spread sample of those errors."""
    path_centres: Array
    """(paths, d): each path's own centre if each has its own level; otherwise no rows."""
    baseline: Baseline
    drivers: Drivers
    measurement_var: Array
    """(d,): the variance of each series' measurement noise."""
    fast_rates: Array
    """(d,): the rate of each series that is too fast for the step, and zero for the others. The data cannot
    show such a series' course within a step, so its row and column of `coef` are held like the memory's."""
    outlier_shares: Array
    """(d,): the share of a jump that the next row is expected to undo."""
    input_centre: Array = field(default_factory=_nothing)
    input_persistence: Array = field(default_factory=_nothing)
    """The share of each input's deviation that lasts one step, for when its next value is unknown."""

    @staticmethod
    def plain(drift: Array, diffusion: Array, centre: Array, dt: float, exact: bool = True) -> "Model":
        """The paper's model, with no extra term."""
        size = len(drift)
        zeros, no_rows = np.zeros(size), np.zeros((0, size))
        extras = Baseline(no_rows.T), Drivers.none(size), zeros, zeros, zeros
        return Model(drift, centre, zeros, diffusion, dt, exact, diffusion * dt, no_rows, no_rows, *extras)

    @property
    def size(self) -> int:
        """d, the number of series."""
        return len(self.coef)

    @property
    def lags(self) -> int:
        """The number of past rows that a step depends on: 1 if there is no memory."""
        return (self.coef.shape[1] - 2 * len(self.input_centre)) // self.size

    @property
    def fast(self) -> Mask:
        return self.fast_rates > 0

    @property
    def generator(self) -> Array:
        """The part of `coef` that acts continuously within a step."""
        return self.coef[:, : self.size] * np.outer(~self.fast, ~self.fast & self.exact)

    @cached_property
    def stretch(self) -> Array:
        """drift / coef, entry by entry: the first-order logarithm for fast series, and 1 for the others."""
        own = self.coef.diagonal()
        if not self.fast.any():
            return np.ones((self.size, self.size))
        # These are the divided differences of exp(-rate), by which an entry moves the transition.
        held, true = (np.exp(-rates) * exprel(rates - rates[:, None]) for rates in self._decays)
        stretch = np.where(self.fast[:, None], 1.0, held) / np.maximum(true, 1e-300)
        np.fill_diagonal(
            stretch, np.divide(self.fast_rates, own, out=np.ones(self.size), where=self.fast & (own != 0))
        )
        return stretch

    @cached_property
    def drift(self) -> Array:
        """A, in continuous time."""
        return self.coef[:, : self.size] * self.stretch + 0.0

    @cached_property
    def noise_cov(self) -> Array:
        """Sigma Sigma', in continuous time."""
        if not self.fast.any():
            return self.diffusion
        held, true = (exprel(-np.add.outer(rates, rates)) for rates in self._decays)
        return self.diffusion * held / true

    @property
    def _decays(self) -> tuple[Array, Array]:
        """Each series' rate times the step: as `generator` has it, and as it really is."""
        held = self.generator.diagonal() * self.dt
        return held, held + self.fast_rates * self.dt

    @property
    def effects(self) -> Array:
        """(d, inputs): the push on each series, per unit of time, of one more unit of each input."""
        first = self.lags * self.size
        return -self.coef[:, first : first + len(self.input_centre)] + 0.0

    def steps(self, lengths: Array, noise: bool = False, tol: float = 1e-13) -> Flow:
        """The flow over steps of these lengths. A step of any length renews a fast series alike."""
        steps = flow(self.generator, lengths, self.diffusion if noise else None, tol)
        if not self.fast.any():
            return steps
        shares = np.where(self.fast, self.dt / lengths[:, None], 1.0)[:, :, None]
        scaled = steps.noise * np.sqrt(shares * shares.mT) if noise else steps.noise
        return Flow(steps.transition, steps.integral * shares, scaled)

    def rescaled(self, factor: Array) -> "Model":
        """The same model for series and inputs that are multiplied by `factor`, series first."""
        series, inputs, drivers = factor[: self.size], factor[self.size :], self.drivers
        square = np.outer(series, series)
        return replace(
            self,
            coef=self.coef * series[:, None] / np.r_[np.tile(series, self.lags), inputs, inputs],
            centre=self.centre * series,
            velocity=self.velocity * series,
            diffusion=self.diffusion * square,
            shock_cov=self.shock_cov * square,
            shocks=self.shocks * series,
            path_centres=self.path_centres * series,
            baseline=replace(self.baseline, coef=self.baseline.coef * series[:, None]),
            drivers=replace(drivers, loadings=drivers.loadings * series[:, None], gain=drivers.gain / series),
            measurement_var=self.measurement_var * series**2,
            input_centre=self.input_centre * inputs,
        )

    @property
    def scale(self) -> Array:
        """A unit for each series, which is its typical one-step error, and then 1 for each input."""
        errors = np.sqrt(self.shock_cov.diagonal())
        return np.r_[np.where(errors > 0, errors, 1.0), np.ones(len(self.input_centre))]

    def state_space(self) -> StateSpace:
        """The model over one typical step, as a linear recursion."""
        d, own, drivers = self.size, self.lags * self.size, self.drivers
        scale, standard = self.scale[:d], self.rescaled(1 / self.scale)
        step = standard.steps(np.array([self.dt]), noise=bool(self.measurement_var.any()))
        integral = step.integral[0] * scale[:, None] / scale
        update = np.eye(d)
        if self.measurement_var.any():
            variances = standard.measurement_var
            covariance = innovation_cov(step.transition, step.noise, variances, 0)[0]
            update -= variances[:, None] * np.linalg.inv(covariance) * scale[:, None] / scale
        move, count = -integral @ self.coef, len(drivers.effect)
        # A step's increment is added to X, and becomes the newest entry of the memory.
        enters = np.vstack([np.eye(d)] * min(self.lags, 2) + [np.zeros((max(own - 2 * d, 0) + count, d))])
        transition = enters @ np.hstack([move[:, :own], drivers.loadings @ drivers.effect])
        transition[:d, :d] += np.eye(d)
        older = np.arange(2 * d, own)
        transition[older, older - d] = 1
        transition[own:, own:] = drivers.persistence
        gain = enters @ update
        gain[own:] = drivers.gain
        return StateSpace(transition, enters @ (integral @ self.velocity), enters @ move[:, own:], gain)


def innovation_cov(transitions: Array, noises: Array, variances: Array, typical: int) -> Array:
    """For each length of step, the innovation's covariance under the steady Kalman filter of `typical`."""
    noises = noises * (1 + 1e-10 * np.eye(len(variances)))  # a long step's may be singular to rounding
    if not variances.any():
        return noises
    measurement, transition = np.diag(variances), transitions[typical]
    # Each series' own solution, in closed form, is the start.
    own, kept = noises[typical].diagonal(), transition.diagonal() ** 2
    half = (own - (1 - kept) * variances) / 2
    predicted = half + np.sqrt(half**2 + own * variances)
    state = np.diag(predicted * variances / (predicted + variances))
    for _ in range(200):  # the Riccati recursion
        predicted = transition @ state @ transition.T + noises[typical] + measurement
        state, last = filtered_cov(predicted, variances), state
        if np.abs(state - last).max() < 1e-4 * variances.max():
            break
    return transitions @ state @ transitions.mT + noises + measurement


def filtered_cov(innovation: Array, variances: Array) -> Array:
    """The covariance of the filtered state's error, given those of the innovation and the measurements."""
    return np.diag(variances) - np.linalg.inv(innovation) * np.outer(variances, variances)
