"""Where each builder is, or will be: the answer to every link and reference."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

from hdmf.build import Builder, BuildManager, GroupBuilder, LinkBuilder, ReferenceBuilder
from hdmf.container import AbstractContainer

from hdmf_zarr.builders.reading import ROOT_NAME, StoredBuilders
from hdmf_zarr.model import paths
from hdmf_zarr.model.references import NULL, Reference
from hdmf_zarr.places.locations import canonical


def walk(builder: Builder, path: str) -> Iterator[tuple[Builder, str]]:
    yield builder, path
    if isinstance(builder, GroupBuilder):
        for members in builder.groups, builder.datasets, builder.links:
            for member in members.values():
                paths.check_name(path, member.name)
                yield from walk(member, paths.join(path, member.name))


def own_path(builder: Builder) -> str:
    """A builder's path in the file that it was read from, or else by its parents."""
    if builder.parent is None and builder.name == ROOT_NAME and builder.location in (None, "", paths.ROOT):
        return paths.ROOT
    if builder.location is not None:
        return paths.normalize(f"{builder.location}/{builder.name}")
    return paths.join(paths.ROOT if builder.parent is None else own_path(builder.parent), builder.name)


class BuilderPaths:
    """``homes`` are the locations whose builders count as this store's: its own, and an export's source."""

    def __init__(
        self,
        placed: list[tuple[Builder, str]],
        homes: Collection[str],
        stored_builders: StoredBuilders,
        manager: BuildManager | None,
    ) -> None:
        self.placed, self.homes, self._stored_builders, self._manager = placed, homes, stored_builders, manager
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
        location = self._location_of(builder)
        if location is None or location in self.homes:
            parent = None if builder.parent is None else self.reference_to(builder.parent).path
            return Reference(paths.join(parent, builder.name) if parent else own_path(builder))
        return Reference(own_path(builder), location)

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
            builder = self._manager and self._manager.get_builder(target)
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
