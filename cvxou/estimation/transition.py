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
from cvxou.linalg import unit_scale

MAX_DECAY = 4.0
"""The largest rate times step that is taken for a drift. A series then keeps 2% of itself over a step."""


@dataclass(frozen=True)
class StepLengths:
    """A few lengths that stand for all the steps, and the share of the time spent in each."""

    lengths: Array
    shares: Array


def length_histogram(lengths: Array, typical: float) -> Array:
    """The sums of h and h^2 in bins of half an octave around the typical step. Histograms add."""
    lengths = lengths[lengths > 0]
    bins = np.clip(np.rint(2 * np.log2(lengths / typical)), -16, 16).astype(np.intp) + 16
    return np.stack([np.bincount(bins, lengths**power, 33) for power in (1, 2)])


def step_lengths(histogram: Array) -> StepLengths:
    """Merge the bins into at most six groups of about equal time."""
    groups = (6 * (histogram[0].cumsum() - histogram[0] / 2) / histogram[0].sum()).astype(np.intp).clip(max=5)
    times, squares = (np.bincount(groups, row) for row in histogram)
    return StepLengths(squares[times > 0] / times[times > 0], times[times > 0] / times.sum())


class Transition:
    def __init__(self, drift: Array, steps: StepLengths) -> None:
        self.drift, self.steps = drift, steps
        identity = np.eye(len(drift))
        self.rate, self.half, self.average = np.zeros((3, *drift.shape))
        """The Euler rate, E, and the average of exp(-drift t) over a step (by Simpson's rule)."""
        self._halves = [expm(-drift * (length / 2)) for length in steps.lengths]
        for length, share, half in zip(steps.lengths, steps.shares, self._halves, strict=True):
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

    def continuous_noise(self, seen: Array) -> Array:
        """The noise covariance which, after decaying within each step, gives that regression's covariance."""
        scale, estimate = unit_scale(seen), np.zeros_like(seen)
        gains = self._averaged(np.diag(seen.diagonal())).diagonal() / seen.diagonal()
        divisor, missing, last = np.sqrt(np.outer(gains, gains)), seen, np.inf
        for _ in range(20):
            better = estimate + missing / divisor
            missing = (seen - self._averaged(better)) * (seen != 0)
            size = np.abs(missing * scale * scale[:, None]).max()
            if last < np.inf and (
                size >= last or np.linalg.eigvalsh(better * scale * scale[:, None])[0] <= 0
            ):
                break
            estimate, last = better, size
            if size < 1e-3:
                break
        return estimate

    def _averaged(self, noise_cov: Array) -> Array:
        """The covariance of that regression's residuals, by Simpson's rule over each step."""
        counts, total = self.steps.shares / self.steps.lengths, np.zeros_like(noise_cov)
        for count, half in zip(counts / counts.sum(), self._halves, strict=True):
            middle = half @ noise_cov @ half.T
            total += count / 6 * (noise_cov + 4 * middle + half @ middle @ half.T)
        total = self.back @ total @ self.back.T
        return (total + total.T) / 2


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
