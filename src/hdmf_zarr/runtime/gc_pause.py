"""Pausing the garbage collector while thousands of nodes are made, or during a read that h5py may be waiting for.

h5py holds its lock while it reads a Python file. A thread that serves the read, or that holds a lock which the read
needs, would take h5py's lock to free one of h5py's objects, and neither could go on.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hdmf_zarr.runtime.forks import on_fork

# There is no lock here either, for the same reason. Each step is atomic.
_pauses: set[object] = set()
#: One entry for each time that a pause found the collector running.
_owed: list[None] = []


@contextmanager
def gc_paused() -> Iterator[None]:
    """The collector runs again when the last pause of any thread ends, unless the program itself had stopped it."""
    _pauses.add(pause := object())
    try:
        if gc.isenabled():
            gc.disable()
            _owed.append(None)
        yield
    finally:
        _pauses.discard(pause)
        _resume_if_free()


def _resume_if_free() -> None:
    with suppress(IndexError):
        while not _pauses:
            _owed.pop()
            gc.enable()


def _resume_in_child() -> None:
    _pauses.clear()
    _resume_if_free()


on_fork(_resume_in_child)
