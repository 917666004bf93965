"""The input as parts that each yield batches of rows, and work on those parts, here or on Dask."""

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

from cvxou.checks import Array, Index
from cvxou.data.rows import Rows, Times, instants, join, outline, without_codes
from cvxou.runtime import ordered_map

Span = tuple[int, int]


@dataclass(frozen=True)
class Part:
    name: str
    content: Any
    """An array, a frame or Rows; a Dask task that makes one; or a function that yields them, given the names
    of columns that it need not read."""
    path: int | None = None
    """Its place in a list of paths."""
    beside: Rows | None = None
    """Inputs and times that were passed apart from the data."""
    check: Callable[[], Any] = lambda: None
    """Raises an error if its file has changed."""
    once: bool = False
    """Whether it can be read only once."""

    def tables(self, unwanted: frozenset[str] = frozenset()) -> Iterator[Any]:
        self.check()
        yield from filter(len, self.content(unwanted) if callable(self.content) else [self.content])
        self.check()


@dataclass(frozen=True)
class Reader:
    """Turns any part into rows. It is small, and goes to the workers."""

    convert: Callable[[Any, str, bool], Rows]
    """From a table, its name, and whether the values are wanted."""
    names: tuple[str, ...]
    """The series, and then the inputs."""
    series: int
    zone: str = ""
    """That of local times which are still to be turned into UTC."""
    codes: tuple[Array, ...] = ()
    """Each holds, for each column, a number that stands for a missing value, or else NaN."""
    drop_blank: bool = False

    def batches(self, part: Part, values: bool = True) -> Iterator[Rows]:
        values, done = values or self.drop_blank, 0
        for table in part.tables(frozenset(() if values else self.names)):
            rows = table if isinstance(table, Rows) else self.convert(table, part.name, values)
            if part.beside is not None:
                beside = part.beside[done : (done := done + len(rows))]
                both = np.c_[rows.values, beside.values] if beside.values.size else rows.values
                rows = Rows(both, rows.times if beside.times is None else beside.times, rows.labels)
            if part.path is not None:
                rows = replace(rows, labels=np.broadcast_to(part.path, len(rows)))
            if self.zone and rows.times is not None:
                rows = replace(rows, times=instants(rows.times, self.zone))
            if self.drop_blank:
                rows = rows[~np.isnan(self.clean(rows.values)[:, : self.series]).all(axis=1)]
            if len(rows):
                yield rows

    def clean(self, values: Any) -> Array:
        """C-ordered float64 with NaN for the codes, copied only if it is not that already."""
        return np.require(without_codes(values, self.codes), float, ["C", "A", "E"])


@dataclass(frozen=True)
class Stream:
    parts: list[Part] = field(repr=False)
    reader: Reader
    compute: Callable[[list[Any]], list[Any]] | None = None
    """Runs Dask tasks, if the work is done by Dask."""
    threads: int = 1
    progress: bool = False

    def spilled(self) -> "Stream":
        """The same, with parts that can be read only once kept in a temporary file, which has no name."""
        if not any(part.once for part in self.parts):
            return self
        file, lock, parts = tempfile.TemporaryFile(), threading.Lock(), []  # noqa: SIM115

        def load(place: int, unwanted: frozenset[str]) -> list[Rows]:
            with lock:
                file.seek(place)
                rows = pickle.load(file)
                return [rows if unwanted else replace(rows, values=pickle.load(file))]

        weakref.finalize(load, file.close)
        for part in self.parts:
            for rows in self.bar(self.reader.batches(part), None, "Parsing"):
                parts.append(replace(part, content=partial(load, file.tell()), once=False))
                pickle.dump(replace(rows, values=rows.values[:, :0]), file)
                pickle.dump(rows.values, file, protocol=5)
        return replace(self, parts=parts)

    def each(self, function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
        """function(part, reader, ...) for each tuple of a part and further arguments."""
        if self.compute:
            return self.compute([task(function, part, self.reader, *rest) for part, *rest in calls])
        return [function(part, self.reader, *rest) for part, *rest in self.bar(calls, len(calls), "Reading")]

    @cached_property
    def order(self) -> tuple[Index, dict[Any, int]]:
        """One pass that checks the order. Gives each part's first row, then the total; and each path's."""
        offsets, starts, before = [0], dict[Any, int](), list[Rows]()
        outlines = self.each(_outlines, [(part,) for part in self.parts])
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
        """The times of some rows. Reads only the parts that hold them, and only their times."""
        offsets, (wanted, places) = self.order[0], np.unique(rows, return_inverse=True)
        shares = np.split(wanted, np.searchsorted(wanted, offsets[1:-1]))
        calls = [(self.parts[k], share - offsets[k]) for k, share in enumerate(shares) if len(share)]
        return np.concatenate(self.each(_times_at, calls))[places]

    def total(self, function: Callable[[int, Rows], Any], spans: list[Span], label: str) -> Any:
        """The sum of function(k, the rows of spans[k]), in order. Spans move forward, and may overlap."""
        offsets = self.order[0]

        def pieces(low: int, high: int) -> Iterator[tuple[int, int, int]]:
            for k in range(offsets.searchsorted(low, "right") - 1, offsets.searchsorted(high)):
                if offsets[k] < offsets[k + 1]:
                    yield k, max(low - offsets[k], 0), min(high, offsets[k + 1]) - offsets[k]

        if not self.compute:
            wanted = pieces(spans[0][0], spans[-1][1])
            batches = (rows for k, *span in wanted for rows in _between(self.parts[k], self.reader, *span))
            threads = min(self.threads, len(spans))
            results = ordered_map(lambda pair: function(*pair), _cut(batches, spans), threads)
            return reduce(add, self.bar(results, len(spans), label))

        from dask import delayed

        # A span goes to the part in which it ends, and only the rows that it lacks move between workers.
        sizes, shared, level = np.diff(offsets), delayed(function, traverse=False), []
        whole = {k: task(_whole, self.parts[k], self.reader, sizes[k]) for k, *_ in pieces(0, spans[-1][1])}
        owners = offsets.searchsorted([high for _, high in spans])
        for run in np.split(np.arange(len(spans)), np.flatnonzero(np.diff(owners)) + 1):
            mine = spans[run[0] : run[-1] + 1]
            *edges, (k, low, high) = pieces(mine[0][0], mine[-1][1])
            rows = [delayed(_edge)(whole[j], slice(*span)) for j, *span in edges] + [whole[k][low:high]]
            level.append(delayed(partial(_total, mine, int(run[0])))(shared, *rows))
        while len(level) > 1:
            level = [delayed(reduce)(add, level[k : k + 8]) for k in range(0, len(level), 8)]
        return self.compute(level)[0]

    def bar(self, items: Iterable[Any], total: int | None, label: str) -> Iterable[Any]:
        """A progress bar that appears only on a terminal, and only once the work has taken a second."""
        if not (self.progress and sys.stderr.isatty()):
            return items
        from tqdm import tqdm

        return tqdm(items, label, total, leave=False, delay=1, bar_format="{l_bar}{bar}| {remaining} left")


def compute(scheduler: str | None, tasks: list[Any]) -> list[Any]:
    """The results of Dask tasks, from the scheduler at this address or else the current one."""
    try:
        import dask

        if scheduler is not None:
            from distributed import Client, comm

            comm.resolve_address(scheduler)  # a Client given a malformed address takes long to give up
            client = Client(scheduler, set_as_default=False, timeout=10)
    except ImportError:
        raise ValueError("scheduler= (--scheduler) needs Dask: install cvxou[dask]") from None
    except (OSError, ValueError):
        raise ValueError(f"no Dask scheduler answers at {scheduler}") from None
    if scheduler is None:
        return list(dask.compute(*tasks))
    with client:
        return client.compute(tasks, sync=True)


def task(function: Callable[..., Any], part: Part, *arguments: Any) -> Any:
    """function(part, *arguments) as a Dask task, which waits for the part's content if that is a task too."""
    from dask import delayed

    content, empty = delayed(part.content, traverse=False), replace(part, content=None)
    return delayed(lambda content: function(replace(empty, content=content), *arguments))(content)


def _cut(batches: Iterator[Rows], spans: list[Span], first: int = 0) -> Iterator[tuple[int, Rows]]:
    """The rows of each span, from batches of any size that begin where the first span does."""
    held, end = list[tuple[int, Rows]](), spans[0][0]
    for k, (low, high) in enumerate(spans, first):
        held = [(start, rows) for start, rows in held if start + len(rows) > low]
        while end < high:
            held.append((end, rows := next(batches)))
            end += len(rows)
        yield k, join([rows[max(low - start, 0) : high - start] for start, rows in held if start < high])


def _between(part: Part, reader: Reader, low: int, high: int) -> Iterator[Rows]:
    for rows in reader.batches(part):
        if low < len(rows):
            part.check()
            yield Rows(rows.values, rows.times)[max(low, 0) : high]
        low, high = low - len(rows), high - len(rows)
        if high <= 0:
            return
    raise ValueError(f"{part.name} changed while it was being read")


def _whole(part: Part, reader: Reader, rows: int) -> Rows:
    return join(list(_between(part, reader, 0, rows)))


def _edge(rows: Rows, span: slice) -> Rows:
    return deepcopy(rows[span])  # a view would keep its whole partition in memory


def _total(spans: list[Span], first: int, function: Callable[[int, Rows], Any], *batches: Rows) -> Any:
    return reduce(add, (function(*pair) for pair in _cut(iter(batches), spans, first)))


def _outlines(part: Part, reader: Reader) -> list[tuple[Index, Rows]]:
    keys = (replace(rows, values=rows.values[:, :0]) for rows in reader.batches(part, values=False))
    return [(places := outline(rows, part.name), rows[places]) for rows in keys]


def _times_at(part: Part, reader: Reader, wanted: Index) -> Times:
    found = []
    for rows in reader.batches(part, values=False):
        found.append(np.asarray(rows.times)[wanted[wanted < len(rows)]])
        wanted = wanted[wanted >= len(rows)] - len(rows)
    return np.concatenate(found)
