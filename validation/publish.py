"""Show measured tables and figures. They go into the docs only if the script was run with `--write`."""

import argparse
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
DRAFTS = ROOT / "build"
"""Where figures go without `--write`. Git ignores it."""


def command_line(description: str | None) -> argparse.ArgumentParser:
    """A parser that knows `--write`, for a script to add its own options to."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--write", action="store_true", help="put the results into the docs")
    return parser


def writing() -> bool:
    """Whether the docs are to be rewritten."""
    return "--write" in sys.argv[1:]


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(page: str | Path, name: str, markdown: str) -> None:
    """Print `markdown`. With `--write`, put it between the comments `name` and `/name` of a page in docs/."""
    print(markdown, flush=True)
    if not writing():
        return
    path = ROOT / page if Path(page).parts[0] == "docs" else DOCS / page
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    text, found = pattern.subn(lambda _: f"{start}\n{markdown}\n{end}", path.read_text(encoding="utf-8"))
    if found != 1:
        raise ValueError(f"{path} must hold {start} and {end} once")
    path.write_text(text, encoding="utf-8")


def publish_figure(figure: Any, name: str, dpi: int = 80) -> None:
    """Save a Matplotlib figure in build/, or with `--write` in docs/img/."""
    folder = DOCS / "img" if writing() else DRAFTS
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / name, dpi=dpi)
    print(f"Saved {folder / name}", flush=True)
