"""Sections of words and tables, laid out as text or as HTML. Users' text stays text in both."""

import textwrap
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np

SHOWN = 12
"""The most rows that a summary shows of a table."""


@dataclass(frozen=True)
class Section:
    title: str
    sentences: list[str]
    table: dict[str, np.ndarray] = field(default_factory=dict)
    digits: int = 3

    def text(self) -> str:
        rows, more = self._rows(SHOWN, 32)
        lines = [line for sentence in self.sentences for line in textwrap.wrap(printable(sentence), 100)]
        return "\n".join(
            [printable(self.title), *(f"  {line}" for line in [*lines, *aligned(rows), more] if line)]
        )

    def html(self, heading: str = "h4", most: int = SHOWN) -> str:
        rows, more = self._rows(most, 400)
        kinds = [
            ' class="text"' * (len(c) > 0 and isinstance(c[0], str) and c[0] != ".")
            for c in self.table.values()
        ]
        parts = [tag(heading, self.title), *(tag("p", sentence) for sentence in self.sentences)]
        if rows:
            cells = [
                "".join(tag("td" if k else "th", cell, kind) for cell, kind in zip(row, kinds, strict=True))
                for k, row in enumerate(rows)
            ]
            parts += ["<table>", *(f"<tr>{row}</tr>" for row in cells), "</table>"]
        return "\n".join([*parts, tag("p", more)] if more else parts)

    def _rows(self, most: int, width: int) -> tuple[list[list[str]], str]:
        """The header and first rows of the table, and a line on those left out."""
        columns = list(self.table.values())
        count, header = len(columns[0]) if columns else 0, [cell(name, width // 2 + 1) for name in self.table]
        rows = [[cell(column[k], width, self.digits) for column in columns] for k in range(min(count, most))]
        return [header, *rows] if rows else [], f"... and {count - most:,} more" if count > most else ""


def tag(name: str, content: str, attributes: str = "") -> str:
    # Notebooks typeset what lies between two dollar signs, unless an element parts them.
    return f"<{name}{attributes}>{escape(printable(content)).replace('$', '<span>$</span>')}</{name}>"


def printable(text: str, width: int | None = None) -> str:
    """Users' text with its control characters spelled out, and its middle cut to fit in `width`."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    if width is None or len(text) <= width:
        return text
    return text[: (width - 2) // 2] + ".." + text[-((width - 1) // 2) :]


def cell(value: Any, width: int = 32, digits: int = 3) -> str:
    if isinstance(value, str):
        return printable(value, width)
    if isinstance(value, np.bool_):
        return "yes" if value else "no"
    if isinstance(value, np.integer) or 10**digits - 1 < abs(value) < 1e6:
        return f"{value:,.0f}"
    return "-" if np.isnan(value) else f"{value:.{digits}g}"


def aligned(rows: list[list[str]]) -> list[str]:
    """Lines of a text table, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
