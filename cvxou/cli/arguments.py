"""The command's options and help."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any, NoReturn

from cvxou import __version__
from cvxou.cli import verify
from cvxou.cli.reading import add_reading_options, names

EXAMPLES = {
    "demo": ["demo"],
    "fit": [
        "fit rates.csv",
        "fit rates.csv --out results          # a report, the fit, tables, a forecast and plots",
        "fit scans.tsv --time t --group subject",
        "fit load.csv --inputs temperature --season 24",
        "fit ticks/ --scheduler tcp://127.0.0.1:8786 --json",
    ],
    "backtest": ["backtest rates.csv --horizon 10 --out results"],
    "simulate": ["simulate --series 10 --jump-rate 2 --seed 1 --out path.csv --truth drift.csv"],
    "verify": verify.EXAMPLES,
}


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cvxou: error: {message} (see {self.prog} --help)\n")


def parser() -> Parser:
    top = Parser(
        prog="cvxou",
        description="Learn which series drive which: the sparse drift of an Ornstein-Uhlenbeck process.",
        **_examples([lines[0] for lines in EXAMPLES.values()]),
    )
    top.add_argument("--version", action="version", version=f"cvxou {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_options, purpose in [
        ("demo", _demo, "fit a simulated system with jumps, and compare with the truth"),
        ("fit", _fit, "fit a file of time series"),
        ("backtest", _backtest, "score forecasts from rolling origins, beside two simple models"),
        ("simulate", _simulate, "simulate a path from a random sparse drift"),
        ("verify", verify.add_options, "check your own solver against the reference"),
    ]:
        add_options(commands.add_parser(name, help=purpose, description=purpose, **_examples(EXAMPLES[name])))
    return top


def _examples(lines: list[str]) -> dict[str, Any]:
    epilog = "\n  cvxou ".join(["examples:", *lines])
    return {"epilog": epilog, "formatter_class": RawDescriptionHelpFormatter, "allow_abbrev": False}


def _demo(command: ArgumentParser) -> None:
    command.add_argument("--seed", type=int, default=0, help="which system to draw (default: 0)")


def _fit(command: ArgumentParser) -> None:
    _data_and_model(command)
    add = _output(command, "the summary", "an HTML report, the fit, its tables, a forecast and plots")
    add("--horizon", type=int, default=20, metavar="STEPS", help="the length of that forecast (default: 20)")


def _backtest(command: ArgumentParser) -> None:
    add = command.add_argument_group("backtest").add_argument
    add("--horizon", "--steps", type=int, default=1, metavar="STEPS", help="the longest horizon (default: 1)")
    add("--train", type=float, default=0.5, help="the first fit's rows, or their share (default: 0.5)")
    add("--refits", type=int, default=5, metavar="N", help="the number of fits (default: 5)")
    add("--origins", type=int, default=500, metavar="N", help="the most forecast origins (default: 500)")
    add("--level", type=float, default=0.9, help="of the bands (default: 0.9)")
    _data_and_model(command)
    _output(command, "the table", "the table and its plot")


def _data_and_model(command: ArgumentParser) -> None:
    kinds = "CSV, TSV, Parquet, xlsx or npy, or a folder of Parquet files; several are separate paths"
    command.add_argument("files", type=Path, nargs="+", metavar="FILE", help=kinds)
    add_reading_options(command)

    add = command.add_argument_group("model").add_argument
    add("--penalty", choices=["adaptive", "lasso", "slope", "none"], help="default: adaptive")
    add("--lam", type=float, help="the penalty's strength (default: chosen from the data)")
    terms = "season, trend, shift, volatility, noise, hidden, memory, subjects"
    add("--terms", type=names, default=["auto"], help=f"auto (default), none, or some of: {terms}")
    add("--season", type=float, action="append", metavar="STEPS", help="impose a season; may be repeated")
    add("--lags", type=int, metavar="N", help="impose a memory of N rows; 1 is none")
    add(
        "--mean",
        choices=["auto", "shared", "each", "none"],
        help="one unless the paths differ (default), one, one a path, or zero",
    )
    add("--transition", choices=["exact", "euler"], help="default: exact")
    add("--no-jumps", action="store_false", dest="jumps", help="turn off the jump filter")

    add = command.add_argument_group("running").add_argument
    add("--threads", type=int, metavar="N", help="use at most N cores (default: all)")


def _output(command: ArgumentParser, printed: str, written: str) -> Any:
    add = command.add_argument_group("output").add_argument
    add("--json", action="store_true", help=f"print JSON in place of {printed}")
    add("--out", type=Path, metavar="FOLDER", help=f"write {written}")
    add("--overwrite", action="store_true", help="replace files that exist")
    return add


def _simulate(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--series", type=int, default=5, metavar="D", help="default: 5")
    add("--steps", type=int, default=10_000, metavar="N", help="default: 10000")
    add("--dt", type=float, default=0.05, help="the length of one step (default: 0.05)")
    add("--density", type=float, default=0.2, help="the share of possible edges that exist (default: 0.2)")
    add("--jump-rate", type=float, default=0, metavar="RATE", help="per series and unit of time (default: 0)")
    add("--jump-scale", type=float, default=1, metavar="SCALE", help="of the Laplace jumps (default: 1)")
    add("--method", choices=["exact", "euler"], default="exact", help="default: exact")
    add("--seed", type=int, help="makes the output repeatable")
    add("--out", type=Path, metavar="FILE", help="write the path to this .csv or .parquet file")
    add("--truth", type=Path, metavar="FILE", help="write the true drift to this .csv or .parquet file")
    add("--overwrite", action="store_true", help="replace files that exist")
