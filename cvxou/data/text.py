"""Delimited text: find the table in a file, and read it a batch of lines at a time."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cvxou.data import parts
from cvxou.data.cells import MISSING, NUMBER, column_kind, grouped, kind_of
from cvxou.data.files import reading
from cvxou.data.parts import INDEX, FileOptions, Part, Source, column_name
from cvxou.data.rows import counted
from cvxou.runtime import ordered_map

HEAD_LINES = 200
"""The table must start in the first half of this many lines."""
PARSERS = 4
"""More threads than this would only wait for the one that reads lines, and hold batches in memory."""


@dataclass(frozen=True)
class TextTable:
    open: Callable[[], IO[str]]
    name: str
    first_line: int
    options: FileOptions
    separator: str
    decimal: str
    names: list[str]
    text_columns: list[str]

    def __call__(self, columns: list[str] | None) -> Iterator[pd.DataFrame]:
        """Frames indexed by line number."""
        with reading(self.name, pa.ArrowException), self.open() as file:
            parse = partial(self._parse, columns=columns)
            yield from ordered_map(parse, self._batches(file), min(self.options.threads, PARSERS))

    def _batches(self, file: IO[str]) -> Iterator[dict[int, str]]:
        done = len(list(islice(file, self.first_line - 1)))
        while lines := file.readlines(4 * parts.BLOCK_CELLS):
            records = _records(lines, file, done + 1)
            done += len(lines)
            if following := file.readline():
                records |= _records(last := [following], file, done + 1)
                done += len(last)
            else:  # bare separators below the table are not rows of it
                while records and not records[next(reversed(records))].strip(self.separator + '" \n'):
                    records.popitem()
            for line in self.options.skip:
                records.pop(line, None)
            if records:
                yield records

    def _parse(self, records: dict[int, str], columns: list[str] | None) -> pd.DataFrame:
        ragged: list[Any] = []

        def on_ragged(row: Any) -> str:
            ragged.append(row)
            return "skip"

        texts = map(_squeeze, records.values()) if self.separator == " " else records.values()
        data = "".join(texts).encode()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=self.names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(self.text_columns, pa.string()),
                null_values=MISSING,
                decimal_point=self.decimal,
                include_columns=self.names if columns is None else columns or self.names[:1],
            ),
        )
        lines = list(records)
        for row in ragged:
            if row.text.strip(self.separator + '" '):
                line = lines[row.number - 1]
                raise ValueError(
                    f"{self.name}, line {line} has {counted(row.actual_columns, 'cell')} where the table has "
                    f"{len(self.names)}; correct it, or ignore it with skip=[{line}] (--skip-row {line})"
                )
        frame = table.to_pandas(use_threads=False)
        frame.index = pd.Index(lines, name="line").delete([row.number - 1 for row in ragged])
        for field in table.schema:
            if field.type == pa.string() and field.name not in self.text_columns:
                frame[field.name] = _plain_numbers(frame[field.name].str.strip(), self.decimal)
        return frame


def _records(lines: list[str], file: IO[str], first: int) -> dict[int, str]:
    """Lines that are not blank, by number. A quoted line end joins two, and may draw more from `file`."""
    records = {}
    numbered = enumerate(lines, first)
    for number, line in numbered:
        while '"' in line and line.count('"') % 2 and _in_quotes(line):
            if number + line.count("\n") == first + len(lines):
                lines.append(file.readline())
            if not (more := next(numbered, (0, ""))[1]):
                break
            line += more
        if line and not line.isspace():
            records[number] = line
    return records


def _in_quotes(line: str) -> bool:
    """Whether an odd quote opens a cell, unlike the one in 5" pipe."""
    return line.count("\n") < HEAD_LINES and re.search(r'(?:^|[,;\t|])"(?:[^"]|"")*\Z', line) is not None


def _squeeze(line: str) -> str:
    """Columns that were lined up with spaces, one space apart."""
    return " ".join(line.split()) + "\n"


def _plain_numbers(text: pd.Series, decimal: str) -> pd.Series:
    """1.234,5 as 1234.5. Cells that are not numbers stay as they are, for the error to quote."""
    text = text.mask(
        text.str.fullmatch(grouped(decimal)), text.str.replace(rf"[^\d{decimal}-]", "", regex=True)
    )
    pointed = text.str.replace(decimal, ".")
    return text.mask(pointed.str.fullmatch(NUMBER), pointed)


def open_text(open_file: Callable[[], IO[str]], name: str, options: FileOptions) -> Source:
    with reading(name, csv.Error), open_file() as file:
        head = _records(list(islice(file, HEAD_LINES)), file, 1)
        head = {line: text for line, text in head.items() if line not in options.skip}
        separator = _separator([text for text in head.values() if re.search(r"\w", text)])
        texts = map(_squeeze, head.values()) if separator == " " else head.values()
        cells = [
            next(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)) for text in texts
        ]
    rows = {
        line: [cell.strip().replace("\n", " ") for cell in row] for line, row in zip(head, cells, strict=True)
    }
    filled = [row for row in rows.values() if any(row)]
    if not filled:
        raise ValueError(f"{name} is empty")

    body = filled[len(filled) // 2 :]
    width = Counter(map(len, body)).most_common(1)[0][0]
    body = [row for row in body if len(row) == width][-max(10_000 // width, 3) :]
    kinds = [column_kind(column) for column in zip(*body, strict=True)]
    start = next((line for line, row in rows.items() if _is_data(row, kinds, body)), None)
    if start is None:
        raise ValueError(f"{name} has no rows of numbers")
    above = {line: row for line, row in rows.items() if line < start and any(row)}
    header = _header(above, width)
    names = (
        _names(above[header], body, f"{name}, line {header}") if header else [f"x{j}" for j in range(width)]
    )

    # Below the header only words, such as units, are passed over. Numbers there may be data.
    numeric = [line for line, row in above.items() if header and line > header and _holds_numbers(row, kinds)]
    first_line = min(numeric or [line for line in rows if line > max(above, default=0)])
    ignored = [line for line in above if line < first_line and line != header]
    notes = (f"Ignored {counted(len(ignored), 'line')} of text above the data.",) if ignored else ()
    sample = [row for line, row in rows.items() if line >= start and len(row) == width]
    numerals = [cell for row in sample for cell, kind in zip(row, kinds, strict=True) if kind == "number"]
    decimal = options.decimal or _decimal_mark(numerals[:20_000], separator, name)
    text_columns = [column for column, kind in zip(names, kinds, strict=True) if kind != "number"]
    table = TextTable(open_file, name, first_line, options, separator, decimal, names, text_columns)
    return Source(name, [Part(name, table)], tuple(names), index=(INDEX,) * (INDEX in names), notes=notes)


def _separator(lines: list[str]) -> str:
    """Commas and spaces also occur inside cells, so they are tried last."""
    sample = "".join(lines[len(lines) // 2 :][-20:])
    for choices in ("\t;|", ","):
        with suppress(csv.Error):
            return csv.Sniffer().sniff(sample, choices).delimiter
    return next((mark for mark in "\t;," if mark in sample), " ")  # the rows are ragged, or one cell wide


def _holds_numbers(row: list[str], kinds: list[str]) -> bool:
    """Whether at least half of a row's cells in the columns of numbers are numbers, missing ones aside."""
    found = [kind_of(cell) for cell, kind in zip(row, kinds, strict=False) if kind == "number"]
    return found.count("number") >= max(found.count("text") + found.count("date"), 1)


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


def _header(above: dict[int, list[str]], width: int) -> int | None:
    """The line that names the columns: titles, units and group names have fewer distinct words."""

    def merit(line: int) -> tuple[bool, int, bool, int]:
        row = above[line]
        words = {cell for cell in row[1:] if cell and cell[0] not in "(["}
        timed = any(re.match(r"(?i)date|time", cell) for cell in row)
        return 2 * sum(kind_of(cell) == "number" for cell in row) < len(row), len(words), timed, line

    wide = [line for line, row in above.items() if 2 * len(row) >= width and (width < 3 or any(row[1:]))]
    return max(wide, key=merit, default=None)


def _names(header: list[str], body: list[list[str]], where: str) -> list[str]:
    width = len(body[0])
    if width == 1:
        return [" ".join(header).removeprefix("#").strip()]
    header = [header[0].removeprefix("#"), *header[1:]]  # NumPy writes its header as a comment
    while len(header) > width and "" in (header[0], header[-1]):
        header = header[1:] if header[-1] else header[:-1]
    if len(header) == width - 1 and not any(row[-1] for row in body):
        header.append("")
    elif len(header) == width - 1 > 1:  # R gives its row names no heading
        header.insert(0, "")
    if len(header) != width:
        raise ValueError(f"{where} has {counted(len(header), 'name')}, but the rows below have {width} cells")
    return [column_name(cell) or (f"column {j + 1}" if j else INDEX) for j, cell in enumerate(header)]


def _decimal_mark(cells: list[str], separator: str, name: str) -> str:
    """The mark that most numbers show. 1,234 shows neither; nor does 1.234 between semicolons."""
    votes = {}
    for mark, other in (".,", ",."):
        thousands = re.compile(grouped(other))
        votes[mark] = sum(mark in cell and not thousands.fullmatch(cell) for cell in cells)
    if not any(votes.values()):
        for cell in cells:
            if re.fullmatch(r"[+-]?\d+[,.]\d+", cell) and ("," in cell or separator == ";"):
                raise ValueError(
                    f"{name} does not show whether {cell!r} has decimals or thousands; "
                    "give the decimal mark with decimal='.' or ',' (--decimal)"
                )
        return "," if any(cell.count(".") > 1 for cell in cells) else "."
    return max(votes, key=votes.__getitem__)
