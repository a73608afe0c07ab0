"""A tree as a store in an Icechunk repository, whose chunks are references into the files that hold them."""

import math
import time
import warnings
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from hdmf_zarr.chunks.file_sources import ChunkManifest, ContiguousSource, ManifestSource
from hdmf_zarr.codecs.chain import serializer_for
from hdmf_zarr.commit.icechunk import Fork, SessionChange
from hdmf_zarr.edit.modes import create_store
from hdmf_zarr.errors import DestinationError, HdmfZarrError, HdmfZarrWarning, SourceError
from hdmf_zarr.formats.index.contents import Placement, placement_of
from hdmf_zarr.formats.index.source_files import DeferredH5pySource
from hdmf_zarr.formats.index.stamps import Stamp
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from hdmf_zarr.formats.zarr3.documents import with_notes
from hdmf_zarr.formats.zarr3.record import ChunkRecord
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.grid import MIB
from hdmf_zarr.model.nodes import ArrayNode, Buffer, Layout, Tree, arrays_of
from hdmf_zarr.places.file import File
from hdmf_zarr.places.icechunk import LOCAL_SOURCES, local_stamp
from hdmf_zarr.places.opening import open_file
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url, parse_url
from hdmf_zarr.plan.executors import threads
from hdmf_zarr.plan.layout import largest_divisor, plan_layout
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.planner import Changes, plan_changes
from hdmf_zarr.plan.tasks import ArrayPlan
from hdmf_zarr.runtime.display import Progress, format_size

_LAYOUT = LayoutOptions(separator="/")
_CONTIGUOUS_CHUNK_BYTES = MIB
_MAX_SILENT_COPY_BYTES = 64 * MIB
_REFERENCES_AT_ONCE = 1 << 16
_ETAG = "etag_checksum"
#: An argument of Icechunk's ``VirtualChunkSpec``.
_Condition = dict[str, Any]


@dataclass
class _Virtual:
    """An array whose chunks Zarr's codecs read as they lie in a file."""

    metadata: ArrayMetadata
    file: File
    referred: ChunkManifest
    #: The numbers of the few chunks that are not stored as the rest are.
    copied: np.ndarray


def write_references(
    source: Snapshot, tree: Tree, place: Place, *, alias: str | None, overwrite: bool, progress: Progress | None
) -> None:
    """``alias`` is where readers will find the file, if not where it is now."""
    arrays = dict(arrays_of(tree))
    virtual = {path: found for path, node in arrays.items() if (found := _as_virtual(node))}
    _warn_of_copies({path: node for path, node in arrays.items() if path not in virtual}, place)
    empty = {path: replace(arrays[path], source=None, layout=Layout(), maxshape=None) for path in virtual}
    plan = plan_changes(Changes(tree | empty), place.location, options=_LAYOUT)
    for path, array in virtual.items():
        if len(array.copied):
            metadata = replace(array.metadata, record=_record(array.metadata, array.copied))
            plan.arrays.append(ArrayPlan(path, metadata, arrays[path].source, array.copied))  # type: ignore[arg-type]
    files = {array.file.location: array.file for array in virtual.values()}
    targets = {location: _Target.of(file, source, alias) for location, file in files.items()}
    with create_store(place, replace=overwrite) as editor:
        transaction = editor.begin()
        if not isinstance(transaction, SessionChange) or (fork := transaction.fork) is None:
            raise DestinationError(f"cannot index into {place.location}: commit or discard its changes first")
        editor.check(plan)
        editor.run(plan, threads(), progress)
        for path, array in virtual.items():
            targets[array.file.location].refer(fork, path, array)
            record = _record(array.metadata, np.concatenate([array.referred.numbers, array.copied]))
            editor.put(path, replace(array.metadata, record=record).to_document(plan.documents[path]["attributes"]))
        for target in targets.values():
            target.check_unchanged()
        if local := {
            file.location: local_stamp(file.status) for each in targets.values() if (file := each.file).status
        }:
            editor.put(paths.ROOT, with_notes(editor.documents[paths.ROOT], **{LOCAL_SOURCES: local}))


def _record(metadata: ArrayMetadata, numbers: np.ndarray) -> ChunkRecord:
    return ChunkRecord.of(grid.unflatten(numbers, metadata.object_grid), metadata.object_grid)


def _warn_of_copies(arrays: dict[str, ArrayNode], place: Place) -> None:
    for path, node in arrays.items():
        if (size := grid.nbytes(node.shape, node.dtype)) > _MAX_SILENT_COPY_BYTES:
            message = f"{path} ({format_size(size)}) is copied to {place.location}: Zarr cannot read it where it lies"
            warnings.warn(message, HdmfZarrWarning, stacklevel=4)


# Which chunks can be referred to


def _as_virtual(node: ArrayNode) -> _Virtual | None:
    if isinstance(node.source, DeferredH5pySource):  # an index leaves the arrays with the most chunks to HDF5
        node = replace(node, source=node.source.listed())
    source = node.source
    if placement_of(node, None) is not Placement.RANGES:
        return None
    fill = source.fill[()] if isinstance(source, ManifestSource) else node.layout.fill
    metadata = plan_layout(replace(node, source=None, layout=Layout(fill=fill), maxshape=None), _LAYOUT)
    metadata = replace(metadata, separator=_LAYOUT.separator, sharding=None)
    if isinstance(source, ManifestSource):
        array = _of_chunks(source, replace(metadata, chunks=source.chunks, codecs=source.codecs))
    else:
        assert isinstance(source, ContiguousSource)
        array = _of_range(source, replace(metadata, codecs=[serializer_for(metadata.stored)]))
    # A compound may be stored with gaps, or with fields in a byte order that Zarr has no word for.
    is_same = metadata.stored == source.dtype and array.metadata.codecs[0] == serializer_for(metadata.stored)
    if not is_same or (source.dtype.names and source.dtype != source.dtype.newbyteorder("<")):
        return None
    # numcodecs shuffles only whole elements, and the output of another filter need not be such.
    if any(spec["name"] == "numcodecs.shuffle" for spec in array.metadata.codecs[2:]):
        return None
    has_gaps = len(array.referred) + len(array.copied) < math.prod(array.metadata.object_grid)
    return None if has_gaps and metadata.fill.tobytes() != source.fill.tobytes() else array  # type: ignore[union-attr]


def _of_chunks(source: ManifestSource, metadata: ArrayMetadata) -> _Virtual:
    """HDF5 lets a chunk skip a filter, and lets the last ones end where the array does."""
    manifest = source.manifest.whole()
    is_odd, coords = manifest.masks != 0, grid.unflatten(manifest.numbers, metadata.object_grid)
    is_last = ~is_odd & (coords[:, 0] == metadata.object_grid[0] - 1)
    if source.shape[0] % source.chunks[0] and is_last.any() and source.fetch(coords[is_last][:1])[0] is None:
        is_odd |= is_last
    return _Virtual(metadata, source.file, manifest.take(~is_odd), manifest.numbers[is_odd])


def _of_range(source: ContiguousSource, metadata: ArrayMetadata) -> _Virtual:
    """Cut into runs of one length. The last is copied if it would reach past the dataset."""
    shape, dtype = source.shape, source.dtype
    steps = [grid.nbytes(shape[axis + 1 :], dtype) for axis in range(len(shape))]
    axis = next((axis for axis, step in enumerate(steps) if step <= _CONTIGUOUS_CHUNK_BYTES), len(shape) - 1)
    most = max(1, min(shape[axis], _CONTIGUOUS_CHUNK_BYTES // steps[axis]))
    length = even if 2 * (even := largest_divisor(shape[axis], most)) >= most else most
    metadata = replace(metadata, chunks=(1,) * axis + (length, *shape[axis + 1 :]))
    numbers = np.arange(math.prod(metadata.object_grid))
    starts = (grid.unflatten(numbers, metadata.object_grid) * metadata.chunks) @ np.array(steps, np.int64)
    sizes = np.full(len(numbers), length * steps[axis])
    is_inside = starts + sizes <= grid.nbytes(shape, dtype)
    manifest = ChunkManifest(numbers, source.offset + starts, sizes, np.zeros(len(numbers), np.uint32))
    return _Virtual(metadata, source.file, manifest.take(is_inside), numbers[~is_inside])


# The files that are referred to


class _Target:
    """A file as Icechunk will find it, and the condition on which Icechunk reads it."""

    def __init__(self, file: File, source: Snapshot) -> None:
        self.file, self._source, self.url = file, source, _url_of(file.location)
        self._condition: _Condition | None = None
        # Icechunk compares whole seconds.
        self._seconds = math.ceil(file.status.st_mtime if file.status else time.time())

    @classmethod
    def of(cls, file: File, source: Snapshot, alias: str | None) -> "_Target":
        file = getattr(file, "raw", file)
        if alias is None or file.location != source.location:
            return cls(file, source)
        if (copy := open_file(alias, source.access.storage_options)) is None:
            raise SourceError(f"there is no file at {alias}; Icechunk has to find it there to notice later changes")
        if problem := Stamp.of(file, None).difference(copy, None, is_vouched_for=True):
            raise SourceError(f"{alias} is not a copy of {file.location}: {problem}")
        return cls(copy, source)

    def refer(self, fork: Fork, path: str, array: _Virtual) -> None:
        if not len(array.referred):
            return
        fork.has_references = True
        fork.make_room(paths.key_prefix(path), tuple(count - 1 for count in array.metadata.object_grid))
        self._condition = self._condition or self._find_condition(fork, path, array)
        for start in range(0, len(array.referred), _REFERENCES_AT_ONCE):
            self._set(fork, path, array, slice(start, start + _REFERENCES_AT_ONCE), self._condition)

    def _set(self, fork: Fork, path: str, array: _Virtual, rows: slice, condition: _Condition) -> None:
        from icechunk import VirtualChunkSpec

        some = array.referred.take(rows)
        columns = grid.unflatten(some.numbers, array.metadata.object_grid), some.offsets, some.sizes
        references = [
            VirtualChunkSpec(coords, self.url, offset, size, **condition)
            for coords, offset, size in zip(*(column.tolist() for column in columns), strict=True)
        ]
        with fork.reported("write", path[1:]):
            if fork.store.set_virtual_refs(path, references):
                raise DestinationError(
                    f"cannot refer to {self.url} in {fork.location}: the repository has no virtual chunk container "
                    f"for it. Add one for {self.url.rpartition('/')[0]}/ to its configuration, and authorize it"
                )

    def _find_condition(self, fork: Fork, path: str, array: _Virtual) -> _Condition:
        """One that lets a chunk be read now, and whose false twin does not. Services ignore or misread some."""
        first = array.referred.take(slice(1))
        coords = tuple(grid.unflatten(first.numbers, array.metadata.object_grid)[0].tolist())
        key, size = paths.key_prefix(path) + array.metadata.object_name(coords), min(int(first.sizes[0]), 4096)

        def read(condition: _Condition) -> Buffer | None:
            self._set(fork, path, array, slice(1), condition)
            try:
                return fork.read(key, 0, size)
            except HdmfZarrError as error:
                if "checksum" in str(error.__cause__).partition("\n")[0]:
                    return None
                raise SourceError(f"Icechunk cannot read {self.url}, so nothing was saved: {error}") from error

        times = [datetime.fromtimestamp(seconds, UTC) for seconds in (self._seconds, 1)]
        choices: list[tuple[str, Any, Any]] = [(_ETAG, self.file.etag, "other")] if self.file.etag else []
        for name, true, false in [*choices, ("last_updated_at_checksum", times[0], times[1])]:
            if (found := read({name: true})) is not None and read({name: false}) is None:
                if found != bytes(self.file.read(int(first.offsets[0]), size)):
                    raise SourceError(f"Icechunk finds another file at {self.url}; see the settings of its container")
                return {name: true}
        raise SourceError(
            f"cannot refer to {self.url}: its server honours neither If-Match nor If-Unmodified-Since, so a change "
            "to it would go unnoticed. Use an index file or an amendment, which check it themselves"
        )

    def check_unchanged(self) -> None:
        """First let the second pass in which a change would go unnoticed."""
        if self._condition and _ETAG not in self._condition:
            if (wait := self._seconds + 0.05 - time.time()) > 5:
                raise SourceError(f"{self.file.location} is dated in the future, so a change to it would go unnoticed")
            time.sleep(max(0, wait))
        options = self._source.access.storage_options
        if (now := open_file(self.file.location, options, head_bytes=1)) is None or now.stamp != self.file.stamp:
            raise SourceError(f"{self.file.location} changed while it was being indexed")


def _url_of(location: str) -> str:
    if not is_url(location):
        return Path(location).as_uri()
    url = parse_url(location)
    if url.public != url.bare:
        raise SourceError(f"Icechunk cannot refer to {url}, since it drops a URL's query")
    return url.bare if url.scheme.startswith("http") else f"{url.scheme}://{url.host}/{quote(url.path)}"
