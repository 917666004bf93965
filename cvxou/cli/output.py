"""What the command writes: JSON, tables and pictures."""

from __future__ import annotations

import csv
import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cvxou.data import Panel
from cvxou.results import Fit, inference, storage, tabulation
from cvxou.results.files import drafts
from cvxou.results.wording import aligned, cell

if TYPE_CHECKING:
    from pandas import DataFrame

TABLES = (
    *("edges", "links", "inputs", "drift", "series", "jumps"),
    *("noise_correlation", "diagnostics", "forecast"),
)
PICTURES = ("network", "heatmap", "penalty_path", "series", "diagnostics", "forecast")
FIT_FILES = ("report.html", "fit.json", *(f"{n}.csv" for n in TABLES), *(f"{n}.png" for n in PICTURES))
BACKTEST_FILES = ("backtest.csv", "backtest.png")
JSON_FIELDS = (
    *("names", "drift", "mean", "noise_cov", "terms", "penalty", "lam", "gap"),
    *("stable", "reverting", "steps", "unit", "notes"),
)


def as_json(fit: Fit) -> str:
    content = {name: getattr(fit, name) for name in JSON_FIELDS} | {
        "dt": fit.model.dt,
        "skill": fit.validation and fit.validation.skill,
        "diagonal_skill": fit.validation and fit.validation.diagonal_skill,
        "jumps": fit.jumps.counts,
        "edges": _records(inference.edge_columns(fit)),
        "links": _records(inference.significant_links(fit)),
        "inputs": _records(inference.input_columns(fit)),
        "diagnostics": _records(tabulation.diagnostic_columns(fit)),
    }
    return json.dumps(storage.plain(content), allow_nan=False)


def records_json(table: DataFrame) -> str:
    return json.dumps(storage.plain(table.to_dict("records")), allow_nan=False)


def _records(table: inference.Columns) -> list[dict[str, Any]]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def backtest_text(table: DataFrame) -> str:
    level, table = table["level"].iloc[0], table.drop(columns="level")
    rows = [
        [cell(value) for value in row]
        for row in zip(*(table[name].to_numpy() for name in table), strict=True)
    ]
    legend = f"A ratio below 1 is a smaller error than the peer's. The bands should cover {level:.0%}."
    walk, own, coverage = table[["vs_random_walk", "vs_autoregression", "coverage"]].mean()
    means = f"On average, the ratios are {walk:.3g} and {own:.3g}, and the bands cover {coverage:.1%}."
    return "\n".join([*aligned([list(table), *rows]), "", legend, means])


def write_fit(fit: Fit, data: Panel, folder: Path, horizon: int, overwrite: bool) -> None:
    from cvxou import plots
    from cvxou.results.figures.canvas import write_png

    frames = {
        "edges": fit.edges().set_index("source"),
        "links": fit.links().set_index("source"),
        "inputs": fit.input_effects().set_index("input"),
        "drift": fit.drift_table(),
        "series": fit.series_table(),
        "jumps": fit.jump_table().set_index("time"),
        "noise_correlation": fit.noise_correlation().rename_axis("series"),
        "diagnostics": fit.diagnostics().set_index("test"),
        "forecast": _forecast_table(fit, horizon),
    }
    arguments: dict[str, dict[str, Any]] = {
        "heatmap": {"standardise": True},
        "series": {"data": data},
        "diagnostics": {"data": data},
        "forecast": {"steps": horizon},
    }
    with _folder(folder, FIT_FILES, overwrite) as draft:
        fit.save(draft["fit.json"])
        fit.report(draft["report.html"], steps=horizon)
        for name in TABLES:
            write_table(frames[name], draft[f"{name}.csv"])
        for name in PICTURES:
            write_png(partial(getattr(plots, name), fit, **arguments.get(name, {})), draft[f"{name}.png"])


def write_backtest(table: DataFrame, folder: Path, overwrite: bool) -> None:
    from cvxou import plots
    from cvxou.results.figures.canvas import write_png

    with _folder(folder, BACKTEST_FILES, overwrite) as draft:
        write_table(table.set_index("series"), draft["backtest.csv"])
        write_png(partial(plots.backtest, table), draft["backtest.png"])


def _forecast_table(fit: Fit, horizon: int) -> DataFrame:
    import pandas as pd

    bands = fit.forecast(horizon)
    index = pd.MultiIndex.from_product([range(1, horizon + 1), fit.names], names=["step", "series"])
    table = pd.DataFrame({name: band.to_numpy().ravel() for name, band in bands._asdict().items()}, index)
    return table.assign(time=bands.mean.index.repeat(len(fit.names))) if fit.clock.dated else table


@contextmanager
def _folder(folder: Path, names: Sequence[str], overwrite: bool) -> Iterator[dict[str, Path]]:
    """Yield where to write each file of --out. They all appear, or things are left as they were."""
    created = [place for place in (folder, *folder.parents) if not place.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with drafts([folder / name for name in names], overwrite) as hidden:
            yield dict(zip(names, hidden, strict=True))
    finally:
        for place in created:
            if not any(place.iterdir()):
                place.rmdir()


def write_table(table: DataFrame, file: Path | None) -> None:
    """Write a table and its index as Parquet or CSV; to standard output if there is no file."""
    table = table.rename(columns=_as_text).reset_index(allow_duplicates=True)
    texts = [k for k, kind in enumerate(table.dtypes) if kind.kind in "OUT"]
    for k in texts:
        table.isetitem(k, table.iloc[:, k].map(_as_text))
    if file and file.suffix == ".parquet":
        table.to_parquet(file, index=False)
        return
    # Unquoted, a carriage return would end the row, and a semicolon or a tab the cell in some spreadsheets.
    words = {*table.columns, *table.iloc[:, texts].to_numpy().ravel()}
    risky = any(mark in word for word in words for mark in "\r;\t")
    table.to_csv(
        file or sys.stdout, index=False, quoting=csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL
    )


def _as_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula. An apostrophe before it keeps it text."""
    return re.sub(r"(^|[\r\n;\t])(?=\s*[=+\-@])", r"\1'", text)
