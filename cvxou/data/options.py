"""The reading options, checked and put in one form."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cvxou import checks

MOST_COLUMNS = 100_000


@dataclass(frozen=True)
class Options:
    """Columns are in lists, which are empty if the user said that there are none, and None if they did not say."""

    time: list[Any] | None
    columns: list[Any] | None
    inputs: list[Any]
    group: list[Any] | None
    long: list[Any] | None
    words: tuple[str, ...]
    """Further words for a missing value, in lower case."""
    skip: list[range]
    header: list[int] | None
    sheet: str | int | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    dayfirst: bool | None
    threads: int

    def __post_init__(self) -> None:
        checks.choice("decimal", self.decimal or ".", (".", ","))
        if self.separator is not None and not re.fullmatch(r"[\t !#-/:-@[-`{-~]", str(self.separator)):
            raise ValueError(
                f"separator= (--separator) must be one mark, or tab or space, not {self.separator!r}"
            )

    def skips(self, first: int, last: int) -> bool:
        return any(lines.start <= last and first < lines.stop for lines in self.skip)

    def refuse_unless(self, kind: str) -> None:
        """Refuse options that do not apply to this kind of input."""
        for option, kinds in APPLY.items():
            if kind not in kinds.split(" and ") and getattr(self, option) not in (None, []):
                raise ValueError(f"{option}= applies only to {kinds} files")

    def limit_width(self, source: str, shape: tuple[int, ...], spare: int = 10) -> None:
        """Refuse a table that is too wide before it is read. A few named columns may not be series."""
        if self.columns is None and shape[-1] > checks.MAX_SERIES + spare:
            checks.series_limit(source, shape)
        if shape[-1] > MOST_COLUMNS:
            raise ValueError(f"{source} has {shape[-1]:,} columns, past the limit of {MOST_COLUMNS:,}")


APPLY = dict.fromkeys(("skip", "header", "decimal"), "text and xlsx") | {"sheet": "xlsx"}
APPLY |= dict.fromkeys(("separator", "encoding"), "text")


def as_list(value: Any) -> list[Any] | None:
    if value is None or value is False:
        return None if value is None else []
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]


def line_ranges(option: str, lines: Any) -> list[range]:
    """Lines counted from 1, given as numbers, as ranges, or as text such as "7", "10-20" and "500-"."""
    ranges = []
    for item in [lines] if isinstance(lines, range) else as_list(lines) or ():
        if not isinstance(item, range):
            if not (found := re.fullmatch(r"([1-9]\d*)(-([1-9]\d*)?)?", str(item))):
                raise ValueError(
                    f"{option} must be lines from 1 on, such as 7, '10-20' or '500-', not {item!r}"
                )
            item = range(int(found[1]), int(found[3] or (2**62 if found[2] else found[1])) + 1)
        ranges += [item] if item.step == 1 else [range(line, line + 1) for line in item]
    return ranges


@contextmanager
def reading(name: str, *failures: type[Exception]) -> Iterator[None]:
    """Turn a library's failure to read a file into one line that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {getattr(error, 'encoding', 'utf-16').upper()} text; pass its encoding, such as "
            "encoding='cp1252' (--encoding cp1252) for Windows text, or encoding='utf-16' (--encoding utf-16)"
        ) from None
    except (OSError, EOFError, zlib.error, *failures) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise ValueError(f"cannot read {name}: {reason}") from None
