import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import cvxou
from cvxou import Problem, runtime, solve
from cvxou.convex import loss
from cvxou.runtime import ordered_map, serial_blas
from cvxou.solvers import active_set, follower

PATH = cvxou.simulate(cvxou.random_drift(30, seed=0), 12_000, 0.01, seed=0).path
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def drift(threads=2):
    return cvxou.fit(PATH, 0.01, threads=threads).drift


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if "scipy_openblas" in pool["prefix"]}


def python(code, *words, **variables):
    command = [sys.executable, *words, *(["-c", code] if code else [])]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables).stdout


def in_child(function):
    """Whether the function returns true in a forked child."""
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int(not function())), daemon=True
    )
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


def test_fits_in_two_threads_agree_and_restore_the_settings():
    alone = drift(1)
    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = blas_threads()
        assert all(np.allclose(found, alone, rtol=0, atol=1e-12) for found in pool.map(drift, [1, 2, 2, 1]))
        assert blas_threads() == before


def test_the_last_thread_out_restores_what_the_first_one_lowered():
    original, setter = blas_threads(), threading.Thread(target=threadpool_limits, args=(2,))
    setter.start()  # a thread that has ended holds no claim on the limit
    setter.join()
    first, second = serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as two:
        one.submit(first.__enter__).result()
        two.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert blas_threads() <= {1}
        two.submit(second.__exit__, None, None, None).result()
        assert blas_threads() <= {2}
        with threadpool_limits(3):
            assert blas_threads() <= {3}
        one.submit(threadpool_limits, max(original, default=1)).result()


def test_one_thread_means_one(monkeypatch):
    seen, rows = set(), active_set._rows
    monkeypatch.setattr(
        active_set, "_rows", lambda *a: seen.update({threading.current_thread(), *blas_threads()}) or rows(*a)
    )
    with threadpool_limits(2):
        drift(1)
    assert seen - {1} == {threading.current_thread()}


@forks
def test_a_forked_child_can_fit():
    parent = drift()
    assert in_child(lambda: np.array_equal(drift(), parent))


@forks
def test_a_fork_while_another_thread_is_solving(monkeypatch):
    def answer():
        return solve(Problem([[1]], [[-3]]), 1).coef.item()

    def stalled(*arguments):
        if not inside.is_set():
            inside.set()
            release.wait()
        return factor(*arguments)

    inside, release, factor, before = threading.Event(), threading.Event(), loss.factor, blas_threads()
    monkeypatch.setattr(loss, "factor", stalled)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(answer)
        inside.wait()
        worked = in_child(lambda: answer() == 2 and blas_threads() == before)
        release.set()
    assert worked and waiting.result() == 2


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize(("penalty", "threads"), [("lasso", 1), ("lasso", 2), ("slope", 2)])
def test_ctrl_c_stops_the_work_that_is_under_way(penalty, threads, monkeypatch):
    """Each worker pauses at its first piece of work until the interrupt has landed, and must then give up."""
    rng, first, ends = np.random.default_rng(0), threading.Lock(), []
    problem = Problem.regression(rng.normal(size=(400, 250)), rng.normal(size=(400, 250)), penalty)
    module, name = (active_set, "_rows") if penalty == "lasso" else (follower.Follower, "path")
    work = getattr(module, name)

    def interrupted(*arguments):
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while not runtime.stop_flag()[0]:
            assert threading.current_thread() is not threading.main_thread()
            threading.Event().wait(0.001)
        try:
            work(*arguments)
            ends.append(penalty == "lasso" and not arguments[8].any())
        except CancelledError:
            ends.append(True)

    monkeypatch.setattr(module, name, interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        cvxou.solve_path(problem, problem.lam_max * np.geomspace(0.5, 0.01, 6), threads=threads)
    signal.signal(signal.SIGINT, handler)
    assert all(ends)


def test_kernels_compile_with_nowhere_to_cache():
    # numba refuses to cache code that has no file, with the error that it gives when no folder is writable.
    assert (
        python("from cvxou.runtime import kernel\n@kernel\ndef double(x): return 2 * x\nprint(double(21))")
        == "42\n"
    )


def test_a_cache_that_was_cut_short_compiles_again(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from cvxou.runtime import kernel\n@kernel\ndef double(x): return 2 * x\nprint(double(21))"
    )
    for pattern, length in [("nothing", 0), ("*.nbi", 0), ("*.nbc", 100)]:
        for file in tmp_path.rglob(pattern):
            os.truncate(file, length)
        assert python("", script, NUMBA_CACHE_DIR=str(tmp_path)) == "42\n"
        assert len(list(tmp_path.rglob("*.nb[ic]"))) == 2


def test_ordered_map_keeps_order_and_reads_little_ahead():
    taken = []
    results = ordered_map(lambda n: n * n, (taken.append(n) or n for n in range(100)), 2)
    assert [next(results) for _ in range(3)] == [0, 1, 4] and len(taken) < 10
