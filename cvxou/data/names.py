"""Find columns by name or position, and name them in messages."""

import shlex
from collections.abc import Sequence
from numbers import Integral
from typing import Any

INDEX = "(index)"
"""The name of an index, or of a file's first column, that has none."""
PATH = "(path)"
"""The column that numbers the tables of a list, once they are joined."""


def column_name(label: Any) -> str:
    name = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return INDEX if name in ("Unnamed: 0", "__index_level_0__", "__null_dask_index__") else name.strip()


def position(argument: str, key: Any, names: Sequence[str]) -> int:
    """Where `key` is among `names`. A whole number that is not itself a name counts from 0."""
    if str(key) in names:
        return names.index(str(key))
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    raise ValueError(f"{argument} must be one of {listing(names)}, not {key!r}")


def find_column(wanted: Any, names: Sequence[str], option: str) -> str:
    """A column given by its name, in any letter case, or else by its position, which counts no INDEX."""
    text = column_name(wanted)
    if text in names:
        return text
    names = [name for name in names if name != INDEX]
    if len(alike := [name for name in names if name.casefold() == text.casefold()]) == 1:
        return alike[0]
    if text.isdecimal() and int(text) < len(names):
        return names[int(text)]
    kind = "sheets" if option == "sheet" else "columns"
    raise ValueError(f"{option}= (--{option}) names {wanted!r}, but the {kind} are {listing(names, 20)}")


def advice(option: str, names: Sequence[str]) -> str:
    """An option as it is written in Python and in the command."""
    cells = ",".join(f'"{name}"' if "," in name else name for name in names)
    flag = f"--{option}{'=' if cells.startswith('-') else ' '}{shlex.quote(cells)}"
    return f"{option}={names[0] if len(names) == 1 else list(names)!r} ({flag})"


def skip_advice(line: int) -> str:
    return f"correct it, or ignore the line with skip=[{line}] (--skip-row {line})"


def listing(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
