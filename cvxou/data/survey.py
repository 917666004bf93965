"""Learn the clock of ordered rows, find what is missing, and choose the series and rows to keep."""

from dataclasses import replace
from functools import partial

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.data.clock import Clock, adopt, find_clock
from cvxou.data.codes import find_codes
from cvxou.data.names import counted, listing
from cvxou.data.options import Options
from cvxou.data.panel import Chunk, Panel
from cvxou.data.rows import Rows, without_codes
from cvxou.data.stream import Part, Source

LEAST_STEPS = 3
SAMPLE_STEPS = 1000
MOST_CODES = 4
RAGGED = 20
"""A series starts late or stops early if it lacks more than this many of its values at that end."""


def survey(source: Source, clock: Clock, options: Options) -> Panel:
    """`clock` holds all that is known of the time before its steps are seen."""
    panel, notes = _open(source, clock, options).with_codes(np.array(options.codes)[:, None]), options.notes
    for column in np.flatnonzero(np.isinf(panel.census.ends).any(axis=0))[:1]:
        row = panel.reduce(partial(_infinite_rows, column), "Checking values", 0)[0]
        path = panel.path_starts.searchsorted(row, "right") - 1
        place = f"path {path}, " * (len(panel.path_names) > 1) + f"row {row - panel.path_starts[path]}"
        name = source.columns[column].removeprefix("x" * options.plain)
        raise ValueError(f"{source.name}, {place}, column {name}: the value is infinite")
    for _ in range(0 if options.codes or options.missing == [] else MOST_CODES):  # one code may hide another
        if not (codes := find_codes(panel)):
            break
        panel, found = panel.with_codes(np.array(codes)), " and ".join(f"{np.nanmax(c):g}" for c in codes)
        notes.append(f"Took {found} for missing, as far from the rest. missing= (--missing) overrides this.")
    if panel.clock.grid.endswith("day") and 0 < panel.census.blank < panel.rows - LEAST_STEPS:
        filled = replace(source.map(partial(_filled, panel.codes, len(panel.names))), spare=())
        open_days = _open(filled, clock, options).with_codes(panel.codes)
        if open_days.clock.weekdays:
            notes.append(f"Passed over {counted(panel.census.blank, 'date')} with no values as holidays.")
            panel = open_days

    rows, offset = panel.rows, 0
    while not options.clock:  # leaving rows out can make another series constant, so look again
        keep, low, high = _choose(panel, source, options)
        if keep.all() and high - low == panel.rows:
            break
        panel, offset = panel.without(np.flatnonzero(~keep)).window(low, high), offset + low
    _enough(panel.rows - len(panel.path_names) - len(panel.census.holes), source, options)

    if len(panel.path_names) > 1:
        notes.append(f"There are {len(panel.path_names):,} paths, and no step joins two of them.")
    ends = {"first": offset, "last": rows - offset - panel.rows}
    if cut := [f"the {end} {counted(count, 'row')}" for end, count in ends.items() if count]:
        notes.append(f"Left out {' and '.join(cut)}, where not all the series have values.")
    if holes := len(panel.census.holes):
        ending = panel.labels(np.array(panel.census.holes[:1]))[0]
        breaks = counted(holes, "night") if clock.kind == "counters" else f"{counted(holes, 'hole')} in time"
        notes.append(f"The path is broken at {breaks}, {'the first ' * (holes > 1)}ending at {ending}.")
    if missing := int((panel.rows - panel.census.count).sum()):
        share = f"({100 * missing / (panel.rows * len(panel._columns)):.2g}%)"
        notes.append(f"{counted(missing, 'cell')} {share} {'is' if missing == 1 else 'are'} missing.")
    panel.notes = (panel.clock.describe(), *dict.fromkeys(notes))
    return panel


def _open(source: Source, clock: Clock, options: Options) -> Panel:
    """All the rows and columns, on a clock that is found from a sample of the steps."""
    offsets, paths = source.order
    starts, count = np.array(list(paths.values())), int(offsets[-1]) - len(paths)
    _enough(count if paths else -1, source, options)
    if clock.timed and count:
        picks = np.arange(min(count, SAMPLE_STEPS))
        if count > SAMPLE_STEPS:  # multiples of the golden ratio spread evenly, and keep no weekly rhythm
            picks = np.sort(picks * (5**0.5 - 1) / 2 % 1 * count).astype(np.intp)
        ends = picks + np.searchsorted(starts - np.arange(len(starts)), picks, side="right")
        times = source.times_at(np.r_[ends - 1, ends])
        clock = find_clock(clock, times[: len(ends)], times[len(ends) :], options.dt)
    elif options.dt:
        clock = replace(clock, dt=options.dt, unit="time unit")
    if options.clock:
        clock = adopt(options.clock, clock, count > 0, options.dt)
    names, size = source.columns, len(source.columns)
    series, rows, codes = size - len(options.inputs), int(offsets[-1]), np.empty((0, size))
    facts = names[:series], names[series:], rows, tuple(map(str, paths)), clock, (), codes
    return Panel(*facts, source, np.arange(size), starts)


def _filled(codes: Array, series: int, rows: Rows, part: Part) -> Rows:
    return rows[~np.isnan(without_codes(rows.values, codes)[:, :series]).all(axis=1)]


def _enough(steps: int, source: Source, options: Options) -> None:
    if steps < (0 if options.clock else LEAST_STEPS):
        raise ValueError(
            f"{source.name} has too few rows: {counted(max(steps, 0), 'step')} can be fitted with all the "
            f"series together, and at least {LEAST_STEPS} are needed"
        )


def _infinite_rows(column: int, chunk: Chunk) -> list[int]:
    return (chunk.start + np.flatnonzero(np.isinf(chunk.values[:, column]))[:1]).tolist()


def _choose(panel: Panel, source: Source, options: Options) -> tuple[Mask, int, int]:
    """The series to keep, and the rows from when the last of them starts until the first stops."""
    census, size, chosen = panel.census, len(panel.names), options.columns is not None
    keep, count = np.ones(size, bool), census.count[:size]
    for empty in np.flatnonzero(census.count[size:] == 0)[:1]:
        raise ValueError(f"{source.name}: the input {panel.input_names[empty]} has no values")

    def leave_out(faulty: Mask, fault: str, refuse: bool) -> None:
        if found := [panel.names[j] for j in np.flatnonzero(faulty & keep)]:
            keep[faulty] = False
            if refuse or not keep.any():
                hint = "; choose the others with columns= (--columns)" if keep.any() else ""
                raise ValueError(f"{source.name}: cannot fit column {listing(found, 5)} ({fault}){hint}")
            options.notes.append(f"Left out ({fault}): {listing(found, len(found))}.")

    leave_out(count == 0, "no values", chosen)
    leave_out(count <= LEAST_STEPS, "too few rows with values", chosen)
    leave_out(-census.ends[0, :size] == census.ends[1, :size], "constant", chosen or options.plain)
    if (count == panel.rows)[keep].all():
        return keep, 0, panel.rows
    starts, stops = census.first_row[:size], census.last_row[:size] + 1
    density = count / np.maximum(stops - starts, 1)
    starts = np.where(starts * density > RAGGED, starts, 0)
    stops = np.where((panel.rows - stops) * density > RAGGED, stops, panel.rows)
    if not chosen:
        leave_out(density < np.median(density[keep]) / 4, "absent from too many rows", False)
        # values[a, b] is what the series that cover the rows from lows[a] to highs[b] hold in them.
        lows, highs = np.unique(starts[keep]), np.unique(stops[keep])
        early, late = keep & (starts <= lows[:, None]), stops[:, None] >= highs
        values = (early * density) @ late * (highs - lows[:, None])
        series = (early * 1.0) @ late * (values >= (0.5 if options.plain else 0.95) * values.max())
        a, b = np.unravel_index(np.argmax(values * (series == series.max())), values.shape)
        leave_out(~(early[a] & late[:, b]), "absent from too many rows", False)
    low, high = int(starts[keep].max()), int(stops[keep].min())
    _enough(high - low - 1, source, options)
    return keep, low, high
