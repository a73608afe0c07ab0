"""The members of a group and the attributes of an object, however they are stored."""

from typing import NamedTuple

from hdmf_zarr.formats.hdf5.scout.btree2 import btree2_records
from hdmf_zarr.formats.hdf5.scout.headers import FIRST_READ_BYTES, Header, Message, attribute, hard_link
from hdmf_zarr.formats.hdf5.scout.heaps import FractalHeap
from hdmf_zarr.formats.hdf5.scout.waves import Trail, Trip, merged, number, together

SYMBOL_BYTES = 40
_OLD_GROUP, _SOFT_LINK = 1, 2


class Member(NamedTuple):
    address: int
    #: A copy of a group's symbol table message, by which its members are found without waiting for its header.
    table: bytes = b""

    @classmethod
    def of(cls, symbol: bytes) -> "Member":
        return cls(number(symbol, 8), symbol[24:] if number(symbol, 16, 4) == _OLD_GROUP else b"")


def symbols_in(trip: Trip, table: bytes, fanout: int, leaf_size: int) -> Trail[dict[bytes, Member]]:
    """The hard links of an old kind of group, by name. The two numbers are the most entries in a node and a leaf."""

    def node(address: int) -> Trail[dict[int, Member]]:
        data = yield from trip.read(address, 32 + 16 * fanout, b"TREE\0")
        children = [number(data, 32 + 16 * child) for child in range(number(data, 6, 2))]
        return (yield from merged(map(node if data[5] else leaf, children)))

    def leaf(address: int) -> Trail[dict[int, Member]]:
        data = yield from trip.read(address, 8 + leaf_size * SYMBOL_BYTES, b"SNOD")
        symbols = [data[8 + n * SYMBOL_BYTES :][:SYMBOL_BYTES] for n in range(number(data, 6, 2))]
        return {number(symbol, 0): Member.of(symbol) for symbol in symbols if number(symbol, 16, 4) != _SOFT_LINK}

    def heap(address: int) -> Trail[bytes]:
        prefix = yield from trip.read(address, FIRST_READ_BYTES, b"HEAP")
        return (yield from trip.read(number(prefix, 24), number(prefix, 8)))

    members, names = yield from together([node(number(table, 0)), heap(number(table, 8))])
    return {names[at : names.index(0, at)]: member for at, member in members.items()} if members and names else {}


def links_in(trip: Trip, header: Header) -> Trail[dict[bytes, Member]]:
    """The same for a new kind of group."""
    messages = yield from _messages(trip, header, Message.LINK, Message.LINK_INFO, slice(4, None))
    return {name: Member(address) for message in messages for name, address in hard_link(message).items()}


def attributes_of(trip: Trip, header: Header) -> Trail[dict[str, bytes]]:
    """By name, the values that point into global heaps."""
    messages = yield from _messages(trip, header, Message.ATTRIBUTE, Message.ATTRIBUTE_INFO, slice(8))
    return dict(map(attribute, messages))


def _messages(trip: Trip, header: Header, kind: Message, info: Message, identifier: slice) -> Trail[list[bytes]]:
    """Those in the header, or else in a heap. ``identifier`` is the part of a B-tree's record that says where."""
    if (dense := header.dense(info)) is None:
        return header.all(kind)
    heap, records = yield from together([FractalHeap.at(trip, dense[0]), btree2_records(trip, dense[1])])
    found = yield from together(heap.get(record[identifier]) for record in (heap and records) or ())
    return list(filter(None, found))
