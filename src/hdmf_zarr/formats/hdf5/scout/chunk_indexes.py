"""The ways from a dataset to some of its chunks, through each kind of index."""

import bisect
import math
import struct
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from hdmf_zarr.formats.hdf5.scout.btree2 import btree2_records
from hdmf_zarr.formats.hdf5.scout.headers import Dataset, Storage
from hdmf_zarr.formats.hdf5.scout.waves import NOWHERE, Trail, Trip, merged, number, numbers, together
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.places.block_cache import Span

#: The address and the stored size of each chunk, by its position in the grid.
Spans = dict[Shape, Span]
#: Positions in the grid, by the number of their entry in some part of an array.
Entries = dict[int, Shape]
Key = TypeVar("Key", bound=Hashable)


class ChunkFinder:
    def __init__(self, trip: Trip, dataset: Dataset, fanout: int) -> None:
        """``fanout`` is the most children that a node of a version 1 B-tree has."""
        self._trip, self._dataset, self._fanout = trip, dataset, fanout
        self._raw_bytes = math.prod(dataset.chunks) * dataset.item_bytes

    def find(self, positions: list[Shape]) -> Trail[Spans]:
        """Those that are stored."""
        dataset = self._dataset
        if dataset.address == NOWHERE:
            return {}
        match dataset.storage:
            case Storage.BTREE1:
                return (yield from self._btree1(dataset.address, sorted(positions)))
            case Storage.BTREE2:
                return (yield from self._btree2(sorted(positions)))
            case Storage.FIXED_ARRAY:
                return (yield from self._fixed_array(self._numbered(positions)))
            case Storage.EXTENSIBLE_ARRAY:
                return (yield from self._extensible_array(self._numbered(positions)))
        size = dataset.stored_bytes or self._raw_bytes
        return {position: (dataset.address + n * size, size) for n, position in self._numbered(positions).items()}

    def whole_index(self) -> Trail[None]:
        dataset = self._dataset
        if dataset.storage is Storage.BTREE1:
            yield from self._btree1(dataset.address, None)
        elif dataset.storage is Storage.BTREE2:
            yield from btree2_records(self._trip, dataset.address)
        elif dataset.storage in (Storage.FIXED_ARRAY, Storage.EXTENSIBLE_ARRAY):
            last = tuple((length - 1) // step for length, step in zip(dataset.shape, dataset.chunks, strict=True))
            count = max(self._numbered([last])) + 1
            # HDF5's blocks and pages hold a multiple of 16 entries.
            some = dict.fromkeys([*range(0, count, max(16, count >> 16)), count - 1], last)
            yield from (self._fixed_array if dataset.storage is Storage.FIXED_ARRAY else self._extensible_array)(some)

    # B-trees

    def _btree1(self, address: int, wanted: list[Shape] | None) -> Trail[Spans]:
        chunks = self._dataset.chunks
        entry = struct.Struct(f"<I4x{len(chunks)}Q8xQ")  # a chunk's size and corner, and its address or a node's
        node = yield from self._trip.read(address, 24 + (self._fanout + 1) * entry.size - 8, b"TREE\1")
        is_leaf = not node[5]
        if is_leaf and wanted is None:
            return {}
        entries = list(entry.iter_unpack(node[24 : 24 + number(node, 6, 2) * entry.size]))
        if wanted is None:
            return (yield from merged(self._btree1(child[-1], None) for child in entries))
        firsts = [tuple(at // step for at, step in zip(child[1:-1], chunks, strict=True)) for child in entries]
        if is_leaf:
            stored = {first: (child[-1], child[0]) for first, child in zip(firsts, entries, strict=True)}
            return {position: stored[position] for position in wanted if position in stored}
        shares = _shares(wanted, firsts[1:])
        return (yield from merged(self._btree1(entries[child][-1], share) for child, share in shares.items()))

    def _btree2(self, wanted: list[Shape]) -> Trail[Spans]:
        rank = len(self._dataset.chunks)

        def position_in(record: bytes) -> Shape:
            return numbers(record, len(record) - 8 * rank, rank)

        def choose(records: list[bytes]) -> Iterable[int]:
            # Positions beyond this node's own range lead to its outer children, which costs a node at each level.
            return _shares(wanted, list(map(position_in, records)))

        records = yield from btree2_records(self._trip, self._dataset.address, choose)
        stored = {position_in(record): record[: -8 * rank] for record in records}
        return {position: self._span(stored[position]) for position in wanted if position in stored}

    # Arrays

    def _numbered(self, positions: list[Shape]) -> Entries:
        """An array counts chunks through the largest shape that the dataset may have, its unlimited axis first."""
        limits, chunks = self._dataset.limits, self._dataset.chunks
        strides, stride = [0] * len(chunks), 1
        for axis in sorted(range(len(chunks)), key=lambda axis: (limits[axis] == NOWHERE, -axis)):
            strides[axis], stride = stride, stride * -(-limits[axis] // chunks[axis])
        return {sum(map(int.__mul__, position, strides)): position for position in positions}

    def _span(self, entry: bytes) -> Span:
        return number(entry, 0), number(entry, 8, len(entry) - 12) if len(entry) > 8 else self._raw_bytes

    def _entries(self, address: int, size: int, first: int, entry_bytes: int, wanted: Entries) -> Trail[Spans]:
        """From a block of this size, whose entries start ``first`` bytes in."""
        block = yield from self._trip.read(address, size)
        starts = {position: first + n * entry_bytes for n, position in wanted.items()}
        spans = {position: self._span(block[at : at + entry_bytes]) for position, at in starts.items()}
        # A page that was never written is mostly zeros.
        return {position: span for position, span in spans.items() if span[0] not in (0, NOWHERE)}

    def _data_block(
        self, address: int, prefix: int, count: int, page: int, entry_bytes: int, wanted: Entries
    ) -> Trail[Spans]:
        """Of ``count`` entries. If they are more than a ``page``, the pages follow it, and all end in a checksum."""
        if count <= page:
            return (yield from self._entries(address, prefix + count * entry_bytes + 4, prefix, entry_bytes, wanted))
        size = page * entry_bytes + 4
        pages = [
            self._entries(address + prefix + 4 + n * size, size, 0, entry_bytes, share)
            for n, share in _grouped(wanted, lambda n: divmod(n, page)).items()
        ]
        return (yield from together([merged(pages), self._trip.read(address, prefix + 4)]))[0] or {}

    def _fixed_array(self, wanted: Entries) -> Trail[Spans]:
        header = yield from self._trip.read(self._dataset.address, 28, b"FAHD")
        entry_bytes, page_bits, count, address = struct.unpack_from("<BBQQ", header, 6)
        page = 1 << page_bits
        prefix = 14 + (_bitmap_bytes(count, page) if count > page else 0)
        return (yield from self._data_block(address, prefix, count, page, entry_bytes, wanted))

    def _extensible_array(self, wanted: Entries) -> Trail[Spans]:
        """Its index block holds the first entries, then points at data blocks, then at super blocks that do.

        Super block ``n`` has ``2 ** (n // 2)`` data blocks. The index block stands in for the first few.
        """
        header = yield from self._trip.read(self._dataset.address, 72, b"EAHD")
        entry_bytes, bits, own, least, least_pointers, page_bits = header[6:12]
        address, page, prefix = number(header, 60), 1 << page_bits, 14 + -(-bits // 8)
        stood_in, direct = 2 * (least_pointers.bit_length() - 1), 2 * (least_pointers - 1)
        pointers_at = 14 + own * entry_bytes
        size = pointers_at + 8 * (direct + bits + 2 - least.bit_length() - stood_in) + 4
        index = yield from self._trip.read(address, size, b"EAIB")

        def super_block(n: int, share: Entries) -> Trail[Spans]:
            blocks, count = 1 << n // 2, least << (n + 1) // 2
            if n < stood_in:
                pointers, at = index, pointers_at + 8 * sum(1 << earlier // 2 for earlier in range(n))
            else:
                at = prefix + (blocks * _bitmap_bytes(count, page) if count > page else 0)
                start = number(index, pointers_at + 8 * (direct + n - stood_in))
                pointers = yield from self._trip.read(start, at + 8 * blocks + 4, b"EASB")
            parts = _grouped(share, lambda n: divmod(n, count)).items()
            return (
                yield from merged(
                    self._data_block(number(pointers, at + 8 * block), prefix, count, page, entry_bytes, part)
                    for block, part in parts
                )
            )

        def place(entry: int) -> tuple[int | None, int]:
            n = ((entry - own) // least + 1).bit_length() - 1
            return (None, entry) if entry < own else (n, entry - own - least * ((1 << n) - 1))

        return (
            yield from merged(
                self._entries(address, size, 14, entry_bytes, share) if n is None else super_block(n, share)
                for n, share in _grouped(wanted, place).items()
            )
        )


def _shares(wanted: list[Shape], bounds: list[Shape]) -> dict[int, list[Shape]]:
    """The sorted positions that fall to each child, where ``bounds`` part one child from the next."""
    cuts = [0, *(bisect.bisect_left(wanted, bound) for bound in bounds), len(wanted)]
    return {
        child: wanted[cuts[child] : cuts[child + 1]] for child in range(len(cuts) - 1) if cuts[child] < cuts[child + 1]
    }


def _grouped(wanted: Entries, place: Callable[[int], tuple[Key, int]]) -> dict[Key, Entries]:
    """``place`` gives the part that an entry lies in, and its number there."""
    parts: dict[Key, Entries] = {}
    for entry, position in wanted.items():
        part, inner = place(entry)
        parts.setdefault(part, {})[inner] = position
    return parts


def _bitmap_bytes(count: int, page: int) -> int:
    return -(-count // (8 * page))
