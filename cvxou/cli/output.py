"""What the command writes for other programs to read: JSON, tables and pictures."""

from __future__ import annotations

import json
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cvxou.data import Panel
from cvxou.results import Fit, inference, storage
from cvxou.results.files import drafts

if TYPE_CHECKING:
    from pandas import DataFrame

TABLES = ("edges", "drift", "series", "jumps", "noise_correlation", "forecast")
PICTURES = ("network", "heatmap", "penalty_path", "series", "forecast")


def as_json(fit: Fit) -> str:
    fields = (
        "names",
        "drift",
        "mean",
        "noise_cov",
        "penalty",
        "lam",
        "gap",
        "stable",
        "reverting",
        "steps",
        "unit",
        "notes",
    )
    edges = inference.edge_columns(fit.names, fit.model, fit.uncertainty, 0.95)
    content = {name: getattr(fit, name) for name in fields} | {
        "dt": fit.model.dt,
        "skill": fit.validation and fit.validation.skill,
        "diagonal_skill": fit.validation and fit.validation.diagonal_skill,
        "jumps": fit.jumps.counts,
        "edges": [dict(zip(edges, row, strict=True)) for row in zip(*edges.values(), strict=True)],
    }
    return json.dumps(storage.plain(content), allow_nan=False)


def folder_files(folder: Path) -> list[Path]:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out must be a folder, but {folder} is a file")
    names = ["fit.json", *(f"{name}.csv" for name in TABLES), *(f"{name}.png" for name in PICTURES)]
    return [folder / name for name in names]


def write_folder(fit: Fit, data: Panel, folder: Path, horizon: int, overwrite: bool) -> None:
    """Write every file of --out, or leave things as they were."""
    import pandas as pd

    files, bands = folder_files(folder), fit.forecast(horizon)._asdict()
    pictures: dict[str, dict[str, Any]] = {
        "heatmap": {"standardise": True},
        "series": {"data": data},
        "forecast": {"data": data, "steps": horizon},
    }
    tables = {
        "edges": fit.edges().set_index("source"),
        "drift": fit.drift_table(),
        "series": fit.series_table(),
        "jumps": fit.jump_table().set_index("time"),
        "noise_correlation": fit.noise_correlation().rename_axis("series"),
        "forecast": pd.DataFrame({k: band.stack() for k, band in bands.items()}).rename_axis(
            ["step", "series"]
        ),
    }
    created = [place for place in (folder, *folder.parents) if not place.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with drafts(files, overwrite) as hidden:
            draft = dict(zip((file.name for file in files), hidden, strict=True))
            fit.save(draft["fit.json"])
            for name in TABLES:
                write_table(tables[name], draft[f"{name}.csv"])
            for name in PICTURES:
                _write_picture(name, fit, pictures.get(name, {}), draft[f"{name}.png"])
    finally:
        for place in created:
            if not any(place.iterdir()):
                place.rmdir()


def write_table(table: DataFrame, file: Path | None) -> None:
    """Write a table and its index as Parquet or CSV; to standard output if there is no file."""
    table = table.rename(columns=_as_text)
    labels = table.index.to_frame(index=False)
    for part in (labels, table):
        for name in part.select_dtypes(exclude=["number", "bool"]):
            part[name] = part[name].map(_as_text)
    table = table.set_index([labels[name] for name in labels])
    if file and file.suffix == ".parquet":
        table.reset_index().to_parquet(file, index=False)
    else:
        table.to_csv(file or sys.stdout)


def _as_text(cell: str) -> str:
    """A spreadsheet would run text that starts like a formula. An apostrophe before it keeps it text."""
    return (
        f"'{cell}"
        if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
        else cell
    )


def _write_picture(name: str, fit: Fit, arguments: dict[str, Any], file: Path) -> None:
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    from cvxou import plots

    try:
        getattr(plots, name)(fit, **arguments)
    except ValueError as reason:  # the fit still stands, and no picture of an older one may be left beside it
        pyplot.figure().text(0.05, 0.5, textwrap.fill(f"No picture: {reason}"), parse_math=False)
    pyplot.savefig(file, dpi=130)
    pyplot.close("all")
