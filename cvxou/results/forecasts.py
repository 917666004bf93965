"""The methods of a fit that look ahead."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cvxou import checks
from cvxou.checks import Array
from cvxou.data import Chunk, Panel, read
from cvxou.data.names import listing, position
from cvxou.results import conditioning, labels, new_data
from cvxou.results.conditioning import History
from cvxou.results.fitted import Fitted
from cvxou.results.futures import HISTORY, Futures
from cvxou.results.inference import frame, probability
from cvxou.results.signatures import forwards
from cvxou.simulation import Seed, generator, propagate

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_CELLS = 10**8
"""The most values in a forecast, its draws or an impulse response."""
HOLIDAYS = 3
"""The trading days in a row that coming inputs may skip."""


class Forecast(NamedTuple):
    """Each table has a row for each step ahead, dated if the data are, and a column for each series."""

    mean: DataFrame
    low: DataFrame
    high: DataFrame


def predict(fit: Fitted, x: Any, steps: int = 1, *, path: Any = None, inputs: Any = None) -> Any:
    """For each row of `x`, the forecast of the row `steps` later, from the rows up to it.

    Args:
        x: One row, an array, or a pandas or Polars frame, whose columns are matched by name. A frame's times
            set the length of each step and the phase of a season. Without times, the phase is inferred.
        steps: How many rows ahead.
        path: If each path has its own level, the name of the one to use. By default it is that of a frame's
            group column, or is inferred from the rows.
        inputs: The inputs in each row, if `x` does not hold them after its series.

    Returns:
        The same kind as `x`. A pandas frame is labelled by the time that each forecast is for.

    Example:
        >>> errors = (data - fit.predict(data, steps=3)).dropna()
    """
    history, order = new_data.arrange(fit, "x", x, path, inputs)
    chunk, steps = history.chunk, checks.count("steps", steps)
    if steps > MAX_CELLS:
        raise ValueError(f"steps must be at most {MAX_CELLS:,}")
    rows, table = np.empty((len(order), len(fit.names))), new_data.as_frame(x, fit.names)
    if len(order):
        rows[order] = conditioning.expected(fit, history, steps)
    if table is None:
        if places := new_data.among_columns(fit, np.shape(x)[-1:])[: len(fit.names)]:
            kept, rows = rows, np.full((len(rows), len(fit.columns)), np.nan)
            rows[:, places] = kept
        return rows.ravel() if np.ndim(x) == 1 else rows
    columns, index = table.columns[new_data.match("x", table.columns, fit.names)], table.index
    if not hasattr(x, "iloc"):
        return type(x)(rows, list(columns), orient="row")
    if len(order):
        reached, beyond = conditioning.targets(chunk, steps)
        clock, moved = fit.clock if history.timed else None, (order != np.arange(len(order))).any()
        index = labels.later(index[order] if moved else index, reached, beyond, clock, chunk.times[reached])
        index = index[np.argsort(order)] if moved else index
    if x.ndim == 2:
        return frame(rows, index, columns)
    if len(fit.names) == 1:
        return type(x)(rows[:, 0], index, name=x.name)
    return type(x)(rows[0], columns, name=None if x.name is None else index[0])


def forecast(
    fit: Fitted,
    steps: int = 10,
    *,
    level: float = 0.9,
    names: Sequence[str | int] | None = None,
    start: Any = None,
    inputs: Any = None,
    path: Any = None,
    draws: int = 2000,
    seed: Seed = 0,
) -> Forecast:
    """The expected rows ahead, with bands.

    The bands follow each series' current volatility, and include its jumps and the error in the drift.

    Args:
        steps: How many typical steps ahead.
        level: The share of outcomes that the bands should hold.
        names: The series to keep; all by default.
        start: The history to go on from: a row, an array, a frame or a file. By default, the fitted data.
        inputs: The inputs' values at each step ahead. Without them, each drifts back to its average, and the
            bands allow for not knowing them.
        path: If each path has its own level, the name of the one that `start` belongs to.
        draws: The number of simulated futures of which the bands are quantiles.
        seed: Of those draws.

    Returns:
        Three frames: `mean`, `low` and `high`. They are indexed by date if the data are, and else by step.

    Example:
        >>> mean, low, high = fit.forecast(8, level=0.8, start=data)
    """
    tail = (1 - probability("level", level)) / 2
    chosen = new_data.positions(fit.names if names is None else names, fit.names)
    futures, index = prepare(fit, steps, start, inputs, path, seed)
    low, high = futures.quantiles([tail, 1 - tail], chosen, size("draws", draws, fit))
    columns = [fit.names[k] for k in chosen]
    return Forecast(*(frame(rows, index[1:], columns) for rows in (futures.mean[:, chosen], low, high)))


def simulate(
    fit: Fitted, steps: int, *, start: Any = None, inputs: Any = None, path: Any = None, seed: Seed = None
) -> DataFrame:
    """Draw one future from the fitted model, with resampled errors.

    Args:
        steps: How many typical steps to take.
        start, inputs, path: As for `forecast`.
        seed: A whole number or a NumPy generator, to make the draw repeatable.

    Returns:
        A frame of steps + 1 rows, of which the first is the last of `start`.

    Example:
        >>> future = fit.simulate(100, seed=0)
    """
    futures, index = prepare(fit, steps, start, inputs, path, seed)
    position, d = futures.position, len(fit.names)
    filled = (position.states[-1:, :d] + position.levels(slice(-1, None), np.zeros(1))) * fit._scale
    first = futures.history.chunk.values[-1:, :d]
    return frame(np.r_[np.where(np.isnan(first), filled, first), futures.draw()], index, fit.names)


def impulse_response(fit: Fitted, source: str | int, steps: int = 20) -> DataFrame:
    """How every series is expected to move after `source` alone is raised by one of its own units.

    Args:
        source: A series; or an input, which is raised for one row.
        steps: How many typical steps to follow it for.

    Returns:
        A frame of steps + 1 rows, from the step of the impulse.

    Example:
        >>> fit.impulse_response(fit.names[0], steps=5)
    """
    recursion, d = fit._recursion, len(fit.names)
    k = position("source", source, fit.names + fit.input_names)
    states = np.zeros((size("steps", steps, fit) + 1, len(recursion.transition)))
    if k < d:
        states[0] = recursion.enters[:, k] / fit._scale[k]
    else:
        states[:2] = np.outer([1, -fit.model.input_persistence[k - d]], recursion.gain[:, k])
    propagate(recursion.transition, states)
    rows = conditioning.finite(states[:, :d]) * fit._scale
    return frame(rows, None, fit.names).rename_axis(index="step")


@forwards(read, without=["clock"])
def score(fit: Fitted, data: Any, **reading: Any) -> float:
    """Skill on new data, over their own steps of time.

    Args:
        data: Anything that `cvxou.fit` reads. The level of a path that the fit has not seen is inferred.
        **reading: How to read it, as for `cvxou.fit`.

    Returns:
        1 - (squared one-step error) / (a random walk's), averaged over the series that move.

    Example:
        >>> fit.score(data.tail(100))
    """
    new, d = new_data.NewData.read(fit, data, reading), len(fit.names)
    centres = new_data.path_centres(fit, None, new.panel.path_names)
    # Workers get only what they need: neither the panel, nor what the fit has yet to work out.
    timed, columns = new_data.on_axis(fit, new.panel), new.columns
    light = copy(fit)
    vars(light).update(validation=None, problem=None, path_sums=None)

    def squared_errors(chunk: Chunk) -> Array:
        chunk = replace(chunk, values=chunk.values[:, columns])
        ours = conditioning.expected(light, History(chunk, timed, centres), 1)
        ends = np.flatnonzero(chunk.steps)
        ends = ends[ends >= max(chunk.lead, 1)]
        errors = chunk.values[ends, :d] - np.stack([ours[ends - 1], chunk.values[ends - 1, :d]])
        return np.sum(errors**2, axis=1, where=~np.isnan(errors).any(axis=0))

    ours, walk = new.panel.reduce(squared_errors, "Scoring", lead=HISTORY // 4)
    if not walk.any():
        raise ValueError("data has no step in which a fitted series moves, so there is nothing to score")
    return float(1 - np.mean(ours[walk > 0] / walk[walk > 0]))


def history(fit: Fitted, start: Any, path: Any = None) -> History:
    """The last rows of `start`, or of the fitted data."""
    if start is None:
        if path is not None:
            raise ValueError("path needs start, because the fit keeps only the end of the last path")
        return conditioning.recent(fit)
    if isinstance(start, str | PathLike | Panel) or hasattr(start, "dask"):
        found = new_data.NewData.read(fit, start, {}).tail(HISTORY, path)
    else:
        found = new_data.arrange(fit, "start", start, path)[0]
        columns = ("values", "steps", "paths", "times")
        last = {name: getattr(found.chunk, name)[-HISTORY:] for name in columns}
        found = replace(found, chunk=replace(found.chunk, **last))
    absent = np.isnan(found.chunk.values[:, : len(fit.names)]).all(axis=0)
    if absent.any():
        raise ValueError(f"start must have a value of {listing(np.array(fit.names)[absent].tolist())}")
    return found


def ahead(fit: Fitted, past: History, steps: int) -> Any:
    """A pandas index for the last row of a history and the steps after it."""
    import pandas as pd

    if not (fit.clock.dated and past.timed):
        return pd.RangeIndex(steps + 1, name="step")
    return fit.clock.stamps(past.chunk.times[-1] + fit.model.dt * np.arange(steps + 1)).rename("time")


def prepare(fit: Fitted, steps: int, start: Any, inputs: Any, path: Any, seed: Seed) -> tuple[Futures, Any]:
    past, steps = history(fit, start, path), size("steps", steps, fit)
    index = ahead(fit, past, steps)
    inputs = None if inputs is None else _coming(fit, inputs, index)
    return Futures(fit, past, steps, inputs, generator(seed)), index


def _coming(fit: Fitted, inputs: Any, index: Any) -> Array:
    """The inputs at each step after the first label of `index`: by date if both have dates, else in order."""
    steps = len(index) - 1
    if hasattr(inputs, "iloc") and inputs.index.dtype.kind == index.dtype.kind == "M":
        places, wanted = fit.clock.times(inputs.index) / fit.model.dt, fit.clock.times(index) / fit.model.dt
        order = np.argsort(places, kind="stable")
        order = order[places[order] > wanted[0] + 0.5][:steps]
        late = np.abs(np.diff(places[order], prepend=wanted[0]) - 1)
        if (late > (HOLIDAYS if fit.clock.weekdays else 0.1)).any():
            raise ValueError(f"inputs must have a row for each step from {index[1]} on")
        inputs = inputs.iloc[order]
    rows = new_data.input_rows(fit, inputs)[:steps]
    if len(rows) < steps or np.isnan(rows).any():
        raise ValueError(f"inputs must have a value of each input for each of the {steps:,} steps ahead")
    return rows


def size(name: str, rows: int, fit: Fitted) -> int:
    if checks.count(name, rows) * len(fit._recursion.transition) > MAX_CELLS + rows:
        raise ValueError(f"{name} times the number of series and their lags must be at most {MAX_CELLS:,}")
    return int(rows)
