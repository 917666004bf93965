"""From rows to the model's state after each, using no later row.

What the rows do not come with is inferred from them: the level of a path that the fit has not seen, and the
place of rows with no times in the season, the trend and the shifts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np

from cvxou.checks import Array, Index
from cvxou.data import Chunk
from cvxou.estimation.filter import track
from cvxou.estimation.model import Baseline, Model
from cvxou.results.dynamics import Recursion
from cvxou.results.fitted import Fitted
from cvxou.simulation import covariance_root


@dataclass(frozen=True)
class History:
    """Rows in time order: the fit's series, and then its inputs."""

    chunk: Chunk
    timed: bool
    """Whether the chunk's times are on the fit's own axis."""
    centres: Array
    """(paths, d): each path's centre, or NaN if it has to be inferred."""


@dataclass(frozen=True)
class Phases:
    """Where rows with no times are in the season, the trend and the shifts."""

    means: Array
    """For each row, the expected value of the baseline's basis."""
    cov: Array
    """Its covariance at the last row."""
    response: Array
    """How much of each column of the basis has been taken out of the last state."""


@dataclass(frozen=True)
class Position:
    """Where the system is after each row, in standard units."""

    recursion: Recursion
    states: Array
    innovations: Array
    centres: Array
    centre_var: Array
    """(d,): the variance of the last row's centre, if that is inferred."""
    times: Array
    phases: Phases | None = None

    def levels(self, rows: Index | slice, lengths: Array) -> Array:
        """The centre and the baseline, so long after those rows."""
        baseline = self.recursion.model.baseline
        if self.phases is None:
            return self.centres[rows] + baseline(self.times[rows] + lengths)
        return self.centres[rows] + _later(baseline, self.phases.means[rows], lengths) @ baseline.coef.T

    def errors(self, draws: int, rng: np.random.Generator) -> Iterator[Array]:
        """Draws, as columns, of the error in what was inferred: in the last state, then in each level ahead.

        The rows are known, so an error in their level is the opposite one in their state.
        """
        model, phases = self.recursion.model, self.phases
        centres = np.sqrt(self.centre_var)[:, None] * rng.standard_normal((model.size, draws))
        states = -np.eye(self.states.shape[1], model.size) @ centres
        if phases is None:
            yield from chain([states], repeat(centres))
            return
        basis = covariance_root(phases.cov) @ rng.standard_normal((len(phases.cov), draws))
        yield states - phases.response @ basis
        turn = _turn(model)[:-1, :-1]
        while True:
            basis = turn @ basis
            yield centres + model.baseline.coef @ basis


def recent(fit: Fitted) -> History:
    """The end of the fitted data."""
    model, paths = fit.model, fit.recent.paths
    shared = np.tile(model.centre, (paths[-1] + 1, 1))
    return History(fit.recent, True, model.path_centres if len(model.path_centres) else shared)


def markov(model: Model) -> bool:
    """Whether a row holds all that the past says of the future."""
    return model.lags == 1 and not len(model.drivers.effect) and not model.measurement_var.any()


def targets(chunk: Chunk, steps: int) -> tuple[Index, Index]:
    """For each row: the row `steps` later, or else the last before a break; and the steps left over."""
    rows = np.arange(len(chunk.steps))
    ends = np.flatnonzero(np.r_[chunk.steps[1:] == 0, True])
    reached = np.minimum(rows + steps, ends[ends.searchsorted(rows)])
    return reached, rows + steps - reached


def expected(fit: Fitted, history: History, steps: int) -> Array:
    """The forecast from each row of the one `steps` later, in the data's units."""
    recursion, chunk, d, dt = fit._recursion, history.chunk, len(fit.names), fit.model.dt
    reached, beyond = targets(chunk, steps)
    excess = np.cumsum(chunk.steps - dt)  # This adds no rounding where the steps are even.
    lengths = steps * dt + excess[reached] - excess
    # A holiday takes no time from the series, but the seasons move on.
    elapsed = chunk.times[reached] + beyond * dt - chunk.times if history.timed else lengths
    alone = markov(fit.model) and (history.timed or not fit.model.baseline.coef.size)
    # Only rows that are known to follow one another can show a spike.
    position = locate(
        fit, history, filtered=not alone or (history.timed and bool(fit.model.outlier_shares.any()))
    )
    missing = np.zeros(position.states.shape, bool)
    missing[:, :d] = alone & np.isnan(chunk.values[:, :d])
    with np.errstate(over="ignore", invalid="ignore"):
        rows = recursion.advance(np.where(missing, 0.0, position.states), lengths)
        rows = finite(rows + position.levels(slice(None), elapsed)) * fit._scale
    if missing.any():  # A row that stands alone has nothing to fill its gaps from.
        rows[missing @ (np.linalg.matrix_power(recursion.transition != 0, steps)[:d].T)] = np.nan
    return rows


def finite(rows: Array) -> Array:
    if not np.isfinite(rows).all():
        raise ValueError("the fitted drift is not stable, and overflows over so many steps")
    return rows


def locate(fit: Fitted, history: History, filtered: bool = True) -> Position:
    """Filter the rows; or, if not `filtered`, take each as the state."""
    recursion, chunk = fit._recursion, history.chunk
    model, d = recursion.model, len(fit.names)
    rows, inputs = chunk.values[:, :d] / fit._scale, chunk.values[:, d:]
    if history.timed and model.baseline.coef.size:
        rows -= model.baseline(chunk.times)
    centres = history.centres[chunk.paths] / fit._scale
    centre_var = np.zeros(d)
    if (unknown := np.isnan(centres)).any():
        inferred, variance = _running_centres(recursion, rows, chunk.paths)
        centres, centre_var = np.where(unknown, inferred, centres), variance * unknown[-1]
    states, innovations = rows - centres, np.empty((0, d))
    if filtered:
        nowhere = {"centre": np.zeros(d), "path_centres": centres[:0], "baseline": Baseline(np.empty((d, 0)))}
        found = track(replace(model, **nowhere), replace(chunk, values=np.c_[states, inputs]))  # type: ignore[arg-type]
        states, innovations = found.states, found.innovations
    if np.isnan(inputs).any():
        import pandas as pd

        inputs = pd.DataFrame(inputs).ffill().to_numpy()
    states = np.c_[states, np.nan_to_num(inputs - model.input_centre), np.ones(len(rows))]
    position = Position(recursion, states, innovations, centres, centre_var, chunk.times)
    return position if history.timed or not model.baseline.coef.size else _placed(fit, position, chunk)


def _running_centres(recursion: Recursion, rows: Array, paths: Index) -> tuple[Array, Array]:
    """The posterior mean of each path's centre given its rows so far, and the last one's variance.

    The prior's variance is the scatter of the fit's own paths, or the path's own squared distance from them
    if that is larger (empirical Bayes), so that a path unlike them all is soon believed.
    """
    model, d = recursion.model, recursion.model.size
    seen = ~np.isnan(rows)
    sums = np.cumsum(np.stack([seen, np.where(seen, rows - model.centre, 0.0)]), axis=1)
    counts, totals = sums - np.concatenate([0 * sums[:, :1], sums], axis=1)[:, paths.searchsorted(paths)]
    # n rows of an autoregression that keeps a share r of itself are worth 1 + (n - 1)(1 - r)/(1 + r) draws.
    keeps = np.clip(recursion.transition.diagonal()[:d], 0, 1)
    information = (1 - keeps**2) * (1 + np.maximum(counts - 1, 0) * (1 - keeps) / (1 + keeps))
    offsets = totals / np.maximum(counts, 1)
    ratio = np.maximum(information * np.var(model.path_centres, axis=0), information * offsets**2 - 1)
    trust = np.where(keeps < 1, ratio / (1 + ratio), 1.0)
    return model.centre + trust * offsets, np.divide(
        trust[-1], information[-1], where=keeps < 1, out=0 * keeps
    )


def _later(baseline: Baseline, phases: Array, lengths: Array) -> Array:
    """The baseline's basis so long after it had these values: the waves turn, and the trend goes on."""
    waves = len(baseline.frequencies)
    turned = phases[:, :waves] + 1j * phases[:, waves : 2 * waves]
    turned = turned * np.exp(2j * np.pi * np.outer(lengths, baseline.frequencies))
    rest = np.tile(phases[:, 2 * waves :], (len(turned) // len(phases), 1))
    if len(baseline.trend):
        rest[:, 0] += lengths / np.diff(baseline.trend)
    return np.c_[turned.real, turned.imag, rest]


def _turn(model: Model) -> Array:
    """One step of the baseline's basis. A constant 1 after the basis makes that a matrix."""
    size = model.baseline.coef.shape[1]
    moved = _later(model.baseline, np.eye(size + 1, size), np.full(size + 1, model.dt))
    return np.block([[(moved[:-1] - moved[-1]).T, moved[-1:].T], [np.eye(1, size + 1, size)]])


def _placed(fit: Fitted, position: Position, chunk: Chunk) -> Position:
    """Infer the baseline's basis with a Kalman filter, from rows that were filtered as if it were zero.

    The filter is linear, so the baseline has left `response @ basis` in each state, and `design @ basis` in
    each innovation (de Jong's augmented filter). Before any row, every phase is as likely as another: each
    wave has mean 0 and variance 1/2. The trend and the shifts get the same prior, and a shift may happen once
    in as many rows as were fitted.
    """
    recursion, model = position.recursion, position.recursion.model
    baseline, d, loadings = model.baseline, model.size, model.baseline.coef
    size, shifts, turn = loadings.shape[1], len(baseline.shifts), _turn(model)
    back, loadings = np.linalg.inv(turn), np.c_[loadings, np.zeros(d)]
    wander = np.diag(np.r_[np.zeros(size - shifts), np.ones(shifts), 0] / fit.steps)
    precision = np.linalg.pinv(model.shock_cov, hermitian=True)
    first = np.linalg.pinv(fit._gram[:d, :d] / fit.steps + model.shock_cov, hermitian=True)

    states, innovations = position.states.copy(), position.innovations.copy()
    phases, identity = np.empty((len(states), size + 1)), np.eye(size + 1)
    for t, length in enumerate(chunk.steps):
        if t == 0 or length == 0:  # The first row of a path is a draw from the stationary law.
            mean, cov = identity[-1], np.diag(np.r_[np.full(size, 0.5), 0])
            response, settled = np.eye(states.shape[1], d) @ loadings, False
            design, weighted = loadings, loadings.T @ first
            errors = np.where(np.isnan(chunk.values[t, :d]), np.nan, states[t, :d])
        else:
            mean, cov, errors = turn @ mean, turn @ cov @ turn.T + wander, innovations[t]
            if not settled:
                before, carried = response, recursion.transition @ response @ back
                design = loadings - carried[:d]
                response, weighted = carried + recursion.gain[:, :d] @ design, design.T @ precision
                settled = np.allclose(response, before, rtol=1e-6, atol=1e-9)
        errors = errors - design @ mean
        seen = ~np.isnan(errors)
        cov = np.linalg.solve(identity + cov @ (weighted[:, seen] @ design[seen]), cov)
        phases[t] = mean = mean + cov @ (weighted[:, seen] @ errors[seen])
        states[t] -= response @ mean
        innovations[t] = errors if t and length else np.nan
    found = Phases(phases[:, :-1], (cov + cov.T)[:-1, :-1] / 2, response[:, :-1])
    return replace(position, states=states, innovations=innovations, phases=found)
