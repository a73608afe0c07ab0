"""Where each builder is, or will be: the answer to every link and reference."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from hdmf.build import Builder, BuildManager, DatasetBuilder, GroupBuilder, LinkBuilder, ReferenceBuilder
from hdmf.container import AbstractContainer

from hdmf_zarr.builders.reading import ROOT_NAME, StoredBuilders
from hdmf_zarr.model import paths
from hdmf_zarr.model.references import NULL, THIS_STORE, Reference
from hdmf_zarr.places.locations import absolute_reference, canonical


def walk(builder: Builder, path: str) -> Iterator[tuple[Builder, str]]:
    yield builder, path
    if isinstance(builder, GroupBuilder):
        for members in builder.groups, builder.datasets, builder.links:
            for member in members.values():
                paths.check_name(path, member.name)
                yield from walk(member, paths.join(path, member.name))


def place(
    root: Builder, path: str, belongs_at: Callable[[LinkBuilder, Collection[int]], bool]
) -> list[tuple[Builder, str]]:
    """Each builder and its path. A link's target that has no place takes that of the first link that it belongs at.

    ``belongs_at`` is also given the ``id`` of each builder that has a place.
    """
    placed = list(walk(root, path))
    known = {id(builder) for builder, _ in placed}
    while loose := [
        (link, at)
        for link, at in placed
        if isinstance(link, LinkBuilder) and id(link.builder) not in known and belongs_at(link, known)
    ]:
        # Groups go first, the outermost before all, since they may hold the other targets.
        depth = min(_depth(link.builder) for link, _ in loose)
        found = {}
        for link, at in loose:
            if _depth(link.builder) == depth and id(link.builder) not in known:
                found[at] = list(walk(link.builder, at))
                known.update(id(builder) for builder, _ in found[at])
        placed = [pair for builder, at in placed for pair in found.get(at, [(builder, at)])]
    return placed


def _depth(builder: Builder) -> tuple[bool, int]:
    return isinstance(builder, DatasetBuilder), 0 if builder.parent is None else _depth(builder.parent)[1] + 1


def is_lent(builder: Builder) -> bool:
    """Whether a link's target is plain data, such as a series' timestamps, which any holder can have for its own."""
    return isinstance(builder, DatasetBuilder) and "object_id" not in builder.attributes


def own_path(builder: Builder) -> str:
    """A builder's path in the file that it was read from, or else by its parents."""
    if builder.parent is None and builder.name == ROOT_NAME and builder.location in (None, "", paths.ROOT):
        return paths.ROOT
    if builder.location is not None:
        return paths.normalize(f"{builder.location}/{builder.name}")
    return paths.join(paths.ROOT if builder.parent is None else own_path(builder.parent), builder.name)


class BuilderPaths:
    """``homes`` are the locations whose builders count as this store's: its own, and an export's source.

    ``stand_in_for`` is asked about builders that have no place, and gives one that says where their container is.
    """

    def __init__(
        self,
        placed: list[tuple[Builder, str]],
        homes: Collection[str],
        stored_builders: StoredBuilders,
        manager: BuildManager | None,
        stand_in_for: Callable[[Builder], Builder | None] = lambda builder: None,
    ) -> None:
        self._stand_in_for = stand_in_for
        self.placed, self.homes, self._stored_builders, self.manager = placed, homes, stored_builders, manager
        self._paths = {id(builder): path for builder, path in reversed(placed)}
        self._locations: dict[str, str] = {}
        self._elements: dict[int, tuple[Any, str]] = {}

    def known_path(self, builder: Builder) -> str | None:
        entry = self._stored_builders.entry(builder)
        return self._paths.get(id(builder)) or (entry.path if entry else None)

    def reference_to(self, target: Any) -> Reference:
        builder = self._builder_for(target)
        if path := self.known_path(builder):
            return Reference(path)
        if (stand_in := self._stand_in_for(builder)) is not None:
            stored = Reference(own_path(stand_in), self._location_of(stand_in) or THIS_STORE)
            return self._follow(stored, stored.source) if stored.source in self.homes else stored
        location = self._location_of(builder)
        if location is None or location in self.homes:
            parent = None if builder.parent is None else self.reference_to(builder.parent).path
            return Reference(paths.join(parent, builder.name) if parent else own_path(builder))
        return Reference(own_path(builder), location)

    def translate(self, reference: Reference, location: str) -> Reference:
        """A reference that is stored in the file at ``location``, pointed at where its target is going."""
        found = absolute_reference(reference, location)
        if found.is_external and found.source not in self.homes and found.source not in self.moves:
            return found
        return self._follow(found, found.source if found.is_external else location)

    def _follow(self, reference: Reference, location: str) -> Reference:
        moves = self.moves.get(location, {})
        if path := paths.moved(reference.path, moves):
            return replace(reference, path=path, source=THIS_STORE)
        if location not in self.homes:
            return replace(reference, source=location)
        if moves:
            raise ValueError(f"it refers to {reference.path}, which was removed")
        return replace(reference, source=THIS_STORE)

    def element_of(self, target: Any) -> str:
        """The element for one row of a reference column. Each target is looked up once."""
        target = target.builder if type(target) is ReferenceBuilder else target
        if (known := self._elements.get(id(target))) is None:
            element = NULL if target is None else self.reference_to(target).to_element()
            known = self._elements[id(target)] = target, element
        return known[1]

    @cached_property
    def moves(self) -> dict[str, dict[str, str | None]]:
        """By the file that builders were read from: their paths there, and their paths here."""
        moves: dict[str, dict[str, str | None]] = {}
        for builder, path in self.placed:
            if not isinstance(builder, LinkBuilder) and (location := self._location_of(builder)):
                moves.setdefault(location, {}).setdefault(own_path(builder), path)
        return moves

    def _builder_for(self, target: Any) -> Builder:
        if isinstance(target, AbstractContainer):
            builder = self.manager and self.manager.get_builder(target)
            if builder is None:
                raise ValueError(f"it refers to {target.name!r}, which is not in the file")
            return builder
        while isinstance(target, ReferenceBuilder | LinkBuilder):
            target = target.builder
        if not isinstance(target, Builder):
            raise ValueError(f"{target!r:.60} cannot be the target of a reference")
        return target

    def _location_of(self, builder: Builder) -> str | None:
        if builder.source and builder.source not in self._locations:
            self._locations[builder.source] = (
                builder.source if builder.source in self.homes else canonical(builder.source)
            )
        return self._locations.get(builder.source)
