"""One function for each command. It takes the parsed options, and returns the exit status."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

import cvxou
from cvxou import checks
from cvxou.cli import output
from cvxou.cli.reading import reading_options
from cvxou.data import Panel, read
from cvxou.data.names import counted
from cvxou.results.files import check_free, drafts
from cvxou.results.wording import aligned, printable
from cvxou.runtime import serial_blas, thread_count

MAX_HORIZON = 2000


def say(message: str) -> None:
    """One line on standard error."""
    print("cvxou:", printable(" ".join(message.splitlines())), file=sys.stderr)


def demo(options: Namespace) -> int:
    from cvxou.simulation import CompoundPoisson, generator

    rng = generator(options.seed)
    truth = cvxou.random_drift(6, seed=rng)
    path, _ = cvxou.simulate(truth, 40_000, 0.02, jumps=CompoundPoisson(rate=1, scale=2), seed=rng)
    print(
        "Six simulated series, each with about one jump per unit of time. The fit sees only the path.\n",
        flush=True,
    )
    found = cvxou.fit(path, dt=0.02)
    print(found.summary(), end="\n\n")

    def table(title: str, drift: checks.Array) -> list[str]:
        cells = [[f"{value:.2f}" if value else "." for value in row] for row in drift]
        rows = [[name, *row] for name, row in zip(found.names, cells, strict=True)]
        return aligned([[title, *found.names], *rows])

    print("The estimate beside the truth")
    for ours, true in zip(table("estimate", found.drift), table("truth", truth), strict=True):
        print(f"  {ours}   |   {true}")
    chosen, real = (drift[~np.eye(len(truth), dtype=bool)] != 0 for drift in (found.drift, truth))
    print(
        f"  Found {np.sum(chosen & real)} of {real.sum()} true edges, and {np.sum(chosen & ~real)} false. "
        f"Relative error: {np.linalg.norm(found.drift - truth) / np.linalg.norm(truth):.1%}.\n",
        flush=True,
    )

    assert found.problem is not None
    fast, slow = cvxou.solve(found.problem, found.lam), cvxou.reference.solve(found.problem, found.lam)
    zeros = "the same" if np.array_equal(fast.coef == 0, slow.coef == 0) else "different"
    print("The same problem, solved by the cvxpy reference")
    print(f"  The two differ by at most {np.abs(fast.coef - slow.coef).max():.1e}, and have {zeros} zeros.")
    return 0


def fit(options: Namespace) -> int:
    if options.out:  # Refuse before the work, not after it.
        _check_horizon(options)
        _check_folder(options, output.FIT_FILES)
    panel = _read(options)
    found = cvxou.fit(panel, **_model(options))
    with serial_blas() if options.threads else nullcontext():
        if options.out:
            with _plotting():
                output.write_fit(found, panel, options.out, options.horizon, options.overwrite)
            say(f"wrote report.html, the fit, its tables and its plots to {options.out}")
        print(output.as_json(found) if options.json else found.summary())
    return 0


def backtest(options: Namespace) -> int:
    _check_horizon(options)
    if options.out:
        _check_folder(options, output.BACKTEST_FILES)
    train = int(options.train) if options.train >= 1 and options.train.is_integer() else options.train
    plan = {name: getattr(options, name) for name in ("refits", "origins", "level")}
    table = cvxou.backtest(_read(options), options.horizon, train=train, **plan, **_model(options))
    if options.out:
        with _plotting():
            output.write_backtest(table, options.out, options.overwrite)
        say(f"wrote the table and its plot to {options.out}")
    print(output.records_json(table) if options.json else output.backtest_text(table))
    return 0


def _read(options: Namespace) -> Panel:
    data = options.files[0] if len(options.files) == 1 else options.files
    return read(data, threads=thread_count(options.threads), progress=True, **reading_options(options))


def _model(options: Namespace) -> dict[str, Any]:
    """The keywords of `cvxou.fit` that were given, but for those about reading."""
    keywords = {
        name: getattr(options, name)
        for name in ("penalty", "lam", "jumps", "threads", "season", "lags", "transition")
    }
    keywords["mean"] = {"auto": True, "none": False}.get(options.mean, options.mean)
    keywords["terms"] = {("auto",): None, ("none",): ()}.get(tuple(options.terms), options.terms)
    return {name: value for name, value in keywords.items() if value is not None}


def _check_horizon(options: Namespace) -> None:
    if checks.count("--horizon", options.horizon) > MAX_HORIZON:
        raise ValueError(f"--horizon must be at most {MAX_HORIZON:,}, not {options.horizon:,}")


def _check_folder(options: Namespace, names: Sequence[str]) -> None:
    if options.out.exists() and not options.out.is_dir():
        raise ValueError(f"--out must be a folder, but {options.out} is a file")
    files = [options.out / name for name in names]
    if {file.resolve() for file in files} & {file.resolve() for file in options.files}:
        raise ValueError(f"--out would replace the data in {options.out}; choose another folder")
    check_free(files, options.overwrite)


@contextmanager
def _plotting() -> Iterator[None]:
    """Turn the warnings of plots, such as one for each letter that the font lacks, into one line."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    if caught:
        say(f"{counted(len(caught), 'warning')} while plotting, first: {caught[0].message}")


def simulate(options: Namespace) -> int:
    import pandas as pd

    from cvxou.simulation import CompoundPoisson, generator

    files = [file for file in (options.out, options.truth) if file]
    for file in files:
        checks.choice(f"the ending of {file}", file.suffix, (".csv", ".parquet"))
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError("--out and --truth must be different files")
    with drafts(files, options.overwrite) as hidden:
        rng = generator(options.seed)
        drift = cvxou.random_drift(checks.count("--series", options.series), options.density, seed=rng)
        jumps = CompoundPoisson(options.jump_rate, options.jump_scale) if options.jump_rate else None
        path, _ = cvxou.simulate(
            drift, options.steps, options.dt, jumps=jumps, method=options.method, seed=rng
        )
        names = [f"x{k}" for k in range(len(drift))]
        # The shortest decimals that round to the grid: 0.15, not 0.15000000000000002.
        times = np.round(np.arange(len(path)) * options.dt, 12 - int(np.log10(options.dt)))
        table = pd.DataFrame(path, pd.Index(times, name="time"), names, copy=False)
        output.write_table(table, hidden[0] if options.out else None)
        if options.truth:
            output.write_table(pd.DataFrame(drift, pd.Index(names, name="target"), names), hidden[-1])
    return 0
