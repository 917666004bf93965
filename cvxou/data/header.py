"""Find the table among the rows of a text file or a sheet: its names, its first row and its last."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, islice, zip_longest

import pandas as pd

from cvxou.data.cells import IDENTIFIER, NUMBER, common_kind, kind_of
from cvxou.data.names import INDEX, column_name, counted, find_column
from cvxou.data.options import Options

HEAD_LINES = 200
"""The table must start in the first half of this many lines."""
Lines = dict[int, list[str]]
"""The cells of each line, by its number."""


@dataclass(frozen=True)
class Header:
    source: str
    names: list[str]
    kinds: list[str]
    """For each column: "number", "date" or "text"."""
    first_line: int

    def holds_numbers(self, row: list[str]) -> bool:
        return _holds_numbers(row, self.kinds)

    def body(self, lines: Lines) -> tuple[list[int], str]:
        """Which of these lines are rows of the table, and a note if it ends among them."""
        width, numbers, note = len(self.names), list(lines), ""
        stray = next((k for k, line in enumerate(numbers) if _is_stray(lines[line], self.kinds)), None)
        if stray is not None:
            rest = [lines[line] for line in numbers[stray:]]
            fits = [len(row) == width and self.holds_numbers(row) for row in rest]
            words = [row for row in rest[: fits.index(True)] if any(row)] if any(fits) else []
            apart = stray > 0 and not any(lines[numbers[stray - 1]])
            headed = any(len(row) == width and all(row[1:]) for row in words)
            # A header that comes again with no title may as well start more of the same table.
            if not words or (apart and headed and (len(words) > 1 or words[0][1:] != self.names[1:])):
                note = f"More follows the table, from line {numbers[stray]} on, and was not read."
                numbers = numbers[:stray]
        while numbers and not any(lines[numbers[-1]]):
            numbers.pop()
        for line in numbers:
            if len(lines[line]) != width and any(lines[line]):
                raise ValueError(
                    f"{self.source}, line {line} has {counted(len(lines[line]), 'cell')} where the table "
                    f"has {width}; correct it, or ignore it with skip=[{line}] (--skip-row {line})"
                )
        return [line for line in numbers if len(lines[line]) == width], note


def find_header(lines: Lines, source: str, options: Options) -> Header:
    """The table that starts in these first lines."""
    filled = {line: row for line, row in lines.items() if any(row)}
    if not filled:
        raise ValueError(f"{source} is empty")
    options.limit_width(source, (len(filled), max(map(len, filled.values()))))

    def shape(row: list[str]) -> int:
        return len(row) * any(kind_of(cell) in ("number", "date") for cell in islice(filter(None, row), 50))

    # The first long run of rows that are alike, or else the largest, shows what the columns hold.
    below = {line: row for line, row in filled.items() if line > max(options.header or [0])}
    runs = [list(run) for width, run in groupby(below.values(), shape) if width] or [[[""]]]
    run = max(runs, key=lambda run: 1e12 if len(run) >= 30 and len(run[0]) > 2 else len(run) * len(run[0]))
    body = run[len(run) // 2 :][-max(10_000 // len(run[0]), 3) :]
    kinds = [common_kind(column) for column in zip(*body, strict=True)]
    if absent := set(options.header or ()) - set(filled):
        raise ValueError(f"header= (--header) names line {min(absent)}, which is blank or too far down")
    start = next(
        (line for line, row in below.items() if options.header == [] or _is_data(row, kinds, body)), 0
    )
    if not start:
        raise ValueError(f"{source} has no rows of numbers")
    above = {line: row for line, row in filled.items() if line < start}
    used = _header_lines(above, kinds) if options.header is None else options.header
    names = _names([above[line] for line in used], body, f"{source}, line {max(used, default=0)}")
    if len(used) > 1 and names[0] != INDEX and not any((last := above[max(above)])[1:]):
        names[0] = last[0]  # pandas gives the index's name a line of its own

    # Below the header only words, such as units, are passed over. Numbers there may be data.
    numeric = [
        line for line, row in above.items() if used and line > max(used) and _holds_numbers(row, kinds)
    ]
    first_line = min(numeric or [line for line in lines if line > max(above, default=0)] or [start])
    if ignored := sum(line < first_line and line not in used for line in above):
        options.notes.append(f"Ignored {counted(ignored, 'line')} of text above the data.")
    labels = {find_column(key, names, "group") for key in options.group or ()} | set(
        filter(IDENTIFIER.fullmatch, names)
    )
    labels |= {find_column(key, names, "long") for key in (options.long or ())[:1]}
    kinds = ["label" if kind == "number" and names[j] in labels else kind for j, kind in enumerate(kinds)]
    return Header(source, names, kinds, first_line)


def _holds_numbers(row: list[str], kinds: list[str]) -> bool:
    """Whether at least half of a row's cells in the columns of numbers are numbers, missing ones aside."""
    found = [kind_of(cell) for cell, kind in zip(row, kinds, strict=False) if kind == "number"]
    return found.count("number") >= max(found.count("text") + found.count("date"), 1)


def _is_stray(row: list[str], kinds: list[str]) -> bool:
    """Whether a row is words alone, where the table has dates or numbers."""
    if any(kind_of(cell) == kind != "text" for cell, kind in zip(row, kinds, strict=False)):
        return False
    return any(
        kind_of(cell) == "text" and (kind != "text" or len(row) != len(kinds))
        for cell, kind in zip(row, kinds, strict=False)
    )


def _is_data(row: list[str], kinds: list[str], body: list[list[str]]) -> bool:
    if len(row) != len(kinds):
        return False
    if "date" in kinds:
        return kind_of(row[kinds.index("date")]) == "date"
    # Names may be numbers: whole ones above fractions, or any after a word, as in "time,0.5,1,2".
    labels = row if kind_of(row[0]) == "number" else row[1:]
    if len(set(labels)) == len(labels) > 1 and all(re.fullmatch(NUMBER, label) for label in labels):
        whole = [cell.isdecimal() for below in body for cell in below[1:]]
        if all(map(str.isdecimal, labels)) and 5 * sum(whole) < len(whole):
            return False
        if kinds[0] == "number" and kind_of(row[0]) == "text":
            return labels != sorted(labels, key=float)
    return _holds_numbers(row, kinds) and (kind_of(row[0]) != "text" or all(row) or kinds[0] == "text")


def _header_lines(above: Lines, kinds: list[str]) -> list[int]:
    """The line with the most distinct words, which titles and units lack; and more while names repeat."""

    def merit(line: int) -> tuple[bool, int, bool, int]:
        row = above[line]
        words = {cell for cell in row[1:] if cell and cell[0] not in "(["}
        timed = any(re.match(r"(?i)date|time", cell) for cell in row)
        return 2 * sum(kind_of(cell) == "number" for cell in row) < len(row), len(words), timed, line

    def distinct(lines: list[int]) -> int:
        return len(set(_joined([above[line] for line in lines])[1:]))

    wide = [
        line for line, row in above.items() if 2 * len(row) >= len(kinds) and (len(kinds) < 3 or any(row[1:]))
    ]
    used, *others = [[line] for line in sorted(wide, key=merit, reverse=True)] or [[]]
    for line in others:
        if len(above[line[0]]) == len(above[used[0]]) and distinct(both := sorted(used + line)) > distinct(
            used
        ):
            used = both
    return used


def _joined(rows: list[list[str]]) -> list[str]:
    """Each column's cells in several rows as one name. A blank in an upper row repeats its left neighbour."""
    upper = [pd.Series(row, dtype="string").replace("", pd.NA).ffill().fillna("") for row in rows[:-1]]
    names = [" ".join(dict.fromkeys(filter(None, cells))) for cells in zip_longest(*upper, rows[-1])]
    return [next((row[0] for row in rows[::-1] if row[0]), ""), *names[1:]]


def _names(rows: list[list[str]], body: list[list[str]], where: str) -> list[str]:
    width = len(body[0])
    if not rows:
        return [f"x{j}" for j in range(width)]
    header = _joined(rows) if width > 1 else [" ".join(rows[-1])]
    if not header[-1].startswith("#") or width == 1:  # NumPy writes its header as a comment
        header[0] = header[0].removeprefix("#")
    while len(header) > width and "" in (header[0], header[-1]):
        header = header[1:] if header[-1] else header[:-1]
    if len(header) == width - 1 and not any(row[-1] for row in body):
        header.append("")
    elif len(header) == width - 1 > 1:  # R gives its row names no heading
        header.insert(0, "")
    if len(header) != width:
        raise ValueError(f"{where} has {counted(len(header), 'name')}, but the rows below have {width} cells")
    return [column_name(cell) or (f"column {j + 1}" if j else INDEX) for j, cell in enumerate(header)]


def _grouped(mark: str) -> str:
    """The pattern of a number with this decimal mark, and its thousands set apart."""
    return rf"[+-]?[1-9]\d{{0,2}}(?:[{',' if mark == '.' else '.'}' {chr(160)}]\d{{3}})+(?:[{mark}]\d*)?"


def decimal_mark(cells: Iterable[str], separator: str, source: str) -> str:
    """The mark that most numbers show. 1,234 shows neither; nor does 1.234 between semicolons."""
    cells, votes = list(islice(cells, 20_000)), {}
    for mark, other in (".,", ",."):
        thousands = re.compile(_grouped(other))
        votes[mark] = sum(mark in cell and not thousands.fullmatch(cell) for cell in cells)
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    for cell in cells:
        if re.fullmatch(r"[+-]?\d+[,.]\d+", cell) and ("," in cell or separator == ";"):
            raise ValueError(
                f"{source} does not show whether {cell!r} has decimals or thousands; "
                "give the decimal mark with decimal='.' or ',' (--decimal)"
            )
    return "," if any(cell.count(".") > 1 for cell in cells) else "."


def plain_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """1.234,5 as 1234.5. Cells that are not numbers stay as they are, for the error to quote."""
    text = text.astype("string[pyarrow]").str.strip()
    text = text.mask(
        text.str.fullmatch(_grouped(decimal)), text.str.replace(rf"[^\d{decimal}-]", "", regex=True)
    )
    pointed = text.str.replace(decimal, ".")
    return text.mask(pointed.str.fullmatch(NUMBER), pointed)
