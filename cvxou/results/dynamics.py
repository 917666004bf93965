"""What a model implies. Every factorisation is taken in standard units, so the data's units cannot matter."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cvxou.checks import EPS, Array
from cvxou.estimation.discretisation import flow
from cvxou.estimation.model import Model
from cvxou.runtime import cached_property

DIGITS = 24
"""A part of a step is taken to this many binary digits."""


@dataclass(frozen=True)
class Recursion:
    """One typical step, in standard units.

    The state is that of `Model.state_space`, then the inputs less their centre, then a constant 1. A shock
    holds the series' innovations, then the part of each input's change that its persistence did not foretell.

        next row   = level + (transition @ state)[:d] + impact @ shock
        next state = transition @ state + gain @ shock
    """

    model: Model
    """In standard units."""
    transition: Array
    gain: Array
    impact: Array

    @staticmethod
    def of(model: Model) -> "Recursion":
        model = model.rescaled(1 / model.scale)
        space, d, persistence = model.state_space(), model.size, model.input_persistence
        size, k = len(space.offset), len(persistence)
        held, changing = np.hsplit(space.inputs, 2)
        transition = np.diag(np.r_[np.zeros(size), persistence, 1.0])
        transition[:size] = np.c_[space.transition, held + changing * (persistence - 1), space.offset]
        gain = np.block([[space.gain, changing], [np.zeros((k + 1, d)), np.eye(k + 1, k)]])
        return Recursion(model, transition, gain, np.c_[np.eye(d), changing[:d]])

    @property
    def inputs(self) -> slice:
        """Where the inputs are in the state."""
        return slice(-1 - len(self.model.input_centre), -1)

    @property
    def enters(self) -> Array:
        """The change in the state when each series really moves by 1: in itself and its last increment."""
        size, d = len(self.transition), self.model.size
        return np.eye(size, d) + (self.model.lags > 1) * np.eye(size, d, -d)

    def step(self, states: Array) -> Array:
        """transition @ states. Past its first 2 d rows, it mostly just moves the memory along."""
        return np.concatenate([part @ states for part in self._parts])

    @cached_property
    def _parts(self) -> list[Any]:
        return [compact(part) for part in np.split(self.transition, [2 * self.model.size]) if len(part)]

    def advance(self, states: Array, lengths: Array) -> Array:
        """The expected series after each state's own length of time, one binary digit at a time."""
        model, d = self.model, self.model.size
        whole, part = np.divmod(np.rint(lengths / model.dt * 2**DIGITS).astype(np.int64), 2**DIGITS)
        states, power = states.copy(), self.transition
        while whole.any():
            whole, odd = np.divmod(whole, 2)
            states[odd > 0] = states[odd > 0] @ power.T
            power = power @ power if whole.any() else power
        if part.any():  # The memory and the inputs are held, as they are within any step.
            own, held = model.lags * d, len(model.input_centre)
            push = model.velocity - states[:, d:own] @ model.coef[:, d:own].T
            push -= states[:, self.inputs] @ model.coef[:, own : own + held].T
            integrals = flow(model.generator, model.dt * 2.0 ** np.arange(-DIGITS, 0)).integral
            for digit, integral in enumerate(integrals):
                rows = np.flatnonzero(part >> digit & 1)
                states[rows, :d] += (push[rows] - states[rows, :d] @ model.coef[:, :d].T) @ integral.T
        return states[:, :d]

    def state_cov(self, steps: float) -> Array:
        """The covariance that about so many steps of innovations build up in the state, by doubling."""
        gain, power = self.gain[:-1, : self.model.size], self.transition[:-1, :-1]
        cov = gain @ self.model.shock_cov @ gain.T
        while steps >= 2 and EPS < np.square(power).sum() < 1 / EPS**2:
            cov, power, steps = cov + power @ cov @ power.T, power @ power, steps / 2
        return (cov + cov.T) / 2

    def stationary_cov(self) -> Array:
        """The long-run covariance of the rows, if the model is stable and its inputs stay at their centre."""
        ahead = self.transition[: self.model.size, :-1]
        cov = ahead @ self.state_cov(2.0**64) @ ahead.T + self.model.shock_cov
        return (cov + cov.T) / 2

    def variance_shares(self, steps: int) -> Array:
        """Pesaran and Shin's generalised decomposition of the forecast error, with rows that sum to 1."""
        d, cov = self.model.size, self.model.shock_cov
        shares, response = cov**2, self.gain[:, :d] @ cov
        for _ in range(steps - 1):
            response = self.transition @ response
            shares += response[:d] ** 2
        shares /= np.maximum(cov.diagonal(), EPS)
        return shares / shares.sum(axis=1, keepdims=True)


def compact(matrix: Array) -> Any:
    """A matrix in sparse form if it is empty enough to multiply faster that way."""
    return csr_array(matrix) if 20 * np.count_nonzero(matrix) < matrix.size else matrix


def standardised(model: Model, matrix: Array) -> Array:
    """A drift, for series that are measured by their typical one-step error."""
    scale = model.scale[: model.size]
    return matrix * scale / scale[:, None]


def mean(model: Model) -> Array:
    """Where the expected change is zero; or, if the drift is singular, least and nearest to the centre."""
    scale, pull = model.scale[: model.size], standardised(model, model.coef[:, : model.size])
    return model.centre + scale * np.linalg.lstsq(pull, model.velocity / scale)[0]


def half_lives(model: Model, rates: np.ndarray) -> Array:
    """The time in which a deviation halves under each (complex) rate of reversion; infinite if never."""
    with np.errstate(divide="ignore"):
        decay = rates.real if model.exact else -np.log(np.abs(1 - rates * model.dt)) / model.dt
        return np.log(2) / np.where(decay > 0, decay, 0.0)


def mode_half_lives(model: Model) -> Array:
    """Those of the drift's eigenvalues, rising; with memory, those of the d slowest modes of a step."""
    d, own = model.size, model.lags * model.size
    if model.lags > 1:
        sizes = np.sort(np.abs(np.linalg.eigvals(Recursion.of(model).transition[:own, :own])))[-d:]
        with np.errstate(divide="ignore"):
            return model.dt * np.log(2) / np.where(sizes < 1 - 1e-12, -np.log(sizes), 0.0)
    drift = standardised(model, model.drift)
    rates = np.linalg.eigvals(drift)
    seen = np.abs(rates) > d * EPS * np.linalg.norm(drift)  # Only rounding tells the others from zero.
    return np.sort(half_lives(model, np.where(seen, rates, 0)))
