"""Arrays, frames and Dask collections, as parts."""

import mmap
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxou.data.names import INDEX, column_name, listing
from cvxou.data.options import Options
from cvxou.data.stream import Part, task

HEAD_ROWS = 1000
"""The part that a column plays is judged from this many rows."""
MEMORY_BYTES = 2**26
"""Input that takes more room than this is streamed, unless it is one table that is in memory already."""
BATCH_CELLS = 2**20


@dataclass(frozen=True)
class Source:
    name: str
    parts: list[Part]
    columns: tuple[str, ...] | int
    """Their names; for a plain array, their number."""
    streamed: bool = False
    index: tuple[str, ...] = ()
    """The columns that were a frame's index."""
    cells: int = 0
    numbered: bool = True
    """Whether an unnamed index can serve as the time. One that restarts in each part cannot."""
    compute: Callable[[list[Any]], list[Any]] | None = None

    def tables(self, rows: int) -> Iterator[tuple[int | None, Any]]:
        """Tables that hold the first `rows` rows, each with its place in a list of paths."""
        for part in self.parts:
            if rows <= 0:
                return
            for table in self.compute([task(_head, part, rows)])[0] if self.compute else _head(part, rows):
                rows -= len(table)
                yield part.path, table


def _head(part: Part, rows: int) -> list[Any]:
    tables = []
    for table in part.tables():
        tables.append(table if len(table) <= rows else table[:rows])
        if (rows := rows - len(table)) <= 0:
            break
    return tables


def is_a(value: Any, package: str, *kinds: str) -> bool:
    """isinstance, without importing a package that the caller has not."""
    module = sys.modules.get(package)
    return isinstance(value, tuple(getattr(module, kind) for kind in kinds if hasattr(module, kind)))


def unmasked(data: Any) -> np.ndarray:
    return data.astype(float).filled(np.nan) if is_a(data, "numpy.ma", "MaskedArray") else np.asarray(data)


def open_array(data: Any, name: str, options: Options) -> Source:
    try:
        array = unmasked(data)
    except ValueError:
        raise ValueError(f"the rows of {name} must all have the same length") from None
    if array.ndim not in (1, 2, 3) or 0 in array.shape:
        found = f"has shape {array.shape}" if array.ndim else f"is a {type(data).__name__}"
        raise ValueError(f"{name} must be a table of (rows, series), several of them or a file, but {found}")
    if array.dtype.names:
        return open_frame(array, name, options)
    if array.ndim == 3:
        return several([open_array(path, f"{name}[{k}]", options) for k, path in enumerate(array)], name)
    array = array.reshape(len(array), -1)
    options.limit_width(name, array.shape)
    if array.dtype.kind in "OUS":
        return open_frame({f"x{j}": column for j, column in enumerate(array.T)}, name, options)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    if array.nbytes > MEMORY_BYTES and _memory_map(array) is not None:
        return mapped(lambda: array, name)
    return Source(name, [Part(name, array)], array.shape[1], cells=array.size)


def _memory_map(array: Any) -> mmap.mmap | None:
    """The map under an array, if its pages can be given back without losing a change to them."""
    shared = False
    while isinstance(array, np.ndarray):
        shared |= getattr(array, "mode", None) in ("r", "r+", "w+")
        array = array.base
    return array if shared and isinstance(array, mmap.mmap) else None


def mapped(load: Callable[[], np.ndarray], name: str) -> Source:
    rows, columns = load().shape
    size = BATCH_CELLS // columns + 1

    def copy(start: int, unwanted: frozenset[str]) -> list[np.ndarray]:
        view = load()[start : start + size]
        batch = np.broadcast_to(0.0, view.shape) if len(unwanted) == columns else np.array(view)
        if (pages := _memory_map(view)) is not None and hasattr(mmap, "MADV_DONTNEED"):
            pages.madvise(mmap.MADV_DONTNEED)  # pages that were read count as memory in use
        return [batch]

    return Source(name, [Part(name, partial(copy, start)) for start in range(0, rows, size)], columns, True)


def open_frame(data: Any, name: str, options: Options) -> Source:
    import pandas as pd

    data = data.collect() if is_a(data, "polars", "LazyFrame") else data
    options.limit_width(name, shape if len(shape := getattr(data, "shape", ())) > 1 else (1,))
    frame = pd.DataFrame(data.to_pandas() if hasattr(type(data), "to_pandas") else data)
    options.limit_width(name, frame.shape)
    names = tuple((plain := plain_frame(frame)).columns.tolist())
    return Source(name, [Part(name, plain)], names, index=names[: len(names) - frame.shape[1]])


def plain_frame(frame: Any, indexed: bool = False) -> Any:
    """A pandas frame with text for column names, and any index that says something as its first columns."""
    names, index = [column_name(label) for label in frame.columns.tolist()], frame.index
    frame = frame if names == frame.columns.tolist() else frame.set_axis(names, axis="columns")
    if any(getattr(dtype, "byteorder", "") == ">" for dtype in frame.dtypes.tolist()):  # pandas cannot sort
        frame = frame.astype({key: kind.name for key, kind in frame.dtypes.items() if str(kind)[0] == ">"})
    if getattr(index, "step", None) == 1 and index.name is None and not indexed:
        return frame
    blanks = [f"(index {k})" if k else INDEX for k in range(index.nlevels)]
    levels = [blanks[k] if name is None else column_name(name) for k, name in enumerate(index.names)]
    if len(twice := [k for k, name in enumerate(levels) if name in names]) == len(levels):
        return frame.reset_index(drop=True)
    return frame.rename_axis(index=levels).droplevel(twice).reset_index()


def open_dask(data: Any, name: str, options: Options) -> Source:
    from dask import delayed

    if hasattr(data, "divisions"):
        frame = data.to_frame() if data.ndim == 1 else data
        source = replace(open_frame(frame._meta, name, options), numbered=frame.known_divisions)
        tasks = map(delayed(partial(plain_frame, indexed=True)), frame.to_delayed())
    elif data.ndim == 3:
        return several([open_dask(data[k], f"{name}[{k}]", options) for k in range(len(data))], name)
    else:
        array = data[:, None] if data.ndim == 1 else data
        source = open_array(np.broadcast_to(array.dtype.type(), (1, *array.shape[1:])), name, options)
        tasks = map(delayed(unmasked), array.rechunk({1: -1}).to_delayed().ravel())
    parts = [Part(f"{name}, partition {k}", content) for k, content in enumerate(tasks)]
    return replace(source, parts=parts, streamed=True)


def several(paths: list[Source], name: str) -> Source:
    """Sources that are each one path."""
    for path in paths:
        if any(part.path is not None for part in path.parts):
            raise ValueError(f"{path.name} must be one path of (rows, series), but it holds several")
    parts = [replace(part, path=k) for k, path in enumerate(paths) for part in alike(path, paths[0]).parts]
    large = isinstance(paths[0].columns, int) and 8 * sum(path.cells for path in paths) > MEMORY_BYTES
    numbered = all(path.numbered and path.columns == paths[0].columns for path in paths)
    streamed = large or any(path.streamed for path in paths)
    return replace(paths[0], name=name, parts=parts, streamed=streamed, numbered=numbered)


def alike(one: Source, other: Source) -> Source:
    """`one`, unless its columns differ from the other's in more than their order, or an unnamed index."""
    both = one.columns, other.columns
    if isinstance(both[0], tuple) and isinstance(both[1], tuple):
        if odd := listing(sorted((set(both[0]) ^ set(both[1])) - {INDEX}), 5):
            raise ValueError(f"{one.name} and {other.name} have different columns: only one has {odd}")
    elif both[0] != both[1]:
        mine, theirs = (f"{n} unnamed" if isinstance(n, int) else f"{len(n)} named" for n in both)
        raise ValueError(f"{one.name} has {mine} columns, but {other.name} has {theirs} columns")
    return one
