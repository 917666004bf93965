"""The way in: open the input, settle its columns, order its rows, and survey them."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxou import checks
from cvxou.data.clock import Clock
from cvxou.data.order import sort
from cvxou.data.panel import Panel
from cvxou.data.parts import HEAD_ROWS, INDEX, FileOptions, Part, Source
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
    inputs: Any = None,
    group: Any = None,
    long: Any = None,
    missing: Any = None,
    skip: Any = None,
    header: Any = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    dayfirst: bool | None = None,
    zone: str | None = None,
    scheduler: str | None = None,
    clock: Clock | None = None,
    threads: int = 1,
    progress: bool = False,
) -> Panel:
    """Survey `data` and return it ready for passes. The options are those of `cvxou.fit`."""
    if isinstance(data, Panel):
        return data
    if any(option is not None for option in (long, missing, header, sheet, separator, encoding, zone)):
        raise NotImplementedError("long, missing, header, sheet, separator, encoding and zone")
    group = group[0] if isinstance(group, list) else group
    skip = skip and [int(line) for line in _as_list(skip) or ()]
    options: dict[str, Any] = {
        "dt": dt,
        "time": time,
        "group": group,
        "skip": skip,
        "dayfirst": dayfirst,
        "decimal": decimal,
    }
    options |= {"scheduler": scheduler, "threads": threads, "progress": progress, "clock": clock}
    panel = _read(data, columns=columns, **options)
    if inputs is None:
        return panel
    if isinstance(inputs, str | int) or (isinstance(inputs, list | tuple) and np.ndim(inputs) == 1):
        driving = _read(data, columns=inputs, **options).names
        names = tuple(name for name in panel.names if name not in driving)
        panel = _read(data, columns=names + driving, **options)
    else:
        names, extra = panel.names, np.asarray(inputs, float).reshape(len(inputs), -1)
        driving = tuple(map(str, getattr(inputs, "columns", [f"u{j}" for j in range(extra.shape[1])])))
        rows = panel._stream.parts[0].content
        both = np.c_[rows.values[:, panel._cutter.columns], extra]
        stream = replace(panel._stream, parts=[Part("data", replace(rows, values=both))])
        panel = replace(
            panel, _stream=stream, _cutter=replace(panel._cutter, columns=np.arange(both.shape[1]))
        )
    size = len(names)
    return replace(panel, names=names, input_names=driving, first=panel.first[:size], last=panel.last[:size])


def _read(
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
    clock: Clock | None = None,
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
    time_columns, times = _split_time(time)
    if scheduler is not None and not (find_spec("dask") and find_spec("distributed")):
        raise ValueError("scheduler= (--scheduler) needs Dask: install cvxou[dask]")

    source = open_source(data, FileOptions(lines, decimal, 1 if scheduler else threads))
    if group is not None and any(part.path is not None for part in source.parts):
        raise ValueError("group= (--group) splits one table into paths, but there are several paths already")
    if wanted is None:
        _limit_width(source)
    parts = source.parts if source.streamed else list(map(_in_memory, source.parts))
    on_dask = source.dask or scheduler is not None
    stream = Stream(parts, Reader(None), on_dask and source.streamed, scheduler, threads, progress)

    layout = None
    if isinstance(source.columns, int) and not time_columns and group is None:
        names = [f"x{j}" for j in range(source.columns)]
        positions = [find_column(column, names, "columns") for column in wanted or ()]
        if wanted is None:
            positions = list(range(len(names)))
            _refuse_clocks(np.concatenate([table for _, table in stream.head(32, source.name)]), source.name)
    else:
        from cvxou.data.layout import find_layout

        # It may take every date to tell days from months.
        head = stream.head(HEAD_ROWS if source.streamed else sys.maxsize, source.name)
        layout = find_layout(head, source, time_columns, wanted, group, dayfirst)
        names, positions = list(layout.series), list(range(len(layout.series)))
    if wanted == [] or len({names[j] for j in positions}) < len(positions):
        raise ValueError("columns= (--columns) must name at least one series, and none twice")
    checks.series_limit(source.name, (len(positions),))

    notes = [*source.notes, *(layout.notes if layout else ())]
    stream = replace(stream, reader=Reader(layout))
    if times is not None:
        stream = _with_times(stream, times, dayfirst)
    if not source.streamed and (blocks := [block for part in stream.parts for block in part.blocks(layout)]):
        rows, reordered = sort(join(blocks))
        stream = replace(stream, parts=[Part(source.name, rows)], dask=on_dask)
        notes += reordered

    stamps = ", ".join(layout.stamps.columns) if layout and layout.stamps else None
    time_source = "the times given" if stamps is None else "the index" if stamps == INDEX else repr(stamps)
    plain = isinstance(source.columns, int)
    request = Request(
        source.name, names, np.array(positions), wanted is not None, plain, dt, time_source, clock
    )
    return survey(stream, request, source.streamed, notes)


def _as_list(value: Any) -> list[Any] | None:
    if value is None:
        return None
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]


def _split_time(time: Any) -> tuple[list[Any] | None, Any]:
    """`time` as the columns that it names (None to search for them), and as times of its own."""
    if time is None or time is False:
        return (None if time is None else []), None
    if isinstance(time, str | Integral) and time is not True:
        return [time], None
    if not hasattr(time, "__len__"):
        raise ValueError(f"time must be a column, several columns, an array of times or False, not {time!r}")
    names = isinstance(time, list | tuple) and len(time) <= 6 and all(isinstance(name, str) for name in time)
    return (list(time), None) if names else ([], time)


def _limit_width(source: Source) -> None:
    """Refuse a table that is far too wide before it is read. A few named columns may not be series."""
    width = source.columns if isinstance(source.columns, int) else len(source.columns) - len(source.index)
    if width > checks.MAX_SERIES + (0 if isinstance(source.columns, int) else 10):
        at_hand = source.parts and not callable(source.parts[0].content)
        checks.series_limit(source.name, (len(source.parts[0].content), width) if at_hand else (width,))


def _in_memory(part: Part) -> Part:
    """A small file, parsed once."""
    if not callable(part.content):
        return part
    tables = list(part.tables())
    return replace(part, content=lambda columns: tables)


def _refuse_clocks(head: np.ndarray, source: str) -> None:
    """An array's columns are known by position, so a clock among them is not set aside unasked."""
    with np.errstate(invalid="ignore", over="ignore"):
        clocks = np.flatnonzero(counts_rows(np.diff(head.astype(float), axis=0)))
    for j in clocks[:1]:
        raise ValueError(
            f"{source}: column {j} moves by the same amount in every row, like a time or a row number; "
            f"pass time={j} (--time {j}), or choose the series with columns= (--columns)"
        )


def _with_times(stream: Stream, time: Any, dayfirst: bool | None) -> Stream:
    """Share times out among the parts: a time for each row, an array for each path, or one array for all."""
    from cvxou.data.layout import given_times

    parts, layout = stream.parts, stream.reader.layout
    lengths = stream.each(_length, [(part, layout) for part in parts], "Counting rows")
    paths = np.bincount([part.path or 0 for part in parts], lengths).astype(int).tolist()
    each_path = len(time) > 0 and np.ndim(next(iter(time))) > 0
    arrays = [given_times(times, dayfirst) for times in (time if each_path else [time])]
    found = [len(times) for times in arrays]
    if set(paths) == set(found) and not each_path:
        arrays *= len(paths)
    elif found != (paths if each_path else [sum(paths)]):
        raise ValueError(
            f"time must hold a time for each row, but has {sum(found):,} for {sum(paths):,} rows"
        )
    shares = np.split(np.concatenate(arrays), np.cumsum(lengths)[:-1])
    return replace(
        stream, parts=[replace(part, times=share) for part, share in zip(parts, shares, strict=True)]
    )


def _length(part: Part, layout: "Layout | None") -> int:
    return sum(map(len, part.blocks(layout, values=False)))
