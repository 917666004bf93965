"""Write measured tables into the docs."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(page: str | Path, name: str, markdown: str) -> None:
    """Print `markdown`, and put it between the comments `name` and `/name` of a page under docs/."""
    print(markdown, flush=True)
    path = ROOT / page if Path(page).parts[0] == "docs" else DOCS / page
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    text, found = pattern.subn(lambda _: f"{start}\n{markdown}\n{end}", path.read_text(encoding="utf-8"))
    if found != 1:
        raise ValueError(f"{path} must hold {start} and {end} once")
    path.write_text(text, encoding="utf-8")
