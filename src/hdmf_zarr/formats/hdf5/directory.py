"""What lies at each path of an HDF5 file, found out a group at a time."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import h5py

from hdmf_zarr.formats.hdf5.calls import address_of, raw_name, reading
from hdmf_zarr.formats.hdf5.scout.errands import Scout
from hdmf_zarr.model import paths

#: Most references that do not lead to a neighbour lead to the table of electrodes, or to a group of them.
_OFTEN_REFERRED_TO = "/general/extracellular_ephys"


class Link(NamedTuple):
    kind: int
    #: Of a hard link's object.
    address: int


class Found(NamedTuple):
    address: int
    is_group: bool


class Directory(Collection[str]):
    """The paths of the groups and datasets. An object with several hard links has only the first, in name order.

    Asking for one path opens the groups that lead to it, and no others. Threads may find out the same thing twice.
    """

    def __init__(self, open_root: Callable[[], Any], location: str, scout: Scout) -> None:
        self._open_root, self._location, self._scout = open_root, location, scout
        self._links: dict[str, dict[str, Link]] = {}
        self._found: dict[str, Found | None] = {}
        #: A path to each object that a link has been seen to, which need not be its first.
        self._seen: dict[int, str] = {}
        self._first_paths: dict[int, str] | None = None
        self._all: list[str] | None = None

    def __contains__(self, path: Any) -> bool:
        return isinstance(path, str) and path.startswith("/") and self.find(path) is not None

    def __iter__(self) -> Iterator[str]:
        if self._all is None:
            self._scout.structure()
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
            with reading(path, self._location):
                self._found[path] = self._look_up(path)
        return self._found[path]

    def _look_up(self, path: str) -> Found | None:
        if path == paths.ROOT:
            self._seen[address := address_of(self._open_root())] = path
            return Found(address, True)
        parent, name = paths.split(path)
        link = self.links(parent).get(name)
        if link is None or link.kind != h5py.h5l.TYPE_HARD or paths.join(parent, name) != path:
            return None
        self._scout.headers([link.address])
        status = h5py.h5g.get_objinfo(self._open_root(), raw_name(path))
        is_alone = status.nlink == 1 and self._seen[link.address] == path
        if status.type == h5py.h5g.TYPE or not (is_alone or self.first_paths()[link.address] == path):
            return None
        return Found(link.address, status.type == h5py.h5g.GROUP)

    def links(self, group: str) -> dict[str, Link]:
        """Of every kind, by name. What is not a group has none."""
        if group not in self._links:
            links: dict[str, Link] = {}

            def note(raw: bytes, link: Any) -> None:
                links[name := raw.decode(errors="surrogateescape")] = Link(link.type, link.u)
                if link.type == h5py.h5l.TYPE_HARD:
                    self._seen.setdefault(link.u, paths.join(group, name))

            if (found := self.find(group)) and found.is_group:
                self._scout.links(found.address)
                with reading(group, self._location):
                    opened = h5py.h5g.open(self._open_root(), raw_name(group))
                    opened.links.iterate(note, info=True)
            self._links[group] = links
        return self._links[group]

    def members(self, group: str) -> list[str]:
        """Whoever asks is likely to go on to their attributes, so those are fetched with them."""
        links = self.links(group)
        self._scout.nodes(link.address for link in links.values() if link.kind == h5py.h5l.TYPE_HARD)
        return [path for name in sorted(links) if self.find(path := paths.join(group, name))]

    def path_at(self, address: int, near: str) -> str | None:
        """The whole file is searched only for an object that is not beside ``near``, or in another likely place."""
        if self._first_paths is None:
            for group in paths.split(near)[0], _OFTEN_REFERRED_TO:
                if address not in self._seen:
                    self.links(group)
            if address in self._seen and self.find(self._seen[address]):
                return self._seen[address]
        return self.first_paths().get(address)

    def first_paths(self) -> dict[int, str]:
        """Of every object, by its address."""
        if self._first_paths is None:
            self.all_links()
        assert self._first_paths is not None
        return self._first_paths

    def all_links(self) -> dict[str, Link]:
        """By path, parents first. A group with several hard links has members only under the first."""
        self._scout.structure()
        root, links = self._open_root(), dict[str, Link]()
        first_paths = {address_of(root): paths.ROOT}

        def note(name: bytes, link: Any) -> None:
            links[path := "/" + name.decode(errors="surrogateescape")] = Link(link.type, link.u)
            if link.type == h5py.h5l.TYPE_HARD:
                first_paths.setdefault(link.u, path)

        with reading(paths.ROOT, self._location):
            root.links.visit(note, info=True)
        self._first_paths = first_paths
        return links
