"""What each column of a table seems to be, and which columns give the time."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cvxou.data.cells import IDENTIFIER, column_kind, floats, text_of
from cvxou.data.names import INDEX, listing
from cvxou.data.rows import counts_rows
from cvxou.data.stamps import numeric_form

TIME = re.compile(r"(date|time|date.?time|time.?stamp)(\W*[(\[_ ](s|ms|us|ns|secs?|seconds|min|h|utc)\W*)?")
MAYBE_TIME = re.compile(
    r"(\D*[\W_])?(t|ts|ds|times?|timestamp|date|epoch|elapsed|period|step|frame|tick|sample|row|obs|tr|ms|secs?"
    r"|(second|minute|hour|day|week|month|quarter|year)s?)([\W_]\D*)?|\D*time\D*"
)
FIELDS = {
    "year": ("year", "yr|yy|yyyy", 9999),
    "quarter": ("quarter", "qtr|q", 4),
    "month": ("month", "mo|mon|mnth|mm|m", 12),
    "week": ("week|weekofyear", "wk|w", 1e6),
    "day": ("day", "dy|dd|d", 1e6),
    "day of year": ("doy|dayofyear", "julian|jday", 366),
    "weekday": ("weekday|dayofweek", "dow", 7),
    "hour": ("hour|hourending|hhmm", "hr|hh|h|he", 2400),
    "minute": ("minute", "min|mn|mm", 60),
    "second": ("second", "sec|ss", 60),
    "prompt": ("beep|prompt|ping|occasion|wave|visit", "period|signal", 1e6),
}
"""A field's names, the short names that count only beside a date or another field, and its largest value."""


def find_roles(
    head: pd.DataFrame, paths: np.ndarray, index: Sequence[str], wanted: set[str]
) -> dict[str, str]:
    """What each column seems to be, from the first rows and the number of each one's path."""
    order, roles = np.argsort(paths, kind="stable"), dict[str, str]()
    # Most columns are plainly series: fractions, with steps that differ. Only the others need a closer look.
    real = [name for name, dtype in head.dtypes.items() if dtype.kind == "f"]
    top = head.iloc[order[:24]][real].to_numpy(float, na_value=np.nan)
    with np.errstate(invalid="ignore"):
        plain = (top % 1 > 0).any(axis=0) & ~counts_rows(np.diff(top, axis=0), 0.03, 0.5)
    series = {name for name, flag in zip(real, plain, strict=True) if flag and name not in index}
    for name in head.columns:
        quick = name in wanted or (
            name in series and not MAYBE_TIME.fullmatch(name.lower()) and not IDENTIFIER.fullmatch(name)
        )
        roles[name] = "series" if quick else _role(head[name].iloc[order], paths[order], name in index, roles)
    return roles


def _role(column: pd.Series, paths: np.ndarray, is_index: bool, before: dict[str, str]) -> str:
    name, kind = str(column.name).lower(), column_kind(column)
    if kind == "date":
        return "dates"
    if TIME.fullmatch(name) and text_of(column).notna().any():
        return "times"
    if kind == "text" or column.dtype.kind == "c":
        labels = IDENTIFIER.fullmatch(name) and column.astype(str).duplicated().any()
        return "path labels" if labels else "text" if kind == "text" else "series"  # complex: refused by name

    real = column if column.dtype.kind in "fiu" else pd.to_numeric(text_of(column), errors="coerce")
    values = real.to_numpy(float, na_value=np.nan)
    values, paths = values[np.isfinite(values)], paths[np.isfinite(values)]
    gaps = np.diff(values)[np.diff(paths) == 0]
    whole, beside = len(values) > 0 and (values % 1 == 0).all(), list(before.values())[-1:]
    word = re.sub(r"[\W_]|(nr|no|num|number)$", "", name)
    for field, (names, short, largest) in FIELDS.items():
        near = beside[0] in (*FIELDS, "dates") if beside else field == "year"
        near = near and field not in before.values() and re.fullmatch(short, word)
        fits = (near or re.fullmatch(names, word)) and whole and 0 <= values.min() <= values.max() <= largest
        if fits and (not near or _ticks_over(values, gaps)):
            return field
    if (
        IDENTIFIER.fullmatch(name)
        and (whole or 2 * len(set(values)) < len(values))
        and not (paths.any() and counts_rows(gaps))
    ):
        return "path labels" if len(set(values)) < len(values) else "identifiers"
    one_way = len(values) < 2 or (
        ((gaps >= 0).all() or (gaps <= 0).all()) and 2 * np.count_nonzero(gaps) > len(gaps)
    )
    ticks = counts_rows(np.diff(np.sort(values))) or counts_rows(gaps[gaps != 0], share=0.7)
    if name == INDEX and whole:
        return "dates" if numeric_form(values, name) else "row numbers"
    if is_index or (MAYBE_TIME.fullmatch(name) and (one_way or ticks)):
        return "times"
    if counts_rows(gaps, 0.03 if len(gaps) >= 100 else 1e-6):  # a long run may show a clock that was rounded
        return "row numbers" if whole else "times"
    if whole and len(gaps) > 20 and np.mean(gaps == 1) >= 0.7:
        return "counters"
    return "text" if isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered else "series"


def _ticks_over(values: np.ndarray, gaps: np.ndarray) -> bool:
    """Whether whole numbers fall only by starting again, which a count or a score does not."""
    return bool((-gaps[gaps < 0] >= max(0.75 * np.ptp(values), 2)).all())


def time_columns(head: pd.DataFrame, roles: dict[str, str], group: list[str], numbered: bool) -> list[str]:
    """The best source of time: dates, then a year and its fields, then numeric times, then counters."""

    def having(*wanted: str) -> list[str]:
        return [name for role in wanted for name in roles if roles[name] == role]

    def repeated(names: list[str]) -> bool:
        return bool(head.duplicated([*group, *names]).any())

    clocks = [name for name in having("dates") if _is_clock(head[name])]
    times = sorted(having("times"), key=lambda name: not TIME.fullmatch(name.lower()))
    days = [name for name in having("dates") if name not in clocks][:1]
    if days and head[days[0]].dtype.kind == "M" and not repeated(days) and not clocks:
        return days
    if (
        days
        and text_of(head[days[0]]).str.contains(r"(?:[1-9]\d?:\d\d|:0[1-9]|:[1-9]\d)(?:$|[:. Z+-])").any()
    ):
        return days
    days = days or [
        name
        for name in times[:1]
        if column_kind(head[name]) == "text" or numeric_form(floats(head[name], "data"), name)
    ]
    if not days and having("year"):
        days = having("year", "month", "day") if having("month") else having("year")
        days += having("day of year", "day", "week", "quarter")[: len(days) == 1]
    if days or clocks or having("day"):
        days = days or having("day")[:1]
        finer = clocks[:1] or having("hour", "minute", "second")
        if days and not finer and repeated(days):  # a counter, if it tells the rows of a day apart
            others = [
                name for name in (*times, *having("prompt", "counters", "row numbers")) if name not in days
            ]
            finer = [
                name for name in others if name != INDEX and repeated([name]) and not repeated([*days, name])
            ][:1]
        if not times or having("dates") or times[0] in days + finer or len(days + finer) > 1:
            return days + finer
    rising = [name for name in having(*FIELDS) if len(having(*FIELDS)) == 1 or not repeated([name])]
    counters = sorted(having("row numbers", "counters"), key=lambda name: name == INDEX)
    # Row numbers never reorder rows: they are often left over from before a sort.
    counters = [name for name in counters if numbered and _rises(head, name, group)]
    return (times + rising + counters)[:1]


def _rises(head: pd.DataFrame, name: str, group: list[str]) -> bool:
    values = pd.Series(floats(head[name], "data"))
    falls = (values.groupby([head[key].to_numpy() for key in group]) if group else values).diff().le(0)
    return not falls.any() or (name != INDEX and (values[falls] == values.min()).all())  # or it starts again


def _is_clock(column: pd.Series) -> bool:
    cell = str(column.dropna().iloc[0]).strip() if column.notna().any() else ""
    dotted = re.fullmatch(r"\d\d?\.\d\d\.\d\d", cell) and re.search("(?i)time|hour", str(column.name))
    return column.dtype.kind == "m" or bool(dotted or re.match(r"\d+:\d\d", cell))


def time_parts(head: pd.DataFrame, names: list[str], roles: dict[str, str]) -> dict[str, str]:
    """The part of the time that each of these columns gives."""
    parts: dict[str, str] = {}
    for name in names:
        column, role = head[name], roles.get(name, "")
        if column_kind(column) != "number":
            part = "clock" if _is_clock(column) or (parts and "date" in parts) else "date"
            parts[part] = name
            continue
        values = floats(column, "data")
        largest = np.nanmax(values, initial=0)
        if not parts and numeric_form(values, name):
            part = "date"
        elif len(names) == 1:
            part = "number"
        elif not parts:
            dated = role == "year" or (role != "day" and (len(names) > 2 or 1500 < largest < 2200))
            part = "year" if dated else "days"
        elif role in FIELDS:
            part = "day of year" if role == "day" and list(parts) == ["year"] else role
        elif "year" in parts:
            part = next(
                field for field in ("month", "day", "hour", "minute", "second", "") if field not in parts
            )
        else:
            part = (
                "hour" if "date" in parts and TIME.fullmatch(name.lower()) and largest <= 2400 else "prompt"
            )
        parts["hhmm" if part == "hour" and largest > 24 else part] = name
    if len(parts) < len(names) or {"", "weekday"} & set(parts) or {"days", "month"} <= set(parts):
        raise ValueError(
            f"time= (--time) must name a date, a year or a day and then its parts, not {listing(names)}"
        )
    return parts
