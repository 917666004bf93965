"""What is known about the data, and the one way to pass over it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from cvxou.checks import Array, Index
from cvxou.data.chunks import LEAD, Chunk, chunk_rows
from cvxou.runtime import ordered_map

Result = TypeVar("Result")


@dataclass(frozen=True)
class Panel:
    names: tuple[str, ...]
    rows: int
    path_starts: Index
    path_names: tuple[str, ...]
    dt: float
    unit: str
    step_sample: Array
    first: Array
    last: Array
    last_time: str
    notes: tuple[str, ...]
    values: Array
    threads: int

    def reduce(self, function: Callable[[Chunk], Result], label: str) -> Result:
        size = chunk_rows(len(self.names))

        def apply(start: int) -> Result:
            lead = min(start, LEAD)
            rows = np.arange(start - lead, min(start + size, self.rows))
            paths = np.searchsorted(self.path_starts, rows, side="right") - 1
            steps = np.where(self.path_starts[paths] == rows, 0.0, self.dt)
            return function(Chunk(self.values[start - lead : start + size], steps, paths, start, lead))

        return reduce(add, ordered_map(apply, range(0, self.rows, size), self.threads))

    def labels(self, rows: Index) -> list[str]:
        return [str(row) for row in rows]

    def table(self) -> tuple[Any, Array]:
        return np.arange(self.rows) * self.dt, self.values
