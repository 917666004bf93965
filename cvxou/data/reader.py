"""The way in: open the input, settle its columns, order its rows, and survey them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxou import checks
from cvxou.data.clock import Clock
from cvxou.data.names import find_column
from cvxou.data.options import Options
from cvxou.data.panel import Panel
from cvxou.data.rows import Rows, counts_rows, instants, join, sort
from cvxou.data.sources import open_source
from cvxou.data.stream import Source, compute
from cvxou.data.survey import survey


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
    options = Options(**locals())
    source = replace(open_source(data, "data", options), threads=threads, progress=progress)
    listed = any(part.path is not None for part in source.parts)
    if options.group and listed:
        raise ValueError("group= (--group) splits one table into paths, but there are several paths already")
    if scheduler and source.streamed and not any(part.once for part in source.parts):
        source = replace(source, compute=partial(compute, scheduler))
    elif scheduler:
        compute(scheduler, [])
        options.notes.append("The data were read here, so the cluster was not used.")

    options.plain = isinstance(source.columns, int) and not (options.time or options.group or options.long)
    if options.plain:
        source, start = _array_rows(source, options), Clock()
    else:
        from cvxou.data.layout import table_rows

        source, start = table_rows(source, options)
    if source.parts[0].path is not None:
        source = source.map(lambda rows, part: replace(rows, labels=np.full(len(rows), part.path)))
    if any(part.once for part in source.parts):
        source = source.spilled()
    if options.apart:
        from cvxou.data.tables import attach

        source, start = attach(source, start, options)

    names = source.columns
    if len(names) == len(options.inputs) or options.columns == [] or len(set(names)) < len(names):
        raise ValueError("columns= (--columns) must name at least one series, and none twice")
    checks.series_limit(source.name, (len(names),))

    # Stamps that carry a zone are in UTC by now. Those that do not are local times in the zone given, if any.
    zone = (zone or (clock.zone if clock else None)) if start.dated else ""
    local = "" if start.zone else zone
    if not source.streamed and (batches := [rows for part in source.parts for rows in part.batches()]):
        rows, local = sort(join(batches), local, options.notes)
        source = source.holding(rows)
    elif local:
        source = source.map(lambda rows, part: replace(rows, times=instants(rows.times, str(local))))
    start = replace(start, zone=local or zone or start.zone, aware=bool(start.zone) or not (local or zone))
    return survey(source, start, options)


def _array_rows(source: Source, options: Options) -> Source:
    """The rows of an array, whose columns are known by position, so that none is set aside unasked."""
    every = [f"x{j}" for j in range(source.columns)]
    named = [*(options.columns or ()), *(options.inputs or ())]
    if options.clock and len(named) == len(every) and all(isinstance(key, str) for key in named):
        every = every if set(named) == set(every) else named  # new data have the fit's columns, in order
    options.inputs = inputs = [find_column(key, every, "inputs") for key in options.inputs or ()]
    series = [find_column(key, every, "columns") for key in options.columns] if options.columns else every
    if options.columns is None:
        head = np.concatenate([table for _, table in source.head(32)], dtype=float)
        clocks = counts_rows(np.diff(np.where(np.isinf(head), np.nan, head), axis=0))
        for j in [j for j in np.flatnonzero(clocks) if every[j] not in inputs][:1]:
            raise ValueError(
                f"{source.name}: column {j} moves by the same amount in every row, like a time or a row "
                f"number; pass time={j} (--time {j}), or choose the series with columns= (--columns)"
            )
    names = [name for name in series if name not in inputs] + inputs
    places = slice(None) if names == every else [every.index(name) for name in names]
    return replace(source.map(lambda table, part: Rows(table[:, places])), columns=tuple(names))
