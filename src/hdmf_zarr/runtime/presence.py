"""Telling whether a writer that has left its name in a store is still at work. It needs no lock on the store's disk."""

import hashlib
import os
import re
import secrets
import socket
import sys
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

from hdmf_zarr.runtime.forks import on_fork

#: The machine, the process, and what tells one writer in it from another.
NAME = re.compile(r"([0-9a-f]{8})-(\d{1,9})-[0-9a-f]{12}")
#: How long a writer on another machine is taken to be alive after its last sign.
LEASE_SECONDS = 60.0
_present: "weakref.WeakValueDictionary[str, Presence]" = weakref.WeakValueDictionary()


class Presence:
    """A name that ``is_alive`` until ``end``, or until its process dies. The name gives away nothing of the machine."""

    def __init__(self) -> None:
        self.name = f"{_machine()}-{os.getpid()}-{secrets.token_hex(6)}"
        self._beacon = _beacon()
        if self._beacon:
            self._beacon.bind(_address(self.name))
        _present[self.name] = self

    def end(self) -> None:
        _present.pop(self.name, None)
        if self._beacon:
            self._beacon.close()

    __del__ = end


def is_alive(name: str) -> bool | None:
    """``None`` where this machine cannot tell."""
    if name in _present:
        return True
    if not (parts := NAME.fullmatch(name)) or parts[1] != _machine():
        return None
    if probe := _beacon():
        with probe:
            return probe.connect_ex(_address(name)) == 0
    if os.name == "posix":  # on Windows, this would kill it
        try:
            with suppress(PermissionError):
                os.kill(int(parts[2]), 0)
        except ProcessLookupError:
            return False
    return False if int(parts[2]) == os.getpid() else None


def _beacon() -> socket.socket | None:
    """Linux has sockets whose names are no files, and go when their process does. Nothing is ever sent to one."""
    with suppress(OSError):
        if sys.platform == "linux":
            return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    return None


def _address(name: str) -> str:
    return f"\0hdmf-zarr-{name}"


@cache
def _machine() -> str:
    """The same for processes that see each other's beacons."""
    facts = [socket.gethostname()]
    with suppress(OSError):
        facts += Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/net")
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:8]


def _end_all() -> None:
    """A child must not keep its parent's names alive."""
    for presence in list(_present.values()):
        presence.end()


on_fork(_end_all)
