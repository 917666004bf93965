"""The unit of data that every pass sees."""

from dataclasses import dataclass

from cvxou.checks import Array, Index

WINDOW = 128
"""Chunks start at multiples of this many rows, so that statistics over windows are fixed by row number."""

LEAD = 21
"""Rows that a chunk repeats from before its start. A series may be absent for fewer rows than this at a time
without costing the other series a step."""


def chunk_rows(columns: int) -> int:
    """Rows in a chunk: about four megabytes, but enough to outweigh the d x d sums that it produces."""
    return max(2**19 // columns, 4 * columns, 512)


@dataclass(frozen=True)
class Chunk:
    """Rows `start` to `start + chunk_rows(d)` of a table, after `lead` rows of context.

    However the input is stored or split, it is cut into these same chunks. Each owns the steps that end in
    its own rows, so none is lost or doubled.
    """

    values: Array
    """(lead + rows, d), float64 and C-ordered, NaN where missing. May be a view of the user's array."""
    steps: Array
    """(lead + rows,): time since the row before, or 0 where a path starts or is broken."""
    paths: Index
    """(lead + rows,): the number of each row's path, counted from 0 and never falling."""
    start: int
    lead: int
    """min(start, LEAD)."""
    times: Array
    """(lead + rows,): the position of each row on the model's time axis, in the unit of `steps`."""
