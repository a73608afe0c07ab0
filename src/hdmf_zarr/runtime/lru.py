"""The one cache that forgets: of decoded chunks, blocks of files, pages of an index and open handles."""

from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Lru(Generic[Value]):
    """Holds values of at most ``limit`` in ``size``, and lets the least recently used go first.

    It has no lock. A thread may stop anywhere to collect garbage and then wait for h5py's lock, whose holder may be
    reading through this cache; and a fork would inherit a lock that nobody releases. Each step is atomic instead, and
    the worst that threads can do to each other is load a value twice.
    """

    def __init__(self, limit: int) -> None:
        self.limit, self.size = limit, 0
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()

    def __reduce__(self) -> Any:
        return Lru, (self.limit,)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable) -> Value | None:
        if (entry := self._entries.get(key)) is None:
            return None
        try:  # noqa: SIM105  (every row of a loop comes here)
            self._entries.move_to_end(key)
        except KeyError:
            pass
        return entry[0]

    def put(self, key: Hashable, value: Value, size: int = 1) -> Value:
        self.drop(key)
        if size <= self.limit and self._entries.setdefault(key, entry := (value, size)) is entry:
            self.size += size
            self._trim()
        return value

    def drop(self, key: Hashable) -> None:
        if (entry := self._entries.pop(key, None)) is not None:
            self.size -= entry[1]

    def resize(self, limit: int) -> None:
        self.limit = limit
        self._trim()

    def _trim(self) -> None:
        with suppress(KeyError):
            while self.size > self.limit:
                _, entry = self._entries.popitem(last=False)
                self.size -= entry[1]
