import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import cvxou
from cvxou.estimation import passes
from cvxou.runtime import ordered_map

PATH = cvxou.simulate(cvxou.random_drift(30, seed=0), 12_000, 0.01, seed=0).path


def drift(threads=2):
    return cvxou.fit(PATH, 0.01, threads=threads).drift


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if "scipy_openblas" in pool["prefix"]}


def test_fits_in_two_threads_agree_and_restore_the_settings():
    alone = drift(1)
    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = blas_threads()
        assert all(np.allclose(found, alone, rtol=0, atol=1e-12) for found in pool.map(drift, [1, 2, 2, 1]))
        assert blas_threads() == before


def test_one_thread_means_one(monkeypatch):
    seen, steps = set(), passes.raw_tally
    monkeypatch.setattr(
        passes,
        "raw_tally",
        lambda *a: seen.update({threading.current_thread(), *blas_threads()}) or steps(*a),
    )
    with threadpool_limits(2):
        drift(1)
    assert seen - {1} == {threading.current_thread()}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    parent, context = drift(), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: os._exit(int(not np.array_equal(drift(), parent))))
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_kernels_compile_with_nowhere_to_cache():
    # numba refuses to cache code that has no file, with the error that it gives when no folder is writable.
    code = "from cvxou.runtime import kernel\n@kernel\ndef double(x): return 2 * x\nprint(double(21))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "42\n"


def test_ordered_map_keeps_order_and_reads_little_ahead():
    taken = []
    results = ordered_map(lambda n: n * n, (taken.append(n) or n for n in range(100)), 2)
    assert [next(results) for _ in range(3)] == [0, 1, 4] and len(taken) < 10
