"""What may follow a history: the expected rows, their quantiles, and single draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from cvxou.checks import Array
from cvxou.results.conditioning import History, Position, finite, locate, recent
from cvxou.results.dynamics import compact
from cvxou.results.fitted import Fitted
from cvxou.results.shocks import Shocks, current_shocks, long_run_sample
from cvxou.simulation import propagate

HISTORY = 1024
"""The rows of a history that a forecast uses."""
LONGEST_GAP = 100
"""A series that has been missing for longer is taken to be no more uncertain for that."""
MAX_DRAWN = 5 * 10**8
"""The most values, over all futures, steps and entries of the state, that are drawn for one forecast."""
DRIFT_CELLS = 2**21
"""Futures share their draws of the drift when one each would take more values than this."""


@dataclass(frozen=True)
class Futures:
    fit: Fitted
    history: History
    steps: int
    inputs: Array | None
    """(steps, inputs): their coming values, if those are known."""
    rng: np.random.Generator

    @cached_property
    def position(self) -> Position:
        return locate(self.fit, self.history)

    @cached_property
    def mean(self) -> Array:
        """(steps, d): the expected rows."""
        return self._rows(self._known)

    def draw(self) -> Array:
        """(steps, d): one future, under the fitted drift."""
        shocks, d = self._known.copy(), len(self.fit.names)
        shocks[:, :d] = self._shocks.path(self.rng.integers(len(self._shocks.jumps), size=self.steps))
        shocks[:, d:] += self._surprises[self.rng.integers(len(self._surprises), size=self.steps)]
        return self._rows(shocks)

    def quantiles(
        self, shares: list[float], series: list[int], draws: int, errors: Array | None = None
    ) -> Array:
        """(shares, steps, series): quantiles over futures, each with shocks and one of the `drift_errors`.

        To first order, that error adds (error @ state) to each step, which the recursion then carries on.
        Each future is a column of `spread`, which its shocks build up, and of `bias`, which its errors do.
        """
        recursion, rng, law, d = self.fit._recursion, self.rng, self._shocks, len(self.fit.names)
        mean, drawn = self.position.states[-1], min(self.steps, self._settling)
        if drawn * draws * len(mean) > MAX_DRAWN:
            most = MAX_DRAWN // (draws * len(mean))
            raise ValueError(f"this fit settles so slowly that {draws:,} draws reach at most {most:,} steps")
        errors = drift_errors(self.fit, draws, rng) if errors is None else errors
        groups, own = errors.shape[:2]
        draws = groups * -(-draws // groups)
        signs = rng.choice([-1.0, 1.0], (draws, 1))
        enters, impact, gain = map(
            compact, (recursion.enters[: 2 * d], recursion.impact[series], recursion.gain)
        )
        offsets = self._sample[rng.integers(len(self._sample), size=draws)] / np.sqrt(self.fit.steps)
        inferred, spread = self.position.errors(draws, rng), np.zeros((len(mean), draws))
        spread[:d], bias = self._unseen(draws).T, next(inferred)
        variance, found = law.variance, np.empty((len(shares), self.steps, len(series)))
        with np.errstate(over="ignore", invalid="ignore"):
            for k in range(drawn):
                shocks, variance = law.draw(rng.integers(len(law.jumps), size=draws), variance)
                shocks = np.c_[shocks, self._surprises[rng.integers(len(self._surprises), size=draws)]].T
                pushes = (mean[:own] + spread[:own].T).reshape(groups, -1, own) @ errors
                bias = recursion.step(bias)
                bias[: 2 * d] += enters @ (signs * pushes.reshape(draws, d) + offsets).T
                spread = recursion.step(spread)
                rows = (spread[:d] + bias[:d] + next(inferred))[series] + impact @ shocks
                found[:, k] = np.sort(rows)[:, np.multiply(shares, draws).astype(int)].T
                spread += gain @ shocks
                mean = recursion.transition @ mean + recursion.gain @ self._known[k]
            found[:, drawn:] = found[:, drawn - 1 : drawn]
            return finite(self.mean[:, series] + found * self.fit._scale[series])

    def _unseen(self, draws: int) -> Array:
        """(draws, d): the error in the state of series that are missing from the last rows."""
        law, d = self._shocks, len(self.fit.names)
        missing = np.isnan(self.history.chunk.values[-LONGEST_GAP:, :d])
        missing, errors = np.logical_and.accumulate(missing[::-1])[::-1], np.zeros((draws, d))
        for absent in missing[missing.any(axis=1)]:
            shocks = law.draw(self.rng.integers(len(law.jumps), size=draws), law.variance)[0]
            errors = (errors @ self.fit._recursion.transition[:d, :d].T + shocks) * absent
        return errors

    def _rows(self, shocks: Array) -> Array:
        recursion, model = self.fit._recursion, self.fit.model
        states = np.r_[self.position.states[-1:], shocks @ recursion.gain.T]
        propagate(recursion.transition, states)
        levels = self.position.levels(slice(-1, None), model.dt * np.arange(1, self.steps + 1, dtype=float))
        with np.errstate(over="ignore", invalid="ignore"):
            rows = states[:-1] @ recursion.transition[: model.size].T + shocks @ recursion.impact.T
            return finite((rows + levels) * self.fit._scale)

    @cached_property
    def _known(self) -> Array:
        """The part of each coming shock that is known: what the given inputs add to their own persistence."""
        model = self.fit.model
        shocks = np.zeros((self.steps, len(model.scale)))
        if self.inputs is not None:
            course = np.r_[
                self.position.states[-1:, self.fit._recursion.inputs], self.inputs - model.input_centre
            ]
            shocks[:, model.size :] = course[1:] - model.input_persistence * course[:-1]
        return shocks

    @cached_property
    def _surprises(self) -> Array:
        """A sample of the part of the inputs' changes that is not known."""
        model = self.fit.model
        course = self.fit.recent.values[:, model.size :] - model.input_centre
        changes = (course[1:] - model.input_persistence * course[:-1])[self.fit.recent.steps[1:] > 0]
        changes = changes[~np.isnan(changes).any(axis=1)]
        if self.inputs is not None or not changes.size:
            return np.zeros((1, course.shape[1]))
        return changes - changes.mean(axis=0)

    @cached_property
    def _sample(self) -> Array:
        return long_run_sample(self.fit._recursion.model, self.rng)

    @cached_property
    def _shocks(self) -> Shocks:
        """A short history is taken to follow on from the fitted data, which show how volatility moves."""
        innovations = typical_innovations(self.history, self.position)
        if len(innovations) < HISTORY // 4 and self.history.chunk is not self.fit.recent:
            fitted = recent(self.fit)
            innovations = np.r_[typical_innovations(fitted, locate(self.fit, fitted)), innovations]
        return current_shocks(self._sample, innovations, self.rng)

    @property
    def _settling(self) -> int:
        """The steps after which the bands keep their width: ten half-lives of the slowest thing in them."""
        if self.steps <= 100 or self.position.phases is not None:
            return self.steps
        sizes = np.abs(np.linalg.eigvals(self.fit._recursion.transition[:-1, :-1]))
        slowest = max(sizes.max(), self._shocks.growth.mean(axis=0).max())
        return self.steps if slowest >= 1 else max(int(10 / -np.log2(max(slowest, 0.5))), 100)


def typical_innovations(history: History, position: Position) -> Array:
    """The innovations as if over a typical step. Those of very different steps, or after a gap, are NaN."""
    chunk, model = history.chunk, position.recursion.model
    ratios = chunk.steps[:, None] / model.dt
    usable = (ratios > 0.5) & (ratios < 2) & ~np.isnan(np.roll(chunk.values[:, : model.size], 1, axis=0))
    return np.where(usable, position.innovations / np.sqrt(np.maximum(ratios, 0.5)), np.nan)


def drift_errors(fit: Fitted, draws: int, rng: np.random.Generator) -> Array:
    """(count, regressors, d): draws of the error in one step's coefficients, in standard units.

    Each series' coefficients that are not zero have the covariance of least squares on just those regressors.
    """
    model, d = fit._recursion.model, len(fit.names)
    own = model.lags * d
    errors = np.zeros((min(max(DRIFT_CELLS // (own * d), 1), draws), own, d))
    used = (model.coef[:, :own] != 0) | np.eye(d, own, dtype=bool)
    patterns, kinds = np.unique(used, axis=0, return_inverse=True)
    for kind, pattern in enumerate(patterns):
        sources, targets = np.flatnonzero(pattern), np.flatnonzero(kinds.ravel() == kind)
        gram = fit._gram[np.ix_(sources, sources)]
        # The 1 is a unit-information prior.
        root = np.linalg.cholesky(gram + np.diag(1 + 1e-10 * gram.diagonal()))
        white = rng.standard_normal((len(sources), len(errors) * len(targets)))
        drawn = solve_triangular(root, white, lower=True, trans="T").reshape(len(sources), len(errors), -1)
        errors[:, sources[:, None], targets] = drawn.transpose(1, 0, 2)
    return errors * np.sqrt(model.shock_cov.diagonal())
