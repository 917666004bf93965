"""Match data that a fit has not seen to its series, and score the fit on them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxou import checks
from cvxou.checks import Array, Index
from cvxou.data import Chunk, Panel, read
from cvxou.data.names import column_name
from cvxou.data.names import listing, position
from cvxou.results import dynamics

if TYPE_CHECKING:
    from cvxou.results.fit import Fit


def positions(keys: Sequence[str | int], names: Sequence[str]) -> list[int]:
    """Where the series in a `names` argument are."""
    found = [position("names", key, names) for key in ([keys] if isinstance(keys, str | int) else keys)]
    if not found:
        raise ValueError("names must hold at least one series")
    return found


def match(argument: str, labels: Sequence[Any], names: Sequence[str]) -> list[int]:
    """Where each of the fit's series is among `labels`."""
    labels = [column_name(label) for label in labels]
    counts = Counter(labels)
    if wrong := [name for name in names if counts[name] != 1]:
        raise ValueError(
            f"{argument} must have exactly one column for each fitted series: see {listing(wrong)}"
        )
    places = {label: k for k, label in enumerate(labels)}
    return [places[name] for name in names]


def unwrap(argument: str, x: Any, names: tuple[str, ...]) -> tuple[Array, Callable[[Array], Any]]:
    """The rows of `x` in the fit's order, and a function that turns such rows back into the same kind."""
    if hasattr(x, "iloc") and x.ndim == 1 and len(names) == 1:
        return _rows(argument, x.to_frame(), names), lambda rows: type(x)(rows[:, 0], x.index, name=x.name)
    if hasattr(x, "iloc") and x.ndim == 1:  # one row of a pandas frame
        rows, _ = unwrap(argument, x.to_frame().T, names)
        return rows, lambda rows: type(x)(rows[0], x.index[match(argument, x.index, names)])
    if hasattr(x, "iloc"):
        x = x.iloc[:, match(argument, x.columns, names)]
        values = x.astype(object).where(x.notna(), np.nan) if x.isna().any(axis=None) else x
        return _rows(argument, values, names), lambda rows: type(x)(rows, x.index, x.columns)
    if hasattr(x, "get_columns"):  # Polars
        x = x[:, match(argument, x.columns, names)]
        return _rows(argument, x.to_numpy(), names), lambda rows: type(x)(rows, x.columns, orient="row")
    if np.ndim(x) == 1:  # one row; or one column, if there is only one series
        return _rows(argument, np.expand_dims(x, int(len(names) == 1)), names), np.ravel
    return _rows(argument, x, names), lambda rows: rows


def _rows(argument: str, values: Any, names: tuple[str, ...]) -> Array:
    rows = checks.array(argument, values, (None, len(names)), finite=False)
    if np.isinf(rows).any():
        raise ValueError(f"{argument} must not hold infinity")
    return rows


def open_panel(fit: Fit, data: Any, reading: dict[str, Any]) -> tuple[Panel, list[int]]:
    """Read `data`, and find the fit's series in it: by name, or in order if it is a bare array."""
    panel = data if isinstance(data, Panel) else read(data, **reading)
    bare = isinstance(data[0] if isinstance(data, list | tuple) else data, np.ndarray | list)
    if bare and len(panel.names) == len(fit.names):
        return panel, list(range(len(fit.names)))
    return panel, match("data", panel.names, fit.names)


def values_at(panel: Panel, rows: Index, columns: list[int]) -> Array:
    """Some rising rows of the data, which may be too large to hold whole."""

    def pick(chunk: Chunk) -> list[Array]:
        own = chunk.values[chunk.lead :]
        first, last = rows.searchsorted([chunk.start, chunk.start + len(own)])
        return [own[rows[first:last] - chunk.start][:, columns]] if first < last else []

    return np.concatenate(panel.reduce(pick, "Sampling"))


def skill(fit: Fit, step: dynamics.Transition, data: Any, reading: dict[str, Any]) -> float:
    """One pass over `data` that adds up each series' squared errors, and a random walk's."""
    panel, columns = open_panel(fit, data, reading)
    model = fit.model
    # Data that do not share the fit's clock are taken to be sampled as the fitted data were.
    clock = 1.0 if panel.unit == fit.unit or reading.get("dt") else model.dt / panel.dt
    own = dict(zip(fit.path_names, model.path_centres, strict=False))
    centres = np.array([own.get(name, model.centre) for name in panel.path_names])

    def squared_errors(chunk: Chunk) -> Array:
        ends = chunk.lead + np.flatnonzero(chunk.steps[chunk.lead :])
        values = chunk.values[:, columns] - centres[chunk.paths]
        before, after, times = values[ends - 1], values[ends], chunk.steps[ends] * clock
        regular = np.allclose(times, model.dt, rtol=1e-6, atol=0)
        errors = np.stack(
            [after - (step(before) if regular else dynamics.advance(model, before, times)), after - before]
        )
        return np.sum(errors**2, axis=1, where=~np.isnan(errors).any(axis=0))

    ours, walk = panel.reduce(squared_errors, "Scoring")
    if not walk.any():
        raise ValueError("data has no step in which a fitted series moves, so there is nothing to score")
    return float(1 - np.mean(ours[walk > 0] / walk[walk > 0]))
