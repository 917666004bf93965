"""Read times from one column or several, however they are spelled."""

import re
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from cvxou.data.cells import column_kind, numbers, refuse, text_of
from cvxou.data.rows import Times

FIELDS = ("year", "quarter", "month", "day", "hour", "minute", "second")
PIVOT = 40
"""Two-digit years run from 1940 to 2039."""
DIGITS = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"


@dataclass(frozen=True)
class Stamps:
    """How to read the times. It is settled once, so that all parts of a stream are read alike."""

    columns: tuple[str, ...]
    form: str
    """"number", "serial" (a spreadsheet's count of days), "fields", "duration", "stamp", or a format."""
    local: bool = False
    """Whether to keep the wall clock of stamps that have a zone. Otherwise they become UTC."""

    def read(self, frame: pd.DataFrame, source: str) -> tuple[Times, np.ndarray]:
        """The times of the rows that have one, and which rows those are."""
        cells = _cells(frame, self.columns, self.form)
        times = self._parse(cells, frame, source)
        dated = times.notna().to_numpy()
        if not dated.all():
            blank = (cells if cells.dtype.kind in "fiumM" else text_of(cells)).isna().to_numpy()
            refuse(~dated & ~blank, cells, source, "is not a date or time like the others")
            times = times[dated]
        if self.form != "number":
            return times.to_numpy(), dated
        result = times.to_numpy(dtype=np.int64 if times.dtype.kind in "iu" else float)
        refuse(np.isinf(result), times, source, "is not a finite time")
        return result, dated

    def _parse(self, cells: pd.Series, frame: pd.DataFrame, source: str) -> pd.Series:
        if self.form == "number":
            return numbers(cells, source)
        if self.form == "serial":
            return pd.to_datetime(_floats(cells, source), unit="D", origin="1899-12-30").dt.round("s")
        if self.form == "fields":
            return _from_fields([_floats(frame[column], source) for column in self.columns])
        if self.form == "duration":
            if cells.dtype.kind != "m":
                cells = text_of(cells).str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
            return pd.to_timedelta(cells, errors="coerce")
        if self.form == "stamp":
            stamps = pd.Series(pd.DatetimeIndex(cells), cells.index)
        else:
            text = _respell(text_of(cells))
            text = text.str.replace(OFFSET, r"\1", regex=True) if self.local else text
            form = self.form.replace("%z", "").strip() if self.local else self.form
            stamps = pd.to_datetime(text, format=form, errors="coerce", utc=True)
            if " %H" in form and stamps.hasnans:  # spreadsheets write midnight as the date alone
                stamps = stamps.fillna(
                    pd.to_datetime(text, format=form.split(" %H")[0], errors="coerce", utc=True)
                )
            if "%y" in form:
                stamps = stamps.mask(stamps.dt.year >= 2000 + PIVOT, stamps - pd.DateOffset(years=100))
        return stamps.dt.tz_localize(None) if self.local or not stamps.dt.tz else stamps.dt.tz_convert(None)


def find_stamps(frame: pd.DataFrame, columns: tuple[str, ...], dayfirst: bool | None, source: str) -> Stamps:
    """The reading of these columns that fits the rows at hand."""
    if len(columns) > 1 and kind(frame[columns[0]]) == "number":
        return Stamps(columns, "fields")
    cells = _cells(frame, columns, "")
    if cells.dtype.kind == "m":
        return Stamps(columns, "duration")
    if kind(cells) == "number":
        return Stamps(columns, _numeric_form(_floats(cells, source).dropna(), columns[0]))
    if cells.dtype.kind == "M":
        stamps = Stamps(columns, "stamp")
    elif text_of(cells).dropna().head(1).str.fullmatch(r"\d+:\d\d(:\d\d(\.\d+)?)?").any():
        return Stamps(columns, "duration")
    else:
        stamps = Stamps(columns, _text_form(cells, dayfirst, source))
    # Daily stamps mean the local date; finer ones mean instants, which a clock change must not move.
    local = replace(stamps, local=True)
    wall = local._parse(cells.head(1000), frame, source).dropna().drop_duplicates()
    return local if len(wall) > 1 and (wall - wall.dt.normalize()).nunique() == 1 else stamps


def kind(column: pd.Series) -> str:
    """One of "number", "date" and "text"."""
    if column.dtype.kind in "fiuc":
        return "number"
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return "date"
    return column_kind(map(str, column.dropna().head(1000)))


def _floats(column: pd.Series, source: str) -> pd.Series:
    return pd.Series(numbers(column, source).to_numpy(float, na_value=np.nan), column.index, name=column.name)


def _cells(frame: pd.DataFrame, columns: tuple[str, ...], form: str) -> pd.Series:
    """One cell for each row: a date and a time of day are put side by side."""
    first = frame[columns[0]]
    if len(columns) > 1:
        texts = [text_of(frame[column]).str.replace(r"\.0$", "", regex=True) for column in columns]
        return texts[0].str.cat(texts[1:], sep=" ", na_rep="").rename(", ".join(columns))
    if form in DIGITS.values() and first.dtype.kind == "f":
        return text_of(first).str.replace(r"\.0$", "", regex=True)
    return first.dt.to_timestamp() if isinstance(first.dtype, pd.PeriodDtype) else first


def _from_fields(columns: list[pd.Series]) -> pd.Series:
    names = [str(column.name).lower() for column in columns]
    if not set(names) <= set(FIELDS):
        names = [field for field in FIELDS if field != "quarter"]
    fields = dict(zip(names, columns, strict=False))
    if "year" not in fields:
        raise ValueError(f"time= (--time) needs a year among several columns, not just {', '.join(names)}")
    year, quarter = fields["year"], fields.pop("quarter", 1)
    fields["year"] = year + 1900 * (year < 100) + 100 * (year < PIVOT)
    table = pd.DataFrame({"month": 3 * quarter - 2, "day": 1} | fields)
    return pd.to_datetime(table.dropna(), errors="coerce").reindex(table.index)


def _numeric_form(values: pd.Series, name: str) -> str:
    """Numbers are times as they stand, unless they spell dates as 20240131 or a spreadsheet does."""
    if len(values) and (values % 1 == 0).all() and (form := DIGITS.get(len(str(int(values.iloc[0]))))):
        text = values.head(10_000).astype("int64").astype(str)
        years = pd.to_datetime(text, format=form, errors="coerce").dt.year
        if years.between(1700, 2200).mean() > 0.9:
            return form
    return (
        "serial"
        if re.search("(?i)date|stamp", name) and len(values) and values.between(1e4, 8e4).all()
        else "number"
    )


def _respell(text: pd.Series) -> pd.Series:
    """Quarters, months and weeks (2024Q1, Q1 2024, 2024M01, 2024-W05) as dates."""
    if not text.dropna().head(1).str.fullmatch(r"(?i)\d{4}\W?[QMW]\d\d?|Q\d\W?\d{4}").any():
        return text
    text = text.str.upper().str.replace(r"^(Q\d)\W?(\d{4})$", r"\2\1", regex=True)
    for quarter in range(1, 5):
        text = text.str.replace(rf"\W?Q{quarter}$", f"M{3 * quarter - 2}", regex=True)
    weeks = pd.to_datetime(text.str.replace(r"\W", "", regex=True) + "1", format="%GW%V%u", errors="coerce")
    return text.str.replace(r"\W?M", "-", regex=True).mask(weeks.notna(), weeks.dt.strftime("%Y-%m-%d"))


def _formats(cell: str) -> set[str]:
    """Formats that a date may have. pandas guesses them, but for two-digit years and dates with no day."""
    if re.match(r"\d{4}[-/.]\d\d?(?:$|[-/.]\d\d?(?:$|[T ][\d:.+Z -]+$))", cell):
        return {"ISO8601"}
    if short := re.fullmatch(r"\d\d?([-/. ])(\d\d?|[A-Za-z]+)\1\d\d((?: \d+:.*)?)", cell):
        mark, month, rest = short.groups()
        example = mark.join(["13", month if month.isalpha() else "01", "2000"]) + rest
        forms = {form.replace("%Y", "%y") for form in _formats(example)}
        return forms | {re.sub(r"%d(.%m.)%y", r"%y\1%d", form) for form in forms}
    if monthly := re.fullmatch(r"\w{1,9}(\W)\w{2,4}", cell):
        return {form.replace(" ", monthly[1]) for form in ("%b %Y", "%B %Y", "%b %y", "%m %Y", "%Y %b")}
    with warnings.catch_warnings(action="ignore"):  # it warns when the day has to come first
        guess = guess_datetime_format(cell) or "ISO8601"
    swapped = re.sub(r"^(%[dm])(.)(%[dm])", r"\3\2\1", guess)
    return {guess, swapped, guess.replace("%B", "%b"), guess.replace("%b", "%B")}


def _text_form(cells: pd.Series, dayfirst: bool | None, source: str) -> str:
    text = _respell(text_of(cells)).dropna().drop_duplicates()
    forms = {form for cell in (*text.head(2), *text.iloc[:: len(text) // 5 + 1]) for form in _formats(cell)}
    if forms <= {"ISO8601"}:
        return "ISO8601"
    if dayfirst is not None:
        forms = {form for form in forms if not re.match("%m.%d|%y" if dayfirst else "%d.%m|%y", form)}
    readings = {form: pd.to_datetime(text, format=form, errors="coerce", utc=True) for form in sorted(forms)}
    most = max((dates.count() for dates in readings.values()), default=0)
    if not most:
        refuse(text_of(cells).notna(), cells, source, "is not a date or time in a known spelling")
    readings = {form: dates.dropna() for form, dates in readings.items() if dates.count() == most}
    if not any(re.match("%d.%m|%m.%d", form) for form in readings):
        return next(iter(readings))

    # Every cell reads in more than one way. Trust a reading only if it alone is in order, or evenly spaced.
    for plausible in (_in_order, _even):
        readings = {form: dates for form, dates in readings.items() if plausible(dates)} or readings
    if len(readings) > 1:
        raise ValueError(
            f"{source}, column {cells.name!r}: dates such as {text.iloc[-1]!r} may have the day or the month "
            "first; pass dayfirst=True (--day-first) or dayfirst=False (--month-first)"
        )
    return next(iter(readings))


def _in_order(dates: pd.Series) -> bool:
    return dates.is_monotonic_increasing or dates.is_monotonic_decreasing


def _even(dates: pd.Series) -> bool:
    gaps = dates.sort_values().diff().dropna()
    return len(gaps) > 12 and gaps.max() <= 1.2 * gaps.min()
