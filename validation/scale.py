"""Time and peak memory of the default fit against rows and series. Rewrites the tables in docs/scale.md.

    python validation/scale.py            needs Linux, and 9 GB free in the temporary folder
    python validation/scale.py --quick    a twentieth of the rows; only prints

Each fit runs in a fresh process, after a small one that loads the compiled kernels.
"""

import os
import pickle
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from publish import command_line, publish, table

import cvxou
from cvxou.checks import Array
from cvxou.data import Panel
from cvxou.data.panel import LEAD, chunk_rows
from cvxou.simulation import CompoundPoisson

DT = 0.02
BY_ROWS = [
    ("Parquet file", 1_000_000),
    ("Parquet file", 10_000_000),
    ("Parquet folder", 1_000_000),
    ("CSV file", 100_000),
    ("CSV file", 1_000_000),
    ("memory map", 1_000_000),
    ("memory map", 10_000_000),
    ("array in memory", 1_000_000),
    ("array in memory", 10_000_000),
]
BY_SERIES = [30, 100, 300, 1000]


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak: int
    """Most bytes resident, less those of the array if it was in memory."""
    sent: list[int]
    """For each pass of the estimator, the pickled size of its first chunk's result."""
    product_seconds: float
    """One x.T @ x, for an array in memory."""


def blocks(rows: int, series: int) -> Iterator[Array]:
    """One path with jumps, a million rows at a time."""
    drift, rng, start = cvxou.random_drift(series, edges_per_row=4, seed=0), np.random.default_rng(1), None
    for done in range(0, rows, 1_000_000):
        steps = min(1_000_000, rows - done)
        path = cvxou.simulate(drift, steps, DT, jumps=CompoundPoisson(rate=0.5), start=start, seed=rng).path
        start = path[-1]
        yield path[1:]


def write(folder: Path, kind: str, rows: int, series: int) -> Path:
    """The path in the given form. It is simulated once, into an npy file."""
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    source = folder / f"{rows}x{series}.npy"
    if not source.exists():
        with source.open("wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f8", "fortran_order": False, "shape": (rows, series)}
            )
            for block in blocks(rows, series):
                block.astype("<f8").tofile(file)
    if kind in ("memory map", "array in memory"):
        return source

    x, size = np.load(source, mmap_mode="r"), 100_000 if kind == "Parquet folder" else 1_000_000
    names = [f"s{j}" for j in range(series)]
    tables = (pa.table(list(x[row : row + size].T), names) for row in range(0, rows, size))
    target = folder / ("table.csv" if kind == "CSV file" else "table.parquet")
    if kind == "Parquet folder":
        (target := folder / "parts").mkdir()
        for k, part in enumerate(tables):
            pq.write_table(part, target / f"part-{k}.parquet")
        return target
    writer = pyarrow.csv.CSVWriter if kind == "CSV file" else pq.ParquetWriter
    with writer(target, pa.schema(dict.fromkeys(names, pa.float64()))) as file:
        for part in tables:
            file.write_table(part)
    return target


def measure(kind: str, path: Path) -> Measured:
    cvxou.fit(next(blocks(2000, 5)), dt=DT)
    data: Any = path
    if path.suffix == ".npy":
        data = np.load(path, mmap_mode="r" if kind == "memory map" else None)
    sent, plain_reduce = [], Panel.reduce

    def watched_reduce(panel: Panel, function: Callable[[Any], Any], label: str, lead: int = LEAD) -> Any:
        if label == "Checking values":  # the reader's own pass
            return plain_reduce(panel, function, label, lead)

        def watched(chunk: Any) -> Any:
            result = function(chunk)
            if chunk.start == 0:
                sent.append(len(pickle.dumps(result)))
            return result

        return plain_reduce(panel, watched, label, lead)

    with patch.object(Panel, "reduce", watched_reduce):
        seconds = timed(lambda: cvxou.fit(data, dt=DT))
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    if kind != "array in memory":
        return Measured(seconds, peak, sent, np.nan)
    return Measured(seconds, peak - data.nbytes, sent, min(timed(lambda: data.T @ data) for _ in range(3)))


def timed(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def run(folder: Path, kind: str, rows: int, series: int) -> Measured:
    path = write(folder, kind, rows, series)
    os.sync()  # so that writing the file does not slow down reading it
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(measure, kind, path).result()


def text_cost(folder: Path, rows: int) -> list[str]:
    """The best of two runs each, in one process."""
    import pyarrow.csv

    path, x = write(folder, "CSV file", rows, 40), np.load(write(folder, "array in memory", rows, 40))
    jobs = (lambda: cvxou.fit(path, dt=DT), lambda: pyarrow.csv.read_csv(path), lambda: cvxou.fit(x, dt=DT))
    whole, parse, fit = (min(timed(job) for _ in range(2)) for job in jobs)
    return [f"{rows:,}", *(f"{figure:.2f}" for figure in (whole, parse, fit, whole / (parse + fit)))]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    by_rows, by_series = [], []
    with tempfile.TemporaryDirectory() as name:
        for kind, rows in BY_ROWS:
            rows //= 20 if quick else 1
            found = run(Path(name), kind, rows, 40)
            figures = f"{found.seconds:.1f}", f"{found.peak / 1e6:,.0f}", len(found.sent)
            by_rows.append([kind, f"{rows:,}", f"{rows * 40 * 8 / 1e6:,.0f}", *figures])
        text = text_cost(Path(name), 250_000 if quick else 1_000_000)
        for series in BY_SERIES[:2] if quick else BY_SERIES:
            found = run(Path(name), "array in memory", 2_500 if quick else 50_000, series)
            times = f"{found.seconds:.2f}", f"{found.seconds / found.product_seconds:.0f}"
            chunk = f"{chunk_rows(series):,}", f"{max(found.sent) / 1e3:,.0f}"
            by_series.append([series, *times, f"{found.peak / 1e6:,.0f}", len(found.sent), *chunk])

    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    machine = f"\n\nMeasured on {len(os.sched_getaffinity(0))} cores of {cpu[0]}."
    rows_header = ["Input", "Rows", "MB as float64", "Seconds", "Peak MB", "Passes"]
    series_header = ["Series", "Seconds", "Times one `x.T @ x`", "Peak MB", "Passes", "Rows a chunk"]
    for name, markdown in (
        ("SCALE_ROWS", table(rows_header, by_rows)),
        (
            "SCALE_TEXT",
            table(["Rows", "Fit from CSV, s", "pyarrow, s", "Fit from memory, s", "Ratio"], [text]),
        ),
        ("SCALE_SERIES", table([*series_header, "Most kB back from a chunk"], by_series) + machine),
    ):
        if quick:
            print(markdown)
        else:
            publish("scale.md", name, markdown)


if __name__ == "__main__":
    main()
