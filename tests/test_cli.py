import csv
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cvxou
from cvxou.cli import main, output
from cvxou.simulation import CompoundPoisson


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds data.csv; return its status, its output and its messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    drift = [[1.0, 0, 0], [-1.5, 1, 0], [0, 0, 1]]
    path, _ = cvxou.simulate(drift, 999, 0.2, jumps=CompoundPoisson(0.05, 5), seed=0)
    dates = pd.bdate_range("2020-01-01", periods=1000, name="date")
    pd.DataFrame(path, dates, ["=1+1", "$a_$", "c, d"]).to_csv("data.csv")

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_fit_prints_the_summary_and_nothing_else(run):
    assert run("fit", "data.csv") == (0, cvxou.fit("data.csv").summary() + "\n", "")


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        (["--dt", "0.2", "--penalty", "slope", "--threads", "1"], {"dt": 0.2, "penalty": "slope"}),
        (["--lam", "0.1", "--no-jumps", "--mean", "none"], {"lam": 0.1, "jumps": False, "mean": False}),
        (["--columns", '"c, d",=1+1', "--time", "date"], {"columns": ["c, d", "=1+1"]}),
        (["--skip-row", "2,3", "--skip-row", "4"], {"skip": [2, 3, 4]}),
    ],
)
def test_options_reach_the_fit_and_json_is_strict(run, options, keywords):
    _, out, _ = run("fit", "data.csv", "--json", *options)
    printed, fit = json.loads(out, parse_constant=pytest.fail), cvxou.fit("data.csv", **keywords)
    assert printed["names"] == list(fit.names)
    assert np.array(printed["drift"]) == pytest.approx(fit.drift)
    assert len(printed["edges"]) == len(fit.edges())


def test_out_writes_everything_keeps_formulas_as_text_and_does_not_overwrite(run, tmp_path):
    status, _, messages = run("fit", "data.csv", "--out", "a/b", "--horizon", "3")
    assert (status, messages.count("\n")) == (0, 1)
    folder = tmp_path / "a" / "b"
    assert sorted(folder.iterdir()) == sorted(folder / name for name in output.FIT_FILES)
    assert cvxou.load(folder / "fit.json").names[0] == "=1+1"
    for name in output.TABLES:
        text = (folder / f"{name}.csv").read_text()
        assert text.count("=1+1") == text.count("'=1+1")
    assert "'=1+1" in (folder / "edges.csv").read_text()
    edge = pd.read_csv(folder / "edges.csv").iloc[0]
    assert (edge["target"], edge["effect"], edge["weight"] < 0) == ("$a_$", "pushes up", True)
    forecast = pd.read_csv(folder / "forecast.csv")
    assert list(forecast) == ["step", "series", "mean", "low", "high", "time"]
    assert list(forecast["time"][::3]) == ["2023-11-01", "2023-11-02", "2023-11-03"]

    before = (folder / "fit.json").read_bytes()
    status, _, messages = run("fit", "data.csv", "--out", "a/b", "--lam", "1")
    assert (status, "--overwrite" in messages, (folder / "fit.json").read_bytes()) == (1, True, before)
    assert run("fit", "data.csv", "--out", "a/b", "--lam", "1", "--overwrite")[0] == 0
    assert cvxou.load(folder / "fit.json").lam == 1


@pytest.mark.parametrize("name", ["a\r=1+1", "a\n=1+1", "a;=1+1", "a\t@x", " -1", "\r+1"])
@pytest.mark.parametrize("separator", ",;\t")
def test_no_spreadsheet_finds_a_formula_in_a_name(tmp_path, name, separator):
    output.write_table(pd.DataFrame({name: [name]}, pd.Index([name], name="series")), tmp_path / "table.csv")
    with open(tmp_path / "table.csv", newline="") as stream:
        rows = list(csv.reader(stream, delimiter=separator))
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]
    assert separator != "," or list(map(len, rows)) == [2, 2]


def test_backtest_prints_its_table_and_writes_its_plot(run, tmp_path):
    plan = ["backtest", "data.csv", "--horizon", "2", "--refits", "1", "--origins", "10"]
    status, out, _ = run(*plan, "--out", "test")
    assert (status, out.split()[:2]) == (0, ["series", "horizon"])
    assert sorted(os.listdir("test")) == ["backtest.csv", "backtest.png"]
    wanted = cvxou.backtest("data.csv", 2, refits=1, origins=10)
    pd.testing.assert_frame_equal(
        pd.DataFrame(json.loads(run(*plan, "--json")[1])), wanted, check_dtype=False
    )


def test_ctrl_c_leaves_no_output(run, monkeypatch):
    monkeypatch.setattr(output, "write_table", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    assert run("fit", "data.csv", "--out", "a/b") == (130, "", "cvxou: interrupted\n")
    assert os.listdir() == ["data.csv"]


@pytest.mark.parametrize("file", ["path.csv", "path.parquet"])
def test_fit_recovers_what_simulate_wrote(run, file):
    assert run("simulate", "--seed", "1", "--jump-rate", "1", "--out", file, "--truth", "truth.csv") == (
        0,
        "",
        "",
    )
    drift = json.loads(run("fit", file, "--json")[1])["drift"]
    assert np.array(drift) == pytest.approx(pd.read_csv("truth.csv", index_col=0).to_numpy(), abs=0.2)


def test_a_cluster_gives_the_same_fit(run):
    from distributed import LocalCluster

    run("simulate", "--seed", "1", "--steps", "2000", "--out", "path.parquet")
    local = json.loads(run("fit", "path.parquet", "--json")[1])
    with LocalCluster(
        n_workers=1, processes=False, host="127.0.0.1", protocol="tcp", dashboard_address=None
    ) as cluster:
        status, out, _ = run("fit", "path.parquet", "--json", "--scheduler", cluster.scheduler_address)
    assert status == 0
    assert np.array(json.loads(out)["drift"]) == pytest.approx(np.array(local["drift"]))


def test_simulate_repeats_from_a_seed(run):
    first = run("simulate", "--steps", "3", "--series", "2", "--seed", "5")
    assert first == run("simulate", "--steps", "3", "--series", "2", "--seed", "5")
    assert [line.split(",")[0] for line in first[1].split()] == ["time", "0.0", "0.05", "0.1", "0.15"]


def test_the_demo_finds_the_truth_and_the_reference_agrees(run):
    status, out, _ = run("demo")
    assert status == 0
    assert "Found 6 of 6 true edges" in out
    assert "the same zeros" in out


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (2, 1)])
def test_verify_finds_a_solver_in_the_current_folder(run, tmp_path, factor, status):
    source = f"import cvxou\ndef solve(problem, lam): return cvxou.solve(problem, {factor} * lam).coef\n"
    (tmp_path / f"solver{factor}.py").write_text(source)
    assert run("verify", f"solver{factor}:solve", "--penalty", "slope", "--only", "ties")[0] == status


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv", "absent.csv"),
        ("fit data.csv --lam -1", "lam must"),
        ("fit data.csv --dt fast", "--dt"),
        ("fit data.csv --threads 0", "threads must"),
        ("fit data.csv --columns absent", "absent"),
        ("fit data.csv --out data.csv", "must be a folder"),
        ("fit data.csv --out results --horizon 0", "--horizon"),
        ("fit data.csv --out results --horizon 1000000", "--horizon must be at most"),
        ("backtest data.csv --train 2000 --out results", "gives it 2,000 of 1,000"),
        ("backtest data.csv data.csv", "one path"),
        ("fit series.csv --out . --overwrite", "would replace the data"),
        ("simulate --out data.csv", "exists"),
        ("simulate --out path.txt", "ending"),
        ("simulate --out a.csv --truth a.csv", "different"),
        ("simulate --out absent/a.csv", "no folder"),
        ("simulate --steps 0 --out a.csv", "steps must"),
        ("verify solver", "MODULE:FUNCTION"),
        ("verify absent:solve", "cannot load"),
        ("verify math:pi", "not a function"),
        ("", "COMMAND"),
    ],
)
def test_bad_input_gets_one_line(run, command, message):
    status, out, messages = run(*command.split())
    assert status in (1, 2)
    assert (out, messages.count("\n"), message in messages) == ("", 1, True)
    assert os.listdir() == ["data.csv"]


def test_an_uncertified_fit_gets_one_line(run, monkeypatch):
    def fail(*arguments, **keywords):
        return cvxou.solve(cvxou.Problem(gram, -np.eye(3), penalty="slope"), 1e-3, max_iter=1)

    gram = np.eye(3) * 1e-3 + 1
    monkeypatch.setattr(cvxou, "fit", fail)
    status, _, messages = run("fit", "data.csv")
    assert (status, messages.count("\n"), "gap" in messages) == (1, 1, True)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], ["numpy"]),
        (["fit", "--help"], ["numpy"]),
        (["fit", "data.csv"], ["matplotlib", "scipy.stats", "cvxpy", "sklearn", "dask"]),
    ],
)
def test_the_command_loads_only_what_it_needs(run, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "cvxou", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "cvxou.cli" in loaded
    assert not loaded & set(unwanted)
