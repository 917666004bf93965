"""Put rows in time order, or check that they are, and find where each path starts."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxou.data.rows import Rows, show


def sort(rows: Rows) -> tuple[Rows, tuple[str, ...]]:
    """Rows by path, in order of first appearance, and then by time; and a note if time ran otherwise."""
    if rows.groups is not None:
        runs = np.flatnonzero(np.r_[True, rows.groups[1:] != rows.groups[:-1]])
        numbers: dict[Any, int] = {}
        run_paths = [numbers.setdefault(label, len(numbers)) for label in rows.groups[runs].tolist()]
        paths = np.repeat(run_paths, np.diff(runs, append=len(rows)))
        if len(numbers) < len(runs):
            rows, paths = rows[np.argsort(paths, kind="stable")], np.sort(paths)
    else:
        paths = np.broadcast_to(0, len(rows))
    if rows.times is None:
        return rows, ()
    within = paths[1:] == paths[:-1]
    falls = (rows.times[1:] < rows.times[:-1])[within]
    if not falls.any():
        return rows, ()
    order = slice(None, None, -1) if falls.all() and within.all() else np.lexsort((rows.times, paths))
    found = "newest first" if falls.all() else "out of order"
    return rows[order], (f"The rows were {found}, and were put in time order.",)


@dataclass
class Outline:
    """The length, the ends and the paths of a run of rows, built up from shorter runs."""

    rows: int = 0
    starts: dict[Any, int] = field(default_factory=dict)
    """The first row of each path, by its label."""
    first_time: Any = None
    last_time: Any = None

    @staticmethod
    def of(block: Rows, source: str) -> "Outline":
        outline = Outline(len(block), {None: 0})
        within = np.broadcast_to(True, len(block) - 1)
        if block.groups is not None:
            within = block.groups[1:] == block.groups[:-1]
            starts = np.flatnonzero(np.r_[True, ~within])
            outline.starts = {}
            for label, row in zip(block.groups[starts].tolist(), starts.tolist(), strict=True):
                outline._start(label, row, source)
        if block.times is not None:
            outline.first_time, outline.last_time = block.times[[0, -1]]
            for row in np.flatnonzero(within & (block.times[1:] <= block.times[:-1]))[:1]:
                label = None if block.groups is None else block.groups[row]
                _check_step(block.times[row], block.times[row + 1], label, source)
        return outline

    def extend(self, other: "Outline", source: str) -> None:
        for label, row in other.starts.items():
            if row or not self.rows or label != next(reversed(self.starts)):
                self._start(label, self.rows + row, source)
            elif self.last_time is not None:
                _check_step(self.last_time, other.first_time, label, source)
        if other.rows:
            self.first_time = self.first_time if self.rows else other.first_time
            self.rows, self.last_time = self.rows + other.rows, other.last_time

    def _start(self, label: Any, row: int, source: str) -> None:
        if label in self.starts:
            raise ValueError(
                f"{source}: path {label} resumes after another; streamed input must be in order of path"
            )
        self.starts[label] = row


def _check_step(before: Any, after: Any, label: Any, source: str) -> None:
    place = source if label is None else f"{source}, path {label}"
    if after == before:
        raise ValueError(
            f"{place}: the time {show(after)} is repeated; if the rows hold several paths pass group= "
            "(--group), and to ignore the times pass time=False (--time none)"
        )
    if after < before:
        raise ValueError(
            f"{place}: rows are out of order, with {show(after)} after {show(before)}; "
            "streamed input must already be in time order"
        )
