"""The input as parts that each yield batches, and the passes over those parts, here or on Dask."""

import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np

from cvxou.checks import Index
from cvxou.data.rows import Rows, Times, join, outline
from cvxou.runtime import ordered_map

Span = tuple[int, int]
Names = tuple[str, ...]


@dataclass(frozen=True)
class Part:
    name: str
    content: Any
    """A list of tables; a Dask task that makes one; or a function that does, given columns it may omit."""
    path: int | None = None
    """Its place in a list of paths."""
    check: Callable[[], Any] = lambda: None
    """Raises an error if its file has changed."""
    once: bool = False
    """Whether it can be read only once."""
    stages: tuple[Callable[[Iterator[Any], "Part"], Iterator[Any]], ...] = ()
    """What is done to its tables, in turn, to make them into Rows."""

    def batches(self, omit: Names = ()) -> Iterator[Any]:
        self.check()
        batches = self.content(omit) if callable(self.content) else self.content
        for stage in self.stages:
            batches = stage(filter(len, batches), self)
        for batch in filter(len, batches):
            self.check()
            yield batch


@dataclass(frozen=True)
class Source:
    name: str
    parts: list[Part] = field(repr=False)
    columns: Any
    """Their names; for a plain array, their number."""
    streamed: bool = False
    index: Names = ()
    """The columns that were a frame's index."""
    spare: Names = ()
    """The columns that a pass over the times alone need not read."""
    compute: Callable[[list[Any]], list[Any]] | None = None
    """Runs Dask tasks, if the work is done by Dask."""
    threads: int = 1
    progress: bool = False

    def map(self, function: Callable[[Any, Part], Any]) -> "Source":
        """A source of function(batch, part), which is worked out anew in each pass."""
        stage = (lambda batches, part: (function(batch, part) for batch in batches),)
        return replace(self, parts=[replace(part, stages=part.stages + stage) for part in self.parts])

    def holding(self, table: Any) -> "Source":
        return replace(self, parts=[Part(self.name, [table])], streamed=False, compute=None)

    def head(self, rows: int) -> Iterator[tuple[int | None, Any]]:
        """Batches that hold the first `rows` rows, each with its place in a list of paths."""
        for part in self.parts:
            for batch in self.each(_head, [(part, rows)])[0] if rows > 0 else ():
                rows -= len(batch)
                yield part.path, batch

    def spilled(self) -> "Source":
        """The same batches, kept in a temporary file that has no name, so that text is parsed once."""
        file, lock, parts = tempfile.TemporaryFile(), threading.Lock(), []  # noqa: SIM115

        def load(place: int, omit: Names) -> list[Rows]:
            with lock:
                file.seek(place)
                return [pickle.load(file)]

        weakref.finalize(load, file.close)
        for part in self.parts:
            for rows in self.bar(part.batches(), None, "Parsing"):
                parts.append(Part(part.name, partial(load, file.tell()), part.path, part.check))
                pickle.dump(rows, file, protocol=5)
        return replace(self, parts=parts)

    def each(self, function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
        """function(*call) for each call, whose first item is a part."""
        if self.compute:
            return self.compute([_task(function, *call) for call in calls])
        return [function(*call) for call in self.bar(calls, len(calls), "Reading")]

    @cached_property
    def order(self) -> tuple[Index, dict[Any, int]]:
        """One pass that checks the order. Gives each part's first row, then the total; and each path's."""
        offsets, starts, before = [0], dict[Any, int](), list[Rows]()
        outlines = self.each(_outlines, [(part, self.spare) for part in self.parts])
        for part, found in zip(self.parts, outlines, strict=True):
            offsets.append(offsets[-1])
            for places, ends in found:
                outline(both := join([*before, ends]), part.name)
                for k in np.flatnonzero(np.r_[True, ~both.within()][len(before) :]).tolist():
                    if (label := 0 if ends.labels is None else ends.labels[k]) in starts:
                        raise ValueError(f"{part.name}: path {label} resumes after another, in a stream")
                    starts[label] = offsets[-1] + places[k]
                offsets[-1], before = offsets[-1] + places[-1] + 1, [ends[-1:]]
        return np.array(offsets), starts

    def times_at(self, rows: Index) -> Times:
        """The times of some rows. Reads only the parts that hold them."""
        offsets, (wanted, places) = self.order[0], np.unique(rows, return_inverse=True)
        shares = enumerate(np.split(wanted, np.searchsorted(wanted, offsets[1:-1])))
        calls = [(self.parts[k], self.spare, share - offsets[k]) for k, share in shares if len(share)]
        return np.concatenate(self.each(_times_at, calls))[places]

    def reduce(self, function: Callable[[int, Rows], Any], spans: list[Span], label: str) -> Any:
        """The sum of function(k, the rows of spans[k]), in order. Spans move forward, and may overlap."""
        offsets = self.order[0]

        def pieces(low: int, high: int) -> Iterator[tuple[int, int, int]]:
            for k in range(offsets.searchsorted(low, "right") - 1, offsets.searchsorted(high)):
                if offsets[k] < offsets[k + 1]:
                    yield k, max(low - offsets[k], 0), min(high, offsets[k + 1]) - offsets[k]

        wanted = pieces(spans[0][0], spans[-1][1])
        if not self.compute:
            batches = (rows for k, *span in wanted for rows in _between(self.parts[k], *span))
            threads = min(self.threads, len(spans))
            results = ordered_map(lambda pair: function(*pair), enumerate(_rechunk(batches, spans)), threads)
            return reduce(add, self.bar(results, len(spans), label))

        from dask import delayed

        # A span goes to the part in which it ends, and only the rows that it lacks move between workers.
        whole = {k: _task(_whole, self.parts[k], offsets[k + 1] - offsets[k]) for k, *_ in wanted}
        owners, shared, sums = offsets.searchsorted(spans)[:, 1], delayed(function, traverse=False), []
        for run in np.split(np.arange(len(spans)), np.flatnonzero(np.diff(owners)) + 1):
            mine = spans[run[0] : run[-1] + 1]
            *edges, (k, low, high) = pieces(mine[0][0], mine[-1][1])
            rows = [delayed(_edge)(whole[j], slice(*span)) for j, *span in edges] + [whole[k][low:high]]
            sums.append(delayed(partial(_sum, mine, int(run[0])))(shared, *rows))
        while len(sums) > 1:
            sums = [delayed(reduce)(add, sums[k : k + 8]) for k in range(0, len(sums), 8)]
        return self.compute(sums)[0]

    def bar(self, items: Iterable[Any], total: int | None, label: str) -> Iterable[Any]:
        """A progress bar that appears only on a terminal, and only once the work has taken a second."""
        if not (self.progress and sys.stderr.isatty()):
            return items
        from tqdm import tqdm

        return tqdm(items, label, total, leave=False, delay=1, bar_format="{l_bar}{bar}| {remaining} left")


def compute(scheduler: str | None, tasks: list[Any]) -> list[Any]:
    """The results of Dask tasks, from the scheduler at this address or else the current one."""
    if scheduler is None:
        return list(sys.modules["dask"].compute(*tasks))
    try:
        from distributed import Client, comm

        comm.resolve_address(scheduler)  # a Client given a malformed address takes long to give up
        client = Client(scheduler, set_as_default=False, timeout=10)
    except ImportError:
        raise ValueError("scheduler= (--scheduler) needs Dask: install cvxou[dask]") from None
    except (OSError, ValueError):
        raise ValueError(f"no Dask scheduler answers at {scheduler}") from None
    with client:
        return client.compute(tasks, sync=True)


def _task(function: Callable[..., Any], part: Part, *arguments: Any) -> Any:
    """function(part, *arguments) as a Dask task, which waits for the part's content if that is a task too."""
    from dask import delayed

    content, empty = delayed(part.content), replace(part, content=None)
    return delayed(lambda content: function(replace(empty, content=content), *arguments))(content)


def _rechunk(batches: Iterator[Rows], spans: list[Span]) -> Iterator[Rows]:
    """The rows of each span, from batches of any size that begin where the first span does."""
    held, end = list[tuple[int, Rows]](), spans[0][0]
    for low, high in spans:
        held = [(start, rows) for start, rows in held if start + len(rows) > low]
        while end < high:
            held.append((end, rows := next(batches)))
            end += len(rows)
        yield join([rows[max(low - start, 0) : high - start] for start, rows in held if start < high])


def _head(part: Part, rows: int) -> list[Any]:
    found = []
    for batch in part.batches():
        found.append(batch if len(batch) <= rows else batch[:rows])
        if (rows := rows - len(batch)) <= 0:
            break
    return found


def _between(part: Part, low: int, high: int) -> Iterator[Rows]:
    for rows in part.batches():
        if low < len(rows):
            yield Rows(rows.values, rows.times)[max(low, 0) : high]
        low, high = low - len(rows), high - len(rows)
        if high <= 0:
            return
    raise ValueError(f"{part.name} changed while it was being read")


def _whole(part: Part, rows: int) -> Rows:
    return join(list(_between(part, 0, rows)))


def _edge(rows: Rows, span: slice) -> Rows:
    return deepcopy(rows[span])  # a view would keep its whole part in memory


def _sum(spans: list[Span], first: int, function: Callable[[int, Rows], Any], *batches: Rows) -> Any:
    return reduce(add, (function(*pair) for pair in enumerate(_rechunk(iter(batches), spans), first)))


def _outlines(part: Part, omit: Names) -> list[tuple[Index, Rows]]:
    keys = (replace(rows, values=rows.values[:, :0]) for rows in part.batches(omit))
    return [(places := outline(rows, part.name), rows[places]) for rows in keys]


def _times_at(part: Part, omit: Names, wanted: Index) -> Times:
    found = []
    for rows in part.batches(omit):
        found.append(rows.times[wanted[wanted < len(rows)]])
        wanted = wanted[wanted >= len(rows)] - len(rows)
    return np.concatenate(found)
