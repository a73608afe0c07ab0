"""Converting a source to an HDF5 file, which appears whole or not at all."""

import os
import warnings
from contextlib import suppress

import h5py

from hdmf_zarr.conversion.origin import fingerprint
from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.errors import DestinationError, HdmfZarrWarning, SourceError
from hdmf_zarr.formats.hdf5.writing.layout import Choices, expandable_arrays
from hdmf_zarr.formats.hdf5.writing.tree import TreeWriter
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model.nodes import arrays_of
from hdmf_zarr.places.atomic_file import atomic_file, taken_error
from hdmf_zarr.places.locations import contains
from hdmf_zarr.plan.options import LEVELS
from hdmf_zarr.runtime.progress import Progress


def write_hdf5(
    source: Snapshot, location: str, settings: Settings, progress: Progress | None = None, *, comment: str = ""
) -> None:
    """``comment`` goes on the root group, as an HDF5 comment."""
    origins = (node.source.location for _, node in arrays_of(source.tree) if node.source)
    inputs = sorted({source.location, *filter(None, origins)})
    _check_destination(location, inputs, overwrite=settings.overwrite)
    before = fingerprint(inputs, is_strict=True)
    writer = TreeWriter(source.tree, location, _choices(source, settings))
    with atomic_file(location, overwrite=settings.overwrite) as draft:
        file = h5py.File(draft, "x", **writer.file_keywords)
        try:
            writer.write(file, settings.jobs, progress)
            if comment:
                file["/"].id.set_comment(b".", comment.encode())
        except BaseException:
            with suppress(Exception):  # on a full disk this fails too, and says less
                file.close()
            raise
        file.close()
        if fingerprint(inputs, is_strict=True) != before:
            raise SourceError(f"{source.location} changed while it was being converted")
        _check_destination(location, inputs, overwrite=settings.overwrite)


def _choices(source: Snapshot, settings: Settings) -> Choices:
    layout = settings.layout
    if layout.shard_bytes:
        warnings.warn("HDF5 has no shards, so the shard size has no effect", HdmfZarrWarning, stacklevel=2)
    level = layout.level or (LEVELS[layout.compression][1] if layout.compression in LEVELS else None)
    return Choices(layout.compression, level, layout.chunk_bytes, expandable_arrays(source.tree))


def _check_destination(location: str, inputs: list[str], *, overwrite: bool) -> None:
    if not os.path.isabs(location):
        raise DestinationError(f"cannot write HDF5 to {location}: convert to a local file, and upload that")
    for origin in inputs:
        if contains(origin, location):
            raise DestinationError(f"cannot write to {location}: that would change {origin}, which is being read")
    if not os.path.lexists(location):
        return
    if not os.path.isfile(location) or (os.path.getsize(location) and not h5py.is_hdf5(location)):
        raise DestinationError(f"{location} exists and is not an HDF5 file, so it is never replaced")
    if not overwrite:
        raise taken_error(location)
