"""Settling one array's stored type, chunks, shards and codecs."""

import math
from dataclasses import replace

import numpy as np

from hdmf_zarr.codecs.chain import (
    CRC32C,
    SERIALIZERS,
    flattened,
    is_for_signals,
    is_native,
    serializer_for,
)
from hdmf_zarr.codecs.compression import BYTE_CODECS, MAX_CHUNK_BYTES
from hdmf_zarr.codecs.equivalents import blosc, core_compressors, refitted, zstd
from hdmf_zarr.formats.zarr3.array import MetadataSource
from hdmf_zarr.formats.zarr3.array_metadata import MAX_AXES, MAX_ELEMENT_BYTES, ArrayMetadata
from hdmf_zarr.formats.zarr3.shards import MAX_CHUNKS_IN_SHARD, ShardFormat
from hdmf_zarr.model import grid
from hdmf_zarr.model.casting import as_values
from hdmf_zarr.model.dtypes import Kind, holds, kind_of
from hdmf_zarr.model.elements import MIN_REFERENCE_WIDTH, ElementCoder, blank, stored_dtype, widened
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.model.nodes import ArrayNode, Codec
from hdmf_zarr.plan.default_codecs import default_compressors, is_mostly_repeats
from hdmf_zarr.plan.options import LEVELS, TUNED, LayoutOptions
from hdmf_zarr.plan.tuning import signal_chunks, time_axis, tuned, zstd_for_text

# Inherited chunks above these sizes are cut again: widened rows, and numbers that must be decoded.
_MAX_INHERITED_ROW_BYTES = 4 * MIB
_MAX_INHERITED_BYTES = 64 * MIB
#: No core codec stands for these, and none that is quick is as small.
_KEPT_COMPRESSORS = ("numcodecs.bz2", "numcodecs.lzma")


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
    options = _options_for(node, options)
    if options.compression in TUNED and stored.kind in "biufc" and node.shape:
        return _tuned_layout(node, extent, stored, options)
    chunks = _chunks(node, extent, stored, options)
    shards = _shards(node, extent, chunks, stored, options)
    layout = node.layout
    compressors = _compressors(node, chunks, stored, options)
    # Another package's codec may look at the values, and takes them for little-endian.
    has_own = any(spec["name"] not in BYTE_CODECS for spec in compressors)
    serializer = layout.serializer or serializer_for(stored.newbyteorder("<") if has_own else stored)
    codecs = [*layout.filters, serializer, *compressors]
    metadata = _metadata(node, stored, chunks, shards, codecs)
    if layout.filters or layout.serializer or has_own:
        return _tried(metadata)
    return (options.compression == "keep" and _with_source_chain(node, metadata)) or metadata


def _options_for(node: ArrayNode, options: LayoutOptions) -> LayoutOptions:
    """What was asked for this one array counts for more than what was asked for the job."""
    if node.layout.compression or not node.layout.inherits_codecs:
        return replace(options, compression=node.layout.compression or "keep", level=None)
    return options


def _tuned_layout(
    node: ArrayNode, extent: tuple[int | None, ...], stored: np.dtype, options: LayoutOptions
) -> ArrayMetadata:
    layout = node.layout
    is_free = not layout.is_requested
    if is_free:
        chunks = signal_chunks(extent, stored, options.chunk_bytes)
    elif layout.chunks is None and isinstance(layout.shards, tuple) and len(layout.shards) == len(extent):
        chunks = tuple(map(largest_divisor, layout.shards, signal_chunks(extent, stored, options.chunk_bytes)))
    else:
        chunks = _chunks(node, extent, stored, options)
    is_smallest, may_shorten = options.compression == "smallest", is_free and options.chunk_bytes is None
    chunks, codecs = tuned(node, time_axis(extent), chunks, stored, is_smallest=is_smallest, may_shorten=may_shorten)
    if is_free and isinstance(layout.shards, tuple):
        node = replace(node, layout=replace(layout, shards=None))  # they were for other chunks
    shards = _shards(node, extent, chunks, stored, options)
    if is_free and options.shard_bytes is None and node.source is not None and not node.source.is_in_memory:
        # One task writes one object, and would otherwise decode all of the source's chunks that cross it.
        grain = layout.chunks or (1, *node.shape[1:])
        block = grid.spanning_block(node.shape, chunks, grain, stored, shards or chunks, grid.MAX_SPAN_BYTES)
        shards = shards if block == chunks else block
    if not any(spec["name"] == "bytes" for spec in codecs):
        stored = stored.newbyteorder("<")
    return _metadata(node, stored, chunks, shards, codecs)


def _metadata(
    node: ArrayNode, stored: np.dtype, chunks: Shape, shards: Shape | None, codecs: list[Codec]
) -> ArrayMetadata:
    return ArrayMetadata(
        node.shape,
        node.dtype,
        stored,
        chunks,
        _with_checksum(codecs),
        _fill(node, stored),
        ShardFormat(grid.grid_shape(shards, chunks)) if shards else None,
        chunks_are_pinned=node.layout.is_requested and bool(chunks) and chunks[0] == max(1, node.shape[0]),
    )


def _with_checksum(codecs: list[Codec]) -> list[Codec]:
    return codecs if codecs[-1]["name"] == "crc32c" else [*codecs, CRC32C]


def _with_source_chain(node: ArrayNode, metadata: ArrayMetadata) -> ArrayMetadata | None:
    """With the codecs of other packages that the source has. They may be lossy, so no number passes them twice."""
    if node.source is None or not node.layout.inherits_codecs:
        return None
    encoded = node.source.encoded()
    chain = node.source.metadata.codecs if isinstance(node.source, MetadataSource) else encoded and encoded.codecs
    if not chain or list(flattened(chain)) != chain:
        return None
    if is_native(chain):
        is_kept = node.layout.compressors is None and chain[-1]["name"] in _KEPT_COMPRESSORS
        return replace(metadata, codecs=_with_checksum(chain)) if is_kept else None
    if isinstance(node.source, MetadataSource) and is_for_signals(chain) and metadata.stored.kind in "biufc":
        # These lose nothing, so they suit any chunks.
        chain = refitted(chain, node.source.metadata.chunks, metadata.chunks, metadata.stored)
        kept = replace(metadata, stored=node.source.metadata.stored, codecs=_with_checksum(chain))
        return replace(kept, stored_fill=_fill(node, kept.stored))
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
        encoded = node.source.encoded() if node.source is not None and options.compression == "keep" else None
        limit = _MAX_INHERITED_ROW_BYTES if node.dtype.hasobject else _MAX_INHERITED_BYTES
        if len(extent) == 1 and stored.kind in "biuf" and not layout.compressors and options.compression != "none":
            # HDF5 reads a few rows of a raw chunk by themselves, but once it is compressed all of it must be decoded.
            limit = limit if isinstance(node.source, MetadataSource) else grid.CHUNK_BYTES
        if grid.nbytes(layout.chunks, stored) <= limit or (
            encoded and (layout.compressors or not is_native(encoded.codecs))
        ):
            return layout.chunks
    chunks = grid.choose_chunks(extent, stored, options.chunk_bytes)
    if isinstance(layout.shards, tuple) and layout.is_requested and len(layout.shards) == len(chunks):
        return tuple(map(largest_divisor, layout.shards, chunks))
    is_default = options.chunk_bytes is None and options.compression == "keep" and layout.compressors is None
    if is_default and len(chunks) == 1 and chunks < node.shape and is_mostly_repeats(node, chunks, stored):
        return grid.choose_chunks(extent, stored, grid.CHUNK_BYTES)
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
    if options.compression in TUNED:
        return [zstd_for_text(node, chunks, stored, is_smallest=options.compression == "smallest")]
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
