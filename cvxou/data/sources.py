"""Recognise what the user passed, and split it into parts."""

import mmap
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from cvxou.data.names import INDEX, PATH, column_name, listing
from cvxou.data.options import Options, reading
from cvxou.data.stream import Part, task

HEAD_ROWS = 1000
"""The part that a column plays is judged from this many rows."""
MEMORY_BYTES = 2**26
"""Input that takes more room than this is streamed, unless it is one table that is in memory already."""
BATCH_CELLS = 2**20
PART_CELLS = 2**24
"""Files are shared out to workers in runs of about this many cells."""
PARQUET = (".parquet", ".parq", ".pq")


@dataclass(frozen=True)
class Source:
    name: str
    parts: list[Part]
    columns: tuple[str, ...] | int
    """Their names; for a plain array, their number."""
    streamed: bool = False
    index: tuple[str, ...] = ()
    """The columns that were a frame's index."""
    numbered: bool = True
    """Whether row numbers in the data can serve as times. Those that restart in each part cannot."""
    notes: tuple[str, ...] = ()
    found: list[list[str]] = field(default_factory=list)
    """Notes on each file, which grow as it is read."""
    compute: Callable[[list[Any]], list[Any]] | None = None
    dask: bool = False
    cells: int = 0

    def tables(self, rows: float) -> Iterator[tuple[Part, Any]]:
        """Tables that hold the first `rows` rows."""
        for part in self.parts:
            for table in self.compute([task(_head, part, rows)])[0] if self.compute else _head(part, rows):
                rows -= len(table)
                yield part, table
            if rows <= 0:
                return

    def head(self, whole: bool = False) -> Any:
        """One frame with the first rows of a stream, or all the rows of anything else."""
        import pandas as pd

        frames = [
            as_frame(table) if part.path is None else as_frame(table).assign(**{PATH: part.path})
            for part, table in self.tables(HEAD_ROWS if self.streamed and not whole else np.inf)
        ]
        if not frames:
            raise ValueError(f"{self.name} has no rows")
        return frames[0] if len(frames) == 1 else pd.concat(frames)

    def holding(self, frame: Any) -> "Source":
        """The same source, with this frame for its rows."""
        return replace(self, parts=[Part(self.name, frame)], streamed=False, compute=None)


def _head(part: Part, rows: float) -> list[Any]:
    tables = []
    for table in [part.start] if part.start is not None and rows < np.inf else part.tables():
        tables.append(table if len(table) <= rows else table[: int(rows)])
        if (rows := rows - len(table)) <= 0:
            break
    return tables


def as_frame(table: Any) -> Any:
    import pandas as pd

    return (
        table if hasattr(table, "columns") else pd.DataFrame(table, dtype=float, copy=False).add_prefix("x")
    )


def is_a(value: Any, package: str, *kinds: str) -> bool:
    """isinstance, without importing a package that the caller has not."""
    module = sys.modules.get(package)
    return isinstance(value, tuple(getattr(module, kind) for kind in kinds if hasattr(module, kind)))


def open_source(data: Any, options: Options, name: str = "data") -> Source:
    if isinstance(data, str | os.PathLike):
        return _open_file(os.fspath(data), options)
    if isinstance(data, list | tuple) and data and _is_path(data[0]):
        return _several([open_source(item, options, f"{name}[{k}]") for k, item in enumerate(data)], name)
    options.refuse_unless("memory")
    if is_a(data, "dask.array", "Array") or is_a(data, "dask.dataframe", "DataFrame", "Series"):
        return _dask(data, name, options)
    if is_a(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_a(data, "polars", "DataFrame", "Series") or is_a(data, "pyarrow", "Table", "RecordBatch"):
        options.limit_width(name, (len(data), *data.shape[1:2]) if len(data.shape) > 1 else (1,))
        data = data.to_pandas()
    if isinstance(data, dict) or is_a(data, "pandas", "DataFrame", "Series"):
        return _frame(data, name, options)
    return _array(data, name, options)


def _is_path(item: Any) -> bool:
    """Whether an item of a list is a whole path, not one row."""
    if isinstance(item, list | tuple):
        return bool(item) and np.ndim(item[0]) > 0
    return isinstance(item, str | os.PathLike) or len(getattr(item, "shape", ())) > 1


def unmasked(data: Any) -> np.ndarray:
    return data.astype(float).filled(np.nan) if is_a(data, "numpy.ma", "MaskedArray") else np.asarray(data)


def _array(data: Any, name: str, options: Options) -> Source:
    try:
        array = unmasked(data)
    except ValueError:
        raise ValueError(f"the rows of {name} must all have the same length") from None
    if array.ndim not in (1, 2, 3) or 0 in array.shape:
        found = f"has shape {array.shape}" if array.ndim else f"is a {type(data).__name__}"
        raise ValueError(f"{name} must be a table of (rows, series), several of them or a file, but {found}")
    if array.dtype.names:
        return _frame(array, name, options)
    if array.ndim == 3:
        return _several([_array(path, f"{name}[{k}]", options) for k, path in enumerate(array)], name)
    array = array.reshape(len(array), -1)
    options.limit_width(name, array.shape)
    if array.dtype.kind in "OUS":
        return _frame({f"x{j}": column for j, column in enumerate(array.T)}, name, options)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    if array.nbytes <= MEMORY_BYTES or _memory_map(array) is None:
        return Source(name, [Part(name, array)], array.shape[1])
    return _mapped(lambda: array, name)


def _memory_map(array: Any) -> mmap.mmap | None:
    """The map under an array, if its pages can be given back without losing a change to them."""
    shared = False
    while isinstance(array, np.ndarray):
        shared |= getattr(array, "mode", None) in ("r", "r+", "w+")
        array = array.base
    return array if shared and isinstance(array, mmap.mmap) else None


def _mapped(load: Callable[[], np.ndarray], name: str) -> Source:
    rows, columns = load().shape
    size = BATCH_CELLS // columns + 1

    def copy(start: int, unwanted: frozenset[str]) -> Iterator[np.ndarray]:
        batch = (array := load())[start : start + size]
        batch = np.broadcast_to(np.nan, batch.shape) if len(unwanted) >= columns else np.array(batch)
        if (mapped := _memory_map(array)) is not None and hasattr(mmap, "MADV_DONTNEED"):
            mapped.madvise(mmap.MADV_DONTNEED)  # pages that were read count as memory in use
        yield batch

    return Source(name, [Part(name, partial(copy, start)) for start in range(0, rows, size)], columns, True)


def _frame(data: Any, name: str, options: Options) -> Source:
    import pandas as pd

    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
    options.limit_width(name, frame.shape)
    names = tuple((plain := plain_frame(frame)).columns)
    return Source(name, [Part(name, plain)], names, index=names[: len(names) - frame.shape[1]])


def plain_frame(frame: Any, always: bool = False) -> Any:
    """A pandas frame with text for column names, and any index that says something as its first columns."""
    names = [column_name(label) for label in frame.columns.tolist()]
    if not all(getattr(dtype, "isnative", True) for dtype in set(frame.dtypes)):
        frame = frame.apply(
            lambda column: (
                column.astype(column.dtype.newbyteorder("=")) if column.dtype.kind in "fiu" else column
            )
        )
    frame, index = frame.set_axis(names, axis="columns"), frame.index
    if getattr(index, "step", None) == 1 and index.name is None and not always:
        return frame
    levels = [
        column_name(name) if name is not None else f"(index {k})" if k else INDEX
        for k, name in enumerate(index.names)
    ]
    twice = [k for k, name in enumerate(levels) if name in names]
    if len(twice) == len(levels):
        return frame.reset_index(drop=True)
    return frame.rename_axis(index=levels).droplevel(twice).reset_index()


def _dask(data: Any, name: str, options: Options) -> Source:
    from dask import delayed

    if hasattr(data, "divisions"):
        frame = data.to_frame() if data.ndim == 1 else data
        source = replace(_frame(frame._meta, name, options), numbered=frame.known_divisions)
        tasks = map(delayed(partial(plain_frame, always=True)), frame.to_delayed())
    elif data.ndim == 3:
        return _several([_dask(data[k], f"{name}[{k}]", options) for k in range(len(data))], name)
    else:
        array = data[:, None] if data.ndim == 1 else data
        source = _array(np.broadcast_to(np.zeros((), array.dtype), (1, *array.shape[1:])), name, options)
        tasks = map(delayed(unmasked), array.rechunk({1: -1}).to_delayed().ravel())
    parts = [Part(f"{name}, partition {k}", content) for k, content in enumerate(tasks)]
    return replace(source, parts=parts, streamed=True, dask=True)


def _several(paths: list[Source], name: str) -> Source:
    """Sources that are each one path."""
    for path in paths:
        if any(part.path is not None for part in path.parts):
            raise ValueError(f"{path.name} must be one path of (rows, series), but it holds several")
        _same_columns(path, paths[0])
    parts = [replace(part, path=k) for k, path in enumerate(paths) for part in path.parts]
    large = sum(part.content.nbytes for part in parts if isinstance(part.content, np.ndarray)) > MEMORY_BYTES
    return replace(
        paths[0],
        name=name,
        parts=parts,
        streamed=large or any(path.streamed for path in paths),
        numbered=all(path.numbered and path.columns == paths[0].columns for path in paths),
        found=[notes for path in paths for notes in path.found],
        dask=any(path.dask for path in paths),
    )


def _same_columns(one: Source, other: Source) -> None:
    """Refuse a table whose columns differ from another's in more than their order, or an unnamed index."""
    if isinstance(one.columns, tuple) and isinstance(other.columns, tuple):
        if odd := sorted((set(one.columns) ^ set(other.columns)) - {INDEX}):
            raise ValueError(
                f"{one.name} and {other.name} have different columns: only one has {listing(odd, 5)}"
            )
    elif one.columns != other.columns:
        mine, theirs = (
            f"{n} unnamed" if isinstance(n, int) else f"{len(n)} named" for n in (one.columns, other.columns)
        )
        raise ValueError(f"{one.name} has {mine} columns, but {other.name} has {theirs} columns")


def _open_file(name: str, options: Options) -> Source:
    path = Path(name).expanduser().absolute()
    suffix, check, notes = path.suffix.lower(), _unchanged(path, name), list[str]()
    kind = (
        "xlsx"
        if suffix in (".xlsx", ".xlsm")
        else "typed"
        if path.is_dir() or suffix in (*PARQUET, ".npy")
        else "text"
    )
    options.refuse_unless(kind)
    if suffix in (".npz", ".xls"):
        raise ValueError(f"cannot read {name}: save the table as CSV, Parquet, xlsx or npy")
    if path.is_dir():
        return _folder(path, name, options)
    if suffix in PARQUET:
        return _parquet(path, name, options, {})
    if suffix == ".npy":
        with reading(name, ValueError):
            source = _array(array := np.lib.format.open_memmap(path, mode="r"), name, options)
        if source.streamed and array.ndim == 2:  # workers open the file for themselves
            source = _mapped(partial(np.load, path, mmap_mode="r"), name)
        parts = [
            replace(part, check=check, content=part.content if source.streamed else part.content.copy())
            for part in source.parts
        ]
        return replace(source, parts=parts)

    from cvxou.data.text import sheet_frame, text_frames

    frames = (
        iter([(sheet_frame(path, name, options, notes), 0)])
        if kind == "xlsx"
        else text_frames(path, name, options, notes)
    )
    held, size = [], 0
    while size <= MEMORY_BYTES and (block := next(frames, None)):
        held.append(block[0])
        size += block[1]
    if not held:
        raise ValueError(f"{name} has no rows")
    names, streamed = tuple(held[0].columns), size > MEMORY_BYTES
    source = Source(name, [Part(name, frame) for frame in held], names, index=(INDEX,), found=[notes])
    if not streamed:
        return source
    rest = chain((held.pop(0) for _ in range(len(held))), (frame for frame, _ in frames))
    return replace(
        source,
        parts=[Part(name, lambda _: rest, check=check, start=source.head()[:HEAD_ROWS].copy())],
        streamed=True,
    )


def _unchanged(path: Path, name: str) -> Callable[[], None]:
    def state() -> tuple[int, int]:
        with reading(name):
            return (status := path.stat()).st_size, status.st_mtime_ns

    def check(before: tuple[int, int]) -> None:
        if state() != before:
            raise ValueError(f"{name} changed while it was being read")

    return partial(check, state())


def _folder(folder: Path, name: str, options: Options) -> Source:
    """Parquet files as one table, with part-9 before part-10, and a column for each level of key=value folders."""
    import pyarrow as pa
    import pyarrow.dataset

    with reading(name, pa.ArrowException):
        files = [
            Path(file).relative_to(folder) for file in pyarrow.dataset.dataset(folder, pa.schema([])).files
        ]
    files = [file for file in files if file.suffix.lower() in PARQUET]
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(file)))
    keys = [
        dict(map(unquote, step.split("=", 1)) for step in file.parts[:-1] if "=" in step) for file in files
    ]  # type: ignore[misc]
    sources = [
        _parquet(folder / file, str(name / file), options, key) for file, key in zip(files, keys, strict=True)
    ]
    if not (sources := [source for source in sources if source.parts]):
        raise ValueError(f"the folder {name} holds no Parquet files with rows")
    for source in sources:
        _same_columns(source, sources[0])
    parts = [part for source in sources for part in source.parts]
    streamed = not keys[0] or sum(source.cells for source in sources) * 8 > MEMORY_BYTES
    return replace(sources[0], name=name, parts=parts, streamed=streamed, numbered=False)


def _parquet(path: Path, name: str, options: Options, keys: dict[str, str]) -> Source:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    def frames(groups: list[int], row: int, unwanted: frozenset[str]) -> Iterator[Any]:
        pd.io.parquet.get_engine("pyarrow")  # this teaches Arrow the types of pandas, such as periods
        # A small buffer makes Arrow read a page at a time, however large the row group.
        settings = {"pre_buffer": False, "buffer_size": 2**16, "page_checksum_verification": True}
        with reading(name, pa.ArrowException), pq.ParquetFile(path, **settings) as file:
            wanted = [key for key in file.schema_arrow.names if column_name(key) not in unwanted]
            for batch in file.iter_batches(BATCH_CELLS // len(schema) + 1, groups, wanted, parallel):
                frame = batch.to_pandas(date_as_object=False, use_threads=False)
                if isinstance(frame.index, pd.RangeIndex):
                    frame = frame.reindex(range(len(batch))) if not wanted else frame
                    frame.index = index[row : row + len(batch)]
                row += len(batch)
                yield plain_frame(
                    frame.assign(**{key: pd.Categorical([text] * len(frame)) for key, text in keys.items()})
                )

    check = _unchanged(path, name)
    with reading(name, pa.ArrowException), pq.ParquetFile(path) as file:
        options.limit_width(name, (file.metadata.num_rows, file.metadata.num_columns))
        schema = file.schema_arrow
        sizes = [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]
    starts, runs = np.cumsum([0, *sizes]).tolist(), dict[int, list[int]]()
    for k in np.flatnonzero(sizes).tolist():
        runs.setdefault(starts[k] * len(schema) // PART_CELLS, []).append(k)
    levels, index = (schema.pandas_metadata or {}).get("index_columns", []), pd.RangeIndex(starts[-1])
    for level in levels:  # a range is stored as its ends, which hold for the whole file
        if isinstance(level, dict) and len(
            stored := range(level["start"], level["stop"], level["step"])
        ) == len(index):
            index = pd.RangeIndex.from_range(stored, level["name"])
    levels = [column_name(level) for level in levels if isinstance(level, str)] or [index.name or INDEX]
    parallel = options.threads >= pa.cpu_count() > 1  # Arrow takes every core or one
    parts = [Part(name, partial(frames, run, starts[run[0]]), check=check) for run in runs.values()]
    cells = starts[-1] * len(schema)
    return Source(
        name,
        parts,
        (*map(column_name, schema.names), *keys),
        8 * cells > MEMORY_BYTES,
        tuple(levels),
        cells=cells,
    )
