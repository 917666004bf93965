"""What is known about the data, and the one way to pass over it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from cvxou.checks import Array, Index
from cvxou.data.census import take_census
from cvxou.data.chunks import LEAD, Chunk
from cvxou.data.clock import Clock
from cvxou.data.parts import Part
from cvxou.data.passes import Cutter, Job, run_pass
from cvxou.data.rows import Rows, Times, elapsed, join, show
from cvxou.data.stream import Reader, Stream

Result = TypeVar("Result")


@dataclass(frozen=True)
class Panel:
    """Series in time order, ready to be passed over in chunks."""

    names: tuple[str, ...]
    rows: int
    path_starts: Index
    path_names: tuple[str, ...]
    dt: float
    """The step, or the typical step if they are uneven."""
    unit: str
    """What one unit of time is, such as "trading day"."""
    first: Array
    """Each series' first observed value."""
    last: Array
    """Each series' latest observed value."""
    last_time: str
    notes: tuple[str, ...]
    """Sentences that say what was done to the data."""
    streamed: bool
    """Whether the data may be too large for `table`."""
    clock: Clock
    input_names: tuple[str, ...]
    """The columns that follow the series in a chunk's values."""
    _stream: Stream = field(repr=False)
    _offsets: Index = field(repr=False)
    _cutter: Cutter = field(repr=False)
    _origins: Index = field(repr=False)
    """The row of the input at which each path begins, which may be before the first row that is used."""
    _timed: bool = field(repr=False)

    def reduce(self, function: Callable[[Chunk], Result], label: str, lead: int = LEAD) -> Result:
        """One pass: the sum, in row order, of `function` over the chunks. `label` heads the progress bar."""
        job = Job(replace(self._cutter, lead=lead), partial(_untimed, function))
        return run_pass(self._stream, self._offsets, job, label)

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest of the rows' times."""
        ends = self.reduce(lambda chunk: [chunk.times.min(), chunk.times.max()], "Reading times")
        return float(min(ends)), float(max(ends))

    def window(self, start: int, stop: int) -> "Panel":
        """Those rows only, with the same names, clock and times."""
        start, stop, _ = slice(start, stop).indices(self.rows)
        paths = slice(self.path_starts.searchsorted(start, "right") - 1, self.path_starts.searchsorted(stop))
        starts, origins = np.maximum(self.path_starts[paths] - start, 0), self._origins[paths]
        cutter = replace(self._cutter, offset=self._cutter.offset + start, rows=stop - start)
        cutter = replace(cutter, path_starts=starts, origins=origins)
        census = run_pass(self._stream, self._offsets, Job(cutter, partial(take_census, cutter.rows)), "")
        last = show(census.last_time if self._timed else cutter.offset + cutter.rows - 1 - origins[-1])
        panel = replace(self, rows=stop - start, path_starts=starts, path_names=self.path_names[paths])
        panel = replace(panel, first=census.first[: len(self.names)], last=census.last[: len(self.names)])
        return replace(panel, last_time=last, _cutter=cutter, _origins=origins)

    def head(self, rows: int) -> Chunk:
        """The first rows, as one chunk with no lead."""
        return self.window(0, rows)._whole()

    def tail(self, rows: int) -> Chunk:
        """The last rows, as one chunk with no lead."""
        return self.window(max(self.rows - rows, 0), self.rows)._whole()

    def _whole(self) -> Chunk:
        return replace(self, _cutter=replace(self._cutter, size=self.rows)).reduce(lambda chunk: chunk, "")

    def labels(self, rows: Index) -> list[str]:
        """Each row's time, or else its number in its path; after the path's name if there are several."""
        rows = np.asarray(rows, dtype=np.intp)
        if not len(rows):
            return []
        paths = self.path_starts.searchsorted(rows, side="right") - 1
        rows = rows + self._cutter.offset
        times = self._stream.times_at(rows, self._offsets) if self._timed else rows - self._origins[paths]
        if len(self.path_names) == 1:
            return [show(time) for time in times]
        return [f"{self.path_names[path]}: {show(time)}" for path, time in zip(paths, times, strict=True)]

    def table(self) -> tuple[Times, Array]:
        """A time axis, as datetime64 or floats, and all the values in memory."""
        stream, cutter = self._stream, self._cutter
        parts = stream.each(_blocks, [(part, stream.reader) for part in stream.parts], "Reading")
        rows = join([block for blocks in parts for block in blocks])[
            cutter.offset : cutter.offset + self.rows
        ]
        times = (cutter.offset + np.arange(self.rows)) * self.dt if rows.times is None else rows.times
        if times.dtype.kind != "M":
            times = elapsed(np.zeros_like(times), times)
        return times, cutter.select(rows.values)[:, : len(self.names)]


def _untimed(function: Callable[[Chunk], Result], chunk: Chunk, times: Times | None) -> Result:
    return function(chunk)


def _blocks(part: Part, reader: Reader) -> list[Rows]:
    return list(reader.blocks(part))
