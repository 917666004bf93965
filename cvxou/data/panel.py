"""What is known about the data, and the one way to pass over it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np

from cvxou.checks import Array, Index
from cvxou.data.chunks import Chunk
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
    _stream: Stream = field(repr=False)
    _offsets: Index = field(repr=False)
    _cutter: Cutter = field(repr=False)
    _origins: Index = field(repr=False)
    """The row of the input at which each path begins, which may be before the first row that is used."""
    _timed: bool = field(repr=False)

    def reduce(self, function: Callable[[Chunk], Result], label: str) -> Result:
        """One pass: the sum, in row order, of `function` over the chunks. `label` heads the progress bar."""
        return run_pass(self._stream, self._offsets, Job(self._cutter, partial(_untimed, function)), label)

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
        return times, cutter.select(rows.values)


def _untimed(function: Callable[[Chunk], Result], chunk: Chunk, times: Times | None) -> Result:
    return function(chunk)


def _blocks(part: Part, reader: Reader) -> list[Rows]:
    return list(reader.blocks(part))
