"""Memory: a step depends on the last few increments, as well as on the levels."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtrc, ndtr

from cvxou import checks
from cvxou.checks import Array, Index
from cvxou.data import Panel
from cvxou.estimation.model import Drivers
from cvxou.estimation.sample import CROSS_LAGS, LEVEL, Check, Sample
from cvxou.estimation.state import State

TEST = "autocorrelation"

SHARED_LAGS = 3
"""Edges get as many lags as the median series has of its own, up to this. Longer delays must be evident."""

USUAL_LAGS, MOST_LAGS = 60, 200
"""The search goes to the first, or over two of the longest seasons that fit within the second."""

MOST_COLUMNS = 1200
"""Lags times series stops here, or at three lags, because the sums grow with its square."""

MOST_IMPOSED = 6000
"""The same limit, for lags that the user asks for."""


def _own(sample: Sample) -> Check:
    """A portmanteau test of the series' own autocorrelations, over the first 1, 2, ... lags."""
    squares = [sample.autocorrelation(lag).diagonal() ** 2 for lag in range(1, CROSS_LAGS + 1)]
    # The fit absorbs most of the first autocorrelation, so that one is measured beside the level.
    squares[0] = squares[0] / np.maximum(sample.pairs(1)[0] ** -1 / sample.echo.errors**2, 0.1)
    totals, lags = np.cumsum(squares, axis=0), np.arange(1, CROSS_LAGS + 1)
    tails = chdtrc(lags * sample.size, totals.sum(axis=1)), sample.size * chdtrc(lags, totals.max(axis=1))
    # With few steps the series cannot be whitened, and a sum over them would show each one's small bias.
    least = np.min(tails if sample.count >= 3 * sample.size else tails[1])
    return Check(float(totals[-1].mean() / CROSS_LAGS), min(2 * CROSS_LAGS * float(least), 1.0))


def _cross(sample: Sample) -> Array:
    """At each lag, the p-value of the largest correlation between one series and another's past."""
    d, off = sample.size, 1 - np.eye(sample.size)
    largest = np.array([np.abs(sample.autocorrelation(lag) * off).max() for lag in range(1, CROSS_LAGS + 1)])
    return np.minimum(2 * CROSS_LAGS * d * d * ndtr(-largest), 1.0)


def check(sample: Sample) -> Check:
    if sample.count < 20 or sample.brief:
        return Check()
    own = _own(sample)
    return Check(own.statistic, min(2 * own.p_value, 2 * _cross(sample).min(), 1.0))


def propose(sample: Sample) -> State | None:
    state, d = sample.state, sample.size
    run = sample.count / max(np.sum(sample.rows.ratios == 0), 1)
    spans = 2 + 2 / (state.model.baseline.frequencies * state.model.dt)
    wanted = spans[spans <= MOST_LAGS].max(initial=USUAL_LAGS)
    most = int(min(wanted, max(MOST_COLUMNS // d, 3), sample.count / 20, max(run / 10, 2)))
    if most < 2 or state.model.measurement_var.any() or state.cross_lags > CROSS_LAGS:
        return None
    present = np.sum(
        state.pattern[:, : state.model.lags * d].reshape(d, -1, d).diagonal(0, 0, 2) == 0, axis=0
    )
    orders = np.maximum(_orders(sample, most), present)
    cross_lags = max(state.cross_lags, min(int(np.median(orders)), SHARED_LAGS))
    if state.model.lags > 1 or not _own(sample).rejected:  # the series' own memory shows in the others' too
        cross_lags = min(max(cross_lags, np.flatnonzero(_cross(sample) < LEVEL).max(initial=-1) + 2), most)
    if cross_lags <= state.cross_lags and np.array_equal(orders, np.maximum(present, 1)):
        return None
    # Drivers that were found first may have stood in for the memory, so they must pass their test again.
    model = replace(state.model, drivers=Drivers.none(d))
    return with_lags(replace(state, model=model), orders, cross_lags)


def _orders(sample: Sample, most: int) -> Index:
    """Each series' own lags: by Akaike's criterion for all of them, and then for each within that."""
    rows, orders = sample.rows, np.arange(most)
    usable = rows.used[most:] & (rows.paths[most:] == rows.paths[:-most])
    count, criteria = usable.sum(), np.zeros((sample.size, most))
    # The last row and the increments before it span the past, and are far less alike than the rows are.
    levels, increments = rows.states[most - 1 : -1].T, np.diff(rows.states[:-1], axis=0).T.copy()
    past = np.empty((most + 2, len(usable)), np.float32)
    for series in range(sample.size if count > 2 * most else 0):
        past[0] = 1
        past[1] = levels[series] - levels[series].mean()
        past[-1] = sample.innovations[most:, series]
        past[2:-1] = sliding_window_view(increments[series], len(usable))[::-1]
        past *= usable
        products = (past @ past.T).astype(float)
        lower = np.linalg.cholesky(products + np.diag(1e-5 * products.diagonal() + 1e-30))
        deviances = (
            count * np.log(np.cumsum(lower[-1, ::-1] ** 2)[::-1][2:]) / sample.clustering[series, series]
        )
        criteria[series] = deviances + 2 * orders * count / (count - orders - 3)
    return criteria[:, : criteria.sum(axis=0).argmin() + 1].argmin(axis=1) + 1


def checked_lags(lags: int, panel: Panel) -> int:
    most = min(MOST_LAGS, MOST_IMPOSED // len(panel.names))
    if checks.count("lags", lags) > most:
        raise ValueError(f"lags must be at most {most} for {len(panel.names)} series, not {lags}")
    return int(lags)


def with_lags(state: State, orders: Index, cross_lags: int) -> State:
    """Each series' own lags are free, and an edge's later lags follow the pattern of its first."""
    model, d = state.model, state.model.size
    orders = np.maximum(orders, cross_lags)
    edges, own = np.where(np.eye(d, dtype=bool), np.inf, state.pattern[:, :d]), model.lags * d
    blocks = [state.pattern[:, :d]]
    for lag in range(1, orders.max()):
        blocks.append(edges.copy() if lag < cross_lags else np.full((d, d), np.inf))
        np.fill_diagonal(blocks[-1], np.where(lag < orders, 0.0, np.inf))
    coef = np.hstack([model.coef[:, :own], np.zeros((d, len(blocks) * d - own)), model.coef[:, own:]])
    pattern = np.hstack([*blocks, state.pattern[:, own:]])
    model = replace(model, coef=coef)
    return replace(state, model=model, pattern=pattern, cross_lags=int(cross_lags))


def describe(state: State, panel: Panel) -> str:
    if state.model.lags == 1:
        return ""
    others = "the last row" if state.cross_lags == 1 else f"the last {state.cross_lags} rows"
    own = f"up to {state.model.lags} past rows of its own series"
    return f"A step depends on {own}, and on {others} of the others."
