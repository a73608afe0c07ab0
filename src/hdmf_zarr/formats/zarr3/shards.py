"""The layout of a shard: encoded chunks, and an index of where each lies."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdmf_zarr.codecs.chain import CRC32C, Chain, codec
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import Buffer, Codec

ABSENT = np.uint64(2**64 - 1)
INDEX_CODECS = (codec("bytes", endian="little"), CRC32C)
MAX_CHUNKS_IN_SHARD = 1 << 24


@dataclass(frozen=True)
class ShardFormat:
    """``grid`` counts a shard's chunks along each axis. A slot is a chunk's row-major number in it.

    Between the chunks and the index, where other readers do not look, our shards have a *table* that repeats each
    slot's last four bytes, which are its crc32c. So one chunk can be told to be of the shard that was recorded.
    """

    grid: Shape
    index_codecs: Sequence[Codec] = INDEX_CODECS
    index_first: bool = False

    @property
    def slots(self) -> int:
        return math.prod(self.grid)

    @property
    def index_size(self) -> int:
        return 16 * self.slots + 4 * [spec["name"] for spec in self.index_codecs].count("crc32c")

    @cached_property
    def _chain(self) -> Chain:
        return Chain(self.index_codecs, np.dtype(np.uint64), (*self.grid, 2))

    @property
    def tail_size(self) -> int:
        return 4 * self.slots + self.index_size

    def table_in(self, tail: Buffer) -> bytes:
        """From the end of a shard. If another writer made that, these are just the bytes before its index."""
        return bytes(tail[-self.tail_size : -self.index_size])

    def table_of(self, chunks: Iterable[tuple[int, Buffer | None]]) -> bytes:
        table = bytearray(4 * self.slots)
        for slot, data in chunks:
            if data is not None and len(data) >= 4:
                table[4 * slot : 4 * slot + 4] = bytes(data[-4:])
        return bytes(table)

    def has_table(self, tail: Buffer, size: int) -> bool:
        """Whether a shard of this size has room for one."""
        index = self.read_index(tail[-self.index_size :])
        return int(index[index[:, 0] != ABSENT, 1].sum()) + self.tail_size == size

    def read_index(self, data: Buffer) -> np.ndarray:
        """One row of offset and size for each slot."""
        if len(data) != self.index_size:
            raise ValueError("it is shorter than its index")
        return self._chain.decode(data).reshape(-1, 2)

    def unpack(self, shard: Buffer) -> dict[int, Buffer]:
        view = memoryview(shard)
        index = self.read_index(view[: self.index_size] if self.index_first else view[-self.index_size :])
        chunks = {}
        for slot in np.flatnonzero(index[:, 0] != ABSENT).tolist():
            offset, size = index[slot].tolist()
            if offset + size > len(view):
                raise ValueError("its index points past its end")
            chunks[slot] = view[offset : offset + size]
        return chunks

    def pack(self, chunks: Iterable[tuple[int, Buffer]], *, with_table: bool = False) -> Iterator[Buffer]:
        """The parts of a shard, produced as its chunks arrive. A table and the index are one part."""
        held: list[Buffer] = []
        slots, sizes, ends = [], [], []
        for slot, data in chunks:
            slots.append(slot)
            sizes.append(len(data))
            ends.append(bytes(data[-4:]))
            if self.index_first:
                held.append(data)
            else:
                yield data
        index = np.full((self.slots, 2), ABSENT)
        index[slots, 1] = sizes
        index[slots, 0] = np.cumsum(sizes) - sizes + (self.index_size if self.index_first else 0)
        table = self.table_of(zip(slots, ends, strict=True)) if with_table else b""
        yield table + bytes(self._chain.encode(index.reshape(*self.grid, 2)))
        yield from held
