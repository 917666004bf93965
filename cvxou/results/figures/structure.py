"""Pictures of the drift and of the network."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.data.names import counted
from cvxou.results import dynamics, inference
from cvxou.results.figures.canvas import DOWN, FAINT, INK, LEGEND, UP, grid, label, side_legend
from cvxou.results.fitted import Fitted

MAX_NAMES = 32
"""With more series than this, the heat map names only some, and the network draws only the linked ones."""


def heatmap(fit: Fitted, truth: ArrayLike | None = None, *, standardise: bool = False, ax: Any = None) -> Any:
    """The drift, in colours that span its entries off the diagonal.

    Args:
        fit: A result of `cvxou.fit`.
        truth: A drift to show beside it, on the same scale.
        standardise: Measure each series by its one-step error, so that different units can be compared.
        ax: The axes to draw on, or an empty figure.

    Returns:
        The axes; a pair, with `truth`.

    Example:
        >>> cvxou.plots.heatmap(fit, standardise=True)
    """
    d = len(fit.names)
    panels = {"Estimate": fit.drift} | ({} if truth is None else {"Truth": checks.square("truth", truth, d)})
    if standardise:
        panels = {title: dynamics.standardised(fit.model, matrix) for title, matrix in panels.items()}
    axes = grid(ax, len(panels), len(panels), (1.5 + 5 * len(panels), 5.5))
    sizes = np.abs(list(panels.values()))
    limit = sizes[:, ~np.eye(d, dtype=bool)].max(initial=0) or sizes.max() or 1.0
    ticks, block = range(0, d, math.ceil(d / MAX_NAMES)), math.ceil(d / 200)
    labels = [label(fit.names[k]) for k in ticks]
    for axis, (title, matrix) in zip(axes, panels.items(), strict=True):
        shown = _pooled(matrix, block)
        span = len(shown) * block - 0.5
        style = {"vmin": -limit, "vmax": limit, "interpolation": "nearest"}
        image = axis.imshow(np.ma.masked_equal(shown, 0), "RdBu", extent=(-0.5, span, span, -0.5), **style)
        axis.set_xticks(ticks, labels, rotation=90, fontsize=8)
        axis.set_yticks(ticks, labels, fontsize=8)
        axis.set(title=title, xlabel="source", ylabel="target")
        for i, j in np.argwhere(matrix) if d <= 8 else []:
            colour = "white" if abs(matrix[i, j]) > 0.6 * limit else INK
            axis.text(j, i, f"{matrix[i, j]:.2g}", ha="center", va="center", color=colour, fontsize=8)
    units = ", standardised" if standardise else ""
    meaning = f"drift{units} (red: source pushes target up)"
    axes[0].figure.colorbar(image, ax=list(axes), label=meaning, shrink=0.8, extend="both")
    return axes[0] if truth is None else axes


def network(fit: Fitted, *, most: int = 80, links: bool = True, ax: Any = None) -> Axes:
    """Arrows from each source to its targets, thicker the stronger they are.

    An edge that does not pass a false discovery rate of 5% is dashed.

    Args:
        fit: A result of `cvxou.fit`.
        most: The number of edges to draw, strongest first; and of links.
        links: Also draw the significant same-step links, in grey. Only a directed one has a head.
        ax: The axes to draw on, or an empty figure.

    Returns:
        The axes.

    Example:
        >>> cvxou.plots.network(fit, most=20)
    """
    most, d = checks.count("most", most), len(fit.names)
    targets, sources = inference.chosen_edges(fit.model)
    ties = inference.significant_links(fit) if links else {}
    tied, number = len(ties.get("weight", ())), {name: k for k, name in enumerate(fit.names)}
    title = _counted(len(targets), most, "edge") + f"; {_counted(tied, most, 'same-step link')}" * bool(tied)
    targets, sources = targets[:most], sources[:most]
    pairs = [(number[ties["source"][k]], number[ties["target"][k]]) for k in range(min(tied, most))]
    nodes = range(d) if d <= MAX_NAMES else sorted({*targets, *sources, *np.ravel(pairs)})
    height = float(np.interp(len(nodes), [4, 16, 60], [5, 7, 9]))
    (axis,) = grid(ax, 1, 1, (width := max(height, 8), height))
    size = float(np.interp(len(nodes), [10, 100], [11, 6]))
    places = dict(zip(nodes, _ring(axis, [fit.names[node] for node in nodes], size, width), strict=True))

    for k, (source, target) in enumerate(pairs):
        head, weight = "-|>" if ties["directed"][k] else "-", ties["weight"][k]
        style = {"color": FAINT, "ls": "-" if weight > 0 else ":", "arrowstyle": head, "alpha": 0.7}
        _arrow(axis, places[source], places[target], size, -0.05, lw=0.05 + 0.3 * abs(weight), **style)
    weights = dynamics.standardised(fit.model, fit.drift)[targets, sources]
    unsure = inference.pair_q_values(fit) > inference.FDR
    for target, source, weight in zip(targets[::-1], sources[::-1], weights[::-1], strict=True):
        share = abs(weight / weights[0])
        style = {"color": UP if weight < 0 else DOWN, "arrowstyle": "-|>", "alpha": 0.5 + 0.4 * share}
        style["ls"] = "--" if unsure[target, source] else "-"
        _arrow(axis, places[source], places[target], size, 0.12, lw=0.06 + 0.16 * share**2, **style)
    keys = {"pushes up": (UP, "-"), "pushes down": (DOWN, "-")}
    keys |= {"not significant": (INK, "--")} if unsure[targets, sources].any() else {}
    keys |= {"moves with": (FAINT, "-"), "moves against": (FAINT, ":")} if tied else {}
    handles = [Line2D([], [], color=colour, ls=line, label=key) for key, (colour, line) in keys.items()]
    axis.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, **LEGEND)
    axis.set_title(title[0].upper() + title[1:])
    return axis


def _counted(total: int, most: int, thing: str) -> str:
    return f"the {most} strongest of " * (total > most) + (counted(total, thing) if total else f"no {thing}s")


def _arrow(
    axis: Axes, start: complex, end: complex, size: float, bend: float, lw: float, **style: Any
) -> None:
    """Every arrow bends a little, to miss the one coming back; short ones bend inwards, off the ring."""
    bend += 0.6 * np.sign((start / end).imag) * max((start / end).real, 0) ** 2
    style |= {"mutation_scale": 1.6 * size, "shrinkA": 0.7 * size, "shrinkB": 0.7 * size, "lw": lw * size}
    ends = (start.real, start.imag), (end.real, end.imag)
    axis.add_artist(FancyArrowPatch(*ends, connectionstyle=f"arc3,rad={bend:f}", **style))


def _ring(axis: Axes, names: list[str], size: float, inches: float) -> np.ndarray:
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
        style |= {"xytext": (offset.real, offset.imag), "textcoords": "offset points"}
        axis.annotate(label(name), (place.real, place.imag), **style)
    # Letters are about 0.6 of their size across, and the axes' half-width is about 30 points an inch.
    longest = size * (1.5 + 0.6 * max((len(label(name)) for name in names), default=0))
    across = 1 / (1 - np.clip(longest / (30 * inches), 0.15, 0.6))
    up = across if len(names) > 16 else 1.25
    axis.set(xlim=(-across, across), ylim=(-up, up), aspect="equal")
    axis.set_axis_off()
    return places


def penalty_path(fit: Fitted, *, ax: Any = None) -> Any:
    """The strongest entries of the drift against lam, and the loss to expect on new data.

    Args:
        fit: A result of `cvxou.fit`, with a penalty.
        ax: A pair of axes to draw on, or an empty figure.

    Returns:
        The pair of axes.

    Example:
        >>> cvxou.plots.penalty_path(fit)
    """
    found = fit.validation
    if found is None or not len(found.lams):
        raise ValueError("this fit has no penalty path, because it has no penalty or too few rows")
    top, bottom = axes = grid(ax, 2, 1, (7.5, 6))
    scale = fit._scale
    path = found.path * scale[found.entries[:, 1]] / scale[found.entries[:, 0]]
    for rank, k in enumerate(np.argsort(-np.abs(path).max(axis=0))):
        target, source = (label(fit.names[i]) for i in found.entries[k])
        style: dict[str, Any] = {"zorder": 3} if rank < 8 else {"color": FAINT, "linewidth": 0.5}
        # The space keeps a name that starts with an underscore from being hidden by the legend.
        top.plot(found.lams, path[:, k], label=f" {source} → {target}" if rank < 8 else None, **style)
    if path.size:
        side_legend(top)
    bottom.fill_between(
        found.lams, found.loss - found.loss_stderr, found.loss + found.loss_stderr, color=FAINT, alpha=0.3
    )
    bottom.plot(found.lams, found.loss, ".-", color=INK)
    for axis in axes:
        axis.axhline(0, color=FAINT, linewidth=0.8)
        axis.axvline(fit.lam, color=INK, linestyle="--", linewidth=1)
        axis.set(xscale="log")
    top.set(title=f"Penalty path; the fit's lam = {fit.lam:.3g}", ylabel="drift, standardised")
    bottom.set(xlabel="lam", ylabel="loss on new data, less\nthat with no edges")
    return axes


def _pooled(matrix: Array, size: int) -> Array:
    """The largest entry in each size x size block, so that no edge falls between two pixels."""
    padded = np.pad(matrix, (0, -len(matrix) % size))
    blocks = padded.reshape(len(padded) // size, size, -1, size)
    low, high = blocks.min(axis=(1, 3)), blocks.max(axis=(1, 3))
    return np.where(high > -low, high, low)
