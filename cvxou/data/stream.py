"""Run a function over all parts, here or on Dask."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxou.checks import Index
from cvxou.data.order import Outline
from cvxou.data.parts import Part, is_a
from cvxou.data.rows import Rows, Times

if TYPE_CHECKING:
    from cvxou.data.layout import Layout


@dataclass(frozen=True)
class Reader:
    """Turns any part into rows. It is small, and goes to the workers."""

    layout: "Layout | None"
    drop_blank: bool = False
    """Whether rows with no values are passed over, as holidays are."""

    def blocks(self, part: Part, values: bool = True) -> Iterator[Rows]:
        for block in part.blocks(self.layout, values or self.drop_blank):
            if self.drop_blank and (blank := np.isnan(block.values).all(axis=1)).any():
                block = block[~blank]
            if len(block):
                yield block


@dataclass(frozen=True)
class Stream:
    parts: list[Part]
    reader: Reader
    dask: bool = False
    scheduler: str | None = None
    threads: int = 1
    progress: bool = False

    def head(self, rows: int, source: str) -> list[tuple[int | None, Any]]:
        """Tables that hold the first `rows` rows, however the input is split, with their paths' numbers."""
        tables = []
        for part in self.parts:
            if rows > 0:
                found = self.each(_head, [(part, rows)], "Reading")[0]
                tables += [(part.path, table) for table in found]
                rows -= sum(map(len, found))
        if not tables:
            raise ValueError(f"{source} has no rows")
        return tables

    def outline(self) -> tuple[Outline, Index]:
        """One pass over the times and groups. Also gives each part's first row, and then the total."""
        whole, offsets = Outline(), [0]
        outlines = self.each(_outline, [(part, self.reader) for part in self.parts], "Checking the order")
        for part, outline in zip(self.parts, outlines, strict=True):
            whole.extend(outline, part.name)
            offsets.append(whole.rows)
        return whole, np.array(offsets)

    def times_at(self, rows: Index, offsets: Index) -> Times:
        """The times of some rows. Reads only the parts that hold them, and only their times."""
        wanted, places = np.unique(rows, return_inverse=True)
        shares = np.split(wanted, np.searchsorted(wanted, offsets[1:-1]))
        calls = [
            (self.parts[k], self.reader, share - offsets[k]) for k, share in enumerate(shares) if len(share)
        ]
        return np.concatenate(self.each(_times_at, calls, "Reading times"))[places]

    def each(self, function: Callable[..., Any], calls: list[tuple[Any, ...]], label: str) -> list[Any]:
        """function(part, ...) for each tuple of arguments."""
        if self.dask:
            return self.compute([task(function, *call) for call in calls])
        return [function(*call) for call in self.bar(calls, len(calls), label)]

    def compute(self, tasks: list[Any]) -> list[Any]:
        import dask

        if self.scheduler is None:
            return list(dask.compute(*tasks))
        with _connect(self.scheduler) as client:
            return client.compute(tasks, sync=True)

    def bar(self, items: Iterable[Any], total: int, label: str) -> Iterable[Any]:
        """A progress bar that appears only on a terminal, and only once the work has taken a second."""
        if not (self.progress and sys.stderr.isatty()):
            return items
        from tqdm import tqdm

        return tqdm(items, label, total, leave=False, delay=1, bar_format="{l_bar}{bar}| {remaining} left")


def _connect(address: str) -> Any:
    from distributed import Client
    from distributed.comm import resolve_address

    try:
        resolve_address(address)  # a Client given a malformed address takes long to give up
        return Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError):
        raise ValueError(f"no Dask scheduler answers at {address}") from None


def task(function: Callable[..., Any], part: Part, *arguments: Any) -> Any:
    """function(part, *arguments) as a Dask task. Dask sees only the arguments that are tasks themselves."""
    from dask import delayed

    inputs = [
        value if is_a(value, "dask.delayed", "Delayed") else delayed(value, traverse=False)
        for value in (part.content, *arguments)
    ]
    return delayed(partial(_with_content, function, replace(part, content=None)))(*inputs)


def _with_content(function: Callable[..., Any], part: Part, content: Any, *arguments: Any) -> Any:
    return function(replace(part, content=content), *arguments)


def _head(part: Part, rows: int) -> list[Any]:
    tables = []
    for table in filter(len, part.tables()):
        tables.append(table[:rows])
        if (rows := rows - len(table)) <= 0:
            break
    return tables


def _outline(part: Part, reader: Reader) -> Outline:
    outline = Outline()
    for block in reader.blocks(part, values=False):
        outline.extend(Outline.of(block, part.name), part.name)
    return outline


def _times_at(part: Part, reader: Reader, rows: Index) -> Times:
    found = []
    for block in reader.blocks(part, values=False):
        assert block.times is not None
        found.append(block.times[rows[rows < len(block)]])
        rows = rows[rows >= len(block)] - len(block)
        if not len(rows):
            break
    return np.concatenate(found)
