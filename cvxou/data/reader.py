"""The way in: open the input, settle its columns, order its rows, and survey them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from cvxou import checks
from cvxou.data.clock import Clock
from cvxou.data.names import INDEX, find_column
from cvxou.data.options import Options, as_list, line_ranges
from cvxou.data.panel import Panel
from cvxou.data.rows import Rows, counts_rows, join, sort
from cvxou.data.sources import Source, open_source, unmasked
from cvxou.data.stream import Part, Reader, Spill, Stream, compute
from cvxou.data.survey import Request, survey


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
    """Survey `data`, and return it as a Panel that is ready for passes. A Panel is returned as it is.

    Args:
        data: An array, a frame, a list of paths, a 3-D array, a file, a folder or a Dask collection.
        dt: The length of one step.
        time: The time column; several, as in ["year", "month"] or ["day", "beep"]; an array of times; or
            False to take the rows as they stand.
        columns: The series to fit, by name or by position from 0.
        inputs: Columns that drive the series and are not modelled, or a table with a row for each row.
        group: The column or columns that say which path a row belongs to, or False for none.
        long: For a table with a row for each series and time, the column that names the series, and if need
            be the one that holds the values, as in ["ticker", "close"]; or False.
        missing: The numbers and words that stand for a missing value; [] for no number.
        skip: Lines of the file to ignore, counted from 1, as in [2, "10-20", "500-"].
        header: The line or lines that name the columns, or False if none does.
        sheet: The sheet of an xlsx file, by name or by position from 0.
        separator: The mark between the cells of a text file.
        decimal: The decimal mark, "." or ",".
        encoding: That of a text file, such as "cp1252" or "utf-16", if it is not UTF-8.
        dayfirst: Whether 01/02/2024 is 1 February or 2 January.
        zone: The time zone of local times that cross a clock change, such as "Europe/Paris".
        scheduler: The address of a Dask scheduler whose workers read the files.
        clock: That of a fit, to put new data on its time axis. Nothing is left out, and one row is enough.
        threads: Threads that parse text and work on chunks.
        progress: Whether long passes show a bar on a terminal.

    Example:
        >>> read({"t": [0, 2, 4, 6], "a": [1.5, 0.5, 2.5, 1.0]}).dt
        2.0
    """
    if isinstance(data, Panel):
        return data
    dt = None if dt is None else checks.number("dt", dt)
    if time is True or not (time is None or isinstance(time, Integral) or hasattr(time, "__len__")):
        raise ValueError(f"time must be a column, several columns, an array of times or False, not {time!r}")
    named_time = _are_names(time, 6) and (
        not isinstance(time, list | tuple) or all(isinstance(key, str) for key in time)
    )
    times, table = None if named_time else time, None if _are_names(inputs, checks.MAX_SERIES) else inputs
    codes, words = _missing(missing)
    options = Options(
        time=as_list(time) if named_time else [],
        columns=as_list(columns),
        inputs=as_list(inputs) or [] if table is None else [],
        group=as_list(group),
        long=as_list(long),
        words=words,
        skip=line_ranges("skip", skip),
        header=None
        if header is None
        else [line for lines in line_ranges("header", header) for line in lines[:200]],
        sheet=sheet,
        separator={"tab": "\t", "\\t": "\t", "space": " "}.get(str(separator), separator),
        decimal=decimal,
        encoding=encoding,
        dayfirst=dayfirst,
        threads=1 if scheduler else threads,
    )
    source = open_source(data, options)
    if options.group and source.parts and source.parts[0].path is not None:
        raise ValueError("group= (--group) splits one table into paths, but there are several paths already")
    once = any(part.start is not None for part in source.parts)
    run = partial(compute, scheduler) if source.dask or scheduler else None
    if run and (once or not source.streamed):  # text is parsed here, and stays here
        if source.dask:
            raise ValueError("a list of paths cannot hold both Dask collections and large text files")
        run([])
        run, source = None, replace(source, notes=("The data were read here, so the cluster was not used.",))
    source = replace(source, compute=run)

    plain = isinstance(source.columns, int) and not (options.time or options.group or options.long)
    if plain:
        reader, start = _array_reader(source, options, clock), Clock()
    else:
        reader, start, source = _table_reader(source, options, clock, zone)
    if options.columns == [] or len(set(reader.names)) < len(reader.names):
        raise ValueError("columns= (--columns) must name at least one series, and none twice")
    checks.series_limit(source.name, (len(reader.names),))

    stream = Stream(source.parts, reader, source.compute, threads, progress)
    if once and source.streamed:
        spill, kept = Spill(), list[Part]()
        for part in source.parts:
            batches = stream.bar(reader.batches(part), 0, "Parsing")
            kept += [part] if part.start is None else [spill.keep(part, rows) for rows in batches]
        stream = replace(stream, parts=kept)
    if times is not None or table is not None:
        stream, given = _beside(stream, times, table, dayfirst)
        start = start if times is None else given
    if start.dated:
        zone = _zone(zone or (clock.zone if clock else None))
        start = replace(start, zone=start.zone and (zone or start.zone), aware=bool(start.zone))
    local = zone if start.dated and not start.zone else ""

    notes = [*dict.fromkeys(note for found in source.found for note in found), *source.notes]
    reader = replace(stream.reader, codes=tuple(np.full(len(stream.reader.names), code) for code in codes))
    if source.streamed:
        stream = replace(stream, reader=replace(reader, zone=local or ""))
    else:
        batches = [rows for part in stream.parts for rows in reader.batches(part)]
        if not batches:
            raise ValueError(f"{source.name} has no rows")
        rows, local = sort(join(batches), local, notes)
        stream = replace(stream, parts=[Part(source.name, rows)], reader=reader)
    start = replace(start, zone=local or start.zone)
    request = Request(
        source.name, start, dt, clock, columns is not None, plain, missing is None, source.streamed
    )
    return survey(stream, request, notes)


def _are_names(value: Any, most: int) -> bool:
    """Whether an option names columns, rather than holding their values."""
    if isinstance(value, list | tuple):
        return all(isinstance(key, str | Integral) for key in value) and len(set(value)) == len(value) <= most
    return value is None or isinstance(value, str | Integral)


def _missing(missing: Any) -> tuple[list[float], tuple[str, ...]]:
    codes, words = [], []
    for item in as_list(missing) or ():
        try:
            codes.append(float(item))
        except (TypeError, ValueError):
            words.append(str(item).strip().lower())
    return codes, tuple(words)


def _zone(zone: str | None) -> str | None:
    import pandas as pd

    try:
        return zone and str(pd.Timestamp(0, tz=zone).tz)
    except (KeyError, ValueError, TypeError):
        raise ValueError(f"zone= (--zone) must be a name such as 'Europe/Paris', not {zone!r}") from None


def _array_reader(source: Source, options: Options, fitted: Clock | None) -> Reader:
    width: Any = source.columns
    every, named = [f"x{j}" for j in range(width)], [*(options.columns or ()), *options.inputs]
    if fitted and len(named) == width and all(isinstance(key, str) and key not in every for key in named):
        every = named  # an array that is given to a fit has the fit's columns, in order
    inputs = [find_column(key, every, "inputs") for key in options.inputs]
    chosen = (
        every if options.columns is None else [find_column(key, every, "columns") for key in options.columns]
    )
    names = [name for name in chosen if name not in inputs] + inputs
    places = slice(None) if names == every else [every.index(name) for name in names]
    if (
        options.columns is None
    ):  # columns are known by position, so a clock among them is not set aside unasked
        with np.errstate(invalid="ignore", over="ignore"):
            clocks = counts_rows(
                np.diff(np.concatenate([table for _, table in source.tables(32)], dtype=float), axis=0)
            )
        for j in [j for j in np.flatnonzero(clocks) if every[j] not in inputs][:1]:
            raise ValueError(
                f"{source.name}: column {j} moves by the same amount in every row, like a time or a row number; "
                f"pass time={j} (--time {j}), or choose the series with columns= (--columns)"
            )
    return Reader(lambda table, name, values: Rows(table[:, places]), tuple(names), len(names) - len(inputs))


def _table_reader(
    source: Source, options: Options, fitted: Clock | None, zone: str | None
) -> tuple[Reader, Clock, Source]:
    from cvxou.data.layout import find_layout

    if (
        len(source.parts) > 50 and not source.streamed and options.time != []
    ):  # each frame costs a millisecond
        source = source.holding(source.head())
    if (
        fitted
        and options.time is None
        and fitted.source not in ("", INDEX)
        and isinstance(source.columns, tuple)
    ):
        same = fitted.source.split(", ")
        options = replace(options, time=same if set(same) <= set(source.columns) else None)
    layout, source = find_layout(source, options)
    clock = Clock()
    if stamps := layout.stamps:
        if fitted and fitted.dated and not (fitted.zone or zone):  # a fit with no zone goes by the wall clock
            layout = replace(layout, stamps=(stamps := replace(stamps, zone="")))
        clock = Clock(kind=stamps.kind, zone=stamps.zone, source=", ".join(stamps.parts.values()))
        if fitted and clock.source == INDEX and stamps.kind == "numbers" != fitted.kind:
            layout, clock = replace(layout, stamps=None), Clock()
    return Reader(layout, tuple(layout.values), len(layout.values) - len(options.inputs)), clock, source


def _beside(stream: Stream, time: Any, inputs: Any, dayfirst: bool | None) -> tuple[Stream, Clock]:
    """Share out times and inputs that were passed apart: for each row, for each path, or once for all paths."""
    import pandas as pd

    from cvxou.data.cells import floats, refuse
    from cvxou.data.columns import time_parts
    from cvxou.data.stamps import find_stamps

    lengths = stream.each(_length, [(part,) for part in stream.parts])
    paths = np.bincount([part.path or 0 for part in stream.parts], lengths).astype(int).tolist()

    def stacked(option: str, given: Any, depth: int) -> Any:
        each = not hasattr(given, "columns") and len(given) > 0 and np.ndim(next(iter(given))) > depth
        tables = [
            table.to_pandas() if hasattr(table, "to_pandas") else table
            for table in (given if each else [given])
        ]
        frames = [
            pd.DataFrame(unmasked(table) if isinstance(table, np.ndarray) else table if depth else {0: table})
            for table in tables
        ]
        found = list(map(len, frames))
        if set(paths) == set(found) and not each:
            frames *= len(paths)
        elif found != (paths if each else [sum(paths)]):
            raise ValueError(
                f"{option} must hold one for each row, but has {sum(found):,} for {sum(paths):,} rows"
            )
        return pd.concat(frames, ignore_index=True)

    rows, clock, names = Rows(np.empty((sum(paths), 0))), Clock(), tuple[str, ...]()
    if inputs is not None:
        frame = stacked("inputs", pd.DataFrame(inputs) if isinstance(inputs, dict) else inputs, 1)
        names = tuple(f"u{key}" if isinstance(key, Integral) else str(key) for key in frame.columns)
        rows = Rows(np.array([floats(column, "inputs=") for _, column in frame.items()]).T)
    if time is not None:
        frame = stacked("time", time, 0).set_axis(["time"], axis=1)
        stamps = find_stamps(frame, time_parts(frame, ["time"], {}), dayfirst, "time=")
        times, known = stamps.read(frame, "time=")
        refuse(~known, frame["time"], "time=", "is not a time")
        rows, clock = replace(rows, times=times), Clock(kind=stamps.kind, zone=stamps.zone)
    if twice := set(names) & set(stream.reader.names):
        raise ValueError(f"inputs= has a column named {twice.pop()!r}, and so do the data")
    ends = np.cumsum(lengths)
    parts = [
        replace(part, beside=rows[end - size : end])
        for part, end, size in zip(stream.parts, ends, lengths, strict=True)
    ]
    return replace(
        stream, parts=parts, reader=replace(stream.reader, names=stream.reader.names + names)
    ), clock


def _length(part: Part, reader: Reader) -> int:
    return sum(map(len, reader.batches(part, values=False)))
