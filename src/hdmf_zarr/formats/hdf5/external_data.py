"""The other files in which virtual and external datasets keep their values."""

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import h5py

from hdmf_zarr.errors import ForbiddenLocationError, HdmfZarrWarning, SourceError, UnsupportedDataError
from hdmf_zarr.formats.hdf5.file import Hdf5File, wants_swmr
from hdmf_zarr.formats.hdf5.filters import filters_of, is_available, missing_filter
from hdmf_zarr.model.dtypes import Kind, holds, logical_dtype
from hdmf_zarr.places.locations import canonical

#: The first and the last corner of a selection, or ``None`` for all there is.
Bounds = tuple[tuple[int, ...], tuple[int, ...]] | None


@dataclass(frozen=True)
class OutsideFiles:
    locations: tuple[str, ...]
    #: The folder in which HDF5 must look for external files, if not where it would by itself.
    prefix: str | None = None

    def access_properties(self) -> Any:
        if self.prefix is None:
            return None
        properties = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
        properties.set_efile_prefix(os.fsencode(self.prefix))
        return properties


def external_files(file: Hdf5File, properties: Any, path: str, nbytes: int) -> OutsideFiles:
    """HDF5 looks in the working directory, but files beside the HDF5 file are right wherever that is."""
    _refuse_if_remote(file, path, os.fsdecode(properties.get_external(0)[0]))
    ends = _needed_sizes(properties, nbytes)
    folder = os.path.dirname(file.location)
    forced = os.environ.get("HDF5_EXTFILE_PREFIX", "").replace("${ORIGIN}", folder)
    usual, beside = (tuple(canonical(os.path.join(base, name)) for name in ends) for base in (forced, folder))
    is_beside = not forced and usual != beside and all(map(os.path.isfile, beside))
    found = OutsideFiles(beside, folder) if is_beside else OutsideFiles(usual)
    for (name, end), location in zip(ends.items(), found.locations, strict=True):
        if not os.path.isfile(location):
            raise SourceError(f"cannot read {path} in {file.location}: its values are in {name}, which is missing")
        # HDF5 cannot tell a file that was cut short from one whose end was never written.
        if (lacking := end - os.path.getsize(location)) > 0:
            _warn(f"{name} lacks the last {lacking} bytes that {path} in {file.location} has there, so they are zeros")
    return found


def _needed_sizes(properties: Any, nbytes: int) -> dict[str, int]:
    """How long each external file has to be. A dataset may name more files than it has grown into."""
    ends: dict[str, int] = {}
    for raw_name, offset, size in map(properties.get_external, range(properties.get_external_count())):
        if used := min(size, nbytes):
            name = os.fsdecode(raw_name)
            ends[name], nbytes = max(ends.get(name, 0), offset + used), nbytes - used
    return ends


def virtual_files(file: Hdf5File, dataset_id: Any, path: str) -> OutsideFiles:
    """HDF5 reads a virtual dataset's missing source as fill values, without a word, so that is an error here."""
    locations = _virtual_sources(file, dataset_id, path, ())
    if locations and holds(logical_dtype(dataset_id.dtype), Kind.REFERENCE):
        raise UnsupportedDataError(
            f"cannot store {path} of {file.location}: it is a view of references in another file"
        )
    return OutsideFiles(tuple(sorted(locations)))


def _virtual_sources(
    file: Hdf5File, dataset_id: Any, path: str, viewers: tuple[Any, ...], seen: Sequence[Bounds] = (None,)
) -> set[str]:
    """The other files behind a virtual dataset, through any number of views.

    ``viewers`` led to this one, and the last of them shows only the parts of it that are ``seen``.
    """
    if dataset_id in viewers:
        raise SourceError(f"cannot read {path} in {file.location}: it is a view of itself")
    properties, locations = dataset_id.get_create_plist(), set()
    mappings: dict[tuple[str, str], list[int]] = {}
    for position in range(properties.get_virtual_count()):
        key = properties.get_virtual_filename(position), properties.get_virtual_dsetname(position)
        if any(part is None or _meet(part, _bounds(properties.get_virtual_vspace(position))) for part in seen):
            mappings.setdefault(key, []).append(position)
    for patterns, positions in mappings.items():
        if patterns[0] != ".":
            _refuse_if_remote(file, path, patterns[0])
        # With a block number in its name, the view ends where the sources do.
        if any("%b" in pattern.replace("%%", "") for pattern in patterns):
            continue
        name, inner = (pattern.replace("%%", "%") for pattern in patterns)
        problem = f"{path} in {file.location}: it is a view of {inner} in {name}, which"
        with ExitStack() as stack:
            found = None if name == "." else _find(name, file.location)
            handle = stack.enter_context(_open_source(found, file, problem)) if found else file.handle
            source = handle.get(inner) if found or name == "." else None
            if not isinstance(source, h5py.Dataset):
                raise SourceError(f"cannot read {problem} is missing")
            parts = [_bounds(properties.get_virtual_srcspace(position)) for position in positions]
            for part in parts:
                _check_extent(part, source, problem)
            holder = file if source.file == file.handle else Hdf5File(source.file)
            locations |= {canonical(found)} if found else set()
            locations |= {holder.location, *_behind(holder, source, (*viewers, dataset_id), parts)}
    return locations - {file.location}


def _open_source(location: str, viewer: Hdf5File, problem: str) -> h5py.File:
    """As HDF5 will open it, which is as it opened the view. Where that fails, it gives fill values."""
    try:
        return h5py.File(location, "r", swmr=viewer.is_swmr)
    except OSError as error:
        if viewer.is_swmr or not wants_swmr(error):
            raise
        raise SourceError(
            f"cannot read {problem} a writer in SWMR mode has not closed. "
            "If that writer has died, run `h5clear -s` on it"
        ) from error


def _behind(file: Hdf5File, source: h5py.Dataset, viewers: tuple[Any, ...], seen: list[Bounds]) -> set[str]:
    properties = source.id.get_create_plist()
    for position, item in enumerate(filters_of(properties)):
        if not is_available(item):  # asking loads its plug-in
            chunks = map(source.id.get_chunk_info, range(source.id.get_num_chunks()))
            if not all(chunk.filter_mask >> position & 1 for chunk in chunks):
                raise missing_filter(item, source.name, file.location)
    return _virtual_sources(file, source.id, source.name, viewers, seen) if source.is_virtual else set()


def _bounds(selection: Any) -> Bounds:
    try:
        is_partial = selection.get_select_type() == h5py.h5s.SEL_HYPERSLABS and selection.get_select_npoints()
    except RuntimeError:
        return None  # an unlimited selection, which HDF5 cuts to fit
    return selection.get_select_bounds() if is_partial else None


def _meet(one: Bounds, other: Bounds) -> bool:
    if one is None or other is None or len(one[0]) != len(other[0]):
        return True
    return all(max(a, b) <= min(c, d) for a, b, c, d in zip(one[0], other[0], one[1], other[1], strict=True))


def _check_extent(part: Bounds, source: h5py.Dataset, problem: str) -> None:
    """HDF5 does not check this, and reads whatever lies in the file after the source."""
    last = part[1] if part else ()
    if any(limit is not None and index >= limit for index, limit in zip(last, source.maxshape, strict=False)):
        raise SourceError(f"cannot read {problem} is too small")
    if any(index >= length for index, length in zip(last, source.shape, strict=False)):
        _warn(f"fill values stand for a part of {problem} has not grown that far")


def _find(name: str, viewer: str) -> str | None:
    """The file that HDF5 opens. Only an absolute name that leads nowhere is tried without its folders."""
    folder = os.path.dirname(viewer)
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", folder).split(os.pathsep)
    first, rest = ([name], os.path.basename(name)) if os.path.isabs(name) else ([], name)
    candidates = first + [os.path.join(base, rest) for base in (*filter(None, prefixes), folder, "")]
    return next(filter(os.path.exists, candidates), None)


def _warn(message: str) -> None:
    warnings.warn(message, HdmfZarrWarning, stacklevel=3)


def _refuse_if_remote(file: Hdf5File, path: str, name: str) -> None:
    if file.is_remote:
        raise ForbiddenLocationError(
            f"cannot read {path} in {file.location}: its values are in {name}, and HDF5 would look for that among "
            "local files. Download both, and use the copies"
        )
