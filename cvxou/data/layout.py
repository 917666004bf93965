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


@dataclass
class Columns:
    """The part that each column of a table plays."""

    frame: pd.DataFrame
    """All the rows of a table in memory, or the first rows of a stream."""
    roles: dict[str, str]
    time: list[str]
    group: list[str]
    guessed: list[str]
    """The columns of `group` that the user did not name."""
    long: list[str]

    def having(self, *roles: str) -> list[str]:
        return [key for key, role in self.roles.items() if role in roles and key not in self.time]

    def question(self, source: str, keys: list[str]) -> ValueError:
        paths = "join the tables and " * (PATH in self.group) + f"pass {advice('group', keys)}"
        other = f"{advice('long', keys)} if it names series" if self.time else "group=False (--group none)"
        column = f"{source}: column {listing(keys)}"
        return ValueError(f"{column} seems to tell rows apart; {paths} if it names paths, or {other}")


def _given(frame: pd.DataFrame, options: Options, option: str) -> list[str]:
    wanted = getattr(options, option) or ()
    return [find_column(key, frame.columns.drop(PATH, errors="ignore").tolist(), option) for key in wanted]


def _paths_and_time(source: Source, options: Options) -> Columns:
    """Identifiers tell the paths apart, and the time is then looked for within each path."""
    frame, fitted = _joined(source, HEAD_ROWS if source.streamed else 2**62), options.clock
    if fitted and options.time is None and set(same := fitted.source.split(", ")) <= {*frame} - {INDEX}:
        options.time = same
    time, long, group = (_given(frame, options, option) for option in ("time", "long", "group"))
    head, group, guessed = frame.iloc[:HEAD_ROWS], [PATH] * (PATH in frame) + group, []
    wanted = {*map(str, (*(options.columns or ()), *(options.inputs or ())))} - {*time, *group}
    roles = find_roles(head, group + long[:1], source.index, wanted)
    labels = [key for key, role in roles.items() if role == "path labels" and key not in time + long]
    if options.group is None and (guessed := path_columns(frame, labels, group, source.streamed)):
        roles = find_roles(head, (group := group + guessed) + long[:1], source.index, wanted)
    if roles.get(INDEX) == "row numbers" and (not source.numbered or (fitted and fitted.dated)):
        roles[INDEX] = "text"
    time = time_columns(head, roles, group + long[:1]) if options.time is None else time
    found = Columns(frame, roles, time, group, guessed, long)
    untimed = not time or (roles[time[0]] == "row numbers" and head[time[0]].is_unique)
    if guessed and ((untimed and not options.columns) or PATH in group):
        raise found.question(source.name, guessed)
    return found


def _long_columns(found: Columns, source: Source, options: Options) -> tuple[list[str], list[str]]:
    """The columns that name the series of a long table, if it is one, and those that hold their values."""
    frame, series, words = found.frame, found.having("series"), found.having("text", "path labels")
    if found.long:
        if not found.time:
            raise ValueError(f"{source.name}: a long table needs a time column; name it with time= (--time)")
        keys = [key for key in found.long if key not in series]
        return keys, [key for key in found.long if key in series] or series
    for key in filter(SERIES_KEY.fullmatch, words + series) if found.time and options.long is None else ():
        values = [other for other in series if other != key]
        if len(values) == 1 and (source.streamed or 1 < frame[key].nunique() < len(frame) / 2):
            return [key], values
    if keys := telling_apart(frame, found.group, found.time, words, series):
        series = [key for key in series if distinct(frame, [*keys, key]) > distinct(frame, keys)]
        if len(series) != 1 or keys[0] not in words or options.long == []:
            raise found.question(source.name, keys)
    lone = found.guessed and found.time and len(series) == 1 and not (keys or options.clock)
    if lone and (source.streamed or distinct(frame, found.time) < len(frame)):  # its paths may be series
        raise found.question(source.name, found.guessed)
    return keys, series


def table_reader(source: Source, options: Options) -> tuple[Reader, Clock, Source]:
    """How to read a table, what is known of its times, and its source, which is new if it was reshaped."""
    found, name, notes = _paths_and_time(source, options), source.name, options.notes
    frame, time, group = found.frame, found.time, found.group
    keys, series = _long_columns(found, source, options)

    def holding(frame: pd.DataFrame) -> Source:
        return replace(source, parts=[Part(name, frame)], streamed=False, compute=None)

    if keys:
        frame = _joined(source, LONG_CELLS // frame.shape[1] + 1) if source.streamed else frame
        options.time, options.group, options.long = time, [key for key in group if key != PATH], []
        notes.append(f"Each value of {listing(keys)} names a series.")
        return table_reader(holding(_widened(frame, keys, series, group + time, options, name)), options)
    if not (group or source.streamed) and (paths := _restarts(frame, time)) is not None:
        notes.append(f"A path starts wherever {time[0]!r} starts again.")
        source, group = holding(frame.assign(**{PATH: paths})), [PATH]
    elif len(source.parts) > 50 and not (source.streamed or options.apart):  # each part costs a millisecond
        source = holding(frame)

    chosen, inputs = _given(frame, options, "columns"), _given(frame, options, "inputs")
    if both := {*group, *_given(frame, options, "time")} & {*chosen, *inputs}:
        raise ValueError(f"columns= (--columns) names {both.pop()!r}, which gives the time or the path")
    if not (series := [key for key in chosen or series if key not in inputs]):
        raise ValueError(f"{name} has no columns of numbers to fit")
    dates = (kind_of(key) == "date" or (len(key) == 4 and "1900" < key < "2100") for key in series)
    if not (chosen or time) and len(series) > 10 and all(dates):
        raise ValueError(f"{name} has dates for column names; time must run down the rows, so transpose it")
    used = {INDEX, *time, *group, *series, *inputs}
    if not chosen and (unused := [f"{key} ({role})" for key, role in found.roles.items() if key not in used]):
        notes.append(f"Not fitted as series: {listing(unused)}.")
    if found.guessed:
        notes.append(f"Paths are told apart by {listing(found.guessed)}.")
    parts = time_parts(frame.iloc[:HEAD_ROWS], time, found.roles)
    stamps = find_stamps(frame, parts, options, name) if time else None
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
