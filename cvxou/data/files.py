"""Open files and folders by their extension."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np

from cvxou.data import parts
from cvxou.data.parts import FileOptions, Part, Source, column_name
from cvxou.data.sources import array_source, same_columns

PARQUET = (".parquet", ".parq", ".pq")
PART_CELLS = 2**24
"""Row groups are shared out to workers in runs of about this many cells."""


@contextmanager
def reading(name: str, *failures: type[Exception]) -> Iterator[None]:
    """Turn a library's failure to read a file into one line that names the file."""
    failures += (OSError, EOFError, zlib.error)
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError(f"{name} is not UTF-8 text; use CSV in UTF-8, Parquet, xlsx or npy") from None
    except failures as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise ValueError(f"cannot read {name}: {reason}") from None


def open_path(name: str, options: FileOptions) -> Source:
    path = Path(name).expanduser().absolute()
    suffix = path.suffix.lower()
    with reading(name):
        size = path.stat().st_size
    if path.is_dir() or suffix in (*PARQUET, ".npy"):
        options.refuse_text_options()
    if path.is_dir():
        return _folder(path, name, options.threads)
    if suffix in PARQUET:
        return _parquet(path, name, options.threads)
    if suffix == ".npy":
        return _npy(path, name)
    if suffix in (".npz", ".xls"):
        raise ValueError(f"cannot read {name}: save the table as CSV, Parquet, xlsx or npy")

    from cvxou.data.text import open_text

    if suffix in (".xlsx", ".xlsm"):
        text, notes = _first_sheet(path, name)
        source = open_text(partial(io.StringIO, text), name, options)
        return replace(source, notes=notes + source.notes)
    source = open_text(partial(_open_text, path), name, options)
    return replace(source, streamed=size * (3 if suffix == ".gz" else 1) > parts.MEMORY_BYTES)


def _npy(path: Path, name: str) -> Source:
    with reading(name, ValueError):
        array = np.lib.format.open_memmap(path, mode="r")
    source = array_source(array, name)
    if not source.streamed or array.ndim != 2:
        return source
    size = PART_CELLS // array.shape[1] + 1
    spans = [slice(start, start + size) for start in range(0, len(array), size)]
    return replace(source, parts=[Part(name, partial(_npy_blocks, path, span)) for span in spans])


def _npy_blocks(path: Path, span: slice, columns: list[str] | None) -> Iterator[Any]:
    return parts.array_blocks(np.load(path, mmap_mode="r")[span], columns)


def _open_text(path: Path) -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig")


def _first_sheet(path: Path, name: str) -> tuple[str, tuple[str, ...]]:
    """The first sheet with several rows of numbers, as text, so that its header is found in the same way."""
    import pandas as pd

    with reading(name, ValueError, KeyError, SyntaxError, BadZipFile), pd.ExcelFile(path, "openpyxl") as book:
        for sheet in book.sheet_names:
            cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
            cells = cells.map(lambda cell: " ".join(cell.split()) if isinstance(cell, str) else cell)
            text = cells.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
            if len(re.findall(r"(?m)(?:^|\t)-?\d[\d.,e-]*(?:\t.*)?$", text)) > 3:
                return text, (f"Read the sheet {sheet!r}.",) * (len(book.sheet_names) > 1)
    raise ValueError(f"{name} has no sheet with more than three rows of numbers")


def _folder(folder: Path, name: str, threads: int) -> Source:
    """Parquet files as one table, in the order of their names, with part-9 before part-10."""
    found = [path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in PARQUET]
    files = [
        str(path)
        for path in found
        if (folder / path).is_file() and not any(step.startswith(("_", ".")) for step in path.parts)
    ]
    if not files:
        raise ValueError(f"the folder {name} holds no Parquet files")
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(30), file))
    sources = [_parquet(folder / file, str(Path(name, file)), threads) for file in files]
    first = next((source for source in sources if source.parts), sources[0])
    for source in sources:
        if source.parts:
            same_columns(source.name, source.columns, first.name, first.columns)
    every = [part for source in sources for part in source.parts]
    return replace(first, name=name, parts=every, streamed=True, numbered=False)


def _parquet(path: Path, name: str, threads: int) -> Source:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with reading(name, pa.ArrowException), pq.ParquetFile(path) as file:
        schema = file.schema_arrow
        sizes = [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]
    starts = np.cumsum([0, *sizes])
    runs: dict[int, list[int]] = {}
    for k in np.flatnonzero(sizes).tolist():
        runs.setdefault(starts[k] * len(schema) // PART_CELLS, []).append(k)
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    # Arrow takes every core or one, so it may use threads only if they are not limited.
    frames = partial(_parquet_frames, path, name, threads >= pa.cpu_count() > 1)
    return Source(
        name,
        [Part(name, partial(frames, run, int(starts[run[0]]))) for run in runs.values()],
        tuple(map(column_name, schema.names)),
        streamed=bool(8 * starts[-1] * len(schema) > parts.MEMORY_BYTES),
        index=tuple(column_name(column) for column in index if isinstance(column, str)),
    )


def _parquet_frames(
    path: Path, name: str, parallel: bool, groups: list[int], row: int, columns: list[str] | None
) -> Iterator[Any]:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    # A small buffer makes Arrow read a page at a time, however large the row group.
    options = {"pre_buffer": False, "buffer_size": 2**16, "page_checksum_verification": True}
    with reading(name, pa.ArrowException), pq.ParquetFile(path, **options) as file:
        stored = file.schema_arrow.names
        wanted = None if columns is None else [field for field in stored if column_name(field) in columns]
        size = max(parts.BLOCK_CELLS // len(stored), 1)
        for batch in file.iter_batches(size, groups, wanted, use_threads=parallel):
            frame = batch.to_pandas(ignore_metadata=True, date_as_object=False, use_threads=False)
            frame.columns = [column_name(field) for field in batch.schema.names]
            frame.index = pd.RangeIndex(row, row + len(batch))
            row += len(batch)
            yield frame
