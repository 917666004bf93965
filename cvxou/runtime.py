"""How the production path runs: compiled kernels, driven by Python threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

from cvxou import checks

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a serial kernel that releases the GIL.

    numba's own threading is not safe under fork or under two Python threads, so we bring our own. Its cache
    does not see changes in other files, so a kernel calls only kernels of its own file. Sums may be
    reordered for SIMD; NaN and infinity keep their meaning.
    """
    import numba

    options: dict[str, Any] = {
        "nogil": True,
        "fastmath": {"reassoc", "contract", "nsz"},
        "error_model": "numpy",
        "forceinline": True,
        "no_cfunc_wrapper": True,
    }
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable
        return cast(Function, numba.njit(**options)(function))


def thread_count(threads: int | None) -> int:
    """The user's `threads` argument as a number: None means every core that this process may use."""
    if threads is not None:
        return checks.count("threads", threads)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map` on threads, which reads only a little ahead, so that a stream never piles up in memory."""
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def together(threads: int, *jobs: Callable[[], Any]) -> list[Any]:
    """The results of unlike jobs, run side by side."""
    return list(ordered_map(lambda job: job(), jobs, threads))


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_lock = threading.Lock()
_limiters: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread, so that `threads` alone decides how many cores work.

    The setting belongs to the whole process: the first caller in sets it, and the last one out restores it.
    """
    with _lock:
        _limiters.append(_limiters[0] if _limiters else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limiter = _limiters.pop()
            if not _limiters:
                limiter.restore_original_limits()
