"""What each column of a table seems to be, and which columns give the time."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cvxou.data.cells import IDENTIFIER, column_kind, loose_floats, text_of
from cvxou.data.names import INDEX, listing
from cvxou.data.rows import counts_rows
from cvxou.data.stamps import numeric_form

TIME = re.compile(
    r"<?(date|time|date.?time|time.?stamp)(>|\W*[(\[_ ](s|ms|us|ns|secs?|seconds|min|h|utc)\W*)?"
)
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
    identifier = IDENTIFIER.fullmatch(str(column.name))
    if kind == "date":
        return "dates"
    if TIME.fullmatch(name) and text_of(column).notna().any():
        return "times"
    if kind == "text":
        return "path labels" if identifier and column.astype(str).duplicated().any() else "text"
    seen = np.isfinite(values := loose_floats(column))
    if not seen.any():
        return "text" if name == INDEX else "series"
    values, gaps = values[seen], np.diff(values[seen])[np.diff(paths[seen]) == 0]
    whole, repeats = (values % 1 == 0).all(), 1 - len(np.unique(values)) / len(values)
    if whole and values.min() >= 0 and (field := _field(name, values, gaps, before)):
        return field
    if identifier and (whole or repeats > 0.5) and not counts_rows(gaps, share=0.7):
        return "path labels" if repeats else "identifiers"
    if len(gaps) and np.ptp(values) and not gaps.any():
        return "the same within each path"
    if whole and (name == INDEX or len(np.unique(values)) > 24) and numeric_form(values, ""):
        return "dates"
    if name == INDEX and whole:
        return "row numbers"
    monotone = (gaps >= 0).all() or (gaps <= 0).all()
    one_way = len(values) < 2 or (monotone and np.count_nonzero(gaps) > len(gaps) / 2)
    even = counts_rows(np.diff(np.sort(values))) or counts_rows(gaps[gaps != 0], share=0.7)
    if is_index or (MAYBE_TIME.fullmatch(name) and (one_way or even)):
        return "times"
    if counts_rows(gaps, 0.03 if len(gaps) >= 100 else 1e-6):  # a long run may show a clock that was rounded
        return "row numbers" if whole else "times"
    if whole and len(gaps) > 20 and (np.mean(gaps == 1) >= 0.7 or (set(gaps) == {0, 1} and gaps.sum() > 1)):
        return "counters"
    return "text" if getattr(column.dtype, "ordered", None) is False else "series"  # categories


def _field(name: str, values: np.ndarray, gaps: np.ndarray, before: list[str]) -> str:
    """The field of the calendar that a column of whole numbers holds, if any."""
    word = re.sub(r"[\W_]|(nr|no|num|number)$", "", name)
    # A short name may be that of a count. Unlike a count, a field turns back only by starting again.
    ticks = any((back[back > 0] >= max(0.75 * np.ptp(values), 2)).all() for back in (-gaps, gaps))
    for field, (names, short, largest) in FIELDS.items():
        near = ticks and field not in before and (field == "year" or {*FIELDS, "dates"} & {*before})
        if re.fullmatch(f"{names}|{short}" if near else names, word) and values.max() <= largest:
            return field
    return ""


def path_columns(frame: pd.DataFrame, labels: list[str], known: list[str], streamed: bool) -> list[str]:
    """The fewest of these columns that tell the paths apart. In a stream, one may vary only later."""
    in_runs = [key for key in labels if np.mean(np.diff(pd.factorize(frame[key])[0]) == 0) >= 0.5]
    chosen: list[str] = []
    for key in sorted(in_runs or labels[:1], key=lambda key: -frame[key].nunique()):
        splits = distinct(frame, [*known, *chosen, key]) > distinct(frame, known + chosen)
        if splits or (streamed and not known):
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
        values = pd.Series(loose_floats(head[name]))
        falls = (values.groupby([head[key].to_numpy() for key in group]) if group else values).diff() <= 0
        return not falls.any() or (name != INDEX and (values[falls] == values.min()).all())

    clocks = [name for name in having("dates") if _is_clock(head[name])]
    times = sorted(having("times"), key=lambda name: not TIME.fullmatch(name.lower()))
    dates = [name for name in having("dates") if name not in clocks]
    moving = [name for name in dates if not _is_constant(head[name])]  # one date may be that of the export
    days = (moving or ([] if (times or having("year")) and not clocks else dates))[:1]
    days = days or [name for name in times[:1] if time_parts(head, [name], {}).get("date")]
    finer = clocks[:1] or having("hour", "minute", "second")
    if days and finer and text_of(head[days[0]]).str.contains(r"[1-9]\d?:\d\d|:\d?[1-9]").any():
        return days  # they have their own time of day
    if not days and having("year"):
        within = having("day of year", "day", "week", "quarter")[:1]
        days = having("year")[:1] + (having("month", "day") if having("month") else within)
    days = days or having("day")[:1]
    if days and not finer and repeated(*days):  # a counter, if it tells the rows of a day apart
        counters = [name for name in times + having("prompt", "counters", "row numbers") if name not in days]
        finer = [name for name in counters if repeated(name) and not repeated(*days, name)][:1]
        finer = finer or having("prompt")[:1]
    if (days or clocks) and (not times or moving or clocks or len(days + finer) > 1):
        return days + finer
    fields = [name for name in having(*FIELDS) if len(having(*FIELDS)) == 1 or not repeated(name)]
    counters = sorted(having("row numbers", "counters"), key=lambda name: name == INDEX)
    return (times + fields + list(filter(rises, counters)))[:1]


def _is_constant(column: pd.Series) -> bool:
    return len(column) > 1 and str(column.iloc[0]) == str(column.iloc[-1]) and column.nunique() == 1


def _is_clock(column: pd.Series) -> bool:
    if column.dtype.kind in "mM":
        return column.dtype.kind == "m"
    cell = str(next(filter(pd.notna, column.array), "")).strip()
    dotted = re.fullmatch(r"\d\d?\.\d\d\.\d\d", cell) and re.search("(?i)time|hour", str(column.name))
    return bool(dotted or re.match(r"(?!(19|20)\d\d:\d\d$|.* \d+[-/.]\d+[-/.])\d+:\d\d", cell))


def time_parts(frame: pd.DataFrame, names: list[str], roles: dict[str, str]) -> dict[str, str]:
    """The part of the time that each of these columns gives: by its name, or else by its place."""
    parts: dict[str, str] = {}
    for name in names:
        if column_kind(frame[name]) != "number":
            parts["clock" if _is_clock(frame[name]) or "date" in parts else "date"] = name
            continue
        role, largest = roles.get(name, ""), np.nanmax(values := loose_floats(frame[name]), initial=0)
        if not parts and numeric_form(values, name):
            part = "date"
        elif len(names) == 1:
            part = "number"
        elif role in FIELDS and (parts or role not in ("day", "week")):
            of_year = role == "day" and len(parts) == 1 and "month" not in map(roles.get, names)
            part = "day of year" if of_year else role
        elif not parts:
            part = "year" if role not in FIELDS and (len(names) > 2 or 1500 < largest < 2200) else "days"
        elif "year" in parts:
            part = next((key for key in ("month", "day", "hour", "minute") if key not in parts), "second")
        else:
            clock = largest <= 240_000 and not ((values % 100 >= 60) | (values % 10_000 >= 6000)).any()
            part = "hour" if clock and "date" in parts and TIME.fullmatch(name.lower()) else "prompt"
        if part == "hour" and largest > 24:
            part = "hhmm" if largest <= 2400 else "hhmmss"
        parts[part] = name
    usable = {"clock", "prompt", "hour", "hhmm", "hhmmss", "minute", "second", "number", "date", "days"}
    if len(parts) < len(names) or "weekday" in parts or ("year" not in parts and set(parts) - usable):
        raise ValueError(f"time= (--time) needs a date, year or day and then its parts, not {listing(names)}")
    return parts
