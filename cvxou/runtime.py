"""How the production path runs: compiled kernels, driven by Python threads that Ctrl-C and fork can meet."""

import os
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from cvxou import checks
from cvxou.checks import Mask

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property:
        """Python 3.11's holds one lock for all instances, which stalls threads and hangs a forked child."""

        def __init__(self, function):
            self.function, self.__doc__ = function, function.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.function.__name__, self.function(instance))


def kernel(function: Function, *, allocates: bool = True) -> Function:
    """Compile a serial kernel that releases the GIL.

    numba's own threading is not safe under fork or under two Python threads, so we bring our own. Its cache
    does not see changes in other files, so a kernel calls only kernels of its own file. Sums may be
    reordered for SIMD; NaN and infinity keep their meaning.
    """
    import numba

    _fork_between_compilations()
    options: dict[str, Any] = {
        "nogil": True,
        "fastmath": {"reassoc", "contract", "nsz"},
        "error_model": "numpy",
        "forceinline": True,
        "no_cfunc_wrapper": True,
        "_nrt": allocates,
    }
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return cast(Function, numba.njit(**options)(function))
    if hasattr(compiled, "stats"):  # with NUMBA_DISABLE_JIT it is the plain function
        _drop_cut_files(compiled.stats.cache_path)
    return cast(Function, compiled)


def bare_kernel(function: Function) -> Function:
    """A `kernel` that makes no arrays, and so need not count references to those that it passes around."""
    return kernel(function, allocates=False)


compiled = cache(bare_kernel)
"""`bare_kernel` at the place of use, for modules that must load without numba."""


@cache
def _drop_cut_files(folder: str) -> None:
    """Delete cache files that a crash or a full disk cut short. A whole pickle ends in a full stop."""
    for path in Path(folder).glob("*.nb[ic]"):
        with suppress(OSError):
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - 1, 0))
                whole = file.read() == b"."
            if not whole:
                path.unlink()


@cache
def _fork_between_compilations() -> None:
    """A child has only the thread that forked, so no other may hold the compiler's lock at that moment."""
    from numba.core.compiler_lock import global_compiler_lock as lock

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def thread_count(threads: int | None) -> int:
    """The user's `threads` argument as a number: None means every core that this process may use."""
    if threads is not None:
        return checks.count("threads", threads)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker(threading.local):
    stop: Mask = np.zeros(1, bool)


_worker = _Worker()


def stop_flag() -> Mask:
    """One boolean, which turns true once nobody waits for this thread's work. Long kernels poll it."""
    return _worker.stop


def check_stop() -> None:
    """Give up if `stop_flag` is set. Ctrl-C reaches only the main thread, so workers' long loops ask."""
    if _worker.stop[0]:
        raise CancelledError


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, *, long: bool = False
) -> Iterator[Result]:
    """`map` on threads, which reads only a little ahead, so that a stream never piles up in memory.

    Python cannot see Ctrl-C from inside a kernel. So if one call may be `long`, the main thread only waits.
    """
    if threads == 1 and not (long and threading.current_thread() is threading.main_thread()):
        yield from map(function, items)
        return
    outermost = "stop" not in vars(_worker)
    stop = np.zeros(1, bool) if outermost else _worker.stop
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "stop", stop))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if outermost:
            stop[0] = True
        pool.shutdown(cancel_futures=True)


def together(threads: int, *jobs: Callable[[], Any]) -> list[Any]:
    """The results of unlike jobs, run side by side."""
    return list(ordered_map(lambda job: job(), jobs, threads))


class _BlasLimit:
    """BLAS's thread count belongs to the whole process: callers in lower it, and the last out restores it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.callers: Counter[int] = Counter()
        """How deep each thread is in `serial_blas`."""
        self.original: dict[Any, int] = {}
        """The thread count of each library that we lowered."""

    @cached_property
    def controller(self) -> Any:
        import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    def enter(self) -> None:
        with self.lock:
            self.callers[threading.get_ident()] += 1
            for library in self.controller.lib_controllers:
                if (count := library.num_threads or 1) > 1 and self._set(library, 1):
                    self.original[library] = count

    def leave(self) -> None:
        with self.lock:
            self.callers -= Counter([threading.get_ident()])
            self._restore_if_idle()

    def forget_other_threads(self) -> None:
        """In a forked child, which has only the thread that forked."""
        me, self.lock = threading.get_ident(), threading.RLock()
        self.callers = +Counter({me: self.callers[me]})
        self._restore_if_idle()

    def _restore_if_idle(self) -> None:
        if not self.callers:
            self.original = {it: count for it, count in self.original.items() if not self._set(it, count)}

    def _set(self, library: Any, count: int) -> bool:
        """Whether it worked. From threadpoolctl 3.8, the thread that sets a limit shuts the others out.

        It lets go at the end of its outermost `with` block, so an empty one frees all but a user's own hold.
        """
        library.set_num_threads(count)
        with self.controller.select(user_api=[]).limit():
            return bool(library.num_threads == count)


_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: _limit.lock.acquire(), after_in_parent=lambda: _limit.lock.release())
    os.register_at_fork(after_in_child=_limit.forget_other_threads)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread, so that `threads` alone decides how many cores work."""
    try:
        _limit.enter()
        yield
    finally:
        _limit.leave()
