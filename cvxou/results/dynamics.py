"""What a model implies. Every factorisation is taken in standard units, so the data's units cannot matter."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm, solve_discrete_lyapunov

from cvxou.checks import EPS, Array
from cvxou.estimation.records import Model


@dataclass(frozen=True)
class Transition:
    """One step takes a deviation y from the centre to matrix y + offset, on average."""

    matrix: Array
    offset: Array

    def __call__(self, rows: Array) -> Array:
        """Step each row. A missing value spoils only the series that depend on it."""
        missing = np.isnan(rows)
        if not missing.any():
            return rows @ self.matrix.T + self.offset
        spoiled = missing.astype(float) @ (self.matrix != 0).T > 0
        return np.where(spoiled, np.nan, self(np.where(missing, 0, rows)))

    def twice(self) -> "Transition":
        return Transition(self.matrix @ self.matrix, self(self.offset))


def scales(model: Model) -> Array:
    """The standard unit of each series: its typical one-step forecast error."""
    scale = np.sqrt(np.diag(model.shock_cov))
    return np.where(scale > 0, scale, 1.0)


def standardised(model: Model, matrix: Array) -> Array:
    """A drift or a transition, for series measured in standard units."""
    scale = scales(model)
    return matrix * scale / scale[:, None]


def transition(model: Model, time: float) -> Transition:
    """A step of this length, taken the way that the fit took it."""
    d, scale = len(model.drift), scales(model)
    if not model.exact:
        return Transition(np.eye(d) - model.drift * time, model.velocity * time)
    generator = np.zeros((d + 1, d + 1))  # the last coordinate is the constant 1
    generator[:d, :d], generator[:d, d] = -standardised(model, model.drift), model.velocity / scale
    step = expm(generator * time)
    return Transition(step[:d, :d] * scale[:, None] / scale, step[:d, d] * scale)


def advance(model: Model, rows: Array, times: Array) -> Array:
    """Step each deviation from the centre by its own length of time."""
    if model.exact:  # whole ticks, one binary digit at a time; what remains is too short for Euler to hurt
        tick = model.dt / 2**20
        ticks, times = np.divmod(times, tick)
        rows, step = rows.copy(), transition(model, tick)
        while ticks.any():
            ticks, digit = np.divmod(ticks, 2)
            rows[digit > 0] = step(rows[digit > 0])
            step = step.twice()
    return rows + times[:, None] * Transition(-model.drift, model.velocity)(rows)


def mean(model: Model) -> Array:
    """Where the expected change is zero; or, if the drift is singular, least and nearest to the centre."""
    scale = scales(model)
    return model.centre + scale * np.linalg.lstsq(standardised(model, model.drift), model.velocity / scale)[0]


def half_lives(model: Model, rates: np.ndarray) -> Array:
    """The time in which a deviation halves under each (complex) rate of reversion; infinite if never."""
    with np.errstate(divide="ignore"):
        decay = rates.real if model.exact else -np.log(np.abs(1 - rates * model.dt)) / model.dt
        return np.log(2) / np.where(decay > 0, decay, 0.0)


def modes(model: Model) -> np.ndarray:
    """The drift's eigenvalues. Those that only rounding tells from zero are zero."""
    drift = standardised(model, model.drift)
    values = np.linalg.eigvals(drift)
    return np.where(np.abs(values) > len(drift) * EPS * np.linalg.norm(drift), values, 0)


def stationary_cov(model: Model, step: Transition) -> Array:
    """The covariance that a stable step and its shocks leave unchanged."""
    unit = np.outer(scales(model), scales(model))
    solution = solve_discrete_lyapunov(standardised(model, step.matrix), model.shock_cov / unit)
    return (solution + solution.T) / 2 * unit


@dataclass(frozen=True)
class Shocks:
    """One-step errors to resample, so that forecasts keep the data's jumps, skew and tails."""

    sample: Array
    rest: Array
    """(k, d): the loadings of Gaussian noise that covers the directions which the sample misses."""

    def through(self, matrix: Array) -> "Shocks":
        """The law of matrix @ shock."""
        return Shocks(self.sample @ matrix.T, self.rest @ matrix.T)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        drawn = self.sample[rng.integers(len(self.sample), size=count)]
        return drawn + rng.standard_normal((count, len(self.rest))) @ self.rest if len(self.rest) else drawn


def shocks(model: Model) -> Shocks:
    """Centre the model's sample of errors, and bend it as little as needed to have covariance shock_cov."""
    scale = scales(model)
    sample = model.shocks / scale if len(model.shocks) else np.zeros((1, len(scale)))
    sample = sample - sample.mean(axis=0)
    values, vectors = np.linalg.eigh(model.shock_cov / np.outer(scale, scale))
    colour = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T * scale
    values, vectors = np.linalg.eigh(sample.T @ sample / len(sample))
    seen = values > 1e-12 * max(values[-1], 1)
    whiten = (vectors[:, seen] / np.sqrt(values[seen])) @ vectors[:, seen].T
    return Shocks(sample @ (whiten @ colour), vectors[:, ~seen].T @ colour)
