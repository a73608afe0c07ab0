"""Settling one dataset's type, chunks, limits and filters, as keywords for h5py's ``create_dataset``."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hdmf_zarr.codecs.chain import SERIALIZERS, compressors_of
from hdmf_zarr.codecs.equivalents import blosc, zstd
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.formats.hdf5.writing.deflate import Deflate, deflate_like, deflates
from hdmf_zarr.formats.hdf5.writing.elements import ElementWriter, file_dtype
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.dtypes import Kind, is_null, kind_of
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import ArrayNode, Codec, GroupNode, Tree, arrays_of
from hdmf_zarr.model.schema import TYPE_KEYS, specs_by_path, type_of
from hdmf_zarr.model.text import as_bytes

Keywords = dict[str, Any]
Limits = tuple[int | None, ...]

# The index of a chunked dataset is about this large, so compressing less cannot gain anything.
_SMALL_BYTES = 4096
_MAX_CHUNK_BYTES = 1 << 31
# What this package, zarr and hdmf-zarr 0.14 use where nobody has chosen a codec.
_DEFAULT_COMPRESSORS = ([zstd(0)], [zstd(1)])


@dataclass(frozen=True)
class Choices:
    """How a file's datasets are laid out. The defaults keep what the source has."""

    #: ``keep``, ``gzip``, ``none``, or ``zstd`` or ``lz4``, which need hdf5plugin.
    compression: str = "keep"
    level: int | None = None
    chunk_bytes: int | None = None
    #: The datasets that must be able to take more rows, however small they are.
    growable: Collection[str] = ()
    #: Keywords that the user gave, by path. They win.
    requests: Mapping[str, Keywords] = field(default_factory=dict)


def dataset_keywords(path: str, node: ArrayNode, choices: Choices) -> Keywords:
    keywords: Keywords = {"shape": node.shape, "dtype": file_dtype(node.dtype)}
    if is_null(node.dtype, node.shape):
        return keywords | {"shape": None}
    if not node.shape:
        return keywords
    request = dict(choices.requests.get(path, {}))
    is_chunked = bool(request.keys() - {"fillvalue"}) or path in choices.growable or not _is_contiguous(node, choices)
    chunks, limits = request.pop("chunks", None), request.pop("maxshape", None)
    if node.layout.fill is not None and (fill := _fill_value(node.layout.fill, node.dtype)) is not None:
        keywords["fillvalue"] = fill
    if is_chunked:
        limits = limits or _limits(node, is_growable=path in choices.growable)
        chunks = tuple(chunks) if isinstance(chunks, tuple | list) else _chunks(node, limits, choices)
        # HDF5 refuses a chunk that is larger than its axis may become.
        limits = tuple(None if (limit or 0) < step else limit for limit, step in zip(limits, chunks, strict=True))
        keywords |= {"chunks": chunks, "maxshape": limits}
        keywords |= {} if "compression" in request else _filters(node, choices)
    return keywords | request


def _fill_value(given: Any, dtype: np.dtype) -> Any:
    """``None`` for HDF5's own, and for one that h5py cannot set."""
    form = file_dtype(dtype)
    if kind_of(dtype) is Kind.TEXT:
        text = as_bytes(np.asarray(given, object).item())
        return text if text and b"\0" not in text and (form.hasobject or len(text) <= form.itemsize) else None
    if (
        kind_of(dtype) not in (Kind.NUMBER, Kind.COMPOUND)
        or form.hasobject
        or (dtype.names and np.isscalar(given) and not isinstance(given, np.void))
    ):
        return None
    fill = ElementWriter(dtype, None).encode(np.asarray(given, dtype))  # type: ignore[arg-type]
    return fill if any(fill.tobytes()) else None


def _is_contiguous(node: ArrayNode, choices: Choices) -> bool:
    """Whether chunks would serve nothing: the array is one piece, is not meant to grow, and is small or plain."""
    layout = node.layout
    if layout.is_requested or node.maxshape not in (None, node.shape) or 0 in node.shape:
        return False
    if not _is_one_piece(node):
        return False
    if grid.nbytes(node.shape, node.dtype) < _SMALL_BYTES:
        return not _was_compressed_on_purpose(node) or choices.compression == "none"
    return layout.chunks is None and choices.chunk_bytes is None and not _filters(node, choices)


def _is_one_piece(node: ArrayNode) -> bool:
    return node.layout.chunks in (None, tuple(max(1, length) for length in node.shape))


def _compressors(node: ArrayNode) -> list[Codec]:
    """The layout's, unless it leaves them open or the source's chunks are deflated beneath them."""
    encoded, wanted = node.source.encoded() if node.source else None, node.layout.compressors
    own = compressors_of(encoded.codecs) if encoded else []
    if encoded and not own and not any(spec["name"] in SERIALIZERS for spec in encoded.codecs):
        # A serializer such as pcodec compresses by itself.
        own = [blosc("zlib", Deflate().level, "shuffle", node.dtype.itemsize)]
    return own if wanted is None or (wanted and any(map(deflates, own)) and not any(map(deflates, wanted))) else wanted


def _was_compressed_on_purpose(node: ArrayNode) -> bool:
    return node.layout.is_requested or _compressors(node) not in ([], *_DEFAULT_COMPRESSORS)


def _chunks(node: ArrayNode, limits: Limits, choices: Choices) -> Shape:
    chunks = node.layout.chunks
    if chunks is None or choices.chunk_bytes is not None or grid.nbytes(chunks, node.dtype) > _MAX_CHUNK_BYTES:
        # An array that is filled later is laid out for the size that it may reach.
        extent = limits if node.source is None and node.maxshape else node.shape
        return grid.choose_chunks(extent, node.dtype, choices.chunk_bytes)
    return chunks


def _limits(node: ArrayNode, *, is_growable: bool) -> Limits:
    """A store records no limits, and any of its arrays can grow, so rows can be added unless a limit is known."""
    return (None, *(node.maxshape or node.shape)[1:]) if node.maxshape is None or is_growable else node.maxshape


def _filters(node: ArrayNode, choices: Choices) -> Keywords:
    method, is_number = choices.compression, kind_of(node.dtype) is Kind.NUMBER
    if method == "keep":
        is_small = grid.nbytes(node.shape, node.dtype) < _SMALL_BYTES and _is_one_piece(node)
        if not _compressors(node) or (is_small and not _was_compressed_on_purpose(node)):
            return {}
        deflate = deflate_like(_compressors(node))
    elif method == "none":
        return {}
    # HDF5 keeps text and ragged rows outside the chunks, and Blosc's filter fails on such types.
    # Of what HDF5 has built in, shuffled gzip is the smallest.
    elif method in ("gzip", "small", "smallest") or node.dtype.hasobject:
        deflate = Deflate(choices.level or Deflate().level, is_number and node.dtype.itemsize > 1)
    else:
        return _plugin_filter(method, choices.level)
    return {"compression": "gzip", "compression_opts": deflate.level, "shuffle": deflate.shuffle}


def _plugin_filter(method: Any, level: int | None) -> Keywords:
    try:
        import hdf5plugin
    except ImportError:
        raise UnsupportedDataError(
            f"h5py cannot compress with {method} by itself; `pip install hdf5plugin`, or use gzip"
        ) from None
    return dict(hdf5plugin.Blosc(method, level or 5, hdf5plugin.Blosc.SHUFFLE))


COLUMN_TYPES = ("VectorData", "ElementIdentifiers")


def expandable_arrays(tree: Tree, types: Collection[str] = COLUMN_TYPES) -> set[str]:
    """The arrays whose type is one of ``types``, or extends one."""
    specs, found = specs_by_path(tree), set()
    for path, node in arrays_of(tree):
        if (own := type_of(node.attributes)) is None:
            continue
        ancestry = {spec.get(f"{key}_def") for spec in specs.get(path, ()) for key in TYPE_KEYS} - {None}
        parent = tree[paths.split(path)[0]]
        # Without its schema, a type is taken for a column if it is in a table, or points into one.
        if not ancestry and own not in COLUMN_TYPES and isinstance(parent, GroupNode):
            ancestry = {"VectorData"} if "colnames" in parent.attributes or "table" in node.attributes else set()
        if not {own, *ancestry}.isdisjoint(types):
            found.add(path)
    return found
