"""Counting bytes from several threads, for a progress report."""

import threading

from hdmf_zarr.plan.execution import Progress


class Tally:
    def __init__(self, total: int, progress: Progress | None) -> None:
        self._done, self._total, self._progress, self._lock = 0, total, progress, threading.Lock()

    def add(self, nbytes: int) -> None:
        if self._progress:
            with self._lock:
                self._done += nbytes
                self._progress(min(self._done, self._total), self._total)
