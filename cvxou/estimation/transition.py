"""The exact transition over a coarse step, as a linear model around a guess of the drift.

A regression of increments on levels estimates the Euler rate (I - exp(-A h)) / h, not the drift A. Near a
guess, that rate moves by about E (A - guess) E, where E = exp(-guess h / 2). Carrying x forward and dx back
by E, to the middle of the step, therefore gives a regression of the same form whose coefficient is A itself.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import expm

from cvxou.checks import Array
from cvxou.estimation.sums import Regression

MAX_DECAY = 4.0
"""The largest rate times step that is taken for a drift. A series then keeps 2% of itself over a step."""


@dataclass(frozen=True)
class StepLengths:
    """A few lengths that stand for all the steps, and the share of the time spent in each."""

    lengths: Array
    shares: Array


def step_lengths(sample: Array) -> StepLengths:
    groups = np.array_split(np.sort(sample), 1 if sample.min() == sample.max() else min(len(sample), 4))
    times = np.array([group.sum() for group in groups])
    return StepLengths(np.array([group @ group for group in groups]) / times, times / times.sum())


class Transition:
    def __init__(self, drift: Array, steps: StepLengths) -> None:
        self.drift, self.steps = drift, steps
        identity = np.eye(len(drift))
        self.rate, self.half, self.average = np.zeros((3, *drift.shape))
        """The Euler rate, E, and the average of exp(-drift t) over a step (by Simpson's rule)."""
        for length, share in zip(steps.lengths, steps.shares, strict=True):
            half = expm(-drift * (length / 2))
            whole = half @ half
            self.rate += share / length * (identity - whole)
            self.half += share * half
            self.average += share / 6 * (identity + 4 * half + whole)

    @cached_property
    def back(self) -> Array:
        """The inverse of E; infinite if it has none."""
        try:
            return np.linalg.inv(self.half)
        except np.linalg.LinAlgError:
            return np.full_like(self.half, np.inf)

    def linearise(self, euler: Regression) -> Regression:
        """The regression at the middle of the step, whose rate is the drift."""
        back = self.back
        gram = self.half @ euler.gram @ self.half.T
        cross = back @ (euler.cross + self.rate @ euler.gram) @ self.half.T
        residual = back @ euler.residual_square(self.rate) @ back.T
        turn = self.drift @ (cross - self.drift @ gram / 2).T
        return euler.with_moments(gram, cross - self.drift @ gram, residual - turn - turn.T)

    def expected_rate(self, drift: Array) -> Array:
        """The Euler rate that the linear model gives to a nearby drift."""
        return self.rate + self.half @ (drift - self.drift) @ self.half

    def noise_gain(self) -> Array:
        """For each series, its noise's standard deviation in that regression over the true one."""
        decays = np.outer(self.steps.lengths, self.drift.diagonal())
        decays[decays == 0] = 1e-300
        counts = self.steps.shares / self.steps.lengths
        left = counts @ (-np.expm1(-2 * decays) / (2 * decays)) / counts.sum()
        return np.sqrt(left) / (self.steps.shares @ np.exp(-decays / 2))


def transition_at(drift: Array, steps: StepLengths) -> Transition | None:
    """None if the drift is so fast that a step forgets where it began: no data could pin it down."""
    if np.abs(drift.diagonal()).max() * (steps.shares @ steps.lengths) > MAX_DECAY:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        transition = Transition(drift, steps)
        return (
            transition
            if np.abs(transition.half).max() < 1e3 and np.abs(transition.back).max() < 1e3
            else None
        )
