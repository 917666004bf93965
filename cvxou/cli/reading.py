"""The options that say how a file is read, for every command that reads one."""

import csv
from argparse import ArgumentParser, Namespace
from typing import Any

KEYWORDS = (
    *("dt", "time", "columns", "inputs", "group", "long", "missing", "skip", "header", "sheet"),
    *("separator", "decimal", "encoding", "dayfirst", "zone", "scheduler"),
)


def names(text: str) -> list[str]:
    """Names between commas; one that holds a comma goes in double quotes."""
    return next(csv.reader([text], skipinitialspace=True), [])


def names_or_none(text: str) -> list[str] | bool:
    return text != "none" and names(text)


def add_reading_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("reading").add_argument
    many: dict[str, Any] = {"type": names, "action": "extend", "metavar": "NAMES"}
    lines: dict[str, Any] = many | {"metavar": "LINES", "dest": "skip"}
    guessed: dict[str, Any] = {"type": names_or_none, "metavar": "NAMES"}
    add("--dt", type=float, help="the length of one step, which sets the unit of time")
    add("--time", **guessed, help="the time column; several, as in year,month or day,beep; or none")
    add("--columns", **many, help="the series to fit, as in a,b,c")
    add("--inputs", **many, help="columns that drive the series and are not modelled")
    add("--group", **guessed, help="the columns that say which path a row belongs to, or none")
    add("--long", **guessed, help="in a table with a row for each series and time: NAME or NAME,VALUE")
    add("--missing", type=names_or_none, metavar="CODES", help="as in --missing=-999,refused; or none")
    add("--skip-row", **lines, help="lines to ignore, as in 2,10-20,500-")
    add("--header", type=names_or_none, metavar="LINES", help="the lines that name the columns, or none")
    add("--sheet", metavar="NAME", help="the sheet of an xlsx file")
    add("--separator", metavar="MARK", help="the mark between cells, or tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if the file leaves a doubt")
    add("--encoding", metavar="NAME", help="of a text file, such as cp1252 or utf-16 (default: utf-8)")
    add("--day-first", action="store_const", const=True, dest="dayfirst", help="01/02/2024 is 1 February")
    add("--month-first", action="store_const", const=False, dest="dayfirst", help="01/02/2024 is 2 January")
    add("--zone", metavar="NAME", help="the time zone of local times, such as Europe/Paris")
    add("--scheduler", metavar="ADDRESS", help="read the data on this Dask cluster")


def reading_options(options: Namespace) -> dict[str, Any]:
    """The keywords of `cvxou.data.read` that were given."""
    return {name: value for name in KEYWORDS if (value := getattr(options, name)) is not None}
