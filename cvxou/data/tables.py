"""Turn frames into rows, once the part that each column plays is known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cvxou.data.cells import MONTHS, floats, refuse
from cvxou.data.clock import Clock
from cvxou.data.columns import time_parts
from cvxou.data.options import Options
from cvxou.data.rows import Rows
from cvxou.data.sources import unmasked
from cvxou.data.stamps import Stamps, find_stamps
from cvxou.data.stream import Part, Source

PERIODS = {f"q{k}": k for k in range(1, 5)} | {MONTHS[k]: k + 1 for k in range(12)}


@dataclass(frozen=True)
class Layout:
    values: list[str]
    stamps: Stamps | None
    group: list[str]
    missing: list[str]

    def __call__(self, table: Any, part: Part) -> Rows:
        """A table's rows, without those that have no time or path and no values either."""
        frame, source = as_frame(table), part.name
        rows = Rows(values_of(frame[[name for name in self.values if name in frame]], source, self.missing))

        def keep(known: np.ndarray, column: str, role: str) -> Any:
            if known.all():
                return slice(None)
            filled = ~np.isnan(rows.values).all(axis=1)
            refuse(~known & filled, frame[column], source, f"gives the row no {role}")
            return known

        for name in self.group:
            text = labels_of(frame[name])
            known = keep(text != "", name, "path")
            rows = replace(rows, labels=text if rows.labels is None else rows.labels + ", " + text)[known]
            frame = frame[known]
        if self.stamps is None:
            return rows
        times, known = self.stamps.read(frame, source)
        return replace(rows[keep(known, next(iter(self.stamps.parts.values())), "time")], times=times)


def as_frame(table: Any) -> pd.DataFrame:
    """A frame, in which months and quarters that have a column of their own are numbers."""
    frame = table if hasattr(table, "columns") else pd.DataFrame(table, dtype=float).add_prefix("x")
    for name in {"Month", "month", "MONTH", "Quarter", "quarter", "QUARTER"} & set(frame.columns.tolist()):
        words = frame[name].astype(str).str.lower().str.replace(r"^([a-z]{3})[a-z]*$", r"\1", regex=True)
        if (found := words.map(PERIODS)).count() > len(frame) / 2:
            frame = frame.assign(**{name: found})
    return frame


def values_of(frame: pd.DataFrame, source: str, missing: list[str]) -> np.ndarray:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in frame.dtypes.tolist()):
        values = frame.to_numpy(float)
    else:
        values = np.array([floats(column, source, missing) for _, column in frame.items()]).T
    if (infinite := np.isinf(values)).any():
        column = np.argwhere(infinite)[0, 1]
        refuse(infinite[:, column], frame.iloc[:, column], source, "is not a finite number")
    return np.ascontiguousarray(values)


def labels_of(column: pd.Series) -> np.ndarray:
    """Labels as text, which is empty where there is none."""
    codes, found = pd.factorize(column)
    text = (str(label).strip().removesuffix(".0" * isinstance(label, float)) for label in found)
    return np.array([*text, ""], object)[codes]


def attach(source: Source, clock: Clock, options: Options) -> tuple[Source, Clock]:
    """Share out the times and inputs that were passed apart from the data."""
    lengths = source.each(lambda part: sum(map(len, part.batches())), [(part,) for part in source.parts])
    paths = np.bincount([part.path or 0 for part in source.parts], lengths).astype(int).tolist()
    rows, names = Rows(np.empty((sum(paths), 0))), source.columns
    if "inputs" in options.apart:
        frame = pd.concat(_covering(paths, "inputs", options.apart["inputs"]), ignore_index=True)
        options.inputs = [f"u{key}" if isinstance(key, Integral) else str(key) for key in frame.columns]
        names += tuple(options.inputs)
        rows = Rows(values_of(frame, "inputs=", options.words))
    if "time" in options.apart:
        columns = [table.iloc[:, 0] for table in _covering(paths, "time", options.apart["time"])]
        frame = pd.concat(columns, ignore_index=True).to_frame("time")
        stamps = find_stamps(frame, time_parts(frame, ["time"], {}), options, "time=")
        times, known = stamps.read(frame, "time=")
        refuse(~known, frame["time"], "time=", "is not a time")
        rows, clock = replace(rows, times=times), replace(stamps.clock(), source="")
    ends = np.cumsum([0, *lengths])
    stages = [partial(_beside, rows[ends[k] : ends[k + 1]]) for k in range(len(lengths))]
    parts = [replace(part, stages=(*part.stages, stages[k])) for k, part in enumerate(source.parts)]
    return replace(source, parts=parts, columns=names), clock


def _beside(more: Rows, batches: Iterator[Rows], part: Part) -> Iterator[Rows]:
    for rows in batches:
        share, more = more[: len(rows)], more[len(rows) :]
        values = np.c_[rows.values, share.values] if share.values.size else rows.values
        yield Rows(values, rows.times if share.times is None else share.times, rows.labels)


def _covering(paths: list[int], option: str, given: Any) -> list[pd.DataFrame]:
    """Frames for paths of these lengths, from one table for all, one for each, or one that they share."""
    listed = isinstance(given, list | tuple | np.ndarray) and len(given) > 0
    each, frames = listed and np.ndim(given[0]) > (option == "inputs"), []
    for table in given if each else [given]:
        table = table.to_pandas() if hasattr(type(table), "to_pandas") else table
        frames.append(pd.DataFrame(unmasked(table) if isinstance(table, np.ndarray) else table))
    if set(paths) == set(found := list(map(len, frames))) and not each:
        return frames * len(paths)
    if found != (paths if each else [sum(paths)]):
        raise ValueError(f"{option} must cover each row, but has {sum(found):,} for {sum(paths):,} rows")
    return frames
