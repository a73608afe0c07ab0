"""A place: all that the rest of the package asks of a disk or a service."""

import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from hdmf_zarr.errors import HdmfZarrWarning, ReadOnlyError
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.pickles import restore
from hdmf_zarr.places.locations import join_location
from hdmf_zarr.places.urls import location_parts
from hdmf_zarr.runtime.forks import on_fork
from hdmf_zarr.runtime.threads import parallel_map


def gathered(parts: Iterable[Buffer], piece_bytes: int) -> Iterator[Buffer]:
    """The same bytes in pieces that are worth a call each. A part that is large enough by itself is not copied."""
    waiting, size = [], 0
    for part in parts:
        waiting.append(part)
        size += len(part)
        if size >= piece_bytes:
            piece, waiting, size = part if len(waiting) == 1 else b"".join(waiting), [], 0
            yield piece
    if size:
        yield b"".join(waiting)


@dataclass(frozen=True)
class Traits:
    """What a kind of place can do. Callers ask these, and never for its class."""

    #: A folder on a disk: requests are cheap, and ``version`` tells when a key has changed.
    is_local: bool = False
    #: Reached over a network, so what it holds is not trusted to name other places.
    is_remote: bool = False
    #: The keys are the members of one file.
    is_archive: bool = False
    can_list: bool = True
    #: The service at its location tells one version of a file from another.
    has_stamps: bool = False
    #: How many requests are worth making at once. ``None`` where requests are not slow, and so go one by one.
    concurrency: int | None = None
    #: An Icechunk session. It holds nothing but nodes, and its owner commits it.
    is_versioned: bool = False
    #: Other readers use a consolidated copy in the root, and other writers keep that up to date or drop it.
    consolidates: bool = True
    #: Between the numbers in the key of a new array's chunk.
    separator: str = "."

    @property
    def jobs(self) -> int:
        return self.concurrency or 1

    @property
    def is_shared(self) -> bool:
        """Whether another process reaches the same keys, as it does not reach those of a store in memory."""
        return self.is_local or self.is_remote


#: Plain data from which ``place_at`` opens a place again. It starts with the name of its kind.
PlaceAddress = tuple[Any, ...]


class _Swaps:
    lock = threading.Lock()


on_fork(lambda: setattr(_Swaps, "lock", threading.Lock()))


@cache
def warn_of_unsafe_swaps(service: str) -> None:
    message = f"{service} has no conditional writes, so two writers of one store can lose changes; keep to one"
    warnings.warn(message, HdmfZarrWarning, stacklevel=2)


class Place(ABC):
    """Bytes under keys: a folder, a bucket, a web server, a zip file or a zarr ``Store``.

    It is synchronous, safe from threads and picklable, and knows nothing of what its keys mean. A prefix is empty or
    ends in ``/``.
    """

    #: The one canonical spelling of where this is, without credentials.
    location: str
    traits: Traits

    @abstractmethod
    def address(self) -> PlaceAddress: ...

    def __reduce__(self) -> Any:
        return restore, ("place", self.address())

    # Reading

    @abstractmethod
    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        """``None`` only if the key does not exist. A negative ``start`` counts from the end."""

    def read_many(self, keys: Sequence[str]) -> list[Buffer | None]:
        return parallel_map(self.read, keys, self.traits.jobs)

    def version(self, key: str) -> Hashable:
        """Something that changes whenever the key does, where that is cheap to find out."""
        return None

    def last_modified(self, key: str) -> float | None:
        """When the value that was last read under a key had been written, by the service's clock, if it said so."""
        return None

    def was_file(self) -> bool:
        """Whether a cache knows its location as that of one file. Only a hint of what to try first."""
        return False

    def stamps(self) -> Iterable[tuple[str, Hashable]]:
        """Every key with what the service says of its version, where one listing gives that."""
        return ()

    @abstractmethod
    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Every key under a prefix, with its size."""

    def children(self, prefix: str) -> tuple[set[str], dict[str, int]]:
        """The names of the folders directly under a prefix, and of the keys, with their sizes."""
        sizes = {key[len(prefix) :]: size for key, size in self.list(prefix)}
        folders = {name.partition("/")[0] for name in sizes if "/" in name}
        return folders, {name: size for name, size in sizes.items() if "/" not in name}

    def folders(self, prefix: str) -> Iterable[str]:
        """Names directly under a prefix that may have keys below them."""
        return self.children(prefix)[0]

    def below(self, name: str) -> "Place":
        """The place that one of its folders is."""
        return Prefixed(self, f"{name}/", join_location(self.location, name))

    def plain_folder(self) -> str | None:
        """The folder in which each key is a file of that name, for libraries that read such folders themselves."""
        return None

    def ignores_case(self) -> bool:
        """Whether two keys that differ only in case would be one."""
        return False

    # Writing

    def check_writable(self) -> None:  # noqa: B027
        """Raise if it is of a kind that is only read."""

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        raise ReadOnlyError(f"{self.location} cannot be written to")

    def write_large(self, key: str, parts: Iterable[Buffer], max_bytes: int) -> None:
        """As ``write``, for a value so large that a service has to be told a size that it will not exceed."""
        self.write(key, parts)

    def publish(self, key: str, parts: Iterable[Buffer]) -> None:
        """Write so that a reader sees either the old value or the new."""
        self.write(key, parts)

    def swap(self, key: str, data: bytes, expected: bytes | None) -> bool:
        """Publish ``data`` if the key has the ``expected`` value, or for ``None`` is absent, and say whether it had.

        Of several who expect the same value, at most one succeeds. A place that has no way of its own, as here,
        keeps only the threads of one process apart.
        """
        with _Swaps.lock:
            if (found := self.read(key)) != expected:
                return found == data
            self.write(key, [data])
            return True

    def last_seen(self, key: str) -> Any:
        """For ``write_if``: what this process last saw under a key. It costs no request."""
        return None

    def write_if(self, key: str, data: bytes, seen: Any) -> bool:
        """Write, in one request, if the key is still as it was seen. A place that cannot says no."""
        return False

    def remove_drafts(self, key: str) -> None:  # noqa: B027
        """What an interrupted ``swap`` has left."""

    def promote(self, source: str, target: str) -> None:
        """Give ``target`` the value of ``source``, which may be used up. Without one, do nothing."""
        if (data := self.read(source)) is not None:
            self.write(target, [data])

    def can_promote(self, keys: Iterable[str]) -> bool:
        """Whether ``promote`` reaches these keys from the control folder."""
        return True

    def make_durable(self, keys: Iterable[str]) -> None:  # noqa: B027
        """See that these keys survive a power cut, where writing does not already."""

    def delete(self, key: str) -> None:
        raise ReadOnlyError(f"{self.location} cannot be written to")

    def delete_while(self, guard: str, keys: Sequence[str]) -> None:
        """Delete keys, unless the key ``guard`` is gone. The caller then removes the guard's folder."""
        if keys and self.read(guard) is not None:
            self.delete_many(keys)

    def delete_many(self, keys: Sequence[str]) -> None:
        parallel_map(self.delete, keys, self.traits.jobs)

    def delete_all(self, prefix: str) -> None:
        self.check_writable()
        self.delete_many([key for key, _ in self.list(prefix)])

    def close(self) -> None:  # noqa: B027
        """Let go of open files. Reading still works."""


class Prefixed(Place):
    """The part of a place under one prefix."""

    def __init__(self, base: Place, prefix: str, location: str | None = None) -> None:
        self.base, self.prefix, self.location, self.traits = base, prefix, location or base.location, base.traits

    def address(self) -> PlaceAddress:
        return "part", self.base.address(), self.prefix, location_parts(self.location)

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        return self.base.read(self.prefix + key, start, size)

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        return ((key[len(self.prefix) :], size) for key, size in self.base.list(self.prefix + prefix))

    def version(self, key: str) -> Hashable:
        return self.base.version(self.prefix + key)

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        self.base.write(self.prefix + key, parts)

    def delete(self, key: str) -> None:
        self.base.delete(self.prefix + key)

    def delete_all(self, prefix: str) -> None:
        self.base.delete_all(self.prefix + prefix)

    def last_modified(self, key: str) -> float | None:
        return self.base.last_modified(self.prefix + key)

    def folders(self, prefix: str) -> Iterable[str]:
        return self.base.folders(self.prefix + prefix)
