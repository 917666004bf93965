"""Settle which columns are the series, the time and the path, and turn tables into rows."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cvxou import checks
from cvxou.data.cells import floats, kind_of, refuse
from cvxou.data.columns import find_roles, time_columns, time_parts
from cvxou.data.names import INDEX, PATH, advice, find_column, listing
from cvxou.data.rows import Rows
from cvxou.data.sources import HEAD_ROWS, Options, Source, as_frame
from cvxou.data.stamps import Stamps, find_stamps

SERIES_KEY = re.compile(r"(unique|series|item|variable).?id|series|variable", re.I)
MOST_CELLS = 2**28


@dataclass(frozen=True)
class Layout:
    values: list[str]
    """The series, and then the inputs."""
    stamps: Stamps | None
    group: list[str]
    missing: tuple[str, ...]

    def __call__(self, frame: Any, source: str, values: bool) -> Rows:
        """A table's rows, without those that have no time or path and no values either."""
        frame, times, labels = as_frame(frame), None, None
        data = _values(frame[self.values], source, self.missing) if values else np.empty((len(frame), 0))

        def keep(known: np.ndarray, column: str, role: str) -> Any:
            if known.all():
                return slice(None)
            refuse(~known & ~np.isnan(data).all(axis=1), frame[column], source, f"gives the row no {role}")
            return known

        for name in self.group:
            text = _labels(frame[name])
            known = keep(text != "", name, "path")
            frame, data, labels = (
                frame[known],
                data[known],
                (text if labels is None else labels + ", " + text)[known],
            )
        if self.stamps:
            times, dated = self.stamps.read(frame, source)
            known = keep(dated, next(iter(self.stamps.parts.values())), "time")
            data, labels = data[known], None if labels is None else labels[known]
        return Rows(np.ascontiguousarray(data), times, labels)


def _values(frame: pd.DataFrame, source: str, missing: tuple[str, ...]) -> np.ndarray:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(frame.dtypes)):
        values = frame.to_numpy(float)
    else:
        values = np.array([floats(column, source, missing) for _, column in frame.items()]).T
    if (infinite := np.isinf(values)).any():
        column = np.argwhere(infinite)[0, 1]
        refuse(infinite[:, column], frame.iloc[:, column], source, "is not a finite number")
    return values


def _labels(column: pd.Series) -> np.ndarray:
    """Labels as text, which is empty where there is none."""
    codes, found = pd.factorize(column)
    text = [
        str(label).removesuffix(".0") if isinstance(label, float) else str(label).strip() for label in found
    ]
    return np.array([*text, ""], object)[codes]


def find_layout(source: Source, options: Options) -> tuple[Layout, Source]:
    """Each column's part, and the source, which is a new one if its table had to be reshaped."""
    frame, name = source.head(), source.name
    names, listed = [column for column in frame.columns if column != PATH], [PATH] * (PATH in frame)
    if frame.columns.has_duplicates:
        raise ValueError(
            f"{name} has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}"
        )

    def given(option: str) -> list[str]:
        return [find_column(column, names, option) for column in getattr(options, option) or ()]

    timing, group, long = given("time"), listed + given("group"), given("long")
    wanted = {str(column) for column in (*(options.columns or ()), *options.inputs)} - {*timing, *group}
    head = frame.head(HEAD_ROWS)

    def roles_within(keys: list[str]) -> dict[str, str]:
        paths = head.groupby(keys, sort=False, dropna=False).ngroup() if keys else np.zeros(len(head))
        return find_roles(head, np.asarray(paths), source.index, wanted) | dict.fromkeys(keys, "")

    def distinct(keys: list[str]) -> int:
        return len(frame) - int(frame.duplicated(keys).sum()) if keys else 1

    roles, guessed = roles_within(group + long[:1]), list[str]()
    if options.long is None:
        long = [key for key in names if SERIES_KEY.fullmatch(key) and roles[key] in ("text", "path labels")][
            :1
        ]
    labels = [key for key in names if roles[key] == "path labels" and key not in (*timing, *long)]
    if labels and options.group is None:
        runs = {key: np.mean(head[key].astype(str).eq(head[key].astype(str).shift())) for key in labels}
        for key in sorted(
            [key for key in labels if runs[key] >= 0.5] or labels[:1], key=lambda key: -distinct([key])
        ):
            guessed += [key] * (
                source.streamed
                and not listed
                or distinct([*group, *guessed, key]) > distinct(group + guessed)
            )
    if guessed or long:
        roles = roles_within((group := group + guessed) + long[:1])
    if options.time is None:
        timing = time_columns(
            head, roles, group + long[:1], source.numbered or bool(group and INDEX not in roles)
        )
    series = [key for key in names if roles[key] == "series" and key not in (*timing, *long[:1])]

    def ask(key: list[str]) -> ValueError:
        other = f"{advice('long', key)} if it names the series" if timing else "group=False (--group none)"
        return ValueError(
            f"{name}: column {listing(key)} seems to tell rows apart; pass {advice('group', key)} if it names the paths, or {other}"
        )

    if guessed and listed:
        raise ValueError(
            f"{name} holds several paths, and column {guessed[0]} seems to split them; join the tables and pass {advice('group', guessed)}, or pass group=False (--group none)"
        )
    if guessed and all(roles.get(key) == "row numbers" for key in timing):
        if not options.columns:
            raise ask(guessed)
    elif guessed and len(series) == 1 and not long and (source.streamed or distinct(timing) < len(frame)):
        raise ask(guessed)

    repeats = bool(timing) and not (len(timing) == 1 and _rising(frame[timing[0]]))
    if repeats and not options.long and distinct(group + timing) < 0.9 * len(frame):
        # Times repeat: find the column, or else the columns of text, that tell those rows apart.
        words = [key for key in names if roles[key] in ("text", "path labels") and key not in timing]
        few = [key for key in words + series if 2 * frame[key].astype(str).nunique() <= len(frame)]
        choices = [long, *([key] for key in few), [key for key in few if key in words]]
        long = next(
            (keys for keys in choices if keys and distinct(group + timing + keys) > 0.99 * len(frame)), []
        )
        series = [
            key for key in series if key not in long and (not long or distinct([*long, key]) > distinct(long))
        ]
        if (
            long
            and (len(series) > 1 or long[0] not in words or options.long == [])
            and not SERIES_KEY.fullmatch(long[0])
        ):
            raise ask(long)
        if not long and options.group is None and len(timing) == 1 and roles[timing[0]] != "dates":
            times = floats(frame[timing[0]], name)
            starts = np.r_[True, np.diff(times) <= 0]
            if not source.streamed and (times[starts] == times[0]).all() and 2 * starts.sum() <= len(times):
                notes = (*source.notes, f"A path starts wherever {timing[0]!r} starts again.")
                paths = source.holding(frame.assign(**{PATH: starts.cumsum() - 1}))
                return find_layout(replace(paths, notes=notes), replace(options, time=timing))
    if long and timing and (options.long or len(series) == 1 or distinct(group + timing) < len(frame)):
        values = [key for key in long[1:] if roles[key] == "series"]
        keys = [key for key in long if key not in values]
        wide = source.holding(
            _widen(source.head(whole=True), keys, values or series, group + timing, options, name)
        )
        notes = (*source.notes, f"Each value of {listing(keys)} names a series.")
        return find_layout(
            replace(wide, notes=notes), replace(options, time=timing, group=group[len(listed) :], long=[])
        )
    if options.long:
        raise ValueError(f"{name}: a long table needs a time column; name it with time= (--time)")

    chosen, inputs = given("columns"), given("inputs")
    if both := {*group, *given("time")} & {*chosen, *inputs}:
        raise ValueError(
            f"columns= (--columns) or inputs= names {both.pop()!r}, which gives the time or the path"
        )
    series = [key for key in chosen or series if key not in inputs]
    if not series:
        raise ValueError(f"{name} has no columns of numbers to fit")
    if not (chosen or timing) and len(series) > 3 and all(kind_of(key) == "date" for key in series[-3:]):
        raise ValueError(f"{name} has dates for column names; time must run down the rows, so transpose it")
    used = {INDEX, *timing, *group, *series, *inputs}
    left_out = [f"{key} ({roles[key]})" for key in names if key not in used and not chosen]
    notes = (*source.notes, *[f"Not fitted as series: {listing(left_out)}."] * bool(left_out))
    notes += (f"Paths are told apart by {listing(guessed)}.",) * bool(guessed)
    stamps = find_stamps(frame, time_parts(head, timing, roles), options.dayfirst, name) if timing else None
    group = group if source.parts[0].path is None else []
    return Layout(series + inputs, stamps, group, options.words), replace(source, notes=notes)


def _rising(column: pd.Series) -> bool:
    return column.dtype.kind in "fiuMm" and column.is_monotonic_increasing and column.is_unique


def _widen(
    frame: pd.DataFrame, keys: list[str], values: list[str], by: list[str], options: Options, source: str
) -> pd.DataFrame:
    """A table with a row for each series and time, as one with a column for each series."""
    rows = Layout(values, None, keys, options.words)(frame, source, True)
    frame = frame[np.all([_labels(frame[key]) != "" for key in keys], axis=0)]
    codes, names = pd.factorize(rows.labels)
    checks.series_limit(source, (len(names) * len(values) * (options.columns is None),))
    index = frame[by].reset_index(drop=True)
    again = index.groupby(
        [*by, codes], dropna=False
    ).cumcount()  # a repeated time stays one, to be judged later
    places = index.groupby([*by, again], sort=False, dropna=False).ngroup().to_numpy()
    if (places.max() + 1) * len(names) * len(values) > MOST_CELLS:
        raise ValueError(f"{source} would have more than {MOST_CELLS:,} cells with a column for each series")
    wide = np.full((places.max() + 1, len(values), len(names)), np.nan)
    wide[places, :, codes] = rows.values
    columns = [f"{value} {name}" if len(values) > 1 else name for value in values for name in names]
    first = frame[by].iloc[np.unique(places, return_index=True)[1]]
    return pd.concat(
        [first.reset_index(drop=True), pd.DataFrame(wide.reshape(len(wide), -1), columns=columns)], axis=1
    ).set_axis(first.index)
