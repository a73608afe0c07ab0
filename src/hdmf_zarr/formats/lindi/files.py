"""The files that a LINDI index names: members of its own tar form, and sources, which must not have changed."""

import json
import posixpath
import re
from contextlib import closing
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.chunks.file_sources import ChunkManifest, ContiguousSource, ManifestSource
from hdmf_zarr.errors import SourceError
from hdmf_zarr.formats.hdf5.attributes import read_attributes
from hdmf_zarr.formats.hdf5.chunks import has_chunk_iter
from hdmf_zarr.formats.hdf5.datasets import array_node
from hdmf_zarr.formats.hdf5.file import Hdf5File, is_hdf5
from hdmf_zarr.formats.index.source_files import SourceFile, is_hard_linked, open_source_file
from hdmf_zarr.formats.index.stamps import Stamp
from hdmf_zarr.formats.table import HDF5_SUFFIXES
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, Tree
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.file import File
from hdmf_zarr.places.locations import absolute_source, canonical, folder_of
from hdmf_zarr.places.urls import is_url

_TEMPLATE = re.compile(r"\{\{(\w+)\}\}")


class LindiFiles:
    """``members`` are those of the tar form. ``noted`` lists the sources, where we wrote the index."""

    def __init__(
        self,
        index: File,
        access: Access,
        members: dict[str, tuple[int, int]],
        templates: dict[str, str],
        noted: list[Any],
    ) -> None:
        self._index, self._access, self._members, self._templates = index, access, members, templates
        self._noted = {entry["url"]: entry for entry in noted}
        self._main: str | None = next(iter(self._noted), None)
        self.opened: dict[str, SourceFile] = {}
        for url in self._noted:
            self.source(url)

    def unstamped(self) -> list[SourceFile]:
        return [file for url, file in self.opened.items() if url not in self._noted]

    def resolve(self, url: str) -> tuple[File, int, int]:
        url = _TEMPLATE.sub(lambda found: self._templates.get(found[1], found[0]), url)
        if self._members and url.startswith("./"):
            if url[2:] not in self._members:
                raise ValueError(f"it lacks the member {url[2:]}")
            return self._index, *self._members[url[2:]]
        file = self.source(url)
        return file, 0, file.size

    def source(self, url: str) -> SourceFile:
        if url not in self.opened:
            entry = self._noted.get(url)
            stamp = Stamp.from_json(entry) if entry else None
            self.opened[url] = open_source_file(
                self._candidates(url, entry), self._index.location, self._access, stamp, is_main=self._is_main(url)
            )
        return self.opened[url]

    def _is_main(self, url: str) -> bool:
        if url.startswith("./") and url not in self._noted:
            return False  # a blob beside the index
        self._main = self._main or url
        if self._access.index_source and url != self._main and not self._noted:
            raise SourceError(
                f"index_source cannot stand for both {posixpath.basename(self._main)} and "
                f"{posixpath.basename(url)}, which {self._index.location} points into"
            )
        return url == self._main

    def _candidates(self, url: str, entry: Any) -> list[str]:
        """Beside the index first. LINDI itself takes a relative URL from the working directory."""
        index = self._index.location
        candidates = [absolute_source(url, folder_of(index))]
        if entry:
            neighbour = index if url == self._main else self.opened[self._main or ""].location
            candidates.insert(0, absolute_source(entry["location"], folder_of(neighbour)))
        if is_url(index):
            # A local path in a remote index is only where the file was when it was indexed.
            return [location for location in candidates if is_url(location)] or candidates
        return candidates if is_url(url) or url.startswith("./") else [*candidates, canonical(url)]


_FIRST_MEMBER = b".tar_entry.json\0"
_ENTRY = slice(512, 1536)
INDEX_MEMBER = "lindi.json"


def is_archive(head: bytes) -> bool:
    return head.startswith(_FIRST_MEMBER)


def list_members(file: File, head: bytes) -> dict[str, tuple[int, int]]:
    """The offset and the size of each member's data."""
    offset, size = _place(json.loads(head[_ENTRY])["index"], file)
    listing = head[offset : offset + size] if offset + size <= len(head) else bytes(file.read(offset, size))
    return {member["n"]: _place(member, file) for member in json.loads(listing)["files"]}


def _place(member: Any, file: File) -> tuple[int, int]:
    offset, size = member["d"], member["s"]
    if type(offset) is not int or type(size) is not int or not 0 <= offset <= offset + size <= file.size:
        raise ValueError(f"its member {member['n']!r:.80} lies past its end")
    return offset, size


def check_fresh(file: SourceFile, ranges: dict[str, ChunkManifest], tree: Tree, index: str) -> None:
    """Raise if the dataset at the path of one of these arrays is not what its ranges were taken from."""
    if not file.location.lower().endswith(HDF5_SUFFIXES) and not is_hdf5(file):
        return
    with closing(file):
        hdf5 = file.hdf5()
        for path, manifest in ranges.items():
            # An array may have been copied from elsewhere in the file, and then there is nothing to compare it with.
            if is_hard_linked(hdf5, path) and not _agrees(hdf5, path, manifest, tree):
                raise SourceError(
                    f"{file.location} has changed since {index} was made from it: {path} differs. Index it again"
                )


def _agrees(hdf5: Hdf5File, path: str, manifest: ChunkManifest, tree: Tree) -> bool:
    parent = paths.split(path)[0]
    ours, holder, dataset = tree[path], tree[parent], hdf5.handle[path]
    assert isinstance(ours, ArrayNode) and isinstance(holder, GroupNode)
    ids = {each.get("object_id") for each in (holder.attributes, read_attributes(hdf5, parent))}
    if len(ids - {None}) > 1 or not isinstance(dataset, h5py.Dataset):
        return False
    theirs = array_node(hdf5, dataset.id, path, max_listed_chunks=None if has_chunk_iter(dataset.id) else 0)
    if (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
        return False
    if isinstance(theirs.source, ContiguousSource):
        return bool(manifest.numbers[0] > 0 or manifest.offsets[0] == theirs.source.offset)
    if isinstance(theirs.source, ManifestSource):
        found = theirs.source.manifest.entries(manifest.numbers)[1]
        return all(map(np.array_equal, found.columns(), manifest.columns()))
    return True
