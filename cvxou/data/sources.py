"""Recognise what the user passed, and split it into parts."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from cvxou.data import parts
from cvxou.data.parts import FileOptions, Part, Source, is_a, memory_map, plain_frame
from cvxou.data.rows import listing


def open_source(data: Any, options: FileOptions, name: str = "data") -> Source:
    if isinstance(data, str | os.PathLike):
        from cvxou.data.files import open_path

        return open_path(os.fspath(data), options)
    if isinstance(data, list | tuple) and data and _is_path(data[0]):
        return _several([open_source(item, options, f"{name}[{k}]") for k, item in enumerate(data)], name)
    options.refuse_text_options()
    if is_a(data, "dask.array", "Array") or is_a(data, "dask.dataframe", "DataFrame", "Series"):
        return _dask(data, name)
    if is_a(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_a(data, "polars", "DataFrame", "Series") or is_a(data, "pyarrow", "Table", "RecordBatch"):
        data = data.to_pandas()
    if isinstance(data, dict) or is_a(data, "pandas", "DataFrame", "Series"):
        return _frame(data, name)
    return array_source(data, name)


def _is_path(item: Any) -> bool:
    """Whether an item of a list is a whole path, not one row."""
    if isinstance(item, list | tuple):
        return bool(item) and np.ndim(item[0]) > 0
    return isinstance(item, str | os.PathLike) or len(getattr(item, "shape", ())) > 1


def array_source(data: Any, name: str) -> Source:
    try:
        masked = is_a(data, "numpy.ma", "MaskedArray")
        array = data.astype(float).filled(np.nan) if masked else np.asarray(data)
    except ValueError:
        raise ValueError(f"the rows of {name} must all have the same length") from None
    if array.ndim not in (1, 2, 3) or 0 in array.shape:
        found = f"has shape {array.shape}" if array.ndim else f"is a {type(data).__name__}"
        raise ValueError(f"{name} must be a table of (rows, series), several of them or a file, but {found}")
    if array.dtype.names:
        return _frame(array, name)
    if array.ndim == 3:
        return _several([array_source(path, f"{name}[{k}]") for k, path in enumerate(array)], name)
    array = array.reshape(len(array), -1)
    if array.dtype.kind in "OUS":
        return _frame(array, name, [f"x{j}" for j in range(array.shape[1])])
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    streamed = memory_map(array) is not None and array.nbytes > parts.MEMORY_BYTES
    return Source(name, [Part(name, array)], array.shape[1], streamed)


def _frame(data: Any, name: str, columns: list[str] | None = None) -> Source:
    import pandas as pd

    frame = pd.DataFrame(data, columns=columns)
    names = tuple(plain_frame(frame.iloc[:0]).columns)
    default = isinstance(frame.index, pd.RangeIndex) and frame.index.step == 1  # it says nothing of time
    return Source(
        name, [Part(name, frame)], names, index=names[: len(names) - frame.shape[1]], numbered=not default
    )


def _dask(data: Any, name: str) -> Source:
    if hasattr(data, "divisions"):
        frame = data.to_frame() if data.ndim == 1 else data
        source = replace(_frame(frame._meta, name), numbered=frame.known_divisions)
        tasks = frame.to_delayed()
    elif data.ndim == 3:
        return _several([_dask(data[k], f"{name}[{k}]") for k in range(len(data))], name)
    else:
        array = data[:, None] if data.ndim == 1 else data
        source = array_source(np.zeros((1, *array.shape[1:]), array.dtype), name)
        tasks = array.rechunk({1: -1}).to_delayed().ravel()
    partitions = [Part(f"{name}, partition {k}", task) for k, task in enumerate(tasks)]
    return replace(source, parts=partitions, streamed=True, dask=True)


def _several(paths: list[Source], name: str) -> Source:
    """Sources that are each one path."""
    first = paths[0]
    for path in paths:
        if any(part.path is not None for part in path.parts):
            raise ValueError(f"{path.name} must be one path of (rows, series), but it holds several")
        same_columns(path.name, path.columns, first.name, first.columns)
    every = [replace(part, path=k) for k, path in enumerate(paths) for part in path.parts]
    large = (
        sum(part.content.nbytes for part in every if isinstance(part.content, np.ndarray))
        > parts.MEMORY_BYTES
    )
    return replace(
        first,
        name=name,
        parts=every,
        streamed=large or any(path.streamed for path in paths),
        dask=any(path.dask for path in paths),
        numbered=any(path.numbered for path in paths),
        notes=tuple(dict.fromkeys(note for path in paths for note in path.notes)),
    )


def same_columns(
    name: str, columns: tuple[str, ...] | int, other: str, wanted: tuple[str, ...] | int
) -> None:
    """Refuse a table whose columns differ from another's in more than their order, or an unnamed index."""
    if isinstance(columns, tuple) and isinstance(wanted, tuple):
        if odd := sorted((set(columns) ^ set(wanted)) - {parts.INDEX}):
            raise ValueError(f"{name} and {other} have different columns: only one has {listing(odd, 5)}")
    elif columns != wanted:
        mine, theirs = (
            f"{n} unnamed" if isinstance(n, int) else f"{len(n)} named" for n in (columns, wanted)
        )
        raise ValueError(f"{name} has {mine} columns, but {other} has {theirs} columns")
