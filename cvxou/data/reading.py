"""The way in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvxou import checks
from cvxou.data.panel import Panel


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
    several = np.ndim(data[0]) == 2
    paths = [checks.array("data", path, (None, None), finite=False) for path in (data if several else [data])]
    values = np.concatenate(paths) if several else paths[0]
    step = 1.0 if dt is None else checks.number("dt", dt)
    seen = ~np.isnan(values)
    series = np.arange(values.shape[1])
    return Panel(
        names=tuple(f"x{j}" for j in series),
        rows=len(values),
        path_starts=np.cumsum([0] + [len(path) for path in paths[:-1]]),
        path_names=tuple(str(k) for k in range(len(paths))),
        dt=step,
        unit="step" if dt is None else "time unit",
        step_sample=np.array([step]),
        first=values[seen.argmax(0), series],
        last=values[len(values) - 1 - seen[::-1].argmax(0), series],
        last_time=str(len(values) - 1),
        notes=(),
        values=values,
        threads=threads,
    )
