"""Cut parts of any size into the same chunks, and add up a function of them."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from cvxou.checks import Index
from cvxou.data.chunks import LEAD, Chunk
from cvxou.data.clock import Clock
from cvxou.data.parts import Part
from cvxou.data.rows import Rows, Times, join
from cvxou.data.stream import Reader, Stream, task
from cvxou.runtime import ordered_map

FAN_IN = 8
Pending = dict[int, list[Rows]]
"""Pieces of chunks that are not yet whole, by the chunk's first row."""


@dataclass(frozen=True)
class Cutter:
    """Which rows and columns of the input make up the chunks."""

    clock: Clock
    columns: Index
    offset: int
    """Rows of the input that come before row 0."""
    rows: int
    path_starts: Index
    size: int
    """Rows in a chunk."""
    origins: Index
    lead: int = LEAD

    def span(self, start: int) -> tuple[int, int]:
        """The rows that a chunk is made from: one more than its lead, to time the first step."""
        return max(start - self.lead - 1, 0), min(start + self.size, self.rows)

    def pieces(self, blocks: Iterable[Rows], row: int) -> Iterator[tuple[int, Rows]]:
        """Each block's share of each chunk, for blocks that begin at `row` of the input."""
        row, size = row - self.offset, self.size
        for block in blocks:
            block, end = Rows(block.values, block.times), row + len(block)
            for start in range(max(row, 0) // size * size, min(end + self.lead + 1, self.rows), size):
                low, high = self.span(start)
                if max(low, row) < min(high, end):
                    yield start, block[max(low - row, 0) : high - row]
            row = end

    def whole(self, pieces: Iterable[tuple[int, Rows]], pending: Pending) -> Iterator[tuple[int, list[Rows]]]:
        """The chunks that these pieces complete. The other pieces are left in `pending`."""
        sizes = {start: sum(map(len, waiting)) for start, waiting in pending.items()}
        for start, piece in pieces:
            pending.setdefault(start, []).append(piece)
            sizes[start] = sizes.get(start, 0) + len(piece)
            low, high = self.span(start)
            if sizes[start] == high - low:
                del sizes[start]
                yield start, pending.pop(start)

    def select(self, values: np.ndarray) -> np.ndarray:
        """The chosen columns as C-ordered float64, copied only if they are not that already."""
        if len(self.columns) < values.shape[1] or (self.columns[1:] < self.columns[:-1]).any():
            values = values.take(self.columns, axis=1)
        return np.require(values, float, ["C", "A", "E"])

    def chunk(self, start: int, pieces: list[Rows]) -> tuple[Chunk, Times | None]:
        rows, lead = join(pieces), min(start, self.lead)
        low, high = start - lead, self.span(start)[1]
        extra = len(rows) - (high - low)
        if rows.times is None or not self.clock.timed:
            steps = np.full(high - low, self.clock.dt)
        else:
            steps = np.zeros(high - low)
            steps[1 - extra :] = self.clock.steps(rows.times)
        first, last = self.path_starts.searchsorted((low, high))
        starts = self.path_starts[first:last] - low
        steps[starts] = 0.0
        paths = np.full(high - low, first - 1)
        if len(starts):
            paths += np.bincount(starts, minlength=len(paths)).cumsum()
        rows = rows[extra:]
        if rows.times is None or not self.clock.timed:
            times = (np.arange(low, high) + self.offset - self.origins[paths]) * self.clock.dt
        else:
            times = self.clock.positions(rows.times)
        return Chunk(self.select(rows.values), steps, paths, start, lead, times), rows.times


@dataclass(frozen=True)
class Job:
    cutter: Cutter
    function: Callable[[Chunk, Times | None], Any]

    def __call__(self, whole: tuple[int, list[Rows]]) -> Any:
        return self.function(*self.cutter.chunk(*whole))


def run_pass(stream: Stream, offsets: Index, job: Job, label: str) -> Any:
    """The sum of a job's results over all chunks, in row order."""
    cutter = job.cutter
    spans = [
        (part, low, high)
        for part, low, high in zip(stream.parts, offsets[:-1].tolist(), offsets[1:].tolist(), strict=True)
        if max(low, cutter.offset) < min(high, cutter.offset + cutter.rows)
    ]
    if stream.dask:
        from dask import delayed

        shared = delayed(job, traverse=False)
        level = [task(_sum_part, part, (stream.reader, low, high), shared) for part, low, high in spans]
        while len(level) > 1:
            level = [delayed(_merge)(shared, *level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
        return stream.compute(level)[0].total[0]
    blocks = (block for part, low, high in spans for block in _blocks(part, stream.reader, high - low))
    count = -(-cutter.rows // cutter.size)
    chunks = cutter.whole(cutter.pieces(blocks, spans[0][1]), {})
    return reduce(add, stream.bar(ordered_map(job, chunks, min(stream.threads, count)), count, label))


def _blocks(part: Part, reader: Reader, expected: int) -> Iterator[Rows]:
    for block in reader.blocks(part):
        expected -= len(block)
        yield block
    if expected:
        raise ValueError(f"{part.name} changed while it was being read")


@dataclass(frozen=True)
class Partial:
    """What a run of parts comes to. Chunks that cross its ends wait, on the cluster, for their other rows."""

    total: tuple[Any, ...] = ()
    """The sum over its whole chunks, if it has any."""
    edges: tuple[tuple[int, Rows], ...] = ()

    def plus(self, results: Iterable[Any]) -> "Partial":
        total = self.total
        for result in results:
            total = (total[0] + result,) if total else (result,)
        return replace(self, total=total)

    def then(self, pieces: Iterable[tuple[int, Rows]], job: Job) -> "Partial":
        """This run followed by more rows."""
        pending: Pending = {start: [piece] for start, piece in self.edges}
        total = self.plus(map(job, job.cutter.whole(pieces, pending))).total
        # Copied, so that an edge does not keep its whole partition in memory.
        return Partial(total, tuple((start, deepcopy(join(rest))) for start, rest in pending.items()))


def _sum_part(part: Part, place: tuple[Reader, int, int], job: Job) -> Partial:
    reader, low, high = place
    return Partial().then(job.cutter.pieces(_blocks(part, reader, high - low), low), job)


def _merge(job: Job, first: Partial, *others: Partial) -> Partial:
    for other in others:
        first = first.then(other.edges, job).plus(other.total)
    return first
