"""Read times from one column or several, however they are spelled."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from cvxou.data.cells import column_kind, floats, numbers, refuse, text_of
from cvxou.data.clock import DAY, Clock, as_stamps
from cvxou.data.options import Options
from cvxou.data.rows import Times, elapsed

PIVOT = 40
"""Two-digit years run from 1940 to 2039."""
DIGITS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
PACKED = {
    "2024.01": lambda numbers: 100 * numbers,
    "01.2024": lambda numbers: 1e6 * (numbers % 1) + numbers // 1,
    "20241": lambda numbers: 100 * (numbers // 10) + 3 * (numbers % 10) - 2,
}
"""Months and quarters that are written as one number, and how to make 202401 of them."""
SECONDS = {"days": 86400, "hour": 3600, "minute": 60, "second": 1}
CLOCK = r"(?P<h>\d+)[:.](?P<m>\d\d)(?:[:.](?P<s>\d\d(?:[.,]\d+)?))? ?(?:(?P<half>[AP])\.?M\.?)?"
OFFSET = r" ?(?P<utc>Z|UTC|GMT)?(?:(?P<east>[+-]\d\d):?(?P<more>\d\d)?| [A-Z]{1,3}T)?"
STAMP = rf"^(?P<date>.+?)(?:(?: AT |[T ,_]+){CLOCK}{OFFSET})?$"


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
            year, month = divmod(np.round(PACKED[self.form](floats(cells, source))), 100)
            return _from_fields({"year": year, "month": month}, "")
        if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
            return as_stamps(pd.Index(cells), self.zone)
        for unit in ("us", "ns") if self.form == "ISO8601" else ():
            with suppress(pa.ArrowException):  # the usual spelling, which Arrow reads ten times as fast
                return np.asarray(pa.array(cells).cast(pa.timestamp(unit, self.zone or None)))
        found = _split(cells, STAMP)
        codes, text = pd.factorize(found["date"], use_na_sentinel=False)
        dates = _in_form(_respell(pd.Series(text)), self.form).to_numpy()[codes]
        east = _real(found["east"]) * 3600 * bool(self.zone)
        east += np.copysign(_real(found["more"]) * 60 * bool(self.zone), east)
        return dates + _duration(np.nan_to_num(_seconds(found)) - east)


def _split(cells: pd.Series, pattern: str) -> pd.DataFrame:
    """The pattern's groups in each cell. Of an interval, such as 10:00 - 11:00, the start is taken."""
    text = text_of(cells).str.upper()
    text = text.str.replace(r"^(.{4,}?\w) (?:-|–|TO|/) \d.*|^(\d+)\.0$", r"\1\2", regex=True)
    text = text.str.replace(r"(^|\s)(\d\d?) ?([AP]M)$", r"\1\2:00\3", regex=True)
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
    digits, named = len(str(int(values.max()))), re.search("(?i)date", name)
    forms = [DIGITS.get(digits, ""), "%y%m%d" if named and digits == 6 else ""]
    for form in filter(None, forms if (values % 1 == 0).all() else ()):
        years = _in_form(pd.Series(values.astype(np.int64).astype(str)), form).dt.year
        if np.mean(abs(years - 1950) <= 250) > 0.9:
            return form
    for form, unpack in PACKED.items():
        year, month = divmod(np.round(unpack(values), 3), 100)
        if (abs(year - 1950) <= 250).all() and set(month) in ({1, 4, 7, 10}, set(range(1, 13))):
            return form
    return "serial" if named and (abs(values - 45_000) < 35_000).all() else ""


def _respell(text: pd.Series) -> pd.Series:
    """Quarters, months and weeks (2024Q1, Q1 2024, 2024M01, 2024:01, 2024-W05) as dates."""
    text = text.astype("string[pyarrow]")
    if not text.dropna().head(1).str.fullmatch(r"\d{4}\W?[QMW:]\d\d?|Q\d\W?\d{4}").any():
        return text
    text = text.str.replace(r"^(Q\d)\W?(\d{4})$", r"\2\1", regex=True)
    for quarter in range(1, 5):
        text = text.str.replace(rf"\W?Q{quarter}$", f"M{3 * quarter - 2}", regex=True)
    weeks = pd.to_datetime(text.str.replace(r"\W", "", regex=True) + "1", format="%GW%V%u", errors="coerce")
    return text.str.replace(r"\W?M|:", "-", regex=True).mask(weeks.notna(), weeks.dt.strftime("%Y-%m-%d"))


def _in_form(text: pd.Series, form: str) -> pd.Series:
    text = text.astype("string").str.zfill(6) if form == "%y%m%d" else text
    dates = pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.tz_localize(None)
    late = "%y" in form and dates.dt.year >= 2000 + PIVOT
    return dates.mask(late, dates - pd.DateOffset(years=100)) if np.any(late) else dates


def _formats(cell: str) -> set[str]:
    """Formats that a date may have. pandas guesses them, but for two-digit years and dates with no day."""
    if re.match(r"\d{4}[-/.]\d\d?(?:$|[-/.]\d\d?(?:$|[T ][\d:.+Z -]+$))", cell):
        return {"ISO8601"}
    if short := re.fullmatch(r"\d\d?([-/. ])(\d\d?|[A-Z]+)\1\d\d", cell):
        example = short[1].join(["13", short[2] if short[2].isalpha() else "01", "2000"])
        forms = {form.replace("%Y", "%y") for form in _formats(example)}
        return forms | {re.sub(r"%d(.%m.)%y", r"%y\1%d", form) for form in forms}
    if monthly := re.fullmatch(r"\w{1,9}(\W)\w{2,4}", cell):
        return {form.replace(" ", monthly[1]) for form in ("%b %Y", "%B %Y", "%b %y", "%m %Y", "%Y %b")}
    with warnings.catch_warnings(action="ignore"):  # it warns when the day has to come first
        guess = guess_datetime_format(cell.title().replace("Utc", "UTC")) or "ISO8601"
    swapped = re.sub(r"(?<!%Y.)(?<!%Y)(%[dm])(.)(%[dm])", r"\3\2\1", guess)
    return {guess, swapped, guess.replace("%B", "%b"), guess.replace("%b", "%B")}


def _text_form(column: pd.Series, head: pd.Series, dayfirst: bool | None, source: str) -> str:
    text = _respell(head).dropna()
    forms = {form for cell in (*text.head(2), *text.iloc[:: len(text) // 5 + 1]) for form in _formats(cell)}
    if forms <= {"ISO8601"}:
        return "ISO8601"
    if dayfirst is not None:
        forms = {
            form for form in forms if not re.search("(?<!Y.)%m.%d|^%y" if dayfirst else "%d.%m|^%y", form)
        }
    text = _respell(_split(column, STAMP)["date"].dropna().drop_duplicates())  # it may take all to tell
    readings = {form: _in_form(text, form).dropna() for form in sorted(forms)}
    if not (most := max(map(len, readings.values()), default=0)):
        refuse(text_of(column).notna(), column, source, "is not a date or time in a known spelling")
    readings = {form: dates for form, dates in readings.items() if len(dates) == most}
    # Of several readings, trust one only if it alone is in order, or evenly spaced.
    for plausible in (lambda dates: dates.is_monotonic_increasing or dates.is_monotonic_decreasing, _even):
        readings = {form: dates for form, dates in readings.items() if plausible(dates)} or readings
    if len({dates.to_numpy().tobytes() for dates in readings.values()}) > 1 and "%m" in "".join(readings):
        raise ValueError(
            f"{source}, column {column.name!r}: dates such as {text.iloc[-1]!r} may have the day or the "
            "month first; pass dayfirst=True (--day-first) or dayfirst=False (--month-first)"
        )
    return next(iter(readings))


def _even(dates: pd.Series) -> bool:
    gaps = dates.sort_values().diff().dropna()
    return len(gaps) > 12 and gaps.max() <= 1.2 * gaps.min()
