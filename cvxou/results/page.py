"""One self-contained HTML page about a fit, for a reader who has not run it."""

from __future__ import annotations

from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from cvxou import __version__
from cvxou.data.names import counted
from cvxou.results import forecasts, inference, summary, tabulation
from cvxou.results.files import drafts
from cvxou.results.fitted import Fitted
from cvxou.results.inference import FDR
from cvxou.results.wording import Section, tag

ROWS = 200
"""The most rows that the page shows of a table."""

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 58rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { margin-bottom: 0 }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ddd }
h3 { margin-bottom: .3rem }
img { display: block; max-width: 100%; max-height: 56rem; margin: 1rem auto }
table { display: block; overflow-x: auto; border-collapse: collapse; font-size: 14px; margin: .5rem 0;
  font-variant-numeric: tabular-nums }
th, td { padding: .15rem .6rem; text-align: right; vertical-align: top; border-bottom: 1px solid #eee }
th { border-color: #999 }
td:not(.text) { white-space: nowrap }
.text { text-align: left }
summary { font-weight: 600; cursor: pointer; padding: .4rem 0 }
.aside { color: #666 }
.caution { background: #fff4e0; border-left: 4px solid #e69f00; padding: .1rem 1rem }
</style>"""


def report(fit: Fitted, file: str | PathLike[str], *, steps: int = 20, overwrite: bool = False) -> None:
    """Write one HTML page: the findings in plain words, the network, diagnostics, forecasts and tables.

    The page holds its own pictures, runs no script, and fetches nothing. Its plots show the last rows of the
    data.

    Args:
        file: Where to write it.
        steps: The length of its forecasts.
        overwrite: Whether to replace a file that exists.

    Example:
        >>> fit.report("report.html", overwrite=True)
    """
    with drafts([Path(file)], overwrite) as (draft,):
        draft.write_text(_page(fit, forecasts.size("steps", steps, fit)), encoding="utf-8")


def _page(fit: Fitted, steps: int) -> str:
    from cvxou.results.figures import assessment, structure, timelines  # Matplotlib is slow to load

    title, overview, failed = "Which series drive which", summary.overview(fit), summary.failures(fit)
    tests = tabulation.diagnostic_columns(fit)
    del tests["action"]  # The findings give it.
    parts = [
        HEAD,
        tag("title", title),
        tag("h1", title),
        tag("p", overview.title + f", up to {fit.last_time}" * fit.clock.timed, ' class="aside"'),
        tag("h2", "Findings"),
        f'<div class="caution">{failed.html("h3")}</div>' if failed else "",
        "<ul>",
        *(tag("li", sentence) for sentence in _findings(fit)),
        "</ul>",
        tag("h2", "The network"),
        tag("p", "An arrow says that one series helps to forecast another's next move, given all the rest. A "
            "cause that is not in the data can produce one too."),
        _picture("The network of edges and same-step links", partial(structure.network, fit)),
        _picture("The drift as a heat map", partial(structure.heatmap, fit, standardise=True))
        if len(fit.names) > summary.SHOWN
        else "",
        Section("Diagnostics", ["What the model leaves should look like noise."], tests).html("h2"),
        _picture("Diagnostic plots of the innovations", partial(assessment.diagnostics, fit)),
        tag("h2", "Forecasts"),
        tag("p", "The bands follow the current volatility, and include jumps and the error in the drift."),
        _picture("Forecasts with their bands", partial(timelines.forecast, fit, steps=steps)),
        tag("h2", "Tables"),
    ]  # fmt: skip
    outlook = partial(_forecasts, steps=steps)
    for part in (
        summary.edges,
        summary.links,
        summary.inputs,
        outlook,
        summary.series,
        summary.drift,
        summary.jumps,
    ):
        if (section := part(fit)) and (rows := len(next(iter(section.table.values()), ()))):
            parts.append(f"<details{' open' * (rows <= 20)}>{section.html('summary', ROWS)}</details>")
    method = Section("How it was fitted", [*overview.sentences, f"Written by cvxou {__version__}."])
    return "\n".join([*filter(None, parts), method.html("h2"), "</html>\n"])


def _findings(fit: Fitted) -> list[str]:
    found = [*_influences(fit), *_ties(fit)]
    found += dict.fromkeys(item.action for item in fit.findings if item.action and not item.failed)
    found += [" ".join(summary.series(fit).sentences), " ".join(summary.skill(fit).sentences)]
    if jumps := fit.jumps.counts.sum():
        found.append(f"Sudden jumps were set apart from ordinary noise: {jumps:,} in all.")
    return found


def _influences(fit: Fitted) -> Iterator[str]:
    edges = inference.edge_columns(fit)
    sure, chosen = np.flatnonzero(edges["q_value"] <= FDR), len(edges["weight"])
    if not len(sure):
        kept = [f"The model keeps {counted(chosen, 'edge')} between series."] * bool(chosen)
        yield " ".join(kept + summary.edges(fit).sentences[: -1 if chosen else None])
        return
    yield (
        f"There is good evidence of {counted(len(sure), 'influence')} of one series on another: at most 5% "
        "of such findings should be false."
    ) + f" The model keeps {chosen - len(sure):,} more on weaker evidence." * (chosen > len(sure))
    clearest = "; ".join(
        f"a high {edges['source'][k]} pushes {edges['target'][k]} {edges['effect'][k].split()[1]}"
        + f", after {edges['delay'][k]} steps" * bool(edges["delay"][k] > 1)
        for k in sure[:5]
    )
    yield f"{'The clearest' if len(sure) > 5 else 'In order of evidence'}: {clearest}."
    if len(sure) > 5:
        leaders = Counter(edges["source"][sure]).most_common(3)
        yield f"These drive the most others: {', '.join(f'{name} ({count})' for name, count in leaders)}."


def _ties(fit: Fitted) -> Iterator[str]:
    """The same-step links and the inputs."""
    links, inputs = inference.significant_links(fit), inference.input_columns(fit)
    if count := len(links.get("weight", ())):
        pairs = zip(links["source"][:3], links["effect"], links["target"], strict=False)
        closest = "; ".join(" ".join(words) for words in pairs)
        yield f"Within a single step, links tie {counted(count, 'pair')} of series. The clearest: {closest}."
    if len(pushing := np.flatnonzero(inputs["q_value"] <= FDR)[:5]):
        pushes = (f"{inputs['input'][k]} {inputs['effect'][k]} {inputs['target'][k]}" for k in pushing)
        yield f"Of the inputs, {'; '.join(pushes)}."


def _forecasts(fit: Fitted, steps: int) -> Section | None:
    try:
        mean, low, high = forecasts.forecast(fit, steps, names=fit.names[:ROWS])
    except ValueError:  # The picture gives the reason.
        return None
    table = {"series": mean.columns.to_numpy(object), "last": fit.last[:ROWS]}
    table |= {"expected": mean.values[-1], "low": low.values[-1], "high": high.values[-1]}
    sentence = "Nine outcomes in ten should fall between low and high."
    return Section(f"Forecasts, {counted(steps, 'step')} ahead", [sentence], table, digits=5)


def _picture(description: str, draw: Callable[..., Any]) -> str:
    from cvxou.results.figures.canvas import write_png

    write_png(draw, image := BytesIO())
    return f'<img alt="{description}" src="data:image/png;base64,{b64encode(image.getvalue()).decode()}">'
