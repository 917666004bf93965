"""Open files and folders by their extension."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from cvxou.data import sources
from cvxou.data.names import INDEX, column_name
from cvxou.data.options import Options, reading
from cvxou.data.sources import Source
from cvxou.data.stream import Part

PARQUET = (".parquet", ".parq", ".pq")
PART_CELLS = 2**24
"""Row groups are shared out to workers in runs of about this many cells."""


def open_file(name: str, options: Options) -> Source:
    path = Path(name).expanduser().absolute()
    suffix, check = path.suffix.lower(), _unchanged(path, name)
    if suffix in (".npz", ".xls"):
        raise ValueError(f"cannot read {name}: save the table as CSV, Parquet, xlsx or npy")
    if path.is_dir() or suffix in (*PARQUET, ".npy"):
        options.refuse_unless("typed")
    if path.is_dir():
        return _folder(path, name, options)
    if suffix in PARQUET:
        return _parquet(path, name, options, {})
    if suffix == ".npy":
        with reading(name, ValueError):
            array = np.lib.format.open_memmap(path, mode="r")
        large = array.nbytes > sources.MEMORY_BYTES
        source = sources.open_array(array if large else np.array(array), name, options)
        if source.streamed and array.ndim == 2:  # workers open the file for themselves
            source = sources.mapped(partial(np.load, path, mmap_mode="r"), name)
        return replace(source, parts=[replace(part, check=check) for part in source.parts])

    from cvxou.data.text import sheet_frames, text_frames

    # Text is parsed once: it is held until it proves too large, and the rest then follows as a stream.
    read_frames = sheet_frames if suffix in (".xlsx", ".xlsm") else text_frames
    blocks, held, size = read_frames(path, name, options), [], 0
    for frame, length in blocks:
        held.append(frame)
        if (size := size + length) > sources.MEMORY_BYTES and sum(map(len, held)) > sources.HEAD_ROWS:
            part = Part(name, lambda _: chain(held, (frame for frame, _ in blocks)), check=check, once=True)
            return Source(name, [part], tuple(frame.columns), True, (INDEX,))
    if not held:
        raise ValueError(f"{name} has no rows")
    return Source(name, [Part(name, lambda _: held)], tuple(frame.columns), False, (INDEX,))


def _unchanged(path: Path, name: str) -> Callable[[], Any]:
    """A function that raises an error if the file is no longer as it is."""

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
    found, keys = [], {}
    for path in map(Path, sorted(files, key=partial(re.sub, r"\d+", lambda digits: digits[0].zfill(30)))):
        if (file := path.relative_to(folder)).suffix.lower() in PARQUET:
            pairs = re.findall("([^/]+)=([^/]*)/", file.as_posix())
            keys = {unquote(key): unquote(text) for key, text in pairs}
            found.append(_parquet(path, str(name / file), options, keys))
    if not (found := [source for source in found if source.parts]):
        raise ValueError(f"the folder {name} holds no Parquet files with rows")
    # Partitions need not be in time order, so they are sorted in memory if they fit there.
    streamed = not keys or 8 * sum(source.cells for source in found) > sources.MEMORY_BYTES
    parts = [part for source in found for part in sources.alike(source, found[0]).parts]
    return replace(found[0], name=name, parts=parts, streamed=streamed, numbered=False)


def _parquet(path: Path, name: str, options: Options, keys: dict[str, str]) -> Source:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    check, parallel = _unchanged(path, name), options.threads >= pa.cpu_count() > 1  # every core, or one
    with reading(name, pa.ArrowException), pq.ParquetFile(path) as file:
        options.limit_width(name, (file.metadata.num_rows, file.metadata.num_columns))
        stored = file.schema_arrow.names
        levels = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        sizes = [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]
    index, size = pd.RangeIndex(sum(sizes)), sources.BATCH_CELLS // len(stored) + 1
    for level in levels:  # a range is stored as its ends, which Arrow applies only to the whole file
        if isinstance(level, dict):
            saved = pd.RangeIndex(level["start"], level["stop"], level["step"], name=level["name"])
            index = saved if len(saved) == len(index) else index

    def frames(groups: list[int], row: int, unwanted: frozenset[str]) -> Iterator[Any]:
        pd.io.parquet.get_engine("pyarrow")  # this teaches Arrow the types of pandas, such as periods
        # A small buffer makes Arrow read a page at a time, however large the row group.
        settings = {"pre_buffer": False, "buffer_size": 2**16, "page_checksum_verification": True}
        wanted = [key for key in stored if column_name(key) not in unwanted] or stored[:1]
        with reading(name, pa.ArrowException), pq.ParquetFile(path, **settings) as file:
            for batch in file.iter_batches(size, groups, wanted, parallel):
                frame = batch.to_pandas(date_as_object=False, use_threads=False)
                if not any(isinstance(level, str) for level in levels):
                    frame.index = index[row : (row := row + len(batch))]
                for key, text in keys.items():
                    frame[key] = pd.Categorical.from_codes(np.zeros(len(frame), int), [text])
                yield sources.plain_frame(frame)

    starts, runs = np.cumsum([0, *sizes]).tolist(), dict[int, list[int]]()
    for k in np.flatnonzero(sizes).tolist():
        runs.setdefault(starts[k] * len(stored) // PART_CELLS, []).append(k)
    parts = [Part(name, partial(frames, run, starts[run[0]]), check=check) for run in runs.values()]
    names = [level if isinstance(level, str) else level["name"] or INDEX for level in levels]
    cells, columns = len(index) * len(stored), (*map(column_name, stored), *keys)
    return Source(name, parts, columns, 8 * cells > sources.MEMORY_BYTES, (*map(column_name, names),), cells)
