"""Keeping the threads of one process apart on a store that is open for writing."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ThreadLock:
    """Whoever changes the store holds it, with ``with``. A thread may take it again."""

    def __init__(self) -> None:
        self._lock, self._loan, self._is_lent = threading.RLock(), threading.RLock(), False

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    @contextmanager
    def allowing_reads(self) -> Iterator[None]:
        """Let other threads read while the holder changes no array. Its sources may wait for them, as Dask's do."""
        self._is_lent = True
        try:
            yield
        finally:
            with self._loan:
                self._is_lent = False

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Keep changes away for the time of a read."""
        with self._loan:
            if self._is_lent:
                yield
                return
        with self._lock:
            yield
