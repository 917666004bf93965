"""A solver in any language: a program that reads a case from plain files and writes its answer to another."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from cvxou import checks
from cvxou.checks import Array
from cvxou.verification.case import Case


class CommandError(Exception):
    """The program gave no usable answer."""


class Command:
    """A program to pass to `verify` or `assert_solves` in place of a function.

    Args:
        words: The command line, as a list or as a string that is split at spaces outside quotes. No shell
            runs it. `{case}` stands for the folder that `export` writes, and `{answer}` for the file in which
            the program must leave the solution: one line for each row, with commas or spaces between numbers.
        timeout: The seconds allowed for each case.

    Example:
        report = cvxou.verify(Command("Rscript solver.R {case} {answer}"), "lasso", form="regression")
    """

    def __init__(self, words: str | Sequence[str], timeout: float = 60.0) -> None:
        try:
            self.words = shlex.split(words) if isinstance(words, str) else [os.fspath(word) for word in words]
        except ValueError as error:
            raise ValueError(f"the command cannot be split into words: {error}") from None
        self.line = words if isinstance(words, str) else shlex.join(self.words)
        self.timeout = checks.number("timeout", timeout)
        for mark in ("{case}", "{answer}"):
            if not any(mark in word for word in self.words):
                raise ValueError(
                    f"the command must hold {mark}, as in 'Rscript solver.R {{case}} {{answer}}'"
                )
        if shutil.which(self.words[0]) is None:
            raise ValueError(
                f"the command starts with {self.words[0]!r}, which is not a program that can be run"
            )

    def __call__(self, case: Case) -> Array:
        """The program's answer, or a CommandError that ends with its last output."""
        with tempfile.TemporaryDirectory(prefix="cvxou-", ignore_cleanup_errors=True) as name:
            folder, answer, log = Path(name, "case"), Path(name, "answer.csv"), Path(name, "log")
            export(case, folder)
            words = [
                word.replace("{case}", str(folder)).replace("{answer}", str(answer)) for word in self.words
            ]
            try:
                self._run(words, log)
                return _read_answer(answer, case.problem.shape)
            except CommandError as error:
                raise CommandError("\n    | ".join([str(error), *_last_lines(log)])) from None

    def _run(self, words: list[str], log: Path) -> None:
        with log.open("wb") as output:
            try:
                process = subprocess.Popen(
                    words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
                )
            except OSError as error:
                raise CommandError(f"could not be started: {error.strerror}") from None
        try:
            status = process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            raise CommandError(f"was stopped at the time limit of {self.timeout:g} s") from None
        finally:  # whatever the program started ends with it
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
            process.wait()
        if status:
            raise CommandError(
                f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
            )


def export(case: Case, folder: str | os.PathLike[str]) -> None:
    """Write a case to a new folder, as files of numbers with commas between them and no header.

    Every case has `lam.csv` and `penalty.txt`, and Slope has `sequence.csv`. The regression form has `X.csv`
    and `y.csv`. The matrix form has `gram.csv` and `cross.csv`, and `weights.csv` and `precision.csv` if the
    problem does. A vector takes one line for each number.

    Args:
        case: One of `cases(...)`.
        folder: Where to write. It must not exist.

    Example:
        export(cases("lasso", only=["path"])[0], "path")
    """
    problem, folder = case.problem, Path(folder)
    names = ("gram", "cross", "weights", "precision")
    arrays = (
        {name: getattr(problem, name) for name in names} if case.X is None else {"X": case.X, "y": case.y}
    )
    folder.mkdir(parents=True)
    (folder / "penalty.txt").write_text(f"{problem.penalty}\n", encoding="ascii", newline="\n")
    for name, array in (arrays | {"lam": np.array([case.lam]), "sequence": problem.sequence}).items():
        if array is not None:
            lines = [",".join(map(repr, row)) + "\n" for row in array.reshape(len(array), -1).tolist()]
            (folder / f"{name}.csv").write_text("".join(lines).replace("inf", "Inf"), "ascii", newline="\n")


def _read_answer(file: Path, shape: tuple[int, int]) -> Array:
    """A vector may lie along one line or down many."""
    if not file.is_file():
        raise CommandError("wrote no answer file")
    if file.stat().st_size > 1000 * shape[0] * shape[1] + 10_000:
        raise CommandError(
            f"wrote {file.stat().st_size:,} bytes, far more than {shape[0] * shape[1]} numbers take"
        )
    try:
        lines = file.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
        rows = [[float(word) for word in line.split()] for line in lines if line.strip()]
    except ValueError as error:
        raise CommandError(f"wrote more than numbers, such as a header: {str(error)[:100]}") from None
    rows = [[number for row in rows for number in row]] if shape[0] == 1 else rows
    if [len(row) for row in rows] != [shape[1]] * shape[0]:
        wanted = shape[1] if shape[0] == 1 else f"{shape[0]} lines of {shape[1]}"
        raise CommandError(f"wrote {sum(map(len, rows))} numbers in the wrong shape: it must write {wanted}")
    return np.array(rows)


def _last_lines(log: Path) -> list[str]:
    """With any control characters spelled out, so that they cannot act on a terminal."""
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 1000, 0))
        lines = file.read(1000).decode(errors="replace").strip().splitlines()[-5:]
    return [line if line.isprintable() else repr(line)[1:-1] for line in lines]
