"""A tree as an index of our own: the converter's plan, with the chunks left where they are."""

from dataclasses import replace
from typing import Any

from hdmf_zarr.chunks.file_sources import ContiguousSource, ManifestSource
from hdmf_zarr.formats.hdf5.datasets import H5pySource
from hdmf_zarr.formats.index.container import Blobs
from hdmf_zarr.formats.index.contents import Origins, Placement, placement_of
from hdmf_zarr.formats.index.pages import write_pages
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.nodes import ArrayNode, Buffer, Layout, Tree, arrays_of, attributes_of
from hdmf_zarr.model.schema import is_read_on_opening
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.planner import Changes, plan_changes


def encode_index(tree: Tree, origins: Origins, location: str, max_listed_chunks: int | None) -> list[Buffer]:
    """The parts of the file."""
    arrays = dict(arrays_of(tree))
    placements = {path: placement_of(node, max_listed_chunks) for path, node in arrays.items()}
    inline = {path for path, placement in placements.items() if placement is Placement.INLINE}
    # Without a source, an array gets a document and no tasks.
    planned = {
        path: replace(
            node, source=node.source if path in inline else None, layout=Layout(fill=node.layout.fill), maxshape=None
        )
        for path, node in arrays.items()
    }
    plan = plan_changes(Changes(tree | planned), location, options=LayoutOptions(shard_bytes=0))
    blobs = Blobs()
    entries: dict[str, Any] = {path: {"kind": "inline", "blobs": []} for path in inline}
    eager = {path for path in inline if _is_eager(tree, path, arrays[path])}
    for job in sorted(plan.arrays, key=lambda job: job.path not in eager):
        whole = replace(job, occupied=None)
        entries[job.path]["blobs"] = [
            blobs.add(b"".join(whole.encode_object(coords) or ()), is_eager=job.path in eager)
            for coords in grid.positions(grid.whole(job.metadata.object_grid))
        ]
    for path, node in arrays.items():
        entries[path] = (entries.get(path) or _pointer(node, placements[path], origins, blobs)) | _layout(node)
    return blobs.pack({"sources": origins.to_json(), "nodes": plan.documents, "arrays": entries})


def _is_eager(tree: Tree, path: str, node: ArrayNode) -> bool:
    parent, name = paths.split(path)
    return is_read_on_opening(name, node.shape, node.attributes, attributes_of(tree[parent]))


def _pointer(node: ArrayNode, placement: Placement, origins: Origins, blobs: Blobs) -> dict[str, Any]:
    source = node.source
    assert isinstance(source, ManifestSource | ContiguousSource | H5pySource)
    where = {"source": origins.number(source)}
    if isinstance(source, H5pySource) or placement is Placement.HDF5:
        return {"kind": "hdf5", **where, "path": source.path}
    if isinstance(source, ContiguousSource):
        return {"kind": "contiguous", **where, "offset": source.offset}
    return {
        "kind": "chunks",
        **where,
        "filters": source.codecs[1:],
        "pages": write_pages(source.manifest.whole(), blobs),
    }


def _layout(node: ArrayNode) -> dict[str, Any]:
    fields = {"chunks": node.layout.chunks, "compressors": node.layout.compressors, "maxshape": node.maxshape}
    return {name: value for name, value in fields.items() if value is not None}
