"""Settle which columns are the series, the time and the path, and turn tables into rows."""

import re
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cvxou.data.cells import MONTHS, floats, kind_of, refuse
from cvxou.data.clock import Clock
from cvxou.data.columns import distinct, find_roles, path_columns, telling_apart, time_columns, time_parts
from cvxou.data.names import INDEX, PATH, advice, find_column, listing
from cvxou.data.options import Options
from cvxou.data.rows import Rows
from cvxou.data.sources import HEAD_ROWS, Source, unmasked
from cvxou.data.stamps import Stamps, find_stamps
from cvxou.data.stream import Part, Reader, Stream

SERIES_KEY = re.compile(r"(unique|series|item).?id|series|variable|parameter|sensor|metric", re.I)
PERIODS = {f"q{k}": k for k in range(1, 5)} | {MONTHS[k]: k + 1 for k in range(12)}
LONG_CELLS = 2**27
"""A long table is reshaped in memory, so it may have at most this many cells in either shape."""


@dataclass(frozen=True)
class Layout:
    values: list[str]
    stamps: Stamps | None
    group: list[str]
    missing: list[str]

    def __call__(self, frame: Any, source: str, values: bool) -> Rows:
        """A table's rows, without those that have no time or path and no values either."""
        frame = _as_frame(frame)
        rows = Rows(
            _values(frame[self.values], source, self.missing) if values else np.empty((len(frame), 0))
        )

        def keep(known: np.ndarray, column: str, role: str) -> Any:
            if known.all():
                return slice(None)
            filled = ~np.isnan(rows.values).all(axis=1)
            refuse(~known & filled, frame[column], source, f"gives the row no {role}")
            return known

        for name in self.group:
            text = _labels(frame[name])
            known = keep(text != "", name, "path")
            rows = replace(rows, labels=text if rows.labels is None else rows.labels + ", " + text)[known]
            frame = frame[known]
        if self.stamps is None:
            return rows
        times, known = self.stamps.read(frame, source)
        return replace(rows[keep(known, next(iter(self.stamps.parts.values())), "time")], times=times)


def _as_frame(table: Any) -> pd.DataFrame:
    """A frame, in which months and quarters that have a column of their own are numbers."""
    frame = table if hasattr(table, "columns") else pd.DataFrame(table, dtype=float).add_prefix("x")
    for name in {"Month", "month", "MONTH", "Quarter", "quarter", "QUARTER"} & set(frame.columns.tolist()):
        found = (
            frame[name]
            .astype(str)
            .str.lower()
            .str.replace(r"^([a-z]{3})[a-z]*$", r"\1", regex=True)
            .map(PERIODS)
        )
        if found.count() > len(frame) / 2:
            frame = frame.assign(**{name: found})
    return frame


def _values(frame: pd.DataFrame, source: str, missing: list[str]) -> np.ndarray:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in frame.dtypes.tolist()):
        values = frame.to_numpy(float)
    else:
        values = np.array([floats(column, source, missing) for _, column in frame.items()]).T
    if (infinite := np.isinf(values)).any():
        column = np.argwhere(infinite)[0, 1]
        refuse(infinite[:, column], frame.iloc[:, column], source, "is not a finite number")
    return np.ascontiguousarray(values)


def _labels(column: pd.Series) -> np.ndarray:
    """Labels as text, which is empty where there is none."""
    codes, found = pd.factorize(column)
    text = (str(label).strip().removesuffix(".0" * isinstance(label, float)) for label in found)
    return np.array([*text, ""], object)[codes]


def _joined(source: Source, rows: int) -> pd.DataFrame:
    """The first rows as one frame, with a column that numbers the tables of a list."""
    if not (tables := list(source.tables(rows))):
        raise ValueError(f"{source.name} has no rows")
    paths, frames = [path for path, _ in tables], [_as_frame(table) for _, table in tables]
    if (names := frames[0].columns).has_duplicates:
        raise ValueError(f"{source.name} has more than one column named {names[names.duplicated()][0]!r}")
    frame = frames[0] if len(frames) == 1 else pd.concat(frames)
    return (
        frame
        if paths[0] is None
        else frame.assign(**{PATH: np.repeat(np.array(paths), list(map(len, frames)))})
    )


def table_reader(source: Source, options: Options) -> tuple[Reader, Clock, Source]:
    """How to read a table, what is known of its times, and its source, which is new if it was reshaped."""
    frame, name, fitted = _joined(source, HEAD_ROWS if source.streamed else 2**62), source.name, options.clock
    names, head = [key for key in frame.columns.tolist() if key != PATH], frame.iloc[:HEAD_ROWS]

    def given(option: str) -> list[str]:
        return [find_column(column, names, option) for column in getattr(options, option) or ()]

    def holding(frame: pd.DataFrame) -> Source:
        return replace(source, parts=[Part(name, frame)], streamed=False, compute=None)

    if fitted and options.time is None and set(same := fitted.source.split(", ")) <= set(names) - {INDEX}:
        options.time = same
    timing, long, group = given("time"), given("long"), [PATH] * (PATH in frame) + given("group")
    wanted = {*map(str, (*(options.columns or ()), *(options.inputs or ())))} - {*timing, *group}
    roles = find_roles(head, group + long[:1], source.index, wanted)
    labels = [key for key in names if roles[key] == "path labels" and key not in timing + long]
    if guessed := path_columns(frame, labels, group, source.streamed) if options.group is None else []:
        roles = find_roles(head, (group := group + guessed) + long[:1], source.index, wanted)
    if not source.numbered or (fitted and fitted.kind not in ("rows", "numbers")):
        roles |= {INDEX: "text"} if roles.get(INDEX) == "row numbers" else {}
    timing = time_columns(head, roles, group + long[:1]) if options.time is None else timing
    series = [key for key in names if roles[key] == "series" and key not in timing]

    def ask(keys: list[str]) -> ValueError:
        other = f"{advice('long', keys)} if it names the series" if timing else "group=False (--group none)"
        paths = (
            "join the tables and " * (PATH in group) + f"pass {advice('group', keys)} if it names the paths"
        )
        return ValueError(f"{name}: column {listing(keys)} seems to tell rows apart; {paths}, or {other}")

    untimed = not timing or (roles[timing[0]] == "row numbers" and head[timing[0]].is_unique)
    if guessed and ((untimed and not options.columns) or PATH in group):
        raise ask(guessed)
    words = [key for key in names if roles[key] in ("text", "path labels") and key not in timing]
    for key in filter(SERIES_KEY.fullmatch, words + series) if timing and options.long is None else ():
        if len(set(series) - {key}) == 1 and (source.streamed or 1 < frame[key].nunique() < len(frame) / 2):
            long = [key]
    if not long and (long := telling_apart(frame, group, timing, words, series)):
        series = [key for key in series if distinct(frame, [*long, key]) > distinct(frame, long)]
        if len(series) != 1 or long[0] not in words or options.long == []:
            raise ask(long)
    if (
        guessed
        and not long
        and len(series) == 1
        and timing
        and (source.streamed or distinct(frame, timing) < len(frame))
    ):
        raise ask(guessed)
    if long:
        if not timing:
            raise ValueError(f"{name}: a long table needs a time column; name it with time= (--time)")
        keys = [key for key in long if key == long[0] or key not in series]
        values = [key for key in long if key not in keys] or [key for key in series if key not in keys]
        frame = _joined(source, LONG_CELLS // len(names) + 1) if source.streamed else frame
        options.time, options.group, options.long = timing, [key for key in group if key != PATH], []
        options.notes.append(f"Each value of {listing(keys)} names a series.")
        return table_reader(holding(_widened(frame, keys, values, group + timing, options, name)), options)
    if not (group or source.streamed) and (paths := _restarts(frame, timing)) is not None:
        options.notes.append(f"A path starts wherever {timing[0]!r} starts again.")
        source, group = holding(frame.assign(**{PATH: paths})), [PATH]
    elif len(source.parts) > 50 and not (source.streamed or options.apart):  # each part costs a millisecond
        source = holding(frame)

    chosen, inputs = given("columns"), given("inputs")
    if both := {*group, *given("time")} & {*chosen, *inputs}:
        raise ValueError(f"columns= (--columns) names {both.pop()!r}, which gives the time or the path")
    if not (series := [key for key in chosen or series if key not in inputs]):
        raise ValueError(f"{name} has no columns of numbers to fit")
    if (
        not (chosen or timing)
        and sum(kind_of(key) == "date" or "1900" < key < "2100" and len(key) == 4 for key in series)
        > 0.9 * len(series)
        > 9
    ):
        raise ValueError(f"{name} has dates for column names; time must run down the rows, so transpose it")
    used = {INDEX, *timing, *group, *series, *inputs}
    left_out = [f"{key} ({roles[key]})" for key in names if key not in used and not chosen]
    options.notes += [f"Not fitted as series: {listing(left_out)}."] * bool(left_out)
    options.notes += [f"Paths are told apart by {listing(guessed)}."] * bool(guessed)
    stamps = find_stamps(frame, time_parts(head, timing, roles), options, name) if timing else None
    layout = Layout(series + inputs, stamps, group if source.parts[0].path is None else [], options.words)
    return Reader(layout, (*series, *inputs), len(series)), stamps.clock() if stamps else Clock(), source


def _restarts(frame: pd.DataFrame, timing: list[str]) -> np.ndarray | None:
    """The number of each row's path, if a column of numeric times keeps going back to its first value."""
    if len(timing) != 1 or frame[timing[0]].dtype.kind not in "fiu":
        return None
    times = floats(frame[timing[0]], "data")
    starts = np.r_[True, np.diff(times) <= 0]
    return starts.cumsum() - 1 if 1 < starts.sum() <= len(times) / 2 and np.ptp(times[starts]) == 0 else None


def _widened(
    frame: pd.DataFrame, keys: list[str], values: list[str], by: list[str], options: Options, source: str
) -> pd.DataFrame:
    """A table with a row for each series and time, as one with a column for each series."""
    rows = Layout(values, None, keys, options.words)(frame, source, True)
    index = frame.loc[np.all([_labels(frame[key]) != "" for key in keys], axis=0), by]
    (codes, names), flat = pd.factorize(rows.labels), index.reset_index(drop=True)
    options.limit_width(source, (len(names) * len(values),))
    # A time that is repeated for a series gets a second row, and is judged with the order of the rows.
    again = flat.groupby([*by, codes], dropna=False).cumcount()
    places = flat.groupby([*by, again], sort=False, dropna=False).ngroup().to_numpy()
    index = index.iloc[np.unique(places, return_index=True)[1]]
    if max(frame.size, len(index) * len(names) * len(values)) > LONG_CELLS:
        raise ValueError(f"{source} is past the limit of {LONG_CELLS:,} cells for a long table")
    wide = np.full((len(index), len(values), len(names)), np.nan)
    wide[places, :, codes] = rows.values
    columns = [f"{value} {name}" if len(values) > 1 else name for value in values for name in names]
    return pd.concat([index, pd.DataFrame(wide.reshape(len(wide), -1), index.index, columns)], axis=1)


def attach(stream: Stream, clock: Clock, options: Options) -> tuple[Stream, Clock]:
    """Share out the times and inputs that were passed apart from the data."""
    lengths = stream.each(_length, [(part,) for part in stream.parts])
    paths = np.bincount([part.path or 0 for part in stream.parts], lengths).astype(int).tolist()
    rows, names = Rows(np.empty((sum(paths), 0))), stream.reader.names
    for option, given in options.apart.items():
        # They may be given for all the rows, for each path, or once for paths of equal length.
        listed = isinstance(given, list | tuple | np.ndarray) and len(given) > 0
        each = listed and np.ndim(given[0]) > (option == "inputs")
        tables = [
            table.to_pandas() if hasattr(type(table), "to_pandas") else table
            for table in (given if each else [given])
        ]
        frames = [pd.DataFrame(unmasked(t) if isinstance(t, np.ndarray) else t) for t in tables]
        if set(paths) == set(found := list(map(len, frames))) and not each:
            frames *= len(paths)
        elif found != (paths if each else [sum(paths)]):
            raise ValueError(f"{option} must cover each row, but has {sum(found):,} for {sum(paths):,} rows")
        if option == "inputs":
            frame = pd.concat(frames, ignore_index=True)
            names += tuple(f"u{key}" if isinstance(key, Integral) else str(key) for key in frame.columns)
            rows = replace(rows, values=_values(frame, "inputs=", options.words))
        else:
            frame = pd.concat([table.iloc[:, 0] for table in frames], ignore_index=True).to_frame("time")
            stamps = find_stamps(frame, time_parts(frame, ["time"], {}), options, "time=")
            times, known = stamps.read(frame, "time=")
            refuse(~known, frame["time"], "time=", "is not a time")
            rows, clock = replace(rows, times=times), replace(stamps.clock(), source="")
    if len(set(names)) < len(names):
        raise ValueError("inputs= must not share a name with a series, or with each other")
    ends = np.cumsum([0, *lengths])
    parts = [replace(part, beside=rows[ends[k] : ends[k + 1]]) for k, part in enumerate(stream.parts)]
    return replace(stream, parts=parts, reader=replace(stream.reader, names=names)), clock


def _length(part: Part, reader: Reader) -> int:
    return sum(map(len, reader.batches(part, values=False)))
