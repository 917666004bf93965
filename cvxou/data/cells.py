"""What a cell's text means."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cvxou.data.names import advice, skip_advice

MISSING = ("", "NA", "N/A", "#N/A", "NaN", "null", "None", "ND", ".", "..", "--", "?", ":")
NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
GROUPED = {
    a: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{b}' {chr(160)}]\d{{3}})+([{a}]\d*)?") for a, b in (".,", ",.")
}
"""For each decimal mark, a number with its thousands set apart."""
NUMERAL = re.compile(r"[^\w#]{0,2}\d[\d.,' \xa0]*(?:[eE][+-]?\d+)?[^\w]{0,2}|[+-]?inf(?:inity)?", re.I)
"""Meant as a number, though it may have a comma, a currency sign or a percent sign."""
SIGNS = "$€£¥%"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = f"(?:{'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?![\d.]).*|\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|\d+:\d\d.*|\d{8}[T ]\d.*"
    rf"|\d{{4}}\W?[QMW]\d\d?|Q\d\W?\d{{4}}|(?:\w+,? )?(?:\d+\W?)?{MONTH}\W*\d[\d\W]*[A-Z]{{0,4}}"
    rf"|\d{{4}}\W{MONTH}",
    re.I,
)
IDENTIFIER = re.compile(
    r"(?!unique|series|item|variable)((.*[\W_])?id|(?-i:.*[a-z]I[dD]))|(path|group|subject|subj?|pp?id|participant|person|patient"
    r"|user|animal|trial|run|session|replicate|experiment)[\W_]?(id|no|nr|num|number)?",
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


def decimal_mark(cells: Iterable[Any], separator: str, source: str) -> str:
    """The mark that most numbers show. 1,234 shows neither; nor does 1.234 between semicolons."""
    cells = list(islice((cell.strip(SIGNS) for cell in cells if isinstance(cell, str)), 20_000))
    votes = {a: sum(a in cell and not GROUPED[b].fullmatch(cell) for cell in cells) for a, b in (".,", ",.")}
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    for cell in cells:
        if re.fullmatch(r"[+-]?\d+[,.]\d+", cell) and ("," in cell or separator == ";"):
            raise ValueError(
                f"{source} does not show whether {cell!r} has decimals or thousands; "
                "give the decimal mark with decimal='.' or ',' (--decimal)"
            )
    return "," if any(cell.count(".") > 1 for cell in cells) else "."


def as_numbers(text: Any, decimal: str, sign: str) -> tuple[np.ndarray, np.ndarray]:
    """Arrow text such as 1.234,5 € as floats, and which cells are neither numbers nor missing."""
    missing = pc.is_in(pc.utf8_lower(text), pa.array(_MISSING))
    text = pc.utf8_trim_whitespace(pc.replace_substring(text, sign, "") if sign else text)
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    grouped = pc.match_substring_regex(text, f"^{GROUPED[decimal].pattern}$")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, rf"[^\d{decimal}-]", ""), text)
    text = pc.replace_substring(text, decimal, ".")
    values = pc.if_else(pc.match_substring_regex(text, f"^{NUMBER.pattern}$"), text, None).cast(pa.float64())
    return np.asarray(values), np.asarray(values.is_null()) & ~np.asarray(missing)


def numbers(column: pd.Series, source: str, missing: list[str] | None = None) -> pd.Series:
    """A column as real numbers, or an error at the first cell that is neither a number nor missing.

    `missing` holds the user's words for no value, in a column to which they apply.
    """
    if column.dtype.kind in "fiub":
        return column
    text = text_of(column, missing or ()).str.replace("\N{MINUS SIGN}", "-")
    if (bad := ~text.str.fullmatch(NUMBER.pattern).fillna(True)).any():
        word, fault = text[bad].iloc[0], "is not a finite number"
        worded = not re.match(r"(?i)\W*(\d|inf)", word) or (text == word).sum() > bad.sum() / 2 > 1
        if missing is not None and worded and len(word) < 20:
            fault += f"; if it means no value, pass {advice('missing', [*missing, word])}"
        refuse(bad, column, source, fault)
    return text.astype("float64[pyarrow]")


def floats(column: pd.Series, source: str, missing: list[str] | None = None) -> np.ndarray:
    return numbers(column, source, missing).to_numpy(float, na_value=np.nan)


def loose_floats(column: pd.Series) -> np.ndarray:
    """The same for a guess at what a column is, with NaN for any cell that is no number."""
    real = column if column.dtype.kind in "fiu" else pd.to_numeric(text_of(column), errors="coerce")
    return real.to_numpy(float, na_value=np.nan)


def refuse(bad: Any, column: pd.Series, source: str, fault: str) -> None:
    """Raise an error that names the first bad cell, if there is one."""
    for row in np.flatnonzero(np.asarray(bad, dtype=bool))[:1]:
        place, cell = column.index[row], column.iloc[row]
        in_file = column.index.name == "line"
        if np.count_nonzero(bad) > 5:
            fault += "; correct all such cells, or use other columns= (--columns) or another time= (--time)"
        elif in_file:
            fault += f"; {skip_advice(place)}"
        shown = "an empty cell" if pd.isna(cell) is True or str(cell) == "" else repr(str(cell)[:80])
        where = f"{source}, {'line' if in_file else 'row'} {place}, column {column.name!r}"
        raise ValueError(f"{where}: {shown} {fault}")
