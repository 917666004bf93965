"""Input as a list of parts that can each be read alone, here or on a worker."""

import mmap
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxou.data.rows import Rows, Times

if TYPE_CHECKING:
    from cvxou.data.layout import Layout

BLOCK_CELLS = 2**20
"""Streams are read about this many cells at a time."""
MEMORY_BYTES = 2**26
"""Input that takes more room than this is streamed, unless it is one table that is in memory already."""
HEAD_ROWS = 1000
"""The part that a column plays is judged from this many rows."""
INDEX = "(index)"
"""The name of an index that has none."""


@dataclass(frozen=True)
class Part:
    name: str
    """What to call it in an error."""
    content: Any
    """An array, a frame or Rows; a Dask task that makes one; or a function from the names of the columns
    wanted (None for all) to a run of frames or arrays."""
    path: int | None = None
    """Its place in a list of paths."""
    times: Times | None = None
    """Times that were passed apart from the data."""

    def tables(self, columns: list[str] | None = None) -> Iterator[Any]:
        if callable(self.content):
            yield from self.content(columns)
        elif memory_map(self.content) is not None:
            yield from array_blocks(self.content, columns)
        else:
            yield plain_frame(self.content) if is_a(self.content, "pandas", "DataFrame") else self.content

    def blocks(self, layout: "Layout | None", values: bool = True) -> Iterator[Rows]:
        """Its rows in order. Without `values`, only the times and the groups need be read."""
        done = 0
        for table in self.tables(layout.columns(values) if layout else None if values else []):
            if isinstance(table, Rows):
                yield table
                continue
            rows = layout.convert(table, self.name, values) if layout else Rows(table)
            if self.times is not None:
                rows = replace(rows, times=self.times[done : done + len(rows)])
            if self.path is not None:
                rows = replace(rows, groups=np.broadcast_to(self.path, len(rows)))
            done += len(rows)
            if len(rows):
                yield rows


@dataclass(frozen=True)
class Source:
    name: str
    parts: list[Part]
    columns: tuple[str, ...] | int
    """Their names; for a plain array, their number."""
    streamed: bool = False
    dask: bool = False
    index: tuple[str, ...] = ()
    """The columns that were a frame's index."""
    numbered: bool = True
    """Whether row numbers in the data can serve as times. Those that restart in each part cannot."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class FileOptions:
    skip: frozenset[int]
    decimal: str | None
    threads: int

    def refuse_text_options(self) -> None:
        if self.skip or self.decimal:
            raise ValueError("skip= (--skip-row) and decimal= (--decimal) apply only to text and xlsx files")


def is_a(value: Any, package: str, *kinds: str) -> bool:
    """isinstance, without importing a package that the caller has not."""
    module = sys.modules.get(package)
    return isinstance(value, tuple(getattr(module, kind) for kind in kinds if hasattr(module, kind)))


def column_name(label: Any) -> str:
    name = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return INDEX if name in ("Unnamed: 0", "__index_level_0__", "__null_dask_index__") else name.strip()


def plain_frame(frame: Any) -> Any:
    """A pandas frame with text for column names, and its index turned into the first columns."""
    frame = frame.set_axis([column_name(label) for label in frame.columns], axis="columns")
    levels = [
        column_name(name) if name is not None else f"(index {k})" if k else INDEX
        for k, name in enumerate(frame.index.names)
    ]
    twice = [k for k, name in enumerate(levels) if name in frame.columns]
    if len(twice) == len(levels):
        return frame.reset_index(drop=True)
    return frame.rename_axis(index=levels).droplevel(twice).reset_index()


def memory_map(array: Any) -> mmap.mmap | None:
    """The map under an array, if its pages can be given back without losing a change to them."""
    shared = False
    while isinstance(array, np.ndarray):
        shared |= getattr(array, "mode", None) in ("r", "r+", "w+")
        array = array.base
    return array if shared and isinstance(array, mmap.mmap) else None


def array_blocks(array: Any, columns: list[str] | None) -> Iterator[Any]:
    """Copies of a mapped array's rows. Pages that were read count as memory in use, so give them back."""
    mapped = memory_map(array)
    size = max(BLOCK_CELLS // max(array.shape[1], 1), 1)
    for start in range(0, len(array), size):
        block = np.array(array[start : start + size, : 0 if columns == [] else None])
        if mapped is not None and hasattr(mmap, "MADV_DONTNEED"):
            mapped.madvise(mmap.MADV_DONTNEED)
        yield block
