"""What lies at each path of an HDF5 file, found out a group at a time."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import h5py

from hdmf_zarr.errors import HdmfZarrError, SourceError
from hdmf_zarr.formats.hdf5.datasets import HDF5_ERRORS
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.model import paths


class Link(NamedTuple):
    kind: int
    #: Of a hard link's object.
    address: int


class Found(NamedTuple):
    address: int
    is_group: bool


def raw_name(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def address_of(object_id: Any) -> int:
    """``h5o.get_info`` would read all of a dataset's index of chunks, to say how large that is."""
    low, high = h5py.h5g.get_objinfo(object_id).objno
    return int(low | high << 32)


@contextmanager
def reading(path: str, location: str) -> Iterator[None]:
    """Give HDF5's errors the name of what was being read."""
    try:
        yield
    except HdmfZarrError:
        raise
    except HDF5_ERRORS as error:
        raise SourceError(f"cannot read {path} in {location}: {error}") from error


class Directory(Collection[str]):
    """The paths of the groups and datasets. An object with several hard links has only the first, in name order.

    Asking for one path opens the groups that lead to it, and no others. Threads may find out the same thing twice.
    """

    def __init__(self, file: Hdf5File) -> None:
        self._file = file
        self._links: dict[str, dict[str, Link]] = {}
        self._found: dict[str, Found | None] = {}
        self._by_address: dict[int, str] = {}
        self._all: list[str] | None = None

    def __contains__(self, path: Any) -> bool:
        return isinstance(path, str) and path.startswith("/") and self.find(path) is not None

    def __iter__(self) -> Iterator[str]:
        if self._all is None:
            found, waiting = [], [paths.ROOT]
            while waiting:
                found.append(path := waiting.pop())
                waiting += reversed(self.members(path))
            self._all = found
        return iter(self._all)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, path: str) -> Found:
        if (found := self.find(path)) is None:
            raise KeyError(path)
        return found

    def find(self, path: str) -> Found | None:
        if path not in self._found:
            with reading(path, self._file.location):
                self._found[path] = self._look_up(path)
        return self._found[path]

    def _look_up(self, path: str) -> Found | None:
        if path == paths.ROOT:
            self._by_address[address := address_of(h5py.h5g.open(self._file.handle.id, b"/"))] = path
            return Found(address, True)
        parent, name = paths.split(path)
        link = self.links(parent).get(name)
        if link is None or link.kind != h5py.h5l.TYPE_HARD or paths.join(parent, name) != path:
            return None
        status = h5py.h5g.get_objinfo(self._file.handle.id, raw_name(path))
        is_alone = status.nlink == 1 and self._by_address.setdefault(link.address, path) == path
        if status.type == h5py.h5g.TYPE or not (is_alone or self._file.paths_by_address[link.address] == path):
            return None
        return Found(link.address, status.type == h5py.h5g.GROUP)

    def links(self, group: str) -> dict[str, Link]:
        """Of every kind, by name. What is not a group has none."""
        if group not in self._links:
            links: dict[str, Link] = {}

            def note(name: bytes, link: Any) -> None:
                links[name.decode(errors="surrogateescape")] = Link(link.type, link.u)

            if (found := self.find(group)) and found.is_group:
                with reading(group, self._file.location):
                    opened = h5py.h5g.open(self._file.handle.id, raw_name(group))
                    opened.links.iterate(note, info=True)
            self._links[group] = links
        return self._links[group]

    def members(self, group: str) -> list[str]:
        return [path for name in sorted(self.links(group)) if self.find(path := paths.join(group, name))]
