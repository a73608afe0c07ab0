"""The compression of data that arrives with none: the quickest that is about as small as shuffled gzip."""

import deflate as libdeflate
import numpy as np

from hdmf_zarr.codecs.chain import serializer_for
from hdmf_zarr.codecs.compression import BYTE_CODECS
from hdmf_zarr.codecs.equivalents import blosc, one_block_blosc, zstd
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.model.nodes import ArrayNode, Codec
from hdmf_zarr.plan.trials import Sample, sample_of

#: Less takes one block of a disk, whatever is done to it.
_MIN_TRIED_BYTES = 4096
_LARGE_BYTES = 16 * MIB
_TINY_CHUNK_BYTES = 256
_GZIP_LEVEL = 4
#: How much larger than gzip's a sample may be. The promise is 2%, and the rest is for the sample's error.
_MARGIN = 1.01
#: The same for a large array, whose sample errs less, where the next step costs several times the time.
_LAST_MARGIN = 1.018
_SLOWER = (("zstd", 2), ("zstd", 4), ("zlib", _GZIP_LEVEL), ("zstd", 7))
_REPETITIVE = 6
#: A method, a level and a shuffle.
_Choice = tuple[str, int, str]


def default_compressors(node: ArrayNode, chunks: Shape, stored: np.dtype) -> list[Codec]:
    """Zstandard at its quickest, after the shuffle that suits a sample, or at the first level that keeps up with gzip.

    A large array takes LZ4, which is several times as fast both ways, if that keeps up and costs at most a tenth more.
    """
    plain = zstd(1)
    if stored.names or stored.kind == "O":
        return [plain]
    size = grid.nbytes(node.shape, stored)
    if grid.nbytes(chunks, stored) <= _TINY_CHUNK_BYTES < size:
        return [blosc("zstd", 1, "shuffle", stored.itemsize)]  # Blosc passes chunks this small straight through
    if node.source is not None and size < _MIN_TRIED_BYTES:
        return [plain]
    # An iterator is not asked for anything twice, unless that is known to cost nothing.
    is_at_hand = node.source is not None or (node.preview is not None and node.preview.is_in_memory)
    if not is_at_hand or not (sample := sample_of(node, chunks, stored, min(2 * MIB, size // 8))):
        return [one_block_blosc("zstd", 1, "shuffle" if stored.itemsize > 1 else "bitshuffle", chunks, stored)]
    gzipped, is_large = _gzip_size(sample), size >= _LARGE_BYTES
    shuffles = ("shuffle", "bitshuffle") if stored.itemsize > 1 else ("bitshuffle",)

    def spec(choice: _Choice, shape: Shape) -> Codec:
        name, level, shuffle = choice
        is_plain = (name, shuffle) == ("zstd", "noshuffle")
        return zstd(2 * level - 1) if is_plain else one_block_blosc(name, level, shuffle, shape, stored)

    def cost(choice: _Choice) -> float:
        return sample.size([serializer_for(stored), spec(choice, sample.shape)])

    def best(name: str, level: int, among: tuple[str, ...] = shuffles) -> _Choice:
        return min(((name, level, shuffle) for shuffle in among), key=cost)

    tried = [best("zstd", 1, (*shuffles, "noshuffle"))]
    if is_large and cost(quick := best("lz4", 5)) <= min(_MARGIN * gzipped, 1.1 * cost(tried[0])):
        return [spec(quick, chunks)]
    for name, level in _SLOWER:
        margin = _LAST_MARGIN if is_large and (name, level) != _SLOWER[0] else _MARGIN
        if min(map(cost, tried)) > margin * gzipped:
            tried.append(best(name, level, shuffles if stored.itemsize > 1 else (*shuffles, "noshuffle")))
    return [spec(min(tried, key=cost), chunks)]


def is_mostly_repeats(node: ArrayNode, chunks: Shape, stored: np.dtype) -> bool:
    """Such as regular timestamps. Most of a chunk's bytes are then spent before the first repeat."""
    if stored.kind not in "biuf" or node.source is None or not (sample := sample_of(node, chunks, stored, 0)):
        return False
    quickest = one_block_blosc("zstd", 1, "shuffle", sample.shape, stored)
    return sample.nbytes > _REPETITIVE * sample.size([serializer_for(stored), quickest])


def _gzip_size(sample: Sample) -> int:
    """With the 16 bytes that Blosc's header takes, which no level makes up for."""
    shuffle = BYTE_CODECS["numcodecs.shuffle"].encode
    shuffled = (shuffle(block.reshape(-1).view(np.uint8), {"elementsize": block.itemsize}) for block in sample.blocks)
    return sum(len(libdeflate.zlib_compress(data, _GZIP_LEVEL)) + 16 for data in shuffled)
