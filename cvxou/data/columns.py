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
    "quarter": ("quarter", "qtr", 4),
    "month": ("month", "mo|mon|mnth|mm", 12),
    "week": ("week|weekofyear", "wk", 1e6),
    "day": ("day", "dy|dd", 1e6),
    "day of year": ("doy|dayofyear", "julian|jday", 366),
    "weekday": ("weekday|dayofweek", "dow", 7),
    "hour": ("hour|hourending|hhmm", "hr|hh|he", 2400),
    "minute": ("minute", "min|mn|mm", 60),
    "second": ("second", "sec|ss", 60),
    "prompt": ("beep|prompt|ping|occasion|wave|visit", "period|signal", 1e6),
}
"""A field's names, the short names that count only after a date or another field, and its largest value."""


def find_roles(head: pd.DataFrame, keys: list[str], index: Sequence[str], wanted: set[str]) -> dict[str, str]:
    """What each column seems to be, from the first rows. `keys` tell paths apart, and `wanted` are series."""
    paths = np.zeros(len(head))
    if keys:
        paths = head.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
        head, paths = head.iloc[np.argsort(paths, kind="stable")], np.sort(paths)
    # Most columns are plainly series: fractions, with steps that differ. Only the others need a closer look.
    real = head.iloc[:24].select_dtypes("floating")
    top = np.clip(real.to_numpy(float, na_value=np.nan), -1e300, 1e300)
    gaps = np.diff(top, axis=0)[np.diff(paths[:24]) == 0]
    plain = set(real.columns[(gaps % 1 > 0).any(axis=0) & ~counts_rows(gaps, 0.03, 0.5)].tolist())
    roles: dict[str, str] = {}
    for name in head.columns.tolist():
        named = name in index or MAYBE_TIME.fullmatch(name.lower()) or IDENTIFIER.fullmatch(name)
        if name in keys or name in wanted or (name in plain and not named):
            roles[name] = "key" if name in keys else "series"
        else:
            roles[name] = _role(head[name], paths, name in index, list(roles.values()))
    return roles


def _role(column: pd.Series, paths: np.ndarray, is_index: bool, before: list[str]) -> str:
    name, kind = str(column.name).lower(), column_kind(column)
    if kind == "date":
        return "dates"
    if TIME.fullmatch(name) and text_of(column).notna().any():
        return "times"
    if kind == "text":
        return (
            "path labels" if IDENTIFIER.fullmatch(name) and column.astype(str).duplicated().any() else "text"
        )
    real = column if column.dtype.kind in "fiu" else pd.to_numeric(text_of(column), errors="coerce")
    seen = np.isfinite(values := real.to_numpy(float, na_value=np.nan))
    if not seen.any():
        return "text" if name == INDEX else "series"
    values, gaps = values[seen], np.diff(values[seen])[np.diff(paths[seen]) == 0]
    whole, repeats = (values % 1 == 0).all(), 1 - len(np.unique(values)) / len(values)

    word = re.sub(r"[\W_]|(nr|no|num|number)$", "", name)
    # A short name may be that of a count, which does not fall only by starting again, as a field does.
    ticks_over = (-gaps[gaps < 0] >= max(0.75 * np.ptp(values), 2)).all()
    for field, (names, short, largest) in FIELDS.items() if whole and values.min() >= 0 else ():
        near = ticks_over and field not in before and (field == "year" or {*FIELDS, "dates"} & {*before})
        if re.fullmatch(f"{names}|{short}" if near else names, word) and values.max() <= largest:
            return field
    if IDENTIFIER.fullmatch(name) and (whole or repeats > 0.5) and not counts_rows(gaps, share=0.7):
        return "path labels" if repeats else "identifiers"
    if len(gaps) and np.ptp(values) and not gaps.any():
        return "the same within each path"
    if name == INDEX and whole:
        return "dates" if numeric_form(values, name) else "row numbers"
    one_way = (
        len(values) < 2
        or max((gaps >= 0).all(), (gaps <= 0).all())
        and np.count_nonzero(gaps) > len(gaps) / 2
    )
    even = counts_rows(np.diff(np.sort(values))) or counts_rows(gaps[gaps != 0], share=0.7)
    if is_index or (MAYBE_TIME.fullmatch(name) and (one_way or even)):
        return "times"
    if counts_rows(gaps, 0.03 if len(gaps) >= 100 else 1e-6):  # a long run may show a clock that was rounded
        return "row numbers" if whole else "times"
    if whole and len(gaps) > 20 and np.mean(gaps == 1) >= 0.7:
        return "counters"
    return "text" if getattr(column.dtype, "ordered", None) is False else "series"  # categories


def path_columns(frame: pd.DataFrame, labels: list[str], known: list[str], streamed: bool) -> list[str]:
    """The fewest of these columns that tell the paths apart. In a stream, one may vary only later."""
    in_runs = [key for key in labels if np.mean(np.diff(pd.factorize(frame[key])[0]) == 0) >= 0.5]
    chosen: list[str] = []
    for key in sorted(in_runs or labels[:1], key=lambda key: -frame[key].nunique()):
        if (streamed and not known) or distinct(frame, [*known, *chosen, key]) > distinct(
            frame, known + chosen
        ):
            chosen.append(key)
    return chosen


def telling_apart(
    frame: pd.DataFrame, group: list[str], timing: list[str], words: list[str], series: list[str]
) -> list[str]:
    """If times repeat within a path: one column, or else the columns of words, that tell those rows apart."""
    if not timing or distinct(frame, group + timing) > 0.9 * len(frame):
        return []
    few = [key for key in words + series if 1 < frame[key].astype(str).nunique() <= len(frame) / 2]
    choices = [*([key] for key in few), [key for key in few if key in words]]
    return next((keys for keys in choices if distinct(frame, group + timing + keys) > 0.99 * len(frame)), [])


def distinct(frame: pd.DataFrame, keys: list[str]) -> int:
    if len(keys) == 1 and (index := pd.Index(frame[keys[0]])).is_monotonic_increasing and index.is_unique:
        return len(frame)  # this needs no hashing
    return len(frame) - int(frame.duplicated(keys).sum()) if keys else 1


def time_columns(head: pd.DataFrame, roles: dict[str, str], group: list[str]) -> list[str]:
    """The best source of time: dates, then a year and its fields, then numeric times, then counters."""

    def having(*wanted: str) -> list[str]:
        return [name for role in wanted for name in roles if roles[name] == role]

    def repeated(*names: str) -> bool:
        return distinct(head, [*group, *names]) < len(head)

    def rises(name: str) -> bool:
        """Row numbers never reorder rows, since they are often left over from before a sort."""
        values = pd.Series(floats(head[name], "data"))
        falls = (values.groupby([head[key].to_numpy() for key in group]) if group else values).diff() <= 0
        return not falls.any() or (name != INDEX and (values[falls] == values.min()).all())

    clocks = [name for name in having("dates") if _is_clock(head[name])]
    times = sorted(having("times"), key=lambda name: not TIME.fullmatch(name.lower()))
    days = [name for name in having("dates") if name not in clocks][:1]
    days = days or [name for name in times[:1] if time_parts(head, [name], {}).get("date")]
    finer = clocks[:1] or having("hour", "minute", "second")
    if days and finer and text_of(head[days[0]]).str.contains(r"[1-9]\d?:\d\d|:\d?[1-9]").any():
        return days  # they have their own time of day
    if not days and having("year"):
        fields = (
            having("month", "day") if having("month") else having("day of year", "day", "week", "quarter")[:1]
        )
        days = having("year")[:1] + fields
    days = days or having("day")[:1]
    if days and not finer and repeated(*days):  # a counter, if it tells the rows of a day apart
        counters = [name for name in times + having("prompt", "counters", "row numbers") if name not in days]
        finer = [name for name in counters if repeated(name) and not repeated(*days, name)][:1]
        finer = finer or having("prompt")[:1]
    if (days or clocks) and (not times or having("dates") or len(days + finer) > 1):
        return days + finer
    fields = [name for name in having(*FIELDS) if len(having(*FIELDS)) == 1 or not repeated(name)]
    counters = sorted(having("row numbers", "counters"), key=lambda name: name == INDEX)
    return (times + fields + list(filter(rises, counters)))[:1]


def _is_clock(column: pd.Series) -> bool:
    if column.dtype.kind in "mM":
        return column.dtype.kind == "m"
    cell = str(next(filter(pd.notna, column.array), "")).strip()
    dotted = re.fullmatch(r"\d\d?\.\d\d\.\d\d", cell) and re.search("(?i)time|hour", str(column.name))
    return bool(dotted or re.match(r"\d+:\d\d", cell))


def time_parts(head: pd.DataFrame, names: list[str], roles: dict[str, str]) -> dict[str, str]:
    """The part of the time that each of these columns gives: by its name, or else by its place."""
    parts: dict[str, str] = {}
    for name in names:
        role, numeric = roles.get(name, ""), column_kind(head[name]) == "number"
        largest = np.nanmax(values := floats(head[name], "data"), initial=0) if numeric else 0
        if not numeric:
            part = "clock" if _is_clock(head[name]) or "date" in parts else "date"
        elif not parts and numeric_form(values, name):
            part = "date"
        elif len(names) == 1:
            part = "number"
        elif role in FIELDS and (parts or role not in ("day", "week")):
            part = (
                "day of year"
                if role == "day" and "month" not in map(roles.get, names) and len(parts) == 1
                else role
            )
        elif not parts:
            part = "year" if role not in FIELDS and (len(names) > 2 or 1500 < largest < 2200) else "days"
        elif "year" in parts:
            part = next(
                (field for field in ("month", "day", "hour", "minute") if field not in parts), "second"
            )
        else:
            part = (
                "hour" if "date" in parts and TIME.fullmatch(name.lower()) and largest <= 2400 else "prompt"
            )
        parts["hhmm" if part == "hour" and largest > 24 else part] = name
    usable = {"clock", "prompt", "hour", "hhmm", "minute", "second", "number", "date", "days"}
    if len(parts) < len(names) or "weekday" in parts or ("year" not in parts and set(parts) - usable):
        raise ValueError(
            f"time= (--time) needs a date, a year or a day and then its parts, not {listing(names)}"
        )
    return parts
