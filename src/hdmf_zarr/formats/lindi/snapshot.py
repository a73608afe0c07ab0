"""A LINDI index as a snapshot."""

import json
import math
from collections import defaultdict
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.chunks.file_sources import ChunkManifest, ContiguousSource, ManifestSource
from hdmf_zarr.codecs.chain import serializer_for
from hdmf_zarr.errors import HdmfZarrError, InvalidStoreError, SourceError
from hdmf_zarr.formats.hdf5.file import is_hdf5
from hdmf_zarr.formats.index.container import damaged
from hdmf_zarr.formats.index.snapshot import check_place
from hdmf_zarr.formats.index.source_files import DeferredH5pySource, is_hard_linked
from hdmf_zarr.formats.lindi import names
from hdmf_zarr.formats.lindi.chunks import ChunkLocations, LindiSource, inline_bytes
from hdmf_zarr.formats.lindi.files import INDEX_MEMBER, LindiFiles, check_fresh, is_archive, list_members
from hdmf_zarr.formats.lindi.values import Values, text_or_reference
from hdmf_zarr.formats.snapshot import Probe, Snapshot
from hdmf_zarr.formats.table import HDF5_SUFFIXES, LINDI
from hdmf_zarr.formats.zarr2.array_metadata import Zarr2Metadata, parse_metadata
from hdmf_zarr.formats.zarr2.codecs import as_byte_codec, kept_compression
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.dtypes import REFERENCE, TEXT, Kind, from_description, kind_of, logical_dtype
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, GroupNode, Layout, LinkNode, ScalarSource, Tree, root_of
from hdmf_zarr.model.references import Reference
from hdmf_zarr.model.schema import schema_group
from hdmf_zarr.model.text import object_array
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import File
from hdmf_zarr.places.locations import has_suffix
from hdmf_zarr.places.urls import is_url

_DOCUMENTS = (".zgroup", ".zarray", ".zattrs")


def open_snapshot(probe: Probe) -> Snapshot | None:
    """Closing it lets go of the HDF5 files, which are opened again when they are needed."""
    file, head, reader = probe.file, probe.head, None
    if file is None or not _is_lindi(file, head):
        return None
    try:
        members = list_members(file, head) if is_archive(head) else {}
        offset, size = members[INDEX_MEMBER] if members else (0, file.size)
        content = json.loads(head if size == file.size == len(head) else bytes(file.read(offset, size)))
        reader = _Reader(file, probe.access, members, content)
        tree = reader.read()
    except HdmfZarrError:
        raise
    except MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise damaged(file.location, f"{reader.path}: {cause}" if reader else cause) from error
    return Snapshot(
        LINDI, probe.place, probe.access, tree, release=[each.close for each in reader.files.opened.values()]
    )


def _is_lindi(file: File, head: bytes) -> bool:
    text = head.decode(json.detect_encoding(head), errors="replace")
    if not is_archive(head) and not (text.lstrip().startswith("{") and '"refs"' in text):
        return False
    # An HDF5 file's user block may hold JSON. From afar, looking behind it costs a round trip.
    return not is_hdf5(file, after_user_block=not is_url(file.location) or has_suffix(file.location, *HDF5_SUFFIXES))


class _Reader:
    def __init__(self, file: File, access: Access, members: dict[str, tuple[int, int]], content: Any) -> None:
        self._location, self.path = file.location, paths.ROOT
        notes = content.get(names.NOTES, {})
        if content.get("version", 1) != 1 or content.get("gen") or notes.get("version", 1) > names.NOTES_VERSION:
            raise InvalidStoreError(f"cannot read the index {file.location}: it is of a version that is not supported")
        self._notes = notes.get("nodes", {})
        self._entries: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in content["refs"].items():
            folder, _, name = key.rpartition("/")
            self._entries[folder][name] = value
        self.files = LindiFiles(file, access, members, content.get("templates") or {}, notes.get("sources", []))
        self._ranges: dict[File, dict[str, ChunkManifest]] = defaultdict(dict)

    def read(self) -> Tree:
        documents = {}
        for folder in sorted(self._entries, key=paths.order):
            self.path, entries = "/" + folder, self._entries[folder]
            if found := {name: self._document(entries.pop(name)) for name in _DOCUMENTS if name in entries}:
                documents[self.path] = found
        ids = {path: found.get(".zattrs", {}).get("object_id") for path, found in documents.items()}
        values = Values({path: name for path, name in ids.items() if name is not None})
        tree: Tree = {}
        for self.path, found in documents.items():
            check_place(tree, self.path)
            tree[self.path] = self._node(found, values)
        self._check_nothing_is_left(tree)
        if location := schema_group(tree):
            root_of(tree).attributes[SPEC_LOCATION] = location[1:]
        for file in self.files.unstamped():
            if file.raw.status:
                check_fresh(file, self._ranges[file], tree, self._location)
        return tree

    def _check_nothing_is_left(self, tree: Tree) -> None:
        self.path = paths.ROOT
        if not isinstance(tree.get(paths.ROOT), GroupNode):
            raise ValueError("it is not a group")
        for folder, entries in self._entries.items():
            if entries.keys() - {".zmetadata"}:
                self.path = "/" + folder
                raise ValueError("it has chunks, but no .zarray")

    def _document(self, value: Any) -> dict[str, Any]:
        if isinstance(value, list):
            places = ChunkLocations.of({"0": value}, _ONE_CHUNK, self.files.resolve)
            value = json.loads(bytes(places.fetch(places.numbers())[0]))
        elif isinstance(value, str):
            value = json.loads(inline_bytes(value))
        if not isinstance(value, dict):
            raise ValueError("its metadata is not a JSON object")
        return value

    def _node(self, documents: dict[str, Any], values: Values) -> GroupNode | ArrayNode | LinkNode:
        marks, notes = documents.get(".zattrs", {}), self._notes.get(self.path, {})
        if names.SOFT_LINK in marks:
            target = marks[names.SOFT_LINK]["path"]
            parent = "" if target.startswith("/") else paths.split(self.path)[0]
            return LinkNode(Reference(paths.normalize(f"{parent}/{target}")))
        attributes = values.attributes(marks, notes.get("attributes", {}))
        if ".zgroup" in documents:
            return GroupNode(attributes)
        metadata = parse_metadata(documents[".zarray"])
        is_scalar = bool(marks.get(names.SCALAR))
        if is_scalar and math.prod(metadata.shape) != 1:
            raise ValueError(f"it is marked as a scalar, but has the shape {metadata.shape}")
        shape = () if is_scalar else metadata.shape
        dtype = from_description(notes["dtype"]) if "dtype" in notes else None
        refs = self._take_chunks(metadata)
        source: ArraySource
        if names.EXTERNAL_ARRAY in marks and not notes.get(names.LISTED):
            dtype, source = self._linked(marks[names.EXTERNAL_ARRAY], metadata, shape, dtype)
        else:
            places = ChunkLocations.of(refs, metadata, self.files.resolve)
            for file, manifest in places.ranges:
                self._ranges[file][self.path] = manifest
            general = LindiSource(self._location, self.path, metadata, places, values)
            dtype = general.dtype = _dtype(general, metadata, marks) if dtype is None else dtype
            if is_scalar:
                source = ScalarSource(general, metadata.shape)
            else:
                source = _direct_source(self.path, metadata, dtype, places) or general
        return ArrayNode(shape, dtype, source, attributes, _layout(metadata, shape, dtype, source))

    def _take_chunks(self, metadata: Zarr2Metadata) -> dict[str, Any]:
        own = self.path[1:]
        refs = self._entries.pop(own)
        if metadata.separator == "/":
            for folder in [folder for folder in self._entries if folder.startswith(own + "/")]:
                refs |= {f"{folder[len(own) + 1 :]}/{name}": value for name, value in self._entries.pop(folder).items()}
        return refs

    def _linked(
        self, link: Any, metadata: Zarr2Metadata, shape: grid.Shape, dtype: np.dtype | None
    ) -> tuple[np.dtype, ArraySource]:
        if link["link_type"] != "hdf5_dataset":
            raise ValueError(f"its link is of the unknown type {link['link_type']!r:.60}")
        file, dataset = self.files.source(link["url"]), paths.normalize(link["name"])
        if dtype is None and metadata.stored.hasobject:
            hdf5 = file.hdf5()
            if not is_hard_linked(hdf5, dataset) or not isinstance(hdf5.handle[dataset], h5py.Dataset):
                raise SourceError(f"{file.location} has no dataset {dataset}, which {self._location} points to")
            dtype = logical_dtype(hdf5.handle[dataset].dtype.base)
        dtype = logical_dtype(metadata.stored) if dtype is None else dtype
        return dtype, DeferredH5pySource(file, dataset, shape, dtype)


_ONE_CHUNK = Zarr2Metadata((1,), (1,), np.dtype("u1"), [], None)


def _dtype(source: LindiSource, metadata: Zarr2Metadata, marks: dict[str, Any]) -> np.dtype:
    if not metadata.stored.hasobject:
        return logical_dtype(metadata.stored)
    first = source.first_elements()
    if names.COMPOUND_DTYPE not in marks:
        return text_or_reference(first, TEXT)
    declared = np.dtype(
        [(name, REFERENCE if kind == names.REFERENCE_FIELD else kind) for name, kind in marks[names.COMPOUND_DTYPE]]
    )
    fields = []
    for position, name in enumerate(declared.names or ()):
        column = object_array([row[position] for row in first.flat], (-1,))
        field = logical_dtype(declared[name])
        fields.append((name, text_or_reference(column, field) if declared[name].kind == "O" else field))
    return np.dtype(fields)


def _direct_source(path: str, metadata: Zarr2Metadata, dtype: np.dtype, places: ChunkLocations) -> ArraySource | None:
    """The converter's own sources, for numbers that lie in one file as HDF5 left them."""
    codecs = [spec for spec in map(as_byte_codec, metadata.codecs) if spec]
    is_plain = kind_of(dtype) is Kind.NUMBER and dtype == metadata.stored and not metadata.is_fortran
    if (
        not is_plain
        or not metadata.shape
        or places.inline
        or len(places.ranges) != 1
        or len(codecs) < len(metadata.codecs)
    ):
        return None
    (file, manifest), shape, chunks = places.ranges[0], metadata.shape, metadata.chunks
    if not codecs:
        step, start, size = grid.nbytes(chunks, dtype), int(manifest.offsets[0]), grid.nbytes(shape, dtype)
        is_one_piece = (
            chunks[1:] == shape[1:]
            and len(manifest) == metadata.grid[0]
            and (manifest.offsets == start + step * manifest.numbers).all()
            and (manifest.sizes[:-1] == step).all()
            and int(manifest.sizes[-1]) in (step, size - step * (len(manifest) - 1))
        )
        if is_one_piece:
            return ContiguousSource(file, start, shape, dtype, path)
        if (manifest.sizes != step).any():
            return None
    return ManifestSource(file, path, shape, dtype, chunks, [serializer_for(dtype), *codecs], metadata.fill, manifest)


def _layout(metadata: Zarr2Metadata, shape: grid.Shape, dtype: np.dtype, source: ArraySource) -> Layout:
    if kind_of(dtype) is not Kind.NUMBER or dtype != metadata.stored:
        return Layout()
    fill = None if metadata.fill is None else metadata.fill[()]
    is_chunked = metadata.chunks != shape and not isinstance(source, ContiguousSource)
    if not shape or not (is_chunked or isinstance(source, ManifestSource)):
        return Layout(fill=fill)
    kept = kept_compression(metadata.codecs, dtype)
    return Layout(chunks=metadata.chunks, compressors=kept.core if kept else None, fill=fill)
