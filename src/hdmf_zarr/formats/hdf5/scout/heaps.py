"""Global heaps, which hold text, and fractal heaps, which hold the links and attributes of large objects."""

import struct

from hdmf_zarr.formats.hdf5.scout.waves import Trail, Trip, number, together

_POINTER = struct.Struct("<IQ4x")
_LEAST_GLOBAL_HEAP_BYTES = 4096
#: With the longest prefix of a heap and of an object in it.
_OVERHEAD_BYTES = 64


def global_heaps(trip: Trip, pointers: bytes) -> Trail[None]:
    """Those that hold these elements of variable length."""
    longest: dict[int, int] = {}
    for length, address in _POINTER.iter_unpack(pointers[: len(pointers) // _POINTER.size * _POINTER.size]):
        if address and address not in trip.seen and length >= longest.get(address, 0):
            longest[address] = length
    trip.seen.update(longest)
    if longest:
        yield from together(_global_heap(trip, *entry) for entry in longest.items())


def _global_heap(trip: Trip, address: int, length: int) -> Trail[None]:
    start = yield from trip.read(address, max(_LEAST_GLOBAL_HEAP_BYTES, length + _OVERHEAD_BYTES), b"GCOL")
    if (size := number(start, 8)) > len(start):
        yield from trip.read(address + len(start), size - len(start))


class FractalHeap:
    """A table whose rows of blocks double in size. A block that is too large to be direct is such a table again."""

    def __init__(self, trip: Trip, header: bytes) -> None:
        self._trip, self._blocks = trip, dict[int, bytes]()
        self._width, self._first_size, self._most_direct, bits, _, self._root, self._rows = struct.unpack_from(
            "<HQQHHQH", header, 110
        )
        self._offset_bytes = -(-bits // 8)

    @classmethod
    def at(cls, trip: Trip, address: int) -> Trail["FractalHeap"]:
        return cls(trip, (yield from trip.read(address, 146, b"FRHP")))

    def get(self, identifier: bytes) -> Trail[bytes]:
        if identifier[0]:
            raise ValueError("it is too large or too small to lie in a block")
        offset = number(identifier, 1, self._offset_bytes)
        length = int.from_bytes(identifier[1 + self._offset_bytes :], "little")
        address, rows, size = self._root, self._rows, self._first_size
        while rows:
            entries = 13 + self._offset_bytes
            table = yield from self._block(address, entries + 8 * rows * self._width + 4, b"FHIB")
            row = (offset // (self._first_size * self._width)).bit_length()
            size = self._first_size << max(0, row - 1)
            column, offset = divmod(offset - (size * self._width if row else 0), size)
            address = number(table, entries + 8 * (row * self._width + column))
            inner = 0 if size <= self._most_direct else (size // (self._first_size * self._width)).bit_length()
            rows = min(inner, rows - 1)
        return (yield from self._block(address, size, b"FHDB"))[offset : offset + length]

    def _block(self, address: int, size: int, signature: bytes) -> Trail[bytes]:
        if address not in self._blocks:
            yield from self._trip.wait_for(address, size)
        if address not in self._blocks:
            self._blocks[address] = yield from self._trip.read(address, size, signature)
        return self._blocks[address]
