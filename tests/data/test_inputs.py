"""Arrays, frames and several paths."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from cvxou.data import read
from cvxou.data.panel import LEAD, chunk_rows


def test_chunks_are_views_that_keep_their_contract(chunks):
    x = np.random.default_rng(0).normal(size=(3000, 100))
    panel, size = read(x, dt=0.1), chunk_rows(100)
    assert [chunk.start for chunk in chunks(panel)] == list(range(0, 3000, size))
    for chunk in chunks(panel):
        assert chunk.lead == min(chunk.start, LEAD) and np.shares_memory(chunk.values, x)
        assert_array_equal(chunk.values, x[chunk.start - chunk.lead : chunk.start + size])
        assert_array_equal(chunk.steps, [0.1 * (chunk.start > 0)] + [0.1] * (len(chunk.values) - 1))
        assert_array_equal(chunk.paths, np.zeros(len(chunk.values)))
    assert_array_equal([panel.first, panel.last], x[[0, -1]])
    assert (panel.last_time, panel.labels([7]), panel.dt) == ("2999", ["7"], 0.1)


def test_an_array_loads_no_heavy_package():
    code = (
        "import sys, numpy, cvxou.data; cvxou.data.read(numpy.random.default_rng(0).random((9, 2)));"
        "print({'pandas', 'pyarrow', 'numba', 'dask', 'tqdm'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "change",
    [
        lambda x: (x + 1000).astype(np.float32),
        lambda x: np.abs(x * 100).astype(np.uint32),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(object),
        np.asfortranarray,
        lambda x: x[::-2, ::-1],
    ],
)
def test_any_type_or_layout_is_the_same_as_a_copy(x, change, chunks):
    data = change(x)
    data.flags.writeable = False
    (chunk,) = chunks(read(data))
    assert chunk.values.dtype == float and chunk.values.flags.c_contiguous
    assert_array_equal(chunk.values, data.astype(float))


def test_a_large_array_is_converted_a_chunk_at_a_time():
    x = np.random.default_rng(0).random((400_000, 20), dtype=np.float32)
    tracemalloc.start()
    rows = read(x).reduce(lambda chunk: len(chunk.values) - chunk.lead, "")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == len(x) and peak < x.nbytes / 2


def test_changes_to_a_private_memory_map_are_kept(x, tmp_path, streaming):
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="c")
    mapped[5, 0] = 99.0
    assert read(mapped).table()[1][5, 0] == mapped[5, 0] == 99.0


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame.reset_index(),
        lambda frame: frame.reset_index().set_index("Date", drop=False),
        lambda frame: frame.rename_axis(None).convert_dtypes(),
        lambda frame: frame.reset_index().convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.set_axis(frame.index.date),
        lambda frame: frame.reset_index().astype(str),
        lambda frame: frame.reset_index().to_dict("list"),
        lambda frame: frame.to_records(),
        lambda frame: frame.assign(remark="ok", flag=True, n=range(len(frame)), month=frame.index.month),
        lambda frame: pl.from_pandas(frame.reset_index()).with_columns(pl.col("Date").dt.date()),
        lambda frame: pl.from_pandas(frame.reset_index()).lazy(),
        lambda frame: pa.Table.from_pandas(frame),
    ],
)
def test_frames(frame, change):
    panel = read(change(frame))
    assert (panel.names, panel.unit, panel.last_time) == (("a", "b", "c"), "trading day", "2022-02-25")
    assert_array_equal(panel.table()[0], frame.index)
    assert_array_equal(panel.table()[1], frame)


def test_one_series_nested_lists_and_masks(x):
    for data in (x[:, 0], pd.Series(x[:, 0]), x[:, :1].tolist()):
        assert_array_equal(read(data).table()[1], x[:, :1])
    assert_array_equal(np.isnan(read(np.ma.masked_equal(x, x[4, 1])).table()[1]), x == x[4, 1])


def test_columns_are_chosen_in_the_order_given(x, frame):
    for data, columns, names in ((x, [2, "x0"], ("x2", "x0")), (frame, ["C", "a"], ("c", "a"))):
        panel = read(data, columns=columns)
        assert panel.names == names
        assert_array_equal(panel.table()[1], x[:, [2, 0]])


def test_no_step_joins_two_paths(x, chunks, tmp_path):
    paths = x.reshape(3, 100, 3)
    frames = [pd.DataFrame(path, columns=list("abc")).assign(t=np.arange(100) / 2) for path in paths]
    long = pd.concat([frame.assign(who=k) for k, frame in enumerate(frames)], ignore_index=True)
    for k, frame in enumerate(frames):
        frame.iloc[:, :: -1 if k else 1].to_csv(tmp_path / f"{k}.csv", index=False)
    np.save(tmp_path / "paths.npy", paths)
    for panel in (
        read(paths, dt=0.5),
        read(list(paths), time=np.arange(100) / 2),
        read(list(paths), time=[frame["t"] for frame in frames]),
        read(tmp_path / "paths.npy", dt=0.5),
        read(frames),
        read(sorted(tmp_path.glob("*.csv"))),
        read(long, group="who"),
        read(long.sort_values(["t", "who"]), group="who"),
        read(long.set_index(["who", "t"]), group="who"),
        read(long.to_numpy(), group=4, time=3),
    ):
        (chunk,) = chunks(panel)
        assert panel.path_names == ("0", "1", "2") and panel.path_starts.tolist() == [0, 100, 200]
        assert_array_equal(chunk.values, x)
        assert_array_equal(chunk.paths, np.arange(300) // 100)
        assert_array_equal(chunk.steps, 0.5 * (np.arange(300) % 100 > 0))
    assert read(long, group="who").labels([201, 3]) == ["2: 0.5", "0: 1.5"]
    assert read(paths).labels([201]) == ["2: 1"]


def test_uneven_times_that_restart_in_each_path_are_not_a_series(x):
    times = np.random.default_rng(0).exponential(size=30).cumsum()
    assert read([pd.DataFrame({"t": times, "a": path}) for path in x[:, 0].reshape(10, 30)]).names == ("a",)


def test_a_transposed_array_is_refused_from_its_shape():
    with pytest.raises(ValueError, match="1,000,000,000 series.*transpose"):
        read(np.broadcast_to(0.0, (4, 10**9)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: read(x[:3]), "too few rows: 2 steps"),
        (lambda x: read(x[:0]), r"shape \(0, 3\)"),
        (lambda x: read(None), "is a NoneType"),
        (lambda x: read(x + 1j), "real numbers"),
        (lambda x: read(pd.DataFrame(x + 1j)), "row 0, column '0'.* not a finite number"),
        (lambda x: read([[1, 2], [3]]), "same length"),
        (lambda x: read([x, x[:, :2]]), r"data\[1\] and data\[0\] have different columns: only one has x2"),
        (lambda x: read([pd.DataFrame(x), pd.DataFrame(x).add_prefix("s")]), "different columns"),
        (lambda x: read([x, x], group=0), "several paths already"),
        (lambda x: read(x, dt=0), "dt must be"),
        (lambda x: read(x, skip=[2]), "only to text"),
        (lambda x: read(x, columns=["y"]), "names 'y', but the columns are x0, x1, x2"),
        (lambda x: read(x, columns=[0, 0]), "none twice"),
        (lambda x: read(x, time=np.arange(5)), "has 5 for 300 rows"),
        (lambda x: read(np.c_[x, np.arange(300) / 100]), "column 3 .* time=3"),
        (lambda x: read(pd.DataFrame(x, columns=list("aab"))), "more than one column named 'a'"),
        (lambda x: read(pd.DataFrame(x).assign(subject=np.arange(300) // 50)), "group='subject'"),
        (lambda x: read(pd.DataFrame(x).assign(k=[None] + ["a"] * 299), group="k"), "row 0.*no path"),
        (lambda x: read(pd.DataFrame({"word": list("abcdef")})), "no columns of numbers"),
        (lambda x: read(pd.DataFrame(x).iloc[:0]), "no rows"),
    ],
)
def test_bad_input_is_named(x, call, message):
    with pytest.raises(ValueError, match=message):
        call(x)
