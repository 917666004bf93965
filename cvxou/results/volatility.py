"""The law of the next shocks: filtered historical simulation, with jumps kept apart from ordinary noise.

Each series' variance h follows a GARCH(1, 1) recursion in which no shock counts for more than CUT noise
levels (Muler and Yohai's bounded form). Past innovations over their own sqrt(h) are resampled a row at a
time, which keeps their skew, tails and correlations. A shock beyond CUT is a jump, and keeps its own size.
"""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array, Index
from cvxou.estimation.filter import CUT
from cvxou.estimation.model import Model
from cvxou.runtime import kernel
from cvxou.simulation import covariance_root

GRID = np.array([(0, 0), *((a, p) for a in (0.03, 0.06, 0.12, 0.24) for p in (0.9, 0.97, 0.99, 0.999))])
"""The reactions and persistences among which likelihood chooses."""
LEAST = 200
"""A sample of fewer shocks than this says little of its tails, so Gaussian ones make up the number."""
FLOOR = 1e-4
"""The least variance, as a share of the usual one. A run of stale quotes would take it to zero."""


@dataclass(frozen=True)
class Shocks:
    """Row k of the sample is the shock sqrt(h) ordinary[k] + jumps[k]. After it, h is rest + growth[k] h."""

    ordinary: Array
    jumps: Array
    growth: Array
    rest: Array
    variance: Array
    """h for the next step."""

    @staticmethod
    def steady(sample: Array) -> "Shocks":
        ones = np.ones(sample.shape[1])
        return Shocks(sample - sample.mean(axis=0), 0 * sample, 0 * sample, ones, ones)

    def draw(self, rows: Index, variance: Array) -> tuple[Array, Array]:
        """Those rows of the sample as shocks under this variance, and the variance after them."""
        if not self.growth.any():
            return np.sqrt(self.variance) * self.ordinary[rows] + self.jumps[rows], variance
        shocks = np.sqrt(variance) * self.ordinary[rows] + self.jumps[rows]
        return shocks, self.rest + self.growth[rows] * variance

    def path(self, rows: Index) -> Array:
        """Those rows of the sample as shocks that follow one another."""
        variances = self.growth[rows]
        _unroll(variances, self.rest, self.variance.copy())
        return np.sqrt(variances) * self.ordinary[rows] + self.jumps[rows]


def long_run_sample(model: Model, rng: np.random.Generator) -> Array:
    """One-step errors from all of the fitted data."""
    sample, count = model.shocks, len(model.shocks)
    if count >= LEAST:
        return sample
    gaussian = rng.standard_normal((20 * (LEAST - count), model.size)) @ covariance_root(model.shock_cov).T
    if count < 2:
        return gaussian
    # So few residuals are all that there were, and they are smaller than the errors ahead.
    spread = sample.std(axis=0)
    sample = (
        (sample - sample.mean(axis=0)) * np.sqrt(model.shock_cov.diagonal()) / np.where(spread, spread, 1)
    )
    return np.r_[np.tile(sample, (20, 1)), gaussian]


def current_shocks(sample: Array, innovations: Array, rng: np.random.Generator) -> Shocks:
    """The long-run `sample` as it is, unless the recent `innovations` show that some series' variance moves.

    Schwarz's criterion decides, over all the series that were tried.
    """
    innovations = np.ascontiguousarray(innovations[~np.isnan(innovations).all(axis=1)])
    count, d = innovations.shape
    if count < 20:
        return Shocks.steady(sample)
    long_run, usual = _ordinary_variance(sample), _ordinary_variance(innovations)
    variances = np.empty((count + 1, d))
    steady = _follow(innovations, long_run, np.zeros(d), np.zeros(d), variances)
    gains = np.array([_follow(innovations, usual, np.full(d, a), np.full(d, p), variances) for a, p in GRID])
    gains -= steady + np.log(count) * np.where(GRID[:, :1] > 0, 1.0, 0.5)
    if gains.max() <= np.log(d):
        return Shocks.steady(sample)
    reaction, persistence = GRID[gains.argmax(axis=0)].T.copy()
    _follow(innovations, usual, reaction, persistence, variances)

    scores = innovations / np.sqrt(variances[:-1])
    for j in np.flatnonzero(np.isnan(scores).any(axis=0)):  # a missing cell borrows another of its series
        absent = np.isnan(scores[:, j])
        donors = sample[:, j] / np.sqrt(long_run[j]) if absent.sum() > count - 20 else scores[~absent, j]
        scores[absent, j] = rng.choice(donors, absent.sum())
    jumped = np.abs(scores) > CUT
    ordinary, jumps = np.where(jumped, 0.0, scores), np.where(jumped, scores * np.sqrt(variances[:-1]), 0.0)
    squares = np.minimum(scores**2, CUT**2)
    growth = persistence + reaction * (squares / np.maximum(squares.mean(axis=0), FLOOR) - 1)
    centred = ordinary - ordinary.mean(axis=0), jumps - jumps.mean(axis=0)
    return Shocks(*centred, growth, (1 - persistence) * usual, variances[-1])


def _ordinary_variance(shocks: Array) -> Array:
    """Huber's scale: the mean square, with no shock counted for more than CUT times the root of it."""
    seen = np.maximum((~np.isnan(shocks)).sum(axis=0), 1)
    squares = np.nan_to_num(shocks**2)
    variance = squares.sum(axis=0) / seen
    for _ in range(10):
        variance = np.minimum(squares, CUT**2 * variance).sum(axis=0) / seen
    return np.where(variance > 0, variance, 1.0)


@kernel
def _follow(shocks: Array, usual: Array, reaction: Array, persistence: Array, variances: Array) -> Array:
    """Fill in the variance before each shock and after the last. Return each series' log-likelihood.

    It is Student's with 6 degrees of freedom, scaled so that Gaussian shocks are best fitted by their
    variance.
    """
    likelihood = np.zeros(len(usual))
    for j in range(len(usual)):
        h = usual[j]
        for t in range(len(shocks)):
            variances[t, j], square = h, shocks[t, j] ** 2 / h
            if square >= 0:
                likelihood[j] -= 0.5 * np.log(h) + 3.5 * np.log1p(square / 4.7)
                h *= persistence[j] + reaction[j] * (min(square, CUT**2) - 1)
                h = max(h + (1 - persistence[j]) * usual[j], FLOOR * usual[j])
        variances[-1, j] = h
    return likelihood


@kernel
def _unroll(growth: Array, rest: Array, variance: Array) -> None:
    """Replace each row of growth by the variance before it."""
    for t in range(len(growth)):
        for j in range(len(rest)):
            growth[t, j], variance[j] = variance[j], rest[j] + growth[t, j] * variance[j]
