"""Rows of values with their times and paths: what every kind of input becomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvxou.checks import Array

Times = NDArray[Any]
"""datetime64, timedelta64, or numbers. Integers stay integers, so that nanosecond counts lose nothing."""


@dataclass(frozen=True)
class Rows:
    values: NDArray[Any]
    """(rows, series), of any real type and layout."""
    times: Times | None = None
    groups: NDArray[Any] | None = None
    """The label of each row's path."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Rows":
        times, groups = (None if column is None else column[rows] for column in (self.times, self.groups))
        return Rows(self.values[rows], times, groups)


def join(blocks: Sequence[Rows]) -> Rows:
    """The blocks end to end. A single block is not copied."""
    if len(blocks) == 1:
        return blocks[0]
    columns: Any = zip(*((block.values, block.times, block.groups) for block in blocks), strict=True)
    values, times, groups = (None if column[0] is None else np.concatenate(column) for column in columns)
    return Rows(np.asarray(values), times, groups)


def elapsed(before: Times, after: Times) -> Array:
    """after - before, in seconds for time stamps."""
    gaps = after - before
    return gaps / np.timedelta64(1, "s") if gaps.dtype.kind == "m" else gaps.astype(float)


def show(time: Any) -> str:
    """A time as people write it."""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, unit="auto")).replace("T", " ")
    if isinstance(time, np.timedelta64):
        return f"{time / np.timedelta64(1, 's'):.15g} s"
    return f"{time:.15g}" if isinstance(time, np.floating) else str(time)


def find_column(wanted: Any, names: Sequence[str], option: str) -> int:
    """The position of a column given by its name, in any letter case, or else by its position."""
    text = str(wanted).strip()
    if text in names:
        return names.index(text)
    alike = [j for j, name in enumerate(names) if name.casefold() == text.casefold()]
    if len(alike) == 1:
        return alike[0]
    if text.isdecimal() and int(text) < len(names):
        return int(text)
    raise ValueError(f"{option}= (--{option}) names {wanted!r}, but the columns are {listing(names, 20)}")


def listing(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def position(argument: str, key: Any, names: Sequence[str]) -> int:
    """Where `key` is among `names`. A whole number that is not itself a name counts from 0."""
    if str(key) in names:
        return names.index(str(key))
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    raise ValueError(f"{argument} must be one of {listing(names)}, not {key!r}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def counts_rows(gaps: Array, tolerance: float = 1e-6) -> Any:
    """Whether each column of differences comes from a counter or a clock: nine in ten are equal and not 0."""
    if len(gaps) < 4:
        return False
    middle = np.sort(gaps, axis=0)[len(gaps) // 2]
    return np.mean(np.abs(gaps - middle) < tolerance * np.abs(middle), axis=0) >= 0.9
