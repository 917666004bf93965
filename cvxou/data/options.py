"""The reading options, checked and put in one form, and the errors that all kinds of input share."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from types import SimpleNamespace
from typing import Any

from cvxou import checks

MOST_COLUMNS = 100_000
HEAD_ROWS = 1000
"""The part that a column plays is judged from this many rows."""
APPLY = dict.fromkeys(("skip", "header", "decimal"), "text and xlsx") | {"sheet": "xlsx"}
APPLY |= dict.fromkeys(("separator", "encoding"), "text")


class Options(SimpleNamespace):
    """The arguments of `read`, and `notes` on what was done.

    Columns and lines are in lists, which are empty if the user said that there are none, and None if they did
    not say. Values that were passed in place of columns are in `apart`.
    """

    def __init__(self, **given: Any) -> None:
        super().__init__(**given, notes=[], apart={}, codes=[], words=[])
        self.dt = None if given["dt"] is None else checks.number("dt", given["dt"])
        for option in ("time", "inputs"):
            if _holds_values(option, given[option], bool(given["clock"])):
                self.apart[option], given[option] = given[option], False
        for option in ("time", "columns", "inputs", "group", "long", "missing"):
            setattr(self, option, _as_list(given[option]))
        for item in self.missing or ():
            try:
                self.codes.append(float(item))
            except (TypeError, ValueError):
                self.words.append(str(item).strip().lower())
        self.skip, header = _ranges("skip", given["skip"]), _ranges("header", given["header"])
        self.header = None if given["header"] is None else [line for lines in header for line in lines[:999]]
        self.separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(mark := given["separator"]), mark)
        checks.choice("decimal", self.decimal or ".", (".", ","))
        if mark is not None and not re.fullmatch(r"[\t !#-/:-@[-`{-~]", str(self.separator)):
            raise ValueError(f"separator= (--separator) must be one mark, or tab or space, not {mark!r}")

    def skips(self, first: int, last: int = 0) -> bool:
        """Whether a line is to be ignored, or any from the first to the last."""
        return any(lines.start <= (last or first) and first < lines.stop for lines in self.skip)

    def refuse_unless(self, kind: str) -> None:
        """Refuse options that do not apply to this kind of input."""
        for option, kinds in APPLY.items():
            if kind not in kinds and getattr(self, option) not in (None, []):
                raise ValueError(f"{option}= applies only to {kinds} files")

    def limit_width(self, source: str, shape: tuple[int, ...]) -> None:
        """Refuse a table that is too wide before it is read. A few of its columns may not be series."""
        if self.columns is None and shape[-1] > checks.MAX_SERIES + 10:
            checks.series_limit(source, shape)
        if shape[-1] > MOST_COLUMNS:
            raise ValueError(f"{source} has {shape[-1]:,} columns, past the limit of {MOST_COLUMNS:,}")


def _holds_values(option: str, value: Any, new_data: bool) -> bool:
    """Whether `time` or `inputs` holds the values themselves, and does not name columns."""
    if value is True or not (value is None or isinstance(value, Integral) or hasattr(value, "__len__")):
        raise ValueError(f"{option} must be a column, several columns or an array, not {value!r}")
    if not isinstance(value, list | tuple):
        return not isinstance(value, str | Integral | None)
    # A fit needs four times, so fewer numbers than that are positions.
    positions = option == "inputs" or (len(value) < 4 and not new_data)
    keys = all(isinstance(key, str | Integral if positions else str) for key in value)
    return not (keys and len(set(value)) == len(value) <= (6 if option == "time" else checks.MAX_SERIES))


def _as_list(value: Any) -> list[Any] | None:
    if value is None or value is False:
        return None if value is None else []
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]


def _ranges(option: str, lines: Any) -> list[range]:
    """Lines counted from 1, given as numbers, as ranges, or as text such as "7", "10-20" and "500-"."""
    ranges = []
    for item in [lines] if isinstance(lines, range) else _as_list(lines) or ():
        if found := re.fullmatch(r"([1-9]\d*)(-(\d*))?", str(item)):
            item = range(int(found[1]), int(found[3] or (2**62 if found[2] else found[1])) + 1)
        if not isinstance(item, range) or not item:
            raise ValueError(f"{option} must be lines from 1 on, such as 7, '10-20' or '500-', not {item!r}")
        ranges += [item] if item.step == 1 else [range(line, line + 1) for line in item]
    return ranges


@contextmanager
def reading(name: str, *failures: type[Exception]) -> Iterator[None]:
    """Turn a library's failure to read a file into one line that names the file."""
    failures += (OSError, EOFError, zlib.error)
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {getattr(error, 'encoding', 'utf-16').upper()} text; pass its encoding, such as "
            "encoding='cp1252' (--encoding cp1252) for Windows text, or encoding='utf-16' (--encoding utf-16)"
        ) from None
    except failures as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise ValueError(f"cannot read {name}: {reason}") from None
