"""What an index of either format is made of: the files that it names, and which arrays it holds, points at or
leaves to HDF5.
"""

import math
import os
import warnings
from enum import Enum, auto
from typing import Any

from hdmf_zarr.chunks.file_sources import ContiguousSource, ManifestSource
from hdmf_zarr.errors import HdmfZarrWarning, NotFoundError, SourceError, StoreChangedError
from hdmf_zarr.formats.hdf5.datasets import H5pySource
from hdmf_zarr.formats.hdf5.snapshot import Hdf5Snapshot
from hdmf_zarr.formats.index.source_files import SourceFile, public_url
from hdmf_zarr.formats.index.stamps import Stamp
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import grid
from hdmf_zarr.model.dtypes import Kind, holds
from hdmf_zarr.model.grid import MIB
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, Tree, arrays_of
from hdmf_zarr.model.schema import type_of
from hdmf_zarr.places.file import File
from hdmf_zarr.places.locations import absolute_source, folder_of, relative_source, without_credentials
from hdmf_zarr.places.opening import open_file
from hdmf_zarr.places.urls import is_url, parse_url


class Origins:
    """The source comes first. The others are those that it links to, or that hold values of its datasets.

    ``alias`` is where readers will find the source, if not where it is now.
    """

    def __init__(self, source: Hdf5Snapshot, tree: Tree, linked: list[str], index: str, alias: str | None) -> None:
        assert source.file.raw is not None
        self._index, self._alias = index, alias
        sources = (node.source for _, node in arrays_of(tree))
        outside = [each.outside for each in sources if isinstance(each, H5pySource) and each.outside]
        self.locations = list(
            dict.fromkeys([source.location, *linked, *(x for each in outside for x in each.locations)])
        )
        self._files = [SourceFile(source.file.raw), *(_open(location, source) for location in self.locations[1:])]
        named = alias or source.location
        if is_url(named) and (url := parse_url(named)).revealed() != url.public:
            message = (
                f"the index names its source as {without_credentials(named)}, without what may be credentials. "
                "If reading needs them, give the whole URL as index_source"
            )
            warnings.warn(message, HdmfZarrWarning, stacklevel=3)

    def number(self, source: ArraySource) -> int:
        return self.locations.index(source.location or "")

    def relative_names(self) -> list[str]:
        """The source from the index's folder, and the others from the source's."""
        main, *others = map(without_credentials, self.locations)
        first = without_credentials(self._alias) if self._alias else _relative(main, without_credentials(self._index))
        return [first, *(_relative(other, main) for other in others)]

    def absolute_names(self) -> list[str]:
        """For readers that do not look beside the index. The alias stands as it was given."""
        main, *others = self.relative_names()
        if self._alias is None:
            return list(map(without_credentials, self.locations))
        is_fixed = is_url(main) or os.path.isabs(main)
        beside = (absolute_source(x, folder_of(main)) if is_fixed else os.path.join(folder_of(main), x) for x in others)
        return [main, *beside]

    def to_json(self) -> list[dict[str, Any]]:
        """Call this last: it raises if a file has changed while it was being read."""
        entries = []
        for name, location, file in zip(self.relative_names(), self.locations, self._files, strict=True):
            entries.append({"location": name, **Stamp.of(file.raw, public_url(location)).to_json()})
            try:
                file.check_unchanged()
            except StoreChangedError:
                raise SourceError(f"{file.location} changed while it was being indexed") from None
        return entries


def _relative(location: str, neighbour: str) -> str:
    return relative_source(location, folder_of(neighbour))


def _open(location: str, source: Snapshot) -> SourceFile:
    file: File | None = open_file(location, source.access.onward(source.location, location).storage_options)
    if file is None:
        raise NotFoundError(f"{location}, which {source.location} needs, is not a file")
    return SourceFile(file)


# An array this small is not worth a request.
_TINY_BYTES = 256
# What only HDF5 can read is slow to reach from afar, so it is worth a copy up to these sizes.
_MAX_NUMBER_BYTES = 1 << 16
_MAX_TEXT_BYTES = 64 * MIB
_MAX_ID_BYTES = 8 * MIB


class Placement(Enum):
    INLINE = auto()
    RANGES = auto()
    HDF5 = auto()


def _is_always_inline(node: ArrayNode) -> bool:
    """Scalars, and the ids and numbers of rows, which mostly count upwards and so compress well."""
    if type_of(node.attributes) in ("ElementIdentifiers", "DynamicTableRegion"):
        return grid.nbytes(node.shape, node.dtype) <= _MAX_ID_BYTES
    return node.shape in ((), (1,))


def placement_of(node: ArrayNode, max_listed_chunks: int | None) -> Placement:
    size, source, chunks = grid.nbytes(node.shape, node.dtype), node.source, node.layout.chunks
    is_in_file = isinstance(source, ManifestSource | ContiguousSource | H5pySource)
    if not size or not node.shape or not is_in_file or holds(node.dtype, Kind.REFERENCE):
        return Placement.INLINE
    if chunks and max_listed_chunks is not None and math.prod(grid.grid_shape(node.shape, chunks)) > max_listed_chunks:
        return Placement.HDF5
    if _is_always_inline(node):
        return Placement.INLINE
    if holds(node.dtype, Kind.RAGGED):
        return Placement.HDF5  # its shape says nothing of its size
    if isinstance(source, ManifestSource | ContiguousSource) and source.file.size:
        return Placement.RANGES if chunks or size > _TINY_BYTES else Placement.INLINE
    return (
        Placement.INLINE if size <= (_MAX_TEXT_BYTES if node.dtype.hasobject else _MAX_NUMBER_BYTES) else Placement.HDF5
    )
