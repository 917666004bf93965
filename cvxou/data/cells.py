"""What a cell's text means."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from cvxou.data.names import advice

MISSING = ("", "NA", "N/A", "#N/A", "NaN", "null", "None", "ND", ".", "..", "--", "?")
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
NUMERAL = re.compile(r"[^\w#]{0,2}\d[\d.,' \xa0]*(?:[eE][+-]?\d+)?[^\w]{0,2}|[+-]?inf(?:inity)?", re.I)
"""Meant as a number, though it may have a comma, a currency sign or a percent sign."""
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = f"(?:{'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?![\d.]).*|\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|\d+:\d\d.*|\d{8}[T ]\d.*"
    rf"|\d{{4}}\W?[QMW]\d\d?|Q\d\W?\d{{4}}|(?:\w+,? )?(?:\d+\W?)?{MONTH}\W*\d[\d\W]*[A-Z]{{0,4}}"
    rf"|\d{{4}}\W{MONTH}",
    re.I,
)
IDENTIFIER = re.compile(
    r"(?!unique|series|item|variable)(.*[\W_])?id|(path|group|subject|subj|pp?id|participant|person|patient"
    r"|animal|trial|run|session|replicate|experiment)[\W_]?(id|no|nr|num|number)?",
    re.I,
)
"""The name of a column that tells paths apart."""
_MISSING = {word.lower() for word in MISSING}


@lru_cache(2**12)
def kind_of(cell: str) -> str:
    """One of "missing", "date", "number" and "text"."""
    cell = cell.strip()[:200]
    if cell.lower() in _MISSING:
        return "missing"
    return "date" if DATE.fullmatch(cell) else "number" if NUMERAL.fullmatch(cell) else "text"


def common_kind(cells: Iterable[str]) -> str:
    """The kind of most of the distinct cells, so that a stray word does not turn a series into text."""
    return max(("number", "date", "text"), key=[kind_of(cell) for cell in set(cells)].count)


def column_kind(column: pd.Series) -> str:
    """One of "number", "date" and "text"."""
    if column.dtype.kind in "fiuc":
        return "number"
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return "date"
    cells = column.dropna().head(1000).tolist()
    return "text" if any(np.ndim(cell) for cell in cells[:1]) else common_kind(map(str, cells))


def text_of(column: pd.Series, missing: Iterable[str] = ()) -> pd.Series:
    """Cells as trimmed text, null where missing."""
    text = column.astype("string[pyarrow]").str.strip()
    return text.mask(text.str.lower().isin([*_MISSING, *missing]))


def numbers(column: pd.Series, source: str, missing: Iterable[str] = ()) -> pd.Series:
    """A column as real numbers, or an error at the first cell that is neither a number nor missing."""
    if column.dtype.kind in "fiub":
        return column
    text = text_of(column, missing).str.replace("\N{MINUS SIGN}", "-")
    if (bad := ~text.str.fullmatch(NUMBER).fillna(True)).any():
        word = text[bad].iloc[0]
        hint = f"; if it means no value, pass {advice('missing', [word])}" * (
            kind_of(word) == "text" and len(word) < 20
        )
        refuse(bad, column, source, f"is not a finite number{hint}")
    return text.astype("float64[pyarrow]")


def floats(column: pd.Series, source: str, missing: Iterable[str] = ()) -> np.ndarray:
    return numbers(column, source, missing).to_numpy(float, na_value=np.nan)


def refuse(bad: Any, column: pd.Series, source: str, fault: str) -> None:
    """Raise an error that names the first bad cell, if there is one."""
    for row in np.flatnonzero(np.asarray(bad, dtype=bool))[:1]:
        place, cell = column.index[row], column.iloc[row]
        in_file = column.index.name == "line"
        hint = f"; correct it, or ignore the line with skip=[{place}] (--skip-row {place})" if in_file else ""
        shown = "an empty cell" if pd.isna(cell) is True or str(cell) == "" else repr(str(cell)[:80])
        where = f"{source}, {'line' if in_file else 'row'} {place}, column {column.name!r}"
        raise ValueError(f"{where}: {shown} {fault}{hint}")
