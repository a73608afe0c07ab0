"""Our own index as a snapshot."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from hdmf_zarr.chunks.file_sources import ContiguousSource, ManifestSource
from hdmf_zarr.codecs.compression import BYTE_CODECS, MAX_CHUNK_BYTES
from hdmf_zarr.errors import HdmfZarrError
from hdmf_zarr.formats.index.container import Container, InlineSource, damaged
from hdmf_zarr.formats.index.pages import PagedManifest, check_ranges
from hdmf_zarr.formats.index.source_files import DeferredH5pySource, SourceFile, open_source_file
from hdmf_zarr.formats.index.stamps import Stamp
from hdmf_zarr.formats.snapshot import Probe, Snapshot
from hdmf_zarr.formats.table import INDEX, INDEX_SIGNATURE
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.documents import checked, is_group, links_of
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import decode_attributes, labels_in, map_attribute_references
from hdmf_zarr.model.dtypes import Kind, kind_of
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, GroupNode, Layout, Tree
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_reference, absolute_source, folder_of
from hdmf_zarr.runtime.threads import parallel_map


def open_snapshot(probe: Probe) -> Snapshot | None:
    """Closing it lets go of the HDF5 files, which are opened again when they are needed."""
    if probe.file is None or not probe.head.startswith(INDEX_SIGNATURE):
        return None
    container, access = Container(probe.file, probe.head), probe.access
    header, location = container.header(), container.location
    part = "its list of sources"
    try:
        sources = _open_sources(header["sources"], location, access)
        tree: Tree = {}
        for part, document in header["nodes"].items():
            _add_node(tree, part, checked(document), header["arrays"].get(part), container, sources)
        if not isinstance(tree.get(paths.ROOT), GroupNode):
            raise damaged(location, "it has no root group")
    except HdmfZarrError:
        raise
    except MALFORMED as error:
        raise damaged(location, f"{part}: {error}") from error
    return Snapshot(INDEX, probe.place, access, paths.in_order(tree), release=[file.close for file in sources])


def _open_sources(entries: list[Any], index: str, access: Access) -> list[SourceFile]:
    """The first is found from the index's folder, and the others from the first one's."""

    def open_entry(entry: Any, neighbour: str) -> SourceFile:
        location = absolute_source(entry["location"], folder_of(neighbour))
        return open_source_file([location], index, access, Stamp.from_json(entry), is_main=entry is entries[0])

    main = open_entry(entries[0], index)
    return [main, *parallel_map(lambda entry: open_entry(entry, main.location), entries[1:], main.concurrency)]


def _add_node(
    tree: Tree, path: str, document: Document, entry: Any, container: Container, sources: list[SourceFile]
) -> None:
    absolute = partial(absolute_reference, location=container.location)
    check_place(tree, path)
    attributes = map_attribute_references(decode_attributes(document["attributes"]), absolute)
    if is_group(document):
        tree[path] = GroupNode(attributes)
        for name, link in links_of(document).items():
            tree[paths.join(path, name)] = replace(link, target=absolute(link.target))
        return
    metadata = ArrayMetadata.from_document(document)
    # The dataset's own layout, so that converting the index gives the store that converting its source would.
    chunks, maxshape = entry.get("chunks"), entry.get("maxshape")
    layout = Layout(
        chunks=None if chunks is None else _chunk_shape(chunks, metadata),
        compressors=_byte_codecs(entry["compressors"]) if "compressors" in entry else None,
        fill=metadata.fill[()] if kind_of(metadata.dtype) in (Kind.NUMBER, Kind.TEXT, Kind.COMPOUND) else None,
    )
    tree[path] = ArrayNode(
        metadata.shape,
        metadata.dtype,
        _array_source(path, metadata, entry, container, sources),
        attributes,
        layout,
        labels_in(document["attributes"], metadata.shape),
        None if maxshape is None else tuple(maxshape),
    )


def check_place(tree: Tree, path: str) -> None:
    """Refuse a path from an index that would leave a store, or that is not directly inside a group."""
    if path == paths.ROOT:
        return
    parent, name = paths.split(path)
    if path != paths.normalize(path) or not isinstance(tree.get(parent), GroupNode):
        raise ValueError("it is not inside a group")
    try:
        paths.check_name(parent, name)
    except HdmfZarrError as error:
        raise ValueError(str(error)) from None


def _array_source(
    path: str, metadata: ArrayMetadata, entry: Any, container: Container, sources: list[SourceFile]
) -> ArraySource:
    shape, dtype = metadata.shape, metadata.dtype
    match entry:
        case {"kind": "inline", "blobs": list(blobs)}:
            return InlineSource(container, path, metadata, blobs)
        case {"kind": "hdf5", "source": int(source), "path": str(dataset)}:
            return DeferredH5pySource(sources[source], dataset, shape, dtype)
        case {"kind": "contiguous", "source": int(source), "offset": int(offset)} if not dtype.hasobject:
            check_ranges(offset, grid.nbytes(shape, dtype), sources[source].location, sources[source].size)
            return ContiguousSource(sources[source], offset, shape, dtype, path)
        case {"kind": "chunks", "source": int(source), "filters": list(filters)} if not dtype.hasobject:
            chunks = _chunk_shape(entry["chunks"], metadata)
            count = math.prod(grid.grid_shape(shape, chunks))
            manifest = PagedManifest(container, entry["pages"], path, count, sources[source])
            codecs = [metadata.codecs[0], *_byte_codecs(filters)]
            return ManifestSource(sources[source], path, shape, dtype, chunks, codecs, metadata.fill, manifest)
    raise ValueError("it does not say where its values are")


def _chunk_shape(lengths: Any, metadata: ArrayMetadata) -> grid.Shape:
    is_sound = len(lengths) == len(metadata.shape) and all(type(length) is int and length > 0 for length in lengths)
    if not is_sound or math.prod(lengths) > MAX_CHUNK_BYTES:
        raise ValueError(f"chunks of {lengths!r:.80} do not go with its shape")
    return tuple(lengths)


def _byte_codecs(specs: Any) -> list[Any]:
    if not all(spec["name"] in BYTE_CODECS and isinstance(spec.get("configuration", {}), dict) for spec in specs):
        raise ValueError(f"it has unknown codecs: {specs!r:.120}")
    return list(specs)
