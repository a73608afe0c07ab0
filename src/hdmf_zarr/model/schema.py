"""What a tree's cached schemas say about its nodes, read from their JSON without building containers."""

import json
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.nodes import GroupNode, LinkNode, Tree, arrays_of, root_of
from hdmf_zarr.model.references import Reference

DEFAULT_SPEC_GROUP = "specifications"
TYPE_KEYS = ("neurodata_type", "data_type")


def spec_location(attributes: dict[str, Any]) -> str | None:
    """The path of the cached schemas, from the root's attributes."""
    location = attributes.get(SPEC_LOCATION)
    location = location.path if isinstance(location, Reference) else location
    return paths.normalize(location) if isinstance(location, str) and location.strip("/.") else None


def schema_group(tree: Tree) -> str | None:
    return spec_location(root_of(tree).attributes)


def version_order(version: str) -> tuple[Any, ...]:
    """Sorts 2.10 after 2.9, a release after its pre-releases, and ``unversioned`` first."""
    release, _, suffix = version.partition("-")
    parts = [part.partition(part.lstrip("0123456789")[:1] or "\0") for part in release.split(".")]
    numbers = [int(digits[:18]) if digits else -1 for digits, _, _ in parts]
    is_final = not suffix and all(not letter for _, letter, _ in parts)
    return numbers, is_final, version != "unversioned", version


def cached_namespaces(tree: Tree) -> dict[str, str]:
    """The path of the newest cached version of each namespace."""
    return newest_versions(schema_group(tree), (path for path, node in tree.items() if isinstance(node, GroupNode)))


def newest_versions(location: str | None, groups: Iterable[str]) -> dict[str, str]:
    """The same from the paths of a file's groups, where the schemas lie in ``location``."""
    versions: dict[str, list[str]] = {}
    for namespace, version in map(paths.split, groups if location else ()):
        if namespace != paths.ROOT and paths.split(namespace)[0] == location:
            versions.setdefault(namespace, []).append(version)
    return {paths.split(path)[1]: paths.join(path, max(found, key=version_order)) for path, found in versions.items()}


def type_of(attributes: dict[str, Any]) -> str | None:
    return next((attributes[key] for key in TYPE_KEYS if isinstance(attributes.get(key), str)), None)


Spec = dict[str, Any]


def specs_by_path(tree: Tree) -> dict[str, list[Spec]]:
    """The specs that govern each node, the most specific first. A schema that makes no sense gives none."""
    specs: dict[str, list[Spec]] = {}
    known: dict[tuple[Any, ...], list[Spec]] = {}
    with suppress(*MALFORMED):
        types = _defined_types(tree)
        for path, node in tree.items():
            if not isinstance(node, LinkNode):
                parent, name = paths.split(path)
                inherited, own_type = specs.get(parent, []), type_of(node.attributes)
                key = (*map(id, inherited), name, own_type)
                if key not in known:
                    named = [child for spec in inherited for child in _members(spec) if child.get("name") == name]
                    known[key] = named + list(_ancestry(types, own_type))
                specs[path] = known[key]
    return specs


def names_in(specs: list[Spec], section: str) -> set[str]:
    """The names that these specs give to their ``attributes``, ``datasets`` or ``links``."""
    return {member.get("name") for spec in specs for member in spec.get(section) or ()}


def required_datasets(specs: list[Spec]) -> set[str]:
    """The names of those that a group must have. A type may lift what its ancestor asks."""
    quantities: dict[str, Any] = {}
    for spec in reversed(specs):
        quantities |= {item["name"]: item.get("quantity", 1) for item in spec.get("datasets") or () if "name" in item}
    return {name for name, quantity in quantities.items() if quantity == 1}


def label_dimensions(tree: Tree) -> None:
    """Give arrays without labels those of the cached schema. Their nodes are replaced, since a snapshot shares them."""
    specs = specs_by_path(tree)
    for path, node in list(arrays_of(tree)):
        if node.labels is None and node.shape:
            with suppress(*MALFORMED):
                tree[path] = replace(node, labels=_labels(specs.get(path, []), node.shape))


def _members(spec: Spec) -> list[Spec]:
    return [*(spec.get("groups") or ()), *(spec.get("datasets") or ())]


def _defined_types(tree: Tree) -> dict[str, Spec]:
    folders = set(cached_namespaces(tree).values())
    pending = [json.loads(node.values().item()) for path, node in arrays_of(tree) if paths.split(path)[0] in folders]
    types: dict[str, Spec] = {}
    while pending:
        spec = pending.pop()
        pending += _members(spec)
        types |= {spec[f"{key}_def"]: spec for key in TYPE_KEYS if f"{key}_def" in spec}
    return types


def _ancestry(types: dict[str, Spec], name: str | None) -> Iterator[Spec]:
    for _ in types:
        if name not in types:
            return
        spec = types[name]
        yield spec
        name = next((spec[f"{key}_inc"] for key in TYPE_KEYS if f"{key}_inc" in spec), None)


def _labels(specs: list[Spec], shape: tuple[int, ...]) -> tuple[str, ...] | None:
    spec = next((spec for spec in specs if spec.get("dims") and spec.get("shape")), None)
    if spec is None:
        return None
    several = isinstance(spec["shape"][0], list)
    options = zip(spec["shape"], spec["dims"], strict=False) if several else [(spec["shape"], spec["dims"])]
    fitting = [
        (allowed.count(None), tuple(map(str, labels)))
        for allowed, labels in options
        if len(allowed) == len(labels) == len(shape)
        and all(a in (None, n) for a, n in zip(allowed, shape, strict=True))
    ]
    return min(fitting, key=lambda option: option[0])[1] if fitting else None


# Constructors check vectors as short as these, such as a grid spacing or the list of experimenters.
_SHORT_VECTOR = 16


def is_read_on_opening(name: str, shape: Sequence[int], attributes: Container[str], of_parent: Container[str]) -> bool:
    """Whether hdmf looks into an array as it reads a file, so that a remote store can fetch all those at once.

    ``attributes`` and ``of_parent`` are the names of the array's attributes and of its group's.
    """
    if "table" in attributes:  # rows of another table, whose bounds are checked
        return True
    if "colnames" in of_parent:
        return name == "id"
    return len(shape) <= 1 and math.prod(shape) <= (1 if name in ("data", "timestamps") else _SHORT_VECTOR)
