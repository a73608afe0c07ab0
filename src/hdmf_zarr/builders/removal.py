"""Taking what was removed out of the builders and containers that were read. A write would restore it."""

from collections.abc import Iterator
from typing import Any

from hdmf.build import Builder, BuildManager, GroupBuilder, LinkBuilder
from hdmf.container import AbstractContainer
from hdmf.spec import GroupSpec

from hdmf_zarr.builders.edits import take_out
from hdmf_zarr.builders.reading import StoredBuilders
from hdmf_zarr.model import paths
from hdmf_zarr.workarounds.hdmf import containers_of, disown, forget_column


def forget(path: str, manager: BuildManager, stored_builders: StoredBuilders) -> None:
    parent, name = paths.split(path)
    group = stored_builders.builder_at(parent)
    if not isinstance(group, GroupBuilder) or name not in group:
        return
    containers = {id(builder): container for container, builder in containers_of(manager)}
    holder, route = group, [name]
    while holder is not None and id(holder) not in containers:
        holder, route = holder.parent, [holder.name, *route]
    if holder is not None:
        owner = containers[id(holder)]
        for member in _outermost(group[name], containers):
            forget_column(owner, member)
            _let_go(owner, member)
        mapper = manager.type_map.get_map(owner)
        for spec in _specs_within(mapper.spec, route):
            if not isinstance(owner.fields.get(field := mapper.get_attribute(spec)), dict):
                owner.fields.pop(field, None)
    take_out(group, name)
    stored_builders.forget(path)


def _outermost(builder: Builder, containers: dict[int, AbstractContainer]) -> Iterator[AbstractContainer]:
    """The containers that a builder is, links to, or holds through plain groups."""
    if (found := containers.get(id(builder.builder if isinstance(builder, LinkBuilder) else builder))) is not None:
        yield found
    elif isinstance(builder, GroupBuilder):
        for member in *builder.groups.values(), *builder.datasets.values(), *builder.links.values():
            yield from _outermost(member, containers)


def _let_go(owner: AbstractContainer, member: AbstractContainer) -> None:
    for field, value in list(owner.fields.items()):
        if value is member:
            del owner.fields[field]
        elif isinstance(value, dict):
            for key in [key for key, item in value.items() if item is member]:
                del value[key]
        elif isinstance(value, list | tuple) and any(item is member for item in value):
            owner.fields[field] = type(value)(item for item in value if item is not member)
    if member.parent is owner:
        disown(owner, member)


def _specs_within(spec: Any, route: list[str]) -> Iterator[Any]:
    """The spec of the plain group or dataset at the end of a route, and all inside it."""
    members = [*spec.groups, *spec.datasets] if isinstance(spec, GroupSpec) else []
    if not route:
        yield from (spec, *spec.attributes)
    for member in members:
        if member.data_type is None and (not route or member.name == route[0]):
            yield from _specs_within(member, route[1:])
