"""Series in time order, and the one way to pass over them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from cvxou.checks import Array, Index
from cvxou.data.clock import Clock
from cvxou.data.rows import Rows, Times, show, without_codes
from cvxou.data.stream import Source
from cvxou.runtime import ordered_map

Result = TypeVar("Result")
LEAD = 21
KEPT_CELLS = 2**22
"""Data in memory are converted once if they have at most this many cells, and otherwise a chunk at a time."""


def chunk_rows(columns: int) -> int:
    """Rows in a chunk: about four megabytes, but enough to outweigh the d x d sums that it produces."""
    return max(2**19 // columns, 4 * columns, 512)


@dataclass(frozen=True)
class Chunk:
    """Rows from `start` on, after `lead` rows of context. It must not be changed.

    However the input is stored or split, it is cut into the same chunks. Each owns the steps that end in its
    own rows, so none is lost or doubled.
    """

    values: Array
    """(lead + rows, series + inputs), float64 and C-ordered, NaN where missing."""
    steps: Array
    """The time since the row before, or 0 where a path starts or is broken."""
    paths: Index
    """The number of each row's path, counted from 0 and never falling."""
    start: int
    lead: int
    times: Array
    """The position of each row on the model's time axis, in the unit of `steps`."""


@dataclass(frozen=True)
class Census:
    """What one pass finds out about each column: its range, its ends, and how much of it is missing."""

    count: Index
    first: Array
    last: Array
    first_row: Index
    last_row: Index
    """-1 for a column with no values."""
    ends: Array
    """(2, columns): minus the least value, and the greatest. NaN for a column with no values."""
    inner: Array
    """The same for a sample of the values that lie strictly between those two."""
    span: tuple[float, float]
    blank: int
    """Rows in which no series has a value."""
    holes: list[int]
    """The rows that follow a hole in time."""

    def __add__(self, later: "Census") -> "Census":
        early, late = self.count > 0, later.count > 0
        return Census(
            self.count + later.count,
            np.where(early, self.first, later.first),
            np.where(late, later.last, self.last),
            np.where(early, self.first_row, later.first_row),
            np.maximum(self.last_row, later.last_row),
            np.fmax(self.ends, later.ends),
            np.fmax(self.inner, later.inner),
            (min(self.span[0], later.span[0]), max(self.span[1], later.span[1])),
            self.blank + later.blank,
            self.holes + later.holes,
        )


def take_census(series: int, chunk: Chunk) -> Census:
    values, times = chunk.values[chunk.lead :], chunk.times[chunk.lead :]
    (rows, size), columns = values.shape, np.arange(values.shape[1])
    ends = extremes(values, np.minimum, np.maximum)
    count, top, bottom, blank = np.full(size, rows), np.zeros(size, np.intp), np.full(size, rows - 1), 0
    if np.isnan(ends).any():
        ends, seen = extremes(values), ~np.isnan(values)
        count, top, bottom = seen.sum(axis=0), seen.argmax(axis=0), rows - 1 - seen[::-1].argmax(axis=0)
        blank = rows - np.count_nonzero(seen[:, :series].any(axis=1))
    sample = values[:: rows // 64 + 1]
    inner = extremes(np.where((sample > -ends[0]) & (sample < ends[1]), sample, np.nan))
    holes = np.flatnonzero((chunk.steps[1:] == 0) & (chunk.paths[1:] == chunk.paths[:-1])) + 1 - chunk.lead
    outer = values[top, columns], values[bottom, columns]
    places = chunk.start + top, np.where(count > 0, chunk.start + bottom, -1)
    span = float(times.min()), float(times.max())
    return Census(count, *outer, *places, ends, inner, span, int(blank), (chunk.start + holes).tolist())


def extremes(values: Array, least: Any = np.fmin, greatest: Any = np.fmax) -> Array:
    """Minus each column's least value, and its greatest. Rows are joined, as NumPy is quick on long ones."""
    size, cut = values.shape[1], len(values) // 32 * 32
    wide, rest = values[:cut].reshape(-1, 32 * size), values[cut:]
    parts = [[pick.reduce(wide).reshape(32, size), rest] if cut else [rest] for pick in (least, greatest)]
    return np.array([-least.reduce(np.concatenate(parts[0])), greatest.reduce(np.concatenate(parts[1]))])


@dataclass(eq=False)
class Panel:
    """What `read` returns: series in time order, ready to be passed over in chunks."""

    names: tuple[str, ...]
    input_names: tuple[str, ...]
    """The columns that follow the series in a chunk's values."""
    rows: int
    path_names: tuple[str, ...]
    clock: Clock
    notes: tuple[str, ...]
    """Sentences that say what was done to the data."""
    codes: Array = field(repr=False)
    """(k, series + inputs): the numbers that stand for a missing value in each column, or else NaN."""
    _source: Source = field(repr=False)
    _columns: Index = field(repr=False)
    _origins: Index = field(repr=False)
    """The row at which each path begins. The first is negative if a window has cut into it."""
    _offset: int = field(default=0, repr=False)

    streamed = property(lambda self: self._source.streamed, doc="Whether `table` may not fit in memory.")
    dt = property(lambda self: self.clock.dt, doc="The step, or the typical step if they are uneven.")
    unit = property(lambda self: self.clock.unit, doc='What one unit of time is, such as "trading day".')
    path_starts = property(lambda self: np.maximum(self._origins, 0), doc="The first row of each path.")
    first = property(lambda self: self.census.first[: len(self.names)], doc="Each series' first value.")
    last = property(lambda self: self.census.last[: len(self.names)], doc="Each series' latest value.")
    span = property(lambda self: self.census.span, doc="The least and the greatest of the rows' times.")

    @cached_property
    def census(self) -> Census:
        return self.reduce(partial(take_census, len(self.names)), "Checking values", 1)

    @cached_property
    def last_time(self) -> str:
        """The time of the last row that holds a value."""
        return self._times(np.array([max(self.census.last_row[: len(self.names)].max(), 0)]))[0]

    def reduce(self, function: Callable[[Chunk], Result], label: str, lead: int = LEAD) -> Result:
        """One pass: the sum, in row order, of `function` over chunks with up to `lead` rows of context.

        `label` heads the progress bar.
        """
        size = chunk_rows(len(self._columns))
        cuts = [
            (start, min(start + size, self.rows), min(start, lead)) for start in range(0, self.rows, size)
        ]
        if self._kept is None:
            return self._pass(function, cuts, label)
        threads = min(self._source.threads, len(cuts))
        results = ordered_map(function, [self._chunk(*cut) for cut in cuts], threads)
        return reduce(add, self._source.bar(results, len(cuts), label))

    def window(self, start: int, stop: int) -> "Panel":
        """Those rows only, with the same names, clock and times."""
        start, stop, _ = slice(start, stop).indices(self.rows)
        if start >= stop:
            raise ValueError(f"a window must hold some of the {self.rows:,} rows")
        paths = slice(self._origins.searchsorted(start, "right") - 1, self._origins.searchsorted(stop))
        panel = replace(self, rows=stop - start, path_names=self.path_names[paths])
        panel._origins, panel._offset = self._origins[paths] - start, self._offset + start
        return panel

    def without(self, series: Index) -> "Panel":
        """The same rows, less the series at these positions."""
        names, kept = tuple(np.delete(np.array(self.names, object), series)), np.delete(self._columns, series)
        return replace(self, names=names, codes=np.delete(self.codes, series, axis=1), _columns=kept)

    def with_codes(self, codes: Array, columns: Any = slice(None)) -> "Panel":
        """The same, with more codes for the columns at these positions."""
        more = np.full((len(codes), len(self._columns)), np.nan)
        more[:, columns] = codes
        return replace(self, codes=np.r_[self.codes, more])

    def head(self, rows: int) -> Chunk:
        """The first rows, as one chunk with no lead."""
        return self._chunk(0, min(rows, self.rows), 0)

    def tail(self, rows: int) -> Chunk:
        """The last rows, as one chunk with no lead and no step into it."""
        chunk = self._chunk(max(self.rows - rows, 0), self.rows, 0)
        return replace(chunk, steps=np.r_[0.0, chunk.steps[1:]])

    def labels(self, rows: Index) -> list[str]:
        """Each row's time, or else its number in its path; after the path's name if there are several."""
        rows = np.asarray(rows, dtype=np.intp)
        times, paths = self._times(rows) if len(rows) else [], self._origins.searchsorted(rows, "right") - 1
        if len(self.path_names) == 1:
            return times
        return [f"{self.path_names[path]}: {time}" for path, time in zip(paths, times, strict=True)]

    def table(self) -> tuple[Times, Array]:
        """A time axis, as datetime64 or floats, and the values of the series, in memory."""
        chunk, rows = self.head(self.rows), self._offset + np.arange(self.rows)
        times = self.clock.local(self._source.times_at(rows)) if self.clock.dated else chunk.times
        return times, chunk.values[:, : len(self.names)]

    def _times(self, rows: Index) -> list[str]:
        if self.clock.timed:
            return list(map(show, self.clock.local(self._source.times_at(rows + self._offset))))
        return list(map(str, rows - self._origins[self._origins.searchsorted(rows, "right") - 1]))

    @cached_property
    def _kept(self) -> Chunk | None:
        if self.streamed or self.rows * len(self._columns) > KEPT_CELLS:
            return None
        return self._pass(lambda chunk: chunk, [(0, self.rows, 0)], "Reading")

    def _chunk(self, start: int, stop: int, lead: int) -> Chunk:
        if (kept := self._kept) is None:
            return self._pass(lambda chunk: chunk, [(start, stop, lead)], "Reading")
        rows = slice(start - lead, stop)
        return Chunk(kept.values[rows], kept.steps[rows], kept.paths[rows], start, lead, kept.times[rows])

    def _pass(
        self, function: Callable[[Chunk], Result], cuts: list[tuple[int, int, int]], label: str
    ) -> Result:
        clock, origins, columns, codes = self.clock, self._origins, self._columns, self.codes

        def apply(k: int, rows: Rows) -> Result:
            start, stop, lead = cuts[k]
            low, extra = stop - len(rows), len(rows) - (stop - start + lead)
            first, last = origins.searchsorted(low, "right") - 1, origins.searchsorted(stop)
            starts = np.maximum(origins[first:last] - low, 0)
            paths = np.repeat(np.arange(first, last), np.diff(starts, append=len(rows)))
            if clock.timed:
                times, steps = clock.positions(rows.times), np.r_[0.0, clock.steps(rows.times)]
            else:
                steps = np.full(len(rows), clock.dt)
                times = (np.arange(low, stop) - origins[paths]) * steps
            steps[starts] = 0.0
            values = rows.values if len(columns) == rows.values.shape[1] else rows.values[:, columns]
            values = np.require(without_codes(values[extra:], codes), float, ["C", "A", "E"])
            return function(Chunk(values, steps[extra:], paths[extra:], start, lead, times[extra:]))

        # One more row than the lead gives the length of the first step.
        spans = [(self._offset + max(start - lead - 1, 0), self._offset + stop) for start, stop, lead in cuts]
        return self._source.reduce(apply, spans, label)
