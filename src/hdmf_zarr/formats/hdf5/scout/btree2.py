"""Version 2 B-trees, which index links, attributes, and the chunks of datasets that can grow along several axes."""

import struct
from collections.abc import Callable, Iterable

from hdmf_zarr.formats.hdf5.scout.waves import Trail, Trip, number, together

#: Given a node's records, says which of its children to go on to.
Chooser = Callable[[list[bytes]], Iterable[int]]
_NODE_OVERHEAD_BYTES = 10
_MAX_DEPTH = 32


def every_child(records: list[bytes]) -> Iterable[int]:
    return range(len(records) + 1)


def btree2_records(trip: Trip, address: int, choose: Chooser = every_child) -> Trail[list[bytes]]:
    """Those of every node that is come to, in no order."""
    header = yield from trip.read(address, 38, b"BTHD")
    node_bytes, record_bytes, depth, root, count = struct.unpack_from("<IHH2xQH", header, 6)
    # A pointer counts its child's records, and all those below it, in as few bytes as the most of them would need.
    below = (node_bytes - _NODE_OVERHEAD_BYTES) // record_bytes
    count_bytes = _bytes_for(below)
    pointer_bytes = [0, 8 + count_bytes]
    for _ in range(min(depth, _MAX_DEPTH)):
        most = (node_bytes - _NODE_OVERHEAD_BYTES - pointer_bytes[-1]) // (record_bytes + pointer_bytes[-1])
        below = (most + 1) * below + most
        pointer_bytes.append(8 + count_bytes + _bytes_for(below))

    def visit(address: int, count: int, depth: int) -> Trail[list[bytes]]:
        node = yield from trip.read(address, node_bytes, b"BTIN" if depth else b"BTLF")
        if (end := 6 + count * record_bytes) > len(node):
            raise ValueError("it is overfull")
        records = [node[at : at + record_bytes] for at in range(6, end, record_bytes)]
        pointers = [end + child * pointer_bytes[depth] for child in choose(records)] if depth else []
        children = [visit(number(node, at), number(node, at + 8, count_bytes), depth - 1) for at in pointers]
        return records + [record for found in (yield from together(children)) for record in found or ()]

    return (yield from visit(root, count, depth)) if count else []


def _bytes_for(most: int) -> int:
    return max(1, -(-most.bit_length() // 8))
