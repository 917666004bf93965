"""Pictures that put a fit to the test: its innovations, a backtest, and its edges over time."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from cvxou import checks
from cvxou.checks import Array
from cvxou.data import read
from cvxou.results import conditioning, new_data
from cvxou.results.figures.canvas import DOWN, FAINT, INK, LEGEND, MARK, grid, label, side_legend, wall_clock
from cvxou.results.fitted import Fitted
from cvxou.results.futures import typical_innovations
from cvxou.results.signatures import forwards

ROWS = 10_000
"""The last rows of the data whose innovations are plotted."""


@forwards(read, without=["clock"])
def diagnostics(fit: Fitted, data: Any = None, *, ax: Any = None, **reading: Any) -> Any:
    """What is left in the innovations: memory, clusters of volatility, cycles and heavy tails.

    Each series is a grey line. If the model suits the data, their mean keeps near the dashed line.

    Args:
        fit: A result of `cvxou.fit`.
        data: The data whose last 10,000 rows to look at; by default, the last rows that the fit keeps.
        ax: Four axes to draw on, or an empty figure.
        **reading: How to read `data`, as for `cvxou.fit`.

    Returns:
        The four axes.

    Example:
        >>> cvxou.plots.diagnostics(fit, data)
    """
    past = conditioning.recent(fit) if data is None else new_data.NewData.read(fit, data, reading).tail(ROWS)
    errors = typical_innovations(past, conditioning.locate(fit, past))
    errors = errors[:, ((~np.isnan(errors)).sum(axis=0) >= 12) & (np.nansum(errors**2, axis=0) > 0)]
    if not errors.size:
        raise ValueError("diagnostics need at least 12 typical steps of data")
    count, errors = len(errors), _standard(errors)
    lags, shares = np.arange(1, min(count // 4, 50) + 1), (np.arange(min(count, 400)) + 0.5) / min(count, 400)
    power = np.abs(np.fft.rfft(np.nan_to_num(errors), axis=0))[1:] ** 2
    power = np.cumsum(power, axis=0) / power.sum(axis=0)
    cycles, normal = np.arange(1, len(power) + 1) / count, ndtri(shares)
    sizes = _autocorrelations(np.abs(errors), lags)
    panels = [
        ("Memory", "lag", "autocorrelation", lags, _autocorrelations(errors, lags), 0 * lags),
        ("Volatility", "lag", "autocorrelation of sizes", lags, sizes, 0 * lags),
        ("Cycles", "cycles per step", "share of variance below", cycles, power, cycles / cycles[-1]),
        ("Tails", "normal quantile", "quantile", normal, np.nanquantile(errors, shares, axis=0), normal),
    ]
    axes = grid(ax, 4, 2, (9, 6))
    for axis, (title, across, up, x, lines, ideal) in zip(axes, panels, strict=True):
        axis.plot(x, lines[:, :: -(-lines.shape[1] // 40)], color=FAINT, linewidth=0.6, alpha=0.6)
        axis.plot(x, lines.mean(axis=1), color=DOWN, label="mean of the series")
        axis.plot(x, ideal, "--", color=INK, linewidth=1, label="Gaussian white noise")
        axis.set(title=title, xlabel=across, ylabel=up)
    for axis in axes[:2]:
        axis.axhspan(*np.array([-1.96, 1.96]) / np.sqrt(count), fc=DOWN, alpha=0.1)
    axes[2].legend(title=f"Last {count:,} rows", title_fontsize=8, loc="upper left", **LEGEND)
    return axes


def _standard(columns: Array) -> Array:
    centred = columns - np.nanmean(columns, axis=0)
    return centred / np.maximum(np.nanstd(centred, axis=0), checks.EPS)


def _autocorrelations(columns: Array, lags: np.ndarray) -> Array:
    columns = np.nan_to_num(_standard(columns))
    squares = np.maximum((columns**2).sum(axis=0), 1)
    return np.array([np.einsum("tj,tj->j", columns[lag:], columns[:-lag]) for lag in lags]) / squares


def backtest(table: Any, *, ax: Any = None) -> Any:
    """The errors and the coverage in a backtest: by series for one step, and otherwise by horizon.

    Args:
        table: A result of `cvxou.backtest`.
        ax: Three axes to draw on, or an empty figure.

    Returns:
        The three axes.

    Example:
        >>> cvxou.plots.backtest(cvxou.backtest(data, steps=3, refits=2, origins=20))
    """
    _require(
        table, "backtest", ["series", "horizon", "vs_random_walk", "vs_autoregression", "coverage", "level"]
    )
    panels = {
        "vs_random_walk": ("Error over a random walk's", 1.0),
        "vs_autoregression": ("Error over an autoregression's", 1.0),
        "coverage": (f"Coverage of {table['level'].iloc[0]:.0%} bands", table["level"].iloc[0]),
    }
    axes = grid(ax, 3, 3, (11, 4))
    for axis, (column, (title, ideal)) in zip(axes, panels.items(), strict=True):
        lines = table.pivot(index="horizon", columns="series", values=column)[table["series"].unique()]
        names = [f" {label(str(name))}" for name in lines]  # The space keeps "_a" in a legend.
        if len(lines) == 1:
            axis.plot(range(len(names)), lines.iloc[0], "o", color=DOWN)
            ticks = range(0, len(names), -(-len(names) // 20))
            axis.set_xticks(ticks, [names[k] for k in ticks], rotation=90, fontsize=8)
        else:
            style = {"label": names} if len(names) <= 10 else {"color": FAINT, "linewidth": 0.6}
            axis.plot(lines.index, lines.to_numpy(), **style)
            axis.plot(lines.mean(axis=1), color=INK, linewidth=2, label="mean")
            axis.set_xlabel("steps ahead")
            axis.locator_params("x", integer=True)
        axis.axhline(ideal, color=MARK, linestyle="--", linewidth=1)
        axis.set_title(title, fontsize=11)
        low, high = axis.get_ylim()  # A tight scale would make chance look like a finding.
        axis.set_ylim(min(low, ideal - 0.1), max(high, ideal + 0.1))
    if len(lines) > 1:
        side_legend(axes[-1])
    return axes


def rolling(table: Any, *, most: int = 8, ax: Any = None) -> Axes:
    """How the edges change from one window to the next.

    Args:
        table: A result of `cvxou.rolling`.
        most: The number of edges to draw: those that are strongest on average.
        ax: The axes to draw on, or an empty figure.

    Returns:
        The axes.

    Example:
        >>> cvxou.plots.rolling(cvxou.rolling(data, window=400, step=100))
    """
    _require(table, "rolling", ["time", "source", "target", "standardised"])
    edges = table[table["source"] != table["target"]]
    lines = edges.pivot(index="time", columns=["source", "target"], values="standardised")
    order = np.argsort(-lines.abs().mean().to_numpy(), kind="stable")
    (axis,) = grid(ax, 1, 1, (9, 4.5))
    times = wall_clock(axis, lines.index)
    for k in order[: checks.count("most", most)]:
        source, target = (label(str(name)) for name in lines.columns[k])
        marks = ".-" if len(times) < 30 else "-"
        axis.plot(times, lines.iloc[:, k].to_numpy(), marks, label=f" {source} → {target}")
    if len(order):
        side_legend(axis)
    axis.axhline(0, color=FAINT, linewidth=0.8)
    title = f"The {most} strongest of {len(order):,} edges" if len(order) > most else "Edges over time"
    axis.set(title=title, xlabel="end of the window", ylabel="drift, standardised (below 0: pushes up)")
    return axis


def _require(table: Any, maker: str, columns: list[str]) -> None:
    if not set(columns) <= set(getattr(table, "columns", ())) or not len(table):
        raise ValueError(f"table must be a result of cvxou.{maker}")
