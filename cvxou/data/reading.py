"""The way in: open the input, settle its columns, order its rows, and survey them."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxou import checks
from cvxou.data.order import sort
from cvxou.data.panel import Panel
from cvxou.data.parts import INDEX, Part, Source
from cvxou.data.rows import counts_rows, find_column, join
from cvxou.data.sources import open_source
from cvxou.data.stream import Reader, Stream
from cvxou.data.survey import Request, survey

if TYPE_CHECKING:
    from cvxou.data.layout import Layout


def read(
    data: Any,
    *,
    dt: float | None = None,
    time: Any = None,
    columns: Sequence[str | int] | None = None,
    group: str | None = None,
    skip: Sequence[int] | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    scheduler: str | None = None,
    threads: int = 1,
    progress: bool = False,
) -> Panel:
    """Survey `data` and return it ready for passes.

    Args:
        data: An array, a frame, a list of paths, a 3-D array, a file, a folder or a Dask collection.
        dt: The length of one step (--dt).
        time: A column's name, several names (year, month, day), an array of times, or False for none
            (--time NAME[,NAME...]; --time none).
        columns: The series to fit (--columns).
        group: The column that says which path a row belongs to (--group).
        skip: Line numbers of the file to ignore, counted from 1 (--skip-row).
        dayfirst: Whether 01/02/2024 is 1 February (--day-first) or 2 January (--month-first).
        decimal: "." or ",", where a file does not show which it uses (--decimal).
        scheduler: The address of a Dask scheduler whose workers read the files (--scheduler).
        threads: Threads that work on chunks.
        progress: Whether long passes show a bar on a terminal.
    """
    dt = None if dt is None else checks.number("dt", dt)
    decimal = None if decimal is None else checks.choice("decimal", decimal, (".", ","))
    lines = frozenset(checks.count("skip", line) for line in _as_list(skip) or ())
    wanted = _as_list(columns)
    if wanted == []:
        raise ValueError("columns= (--columns) must name at least one series")
    time_columns, times = _split_time(time)

    source = open_source(data, lines, decimal)
    if group is not None and any(part.path is not None for part in source.parts):
        raise ValueError(
            "group= (--group) splits one table into paths, but the data are several paths already"
        )
    if wanted is None and _width(source) > checks.MAX_SERIES + 10:  # a few columns may not be series
        checks.series_limit(source.name, (_known_rows(source), _width(source)))
    dask = source.dask or (source.streamed and scheduler is not None)
    stream = Stream(source.parts, Reader(None), dask, scheduler, checks.count("threads", threads), progress)
    if not source.streamed and isinstance(source.columns, tuple):  # parse a file once
        held = [replace(part, content=_Held(list(part.tables()))) for part in source.parts]
        stream = replace(stream, parts=held)

    layout = None
    if isinstance(source.columns, int) and not time_columns and group is None:
        names = [f"x{j}" for j in range(source.columns)]
        positions = (
            [find_column(column, names, "columns") for column in wanted] if wanted else range(len(names))
        )
        if not wanted:
            _refuse_counters(_head(stream, source, 32)[0], source.name)
    else:
        layout = _layout(stream, source, time_columns, wanted, group, dayfirst)
        names, positions = list(layout.series), range(len(layout.series))
    if len({names[j] for j in positions}) < len(positions):
        raise ValueError("columns= (--columns) names a series twice")
    checks.series_limit(source.name, (_known_rows(source), len(positions)))

    notes = [*source.notes, *(layout.notes if layout else ())]
    stream = replace(stream, reader=Reader(layout))
    if times is not None:
        stream = _with_times(stream, times, dayfirst)
    if not source.streamed:
        blocks = [block for part in stream.parts for block in part.blocks(layout)]
        rows, reordered = sort(join(blocks)) if blocks else (None, ())
        stream = replace(stream, parts=[Part(source.name, rows)] if blocks else [])
        notes += reordered

    stamps = ", ".join(layout.stamps.columns) if layout and layout.stamps else None
    time_source = "the times given" if stamps is None else "the index" if stamps == INDEX else repr(stamps)
    plain = isinstance(source.columns, int)
    request = Request(source.name, names, np.array(positions), wanted is not None, plain, dt, time_source)
    return survey(replace(stream, dask=dask or scheduler is not None), request, source.streamed, notes)


class _Held(list[Any]):
    """Tables in memory, in the place of the function that read them."""

    def __call__(self, columns: list[str] | None) -> list[Any]:
        return self


def _as_list(value: Any) -> list[Any] | None:
    return (
        None
        if value is None
        else list(value)
        if np.iterable(value) and not isinstance(value, str)
        else [value]
    )


def _split_time(time: Any) -> tuple[list[Any] | None, Any]:
    """`time` as the columns that it names (None to search for them), and as times of its own."""
    if time is None or time is False:
        return (None if time is None else []), None
    if isinstance(time, str | Integral) and time is not True:
        return [time], None
    if isinstance(time, list | tuple) and all(
        isinstance(name, str) and not name[:1].isdigit() for name in time
    ):
        return list(time), None
    if not hasattr(time, "__len__"):
        raise ValueError(f"time must be a column, several columns, an array of times or False, not {time!r}")
    return [], time


def _width(source: Source) -> int:
    return source.columns if isinstance(source.columns, int) else len(source.columns) - len(source.index)


def _known_rows(source: Source) -> int:
    """The length of the first table if it is at hand, to tell whether its transpose was meant."""
    return len(source.parts[0].content) if source.parts and _at_hand(source) else checks.MAX_SERIES + 1


def _at_hand(source: Source) -> bool:
    return not source.dask and not callable(source.parts[0].content)


def _head(stream: Stream, source: Source, rows: int) -> list[Any]:
    """Tables that hold the first `rows` rows, however the input is split."""
    tables: list[Any] = []
    for part in stream.parts:
        if (needed := rows - sum(map(len, tables))) > 0:
            tables += stream.each(_first_rows, [(part, needed)], "Reading")[0]
        else:
            break
    if not tables:
        raise ValueError(f"{source.name} has no rows")
    return tables


def _first_rows(part: Part, rows: int) -> list[Any]:
    tables = []
    for table in part.tables():
        if len(table):
            tables.append(table[:rows])
            rows -= len(table)
        if rows <= 0:
            break
    return tables


def _refuse_counters(head: np.ndarray, source: str) -> None:
    """An array's columns are known by position, so a clock among them is not set aside unasked."""
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.diff(head.astype(float), axis=0)
        suspects = np.flatnonzero((np.abs(gaps - gaps[:1]) < 1e-6 * np.abs(gaps[:1])).all(axis=0))
    for j in suspects:
        if counts_rows(gaps[:, j]):
            raise ValueError(
                f"{source}: column {j} moves by the same amount in every row, like a time or a row number; "
                f"pass time={j} (--time {j}), or choose the series with columns= (--columns)"
            )


def _layout(
    stream: Stream, source: Source, time: list[Any] | None, columns: Any, group: Any, dayfirst: bool | None
) -> "Layout":
    import pandas as pd

    from cvxou.data.layout import HEAD_ROWS, as_frame, find_layout

    # More rows than a column's part needs may be needed to tell days from months.
    tables = _head(stream, source, 10 * HEAD_ROWS if source.streamed else 2**62)
    return find_layout(pd.concat(map(as_frame, tables)), source, time, columns, group, dayfirst)


def _with_times(stream: Stream, time: Any, dayfirst: bool | None) -> Stream:
    """Share times out among the parts: a time for each row, an array for each path, or one array for all."""
    from cvxou.data.layout import given_times

    outline, offsets = stream.outline()
    lengths = np.diff([*outline.starts.values(), outline.rows]).tolist()
    each_path = len(time) > 0 and np.ndim(next(iter(time))) > 0
    arrays = [given_times(times, dayfirst) for times in (time if each_path else [time])]
    found = [len(times) for times in arrays]
    if set(lengths) == set(found) and not each_path:
        arrays *= len(lengths)
    elif found != (lengths if each_path else [outline.rows]):
        raise ValueError(
            f"time must have one time for each row, but has {sum(found):,} for {outline.rows:,} rows"
        )
    shares = np.split(np.concatenate(arrays), offsets[1:-1])
    return replace(stream, parts=[replace(p, times=t) for p, t in zip(stream.parts, shares, strict=True)])
