"""What can be fetched ahead: one errand for each thing that is asked of HDF5."""

import math
import struct
import zlib
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from hdmf_zarr.formats.hdf5.scout.chunk_indexes import ChunkFinder, Spans
from hdmf_zarr.formats.hdf5.scout.groups import SYMBOL_BYTES, Member, attributes_of, links_in, symbols_in
from hdmf_zarr.formats.hdf5.scout.headers import FIRST_READ_BYTES, Dataset, Header, Message, Storage, read_header
from hdmf_zarr.formats.hdf5.scout.heaps import global_heaps
from hdmf_zarr.formats.hdf5.scout.waves import MAX_BYTES, Result, Trail, Trip, number, together
from hdmf_zarr.formats.table import HDF5_SIGNATURE
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Region, Shape
from hdmf_zarr.model.schema import is_read_on_opening
from hdmf_zarr.places.block_cache import BlockCache, Span, covering

# An object's parts and its neighbours mostly follow its header, so a request for one takes in what comes after it.
_AHEAD_OF_OBJECTS, _AHEAD_OF_VALUES = 1 << 18, 1 << 14
_MAX_FIRST_READ_BYTES = MIB
_MAX_VALUE_CHUNKS = 1 << 14
_MAX_INFLATED_BYTES = 16 * MIB
_SPAN = struct.Struct("<QQ")

Trails = Iterable[Trail[Any]]


@dataclass(frozen=True)
class _Superblock:
    #: Where it is, which is where addresses count from.
    base: int
    root: Member
    #: The most entries in a leaf and in a node of a group's B-tree, and in a node of a dataset's.
    leaf_size: int = 8
    group_fanout: int = 32
    chunk_fanout: int = 64


def _superblock(cache: BlockCache) -> _Superblock | None:
    offsets = (offset for offset in (0, *(512 << power for power in range(40))) if offset + 100 <= cache.size)
    for base in offsets:
        if not (data := bytes(cache.read_through(base, 100))).startswith(HDF5_SIGNATURE):
            continue
        if (version := data[8]) > 1:
            return _Superblock(base, Member(number(data, 36))) if data[9:11] == b"\10\10" else None
        halves = struct.unpack_from("<HH4xH", data, 16)[: 2 + version]
        found = _Superblock(base, Member.of(data[56 + 4 * version :][:SYMBOL_BYTES]), *(2 * half for half in halves))
        return found if data[13:15] == b"\10\10" else None
    return None


class Scout:
    """Objects are named by their addresses. Without a cache, as for a file on a disk, no errand does anything.

    Run an errand before taking HDF5's lock, so that other files are read while this one waits.
    """

    def __init__(self, cache: BlockCache | None = None) -> None:
        self._cache, self._superblock = cache, _superblock(cache) if cache else None
        self._headers: dict[int, Header] = {}
        #: Errands that need not be run again.
        self._done: set[Any] = set()
        self._has_every_node = False

    def root(self) -> None:
        """For opening the file, and for the first step of any path."""

        def glance(trip: Trip, root: Member) -> Trail[None]:
            members = yield from self._members(trip, root)
            yield from together(trip.read(member.address, FIRST_READ_BYTES) for member in members.values())

        if found := self._superblock:
            root = found.root
            self._follow(lambda trip: together([self._header(trip, root.address), glance(trip, root)]), is_first=True)

    def headers(self, addresses: Iterable[int]) -> None:
        """For telling groups from datasets."""
        self._once("header", addresses, self._header)

    def links(self, group: int) -> None:
        self._once("links", [group], lambda trip, address: self._members(trip, Member(address)))

    def nodes(self, addresses: Iterable[int]) -> None:
        """For reading attributes, and the values of scalars."""
        self._once("node", addresses, self._node)

    def structure(self, *, with_first_reads: bool = False, with_indexes: bool = False) -> None:
        """Every link and node, and on request what hdmf reads on opening, or the index of every dataset.

        A disk cache keeps the list of what that came to, so that the next process fetches it all in one go.
        """

        def visit(trip: Trip, member: Member, name: bytes = b"", in_table: bool = False) -> Trail[None]:
            if member.address not in trip.seen:
                trip.seen.add(member.address)
                own = self._node(trip, member.address, partial(extras, trip, name.decode(errors="replace"), in_table))
                yield from together([own, below(trip, member)])

        def below(trip: Trip, group: Member) -> Trail[None]:
            members = yield from self._members(trip, group)
            yield from together(visit(trip, member, name, b"id" in members) for name, member in members.items())

        def extras(trip: Trip, name: str, in_table: bool, dataset: Dataset, attributes: Container[str]) -> Trails:
            is_small = math.prod(dataset.shape) * dataset.item_bytes <= _MAX_FIRST_READ_BYTES
            is_read = is_read_on_opening(name, dataset.shape, attributes, ["colnames"] * in_table)
            if with_first_reads and is_small and is_read:
                yield self._values(trip, dataset, grid.whole(dataset.shape))
            if with_indexes and dataset.chunks:
                yield self._finder(trip, dataset).whole_index()

        def everything(trip: Trip) -> Trail[list[Span]]:
            yield from visit(trip, found.root)
            return covering(trip.spans)

        errands = {"structure", *["first reads"] * with_first_reads, *["indexes"] * with_indexes}
        if self._cache is None or self._superblock is None or errands <= self._done:
            return
        found, name = self._superblock, f"HDF5 spans 1: {sorted(errands)}"
        if known := self._cache.recall(name):
            self._has_every_node = self._cache.prefetch(_SPAN.iter_unpack(known), 0, MAX_BYTES)
        elif spans := self._follow(everything, is_first=True):
            self._has_every_node = True
            self._cache.remember(name, b"".join(_SPAN.pack(*span) for span in spans))
        self._done |= errands

    def index(self, address: int) -> None:
        """For listing all of a dataset's chunks."""

        def trail(trip: Trip) -> Trail[None]:
            yield from self._finder(trip, (yield from self._header(trip, address)).dataset()).whole_index()

        self._follow(trail, _AHEAD_OF_VALUES)

    def chunks(self, address: int, positions: list[Shape]) -> Spans | None:
        """For looking up these chunks. It gives the offset and size at which each is expected in the file."""

        def trail(trip: Trip) -> Trail[Spans]:
            found = yield from self._finder(trip, (yield from self._header(trip, address)).dataset()).find(positions)
            return {position: (trip.base + at, size) for position, (at, size) in found.items()}

        return self._follow(trail, _AHEAD_OF_VALUES)

    def values(self, address: int, region: Region) -> None:
        """For HDF5 to read a region itself."""

        def trail(trip: Trip) -> Trail[None]:
            yield from self._values(trip, (yield from self._header(trip, address)).dataset(), region)

        self._follow(trail, _AHEAD_OF_VALUES)

    def _once(self, kind: str, addresses: Iterable[int], trail: Callable[[Trip, int], Trail[Any]]) -> None:
        if self._superblock is None or self._has_every_node:
            return
        if new := [address for address in addresses if (kind, address) not in self._done]:
            self._follow(lambda trip: together(trail(trip, address) for address in new))
            self._done.update((kind, address) for address in new)

    def _follow(
        self, trail: Callable[[Trip], Trail[Result]], ahead: int = _AHEAD_OF_OBJECTS, *, is_first: bool = False
    ) -> Result | None:
        if self._cache is None or self._superblock is None:
            return None
        trip = Trip(self._cache, self._superblock.base, ahead)
        # What a writer adds last, such as the schemas and the root's reference to them, is at the end.
        tail = min(self._cache.size, _AHEAD_OF_OBJECTS // 4)
        return trip.follow(trail(trip), [(self._cache.size - tail, tail)] * is_first)

    # Trails

    def _header(self, trip: Trip, address: int) -> Trail[Header]:
        if address not in self._headers:
            self._headers[address] = yield from read_header(trip, address)
        else:
            trip.spans += self._headers[address].spans
        return self._headers[address]

    def _members(self, trip: Trip, group: Member) -> Trail[dict[bytes, Member]]:
        assert self._superblock is not None
        if not (table := group.table):
            header = yield from self._header(trip, group.address)
            if not (table := b"".join(header.all(Message.SYMBOL_TABLE))):
                return (yield from links_in(trip, header))
        return (yield from symbols_in(trip, table, self._superblock.group_fanout, self._superblock.leaf_size))

    def _node(
        self, trip: Trip, address: int, extras: Callable[[Dataset, Container[str]], Trails] | None = None
    ) -> Trail[None]:
        def values() -> Trail[None]:
            if not (dataset := header.dataset()).shape:
                yield from self._values(trip, dataset, ())
            elif extras:
                yield from together(extras(dataset, attributes))

        header = yield from self._header(trip, address)
        attributes = yield from attributes_of(trip, header)
        texts = global_heaps(trip, b"".join(attributes.values()))
        yield from together([texts, values()]) if header.all(Message.LAYOUT) else texts

    def _finder(self, trip: Trip, dataset: Dataset) -> ChunkFinder:
        assert self._superblock is not None
        return ChunkFinder(trip, dataset, self._superblock.chunk_fanout)

    def _values(self, trip: Trip, dataset: Dataset, region: Region) -> Trail[None]:
        def block(address: int, size: int) -> Trail[None]:
            data = yield from trip.read(address, size)
            if dataset.is_variable:
                inflate = zlib.decompressobj().decompress
                yield from global_heaps(trip, inflate(data, _MAX_INFLATED_BYTES) if dataset.is_filtered else data)

        region = region[: len(dataset.shape)]
        if not (count := math.prod(grid.region_shape(region))):
            return
        if dataset.storage is Storage.COMPACT:
            yield from global_heaps(trip, dataset.values if dataset.is_variable else b"")
        elif dataset.storage is Storage.CONTIGUOUS:
            first = last = 0
            for axis, length in zip(region, dataset.shape, strict=True):
                first, last = first * length + axis.start, last * length + axis.stop - 1
            if (size := (last + 1 - first) * dataset.item_bytes) <= max(MIB, 4 * count * dataset.item_bytes):
                yield from block(dataset.address + first * dataset.item_bytes, size)
        elif math.prod(grid.region_shape(touched := grid.covering(region, dataset.chunks))) <= _MAX_VALUE_CHUNKS:
            spans = yield from self._finder(trip, dataset).find(list(grid.positions(touched)))
            yield from together(block(*span) for span in spans.values())
