"""Following many trails through a file at once, with one round trip for the next step of them all."""

import struct
import zlib
from collections.abc import Generator, Iterable, Sequence
from typing import Any, TypeVar

from hdmf_zarr.places.block_cache import CACHE_BYTES, BlockCache, Span

Result = TypeVar("Result")
#: Yields the spans that it waits for, and returns what it has found.
Trail = Generator[list[Span], None, Result]

NOWHERE = 2**64 - 1
#: What a structure that is damaged, or of an unknown kind, leads to.
_ASTRAY = (ValueError, LookupError, ArithmeticError, RecursionError, struct.error, zlib.error)
#: With more than this, what was fetched first would be forgotten before HDF5 came to it.
MAX_BYTES = CACHE_BYTES // 2
_LEAST_COST = 256


class Trip:
    """One errand. Its reads are bounded, so that no file can keep it going round."""

    def __init__(self, cache: BlockCache, base: int, ahead: int) -> None:
        self._cache, self.base, self._ahead, self._bytes_left = cache, base, ahead, MAX_BYTES
        #: The addresses that some trail has taken on.
        self.seen: set[int] = set()
        #: All that was read.
        self.spans: list[Span] = []

    def read(self, address: int, size: int, signature: bytes = b"") -> Trail[bytes]:
        """Fewer bytes at the end of the file."""
        offset, size = self._span(address, size)
        self._bytes_left -= max(size, _LEAST_COST)
        if (data := self._cache.held(offset, size)) is None:
            yield [(offset, size)]
            data = self._cache.held(offset, size)
        if data is None or not data.startswith(signature):
            raise ValueError("it is not what was expected")
        self.spans.append((offset, size))
        return data

    def wait_for(self, address: int, size: int) -> Trail[None]:
        """For many trails of which only the first need read."""
        if not self._cache.holds(*(span := self._span(address, size))):
            yield [span]

    def _span(self, address: int, size: int) -> Span:
        size = min(size, self._cache.size - self.base - address)
        if size <= 0 or size > self._bytes_left:
            raise ValueError("it is out of reach")
        return self.base + address, size

    def follow(self, trail: Trail[Result], likely: Sequence[Span] = ()) -> Result | None:
        """What the trail finds, or ``None`` if it goes astray. ``likely`` spans go with its first requests, if any."""
        steps = together([trail])
        try:
            while self._cache.prefetch([*next(steps), *likely], self._ahead, MAX_BYTES):
                likely = ()
        except StopIteration as end:
            return end.value[0]  # type: ignore[no-any-return]
        return None


def together(trails: Iterable[Trail[Any]]) -> Trail[list[Any]]:
    """What each trail finds. One that goes astray gives ``None``, and the others go on."""
    going = dict(enumerate(trails))
    results: list[Any] = [None] * len(going)
    while going:
        spans: list[Span] = []
        for position, trail in list(going.items()):
            try:
                spans += next(trail)
            except StopIteration as end:
                results[position] = end.value
                del going[position]
            except _ASTRAY:
                del going[position]
        if spans:
            yield spans
    return results


def merged(trails: Iterable[Trail[dict[Any, Any]]]) -> Trail[dict[Any, Any]]:
    """The entries that these trails find."""
    return {key: value for found in (yield from together(trails)) for key, value in (found or {}).items()}


def number(data: bytes, at: int, size: int = 8) -> int:
    if at + size > len(data):
        raise ValueError("it is cut short")
    return int.from_bytes(data[at : at + size], "little")


def numbers(data: bytes, at: int, count: int, size: int = 8) -> tuple[int, ...]:
    return tuple(number(data, at + position * size, size) for position in range(count))
