"""Object headers: what their messages say of where the rest of an object lies."""

import itertools
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache

from hdmf_zarr.formats.hdf5.scout.waves import NOWHERE, Trail, Trip, number, numbers
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.places.block_cache import Span

#: HDF5 reads this much of a header or a local heap before it knows the length.
FIRST_READ_BYTES = 512
_VARIABLE_LENGTH = 9
_SHARED = 2


class Message(IntEnum):
    DATASPACE, LINK_INFO, DATATYPE, LINK, LAYOUT, FILTERS, ATTRIBUTE = 1, 2, 3, 6, 8, 11, 12
    CONTINUATION, SYMBOL_TABLE, ATTRIBUTE_INFO = 16, 17, 21


class Storage(IntEnum):
    """The kinds of chunk index have the numbers that the layout message gives them."""

    BTREE1, SINGLE_CHUNK, IMPLICIT, FIXED_ARRAY, EXTENSIBLE_ARRAY, BTREE2, CONTIGUOUS, COMPACT = range(8)


@dataclass
class Dataset:
    shape: Shape
    limits: Shape
    item_bytes: int
    #: Its elements point into global heaps.
    is_variable: bool
    is_filtered: bool
    storage: Storage
    #: Of the values, or of the index of their chunks.
    address: int = NOWHERE
    chunks: Shape = ()
    #: The values of a compact dataset.
    values: bytes = b""
    #: Of a single, filtered chunk.
    stored_bytes: int = 0


@dataclass
class Header:
    messages: dict[int, list[bytes]] = field(default_factory=dict)
    #: Where in the file it was read from.
    spans: list[Span] = field(default_factory=list)

    def all(self, kind: Message) -> list[bytes]:
        return self.messages.get(kind, [])

    def dense(self, kind: Message) -> tuple[int, int] | None:
        """The heap and the B-tree that hold the links or attributes, where they are too many for the header."""
        for info in self.all(kind):
            heap, tree = numbers(info, 2 + (info[1] & 1) * (8 if kind is Message.LINK_INFO else 2), 2)
            return None if heap == NOWHERE else (heap, tree)
        return None

    def dataset(self) -> Dataset:
        layout, datatype = self.all(Message.LAYOUT)[0], self.all(Message.DATATYPE)[0]
        shape, limits = _dataspace(self.all(Message.DATASPACE)[0])
        is_filtered = bool(self.all(Message.FILTERS))
        found = Dataset(shape, limits, number(datatype, 4, 4), _is_variable(datatype), is_filtered, Storage.COMPACT)
        version, kind = layout[:2]
        if version not in (3, 4, 5) or kind > 2:
            raise ValueError("its layout is unknown")
        if kind == 0:
            found.values = layout[4 : 4 + number(layout, 2, 2)]
        elif kind == 1:
            found.storage, found.address = Storage.CONTIGUOUS, number(layout, 2)
        elif version == 3:
            found.storage, found.address = Storage.BTREE1, number(layout, 3)
            found.chunks = numbers(layout, 11, len(shape), 4)
        else:
            flags, axes, width = layout[2:5]
            at = 5 + axes * width
            found.storage, found.chunks = Storage(layout[at]), numbers(layout, 5, len(shape), width)
            found.stored_bytes = number(layout, at + 1) if flags & 2 else 0
            settings = {1: 12 if flags & 2 else 0, 2: 0, 3: 1, 4: 5, 5: 6}[found.storage]
            found.address = number(layout, at + 1 + settings)
        return found


def read_header(trip: Trip, address: int) -> Trail[Header]:
    header = Header()

    def read(address: int, size: int) -> Trail[bytes]:
        data = yield from trip.read(address, size)
        header.spans.append(trip.spans[-1])
        return data

    start = yield from read(address, FIRST_READ_BYTES)
    if is_new := start.startswith(b"OHDR"):
        flags = start[5]
        at, width = 6 + (16 if flags & 32 else 0) + (4 if flags & 16 else 0), 1 << (flags & 3)
        form, size = struct.Struct("<BHB2x" if flags & 4 else "<BHB"), number(start, at, width)
        blocks = [(yield from read(address + at + width, size + 4))[:-4]]
    elif start[0] == 1:
        form = struct.Struct("<HHB3x")
        blocks = [(yield from read(address + 16, number(start, 8, 4)))]
    else:
        raise ValueError("it is no object header")
    while blocks:
        for kind, flags, body in _messages(blocks.pop(), form):
            if kind == Message.CONTINUATION:
                more = yield from read(number(body, 0), number(body, 8))
                blocks.append(more[4:-4] if is_new else more)
            elif kind == Message.DATATYPE and flags & _SHARED and body[:2] == b"\2\2":
                header.messages[kind] = (yield from read_header(trip, number(body, 2))).all(Message.DATATYPE)
            elif kind and not flags & _SHARED:
                header.messages.setdefault(kind, []).append(body)
    return header


def _messages(block: bytes, form: struct.Struct) -> Iterator[tuple[int, int, bytes]]:
    at = 0
    while at + form.size <= len(block):
        kind, size, flags = form.unpack_from(block, at)
        at += form.size + size
        yield kind, flags, block[at - size : at]


def _dataspace(message: bytes) -> tuple[Shape, Shape]:
    version, rank, flags = message[:3]
    at = 8 if version == 1 else 4
    shape = numbers(message, at, rank)
    return shape, numbers(message, at + 8 * rank, rank) if flags & 1 else shape


def _is_variable(datatype: bytes) -> bool:
    return datatype[0] & 15 == _VARIABLE_LENGTH


def hard_link(message: bytes) -> dict[bytes, int]:
    """The name and the address in a link message, or nothing for another kind of link."""
    flags = message[1]
    if flags & 8 and message[2]:
        return {}
    at, width = 2 + bool(flags & 8) + 8 * bool(flags & 4) + bool(flags & 16), 1 << (flags & 3)
    end = at + width + number(message, at, width)
    return {message[at + width : end]: number(message, end)}


def attribute(message: bytes) -> tuple[str, bytes]:
    """The name in an attribute message, and those of its values that point into global heaps."""
    name_at, type_at, _, value_at = attribute_offsets(message[:8])
    is_variable = not (message[0] > 1 and message[1]) and _is_variable(message[type_at : type_at + 1])
    values = message[value_at:] if is_variable else b""
    name = message[name_at:type_at].partition(b"\0")[0].decode(errors="replace")
    return name, values[: len(values) // 16 * 16]  # without the padding that may end a message


@lru_cache(1024)
def attribute_offsets(start: bytes) -> tuple[int, ...]:
    """Where the name, the type, the shape and the value lie in a message that starts with these eight bytes."""
    version, _, *sizes = struct.unpack("<BBHHH", start)
    padded = (-(-size // 8) * 8 for size in sizes) if version == 1 else sizes
    return tuple(itertools.accumulate(padded, initial=9 if version == 3 else 8))
