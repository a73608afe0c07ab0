"""Settling one array's stored type, chunks, shards and codecs."""

import math
from dataclasses import replace

import numpy as np

from hdmf_zarr.codecs.chain import CRC32C, SERIALIZERS, Chain, flattened, is_native, serializer_for
from hdmf_zarr.codecs.compression import BYTE_CODECS, MAX_CHUNK_BYTES
from hdmf_zarr.codecs.equivalents import blosc, core_compressors, zstd
from hdmf_zarr.formats.zarr3.array import MetadataSource
from hdmf_zarr.formats.zarr3.array_metadata import MAX_AXES, MAX_ELEMENT_BYTES, ArrayMetadata
from hdmf_zarr.formats.zarr3.shards import MAX_CHUNKS_IN_SHARD, ShardFormat
from hdmf_zarr.model import grid
from hdmf_zarr.model.casting import as_values
from hdmf_zarr.model.dtypes import Kind, holds, kind_of
from hdmf_zarr.model.elements import MIN_REFERENCE_WIDTH, ElementCoder, blank, stored_dtype, widened
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.model.nodes import ArrayNode, Codec
from hdmf_zarr.plan.options import LEVELS, LayoutOptions

# Inherited chunks above these sizes are cut again: widened rows, and numbers that must be decoded.
_MAX_INHERITED_ROW_BYTES = 4 * MIB
_MAX_INHERITED_BYTES = 64 * MIB
_SAMPLE_BYTES = 1 << 16
_LARGE_BYTES = 16 * MIB
_TINY_CHUNK_BYTES = 256


def plan_layout(node: ArrayNode, options: LayoutOptions, reference_width: int = MIN_REFERENCE_WIDTH) -> ArrayMetadata:
    """The array's metadata, without a chunk record. A request that cannot be met is a ``ValueError``."""
    stored = stored_dtype(node.dtype, reference_width)
    if stored.names and holds(node.dtype, Kind.TEXT):
        for _, values in node.scan():
            stored = widened(stored, values)
    if len(node.shape) > MAX_AXES or stored.itemsize > MAX_ELEMENT_BYTES:
        raise ValueError(f"it has more than {MAX_AXES} axes, or an element of more than 64 MiB")
    # An array that is filled later is laid out for the size that it may reach.
    extent = node.maxshape if node.source is None and node.maxshape else node.shape
    chunks = _chunks(node, extent, stored, options)
    shards = _shards(node, extent, chunks, stored, options)
    layout = node.layout
    compressors = _compressors(node, chunks, stored, options)
    # Another package's codec may look at the values, and takes them for little-endian.
    has_own = any(spec["name"] not in BYTE_CODECS for spec in compressors)
    serializer = layout.serializer or serializer_for(stored.newbyteorder("<") if has_own else stored)
    codecs = [*layout.filters, serializer, *compressors]
    metadata = ArrayMetadata(
        node.shape,
        node.dtype,
        stored,
        chunks,
        _with_checksum(codecs),
        _fill(node, stored),
        ShardFormat(grid.grid_shape(shards, chunks)) if shards else None,
        chunks_are_pinned=layout.is_requested and bool(chunks) and chunks[0] == max(1, node.shape[0]),
    )
    if layout.filters or layout.serializer or has_own:
        return _tried(metadata)
    return (options.compression == "keep" and _with_source_chain(node, metadata)) or metadata


def _with_checksum(codecs: list[Codec]) -> list[Codec]:
    return codecs if codecs[-1]["name"] == "crc32c" else [*codecs, CRC32C]


def _with_source_chain(node: ArrayNode, metadata: ArrayMetadata) -> ArrayMetadata | None:
    """With the codecs of other packages that the source has. They may be lossy, so no number passes them twice."""
    if not isinstance(node.source, MetadataSource) or not node.layout.inherits_codecs:
        return None
    chain, encoded = node.source.metadata.codecs, node.source.encoded()
    if is_native(chain) or list(flattened(chain)) != chain:
        return None
    is_copied = encoded and encoded.chunks == metadata.chunks
    if not is_copied and not _only_packs_bytes(chain, metadata.stored):
        return None
    # Chunks that the source lacks are made of the fill value.
    blank_chunk = np.full(metadata.chunks, metadata.stored_fill, metadata.stored)
    return _if_exact(replace(metadata, codecs=_with_checksum(chain)), blank_chunk)


def _only_packs_bytes(codecs: list[Codec], stored: np.dtype) -> bool:
    """Text and rows reach the codecs after the serializer as plain bytes, which they cannot round."""
    return stored.kind in "OV" and codecs[0]["name"] == serializer_for(stored)["name"]


def _if_exact(metadata: ArrayMetadata, chunk: np.ndarray) -> ArrayMetadata | None:
    """The metadata, if its codecs give back this chunk of stored elements."""
    try:
        found = metadata.chain.decode(metadata.chain.encode(chunk)).astype(chunk.dtype)
    except Exception:
        return None
    is_same = found.tolist() == chunk.tolist() if chunk.dtype.hasobject else found.tobytes() == chunk.tobytes()
    return metadata if is_same else None


def _tried(metadata: ArrayMetadata) -> ArrayMetadata:
    """Metadata with a user's own codecs, once they have been seen to work."""
    try:
        metadata = ArrayMetadata.from_document(metadata.to_document({}))
        metadata.decode_chunk(metadata.encode_chunk(blank(metadata.chunks, metadata.dtype)))
    except Exception as error:
        raise ValueError(f"its codecs do not work on {metadata.stored}: {error}") from error
    return metadata


def _chunks(node: ArrayNode, extent: tuple[int | None, ...], stored: np.dtype, options: LayoutOptions) -> Shape:
    layout = node.layout
    if not node.shape:
        return ()
    if layout.chunks is not None and layout.is_requested:
        if len(layout.chunks) != len(node.shape) or min(layout.chunks) < 1:
            raise ValueError(f"chunks of {layout.chunks} do not go with its shape {node.shape}")
        if grid.nbytes(layout.chunks, stored) > MAX_CHUNK_BYTES // 2:
            raise ValueError(f"chunks of {layout.chunks} are over the limit of 2 GiB")
        return layout.chunks
    if layout.chunks is not None and options.chunk_bytes is None:
        is_copied = node.source is not None and node.source.encoded() is not None and options.compression == "keep"
        limit = _MAX_INHERITED_ROW_BYTES if node.dtype.hasobject else _MAX_INHERITED_BYTES
        if grid.nbytes(layout.chunks, stored) <= limit or (is_copied and layout.compressors):
            return layout.chunks
    chunks = grid.choose_chunks(extent, stored, options.chunk_bytes)
    if isinstance(layout.shards, tuple) and layout.is_requested and len(layout.shards) == len(chunks):
        return tuple(map(largest_divisor, layout.shards, chunks))
    return chunks


def largest_divisor(number: int, ceiling: int) -> int:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return max((n for n in small + [number // n for n in small] if n <= ceiling), default=1)


def _shards(
    node: ArrayNode, extent: tuple[int | None, ...], chunks: Shape, stored: np.dtype, options: LayoutOptions
) -> Shape | None:
    wanted = node.layout.shards
    if wanted == "never" or options.shard_bytes == 0 or not chunks:
        return None
    if isinstance(wanted, tuple):
        fits = len(wanted) == len(chunks) and not any(a < 1 or a % b for a, b in zip(wanted, chunks, strict=True))
        if fits and math.prod(grid.grid_shape(wanted, chunks)) <= MAX_CHUNKS_IN_SHARD:
            if node.layout.is_requested or options.shard_bytes is None:
                return wanted
        elif node.layout.is_requested:
            raise ValueError(f"shards of {wanted} are not a whole, moderate number of chunks of {chunks}")
    size = options.shard_bytes or grid.SHARD_BYTES
    is_asked = wanted == "auto" or (options.shard_bytes is not None and size >= 2 * grid.nbytes(chunks, stored))
    shards = grid.choose_shards(extent, chunks, stored, size, always=is_asked)
    return shards if wanted == "auto" or shards != chunks else None


def _compressors(node: ArrayNode, chunks: Shape, stored: np.dtype, options: LayoutOptions) -> list[Codec]:
    is_number = stored.names is None and stored.kind != "O"
    if options.compression == "none":
        return []
    if options.compression != "keep":
        level = options.level or LEVELS[options.compression][1]
        name = "zlib" if options.compression == "gzip" else options.compression
        shuffle = "shuffle" if is_number and stored.itemsize > 1 else "noshuffle"
        return [blosc(name, level, shuffle, stored.itemsize if is_number else 1)]
    if node.layout.compressors is not None:
        return [_with_typesize(spec, stored) for spec in node.layout.compressors]
    return default_compressors(node, chunks, stored)


def _with_typesize(spec: Codec, stored: np.dtype) -> Codec:
    if spec["name"] == "blosc" and not spec["configuration"].get("typesize"):
        return (core_compressors([spec], stored) or [spec])[0]
    return spec


def default_compressors(node: ArrayNode, chunks: Shape, stored: np.dtype) -> list[Codec]:
    """Zstandard at its quickest, after a byte shuffle where a sample shows that it helps.

    A large array takes LZ4, which is several times as fast both ways, if that costs at most a tenth more space.
    """
    plain = [zstd(1)]
    if stored.names or stored.kind == "O":
        return plain
    shuffled = [blosc("zstd", 1, "shuffle", stored.itemsize)]
    size = grid.nbytes(node.shape, stored)
    if grid.nbytes(chunks, stored) <= _TINY_CHUNK_BYTES < size:
        return shuffled  # Blosc passes chunks this small straight through
    if stored.itemsize == 1 or (node.source is not None and size < _SAMPLE_BYTES):
        return plain
    if node.source is None:
        return shuffled
    block = grid.choose_chunks(node.shape, stored, min(_SAMPLE_BYTES, grid.nbytes(chunks, stored)))
    middle = [count // 2 for count in grid.grid_shape(node.shape, block)]
    sample = node.source.read(grid.block_region(middle, block, node.shape))

    def compressed_size(option: list[Codec]) -> int:
        return len(Chain([serializer_for(stored), *option], stored, sample.shape).encode(sample))

    best = plain if compressed_size(plain) < 0.95 * compressed_size(shuffled) else shuffled
    quick = [blosc("lz4", 5, "shuffle", stored.itemsize)]
    return quick if size >= _LARGE_BYTES and compressed_size(quick) <= 1.1 * compressed_size(best) else best


def _fill(node: ArrayNode, stored: np.dtype) -> np.ndarray:
    if node.layout.fill is None or holds(node.dtype, Kind.REFERENCE):
        return blank((), stored)
    if (
        kind_of(node.dtype) is Kind.COMPOUND
        and np.ndim(node.layout.fill) == 0
        and not isinstance(node.layout.fill, np.void)
    ):
        return blank((), stored)
    fill = as_values(node.layout.fill, node.dtype, str)
    if fill.shape or fill.dtype != node.dtype:
        raise ValueError(f"its type cannot hold the fill value {node.layout.fill!r}")
    return np.asarray(ElementCoder(node.dtype, stored).encode(fill))


def with_type(metadata: ArrayMetadata, dtype: np.dtype, stored: np.dtype) -> ArrayMetadata:
    """The same layout for a wider type. Codecs that were chosen stay, if they hold any value of that type."""
    compressors = core_compressors(metadata.codecs[1:], stored) if is_native(metadata.codecs) else None
    codecs = [serializer_for(stored), *([zstd(1)] if compressors is None else compressors), CRC32C]
    if codecs[1]["name"] == "blosc" and not dtype.hasobject and stored.itemsize <= 255:
        codecs[1] = {"name": "blosc", "configuration": codecs[1]["configuration"] | {"typesize": stored.itemsize}}
    fill = np.asarray(ElementCoder(dtype, stored, metadata.is_escaped).encode(metadata.fill.astype(dtype)))
    wider = replace(metadata, dtype=dtype, stored=stored, codecs=codecs, stored_fill=fill)
    if compressors is not None:
        return wider
    chosen = [serializer_for(stored) if spec["name"] in SERIALIZERS else spec for spec in metadata.codecs]
    trial = replace(wider, codecs=_with_checksum(chosen))
    if _only_packs_bytes(chosen, stored):
        return trial
    if stored.kind not in "iuf":
        return wider
    noise = np.random.default_rng(0).bytes(grid.nbytes(wider.chunks, stored))
    return _if_exact(trial, np.frombuffer(noise, stored).reshape(wider.chunks)) or wider
