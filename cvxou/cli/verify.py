"""The `verify` command: its options, and what it does with them."""

import os
import sys
from argparse import ArgumentParser, Namespace
from functools import reduce
from importlib import import_module

EXAMPLES = ["verify my_solver:solve --penalty slope --extra weights"]


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("solver", metavar="MODULE:FUNCTION", help="solver(problem, lam); MODULE may be in the current folder")
    add("--penalty", choices=["lasso", "slope"], default="lasso", help="default: lasso")
    add(
        "--extra", action="append", default=[], choices=["weights", "precision", "sequence"], help="add cases"
    )
    add("--only", metavar="NAME", help="replay one case")
    add("--tol", type=float, help="the excess objective to allow, as a share of the depth")
    add("--seed", type=int, help="draw another suite")


def run(options: Namespace) -> int:
    from cvxou.verification import verify

    module, _, function = options.solver.partition(":")
    if not module or not function:
        raise ValueError(f"the solver must be given as MODULE:FUNCTION, not {options.solver!r}")
    sys.path.insert(0, os.getcwd())
    try:
        solver = reduce(getattr, function.split("."), import_module(module.removesuffix(".py")))
    except (Exception, SystemExit) as error:  # importing runs the user's code, which may raise anything
        raise ValueError(f"cannot load {options.solver}: {type(error).__name__}: {error}") from None
    if not callable(solver):
        raise ValueError(f"{options.solver} is not a function")
    given = {name: value for name in ("only", "tol", "seed") if (value := getattr(options, name)) is not None}
    report = verify(solver, options.penalty, extras=tuple(options.extra), **given)
    print(report)
    return 0 if report.passed else 1
