"""Settle which columns of a table are the series, the time and the path, and reshape it if need be."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from cvxou.data.cells import MONTH, kind_of
from cvxou.data.clock import Clock
from cvxou.data.columns import distinct, find_roles, path_columns, telling_apart, time_columns, time_parts
from cvxou.data.names import INDEX, PATH, advice, find_column, listing
from cvxou.data.options import HEAD_ROWS, Options
from cvxou.data.stamps import Stamps, find_stamps
from cvxou.data.stream import Source
from cvxou.data.tables import Layout, as_frame, labels_of, values_of

SERIES_KEY = re.compile(r"(unique|series|item).?id|series|variable|parameter|sensor|metric", re.I)
LONG_CELLS = 2**27
"""A table is reshaped in memory, so it may have at most this many cells in either shape."""


def table_rows(source: Source, options: Options) -> tuple[Source, Clock]:
    """A source of tables as one of rows, and what is known of its times."""
    table, notes = Table(source, options), options.notes
    frame, time, group = table.frame, table.time, table.group
    if dates := table.dated_columns():
        return table_rows(source.holding(table.transposed(dates)), options)
    keys, series = table.long_columns()
    if keys:
        return table_rows(source.holding(table.widened(keys, series)), options)
    if options.group is None and not (group or source.streamed) and (paths := table.restarts()) is not None:
        return table_rows(source.holding(frame.assign(**{PATH: paths})), options)

    chosen, inputs = table.given("columns"), table.given("inputs")
    if both := {*group, *table.given("time")} & {*chosen, *inputs}:
        raise ValueError(f"columns= (--columns) names {both.pop()!r}, which gives the time or the path")
    if not (series := [key for key in chosen or series if key not in inputs]):
        raise ValueError(f"{source.name} has no columns of numbers to fit")
    used = {INDEX, *time, *group, *series, *inputs}
    if not chosen and (unused := [f"{key} ({role})" for key, role in table.roles.items() if key not in used]):
        notes.append(f"Not fitted as series: {listing(unused)}.")
    if table.guessed:
        notes.append(f"Paths are told apart by {listing(table.guessed)}.")

    stamps = find_stamps(frame, time_parts(frame, time, table.roles), options, source.name) if time else None
    if options.group is None and not (group or source.streamed):
        table.refuse_to_mix(stamps)
    if len(source.parts) > 50 and not (source.streamed or options.apart):  # each part costs a millisecond
        source = source.holding(frame)
    layout = Layout(series + inputs, stamps, group if source.parts[0].path is None else [], options.words)
    options.inputs, names = inputs, tuple(layout.values)
    return replace(source.map(layout), columns=names, spare=names), stamps.clock() if stamps else Clock()


def _date_in(name: str) -> str:
    """The date or year that a column's name gives, as in "2024-01" or "2024 [YR2024]"; or else nothing."""
    date = name.partition(" [")[0]
    return date if re.fullmatch(r"(19|20)\d\d", date) or kind_of(date) == "date" else ""


class Table:
    """A table in memory, or the first rows of a stream, and the part that each column plays."""

    def __init__(self, source: Source, options: Options) -> None:
        """Identifiers tell the paths apart, and the time is then looked for within each path."""
        self.source, self.options, fitted = source, options, options.clock
        self.frame = frame = self.first_rows(HEAD_ROWS if source.streamed else 2**62)
        if fitted and options.time is None and set(same := fitted.source.split(", ")) <= {*frame} - {INDEX}:
            options.time = same
        time, long, group = self.given("time"), self.given("long"), self.given("group")
        head, group = frame.iloc[:HEAD_ROWS], [PATH, *group] if PATH in frame else group
        self.wanted = {*map(str, (*(options.columns or ()), *(options.inputs or ())))} - {*time, *group}
        roles = find_roles(head, group + long[:1], source.index, self.wanted)
        labels = [key for key, role in roles.items() if role == "path labels" and key not in time + long]
        self.guessed = path_columns(frame, labels, group, source.streamed) if options.group is None else []
        self.group = group + self.guessed
        if self.guessed:
            roles = find_roles(head, self.group + long[:1], source.index, self.wanted)
        if roles.get(INDEX) == "row numbers" and fitted and fitted.dated:
            roles[INDEX] = "text"
        self.roles = roles
        self.time = time = time_columns(head, roles, self.group + long[:1]) if options.time is None else time
        self.timed = bool(time) and not (roles[time[0]] == "row numbers" and head[time[0]].is_unique)
        if self.guessed and (PATH in group or not (self.timed or options.columns)):
            raise self.question(self.guessed, bool(time))

    def first_rows(self, rows: int) -> pd.DataFrame:
        """As one frame, with a column that numbers the tables of a list."""
        if not (tables := list(self.source.head(rows))):
            raise ValueError(f"{self.source.name} has no rows")
        paths, frames = [path for path, _ in tables], [as_frame(table) for _, table in tables]
        for name in frames[0].columns[frames[0].columns.duplicated()]:
            raise ValueError(f"{self.source.name} has more than one column named {name!r}")
        frame = frames[0] if len(frames) == 1 else pd.concat(frames, join="inner")
        if paths[0] is None:
            return frame
        return frame.assign(**{PATH: np.repeat(np.array(paths), list(map(len, frames)))})

    def all_rows(self) -> pd.DataFrame:
        frame = self.first_rows(LONG_CELLS // self.frame.shape[1] + 1) if self.source.streamed else self.frame
        self.limit_cells(frame.size)
        return frame

    def limit_cells(self, cells: int) -> None:
        if cells > LONG_CELLS:
            raise ValueError(f"{self.source.name} is past the limit of {LONG_CELLS:,} cells for reshaping")

    def given(self, option: str) -> list[str]:
        """The columns that an option names."""
        names = [name for name in self.frame.columns.tolist() if name != PATH]
        return [find_column(key, names, option) for key in getattr(self.options, option) or ()]

    def having(self, *roles: str) -> list[str]:
        return [key for key, role in self.roles.items() if role in roles and key not in self.time]

    def question(self, keys: list[str], may_be_long: bool = True) -> ValueError:
        paths = "join the tables and " * (PATH in self.group) + f"pass {advice('group', keys)}"
        other = f"{advice('long', keys)} if it names series" if may_be_long else "group=False (--group none)"
        if may_be_long and len(self.time) == 1 and self.roles[keys[0]] in ("series", "counters"):
            parts = sorted(
                keys + self.time, key=lambda key: self.frame[key].ne(self.frame[key].shift()).sum()
            )
            other += f", or {advice('time', parts)} if it is a part of the time"
        column = f"{self.source.name}: column {listing(keys)}"
        return ValueError(f"{column} seems to tell rows apart; {paths} if it names paths, or {other}")

    def dated_columns(self) -> dict[str, str]:
        """If time runs along the rows, as in the World Bank's files, the date that each column stands for."""
        series = [] if self.wanted & set(self.roles) else self.having("series")
        if self.time and len(series) >= 12 and all(re.fullmatch(f"(?i){MONTH}", key) for key in series[:12]):
            raise ValueError(
                f"{self.source.name} has a column for each month; stack them into one series, or name the "
                "months with columns= (--columns) to fit each as a series"
            )
        if self.timed:
            return {}
        dates = {key: date for key in series if (date := _date_in(key))}
        return dates if len(dates) > max(3 if self.having("text") else 10, 0.9 * len(series)) else {}

    def transposed(self, dates: dict[str, str]) -> pd.DataFrame:
        """With a series for each row, named by one column of text if it can be, or else by several."""
        frame, name = self.all_rows(), self.source.name
        words = [key for key in self.having("text") if frame[key].nunique(dropna=False) > 1]
        if not (keys := [key for key in words if frame[key].is_unique][:1] or words) or self.group:
            raise ValueError(f"{name} has dates for column names and none for its rows, so transpose it")
        self.options.limit_width(name, (len(frame),))
        self.options.notes.append(f"Time runs along the rows, and {listing(keys)} names the series.")
        cells = np.transpose([labels_of(frame[key]) for key in keys])
        names = [" ".join(filter(None, row)) for row in cells]
        values = values_of(frame[list(dates)], name, self.options.words)
        self.options.time = ["(header)"]
        return pd.DataFrame(values.T, pd.Index(dates.values(), name="(header)"), names).reset_index()

    def long_columns(self) -> tuple[list[str], list[str]]:
        """If the table is long, the columns that name its series; and the columns of values."""
        frame, series, words = self.frame, self.having("series"), self.having("text", "path labels")
        if long := self.given("long"):
            if not self.time:
                raise ValueError(f"{self.source.name}: a long table needs a time column; pass time= (--time)")
            values = [key for key in long if key in series]
            return [key for key in long if key not in series], values or series
        named = words + series if self.time and self.options.long is None else []
        for key in filter(SERIES_KEY.fullmatch, named):
            values = [other for other in series if other != key]
            if len(values) == 1 and (self.source.streamed or 1 < frame[key].nunique() < len(frame) / 2):
                return [key], values
        if keys := telling_apart(frame, self.group, self.time, words, series + self.having("counters")):
            series = [key for key in series if distinct(frame, [*keys, key]) > distinct(frame, keys)]
            if len(series) != 1 or keys[0] not in words or self.options.long == []:
                raise self.question(keys)
        lone = self.guessed and self.time and len(series) == 1 and not (keys or self.options.clock)
        if lone and (self.source.streamed or distinct(frame, self.time) < len(frame)):
            raise self.question(self.guessed)  # its paths may be series
        return keys, series

    def widened(self, keys: list[str], values: list[str]) -> pd.DataFrame:
        """A table with a row for each series and time, as one with a column for each series."""
        frame, options, by = self.all_rows(), self.options, self.group + self.time
        options.time, options.group, options.long = self.time, [key for key in self.group if key != PATH], []
        options.notes.append(f"Each value of {listing(keys)} names a series.")
        rows = Layout(values, None, keys, options.words)(frame, self.source.parts[0])
        index = frame.loc[np.all([labels_of(frame[key]) != "" for key in keys], axis=0), by]
        (codes, names), flat = pd.factorize(rows.labels), index.reset_index(drop=True)
        options.limit_width(self.source.name, (len(names) * len(values),))
        # A time that is repeated for a series gets a second row, and is judged with the order of the rows.
        again = flat.groupby([*by, codes], dropna=False).cumcount()
        places = flat.groupby([*by, again], sort=False, dropna=False).ngroup().to_numpy()
        index = index.iloc[np.unique(places, return_index=True)[1]]
        self.limit_cells(len(index) * len(names) * len(values))
        wide = np.full((len(index), len(values), len(names)), np.nan)
        wide[places, :, codes] = rows.values
        columns = [f"{value} {name}" if len(values) > 1 else name for value in values for name in names]
        return pd.concat([index, pd.DataFrame(wide.reshape(len(wide), -1), index.index, columns)], axis=1)

    def restarts(self) -> np.ndarray | None:
        """Each row's path, if numeric times keep starting again, or blank lines cut untimed rows evenly."""
        frame, time = self.frame, self.time
        if len(time) == 1 and frame[time[0]].dtype.kind in "fiu":
            times = frame[time[0]].to_numpy(float, na_value=np.nan)
            starts = np.r_[True, np.diff(times) <= 0]
            alike, where = np.ptp(times[starts]) == 0, f"wherever {time[0]!r} starts again"
        elif frame.index.name == "line" and not (time or self.options.skip or self.options.apart):
            starts = np.r_[True, np.diff(frame.index) > 1]
            alike = np.ptp(np.diff(np.flatnonzero(starts), append=len(frame))) == 0
            where = "after each blank line, since they cut the rows into equal runs"
        else:
            return None
        if not (alike and 1 < starts.sum() <= len(frame) / 2):
            return None
        self.options.notes.append(f"A path starts {where}.")
        return starts.cumsum() - 1

    def refuse_to_mix(self, stamps: Stamps | None) -> None:
        """Ask about a label that has one run of rows for each value, as the names of people would.

        With times, it is enough that a sort would shuffle the runs. With none, they must be equally long.
        """
        top = self.frame.iloc[:3].select_dtypes(exclude="floating")
        for key in self.having("text", "counters", *["series"] * bool(stamps)):
            if key not in top or key in self.wanted or top[key].astype(str).nunique() > 1:
                continue
            codes = pd.factorize(self.frame[key].astype(str), use_na_sentinel=False)[0]
            if not (0 < codes[-1] <= len(codes) / 4 and (np.diff(codes) >= 0).all()):
                continue
            if stamps:
                times, known = stamps.read(self.frame, self.source.name)
                mixed = np.count_nonzero(np.diff(codes[known][np.argsort(times)])) > codes[-1]
            else:
                mixed = np.ptp(np.bincount(codes)) == 0
            if mixed:
                raise self.question([key], may_be_long=False)
