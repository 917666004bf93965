"""Open arrays, frames, Dask collections, files and folders as sources of tables."""

import mmap
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from cvxou.data.names import INDEX, column_name, listing
from cvxou.data.options import HEAD_ROWS, Options, reading
from cvxou.data.stream import Names, Part, Source, compute

MEMORY_BYTES = 2**26
"""Input that takes more room than this is streamed, unless it is one table that is in memory already."""
BATCH_CELLS = 2**20
PART_CELLS = 2**24
"""Row groups are shared out to workers in runs of about this many cells."""
PARQUET = (".parquet", ".parq", ".pq")


def open_source(data: Any, name: str, options: Options) -> Source:
    if isinstance(data, str | os.PathLike):
        return _file(os.fspath(data), options)
    first: Any = data[0] if isinstance(data, list | tuple) and data else None
    if isinstance(first, str | os.PathLike) or hasattr(first, "columns") or np.ndim(first) > 1:
        return _several([open_source(item, f"{name}[{k}]", options) for k, item in enumerate(data)], name)
    options.refuse_unless("memory")
    if hasattr(data, "to_delayed"):
        return replace(_dask(data, name, options), compute=partial(compute, options.scheduler))
    data = data.collect() if _is_a(data, "polars", "LazyFrame") else data
    table = isinstance(data, dict) or hasattr(data, "iloc") or hasattr(data, "to_pandas")
    return (_frame if table else _array)(data, name, options)


def _is_a(value: Any, package: str, kind: str) -> bool:
    """isinstance, without importing a package that the caller has not."""
    return isinstance(value, getattr(sys.modules.get(package), kind, ()))


def unmasked(data: Any) -> np.ndarray:
    return data.astype(float).filled(np.nan) if _is_a(data, "numpy.ma", "MaskedArray") else np.asarray(data)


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
    if array.nbytes > MEMORY_BYTES and _memory_map(array) is not None:
        return _mapped(lambda: array, name)
    return Source(name, [Part(name, [array])], array.shape[1])


def _memory_map(array: Any) -> mmap.mmap | None:
    """The map under an array, if its pages can be given back without losing a change to them."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.base if getattr(array, "mode", None) in ("r", "r+", "w+") else None


def _mapped(load: Callable[[], np.ndarray], name: str) -> Source:
    rows, columns = load().shape
    size = BATCH_CELLS // columns + 1

    def view(start: int, omit: Names) -> list[np.ndarray]:
        if (pages := _memory_map(array := load())) is not None and hasattr(mmap, "MADV_DONTNEED"):
            pages.madvise(mmap.MADV_DONTNEED)  # pages that were read count as memory in use
        return [array[start : start + size]]

    return Source(name, [Part(name, partial(view, start)) for start in range(0, rows, size)], columns, True)


def _frame(data: Any, name: str, options: Options, numbered: bool | None = None) -> Source:
    import pandas as pd

    options.limit_width(name, getattr(data, "shape", ())[1:] or (1,))
    frame = pd.DataFrame(data.to_pandas() if hasattr(type(data), "to_pandas") else data)
    options.limit_width(name, frame.shape)
    names = tuple((plain := _plain(frame, numbered)).columns.tolist())
    return Source(name, [Part(name, [plain])], names, index=names[: len(names) - frame.shape[1]])


def _plain(frame: Any, numbered: bool | None) -> Any:
    """A pandas frame with text for column names, and its index as its first columns.

    An unnamed index of whole numbers is kept if `numbered`. If that is None, it is unless it counts by one.
    """
    names, index = [column_name(label) for label in frame.columns.tolist()], frame.index
    frame = frame if names == frame.columns.tolist() else frame.set_axis(names, axis="columns")
    if any(getattr(dtype, "byteorder", "") == ">" for dtype in frame.dtypes.tolist()):  # pandas cannot sort
        frame = frame.astype({key: kind.name for key, kind in frame.dtypes.items() if str(kind)[0] == ">"})
    blanks = [f"(index {k})" if k else INDEX for k in range(index.nlevels)]
    levels = [blanks[k] if name is None else column_name(name) for k, name in enumerate(index.names)]
    numbered = getattr(index, "step", None) != 1 if numbered is None else numbered
    if levels == [INDEX] and index.dtype.kind in "iu" and not numbered:
        return frame
    if len(twice := [k for k, name in enumerate(levels) if name in names]) == len(levels):
        return frame.reset_index(drop=True)
    return frame.rename_axis(index=levels).droplevel(twice).reset_index()


def _dask(data: Any, name: str, options: Options) -> Source:
    from dask import delayed

    if data.ndim == 3:
        return _several([_dask(data[k], f"{name}[{k}]", options) for k in range(len(data))], name)
    if hasattr(data, "divisions"):  # if they are unknown, the index often restarts in each partition
        data = data.to_frame() if data.ndim == 1 else data
        source = _frame(data._meta, name, options, data.known_divisions)
        convert, blocks = partial(_plain, numbered=data.known_divisions), data.to_delayed()
    else:
        data = data[:, None] if data.ndim == 1 else data
        source = _array(np.broadcast_to(data.dtype.type(), (1, *data.shape[1:])), name, options)
        convert, blocks = partial(unmasked), data.rechunk({1: -1}).to_delayed().ravel()
    parts = [Part(f"{name}, partition {k}", [delayed(convert)(block)]) for k, block in enumerate(blocks)]
    return replace(source, parts=parts, streamed=True)


def _several(paths: list[Source], name: str) -> Source:
    """Sources that are each one path."""
    for path in paths:
        if any(part.path is not None for part in path.parts):
            raise ValueError(f"{path.name} must be one path of (rows, series), but it holds several")
    parts = [replace(part, path=k) for k, path in enumerate(paths) for part in _alike(path, paths[0]).parts]
    streamed = any(path.streamed for path in paths)
    if isinstance(paths[0].columns, int) and not streamed:  # large arrays are not copied to be joined
        streamed = 8 * sum(part.content[0].size for part in parts) > MEMORY_BYTES
    run = next((path.compute for path in paths if path.compute), None)
    return replace(paths[0], name=name, parts=parts, streamed=streamed, compute=run)


def _alike(one: Source, other: Source) -> Source:
    """`one`, unless its columns differ from the other's in more than their order, or an unnamed index."""
    both = [{f"x{j}" for j in range(c)} if isinstance(c, int) else {*c} for c in (one.columns, other.columns)]
    if odd := listing(sorted((both[0] ^ both[1]) - {INDEX}), 5):
        raise ValueError(f"{one.name} and {other.name} have different columns: only one has {odd}")
    return one


def _file(name: str, options: Options) -> Source:
    path = Path(name).expanduser().absolute()
    suffix, check = path.suffix.lower(), _unchanged(path, name)
    if suffix in (".npz", ".xls"):
        raise ValueError(f"cannot read {name}: save the table as CSV, Parquet, xlsx or npy")
    if path.is_dir() or suffix in (*PARQUET, ".npy"):
        options.refuse_unless("typed")
    if path.is_dir():
        return _folder(path, name, options)
    if suffix in PARQUET:
        return _parquet(path, name, options)[0]
    if suffix == ".npy":
        with reading(name, ValueError):
            array = np.lib.format.open_memmap(path, mode="r")
        source = _array(array if array.nbytes > MEMORY_BYTES else np.array(array), name, options)
        if source.streamed and array.ndim == 2:  # workers open the file for themselves
            source = _mapped(partial(np.load, path, mmap_mode="r"), name)
        return replace(source, parts=[replace(part, check=check) for part in source.parts])

    from cvxou.data.text import sheet_frames, text_frames

    # Text is parsed once: it is held until it proves too large, and the rest then follows as a stream.
    read_frames = sheet_frames if suffix in (".xlsx", ".xlsm") else text_frames
    blocks, held, size = read_frames(path, name, options), [], 0
    for frame, length in blocks:
        held.append(frame)
        if (size := size + length) > MEMORY_BYTES and sum(map(len, held)) > HEAD_ROWS:
            part = Part(name, lambda _: chain(held, (frame for frame, _ in blocks)), check=check, once=True)
            return Source(name, [part], tuple(frame.columns), True, (INDEX,))
    if not held:
        raise ValueError(f"{name} has no rows")
    return Source(name, [Part(name, held)], tuple(frame.columns), False, (INDEX,))


def _unchanged(path: Path, name: str) -> Callable[[], Any]:
    """A function that raises an error once the file has changed."""

    def check(before: Any = None) -> Any:
        with reading(name):
            state = (status := path.stat()).st_size, status.st_mtime_ns
        if before not in (None, state):
            raise ValueError(f"{name} changed while it was being read")
        return state

    return partial(check, check())


def _folder(folder: Path, name: str, options: Options) -> Source:
    """Parquet files as one table, with part-9 before part-10. Folders named key=value give a column."""
    import pyarrow.dataset

    with reading(name, pyarrow.ArrowException):
        files = pyarrow.dataset.dataset(folder, pyarrow.schema([])).files
    found, cells = [], 0
    for path in map(Path, sorted(files, key=partial(re.sub, r"\d+", lambda digits: digits[0].zfill(30)))):
        if (file := path.relative_to(folder)).suffix.lower() in PARQUET:
            keys = {unquote(k): unquote(text) for k, text in re.findall("([^/]+)=([^/]*)/", file.as_posix())}
            source, size = _parquet(path, str(name / file), options, keys)
            found += [source] * bool(size)
            cells += size
    if not found:
        raise ValueError(f"the folder {name} holds no Parquet files with rows")
    # Partitions need not be in time order, so they are sorted in memory if they fit there.
    parts = [part for source in found for part in _alike(source, found[0]).parts]
    return replace(found[0], name=name, parts=parts, streamed=not keys or 8 * cells > MEMORY_BYTES)


def _parquet(path: Path, name: str, options: Options, keys: Any = None) -> tuple[Source, int]:
    """A file and its number of cells. In a folder, its row numbers mean nothing, and `keys` are columns."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    check, parallel = _unchanged(path, name), options.threads >= pa.cpu_count() > 1  # every core, or one
    with reading(name, pa.ArrowException), pq.ParquetFile(path) as file:
        options.limit_width(name, (file.metadata.num_rows, file.metadata.num_columns))
        stored = file.schema_arrow.names
        levels = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        sizes = [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]
    index, size = pd.RangeIndex(sum(sizes)), BATCH_CELLS // len(stored) + 1
    for level in levels:  # a range is stored as its ends, which Arrow applies only to the whole file
        if isinstance(level, dict):
            saved = pd.RangeIndex(level["start"], level["stop"], level["step"], name=level["name"])
            index = saved if len(saved) == len(index) else index

    def frames(groups: list[int], row: int, omit: Names) -> Iterator[Any]:
        pd.io.parquet.get_engine("pyarrow")  # this teaches Arrow the types of pandas, such as periods
        # A small buffer makes Arrow read a page at a time, however large the row group.
        settings = {"pre_buffer": False, "buffer_size": 2**16, "page_checksum_verification": True}
        wanted = [key for key in stored if column_name(key) not in omit] or stored[:1]
        with reading(name, pa.ArrowException), pq.ParquetFile(path, **settings) as file:
            for batch in file.iter_batches(size, groups, wanted, parallel):
                frame = batch.to_pandas(date_as_object=False, use_threads=False)
                if not any(isinstance(level, str) for level in levels):
                    frame.index = index[row : (row := row + len(batch))]
                for key, text in (keys or {}).items():
                    frame[key] = pd.Categorical.from_codes(np.zeros(len(frame), int), [text])
                yield _plain(frame, None if keys is None else False)

    starts, runs = np.cumsum([0, *sizes]).tolist(), dict[int, list[int]]()
    for k in np.flatnonzero(sizes).tolist():
        runs.setdefault(starts[k] * len(stored) // PART_CELLS, []).append(k)
    parts = [Part(name, partial(frames, run, starts[run[0]]), check=check) for run in runs.values()]
    names = tuple(
        column_name(level if isinstance(level, str) else level["name"] or INDEX) for level in levels
    )
    cells, columns = len(index) * len(stored), (*map(column_name, stored), *(keys or ()))
    return Source(name, parts, columns, 8 * cells > MEMORY_BYTES, names), cells
