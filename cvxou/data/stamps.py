"""Read times from one column or several, however they are spelled."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cvxou.data.cells import column_kind, floats, numbers, refuse, text_of
from cvxou.data.clock import DAY, Clock, as_stamps
from cvxou.data.options import Options
from cvxou.data.rows import Times, elapsed

PIVOT = 40
"""Two-digit years run from 1940 to 2039."""
DIGITS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
PACKED = {"month": (100, 100, 12), "quarter": (1, 10, 4)}
"""For 2024.01 and 20241: what makes them whole, the place of the year, and the periods in a year."""
ISO = "%Y %m %d"
FORMS = (
    *(ISO, "%Y %m %d %H", "%Y%m%d %H%M%S", "%Y %b %d", "%b %d %H %M %S %Y", "%y %m %d", "%G W %V %u"),
    *(f"{form} {year}" for form in ("%d %m", "%m %d", "%d %b", "%b %d", "%b") for year in ("%Y", "%y")),
    *("%Y %m", "%m %Y", "%Y %b"),
)
"""The spellings of a date, once `_respell` has taken out its punctuation."""
FILLERS = {"MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN", "ST", "ND", "RD", "TH", "M", "T", "Z"}
SECONDS = {"days": 86400, "hour": 3600, "minute": 60, "second": 1}
CLOCK = r"(?P<h>\d+)[:.](?P<m>\d\d)(?:[:.](?P<s>\d\d(?:[.,]\d+)?))? ?(?:(?P<half>[AP])\.?M\.?)?"
OFFSET = r" ?(?P<utc>Z|UTC|GMT)?(?:(?P<east>[+-]\d\d):?(?P<more>\d\d)?| [A-Z]{1,3}T)?"
STAMP = rf"^(?P<date>.+?)(?:[T ,_]+{CLOCK}{OFFSET})?$"


@dataclass(frozen=True)
class Stamps:
    """How to read the times. It is settled once, so that all parts of a stream are read alike."""

    parts: dict[str, str]
    """The column for each part of the time: "number", "date", "clock", "prompt" or a calendar field."""
    form: str = ""
    """A format for the date; a form that `numeric_form` names; or the day on which weeks start."""
    zone: str = ""
    """That of stamps which carry one. They become UTC, or with no zone here they keep their wall clock."""

    def clock(self) -> Clock:
        """What is known of the time before its steps are seen."""
        kinds = {"number": "numbers", "prompt": "counters", "date": "stamps", "year": "stamps"}
        kind = next((kind for part, kind in kinds.items() if part in self.parts), "durations")
        return Clock(kind=kind, zone=self.zone, source=", ".join(self.parts.values()))

    def read(self, frame: pd.DataFrame, source: str) -> tuple[Times, np.ndarray]:
        """The times of the rows that have one, and which rows those are."""
        cells = {part: frame[name] for part, name in self.parts.items()}
        first = next(iter(cells.values()))
        if list(cells) == ["number"]:
            real = numbers(first, source)
            known = real.notna().to_numpy()
            times = real.to_numpy(np.int64 if real.dtype.kind in "iu" else float, na_value=0)
            refuse(np.isinf(times), first, source, "is not a finite time")
            return times[known], known
        times = self.parse(cells, source)
        if not (known := ~pd.isna(times)).all():
            shown = pd.concat(map(text_of, cells.values()), axis=1)[~known].dropna(how="all").fillna("")
            shown = pd.Series(map(" ".join, shown.to_numpy()), shown.index, object, ", ".join(shown.columns))
            refuse(np.ones(len(shown)), shown, source, "is not a date or time like the others")
        return times[known], known

    def parse(self, cells: dict[str, pd.Series], source: str) -> Times:
        real = {
            part: floats(column, source) for part, column in cells.items() if part not in ("date", "clock")
        }
        start: Any = np.timedelta64(0, "us")
        if "date" in cells or "year" in cells:
            start = self._dates(cells["date"], source) if "date" in cells else _from_fields(real, self.form)
        if "prompt" in real:
            days = real["days"] if "days" in real else elapsed(np.datetime64(0, "D"), start) / DAY
            return days + 1j * real["prompt"]
        if "hhmmss" in real:
            real["hhmm"], real["second"] = divmod(real["hhmmss"], 100)
        if "hhmm" in real:
            real["hour"], real["minute"] = divmod(np.where(real["hhmm"] > 2400, np.nan, real["hhmm"]), 100)
        for part in SECONDS.keys() & real.keys():
            start = start + _duration(real[part] * SECONDS[part])
        if (clock := cells.get("clock")) is None:
            return start
        if clock.dtype.kind == "m":
            return start + pd.TimedeltaIndex(clock).to_numpy()
        return start + _duration(_seconds(_split(clock, f"^(?:0 DAYS )?{CLOCK}$")))

    def _dates(self, cells: pd.Series, source: str) -> Times:
        if self.form == "serial":
            return np.datetime64("1899-12-30") + _duration(np.round(86400 * floats(cells, source)))
        if self.form in PACKED:
            scale, place, _ = PACKED[self.form]
            year, period = divmod(np.round(scale * floats(cells, source)), place)
            return _from_fields({"year": year, self.form: period}, "")
        if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
            return as_stamps(pd.Index(cells), self.zone)
        for unit in ("us", "ns") if self.form == ISO else ():
            with suppress(pa.ArrowException):  # the usual spelling, which Arrow reads ten times as fast
                return np.asarray(pa.array(cells).cast(pa.timestamp(unit, self.zone or None)))
        found = _split(cells, STAMP)
        codes, text = pd.factorize(found["date"], use_na_sentinel=False)
        dates = _in_form(pd.Series(text), self.form).to_numpy()[codes]
        east = _real(found["east"]) * 3600 * bool(self.zone)
        east += np.copysign(_real(found["more"]) * 60 * bool(self.zone), east)
        return dates + _duration(np.nan_to_num(_seconds(found)) - east)


def _split(cells: pd.Series, pattern: str) -> pd.DataFrame:
    """The pattern's groups in each cell. Of an interval, such as 10:00 - 11:00, the start is taken."""
    text = text_of(cells).str.upper()
    text = text.str.replace(r"^(.{4,}?\w) (?:-|–|TO|/) \d.*|^(\d+)\.0$", r"\1\2", regex=True)
    return text.astype(pd.ArrowDtype(pa.string())).str.extract(pattern)


def _real(text: pd.Series, blank: float = 0.0) -> np.ndarray:
    text = text.mask(text == "").str.replace(",", ".")
    return text.astype("float64[pyarrow]").to_numpy(float, na_value=blank)


def _seconds(found: pd.DataFrame) -> np.ndarray:
    hours, half = _real(found["h"], np.nan), found["half"].fillna("").to_numpy(str)
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "P"))
    return 3600 * hours + 60 * _real(found["m"]) + _real(found["s"])


def _duration(seconds: np.ndarray) -> Times:
    return np.where(np.abs(seconds) < 1e12, np.round(seconds * 1e6), np.nan).astype("m8[us]")


def _from_fields(fields: dict[str, np.ndarray], week_start: str) -> Times:
    year = fields["year"] + 1900 * (fields["year"] < 100) + 100 * (fields["year"] < PIVOT)
    month = fields.get("month", 3 * fields.get("quarter", 1) - 2)
    table = pd.DataFrame({"year": year, "month": month, "day": fields.get("day", 1)})
    dates = pd.to_datetime(table.dropna(), errors="coerce").reindex(table.index).to_numpy("M8[D]")
    if "week" in fields:  # week 1 holds 4 January
        dates = np.busday_offset(dates + 3, 0, "backward", week_start or "Mon")
    days = 7 * (fields.get("week", 1) - 1) + fields.get("day of year", 1) - 1
    return dates + _duration(np.array(DAY * days))


def find_stamps(frame: pd.DataFrame, parts: dict[str, str], options: Options, source: str) -> Stamps:
    """The reading of these columns that fits the rows at hand."""
    if options.zone and not _zone_name(options.zone):
        raise ValueError(f"zone= (--zone) must be a name such as 'Europe/Paris', not {options.zone!r}")
    if "week" in parts:  # ISO weeks start on Monday, and those of epidemiologists on Sunday
        cells = {part: frame[name] for part, name in parts.items()}
        gaps = {day: np.abs(np.diff(Stamps(parts, day).parse(cells, source))) for day in ("Mon", "Sun")}
        return Stamps(parts, max(gaps, key=lambda day: np.sum(gaps[day] == np.timedelta64(1, "W"))))
    if "date" not in parts:
        return Stamps(parts)
    column = frame[parts["date"]]
    if column_kind(column) == "number":
        return Stamps(parts, numeric_form(floats(column, source), parts["date"]))
    # New data keep their wall clock if the fit's times had no zone.
    wall = options.clock and options.clock.dated and not (options.clock.zone or options.zone)
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        zone = getattr(column.iloc[column.notna().argmax()], "tzinfo", None)
        return Stamps(parts, zone="" if wall or not zone else _zone_name(str(zone)) or "UTC")
    found = _split(column.dropna().head(1000), STAMP)
    # Daily stamps mean the local date; finer ones mean instants, which a clock change must not move.
    wall = wall or found["date"].nunique() > 1 == len(set(_seconds(found)))
    zone = "UTC" if ((found["utc"] + found["east"]) != "").any() and not wall else ""
    return Stamps(parts, _text_form(column, found["date"], options.dayfirst, source), zone)


def _zone_name(zone: str) -> str:
    """Empty unless pandas can find the zone by this name."""
    with suppress(KeyError, ValueError, TypeError, OSError):
        return pd.Timestamp(0, tz=zone).tz and zone
    return ""


def numeric_form(values: np.ndarray, name: str) -> str:
    """The form of numbers that spell dates: 20240131, 2024.01 or a spreadsheet's count of days. Or empty."""
    if not len(values := values[np.isfinite(values)][:10_000]):
        return ""
    if (values % 1 == 0).all() and (form := DIGITS.get(len(str(int(values[0]))))):
        years = pd.to_datetime(values.astype(np.int64).astype(str), format=form, errors="coerce").year
        if np.mean((years >= 1700) & (years <= 2200)) > 0.9:
            return form
    for field, (scale, place, periods) in PACKED.items():
        year, period = divmod(np.round(scale * values, 3), place)
        if (abs(year - 1950) <= 250).all() and set(period) == set(range(1, periods + 1)):
            return field
    return "serial" if re.search("(?i)date", name) and (abs(values - 45_000) < 35_000).all() else ""


def _respell(date: str) -> str:
    """A date's numbers and its month's first letters, a space apart. A quarter or a week gives its start."""
    date = re.sub(r"^(Q\d)\W?(\d{4})$", r"\2\1", date)
    date = re.sub(r"Q(\d)$", lambda quarter: f" {3 * int(quarter[1]) - 2}", date)
    words = [word[:3] if word.isalpha() else word for word in re.findall(r"\d+|[^\W\d]+", date)]
    return " ".join(word for word in words if word not in FILLERS) + " 1" * ("W" in words)


def _in_form(text: pd.Series, form: str) -> pd.Series:
    dates = pd.to_datetime(text.astype(object).map(_respell, "ignore"), format=form, errors="coerce")
    late = "%y" in form and dates.dt.year >= 2000 + PIVOT
    return dates.mask(late, dates - pd.DateOffset(years=100)) if np.any(late) else dates


def _text_form(column: pd.Series, head: pd.Series, dayfirst: bool | None, source: str) -> str:
    """The form that reads the most dates. `head` holds those of the first rows."""
    barred = {None: (), True: ("%m %d", "%y"), False: ("%d %m", "%y")}[dayfirst]
    some = [_respell(date) for date in head.dropna().iloc[:: len(head) // 5 + 1]]
    forms = [
        form for form in FORMS if not form.startswith(barred) and any(_reads(form, date) for date in some)
    ]
    if not forms:
        refuse(text_of(column).notna(), column, source, "is not a date or time in a known spelling")
    if len(forms) < 2:
        return (forms or [ISO])[0]
    text = _split(column, STAMP)["date"].dropna().drop_duplicates()  # it may take all of them to tell
    readings = {form: _in_form(text, form).dropna() for form in forms}
    most = max(map(len, readings.values()))
    readings = {form: dates for form, dates in readings.items() if len(dates) == most}
    # Of several readings, trust one only if it alone is in order, or evenly spaced.
    for plausible in (lambda dates: dates.is_monotonic_increasing or dates.is_monotonic_decreasing, _even):
        readings = {form: dates for form, dates in readings.items() if plausible(dates)} or readings
    if len({dates.to_numpy().tobytes() for dates in readings.values()}) > 1:
        raise ValueError(
            f"{source}, column {column.name!r}: dates such as {text.iloc[-1]!r} may have the day or the "
            "month first; pass dayfirst=True (--day-first) or dayfirst=False (--month-first)"
        )
    return next(iter(readings))


def _reads(form: str, date: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.strptime(date, form))
    return False


def _even(dates: pd.Series) -> bool:
    gaps = dates.sort_values().diff().dropna()
    return len(gaps) > 12 and gaps.max() <= 1.2 * gaps.min()
