"""Bytes under keys: all that the rest of the package asks of a disk or a service."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence

from hdmf_zarr.codecs.compression import Buffer
from hdmf_zarr.errors import ReadOnlyError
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


class Place(ABC):
    """Synchronous, safe from threads, and picklable. A prefix is empty or ends in ``/``."""

    #: The one canonical spelling of where this is, without credentials.
    location: str
    #: Requests are cheap, and ``version`` tells when a key has changed.
    is_local = False
    #: Reached over a network, so what it holds is not trusted to name other places.
    is_remote = False
    can_list = True
    #: How many requests are worth making at once. ``None`` where requests are not slow, and so go one by one.
    concurrency: int | None = None

    @abstractmethod
    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        """``None`` only if the key does not exist. A negative ``start`` counts from the end."""

    def read_many(self, keys: Sequence[str]) -> list[Buffer | None]:
        return parallel_map(self.read, keys, self.concurrency or 1)

    @abstractmethod
    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Every key under a prefix, with its size."""

    def folders(self, prefix: str) -> Iterable[str]:
        """Names directly under a prefix that may have keys below them."""
        rests = (key[len(prefix) :] for key, _ in self.list(prefix))
        return {rest.partition("/")[0] for rest in rests if "/" in rest}

    def version(self, key: str) -> Hashable:
        """Something that changes whenever the key does, where that is cheap to find out."""
        return None

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        raise ReadOnlyError(f"{self.location} cannot be written to")

    def publish(self, key: str, data: Buffer) -> None:
        """Write so that a reader sees either the old value or the new."""
        self.write(key, [data])

    def delete(self, key: str) -> None:
        raise ReadOnlyError(f"{self.location} cannot be written to")

    def delete_all(self, prefix: str) -> None:
        parallel_map(self.delete, [key for key, _ in self.list(prefix)], self.concurrency or 1)

    def promote(self, source: str, target: str) -> None:
        """Give ``target`` the value of ``source``, which may be used up. Without one, do nothing."""
        if (data := self.read(source)) is not None:
            self.write(target, [data])

    def make_durable(self, keys: Iterable[str]) -> None:  # noqa: B027
        """See that these keys survive a power cut, where writing does not already."""


class Prefixed(Place):
    """The part of a storage under one prefix."""

    def __init__(self, base: Place, prefix: str) -> None:
        self.base, self.prefix = base, prefix
        self.location = base.location
        self.is_local, self.is_remote, self.concurrency = base.is_local, base.is_remote, base.concurrency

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
