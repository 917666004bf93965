"""Match data that a fit has not seen to its series, its clock and its paths."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from cvxou import checks
from cvxou.checks import Array, Index
from cvxou.data import Chunk, Panel, read
from cvxou.data.clock import UNITS
from cvxou.data.names import column_name, listing, position
from cvxou.data.rows import without_codes
from cvxou.results.conditioning import History, markov
from cvxou.results.fitted import Fitted

PLACE = "cvxou row"
"""A column that is added to a frame, to learn where the reader puts each row."""


def positions(keys: Sequence[str | int], names: Sequence[str]) -> list[int]:
    """Where the series in a `names` argument are."""
    found = [position("names", key, names) for key in ([keys] if isinstance(keys, str | int) else keys)]
    if not found:
        raise ValueError("names must hold at least one series")
    return found


def match(argument: str, labels: Sequence[Any], names: Sequence[str]) -> list[int]:
    """Where each of `names` is among `labels`."""
    labels = [column_name(label) for label in labels]
    counts = Counter(labels)
    if wrong := [name for name in names if counts[name] != 1]:
        raise ValueError(f"{argument} must have exactly one column for each of {listing(wrong)}")
    places = {label: k for k, label in enumerate(labels)}
    return [places[name] for name in names]


def as_frame(x: Any, names: Sequence[str]) -> Any:
    """A pandas or Polars table as a pandas frame; None for anything else."""
    if hasattr(x, "get_columns"):
        return x.to_pandas()
    if not hasattr(x, "iloc") or x.ndim == 2:
        return x if hasattr(x, "iloc") else None
    return x.to_frame(names[0]) if len(names) == 1 else x.to_frame().T.infer_objects()


def numbers(argument: str, x: Any, names: Sequence[str]) -> Array:
    """The columns `names` of a table, by name; or an array's, by position. Missing cells are NaN."""
    if (frame := as_frame(x, names)) is not None:
        x = frame.iloc[:, match(argument, frame.columns, names)]
        x = x.astype(object).where(x.notna(), np.nan) if x.isna().any(axis=None) else x
    elif isinstance(x, np.ma.MaskedArray) or (isinstance(x, list | tuple) and any(map(np.ma.isMA, x))):
        x = np.ma.asarray(x, dtype=float).filled(np.nan)
    if np.ndim(x) == 1:  # This is one row; or one column, if there is only one series.
        x = np.expand_dims(x, int(len(names) == 1))
    rows = checks.array(argument, x, (None, len(names)), finite=False)
    if np.isinf(rows).any():
        raise ValueError(f"{argument} must not hold infinity")
    return rows


def path_centres(fit: Fitted, path: Any, names: Sequence[str]) -> Array:
    """The centre of each of the paths called `names`, or of the one that the argument `path` names."""
    model = fit.model
    number = None if path is None else position("path", path, fit.path_names)
    if not len(model.path_centres):
        return np.tile(model.centre, (len(names), 1))
    if number is not None:
        return np.tile(model.path_centres[number], (len(names), 1))
    # Paths that are merely numbered in order need not be the fit's.
    numbered = list(names) == [str(k) for k in range(len(names))]
    known = {} if numbered else dict(zip(fit.path_names, model.path_centres, strict=True))
    return np.array([known.get(name, np.full(model.size, np.nan)) for name in names])


def arrange(fit: Fitted, argument: str, x: Any, path: Any, inputs: Any = None) -> tuple[History, Index]:
    """The rows of an array or a frame in time order, and the place in `x` of each."""
    frame, columns = as_frame(x, fit.names), fit.names + fit.input_names
    if frame is None and (places := among_columns(fit, np.shape(x)[-1:])):
        x = np.ma.asarray(x)[..., places]
    if inputs is not None:
        rows, driving = numbers(argument, x, fit.names), input_rows(fit, inputs)
        if len(driving) != len(rows):
            raise ValueError(f"inputs must have a row for each of the {len(rows):,} in {argument}")
        rows = np.c_[rows, driving]
    elif fit.input_names and frame is None and np.shape(x)[-1:] != (len(columns),):
        raise ValueError(f"{argument} must hold the series and then the inputs {listing(fit.input_names)}")
    else:
        rows = numbers(argument, x if frame is None else frame, columns)
    rows, order, dt = without_codes(rows, fit.codes), np.arange(len(rows)), fit.model.dt
    times = np.arange(len(rows), dtype=float) * dt
    chunk = Chunk(values=rows, steps=np.where(order, dt, 0.0), paths=0 * order, times=times, start=0, lead=0)
    timed, names = False, ["0"]
    if frame is not None and len(rows) and (panel := _layout(fit, argument, frame)):
        laid = panel.head(panel.rows)
        order, timed, names = laid.values[:, 0].astype(np.intp), on_axis(fit, panel), list(panel.path_names)
        chunk = replace(laid, values=rows[order])
    centres = path_centres(fit, path, names)
    if fit._format_1:  # It forecasts any path but the one named from the pooled centre.
        centres = np.where(np.isnan(centres), fit.model.centre, centres)
    return History(chunk, timed, centres), order


def among_columns(fit: Fitted, width: tuple[int, ...]) -> list[int]:
    """Where the series and inputs are in an array this wide, if it holds series that were set aside."""
    count = len(fit.columns)
    if count == len(fit.names) or width not in ((count,), (count + len(fit.input_names),)):
        return []
    if width == (len(fit.names) + len(fit.input_names),):
        return []
    return [*map(fit.columns.index, fit.names), *range(count, width[0])]


def input_rows(fit: Fitted, inputs: Any) -> Array:
    if not fit.input_names:
        raise ValueError("inputs were given, but this fit has none")
    return numbers("inputs", inputs, fit.input_names)


def _layout(fit: Fitted, argument: str, frame: Any) -> Panel | None:
    """A frame's times and paths as the reader finds them, with each row's place as its only series."""
    if fit._format_1 or not (fit.clock.timed or len(fit.path_names) > 1):
        return None
    used = {*fit.names, *fit.input_names}
    rest = frame.loc[:, [column_name(label) not in used for label in frame.columns]]
    rest = rest.set_axis([column_name(label) for label in rest.columns], axis=1)
    options: dict[str, Any] = {"time": None if fit.clock.timed else False, "missing": []}
    if len(fit.path_names) > 1:  # A column that holds only the names of the fit's paths tells them apart.
        known = [name for name in rest if set(rest[name].astype(str).unique()) <= set(fit.path_names)]
        options["group"] = next((name for name in known if name not in fit.clock.source.split(", ")), None)
    try:
        panel = read(
            rest.assign(**{PLACE: np.arange(len(rest))}), clock=fit.clock, columns=[PLACE], **options
        )
        if panel.rows != len(frame):
            raise ValueError("every row must have a time of its own")
    except ValueError as error:
        if markov(fit.model) and not fit.model.baseline.coef.size:  # Each row can stand alone.
            return None
        cause = str(error).removeprefix("data: ").partition(";")[0]
        raise ValueError(f"{argument} cannot be put in time order, because {cause}") from None
    return panel


def on_axis(fit: Fitted, panel: Panel) -> bool:
    """Whether new data's times mean what the fit's did."""
    return fit.clock.timed and panel.clock.timed


@dataclass(frozen=True)
class NewData:
    """Data of any kind and size, read on a fit's clock."""

    fit: Fitted
    panel: Panel
    columns: list[int]
    """Where the fit's series, and then its inputs, are in a chunk."""

    @staticmethod
    def read(fit: Fitted, data: Any, reading: dict[str, Any], own_clock: bool = False) -> NewData:
        """Find the fit's series by name, or in order if the data are bare arrays.

        With `own_clock`, the data are read as `cvxou.fit` reads them, so the same rows are left out.
        """
        first = data[0] if isinstance(data, list | tuple) and len(data) else data
        named = isinstance(first, str | PathLike | Panel) or hasattr(first, "columns")
        named &= not (isinstance(first, str | PathLike) and str(first).endswith(".npy"))
        wanted = fit.names + fit.input_names
        if named and "columns" not in reading and not own_clock:
            reading = reading | {"columns": list(fit.names if "inputs" in reading else wanted)}
        panel = read(data, clock=None if own_clock else fit.clock, **reading)
        if fit._format_1 and fit.unit in UNITS and panel.clock.dated and not reading.get("dt"):
            dt = panel.clock.typical / UNITS[fit.unit]  # It has no clock, but its unit is a real one.
            panel = replace(panel, clock=replace(panel.clock, dt=dt))
        found = panel.names + panel.input_names
        places = list(range(len(found))) if len(found) == len(wanted) else among_columns(fit, (len(found),))
        if named or len(places) != len(wanted):
            places = match("data", found, wanted)
        if len(fit.codes) and reading.get("missing") is None:
            panel = panel.with_codes(fit.codes, places)
        return NewData(fit, panel, places)

    def tail(self, rows: int, path: Any = None) -> History:
        first = max(self.panel.rows - rows, 0)
        window = self.panel.window(first, self.panel.rows)
        centres = path_centres(self.fit, path, self.panel.path_names)[-len(window.path_names) :]
        chunk = window.head(window.rows)
        chunk = replace(chunk, values=chunk.values[:, self.columns])
        return History(chunk, on_axis(self.fit, self.panel), centres)


def rows_at(panel: Panel, rows: Index, columns: list[int]) -> tuple[Array, Array]:
    """The times of some rising rows, and their values in some columns."""

    def pick(chunk: Chunk) -> list[Array]:
        first, last = rows.searchsorted([chunk.start, chunk.start + len(chunk.steps)])
        places = rows[first:last] - chunk.start
        return [np.c_[chunk.times[places], chunk.values[places][:, columns]]]

    found = np.concatenate(panel.reduce(pick, "Sampling", lead=0))
    return found[:, 0], found[:, 1:]
