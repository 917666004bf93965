"""Pictures of the series over time: their past, and their forecasts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cvxou.data import read
from cvxou.results import forecasts, new_data
from cvxou.results.figures.canvas import DOWN, INK, LEGEND, MARK, grid, label, wall_clock
from cvxou.results.fitted import Fitted
from cvxou.results.signatures import forwards

MOST = 12
"""The series that a plot shows unless it is told which."""


@forwards(read, without=["clock"])
def series(
    fit: Fitted, data: Any, names: Sequence[str | int] | None = None, *, ax: Any = None, **reading: Any
) -> Axes:
    """The fitted data, each series on its own scale, with jumps marked. A long path is thinned.

    Args:
        fit: A result of `cvxou.fit`.
        data: What was fitted.
        names: The series to show; by default, the twelve with most jumps.
        ax: The axes to draw on, or an empty figure.
        **reading: As they were for the fit.

    Returns:
        The axes.

    Example:
        >>> cvxou.plots.series(fit, data)
    """
    jumpiest = sorted(np.argsort(-fit.jumps.counts, kind="stable")[:MOST].tolist())
    chosen = jumpiest if names is None else new_data.positions(names, fit.names)
    new = new_data.NewData.read(fit, data, reading, own_clock=True)
    panel = new.panel
    if fit.jumps.rows.max(initial=0) >= panel.rows:
        raise ValueError("data must be what was fitted, but it has too few rows")
    thinned = np.arange(0, panel.rows, math.ceil(panel.rows / 10_000))
    rows = np.union1d(thinned, [np.maximum(fit.jumps.rows - 1, 0), fit.jumps.rows])
    times, values = new_data.rows_at(panel, rows, [new.columns[k] for k in chosen])
    (axis,) = grid(ax, 1, 1, (9, 1.5 + 0.6 * len(chosen)))
    timed = len(panel.path_names) == 1
    times = wall_clock(axis, panel.clock.stamps(times)) if timed else rows
    for level, (k, line) in enumerate(zip(chosen, values.T, strict=True)):
        seen, jumped = ~np.isnan(line), np.isin(rows, fit.jumps.rows[fit.jumps.series == k])
        if seen.any():
            line = 0.85 * ((line - line[seen].min()) / (np.ptp(line[seen]) or 1) - 0.5) - level
        axis.plot(times, line, color=INK, linewidth=0.7)
        axis.plot(times[jumped], line[jumped], "o", color=MARK, markersize=3.5)
    axis.set_yticks(-np.arange(len(chosen)), [label(fit.names[k]) for k in chosen])
    some = names is None and len(fit.names) > MOST
    title = (
        f"The {MOST} of {len(fit.names):,} series with most jumps" if some else "Series, with jumps marked"
    )
    axis.set(title=title, xlabel="time" if timed else "row")
    axis.margins(x=0.01)
    return axis


@forwards(read, without=["clock"])
def forecast(
    fit: Fitted,
    data: Any = None,
    names: Sequence[str | int] | None = None,
    *,
    steps: int = 20,
    future: Any = None,
    ax: Any = None,
    **reading: Any,
) -> Any:
    """A fan of 50% and 90% bands for each series, from where the data end.

    Args:
        fit: A result of `cvxou.fit`.
        data: The history to go on from; by default, the fitted data.
        names: The series to show; by default, the first twelve.
        steps: How many typical steps ahead.
        future: The inputs' values at each step ahead.
        ax: One axes for each series, or an empty figure.
        **reading: How to read `data`, as for `cvxou.fit`.

    Returns:
        The axes, or an array of them.

    Example:
        >>> cvxou.plots.forecast(fit, data, steps=30)
    """
    chosen = new_data.positions(fit.names[:MOST] if names is None else names, fit.names)
    start = None if data is None else new_data.NewData.read(fit, data, reading).panel
    futures, index = forecasts.prepare(fit, steps, start, future, None, 0)
    bands, chunk = futures.quantiles([0.05, 0.95, 0.25, 0.75], chosen, 2000), futures.history.chunk
    shown = np.flatnonzero(chunk.paths == chunk.paths[-1])[-max(3 * steps, 12) :]
    across = min(math.ceil(len(chosen) / 3), 3) + (len(chosen) == 2)
    axes = grid(ax, len(chosen), across, (3.5 + 3 * across, 1.2 + 1.8 * math.ceil(len(chosen) / across)))
    dated = index.dtype.kind == "M"
    for column, (axis, k) in enumerate(zip(axes, chosen, strict=True)):
        ahead = wall_clock(axis, index)
        before = (chunk.times[shown] - chunk.times[-1]) / fit.model.dt
        before = wall_clock(axis, fit.clock.stamps(chunk.times[shown])) if dated else before
        mean, *limits = (
            np.r_[chunk.values[-1, k], line] for line in (futures.mean[:, k], *bands[:, :, column])
        )
        axis.fill_between(ahead, *limits[:2], fc=DOWN, alpha=0.15, label="90%")
        axis.fill_between(ahead, *limits[2:], fc=DOWN, alpha=0.3, label="50%")
        axis.plot(ahead, mean, color=DOWN, label="expected")
        axis.plot(before, chunk.values[shown, k], color=INK, linewidth=1)
        axis.set(ylabel=label(fit.names[k]), xlim=(before[0], ahead[-1]))
        axis.tick_params(labelsize=8)
        axis.xaxis.get_offset_text().set(fontsize=8, visible=column >= len(chosen) - across)
    axes[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, **LEGEND)
    if names is None and len(fit.names) > MOST:
        axes[across - 1].set_title(f"The first {MOST} of {len(fit.names):,} series", loc="right", fontsize=10)
    for axis in [] if dated else axes[-across:]:
        axis.set_xlabel("steps from the end of the data")
    return axes[0] if len(axes) == 1 else axes
