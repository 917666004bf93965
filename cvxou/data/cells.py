"""What a cell's text means."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

MISSING = ("", "NA", "N/A", "#N/A", "NaN", "null", "ND", ".")
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
NUMERAL = re.compile(r"[^\w]{0,2}\d[\d.,' \xa0]*(?:[eE][+-]?\d+)?[^\w]{0,2}|[+-]?inf(?:inity)?", re.I)
"""Meant as a number, though it may have a comma, a currency sign or a percent sign."""
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|ober|ember)?"
DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?![\d.]).*|\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|\d+:\d\d.*|\d{8}[T ]\d.*"
    rf"|\d{{4}}\W?[QMW]\d\d?|Q\d\W?\d{{4}}|(?:\w+,? |\d+\W?)?{MONTH}\W*\d[\d\W]*(?:[AP]M)?|\d{{4}}\W{MONTH}",
    re.I,
)
_MISSING = {word.lower() for word in MISSING}


def kind_of(cell: str) -> str:
    """One of "missing", "date", "number" and "text"."""
    cell = cell.strip()
    if cell.lower() in _MISSING:
        return "missing"
    return "date" if DATE.fullmatch(cell) else "number" if NUMERAL.fullmatch(cell) else "text"


def column_kind(cells: Iterable[str]) -> str:
    """The kind of most of the distinct cells, so that a stray word does not turn a series into text."""
    kinds = [kind_of(cell) for cell in set(cells)]
    return max(("number", "date", "text"), key=kinds.count)


def grouped(mark: str) -> str:
    """The pattern of a number with this decimal mark, and its thousands set apart."""
    return rf"[+-]?[1-9]\d{{0,2}}(?:[{',' if mark == '.' else '.'}' {chr(160)}]\d{{3}})+(?:[{mark}]\d*)?"


def text_of(column: pd.Series) -> pd.Series:
    """Cells as trimmed text, null where missing."""
    text = column.astype("string[pyarrow]").str.strip()
    return text.mask(text.str.lower().isin(_MISSING))


def numbers(column: pd.Series, source: str) -> pd.Series:
    """A column as real numbers, or an error at the first cell that is neither a number nor missing."""
    if column.dtype.kind in "fiu":
        return column
    text = text_of(column).str.replace("\N{MINUS SIGN}", "-")
    refuse(~text.str.fullmatch(NUMBER).fillna(True), column, source, "is not a finite number")
    return text.astype("float64[pyarrow]")


def refuse(bad: Any, column: pd.Series, source: str, fault: str) -> None:
    """Raise an error that names the first bad cell, if there is one."""
    for row in np.flatnonzero(np.asarray(bad, dtype=bool))[:1]:
        place, cell = column.index[row], column.iloc[row]
        in_file = column.index.name == "line"
        hint = f"; correct it, or ignore the line with skip=[{place}] (--skip-row {place})" if in_file else ""
        shown = "an empty cell" if pd.isna(cell) or cell == "" else repr(str(cell))
        where = f"{source}, {'line' if in_file else 'row'} {place}, column {column.name!r}"
        raise ValueError(f"{where}: {shown} {fault}{hint}")
