import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from cvxou import Problem, verify
from cvxou.cli import main
from cvxou.verification import Command, assert_solves, cases, export

LASSO = str(Path(__file__).with_name("lasso.pl"))
needs_perl = pytest.mark.skipif(shutil.which("perl") is None, reason="needs perl")


def perl(code, **options):
    start = 'open ANSWER, ">", $ARGV[1];'
    return Command(["perl", "-e", start + code, "{case}", "{answer}"], **options)


@needs_perl
def test_a_perl_solver_passes_wherever_its_files_lie(tmp_path, monkeypatch):
    folder = tmp_path / "it's a $(folder); with 'odd' words"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    solver = Command(["perl", LASSO, "{case}", "{answer}"])
    for case in cases("lasso", form="regression", only=["tall", "ties", "tiny-units", "zero-column"]):
        assert_solves(solver, case)
    assert not list(folder.iterdir())


@needs_perl
def test_the_command_reports_in_json_and_replays(capsys):
    line = f"perl {shlex.quote(LASSO)} {{case}} {{answer}}"
    words = ["verify", "--command", line, "--form", "regression", "--only", "tall", "--only", "near-copies"]
    assert main([*words, "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert not report["passed"] and [case["passed"] for case in report["cases"]] == [True, False]
    assert main(words) == 1
    replay = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("Replay"))
    assert main(shlex.split(replay.partition("cvxou")[2])) == 1
    assert report["cases"][1]["fault"] in capsys.readouterr().out


@needs_perl
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ('print ANSWER "-4, 0\\r\\n0 0e0\\r\\n"', ""),
        ('die "no \\e[2Jluck"', "exited with status .*no .x1b.2Jluck"),
        ("unlink $ARGV[1]", "no answer file"),
        ('print ANSWER "V1,V2\\n-4,0\\n0,0"', "header"),
        ('print ANSWER "-4 0 0 0"', "2 lines of 2"),
        ('print ANSWER "NaN 0\\n0 0"', "finite"),
        ('print ANSWER "0 " x 100000', "far more"),
    ],
)
def test_a_bad_answer_fails_with_its_cause(code, words):
    (case,) = cases("lasso", only="entry-point")
    if not words:
        return assert_solves(perl(code), case)
    with pytest.raises(AssertionError, match=f"(?s){words}"):
        assert_solves(perl(code), case)


@needs_perl
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_time_limit_ends_the_program_and_its_children():
    (failure,) = verify(perl('$| = 1; print "$$\\n" unless fork; sleep 60', timeout=1), only="ties").failures
    assert "time limit of 1 s" in failure.fault
    code = 'sleep 1 if -e "/proc/$ARGV[0]"; open STAT, "/proc/$ARGV[0]/stat"; print((split " ", <STAT>)[2])'
    state = subprocess.run(["perl", "-e", code, failure.fault.split()[-1]], capture_output=True).stdout
    assert state in (b"", b"Z")


def test_the_files_hold_the_problem_to_the_last_bit(tmp_path):
    (case,) = cases("slope", only="weights-and-precision")
    export(case, tmp_path / "case")
    names = ("gram", "cross", "precision", "weights", "sequence", "lam")
    *arrays, lam = (np.loadtxt(tmp_path / "case" / f"{name}.csv", delimiter=",") for name in names)
    read = Problem(*arrays[:2], (tmp_path / "case/penalty.txt").read_text().strip(), *arrays[2:])
    assert lam == case.lam and read.objective(case.answer.coef, lam) == case.problem.objective(
        case.answer.coef, lam
    )
    assert np.array_equal(read.weights, case.problem.weights)


def test_export_never_replaces_a_folder(tmp_path, capsys):
    words = ["verify", "--export", str(tmp_path / "out"), "--form", "regression", "--only", "wide"]
    assert main(words) == 0 and np.loadtxt(tmp_path / "out/wide/X.csv", delimiter=",").shape == (15, 40)
    assert main(words) == 1 and "exists" in capsys.readouterr().err


def test_json_stays_clean_when_a_python_solver_prints(capsys):
    assert main(["verify", "builtins:print", "--only", "ties", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["cases"][0]["excess"] is None


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "{case}"),
        ("perl {case}", "{answer}"),
        ("perl '{case}", "split"),
        ("./absent {case} {answer}", "absent"),
    ],
)
def test_a_bad_command_is_refused_before_any_case(line, words):
    with pytest.raises(ValueError, match=words):
        Command(line)
