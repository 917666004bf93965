"""Learn the clock of ordered rows, and choose the series and rows that can be fitted together."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxou.checks import Index, Mask
from cvxou.data.census import Census, best_series, take_census
from cvxou.data.chunks import LEAD, chunk_rows
from cvxou.data.clock import Clock, adopt, find_clock
from cvxou.data.order import Outline
from cvxou.data.panel import Panel
from cvxou.data.parts import BLOCK_CELLS
from cvxou.data.passes import Cutter, Job, run_pass
from cvxou.data.rows import counted, listing, show
from cvxou.data.stream import Stream

LEAST_STEPS = 3
SAMPLE_STEPS = 1000


@dataclass(frozen=True)
class Request:
    """The series on offer, and how freely they may be left out."""

    source: str
    names: list[str]
    columns: Index
    chosen: bool
    """The user named them, so none may be left out."""
    plain: bool
    """They are an array's columns, known by position, so only hopeless ones may be."""
    dt: float | None
    time_source: str
    clock: Clock | None = None


def survey(stream: Stream, request: Request, streamed: bool, notes: list[str]) -> Panel:
    outline, offsets = stream.outline()
    clock = _clock(stream, outline, offsets, request)
    if clock.grid and not request.clock:  # a date with no values is a holiday, or on other grids a hole
        dated, stream = outline.rows, replace(stream, reader=replace(stream.reader, drop_blank=True))
        outline, offsets = stream.outline()
        if outline.rows < dated:
            clock = _clock(stream, outline, offsets, request)
            holidays = " as holidays" * ("trading day" in clock.grid)
            notes.append(f"Passed over {counted(dated - outline.rows, 'date')} with no values{holidays}.")

    origins = np.array(list(outline.starts.values()))
    # The census is the same for chunks of any size, and large ones cost less.
    cutter = Cutter(
        clock, request.columns, 0, outline.rows, origins, BLOCK_CELLS // len(request.columns), origins
    )
    paths = slice(None)
    while True:  # leaving rows out can make another series constant, so look again after any change
        census = run_pass(stream, offsets, Job(cutter, partial(take_census, cutter.rows)), "Checking values")
        _refuse_infinity(census, cutter, request)
        if request.clock:
            break
        keep = _choose(census, cutter, request, notes)
        low, high = _shared_rows(census, keep, cutter.rows)
        if keep.all() and high - low == cutter.rows:
            break
        low, high = low + cutter.offset, high + cutter.offset
        paths = slice(origins.searchsorted(low, side="right") - 1, origins.searchsorted(high))
        starts = np.maximum(origins[paths] - low, 0)
        cutter = replace(
            cutter,
            columns=cutter.columns[keep],
            offset=low,
            rows=high - low,
            path_starts=starts,
            origins=origins[paths],
        )
    if census.steps < LEAST_STEPS and not request.clock:
        raise _too_few(request, census.steps)

    path_names = tuple(str(0 if label is None else label) for label in outline.starts)[paths]
    timed = outline.first_time is not None
    last_row = census.last_row.max() + cutter.offset
    last_time = census.last_time if timed else last_row - origins[origins <= last_row][-1]
    return Panel(
        names=tuple(request.names[j] for j in cutter.columns),
        rows=cutter.rows,
        path_starts=cutter.path_starts,
        path_names=path_names,
        dt=clock.dt,
        unit=clock.unit,
        first=census.first,
        last=census.last,
        last_time=show(last_time),
        notes=(clock.describe(request.time_source, True), *notes, *_findings(census, cutter, outline.rows)),
        streamed=streamed,
        clock=clock,
        input_names=(),
        _stream=stream,
        _offsets=offsets,
        _cutter=replace(cutter, size=chunk_rows(len(cutter.columns))),
        _origins=origins[paths],
        _timed=timed,
    )


def _clock(stream: Stream, outline: Outline, offsets: Index, request: Request) -> Clock:
    """The clock, found from a sample of the steps."""
    count = outline.rows - len(outline.starts)
    if count < LEAST_STEPS and not request.clock:
        raise _too_few(request, count)
    if outline.first_time is None:
        if request.clock:
            return adopt(request.clock, None, "rows")
        return Clock(request.dt, "time unit") if request.dt else Clock()
    if request.clock and not count:
        return adopt(request.clock, None, request.clock.kind if request.clock.timed else "numbers")
    picks = np.arange(min(count, SAMPLE_STEPS))
    if count > SAMPLE_STEPS:  # multiples of the golden ratio spread evenly, and fall in with no weekly rhythm
        picks = np.unique((picks * (5**0.5 - 1) / 2 % 1 * count).astype(np.intp))
    starts = np.array(list(outline.starts.values()))
    ends = picks + np.searchsorted(starts - np.arange(len(starts)), picks, side="right")
    before, after = np.split(stream.times_at(np.r_[ends - 1, ends], offsets), 2)
    own = find_clock(before, after, request.dt)
    return adopt(request.clock, own, own.kind) if request.clock else own


def _too_few(request: Request, steps: int) -> ValueError:
    return ValueError(
        f"{request.source} has too few rows: {counted(steps, 'step')} can be fitted with all the series "
        f"together, and at least {LEAST_STEPS} are needed"
    )


def _refuse_infinity(census: Census, cutter: Cutter, request: Request) -> None:
    if census.infinite:
        row, column = census.infinite
        path = cutter.path_starts.searchsorted(row, side="right") - 1
        place = f"path {path}, " * (len(cutter.path_starts) > 1) + f"row {row - cutter.path_starts[path]}"
        raise ValueError(f"{request.source}, {place}, column {cutter.columns[column]}: the value is infinite")


def _choose(census: Census, cutter: Cutter, request: Request, notes: list[str]) -> Mask:
    """Which series to keep. The others are named in `notes`."""
    names = [request.names[j] for j in cutter.columns]
    keep = np.ones(len(names), bool)

    def leave_out(faulty: Mask, fault: str, refuse: bool) -> None:
        if found := [names[j] for j in np.flatnonzero(faulty & keep)]:
            keep[faulty] = False
            if refuse or not keep.any():
                hint = "; choose the others with columns= (--columns)" if keep.any() else ""
                raise ValueError(f"{request.source}: cannot fit column {listing(found, 5)} ({fault}){hint}")
            notes.append(f"Left out ({fault}): {listing(found, len(found))}.")

    leave_out(census.last_row < 0, "no values", request.chosen)
    leave_out(census.moves < LEAST_STEPS, "too few rows with values", request.chosen)
    leave_out(~census.varies, "constant", request.chosen or request.plain)
    if not request.chosen:
        best = best_series(census, keep, cutter.rows, share=0.5 if request.plain else 0.95)
        leave_out(~best, "absent from too many rows", False)
    return keep


def _shared_rows(census: Census, keep: Mask, rows: int) -> tuple[int, int]:
    """The rows from when the last series starts until the first one stops. Short ragged ends stay."""
    low, high = int(census.first_row[keep].max()), int(census.last_row[keep].min()) + 1
    if high - low <= LEAST_STEPS:
        return 0, rows
    return low if low >= LEAD else 0, high if rows - high >= LEAD else rows


def _findings(census: Census, cutter: Cutter, all_rows: int) -> list[str]:
    notes = []
    if len(cutter.path_starts) > 1:
        notes.append(f"There are {len(cutter.path_starts):,} paths, and no step joins two of them.")
    ends = {"first": cutter.offset, "last": all_rows - cutter.offset - cutter.rows}
    if cut := [f"the {end} {counted(rows, 'row')}" for end, rows in ends.items() if rows]:
        notes.append(f"Left out {' and '.join(cut)}, where not all the series have values.")
    if census.holes:
        where = f"{'the first ending' if census.holes > 1 else 'ending'} at {show(census.first_hole)}"
        notes.append(f"The path is broken at {counted(census.holes, 'hole')} in time, {where}.")
    if missing := int(census.missing.sum()):
        lost = cutter.rows - len(cutter.path_starts) - census.holes - census.steps
        share = 100 * missing / (cutter.rows * len(cutter.columns))
        cost = f", at a cost of {counted(lost, 'step')}" if lost else ""
        notes.append(
            f"{counted(missing, 'cell')} ({share:.2g}%) {'is' if missing == 1 else 'are'} missing{cost}."
        )
    return notes
