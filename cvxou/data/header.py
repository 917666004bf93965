"""Find the table among the rows of a text file or a sheet: its names, its first row and its last."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cvxou.data.cells import IDENTIFIER, NUMBER, SIGNS, as_numbers, common_kind, decimal_mark, kind_of
from cvxou.data.names import INDEX, column_name, counted, find_column, skip_advice
from cvxou.data.options import Options

HEAD_LINES = 200
"""The table must start in the first half of this many lines."""
UNIT = re.compile(r"[(\[°%].*|deg\w?|[a-z]{1,3}/[a-z]{1,2}\d?")
Lines = dict[int, list[Any]]
"""The cells of each line, by its number."""


@dataclass(frozen=True)
class Header:
    source: str
    names: list[str]
    kinds: list[str]
    """For each column: "number", "date", "text" or "label"."""
    signs: dict[str, str]
    """For each column of numbers, the currency or percent sign that they carry, if any."""
    decimal: str
    first_line: int

    def frame(self, lines: Lines, cells: Lines) -> tuple[pd.DataFrame, str]:
        """The table's rows, and a note if it ends among them. `cells` are `lines` with their own types."""
        width, numbers, note = len(self.names), list(lines), ""
        stray = next((k for k, line in enumerate(numbers) if _is_stray(lines[line], self.kinds)), None)
        if stray is not None:
            rest = [lines[line] for line in numbers[stray:]]
            fits = [len(row) == width and holds_numbers(row, self.kinds) for row in rest]
            words = [row for row in rest[: fits.index(True)] if any(row)] if any(fits) else []
            apart = stray > 0 and not any(lines[numbers[stray - 1]])
            headed = any(len(row) >= width - 1 and all(row[1:]) for row in words)
            # A header that comes again with no title may as well start more of the same table.
            if not words or (apart and headed and (len(words) > 1 or words[0][1:] != self.names[1:])):
                note = f"More follows the table, from line {numbers[stray]} on, and was not read."
                numbers = numbers[:stray]
        while numbers and not any(lines[numbers[-1]]):
            numbers.pop()
        for line in numbers:
            if len(lines[line]) != width and any(lines[line]):
                fault = f"has {counted(len(lines[line]), 'cell')} where the table has {width}"
                raise ValueError(f"{self.source}, line {line} {fault}; {skip_advice(line)}")
        rows = {line: cells[line] for line in numbers if len(lines[line]) == width}
        columns: dict[str, Any] = {
            name: [row[j] for row in rows.values()] for j, name in enumerate(self.names)
        }
        for name, sign in self.signs.items():  # Typed cells stay as they are, and so do words, for an error.
            text = pa.array([cell if isinstance(cell, str) else None for cell in columns[name]], pa.string())
            values, others = as_numbers(text, self.decimal, sign)
            columns[name] = (
                np.where(others, np.array(columns[name], object), values) if others.any() else values
            )
        return pd.DataFrame(columns, pd.Index(rows, name="line")), note


def find_header(lines: Lines, cells: Lines, separator: str, source: str, options: Options) -> Header:
    """The table that starts in these first lines. `cells` are `lines` with their own types."""
    filled = {line: row for line, row in lines.items() if any(row)}
    if not filled:
        raise ValueError(f"{source} is empty")
    options.limit_width(source, (len(filled), max(map(len, filled.values()))))
    if absent := set(options.header or ()) - set(filled):
        raise ValueError(f"header= (--header) names line {min(absent)}, which is blank or too far down")
    below = {line: row for line, row in filled.items() if line > max(options.header or [0])}
    sample = _typical_rows(below)
    kinds = [common_kind(column) for column in zip(*sample, strict=True)]
    rows = (line for line, row in below.items() if options.header == [] or _is_data(row, kinds, sample))
    if not (start := next(rows, 0)):
        raise ValueError(f"{source} has no rows of numbers")

    above = {line: row for line, row in filled.items() if line < start}
    aligned = {line: found for line, row in above.items() if (found := _aligned(row, sample))}
    used = _header_lines(aligned) if options.header is None else options.header
    last = max(above, default=0)
    # A long line just above the rows is meant as their header, unless it is a comment.
    meant = last and options.header is None and not used and 2 * len(above[last]) >= len(kinds)
    for line in [last] if meant and not above[last][0].startswith("#") else used:
        if line not in aligned:
            fault = f"has {counted(len(above[line]), 'name')}, but the rows below have {len(kinds)} cells"
            raise ValueError(f"{source}, line {line} {fault}; {skip_advice(line)}")
    names = _names([aligned[line] for line in used]) if used else [f"x{j}" for j in range(len(kinds))]
    if used and kinds[0] == "date" and names[0] != INDEX and not any(above[last][1:]):
        names[0] = above[last][0]  # pandas gives the index's name a line of its own

    # Below the header only words, such as units, are passed over. Numbers there may be data.
    numeric = [line for line in above if used and line > max(used) and holds_numbers(above[line], kinds)]
    first_line = min(numeric or [line for line in lines if line > last])
    if ignored := sum(line < first_line and line not in used for line in above):
        options.notes.append(f"Ignored {counted(ignored, 'line')} of text above the data.")
    labels = {find_column(key, names, "group") for key in options.group or ()}
    labels |= {find_column(key, names, "long") for key in (options.long or ())[:1]}
    labels |= set(filter(IDENTIFIER.fullmatch, names))
    kinds = ["label" if kind == "number" and names[j] in labels else kind for j, kind in enumerate(kinds)]
    body = (row for line, row in cells.items() if line >= first_line and len(row) == len(kinds))
    numerals = (cell for row in body for cell, kind in zip(row, kinds, strict=True) if kind == "number")
    decimal = options.decimal or decimal_mark(numerals, separator, source)
    signs = {name: _sign([row[j] for row in sample]) for j, name in enumerate(names) if kinds[j] == "number"}
    return Header(source, names, kinds, signs, decimal, first_line)


def _typical_rows(lines: Lines) -> list[list[str]]:
    """Rows from the later half of the first long run of rows that are alike, or else of the largest."""

    def shape(row: list[str]) -> int:
        return len(row) * any(kind_of(cell) in ("number", "date") for cell in islice(filter(None, row), 50))

    runs = [list(run) for width, run in groupby(lines.values(), shape) if width] or [[[""]]]
    long = [run for run in runs if len(run) >= 30 and len(run[0]) > 2]
    run = long[0] if long else max(runs, key=lambda run: len(run) * len(run[0]))
    return run[len(run) // 2 :][-max(10_000 // len(run[0]), 3) :]


def _sign(cells: list[str]) -> str:
    filled = [cell for cell in cells if kind_of(cell) != "missing"]
    return next((sign for sign in SIGNS if filled and all(sign in cell for cell in filled)), "")


def holds_numbers(row: list[str], kinds: list[str]) -> bool:
    """Whether at least half of a row's cells in the columns of numbers are numbers, missing ones aside."""
    found = [kind_of(cell) for cell, kind in zip(row, kinds, strict=False) if kind == "number"]
    return found.count("number") >= max(found.count("text") + found.count("date"), 1)


def _is_stray(row: list[str], kinds: list[str]) -> bool:
    """Whether a row is words alone, where the table has dates or numbers."""
    if any(kind_of(cell) == kind != "text" for cell, kind in zip(row, kinds, strict=False)):
        return False
    worded = [kind for cell, kind in zip(row, kinds, strict=False) if kind_of(cell) == "text"]
    return any(kind != "text" or len(row) != len(kinds) for kind in worded)


def _is_data(row: list[str], kinds: list[str], sample: list[list[str]]) -> bool:
    if len(row) != len(kinds):
        return False
    if "date" in kinds:
        return kind_of(row[kinds.index("date")]) == "date"
    # Names may be numbers: whole ones above fractions, a run of years, or any after a word, as in "t,0.5,1".
    numeric = [j for j, kind in enumerate(kinds) if kind == "number" and row[j]]
    labels = [row[j] for j in numeric if j or kind_of(row[0]) == "number"]
    if len(set(labels)) == len(labels) > 1 and all(map(NUMBER.fullmatch, labels)):
        if all(map(str.isdecimal, labels)) and len(labels) >= len(kinds) / 2:
            whole = [below[j].isdecimal() for below in sample for j in numeric if j and below[j]]
            run = len(labels) > 10 and int(labels[-1]) - int(labels[0]) == len(labels) - 1
            if 5 * sum(whole) < len(whole) or (run and labels == sorted(labels, key=int)):
                return False
        if kinds[0] == "number" and kind_of(row[0]) == "text":
            return labels != sorted(labels, key=float)
    return holds_numbers(row, kinds) and (kind_of(row[0]) != "text" or all(row) or kinds[0] == "text")


def _aligned(row: list[str], sample: list[list[str]]) -> list[str]:
    """A line above the table as one cell for each of its columns; empty if it cannot be read so."""
    width = len(sample[0])
    if width == 1:
        return [" ".join(row).removeprefix("#")]
    # NumPy writes its header as a comment. But names may all start with #, and a column of row numbers be it.
    comment = row[0] == "#" or (row[0].startswith("#") and not row[-1].startswith("#"))
    numbered = row[0] == "#" and len(row) == width and len({below[0] for below in sample}) == len(sample)
    if comment and not numbered:
        row = [row[0][1:], *row[1:]] if row[0] != "#" else row[1:]
    while len(row) > width and "" in (row[0], row[-1]):
        row = row[1:] if row[-1] else row[:-1]
    if len(row) == width - 1 and not any(below[-1] for below in sample):
        return [*row, ""]
    if len(row) == width - 1 > 1 and not comment:  # R gives its row names no heading
        return ["", *row]
    return row if len(row) == width else []


def _header_lines(aligned: Lines) -> list[int]:
    """The line with the most distinct words, which titles and units lack; and more while names repeat."""

    def merit(line: int) -> tuple[bool, int, bool, int]:
        row = aligned[line]
        words = {cell for cell in row[1:] if cell and not UNIT.fullmatch(cell)}
        timed = any(re.match(r"(?i)date|time", cell) for cell in row)
        return 2 * sum(kind_of(cell) == "number" for cell in row) < len(row), len(words), timed, line

    def distinct(lines: list[int]) -> int:
        return len(set(_joined([aligned[line] for line in sorted(lines)])[1:]))

    named = [line for line, row in aligned.items() if len(row) < 3 or any(row[1:])]
    named = [line for line in named if {"=", "--"}.isdisjoint(aligned[line])]  # those are prose
    used: list[int] = []
    for line in sorted(named, key=merit, reverse=True):
        if not used or distinct([*used, line]) > distinct(used):
            used.append(line)
    return sorted(used)


def _joined(rows: list[list[str]]) -> list[str]:
    """Each column's cells in several rows as one name. A blank in an upper row repeats its left neighbour."""
    upper = [pd.Series(row, dtype="string").replace("", pd.NA).ffill().fillna("") for row in rows[:-1]]
    names = [" ".join(dict.fromkeys(filter(None, cells))) for cells in zip(*upper, rows[-1], strict=True)]
    return [next((row[0] for row in rows[::-1] if row[0]), ""), *names[1:]]


def _names(rows: list[list[str]]) -> list[str]:
    """A name for each column. One that comes again gets a number, as pandas gives it: a, a.1, a.2."""
    names, seen = [], Counter[str]()
    for j, cell in enumerate(_joined(rows)):
        name = column_name(cell) or (f"column {j + 1}" if j else INDEX)
        names.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names
