"""What all the plots share."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cvxou.results.wording import printable

UP, DOWN, INK, FAINT, MARK = "#c0392b", "#2166ac", "#333333", "#999999", "#e69f00"
LEGEND: dict[str, Any] = {"fontsize": 8, "frameon": False}


def grid(given: Any, count: int, across: int, size: tuple[float, float]) -> np.ndarray:
    """The `count` axes that were given; or new ones, on the figure that was given or on a new one."""
    if given is None:
        from matplotlib import pyplot

        given = pyplot.figure()
    if isinstance(given, Figure):
        given.set(size_inches=size, layout_engine="constrained")
        given = [given.add_subplot(-(-count // across), across, k + 1) for k in range(count)]
    axes = np.ravel(given)
    if len(axes) != count:
        raise ValueError(f"ax must hold {count} axes for this plot, not {len(axes)}")
    return axes


def label(name: str, width: int = 20) -> str:
    """Users' text, which Matplotlib must not take for mathematics."""
    return printable(name, width).replace("$", r"\$")


def side_legend(axis: Axes) -> None:
    axis.legend(loc="center left", bbox_to_anchor=(1, 0.5), **LEGEND)


def wall_clock(axis: Axes, stamps: Any) -> np.ndarray:
    """A pandas index as places along an axis. Dates get short tick labels, and keep to their own zone."""
    if stamps.dtype.kind != "M":
        return stamps.total_seconds().to_numpy() if stamps.dtype.kind == "m" else stamps.to_numpy()
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    formatter = dates.ConciseDateFormatter(locator)
    formatter.formats[2] = formatter.zero_formats[2] = "%d %b"  # A day's bare number could be anything.
    axis.xaxis.set(major_locator=locator, major_formatter=formatter)
    return stamps.tz_localize(None).to_numpy()


def write_png(draw: Callable[..., Any], file: Any) -> None:
    """Draw without pyplot or a screen. If there can be no picture, the file says why."""
    figure = Figure()
    try:
        draw(ax=figure)
    except ValueError as reason:
        figure = Figure((8, 1))
        figure.text(0.02, 0.4, textwrap.fill(f"No picture: {reason}", 100), parse_math=False)
    figure.savefig(file, format="png", dpi=130)
