"""The `verify` command: its options, and what it does with them."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext, redirect_stdout
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

EXAMPLES = [
    "verify my_solver:solve --penalty slope --extra weights",
    "verify --command 'Rscript solver.R {case} {answer}' --form regression --json",
    "verify --export cases --form regression          # the files that a program gets",
]


def add_options(command: ArgumentParser) -> None:
    add = command.add_mutually_exclusive_group(required=True).add_argument
    add("solver", nargs="?", metavar="MODULE:FUNCTION", help="a Python solver; MODULE may be in this folder")
    add(
        "--command",
        dest="program",
        metavar="LINE",
        help="a program that reads the folder {case} and writes the file {answer}; no shell is used",
    )
    add("--export", type=Path, metavar="FOLDER", help="only write the cases, to a new folder")
    add = command.add_argument
    add("--penalty", choices=["lasso", "slope"], default="lasso", help="default: lasso")
    add(
        "--form",
        choices=["matrix", "regression"],
        default="matrix",
        help="solver(problem, lam), the default; or solver(X, y, lam), with a sequence for Slope",
    )
    extras = ["weights", "precision", "sequence", "rectangular"]
    add("--extra", action="append", default=[], choices=extras, help="add cases to the matrix form")
    add("--only", action="append", metavar="NAME", help="run this case alone; may be repeated")
    add(
        "--tol",
        type=float,
        default=1e-7,
        help="the excess objective to allow, over the depth (default: 1e-7)",
    )
    add("--seed", type=int, default=0, help="draw another suite")
    add(
        "--timeout", type=float, metavar="SECONDS", help="the time limit of --command on a case (default: 60)"
    )
    add("--json", action="store_true", help="print one JSON object in place of the report")


def run(options: Namespace) -> int:
    from cvxou.verification import Command, cases, export, verify

    suite = {"form": options.form, "extras": options.extra, "only": options.only, "seed": options.seed}
    if options.timeout is not None and options.program is None:
        raise ValueError("--timeout belongs to --command; a Python function cannot be stopped safely")
    if options.export is not None:
        if options.export.exists():
            raise ValueError(f"{options.export} exists; give --export a new folder")
        for case in cases(options.penalty, **suite):
            export(case, options.export / case.name)
        return 0
    with redirect_stdout(sys.stderr) if options.json else nullcontext():  # the solver may print
        if options.program is None:
            solver = _load(options.solver)
        else:
            solver = Command(options.program, 60 if options.timeout is None else options.timeout)
        report = verify(solver, options.penalty, tol=options.tol, **suite)
    print(json.dumps(report.to_dict(), allow_nan=False) if options.json else report)
    return 0 if report.passed else 1


def _load(name: str) -> Any:
    module, _, function = name.partition(":")
    if not module or not function:
        raise ValueError(f"the solver must be given as MODULE:FUNCTION or with --command, not as {name!r}")
    sys.path.insert(0, os.getcwd())
    try:
        solver = reduce(getattr, function.split("."), import_module(module.removesuffix(".py")))
    except (Exception, SystemExit) as error:  # importing runs the user's code, which may raise anything
        raise ValueError(f"cannot load {name}: {type(error).__name__}: {error}") from None
    if not callable(solver):
        raise ValueError(f"{name} is not a function")
    return solver
