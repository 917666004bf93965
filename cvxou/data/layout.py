"""Which columns of a table are the series, the time and the path."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvxou import checks
from cvxou.data.cells import numbers, refuse, text_of
from cvxou.data.parts import HEAD_ROWS, INDEX, Source
from cvxou.data.rows import Rows, Times, counts_rows, find_column, listing
from cvxou.data.stamps import FIELDS, Stamps, find_stamps, kind

TIME = re.compile(r"(date|time|date.?time|time.?stamp)(\W*[(\[_ ](s|ms|us|ns|secs?|seconds|min|h|utc)\W*)?")
MAYBE_TIME = re.compile(
    r"(\D*[\W_])?(t|ts|times?|timestamp|date|epoch|elapsed|period|step|frame|tick|sample|row|obs|tr|ms|secs?"
    r"|(second|minute|hour|day|week|month|quarter|year)s?)([\W_]\D*)?|\D*time\D*"
)
PATH = re.compile(
    r"(id|path|group|subject|participant|patient|trial|run|session|replicate|experiment)(.?id)?"
)


@dataclass(frozen=True)
class Layout:
    series: tuple[str, ...]
    stamps: Stamps | None
    group: str | None
    notes: tuple[str, ...]

    def columns(self, values: bool) -> list[str]:
        """The columns that `convert` needs."""
        keys = [*(self.stamps.columns if self.stamps else ()), *([self.group] if self.group else ())]
        return keys + list(self.series) if values else keys

    def convert(self, table: Any, source: str, values: bool = True) -> Rows:
        """A table's rows, without those that have no time or path and no values either."""
        frame = as_frame(table)
        if absent := [column for column in self.columns(values) if column not in frame.columns]:
            raise ValueError(f"{source} has different columns: it lacks {listing(absent, 5)}")
        data = _values(frame[list(self.series)], source) if values else np.empty((len(frame), 0))

        def keep(known: np.ndarray, column: str, role: str) -> Any:
            if known.all():
                return slice(None)
            refuse(~known & ~np.isnan(data).all(axis=1), frame[column], source, f"gives the row no {role}")
            return known

        times = groups = None
        if self.group:
            labels = _labels(frame[self.group])
            known = keep(labels.notna().to_numpy(), self.group, "path")
            frame, data, groups = frame[known], data[known], labels[known].to_numpy()
        if self.stamps:
            times, dated = self.stamps.read(frame, source)
            known = keep(dated, self.stamps.columns[0], "time")
            data, groups = data[known], None if groups is None else groups[known]
        return Rows(data, times, groups)


def as_frame(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    return pd.DataFrame(table, columns=[f"x{j}" for j in range(table.shape[1])], copy=False)


def _values(frame: pd.DataFrame, source: str) -> checks.Array:
    odd = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiu"]
    real = frame.assign(**{name: numbers(frame[name], source) for name in odd}) if odd else frame
    values = real.to_numpy(float, na_value=np.nan)
    if (infinite := np.isinf(values)).any():
        column = np.argwhere(infinite)[0, 1]
        refuse(infinite[:, column], frame.iloc[:, column], source, "is not a finite number")
    return values


def _labels(column: pd.Series) -> pd.Series:
    """Path labels that do not depend on whether a block of a file was read as integers or floats."""
    if column.dtype.kind in "iu":
        return column.astype("Int64")
    if column.dtype.kind == "f":
        return column.astype("Int64") if (column.dropna() % 1 == 0).all() else column
    text = column.astype("string[pyarrow]").str.strip()
    return text.mask(text == "")


def given_times(time: Any, dayfirst: bool | None) -> Times:
    """Times that were passed apart from the data."""
    frame = pd.DataFrame({"time": time.to_numpy() if hasattr(time, "to_arrow") else time}).reset_index(
        drop=True
    )
    times, dated = find_stamps(frame, ("time",), dayfirst, "time=").read(frame, "time=")
    refuse(~dated, frame["time"], "time=", "is not a time")
    return times


def find_layout(
    tables: list[tuple[int | None, Any]],
    source: Source,
    time: Sequence[Any] | None,
    columns: Sequence[Any] | None,
    group: Any,
    dayfirst: bool | None,
) -> Layout:
    """Settle each column's part from the first tables, each given with the number of its path.

    `time` is None to search for the time, and empty if no column gives it.
    """
    frames = [as_frame(table) for _, table in tables]
    if twice := [name for name, count in Counter(frames[0].columns).items() if count > 1]:
        raise ValueError(f"{source.name} has more than one column named {twice[0]!r}")
    frame = pd.concat(frames)
    names = list(frame.columns)
    ordinary = [name for name in names if name != INDEX]  # positions do not count an unnamed index

    def named(wanted: Any, option: str) -> str:
        return (
            INDEX if wanted == INDEX and INDEX in names else ordinary[find_column(wanted, ordinary, option)]
        )

    group = None if group is None else named(group, "group")
    chosen = None if columns is None else [named(column, "columns") for column in columns]
    timing = None if time is None else tuple(named(column, "time") for column in time)
    if both := {group, *(timing or ())} & set(chosen or ()):
        raise ValueError(f"columns= (--columns) names {both.pop()!r}, which gives the time or the path")

    head = frame.head(HEAD_ROWS)
    paths = np.repeat([path or 0 for path, _ in tables], [min(len(table), HEAD_ROWS) for table in frames])
    paths = pd.factorize(head[group])[0] if group else paths[: len(head)]
    others = [name for name in names if name not in {group, *(timing or ()), *(chosen or ())}]
    roles = {name: _role(head[name], paths, name in source.index) for name in others}
    if timing is None:
        timing = _time_columns(head, roles, numbered=source.numbered and group is None)
    unused = {name: role for name, role in roles.items() if name not in timing}
    labels = [name for name, role in unused.items() if role == "path labels"]
    if labels and not (group or chosen) and all(roles.get(name) == "row numbers" for name in timing):
        raise ValueError(
            f"{source.name}: column {labels[0]!r} seems to tell paths apart; pass group={labels[0]!r} "
            f"(--group {labels[0]}), or choose the series with columns= (--columns)"
        )

    series = chosen or [name for name, role in unused.items() if role == "series"]
    if not series:
        raise ValueError(f"{source.name} has no columns of numbers to fit")
    left_out = [f"{name} ({role})" for name, role in unused.items() if role != "series" and name != INDEX]
    notes = [f"Not fitted as series: {listing(left_out)}."] if left_out and not chosen else []
    stamps = find_stamps(frame, timing, dayfirst, source.name) if timing else None
    return Layout(tuple(series), stamps, group, tuple(notes))


def _role(column: pd.Series, paths: np.ndarray, is_index: bool) -> str:
    name = str(column.name).lower()
    content = kind(column)
    if content == "date":
        return "dates"
    if TIME.fullmatch(name) and text_of(column).notna().any():
        return "times"
    if content == "text":
        return "path labels" if PATH.fullmatch(name) and column.duplicated().any() else "text"
    if column.dtype.kind == "c":
        return "series"  # to be refused by name

    real = column if column.dtype.kind in "fiu" else pd.to_numeric(text_of(column), errors="coerce")
    order = np.argsort(paths, kind="stable")
    values = real.to_numpy(float, na_value=np.nan)[order]
    seen = np.isfinite(values)
    values, paths = values[seen], paths[order][seen]
    gaps = np.diff(values)[np.diff(paths) == 0]
    whole = len(values) > 0 and bool((values % 1 == 0).all())
    if name in FIELDS and whole:
        return "calendar fields"
    if PATH.fullmatch(name) and whole and column.duplicated().any():
        return "path labels"
    one_way = gaps.any() and ((gaps >= 0).all() or (gaps <= 0).all()) and np.mean(gaps != 0) > 0.5
    if name == INDEX:
        return "row numbers" if whole else "times"
    if is_index or (MAYBE_TIME.fullmatch(name) and (one_way or counts_rows(np.diff(np.sort(values))))):
        return "times"
    if counts_rows(gaps, 0.03 if len(gaps) >= 100 else 1e-6):  # a long run may show a clock that was rounded
        return "row numbers" if whole and not MAYBE_TIME.fullmatch(name) else "times"
    return "series"


def _time_columns(head: pd.DataFrame, roles: dict[str, str], numbered: bool) -> tuple[str, ...]:
    """The best source of time: dates, then year and month, then numeric times, then row numbers."""

    def having(role: str) -> list[str]:
        return [name for name in roles if roles[name] == role]

    if dates := having("dates"):
        of_day = [name for name in dates if text_of(head[name]).str.match(r"\d+:\d\d").any()]
        days = [name for name in dates if name not in of_day] or having("times")
        if days and of_day and not text_of(head[days[0]]).str.contains(":").any():
            return days[0], of_day[0]
        return (next((name for name in dates if name not in of_day), dates[0]),)
    fields = {name.lower(): name for name in having("calendar fields")}
    if "year" in fields and {"month", "quarter"} & set(fields):
        return tuple(fields[field] for field in FIELDS if field in fields)
    times = sorted(having("times"), key=lambda name: not TIME.fullmatch(name.lower()))
    rising = [name for name in fields.values() if len(fields) == 1 or head[name].is_unique]
    counters = sorted(having("row numbers"), key=lambda name: name == INDEX) if numbered else []
    return tuple((times + rising + counters)[:1])
