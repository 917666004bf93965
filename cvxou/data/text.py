"""Delimited text and xlsx sheets, as frames indexed by line number."""

import csv
import gzip
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cvxou.data.cells import MISSING, as_numbers, kind_of
from cvxou.data.header import HEAD_LINES, Header, Lines, find_header, holds_numbers
from cvxou.data.names import find_column, skip_advice
from cvxou.data.options import Options, reading
from cvxou.runtime import ordered_map

BLOCK = 2**22
"""Text is parsed this many characters at a time."""
LONGEST_LINE = 2**22
SHEET_CELLS, SHEET_GAP, SHEET_BYTES = 20_000_000, 10_000, 2**30
OPEN_QUOTE = re.compile(r'(?:^|[,;\t|\n])"(?:[^"]|"")*+\Z')
Block = tuple[int, int, bytes]
"""Some text, after the numbers of its first and last line."""
Blocks = Iterator[tuple[pd.DataFrame, int]]
"""A table a block at a time, with the length of each block's text."""


def text_frames(path: Path, name: str, options: Options) -> Blocks:
    options.refuse_unless("text")
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    failures = (pa.ArrowException, csv.Error, LookupError)
    with reading(name, *failures), opener(path, "rt", encoding=options.encoding or "utf-8-sig") as file:
        head, size = list[str](), 0
        while len(head) < HEAD_LINES and size < 4 * LONGEST_LINE and (line := _line(file, name)):
            head.append(line if head else line.removeprefix("\ufeff"))
            size += len(line)
        kept = [line for k, line in enumerate(head, 1) if not options.skips(k) and re.search(r"\d", line)]
        separator = options.separator or _separator(kept[len(kept) // 2 :][:20])
        text = _squeeze("".join(head)) if separator == " " else "".join(head)
        lines = _split(text, separator, 1, options)
        header = find_header(lines, lines, separator, name, options)
        blocks = _blocks(file, "".join(head[header.first_line - 1 :]), header, separator)
        parser = partial(_parse, header, separator, options)
        for frame, note, size in ordered_map(parser, blocks, min(options.threads, 4)):
            if len(frame):
                yield frame, size
            if note:
                options.notes.append(note)
                return


def _parse(header: Header, separator: str, options: Options, block: Block) -> tuple[Any, ...]:
    """A block's rows, a note if the table ends in it, and its length."""
    first, last, data = block
    data = _squeeze(data.decode()).encode() if separator == " " else data
    with suppress(pa.ArrowInvalid):
        if not options.skips(first, last) and (frame := _tidy(header, separator, options, data)) is not None:
            numbers: Any = range(first, last + 1)
            if len(frame) < len(numbers):  # Arrow passes over blank lines.
                numbers = [k for k, line in enumerate(data.split(b"\n"), first) if line]
            if len(frame) == len(numbers):
                return frame.set_axis(pd.Index(numbers, name="line")), "", len(data)
    lines = _split(data.decode(), separator, first, options)
    return *header.frame(lines, lines), len(data)


def _tidy(header: Header, separator: str, options: Options, data: bytes) -> pd.DataFrame | None:
    """The block as Arrow reads it, if all that should be numbers are, down to the last row. Most are so."""
    words = {name: pa.string() for name in header.names if name not in header.signs}
    nulls = [*MISSING, *options.words]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=header.names, use_threads=False, block_size=len(data) + 2),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in data),
        pyarrow.csv.ConvertOptions(column_types=words, null_values=nulls, decimal_point=header.decimal),
    )
    frame = table.to_pandas(use_threads=False)
    for name in (name for name in header.signs if table[name].type == pa.string()):
        frame[name], others = as_numbers(table[name], header.decimal, header.signs[name])
        if others.any():
            return None
    return frame if frame.tail(1)[list(header.signs)].notna().any(axis=None) else None


def _line(file: IO[str], name: str) -> str:
    if len(line := file.readline(LONGEST_LINE + 1)) > LONGEST_LINE:
        raise ValueError(f"{name} has a line past the limit of {LONGEST_LINE:,} characters")
    return line


def _blocks(file: IO[str], start: str, header: Header, separator: str) -> Iterator[Block]:
    """Each ends on a row of numbers, and so not in quotes or between two tables."""
    first = header.first_line
    while text := start + file.read(BLOCK):
        start, more, in_table = "", _line(file, header.source), False
        for line in islice(iter(lambda: _line(file, header.source), ""), 5 * HEAD_LINES):
            more += line
            in_table |= holds_numbers(line.split(None if separator == " " else separator), header.kinds)
            if len(more) > LONGEST_LINE or (in_table and not OPEN_QUOTE.search(text[-(2**14) :] + more)):
                break
        body = (data := (text + more).encode()).rstrip(b"\n")
        yield first, (last := first + int(np.count_nonzero(np.frombuffer(body, np.uint8) == 10))), body
        first = last + len(data) - len(body)


def _split(text: str, separator: str, first: int, options: Options) -> Lines:
    lines, reader, line = {}, csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), first
    for row in reader:
        if not options.skips(line):
            lines[line] = [cell.strip().replace("\n", " ") for cell in row]
        line = first + reader.line_num
    return lines


def _squeeze(text: str) -> str:
    """Columns that were lined up with spaces, one space apart."""
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def _separator(lines: list[str]) -> str:
    """The mark that leaves the least text that is neither a number nor a date. Spaces are the last resort."""

    def words(mark: str) -> int:
        cells = [cell for row in csv.reader((line[:2000] for line in lines), delimiter=mark) for cell in row]
        joined = re.compile(r"[\t;|]|\d[-/:]\d.*,.*,")
        return sum(len(cell) for cell in cells if kind_of(cell) == "text" or joined.search(cell))

    marks = [mark for mark in "\t;|," if 2 * sum(mark in line for line in lines) > len(lines)]
    return min(marks, key=words, default=" ")


def sheet_frames(path: Path, name: str, options: Options) -> Blocks:
    """The sheet that was asked for, or else the first visible one with more than three rows of numbers."""
    import openpyxl

    options.refuse_unless("xlsx")
    with reading(name, Exception), warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > SHEET_BYTES:
            raise ValueError(f"unpacked, it is past the limit of {SHEET_BYTES:,} bytes; save it as CSV")
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            titles = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
            asked = [] if options.sheet is None else [find_column(options.sheet, book.sheetnames, "sheet")]
            for title in asked or titles:
                cells = _cells(book[title], options)
                lines = {line: [" ".join(str(cell).split()) for cell in row] for line, row in cells.items()}
                if asked or sum("number" in map(kind_of, row) for row in lines.values()) > 3:
                    break
            else:
                raise ValueError("no visible sheet has four rows of numbers; pass sheet= (--sheet)")
    if len(book.sheetnames) > 1:
        options.notes.append(f"Read the sheet {title!r}.")
    header = find_header(dict(islice(lines.items(), HEAD_LINES)), cells, "\t", name, options)
    frame, note = header.frame({line: row for line, row in lines.items() if line >= header.first_line}, cells)
    if note:
        options.notes.append(note)
    yield frame.mask(frame.isin([""])).infer_objects(), 0


def _cells(sheet: Any, options: Options) -> Lines:
    """A sheet's rows at one width, with empty text for blanks and errors."""
    from openpyxl.cell.cell import ERROR_CODES

    sheet.reset_dimensions()  # the stored size is often wrong
    rows, width, last = {}, 0, 0
    for line, values in enumerate(islice(sheet.iter_rows(values_only=True), 2**20), 1):
        if values.count(None) < len(values) and not options.skips(line):
            rows[line] = ["" if cell is None or cell in ERROR_CODES else cell for cell in values]
            width = max(width, *(j for j, cell in enumerate(values, 1) if cell is not None))
            if line * width > SHEET_CELLS or line - last > SHEET_GAP:
                limit = f"{SHEET_CELLS:,} cells or {SHEET_GAP:,} empty rows"
                raise ValueError(f"row {line} is past the limit of {limit}; {skip_advice(line)}")
        last = line if line in rows or options.skips(line) else last
    kept = (line for line in range(1, max(rows, default=0) + 1) if not options.skips(line))
    return {line: (rows.get(line, []) + [""] * width)[:width] for line in kept}
