"""What a fit has to say, as text for a terminal or HTML for a notebook."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxou.data.names import counted, listing
from cvxou.results import dynamics, inference

if TYPE_CHECKING:
    from cvxou.results.fit import Fit

SHOWN = 12
"""The most rows in a table, and the most series for which the whole drift is shown."""

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Section:
    title: str
    sentences: list[str]
    table: Columns = field(default_factory=dict)


def series_columns(fit: Fit) -> Columns:
    return {
        "series": np.array(fit.names, dtype=object),
        "mean": fit.mean,
        "noise": np.sqrt(np.diag(fit.noise_cov)),
        "own_half_life": dynamics.half_lives(fit.model, np.diag(fit.drift)),
        "reverting": fit.reverting,
        "jumps": fit.jumps.counts,
    }


def jump_columns(fit: Fit) -> Columns:
    return {
        "time": np.array(fit.jump_times, dtype=object),
        "series": np.array(fit.names, dtype=object)[fit.jumps.series],
        "size": fit.jumps.sizes,
    }


def _overview(fit: Fit) -> Section:
    paths = f" in {len(fit.path_names):,} paths" if len(fit.path_names) > 1 else ""
    tuned = " (tuned on held-out data)" if fit.validation and len(fit.validation.lams) else ""
    lam = "" if fit.penalty == "none" else f", lam = {fit.lam:.4g}{tuned}"
    return Section(
        f"Drift of {len(fit.names):,} series, from {counted(fit.steps, 'step')}{paths}",
        [f"Penalty: {fit.penalty}{lam}. Certified optimal to a gap of {fit.gap:.1e}.", *fit.notes],
    )


def _skill(fit: Fit, edges: int) -> Section:
    if fit.validation is None:
        return Section("Held-out skill", ["Unknown: the data are too short to hold any out."])
    ours, diagonal = fit.validation.skill, fit.validation.diagonal_skill
    sentences = [
        f"Share of a random walk's squared one-step error that is removed: this fit {ours:.2%}, "
        f"diagonal-only model {diagonal:.2%}, random walk 0%."
    ]
    if max(ours, diagonal) <= 0:
        verdict = "the edges below deserve little trust, and there may be" if edges else "there is"
        sentences.append(f"No model here forecasts better than a random walk: {verdict} nothing to find.")
    elif edges and ours <= diagonal:
        sentences.append(
            "The edges do not improve forecasts, so there may be nothing to find between the series."
        )
    return Section("Held-out skill", sentences)


def _edges(fit: Fit, table: Columns) -> Section:
    d, count = len(fit.names), len(table["weight"])
    title = f"Edges: {count:,} of {d * (d - 1):,}"
    if not count:
        return Section(title, ["There is nothing to find between the series: none is seen to drive another."])
    passing = np.count_nonzero(table["q_value"] <= 0.05)
    sentences = [
        f"{passing or 'None'} of them pass{'es' if passing < 2 else ''} a false discovery rate of 5%."
        if fit.uncertainty
        else "None can be tested, because the data do not support standard errors.",
        "The weight is drift[target, source]. A negative one means that a high source pushes the target up.",
    ]
    shown = [
        "source",
        "effect",
        "target",
        "weight",
        *(["unpenalised", "stderr", "q_value"] if fit.uncertainty else []),
    ]
    return Section(title, sentences, {name: table[name] for name in shown})


def _drift(fit: Fit) -> Section:
    title = f"Drift per {fit.unit}"
    if len(fit.names) > SHOWN:
        return Section(title, ["Too large to show; see drift_table(), or drift.csv under --out."])
    cells = np.where(fit.drift == 0, ".", fit.drift.astype(object))
    columns = {" ": np.array(fit.names, dtype=object)} | dict(zip(fit.names, cells.T, strict=True))
    return Section(title, ["Each column drives each row. A dot is an exact zero."], columns)


def _stability(fit: Fit) -> Section:
    lives = fit.half_lives
    if fit.stable:
        sentences = [f"Stable: half-lives run from {_cell(lives[0])} to {_cell(lives[-1])} {fit.unit}s."]
    else:
        sentences = [
            f"Not stable: {np.isinf(lives).sum():,} of {len(lives):,} modes never decay, so the series do "
            "not settle at a mean, and long forecasts are not to be trusted."
        ]
    if flagged := [name for name, reverts in zip(fit.names, fit.reverting, strict=True) if not reverts]:
        sentences.append(f"No evidence of mean reversion in {listing(flagged, SHOWN)}.")
    table = series_columns(fit)
    settled = fit.stable or not fit.model.velocity.any()
    table["mean"] = np.where(settled & fit.reverting, table["mean"].astype(object), "unknown")
    return Section("Series", sentences, table)


def _jumps(fit: Fit) -> Section:
    counts = fit.jumps.counts
    if not counts.any():
        return Section("Jumps: none", [])
    largest = np.argsort(-np.abs(fit.jumps.sizes) / dynamics.scales(fit.model)[fit.jumps.series])[:5]
    return Section(
        f"Jumps: {counts.sum():,} in {np.count_nonzero(counts):,} series",
        ["The largest, relative to their series' noise:"],
        {name: column[largest] for name, column in jump_columns(fit).items()},
    )


def _sections(fit: Fit) -> list[Section]:
    edges = inference.edge_columns(fit.names, fit.model, fit.uncertainty, 0.95)
    skill = _skill(fit, len(edges["weight"]))
    return [_overview(fit), skill, _edges(fit, edges), _drift(fit), _stability(fit), _jumps(fit)]


def printable(text: str, width: int | None = None) -> str:
    """Users' text with its control characters spelled out, and its middle cut to fit in `width`."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    if width is None or len(text) <= width:
        return text
    return text[: (width - 2) // 2] + ".." + text[-((width - 1) // 2) :]


def _cell(value: Any, width: int = 32) -> str:
    if isinstance(value, str):
        return printable(value, width)
    if isinstance(value, np.bool_):
        return "yes" if value else "no"
    return f"{value:,.0f}" if isinstance(value, np.integer) or 999 < abs(value) < 1e6 else f"{value:.3g}"


def _rows(table: Columns) -> tuple[list[list[str]], str]:
    """The header and first rows of a table, and a line on those left out."""
    count = len(next(iter(table.values()), ()))
    header = [_cell(name, 13) for name in table]
    rows = [[_cell(column[k]) for column in table.values()] for k in range(min(count, SHOWN))]
    return [header, *rows] if rows else [], f"... and {count - SHOWN:,} more" if count > SHOWN else ""


def aligned(rows: list[list[str]]) -> list[str]:
    """Lines of a text table, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def text(fit: Fit) -> str:
    blocks = []
    for section in _sections(fit):
        rows, more = _rows(section.table)
        lines = [line for sentence in section.sentences for line in textwrap.wrap(printable(sentence), 100)]
        body = [f"  {line}" for line in [*lines, *aligned(rows), more] if line]
        blocks.append("\n".join([printable(section.title), *body]))
    return "\n\n".join(blocks)


def html(fit: Fit) -> str:
    def tag(name: str, content: str) -> str:
        # Notebooks typeset what lies between two dollar signs, unless an element parts them.
        return f"<{name}>{escape(content).replace('$', '<span>$</span>')}</{name}>"

    parts = []
    for section in _sections(fit):
        rows, more = _rows(section.table)
        cells = ["".join(tag("td" if k else "th", cell) for cell in row) for k, row in enumerate(rows)]
        parts += [tag("h4", section.title), *(tag("p", sentence) for sentence in section.sentences)]
        parts += ["<table>", *(f"<tr>{row}</tr>" for row in cells), "</table>"] if rows else []
        parts += [tag("p", more)] if more else []
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])
