"""Pictures of a fit. Each function draws on the axes that it is given, or on new ones, and returns them.

In all of them, red means that the source pushes the target up, and blue that it pushes it down.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.results import Fit, dynamics, inference, new_data
from cvxou.results.report import printable

UP, DOWN, INK, FAINT = "#c0392b", "#2166ac", "#333333", "#999999"
MAX_NAMES = 32
"""With more series than this, the heat map names only some, and the network draws only the linked ones."""


def heatmap(fit: Fit, truth: ArrayLike | None = None, *, standardise: bool = False, ax: Any = None) -> Any:
    """The drift; beside `truth`, on a pair of axes, if that is given.

    The colours span the entries off the diagonal. `standardise` measures each series by its one-step error,
    so that series in different units can be compared.
    """
    d = len(fit.names)
    panels = {"Estimate": fit.drift} | ({} if truth is None else {"Truth": checks.square("truth", truth, d)})
    if standardise:
        panels = {title: dynamics.standardised(fit.model, matrix) for title, matrix in panels.items()}
    axes = _axes(ax, 1, len(panels), (1.5 + 5 * len(panels), 5.5))
    sizes = np.abs(list(panels.values()))
    limit = sizes[:, ~np.eye(d, dtype=bool)].max(initial=0) or sizes.max() or 1.0
    ticks, block = range(0, d, math.ceil(d / MAX_NAMES)), math.ceil(d / 200)
    labels = [_label(fit.names[k]) for k in ticks]
    for axis, (title, matrix) in zip(axes, panels.items(), strict=True):
        shown = _pooled(matrix, block)
        span = len(shown) * block - 0.5
        image = axis.imshow(
            np.ma.masked_equal(shown, 0),
            "RdBu",
            vmin=-limit,
            vmax=limit,
            interpolation="nearest",
            extent=(-0.5, span, span, -0.5),
        )
        axis.set_xticks(ticks, labels, rotation=90, fontsize=8)
        axis.set_yticks(ticks, labels, fontsize=8)
        axis.set(title=title, xlabel="source", ylabel="target")
        for i, j in np.argwhere(matrix) if d <= 8 else []:
            colour = "white" if abs(matrix[i, j]) > 0.6 * limit else INK
            axis.text(j, i, f"{matrix[i, j]:.2g}", ha="center", va="center", color=colour, fontsize=8)
    units = ", standardised" if standardise else ""
    label = f"drift{units} (red: source pushes target up)"
    axes[0].figure.colorbar(image, ax=list(axes), label=label, shrink=0.8, extend="both")
    return axes[0] if truth is None else axes


def network(fit: Fit, *, most: int = 80, ax: Axes | None = None) -> Axes:
    """Arrows from each source to its targets: the `most` strongest, thicker the stronger they are."""
    targets, sources = inference.chosen_edges(fit.model)
    total, d = len(targets), len(fit.names)
    count = min(checks.count("most", most), total)
    targets, sources = targets[:count], sources[:count]
    (axis,) = _axes(ax, 1, 1, (7, 7))
    nodes = np.arange(d) if d <= MAX_NAMES else np.union1d(targets, sources)
    size = float(np.interp(len(nodes), [10, 100], [11, 6]))
    places = dict(zip(nodes, _ring(axis, [fit.names[node] for node in nodes], size), strict=True))

    weights = dynamics.standardised(fit.model, fit.drift)[targets, sources]
    for target, source, weight in zip(targets[::-1], sources[::-1], weights[::-1], strict=True):
        start, end, share = places[source], places[target], abs(weight / weights[0])
        # Every arrow bends to its right, to miss the one coming back; short ones bend inwards, off the ring.
        bend = 0.08 + 0.6 * np.sign((start / end).imag) * max((start / end).real, 0) ** 2
        arrow = FancyArrowPatch(
            (start.real, start.imag),
            (end.real, end.imag),
            arrowstyle="-|>",
            connectionstyle=f"arc3,rad={bend:f}",
            mutation_scale=1.6 * size,
            shrinkA=0.7 * size,
            shrinkB=0.7 * size,
            color=UP if weight < 0 else DOWN,
            linewidth=size * (0.06 + 0.16 * share**2),
            alpha=0.5 + 0.4 * share,
        )
        axis.add_artist(arrow)
    keys = [Line2D([], [], color=UP, label="pushes up"), Line2D([], [], color=DOWN, label="pushes down")]
    axis.legend(handles=keys, loc="lower center", ncols=2, frameon=False, borderaxespad=0)
    title = f"The {count} strongest of {total:,} edges" if count < total else f"Edges: {total or 'none'}"
    axis.set(title=title, xlim=(-1.35, 1.35), ylim=(-1.35, 1.25), aspect="equal")
    axis.set_axis_off()
    return axis


def _ring(axis: Axes, names: list[str], size: float) -> np.ndarray:
    """Draw named dots clockwise round the unit circle, and return their places as complex numbers."""
    places = np.round(1j * np.exp(np.linspace(0, -2j * np.pi, len(names), endpoint=False)), 9)
    axis.scatter(places.real, places.imag, s=size**2, color=INK, zorder=3)
    for name, place in zip(names, places, strict=True):
        left, offset = place.real < 0, 1.2 * size * place
        style: dict[str, Any] = {"ha": "right" if left else "left", "va": "center", "fontsize": size}
        if len(names) > 16:
            style |= {"rotation": np.angle(place, deg=True) + 180 * left, "rotation_mode": "anchor"}
        elif place.real == 0:
            style["ha"] = "center"
        axis.annotate(
            _label(name),
            (place.real, place.imag),
            (offset.real, offset.imag),
            textcoords="offset points",
            **style,
        )
    return places


def penalty_path(fit: Fit, *, ax: Any = None) -> Any:
    """On a pair of axes: the strongest entries against lam, and the held-out loss that chose it."""
    found = fit.validation
    if found is None or not len(found.lams):
        raise ValueError("this fit has no penalty path, because lam was not tuned")
    top, bottom = axes = _axes(ax, 2, 1, (7.5, 6))
    scale = dynamics.scales(fit.model)
    path = found.path * scale[found.entries[:, 1]] / scale[found.entries[:, 0]]
    for rank, k in enumerate(np.argsort(-np.abs(path).max(axis=0))):
        target, source = (_label(fit.names[i]) for i in found.entries[k])
        style: dict[str, Any] = {"zorder": 3} if rank < 8 else {"color": FAINT, "linewidth": 0.5}
        # The space keeps a name that starts with an underscore from being hidden by the legend.
        top.plot(found.lams, path[:, k], label=f" {source} → {target}" if rank < 8 else None, **style)
    if path.size:
        top.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, frameon=False)
    bottom.fill_between(
        found.lams, found.loss - found.loss_stderr, found.loss + found.loss_stderr, color=FAINT, alpha=0.3
    )
    bottom.plot(found.lams, found.loss, ".-", color=INK)
    for axis in axes:
        axis.axhline(0, color=FAINT, linewidth=0.8)
        axis.axvline(fit.lam, color=INK, linestyle="--", linewidth=1)
        axis.set(xscale="log")
    top.set(
        title=f"Penalty path; chosen lam = {fit.lam:.3g}",
        ylabel="drift, standardised",
    )
    bottom.set(xlabel="lam", ylabel="held-out loss, less\nthe diagonal-only model's")
    return axes


def series(
    fit: Fit, data: Any, names: Sequence[str | int] | None = None, *, ax: Axes | None = None, **reading: Any
) -> Axes:
    """The fitted `data`, each series on its own scale, with jumps marked.

    `names` defaults to the eight series with most jumps. The keywords are those that read `data` for the fit.
    """
    jumpiest = sorted(np.argsort(-fit.jumps.counts, kind="stable")[:8].tolist())
    chosen = jumpiest if names is None else new_data.positions(names, fit.names)
    panel, columns = new_data.open_panel(fit, data, reading)
    if fit.jumps.rows.max(initial=0) >= panel.rows:
        raise ValueError("data must be what was fitted, but it has too few rows")
    # A long path is thinned, except around its jumps.
    rows = np.union1d(
        np.arange(0, panel.rows, math.ceil(panel.rows / 10_000)), [fit.jumps.rows - 1, fit.jumps.rows]
    )
    values = new_data.values_at(panel, rows, [columns[k] for k in chosen])
    timed = len(panel.path_names) == 1 and not panel.streamed
    times = panel.table()[0][rows] if timed else rows
    (axis,) = _axes(ax, 1, 1, (9, 1.5 + 0.6 * len(chosen)))
    for level, (k, line) in enumerate(zip(chosen, values.T, strict=True)):
        seen, jumped = ~np.isnan(line), np.isin(rows, fit.jumps.rows[fit.jumps.series == k])
        if seen.any():
            line = 0.85 * ((line - line[seen].min()) / (np.ptp(line[seen]) or 1) - 0.5) - level
        axis.plot(times, line, color=INK, linewidth=0.7)
        axis.plot(times[jumped], line[jumped], "o", color="#e69f00", markersize=3.5)
    axis.set_yticks(-np.arange(len(chosen)), [_label(fit.names[k]) for k in chosen])
    axis.set(title="Series, with jumps marked", xlabel="time" if timed else "row")
    axis.margins(x=0.01)
    return axis


def forecast(
    fit: Fit,
    data: Any = None,
    names: Sequence[str | int] | None = None,
    *,
    steps: int = 20,
    ax: Any = None,
    **reading: Any,
) -> Any:
    """A fan for each of `names` (the first six by default), after the end of the fitted `data` if given."""
    names = fit.names[:6] if names is None else names
    chosen = new_data.positions(names, fit.names)
    fans = {level: fit.forecast(steps, level=level, names=names) for level in (0.9, 0.5)}
    past = fit.last[None]
    if data is not None:
        panel, columns = new_data.open_panel(fit, data, reading)
        recent = np.arange(max(panel.path_starts[-1], panel.rows - 3 * steps), panel.rows)
        past = new_data.values_at(panel, recent, columns)
    across = 1 + (len(chosen) % 2 == 0)
    down = len(chosen) // across
    axes = _axes(ax, down, across, (3 + 3.5 * across, 1.5 + 1.5 * down))
    for column, (axis, k) in enumerate(zip(axes, chosen, strict=True)):
        for level, fan in fans.items():
            mean, low, high = (np.r_[fit.last[k], table.iloc[:, column]] for table in fan)
            axis.fill_between(
                range(steps + 1), low, high, fc=DOWN, alpha=0.6 - level / 2, label=f"{level:.0%}"
            )
        axis.plot(mean, color=DOWN, label="expected")
        axis.plot(range(1 - len(past), 1), past[:, k], color=INK, linewidth=1)
        axis.set(ylabel=_label(fit.names[k]), xlim=(1 - len(past), steps))
        axis.locator_params("x", integer=True)
    axes[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, fontsize=8, frameon=False)
    for axis in axes[-across:]:
        axis.set_xlabel(f"steps after {_label(fit.last_time, 40)}")
    return axes[0] if len(axes) == 1 else axes


def _axes(given: Any, down: int, across: int, size: tuple[float, float]) -> np.ndarray:
    if given is None:
        from matplotlib import pyplot

        given = pyplot.subplots(down, across, figsize=size, layout="constrained")[1]
    axes = np.ravel(given)
    if len(axes) != down * across:
        raise ValueError(f"ax must hold {down * across} axes for this plot, not {len(axes)}")
    return axes


def _label(name: str, width: int = 20) -> str:
    """Users' text, which Matplotlib must not take for mathematics."""
    return printable(name, width).replace("$", r"\$")


def _pooled(matrix: Array, size: int) -> Array:
    """The largest entry in each size x size block, so that no edge falls between two pixels."""
    padded = np.pad(matrix, (0, -len(matrix) % size))
    blocks = padded.reshape(len(padded) // size, size, -1, size)
    low, high = blocks.min(axis=(1, 3)), blocks.max(axis=(1, 3))
    return np.where(high > -low, high, low)
