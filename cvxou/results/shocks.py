"""The law of the next shocks: filtered historical simulation, with jumps kept apart from ordinary noise.

Each series' variance h follows a GARCH(1, 1) recursion in which no shock counts for more than CUT noise
levels (Muler and Yohai's bounded form). Past innovations over their own sqrt(h) are resampled a row at a
time, which keeps their skew, tails and correlations. A shock beyond CUT is a jump, and keeps its own size.
Where it fits better, h is instead constant between sudden changes. A crisis shows in many series at once,
sooner than in any one, so every h is multiplied by a factor that follows their mean squared score.
"""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array, Index
from cvxou.estimation.filter import CUT, moving_average
from cvxou.estimation.model import Model
from cvxou.runtime import kernel
from cvxou.simulation import covariance_root

GRID = np.array(
    [(0, 0), (0, 1), *((a, p) for a in (0.03, 0.06, 0.12, 0.24) for p in (0.9, 0.97, 0.99, 0.999))]
)
"""The reactions and persistences among which likelihood chooses. (0, 1) stands for a variance in regimes."""
TAILS, SCALE = 6, 4.7
"""The likelihood is Student's, with so many degrees of freedom that no shock decides alone. At this scale,
Gaussian shocks are best fitted by their own variance."""
LEAP = 4.0
"""Regimes are watched for a doubling or a halving of the noise level."""
DECAY = 0.97
"""Of the common factor's moving average: RiskMetrics' value for forecasts of a month."""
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
        level = np.sqrt(_ordinary_variance(sample))
        jumps = np.where(np.abs(sample) > CUT * level, sample, 0.0)
        centred = sample - level * _bias((sample - jumps) / level, jumps / level)
        return Shocks(centred, 0 * sample, 0 * sample, ones, ones)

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
    squares = np.ascontiguousarray(innovations.T**2)
    steady = _log_likelihood(squares, long_run[:, None])
    best, chosen, variances = np.full(d, -np.inf), np.zeros(d, int), np.empty((d, count + 1))
    for k, (reaction, persistence) in enumerate(GRID):
        trial = np.empty_like(variances)
        for j in range(d):
            if persistence < 1:
                _garch(squares[j], usual[j], reaction, persistence, trial[j])
            else:
                _regimes(squares[j], usual[j], np.log(count), trial[j])
        gains = _log_likelihood(squares, trial[:, :-1]) - steady - np.log(count) * (1 if reaction else 0.5)
        better = gains > best
        best[better], chosen[better], variances[better] = gains[better], k, trial[better]
    if best.max() <= np.log(d):
        return Shocks.steady(sample)
    (reaction, persistence), variances = GRID[chosen].T, variances.T
    variances = variances * _common_factor(innovations**2 / variances[:-1])[:, None]

    scores = innovations / np.sqrt(variances[:-1])
    for j in np.flatnonzero(np.isnan(scores).any(axis=0)).tolist():  # A missing cell borrows another.
        absent = np.isnan(scores[:, j])
        donors = sample[:, j] / np.sqrt(long_run[j]) if absent.sum() > count - 20 else scores[~absent, j]
        scores[absent, j] = rng.choice(donors, absent.sum())
    jumped = np.abs(scores) > CUT
    ordinary, jumps = np.where(jumped, 0.0, scores), np.where(jumped, scores * np.sqrt(variances[:-1]), 0.0)
    squares = np.minimum(scores**2, CUT**2)
    growth = persistence + reaction * (squares / np.maximum(squares.mean(axis=0), FLOOR) - 1)
    # Errors that lean to one side are still errors, so the centred ones keep their mean square.
    centred = ordinary - _bias(ordinary, jumps / np.sqrt(variances[-1]))
    ordinary = centred * np.sqrt(np.sum(ordinary**2, axis=0) / np.maximum(np.sum(centred**2, axis=0), FLOOR))
    return Shocks(ordinary, jumps, growth, (1 - persistence) * usual, variances[-1])


def _common_factor(squares: Array) -> Array:
    """Before each row of squared scores, and after the last: the moving average of their mean, about 1."""
    squares = np.nanmean(np.minimum(squares, CUT**2), axis=1)
    return 1 + moving_average(np.r_[squares / max(squares.mean(), FLOOR) - 1, 0], DECAY)


def _bias(ordinary: Array, jumps: Array) -> Array:
    """The mean to take out of a sample, in noise levels, so that it does not build up over the steps.

    Of what the jumps add, it takes only as much as chance could give. To take out more for one huge jump
    would move the band off all the other outcomes.
    """
    own, chance = ordinary.mean(axis=0), 3 / np.sqrt(len(ordinary))
    return np.clip(own + jumps.mean(axis=0), np.minimum(own, 0) - chance, np.maximum(own, 0) + chance)


def _log_likelihood(squares: Array, variances: Array) -> Array:
    return -np.nansum(np.log(variances) + (TAILS + 1) * np.log1p(squares / (SCALE * variances)), axis=1) / 2


def _ordinary_variance(shocks: Array) -> Array:
    """Huber's scale: the mean square, with no shock counted for more than CUT times the root of it."""
    seen = np.maximum((~np.isnan(shocks)).sum(axis=0), 1)
    squares = np.nan_to_num(shocks**2)
    variance = squares.sum(axis=0) / seen
    for _ in range(10):
        variance = np.minimum(squares, CUT**2 * variance).sum(axis=0) / seen
    return np.where(variance > 0, variance, 1.0)


@kernel
def _garch(squares: Array, usual: float, reaction: float, persistence: float, variances: Array) -> None:
    """Fill in one series' variance before each squared shock, and after the last."""
    variances[0] = h = usual
    for t, square in enumerate(squares):
        if square >= 0:
            h = (1 - persistence) * usual + (persistence - reaction) * h + reaction * min(square, CUT**2 * h)
        variances[t + 1] = h = max(h, FLOOR * usual)


@kernel
def _regimes(squares: Array, first: float, alarm: float, variances: Array) -> None:
    """As `_garch`, for a variance that is the mean since its last change. Page's CUSUM finds the changes.

    Each side keeps its evidence, and the count, sum and largest of the squares since that was last zero. It
    takes three shocks to raise the alarm, and the largest is left out, so one jump changes nothing.
    """
    runs, weight = np.zeros((2, 4)), 10.0
    variances[0] = h = first
    for t, square in enumerate(squares):
        if square >= 0:
            ratio, weight = square / h, weight + 1
            h += (min(square, CUT**2 * h) - h) / weight
            for side in range(2):
                run, change = runs[side], LEAP if side else 1 / LEAP
                fit = (TAILS + 1) * np.log((SCALE + ratio) / (SCALE + ratio / change))
                gain = (fit - np.log(change)) / 2
                run[0], run[1], run[2] = run[0] + min(gain, alarm / 2.5), run[1] + 1, run[2] + square
                run[3] = max(run[3], square)
                if run[0] > alarm:
                    weight = run[1] - 1
                    h = (run[2] - run[3]) / weight
                if not 0 < run[0] <= alarm:
                    run[0] = run[1] = run[2] = run[3] = 0.0
        variances[t + 1] = h = max(h, FLOOR * first)


@kernel
def _unroll(growth: Array, rest: Array, variance: Array) -> None:
    """Replace each row of growth by the variance before it."""
    for t in range(len(growth)):
        for j in range(len(rest)):
            growth[t, j], variance[j] = variance[j], rest[j] + growth[t, j] * variance[j]
