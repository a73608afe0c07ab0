"""Building a file that holds, or refers to, containers of other files.

hdmf goes by a container's ``modified`` and ``container_source``, which do not say where it belongs. Left alone, it
skips what a moved container holds, and links to paths at which this file has nothing, or something else.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.hdf5 import HDF5IO
from hdmf.build import Builder, BuildManager, DatasetBuilder, GroupBuilder, LinkBuilder, TypeMap
from hdmf.common import ElementIdentifiers, VectorData
from hdmf.container import AbstractContainer

from hdmf_zarr.builders.abridging import abridged
from hdmf_zarr.builders.edits import differs_from, take_out, twin_arrays
from hdmf_zarr.builders.paths import own_path
from hdmf_zarr.errors import HdmfZarrError, HdmfZarrWarning, UnsupportedDataError
from hdmf_zarr.model import paths
from hdmf_zarr.workarounds import hdmf as workarounds


class _Role(Enum):
    #: New, or of this file. hdmf builds it as ever.
    OWN = auto()
    #: Moved here or edited, so that no file has it as it is. It is built whole, from memory.
    TAKEN = auto()
    #: Left as it is in its file, where links and references lead.
    LINKED = auto()


@dataclass
class _Origin:
    """The builder that a container has in the file that it was read from or written to."""

    builder: Builder
    manager: BuildManager


class Guests:
    """Steps in for a manager while it builds. A container is known by identity, never by name or path.

    One serves all the writes of an IO. ``read_by`` is the manager that has read the file, if that is another.
    """

    def __init__(self, manager: BuildManager, read_by: BuildManager | None = None) -> None:
        self._manager, self._read_by = manager, read_by or manager
        self._get_builder = manager.get_builder
        #: The container of each builder that was made here, stand-ins included.
        self._containers: dict[int, tuple[AbstractContainer, Builder]] = {}
        self._origins: dict[int, tuple[AbstractContainer, _Origin | None]] = {}
        self._stand_ins: dict[int, Builder] = {}
        self._loans: dict[int, Builder] = {}
        #: Those that stood where the schema takes an object, and not just a link.
        self._members: set[int] = set()
        self._roles: dict[int, _Role] = {}
        self._done: set[int] = set()
        #: For each manager that has read a linked container, one that reads it again.
        self._unedited: dict[BuildManager, BuildManager] = {}
        #: For each manager of a closed HDF5 file, and each file that it has read: that file, open for one build.
        self._reopened: dict[tuple[BuildManager, str], HDF5IO] = {}
        #: This IO has made the store, and by an earlier write: what other IOs read at its place is gone.
        self._is_own_store = self._has_replaced = False
        #: The next look-up is the manager's own, of the container that it is about to build.
        self._is_hdmf_asking = False

    @contextmanager
    def received(self, root: AbstractContainer, source: str, *, is_new: bool = False) -> Iterator[None]:
        """Let the manager build ``root`` for ``source``. With ``is_new``, nothing that was there will stay."""
        self._root, self._source, self._home = root, source, root.container_source
        self._takes_all = is_new and self._home == source and self._get_builder(root) is None
        self._roles = {key: role for key, role in self._roles.items() if role is not _Role.LINKED}
        self._done.clear()
        self._unedited.clear()
        self._has_replaced, self._is_own_store = self._is_own_store and not is_new, self._is_own_store or is_new
        self._managers = [self._read_by, *(io.manager for io in workarounds.living_ios() if io.manager is not None)]
        if is_new and self._home is None:
            _mark_those_from(source, root)
        self._build_own = self._manager.build
        with (
            ExitStack() as self._cleanup,
            workarounds.standing_in(self._manager, build=self._build_abridged, get_builder=self._builder_for),
        ):
            self._cleanup.callback(self._reopened.clear)
            yield

    # What became of the builders that hdmf has only linked to

    def belongs_at(self, link: LinkBuilder) -> bool:
        """Whether the target, which has no place in the file, is to be written where the link is."""
        target, holder = link.builder, link.parent
        if id(target) in self._members:
            container = self._containers.get(id(holder), (None,))[0]
            spec = holder.matched_spec if container is None else self._type_map(container).get_map(container).spec
            return link.name == target.name and (spec is None or spec.get_link(link.name) is None)
        return id(target) in self._loans

    @property
    def has_any(self) -> bool:
        return bool(self._stand_ins or self._done)

    @property
    def has_taken(self) -> bool:
        """Whether the last build wrote an object of another file."""
        return bool(self._done)

    def has_built(self, builder: Builder | None) -> bool:
        return id(builder) in self._containers

    def stand_in_for(self, builder: Builder) -> Builder | None:
        """For a container's builder that has no place in the file: one that says where the container is stored."""
        if id(builder) not in self._containers:
            return None
        container = self._containers[id(builder)][0]
        if (found := self._stand_in(container)) is None or (self._has_replaced and found.source == self._source):
            raise ValueError(f"it refers to {container.name!r}, which is not in the file")
        return found

    # In the manager's place

    def _build_abridged(self, container: AbstractContainer, *arguments: Any, **options: Any) -> Any:
        with abridged(container, self._manager) if options.get("root") else nullcontext():
            return self._build(container, *arguments, **options)

    def _build(self, container: AbstractContainer, *arguments: Any, **options: Any) -> Any:
        role = self._role(container)
        if role is _Role.LINKED and self._needs_a_copy(container):
            role = self._roles[id(container)] = _Role.TAKEN
        if role is _Role.LINKED:
            return self._stand_in(container)
        if role is _Role.OWN:
            self._is_hdmf_asking = True
            builder = self._build_own(container, *arguments, **options)
        else:
            builder = self._build_taken(container, options.get("matched_spec"))
            if options.get("root"):
                workarounds.fill_references(self._manager)
        self._containers[id(builder)] = container, builder
        if options.get("matched_spec") is not None:
            self._members.add(id(builder))
        if options.get("root"):
            self._link_stand_ins()
        return builder

    def _build_taken(self, container: AbstractContainer, spec: Any) -> Builder:
        builder = self._made(container)
        if builder is None or (container.modified and id(container) not in self._done):
            self._done.add(id(container))
            type_map = self._type_map(container)
            whole = _Whole(type_map, self._manager)
            try:
                builder = type_map.build(container, whole, builder=builder, source=self._source, matched_spec=spec)
            except Exception as error:
                if isinstance(error, HdmfZarrError) or not _is_closed_hdf5(self._origin(container)):
                    raise
                raise UnsupportedDataError(
                    f"cannot store {container.name!r}: its data is in {container.container_source}, which was closed"
                ) from error
            self._manager.prebuilt(container, builder)
        return builder

    def _made(self, container: AbstractContainer) -> Builder | None:
        builder = self._get_builder(container)
        return builder if id(builder) in self._containers else None

    def _builder_for(self, container: AbstractContainer) -> Builder | None:
        if self._is_hdmf_asking:
            self._is_hdmf_asking = False
            return self._get_builder(container)  # type: ignore[no-any-return]
        role = self._role(container)
        builder = self._get_builder(container) if role is _Role.OWN else self._made(container)
        return self._stand_in(container) if builder is None or role is _Role.LINKED else builder

    def _link_stand_ins(self) -> None:
        """An object that was read through a link passes for a child of the object that holds the link."""
        for target in self._stand_ins.values():
            if (holder := target.parent) is not None and target.name not in holder.links:
                take_out(holder, target.name, target)
                holder.set_link(LinkBuilder(target))

    # Whose a container is

    def _role(self, container: AbstractContainer) -> _Role:
        if id(container) not in self._roles:
            self._origins.setdefault(id(container), (container, None))
            self._roles[id(container)] = self._decide(container)
        return self._roles[id(container)]

    def _decide(self, container: AbstractContainer) -> _Role:
        source = container.container_source
        if source is None or (container is self._root and not self._takes_all):
            return _Role.OWN
        if not self._takes_all and self._home is not None:
            if (read := self._read(container)) is not None and read.source == self._home:
                return _Role.OWN
            if source == self._home and container.modified and not any(map(self._has_moved, self._lineage(container))):
                return _Role.OWN
        if not any(map(self._is_loose, self._lineage(container))):
            return _Role.LINKED
        return _Role.TAKEN

    def _read(self, container: AbstractContainer) -> Builder | None:
        return BuildManager.get_builder(self._read_by, container)  # type: ignore[no-any-return]

    def _lineage(self, container: Any) -> Iterator[AbstractContainer]:
        """It and its parents, up to the root or to one that was read through a link."""
        while isinstance(container, AbstractContainer):
            yield container
            if (origin := self._origin(container)) is None or origin.builder.parent is None:
                return
            container = container.parent

    def _has_moved(self, container: AbstractContainer) -> bool:
        origin = self._origin(container)
        if origin is None or origin.builder.parent is None or not isinstance(container.parent, AbstractContainer):
            return False
        parent, above = self._origin(container.parent), origin.builder.parent
        while above is not None and (parent is None or above is not parent.builder):
            above = above.parent
        return above is None

    def _is_loose(self, container: AbstractContainer) -> bool:
        if container is self._root or self._roles.get(id(container)) is _Role.TAKEN:
            return container is not self._root or self._takes_all
        if (origin := self._origin(container)) is None or self._has_moved(container):
            return True
        # What was written, and not read, stays marked as modified.
        is_edited = container.modified and origin.builder.location is not None
        return is_edited and container.container_source != self._home and own_path(origin.builder) != paths.ROOT

    def _needs_a_copy(self, container: AbstractContainer) -> bool:
        """Whether a link would not do for a container that is in its file, and is not marked as modified."""
        origin = self._origin(container)
        if origin is None or origin.builder.parent is None or container.container_source == self._home:
            return False
        # pynwb cannot read units whose columns are links, and no such table could grow.
        if isinstance(container, VectorData | ElementIdentifiers):
            return True
        if origin.builder.location is None:
            return False
        # ``modified`` stays false after ``transform``, ``set_data_io`` and a change of a field.
        if _is_closed_hdf5(origin):
            return self._differs_from_closed(container, origin)
        manager = self._unedited.setdefault(origin.manager, BuildManager(origin.manager.type_map))
        with warnings.catch_warnings(action="ignore"):  # the caller has had them all once
            return differs_from(container, manager.construct(origin.builder), manager.type_map, {})

    def _differs_from_closed(self, container: AbstractContainer, origin: _Origin) -> bool:
        """No container can be made of closed datasets, so the file is opened again."""
        source, type_map = origin.builder.source, origin.manager.type_map
        try:
            with warnings.catch_warnings(action="ignore"):
                if (io := self._reopened.get((origin.manager, source))) is None:
                    io = self._cleanup.enter_context(HDF5IO(source, "r", manager=BuildManager(type_map)))
                    self._reopened[origin.manager, source] = io
                unedited = io.manager.construct(twin := io.read_builder()[own_path(origin.builder)[1:]])
        except (OSError, KeyError, UnsupportedOperation) as error:
            message = (
                f"edits to {container.name!r} may be lost: {source} was closed, and cannot be read again ({error})"
            )
            warnings.warn(message, HdmfZarrWarning, stacklevel=2)
            return False
        return differs_from(container, unedited, type_map, twin_arrays(origin.builder, twin))

    def _origin(self, container: AbstractContainer) -> _Origin | None:
        origin = self._origins.get(id(container), (None, None))[1]
        for manager in self._managers if origin is None and container.container_source is not None else ():
            builder = BuildManager.get_builder(manager, container)
            if builder is not None and builder.source == container.container_source and not self.has_built(builder):
                origin = _Origin(builder, manager)
                self._origins[id(container)] = container, origin
                self._learn_schemas(manager)
                break
        return origin

    def _stand_in(self, container: AbstractContainer) -> Builder | None:
        """Only the place of its stored builder is needed, and hdmf would give the real one a new parent."""
        if id(container) not in self._stand_ins and (origin := self._origin(container)) is not None:
            read, attributes = origin.builder, {"object_id": container.object_id}
            if isinstance(read, GroupBuilder):
                builder = _Lender(read, attributes, self._borrow)
            else:
                builder = DatasetBuilder(read.name, attributes=attributes, source=read.source)
            builder.location = paths.split(own_path(read))[0]
            self._stand_ins[id(container)], self._containers[id(builder)] = builder, (container, builder)
        return self._stand_ins.get(id(container))

    def _borrow(self, stored: DatasetBuilder) -> DatasetBuilder:
        """A dataset of another file becomes the borrower's own, which ``link_data`` then links or copies."""
        if stored.source == self._source == self._home and not self._is_own_store:
            return stored
        if (loan := self._stand_ins.get(id(stored))) is None:
            loan = DatasetBuilder(
                stored.name, stored.data, stored.dtype, stored.attributes, dimension_labels=stored.dimension_labels
            )
            self._stand_ins[id(stored)] = self._loans[id(loan)] = loan
        return loan

    # Extensions that only the other file has cached

    def _learn_schemas(self, other: BuildManager) -> None:
        ours, theirs = self._manager.namespace_catalog, other.namespace_catalog
        for name in theirs.namespaces if theirs is not ours else ():
            if name not in ours.namespaces:
                ours.add_namespace(name, theirs.get_namespace(name))

    def _type_map(self, container: AbstractContainer) -> TypeMap:
        """One that has the container's own class. Any other would write it as its base class, without a word."""
        if self._role(container) is not _Role.TAKEN:
            return self._manager.type_map
        if (origin := self._origin(container)) is not None:
            return origin.manager.type_map
        # In NWB's subclasses of hdmf's tables, ``data_type`` is still that of the table.
        name = getattr(container, "neurodata_type", None) or container.data_type
        if self._manager.type_map.get_container_ns_dt(container)[1] != name:
            raise UnsupportedDataError(
                f"cannot store {container.name!r}: its type {name} is unknown here; "
                f"keep the IO that read {container.container_source}, or import the extension"
            )
        return self._manager.type_map


class _Whole(BuildManager):
    """Has hdmf build all that a container holds, as for an export, and passes each part on to the real manager."""

    in_export_mode = True

    def __init__(self, type_map: TypeMap, real: BuildManager) -> None:
        super().__init__(type_map)
        self.build, self.get_builder, self.queue_ref = real.build, real.get_builder, real.queue_ref


class _Lender(GroupBuilder):
    """Stands in for a group of another file. pynwb looks in it for the data and timestamps that others share."""

    def __init__(self, stored: GroupBuilder, attributes: dict[str, Any], lend: Callable[[Any], Builder]) -> None:
        super().__init__(stored.name, attributes=attributes, source=stored.source)
        self._stored, self._lend = stored, lend

    def __getitem__(self, key: str) -> Any:
        member = self._stored.links[key].builder if key in self._stored.links else self._stored.datasets.get(key)
        return self._lend(member) if isinstance(member, DatasetBuilder) else super().__getitem__(key)


def _is_closed_hdf5(origin: _Origin | None) -> bool:
    """Unlike those of a store, its arrays can then no longer be read."""
    return origin is not None and any(
        isinstance(io, HDF5IO)
        and io.manager is origin.manager
        and io.source == origin.builder.source
        and not io.is_open()
        for io in workarounds.living_ios()
    )


def _mark_those_from(source: str, container: AbstractContainer) -> None:
    """hdmf would skip what was moved out of the store that is being replaced, if a reference to it was followed."""
    for child in container.children:
        if child.container_source is None:
            _mark_those_from(source, child)
        elif child.container_source == source:
            child.set_modified()
