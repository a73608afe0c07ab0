"""Running independent pieces of work on threads: all at once, or ahead of a caller who joins in instead of waiting."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a few blocks of data, so this also bounds memory.
MAX_DEFAULT_JOBS = 8

_thread_state = threading.local()


def usable_cores() -> int:
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1


def default_jobs() -> int:
    return min(usable_cores(), MAX_DEFAULT_JOBS)


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise ValueError(f"jobs must be at least 1, not {jobs}")


def run_parallel(function: Callable[[Item], object], items: Iterable[Item], jobs: int | None = None) -> None:
    """Call ``function`` on every item. The first error stops the rest, and is raised when all is quiet.

    The threads live for this one call, so there is no pool for a fork to leave half alive.
    """
    jobs = jobs or default_jobs()
    jobs = min(jobs, len(items)) if isinstance(items, Sequence) else jobs
    if jobs <= 1 or getattr(_thread_state, "is_working", False):
        for item in items:
            function(item)
        return
    remaining, lock = iter(items), threading.Lock()
    errors: list[BaseException] = []
    finished: Any = object()

    def work() -> None:
        _thread_state.is_working = True
        try:
            while not errors:
                with lock:
                    item = next(remaining, finished)
                if item is finished:
                    return
                function(item)
        except BaseException as error:
            errors.append(error)
        finally:
            _thread_state.is_working = False

    helpers = []
    try:
        for _ in range(jobs - 1):
            helper = threading.Thread(target=work, name="hdmf-zarr", daemon=True)
            helper.start()
            helpers.append(helper)
    except RuntimeError:
        pass  # no new threads while the interpreter shuts down; this one does the work
    except BaseException as error:
        errors.append(error)
    work()
    while helpers:
        try:
            helpers[-1].join()
            helpers.pop()
        except KeyboardInterrupt as error:
            errors.append(error)
    if errors:
        raise errors[0]


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item], jobs: int | None = None) -> list[Result]:
    results: list[Any] = [None] * len(items)

    def run(position: int) -> None:
        results[position] = function(items[position])

    run_parallel(run, range(len(items)), jobs)
    return results


#: Work that may be under way. Calling it, once, gives the result or raises the error.
Pending = Callable[[], Result]


class Workers:
    """The threads start when they are needed, and end when this object is dropped."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(max(1, threads), thread_name_prefix="hdmf-zarr-samples")

    def start(self, job: Callable[[], Result]) -> Pending[Result]:
        """Whoever asks for a job that no thread has taken runs it, so jobs may wait for jobs without deadlock."""
        # A cancelled job stays in the queue for a while, and must not keep its buffers and open stores alive.
        waiting = [job]

        def run() -> Result:
            return waiting.pop()()

        try:
            future = self._pool.submit(run)
        except RuntimeError:  # the interpreter is shutting down
            return job
        return lambda: run() if future.cancel() else future.result()
