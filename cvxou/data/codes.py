"""Find the numbers that stand for a missing value."""

import re
from functools import partial

import numpy as np

from cvxou.checks import Array
from cvxou.data.panel import Chunk, Panel, extremes

LEAST_VALUES = 20
"""A code is looked for among at least this many other values."""
USUAL = np.outer([-1, 1], [97, 98, 997, 998, *np.outer([6, 7, 8, 9], [11, 111, 1111]).flat]).ravel()
"""Codes that often come together, as -99 and -88 do. They are not counted in a column's range."""


def _at_ends(ends: Array, chunk: Chunk) -> list[tuple[Array, Array, Array]]:
    """How often each column is at either end; the ends of its other values; and their decimals, up to 2."""
    low, high = chunk.values == -ends[0], chunk.values == ends[1]
    rest = np.where(low | high | np.isin(chunk.values, USUAL), np.nan, chunk.values)
    decimals = np.sum([(np.abs(rest - rest.round(places)) > 1e-3).any(axis=0) for places in (0, 1)], axis=0)
    return [(np.array([low.sum(axis=0), high.sum(axis=0)]), extremes(rest), decimals)]


def find_codes(panel: Panel) -> list[Array]:
    """Values that lie far outside the rest of a column, each with NaN in the columns where it is no code."""
    census = panel.census
    ends, values = census.ends, census.ends * [[-1], [1]]
    # A row of nines is the usual code. It need not be as far out, and a long one need not be repeated.
    nines = np.zeros(ends.shape, int)
    for place in zip(*np.nonzero(np.abs(np.nan_to_num(ends)) % 100 >= 99), strict=True):
        digits = f"{ends[place]:.7g}"
        nines[place] = digits.count("9") if re.fullmatch(r"[-9.]+", digits) else 0
    widths = np.where(nines, 0.25, 3.0)
    negative = (values[0] == -1) | ((values[0] <= -7) & (np.floor(values[0]) == values[0]))  # as codes go
    suspect = (ends - census.inner > widths * census.inner.sum(axis=0)) | np.isin(values, USUAL)
    if not (suspect.any() or (negative & (census.inner[0] <= 0)).any()):
        return []

    count, rest, decimals = zip(*panel.reduce(partial(_at_ends, ends), "Checking values", 0), strict=True)
    count, rest, decimals = np.sum(count, axis=0), np.fmax.reduce(rest), np.max(decimals, axis=0)
    gaps, width = ends - rest, rest.sum(axis=0)
    far = (gaps > widths * width) & ((decimals > 0) | (gaps >= 9))  # a few large counts are no code
    # A column's one negative number is far, unless it is merely the next on a scale, as in -25, 0, 25.
    far[0] |= negative & (rest[0] <= 0) & ((decimals > 0) | (gaps[0] > 1.5 * gaps[1]))
    far &= (width > 0) & (census.count - count.sum(axis=0) >= LEAST_VALUES)
    far &= (values != 0) | (4 * count < census.count)  # a series may often be switched off
    codes = []
    for code in np.unique(values[far]):
        at = values == code
        # A code holds in every column but one of round values that may well take it. A digit holds where far.
        among = ((values[0] < code) & (code < values[1])) | (at & (gaps <= 1)).any(axis=0)
        columns = (far & at).any(axis=0) | ((abs(code) >= 10) & ~(among & (decimals < 2)))
        if count[at & columns].sum() > 1 or (at & (nines > 2) & (gaps > width)).any():
            codes.append(np.where(columns, code, np.nan))
    return codes
