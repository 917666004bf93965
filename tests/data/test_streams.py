"""However the input is split, and wherever it runs, the chunks are the same."""

import io
import os
import subprocess
import sys
from dataclasses import astuple
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import cvxou
from cvxou.data import read
from cvxou.data.panel import LEAD, chunk_rows
from cvxou.simulation import CompoundPoisson

SERIES = 256
SIZE = chunk_rows(SERIES)
ROWS = 2 * SIZE + 300


def make_table():
    """Two paths at uneven times, with a late series, an empty one, a hole, and gaps at a chunk's edge."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, SERIES + 1)).round(3)).add_prefix("s")
    table.iloc[:30, 0] = table.iloc[SIZE + 25 : SIZE + 35, 1] = table.iloc[:, 2] = table.iloc[SIZE] = np.nan
    gaps = rng.integers(1, 9, ROWS) + 1000 * (np.arange(ROWS) == SIZE + 30)
    stamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(gaps.cumsum(), unit="s")
    return table.assign(time=stamps, who=np.where(np.arange(ROWS) < 3000, "p", "q"))


TABLE = make_table()


def describe(panel):
    """All that a fit can learn from a panel."""
    names = "names rows path_starts path_names dt unit first last last_time notes span clock"
    facts = {name: getattr(panel, name) for name in names.split()}
    return facts, panel.labels([panel.rows - 1, 0, SIZE]), panel.reduce(lambda chunk: [astuple(chunk)], "")


@pytest.fixture(scope="module")
def expected():
    return describe(read(TABLE, group="who"))


def split(table, cuts):
    edges = [0, *sorted(cuts), len(table)]
    return [table[low:high] for low, high in zip(edges, edges[1:], strict=False)]


def write_folder(folder, tables):
    folder.mkdir()
    for k, table in enumerate(tables):
        table.reset_index(drop=True).to_parquet(folder / f"part.{k}.parquet")
    return folder


near_edges = st.builds(lambda k, shift: k * SIZE + shift, st.integers(1, 2), st.integers(-LEAD - 2, 2))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(near_edges | st.integers(0, ROWS) | st.integers(0, 2), max_size=12))
def test_any_blocks_of_an_array_give_the_same_chunks(cuts):
    x = TABLE.iloc[:, :SERIES].fillna({"s2": TABLE["s3"] ** 2}).to_numpy()[30:]
    sizes = tuple(map(len, split(x, cuts)))
    with dask.config.set(scheduler="synchronous"):
        assert_equal(describe(read(da.from_array(x, (sizes, 40)), dt=0.1)), describe(read(x, dt=0.1)))


def test_files_stream_to_the_same_chunks(expected, tmp_path, streaming, monkeypatch):
    monkeypatch.setattr("cvxou.data.text.BLOCK", 2**18)
    monkeypatch.setattr("cvxou.data.sources.PART_CELLS", 2**16)
    TABLE.to_csv(tmp_path / "f.csv", index=False)
    TABLE.set_index("time").to_parquet(tmp_path / "f.parquet", row_group_size=700)
    write_folder(tmp_path / "folder", split(TABLE, [0, 1, 2, 2, 30, 31, 500, SIZE, SIZE + 30, 3000, ROWS]))
    (tmp_path / "folder" / "_metadata.parquet").write_text("not data")
    for path in tmp_path.iterdir():
        panel = read(path, group="who", threads=2)
        assert panel.streamed
        assert_equal(describe(panel), expected)


def test_memory_maps_and_files_with_no_times(tmp_path, streaming, monkeypatch):
    monkeypatch.setattr("cvxou.data.sources.PART_CELLS", 2**16)
    x = np.random.default_rng(0).normal(size=(ROWS, SERIES))
    np.save(tmp_path / "x.npy", np.asfortranarray(x))
    pd.DataFrame(x).add_prefix("x").to_parquet(tmp_path / "x.parquet")
    for data in (tmp_path / "x.npy", np.load(tmp_path / "x.npy", mmap_mode="r"), tmp_path / "x.parquet"):
        assert read(data).streamed
        assert_equal(describe(read(data)), describe(read(x)))
    times = np.arange(ROWS) ** 1.1
    assert_equal(describe(read(tmp_path / "x.npy", time=times)), describe(read(x, time=times)))


def test_holidays_and_quoted_line_ends_in_a_stream(frame, tmp_path, streaming, monkeypatch):
    monkeypatch.setattr("cvxou.data.text.BLOCK", 500)
    frame.iloc[[0, 100, 101]] = np.nan
    frame.assign(remark="one\ntwo\nthree").to_csv(tmp_path / "f.csv")
    assert_equal(read(tmp_path / "f.csv").table(), read(frame).table())


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_memory_map_is_not_kept_in_memory(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", float, (600_000, 40))
    mapped[::1000] = np.random.default_rng(0).normal(size=(600, 40))
    code = (
        "import re, sys, numpy, cvxou.data\n"
        "peak = lambda: 1024 * int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])\n"
        "before = peak(); cvxou.data.read(numpy.load(sys.argv[1], mmap_mode='r')[1:]); print(peak() - before)"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code, tmp_path / "x.npy"])) < mapped.nbytes / 3
    (tmp_path / "x.npy").unlink()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, b, c: [a, c, b], r"part.2.parquet: rows are out of order"),
        (lambda a, b, c: [a, b[::-1], c], r"part.1.parquet: rows are out of order"),
        (lambda a, b, c: [a, pd.concat([a[-1:], b]), c], r"part.1.parquet: the time 2021-05-21 is repeated"),
        (lambda a, b, c: [a, b, c.drop(columns="b")], r"part.2.parquet and .* different columns.* b"),
        (lambda a, b, c: [a, b, c.assign(b=np.inf)], r"part.2.parquet, row 0, column 'b'"),
    ],
)
def test_a_faulty_file_in_a_folder_is_named(frame, tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        read(write_folder(tmp_path / "folder", change(*split(frame.reset_index(), [100, 200]))))


def test_a_stream_must_keep_each_path_together(frame, tmp_path):
    tables = [
        table.assign(who=who) for table, who in zip(split(frame.reset_index(), [9, 20]), "pqp", strict=True)
    ]
    with pytest.raises(ValueError, match="part.2.parquet: path p resumes"):
        read(write_folder(tmp_path / "folder", tables), group="who")


def test_a_file_that_is_corrupt_or_changes_is_named(frame, tmp_path):
    folder = write_folder(tmp_path / "folder", split(frame.reset_index(), [100]))
    panel, path = read(folder), folder / "part.1.parquet"
    whole = path.read_bytes()
    frame.reset_index()[100:150].to_parquet(path)
    with pytest.raises(ValueError, match="part.1.parquet changed"):
        panel.reduce(lambda chunk: 1, "")
    for damaged in (whole[:-100], whole[:4] + bytes(3000) + whole[3004:]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="cannot read .*part.1.parquet"):
            read(folder)


@pytest.mark.parametrize(("progress", "terminal"), [(True, True), (True, False), (False, True)])
def test_a_bar_appears_only_on_a_terminal(x, monkeypatch, progress, terminal):
    import tqdm

    stderr, bar = io.StringIO(), tqdm.tqdm
    monkeypatch.setattr(stderr, "isatty", lambda: terminal, raising=False)
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(tqdm, "tqdm", lambda *arguments, **options: bar(*arguments, **options | {"delay": 0}))
    read(x, progress=progress).reduce(lambda chunk: 1, "Summing")
    assert ("Summing" in stderr.getvalue()) == (progress and terminal)


def test_an_interrupt_stops_a_pass_without_reading_on():
    x = np.random.default_rng(0).random((30 * SIZE, SERIES), dtype=np.float32)
    started = []

    def interrupted(chunk):
        started.append(chunk.start)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read(x, threads=2).reduce(interrupted, "")
    assert len(started) <= 5


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def path():
    drift = cvxou.random_drift(8, seed=0)
    return cvxou.simulate(drift, 135_000, 0.01, jumps=CompoundPoisson(rate=1, scale=2), seed=0).path


def test_a_cluster_gives_the_same_chunks(client, expected, tmp_path):
    folder = write_folder(tmp_path / "folder", split(TABLE, [0, 1, SIZE, 3000]))
    for panel in (
        read(dd.from_pandas(TABLE, npartitions=3), group="who"),
        read(folder, group="who", scheduler=client.scheduler.address),
    ):
        assert_equal(describe(panel), expected)
        assert os.getpid() not in panel.reduce(lambda chunk: [os.getpid()], "")


def test_row_numbers_that_restart_in_each_partition_are_not_times(x, tmp_path):
    folder = write_folder(tmp_path / "folder", split(pd.DataFrame(x, columns=list("abc")), [100]))
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(read(dd.read_parquet(folder)).table()[1], x)


def assert_same_fit(found, expected):
    assert_allclose(found.drift, expected.drift, rtol=0, atol=1e-6)
    assert_allclose(found.noise_cov, expected.noise_cov, rtol=0, atol=1e-9)
    assert_array_equal(found.jumps.counts, expected.jumps.counts)


def test_the_fit_is_the_same_however_it_runs(client, path, tmp_path):
    x, size = path.copy(), chunk_rows(8)
    x[size - 2 : size + 2, 3] = x[2 * size] = np.nan
    expected = cvxou.fit(x, dt=0.01, threads=1)
    cuts = [0, 1, 2, 999, size - 1, size, size, 2 * size + 1]
    folder = write_folder(tmp_path / "folder", split(pd.DataFrame(x).add_prefix("x"), cuts))
    blocks = da.from_array(x, (tuple(map(len, split(x, cuts))), 8))
    for data in (folder, blocks, dd.read_parquet(folder)):
        assert_same_fit(cvxou.fit(data, dt=0.01), expected)


def test_the_fit_survives_the_loss_of_a_worker(client, path, tmp_path):
    reads = 3  # the first two count the rows and check the values; the third is the estimator's

    def stop_a_worker_once(tally, block, block_id=None):
        """Ends the worker that makes that read of one block, with whatever it has summed."""
        if block_id[0] == 6:
            with tally.open("a") as file:
                file.write(".")
            if len(tally.read_text()) == reads:
                os._exit(1)
        return block

    client.wait_for_workers(2)
    blocks = da.from_array(path, (15_000, 8))
    blocks = blocks.map_blocks(partial(stop_a_worker_once, tmp_path / "tally"), meta=path[:0])
    assert_same_fit(cvxou.fit(blocks, dt=0.01), cvxou.fit(path, dt=0.01))
    assert len((tmp_path / "tally").read_text()) > reads


def test_masks_inside_dask_are_missing_values(x):
    masked = np.ma.masked_array(x, np.arange(900).reshape(300, 3) % 50 == 0)
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(read(da.from_array(masked, (70, 2))).table()[1], masked.filled(np.nan))


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.integers(300, 9000), st.sets(st.integers(1, 1198), max_size=40))
def test_any_blocks_of_text_give_the_same_rows(tmp_path_factory, block, gaps):
    x = np.random.default_rng(0).normal(size=(1200, 2)).round(2)
    x[[*gaps, *range(700, 720)]] = np.nan
    text = (
        pd.DataFrame(x, columns=["a", "b"]).to_csv(index=False, lineterminator="\n").replace("7\n", "7\n\n")
    )
    (path := tmp_path_factory.mktemp("text") / "f.csv").write_text(f"{text}\nTable 2\n{text}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cvxou.data.text.BLOCK", block)
        patch.setattr("cvxou.data.sources.MEMORY_BYTES", 0)
        panel = read(path, threads=2)
    assert panel.streamed and "More follows" in " ".join(panel.notes)
    assert_array_equal(panel.table()[1], x)


def test_windows_codes_and_holidays_on_dask(frame):
    frame.iloc[[7, 150]], frame.iloc[[20, 250], 0] = np.nan, -999
    with dask.config.set(scheduler="synchronous"):
        found, expected = read(dd.from_pandas(frame, npartitions=7), inputs="b"), read(frame, inputs="b")
        assert found.notes == expected.notes and found.rows == 298
        assert_equal(astuple(found.window(40, 200).tail(99)), astuple(expected.window(40, 200).tail(99)))
