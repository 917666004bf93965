"""Pictures of a fit. Each function draws on the axes that it is given, or on new ones, and returns them.

In all of them, red means that the source pushes the target up, and blue that it pushes it down.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from cvxou import checks
from cvxou.checks import Array, Index
from cvxou.results import Fit, dynamics, inference, new_data
from cvxou.results.report import printable

UP, DOWN, INK, FAINT = "#c0392b", "#2166ac", "#333333", "#999999"
MAX_NODES = 100
MAX_TICKS = 25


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
    ticks = range(0, d, -(-d // MAX_TICKS))
    labels = [_label(fit.names[k]) for k in ticks]
    for axis, (title, matrix) in zip(axes, panels.items(), strict=True):
        shown = _pooled(matrix, -(-d // 200))
        span = len(shown) * -(-d // 200) - 0.5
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


def network(fit: Fit, *, most: int = 120, ax: Axes | None = None) -> Axes:
    """Arrows from each source to its targets: the `most` strongest, thicker the stronger they are."""
    targets, sources = inference.chosen_edges(fit.model)
    total, d = len(targets), len(fit.names)
    count = min(checks.count("most", most), total)
    while len(np.union1d(targets[:count], sources[:count])) > MAX_NODES:
        count -= 1
    targets, sources = targets[:count], sources[:count]
    (axis,) = _axes(ax, 1, 1, (7, 7))

    # Linked series sit near each other on the circle, which keeps the arrows short.
    links = coo_array((np.ones(count), (targets, sources)), (d, d)).tocsr()
    nodes = reverse_cuthill_mckee(links) if d > 12 else np.arange(d)
    nodes = nodes[np.isin(nodes, [targets, sources])] if d > MAX_NODES else nodes
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(nodes)) / max(len(nodes), 1)
    places = np.zeros((d, 2))
    places[nodes] = np.column_stack([np.cos(angles), np.sin(angles)])
    size = float(np.interp(len(nodes), [10, MAX_NODES], [11, 6]))
    axis.scatter(*places[nodes].T, s=size**2, color=INK, zorder=3)
    for node, angle in zip(nodes, np.degrees(angles), strict=True):
        left = places[node, 0] < -1e-9
        style: dict[str, Any] = {"ha": "right" if left else "left", "va": "center", "fontsize": size}
        if len(nodes) > 24:
            style |= {"rotation": angle + 180 * left, "rotation_mode": "anchor"}
        elif abs(places[node, 0]) < 1e-9:
            style["ha"] = "center"
        axis.annotate(
            _label(fit.names[node]),
            places[node],
            1.2 * size * places[node],
            textcoords="offset points",
            **style,
        )

    weights = dynamics.standardised(fit.model, fit.drift)[targets, sources]
    for target, source, weight in zip(targets[::-1], sources[::-1], weights[::-1], strict=True):
        share = abs(weight / weights[0])
        arrow = FancyArrowPatch(
            tuple(places[source]),
            tuple(places[target]),
            arrowstyle="-|>",
            connectionstyle="arc3,rad=0.12",
            mutation_scale=1.4 * size,
            shrinkA=0.7 * size,
            shrinkB=0.7 * size,
            color=UP if weight < 0 else DOWN,
            linewidth=size * (0.05 + 0.2 * share),
            alpha=0.4 + 0.5 * share,
        )
        axis.add_artist(arrow)
    keys = [
        axis.plot([], [], color=UP, label="pushes up")[0],
        axis.plot([], [], color=DOWN, label="pushes down")[0],
    ]
    axis.legend(handles=keys, loc="lower center", ncols=2, frameon=False, borderaxespad=0)
    title = f"The {count} strongest of {total:,} edges" if count < total else f"Edges: {total or 'none'}"
    axis.set(title=title, xlim=(-1.35, 1.35), ylim=(-1.35, 1.25), aspect="equal")
    axis.set_axis_off()
    return axis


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
        axis.set_xscale("log")
    top.set(
        title=f"Penalty path; chosen lam = {fit.lam:.3g}",
        ylabel="drift, standardised",
        xlim=bottom.get_xlim(),
    )
    bottom.set(xlabel="lam", ylabel="held-out loss, less\nthe diagonal-only model's")
    return axes


def series(
    fit: Fit, data: Any, names: Sequence[str | int] | None = None, *, ax: Axes | None = None, **reading: Any
) -> Axes:
    """The fitted `data`, each series on its own scale, with jumps marked.

    `names` defaults to the eight series with most jumps. The keywords are those that read `data` for the fit.
    """
    if names is None:
        chosen = sorted(np.argsort(-fit.jumps.counts, kind="stable")[:8])
    else:
        chosen = [
            new_data.position("names", name, fit.names)
            for name in ([names] if isinstance(names, str) else names)
        ]
    panel, columns = new_data.open_panel(fit, data, reading)
    times, values = panel.table()
    if fit.jumps.rows.max(initial=0) >= len(values):
        raise ValueError("data must be what was fitted, but it has too few rows")
    several = len(panel.path_names) > 1
    times = np.arange(len(values)) if several else np.asarray(times)
    (axis,) = _axes(ax, 1, 1, (9, 1.5 + 0.6 * len(chosen)))
    for level, k in enumerate(chosen):
        line = values[:, columns[k]]
        line = 0.85 * ((line - np.nanmin(line)) / (np.nanmax(line) - np.nanmin(line) or 1) - 0.5) - level
        kept, jumped = _extremes(line), fit.jumps.rows[fit.jumps.series == k]
        axis.plot(times[kept], line[kept], color=INK, linewidth=0.7)
        axis.plot(times[jumped], line[jumped], "o", color="#e69f00", markersize=3.5)
    axis.set_yticks(-np.arange(len(chosen)), [_label(fit.names[k]) for k in chosen])
    axis.set(title="Series, with jumps marked", xlabel="row, path after path" if several else "time")
    axis.margins(x=0.01)
    return axis


def forecast(fit: Fit, names: Sequence[str | int] | None = None, steps: int = 20, *, ax: Any = None) -> Any:
    """A fan for each of `names` (the first six by default): the expected path, in 50% and 90% bands."""
    names = fit.names[:6] if names is None else [names] if isinstance(names, str) else names
    chosen = [new_data.position("names", name, fit.names) for name in names]
    fans = [fit.forecast(steps, level=level) for level in (0.9, 0.5)]
    across = 1 + (len(chosen) % 2 == 0)
    down = checks.count("the number of names", len(chosen)) // across
    axes = _axes(ax, down, across, (3 + 3.5 * across, 1.5 + 1.7 * down))
    for axis, k in zip(axes, chosen, strict=True):
        for fan, band in zip(fans, ("90%", "50%"), strict=True):
            mean, low, high = (np.r_[fit.last[k], table.iloc[:, k]] for table in fan)
            axis.fill_between(
                range(steps + 1),
                low,
                high,
                color=DOWN,
                alpha=0.15 if band == "90%" else 0.3,
                linewidth=0,
                label=band,
            )
        axis.plot(mean, color=INK, label="expected")
        axis.set(ylabel=_label(fit.names[k]), xlim=(0, steps))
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


def _extremes(line: Array, stretches: int = 2000) -> Index:
    """Rows enough to draw `line` as it looks: the lowest and highest of each short stretch."""
    size = -(-len(line) // stretches)
    blocks = np.pad(line, (0, -len(line) % size), constant_values=np.nan).reshape(-1, size)
    lowest = np.nan_to_num(blocks, nan=np.inf).argmin(axis=1)
    highest = np.nan_to_num(blocks, nan=-np.inf).argmax(axis=1)
    return np.unique(np.arange(len(blocks)) * size + [lowest, highest])
