"""A tree as a ``.lindi.json`` index, which LINDI and fsspec's reference file system read too."""

import base64
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numcodecs
import numpy as np

from hdmf_zarr.chunks.file_sources import ChunkManifest, ContiguousSource, ManifestSource
from hdmf_zarr.codecs.chain import Chain, configuration, short_name
from hdmf_zarr.codecs.compression import BLOSC_SHUFFLES
from hdmf_zarr.errors import HdmfZarrWarning, UnsupportedDataError
from hdmf_zarr.formats.hdf5.datasets import H5pySource
from hdmf_zarr.formats.index.contents import Origins, Placement, placement_of
from hdmf_zarr.formats.lindi import names
from hdmf_zarr.formats.lindi.values import InexpressibleError, LindiEncoder, compound_fields, is_spelled
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.dtypes import Kind, describe, holds, kind_of, type_name
from hdmf_zarr.model.elements import fill_to_json
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.model.json_values import dump_json
from hdmf_zarr.model.nodes import ArrayNode, Buffer, Codec, GroupNode, LinkNode, Tree

_PIECE_BYTES = MIB
# Chunks that skipped a filter are encoded again and held inline, up to this much in one array.
_MAX_RECODED_BYTES = 4 * MIB
_FLETCHER32_BYTES = 4
_MAX_JSON_ROWS = 1 << 21
_INLINE_COMPRESSOR = {"id": "zlib", "level": 1}
_JSON = {"id": "json2"}
_NOT_A_CHUNK = f"follow the {names.EXTERNAL_ARRAY} in .zattrs"
_GROUP = {"zarr_format": 2}


def encode_lindi(tree: Tree, origins: Origins, location: str, max_listed_chunks: int | None) -> list[Buffer]:
    """The parts of the file."""
    writer = _Writer(tree, origins, max_listed_chunks)
    for path, node in tree.items():
        try:
            writer.add(path, node)
        except InexpressibleError as error:
            raise UnsupportedDataError(
                f"cannot put {path} in {location}: {error}, which LINDI cannot express. "
                "An index with another ending than .lindi.json can"
            ) from None
    if writer.linked:
        message = (
            f"{location} leaves {len(writer.linked)} of its arrays to HDF5, such as {writer.linked[0]}. "
            "LINDI reads them, but fsspec does not"
        )
        warnings.warn(message, HdmfZarrWarning, stacklevel=3)
    sources = [{"url": url, **entry} for url, entry in zip(writer.urls, origins.to_json(), strict=True)]
    head = {"version": 1, "templates": {f"u{number + 1}": url for number, url in enumerate(writer.urls)}}
    notes = {"version": names.NOTES_VERSION, "sources": sources, "nodes": writer.notes}
    start, end = f'{dump_json(head)[:-1]},"refs":{{\n', f'\n}},"{names.NOTES}":{dump_json(notes)}}}\n'
    return [start.encode(), ",\n".join(writer.lines).encode(), end.encode()]


class _Writer:
    def __init__(self, tree: Tree, origins: Origins, max_listed_chunks: int | None) -> None:
        self._origins, self._encoder, self._max_listed_chunks = origins, LindiEncoder(tree), max_listed_chunks
        self.urls = origins.absolute_names()
        self.lines: list[str] = []
        self.notes: dict[str, Any] = {}
        self.linked: list[str] = []

    def add(self, path: str, node: GroupNode | ArrayNode | LinkNode) -> None:
        if isinstance(node, LinkNode):
            if node.target.is_external:
                message = f"the link {path} is left out: its target in {node.target.source} cannot be indexed"
                warnings.warn(message, HdmfZarrWarning, stacklevel=4)
                return
            self._put(path, ".zgroup", _GROUP)
            self._put(path, ".zattrs", {names.SOFT_LINK: {"path": node.target.path}})
            return
        attributes, notes = self._encoder.attributes(node.attributes, path)
        own: dict[str, Any] = {"attributes": notes} if notes else {}
        if isinstance(node, GroupNode):
            self._put(path, ".zgroup", _GROUP)
        else:
            attributes |= self._add_array(path, node) | ({} if node.shape else {names.SCALAR: True})
            if kind_of(node.dtype) is not Kind.NUMBER or node.dtype.metadata:
                own["dtype"] = describe(node.dtype)
        if attributes:
            self._put(path, ".zattrs", attributes)
        if own:
            self.notes[path] = self.notes.get(path, {}) | own

    def _put(self, path: str, name: str, value: Any) -> None:
        self.lines.append(f"{dump_json(paths.key_prefix(path) + name)}:{dump_json(value)}")

    def _add_array(self, path: str, node: ArrayNode) -> dict[str, Any]:
        """Give the attributes that tell LINDI how to read it."""
        placement, source = placement_of(node, self._max_listed_chunks), node.source
        if kind_of(node.dtype) is Kind.NUMBER:
            if placement is Placement.INLINE:
                self._add_inline(path, node, [], np.ascontiguousarray(node.values(), node.dtype).tobytes())
                return {}
            if placement is Placement.RANGES and isinstance(source, ContiguousSource):
                self._add_contiguous(path, node, source)
                return {}
            if placement is Placement.RANGES and isinstance(source, ManifestSource) and _can_point_at(source):
                return self._add_chunked(path, node, source)
            return self._add_link(path, node)
        is_small = placement is Placement.RANGES and math.prod(node.shape) <= _MAX_JSON_ROWS
        if is_spelled(node.dtype, node.shape) and (placement is Placement.INLINE or is_small):
            try:
                items = self._encoder.elements(node.values().reshape(node.shape or 1), node.dtype)
            except InexpressibleError:
                if holds(node.dtype, Kind.REFERENCE) or not node.shape:
                    raise
            else:
                self._add_inline(path, node, [_JSON], dump_json([*items, "|O", list(node.shape or (1,))]).encode())
                # LINDI takes a compound's text for references, and fails, unless it reads the rows through HDF5.
                is_misread = node.dtype.names and node.dtype.hasobject and not holds(node.dtype, Kind.REFERENCE)
                if is_misread and isinstance(source, H5pySource):
                    return _compound_mark(node.dtype) | self._spare_link(path, source)
                return _compound_mark(node.dtype)
        return self._add_link(path, node)

    def _describe(self, path: str, node: ArrayNode, chunks: Shape, filters: list[Any], compressor: Any = None) -> None:
        is_number = kind_of(node.dtype) is Kind.NUMBER
        fill = np.array(0 if node.layout.fill is None else node.layout.fill, node.dtype) if is_number else np.array(0)
        document = {
            "zarr_format": 2,
            "shape": list(node.shape or (1,)),
            "chunks": [max(1, length) for length in chunks or (1,)],
            "dtype": node.dtype.str if is_number else "|O",
            "fill_value": fill_to_json(fill, fill.dtype),
            "order": "C",
            "filters": filters or None,
            "compressor": compressor,
        }
        self._put(path, ".zarray", document)

    def _add_inline(self, path: str, node: ArrayNode, filters: list[Any], data: bytes) -> None:
        self._describe(path, node, node.shape, filters, _INLINE_COMPRESSOR)
        if 0 not in node.shape:
            self._put_bytes(path, (0,) * len(node.shape or (1,)), numcodecs.get_codec(_INLINE_COMPRESSOR).encode(data))

    def _put_bytes(self, path: str, coords: Any, data: Buffer) -> None:
        self._put(path, ".".join(map(str, coords)), names.BASE64 + base64.b64encode(data).decode())

    def _put_ranges(self, path: str, node: ArrayNode, chunks: Shape, entries: ChunkManifest) -> None:
        assert node.source is not None
        prefix, url = dump_json(paths.key_prefix(path))[:-1], f"{{{{u{self._origins.number(node.source) + 1}}}}}"
        line = f'{prefix.replace("%", "%%")}{".".join(["%d"] * len(chunks))}":["{url}",%d,%d]'
        coords = grid.unflatten(entries.numbers, grid.grid_shape(node.shape, chunks))
        for table in _batches(np.column_stack([coords, entries.offsets, entries.sizes])):
            self.lines.append(",\n".join([line] * len(table)) % tuple(table.ravel().tolist()))

    def _add_chunked(self, path: str, node: ArrayNode, source: ManifestSource) -> dict[str, Any]:
        """LINDI pads a chunk with zeros to the size of its values, which only zlib and Blosc overlook."""
        manifest, codecs = source.manifest.whole(), source.codecs
        pointed = manifest.take(manifest.masks == 0)
        if len(codecs) > 2 and codecs[-1]["name"] == "numcodecs.fletcher32":
            codecs, pointed = codecs[:-1], replace(pointed, sizes=pointed.sizes - _FLETCHER32_BYTES)
        self._describe(path, node, source.chunks, list(map(_as_filter, codecs[1:])))
        self._put_ranges(path, node, source.chunks, pointed)
        chain = Chain(codecs, source.dtype, source.chunks)
        coords = grid.unflatten(manifest.numbers[manifest.masks != 0], grid.grid_shape(node.shape, source.chunks))
        source.visit(coords, lambda row, values: self._put_bytes(path, coords[row].tolist(), chain.encode(values)))
        return self._spare_link(path, source) if codecs[-1]["name"] == "zstd" else {}

    def _spare_link(self, path: str, source: ManifestSource | H5pySource) -> dict[str, Any]:
        """A link for LINDI alone, beside chunks that other readers take."""
        self.notes[path] = {names.LISTED: True}
        return self._link_to(source)

    def _add_contiguous(self, path: str, node: ArrayNode, source: ContiguousSource) -> None:
        """A range must be a whole chunk, so one at the edge takes in bytes that follow, which readers then drop."""
        chunks = grid.group_chunks(node.shape, (1,) * len(node.shape), _PIECE_BYTES // node.dtype.itemsize)
        coords = grid.position_array(grid.whole(grid.grid_shape(node.shape, chunks)))
        offsets = source.offset + grid.flatten(coords * chunks, node.shape) * node.dtype.itemsize
        size, count = grid.nbytes(chunks, node.dtype), len(coords)
        pieces = ChunkManifest(np.arange(count), offsets, np.full(count, size), np.zeros(count, np.uint32))
        fits = offsets + size <= source.file.size
        self._describe(path, node, chunks, [])
        self._put_ranges(path, node, chunks, pieces.take(fits))
        for position, offset in zip(coords[~fits].tolist(), offsets[~fits].tolist(), strict=True):
            self._put_bytes(
                path, position, bytes(source.file.read(offset, source.file.size - offset)).ljust(size, b"\0")
            )

    def _add_link(self, path: str, node: ArrayNode) -> dict[str, Any]:
        source = node.source
        if holds(node.dtype, Kind.REFERENCE):
            raise InexpressibleError("it holds references to regions, or references within a nested type")
        if not isinstance(source, ManifestSource | ContiguousSource | H5pySource) or not node.shape:
            raise InexpressibleError(f"it is a scalar of the type {type_name(node.dtype)}")
        # Without a chunk that fails to decode, a reader that does not know the link would give fill values.
        self._describe(
            path, node, node.shape, [] if kind_of(node.dtype) is Kind.NUMBER else [_JSON], _INLINE_COMPRESSOR
        )
        self._put(path, ".".join("0" * len(node.shape)), _NOT_A_CHUNK)
        self.linked.append(path)
        return self._link_to(source) | (_compound_mark(node.dtype) if is_spelled(node.dtype, ()) else {})

    def _link_to(self, source: ManifestSource | ContiguousSource | H5pySource) -> dict[str, Any]:
        url = self.urls[self._origins.number(source)]
        return {names.EXTERNAL_ARRAY: {"link_type": "hdf5_dataset", "url": url, "name": source.path[1:]}}


def _compound_mark(dtype: np.dtype) -> dict[str, Any]:
    return {names.COMPOUND_DTYPE: compound_fields(dtype)} if dtype.names else {}


def _batches(table: np.ndarray) -> Iterator[np.ndarray]:
    return (table[start : start + (1 << 16)] for start in range(0, len(table), 1 << 16))


def _can_point_at(source: ManifestSource) -> bool:
    # numcodecs unshuffles only whole elements, which the output of another filter need not be.
    if any(spec["name"] == "numcodecs.shuffle" for spec in source.codecs[2:]):
        return False
    return (
        int(np.count_nonzero(source.manifest.whole().masks)) * grid.nbytes(source.chunks, source.dtype)
        <= _MAX_RECODED_BYTES
    )


def _as_filter(spec: Codec) -> dict[str, Any]:
    name, config = short_name(spec), configuration(spec)
    if name == "blosc":
        config = {
            "cname": config["cname"],
            "clevel": config["clevel"],
            "shuffle": BLOSC_SHUFFLES.index(config["shuffle"]),
        }
    return {"id": name, **({"level": config["level"]} if name == "zstd" else config)}
