"""Finding the sample groups in a folder, without looking inside them."""

import json
import os

from hdmf_zarr.errors import InvalidStoreError, NotFoundError
from hdmf_zarr.formats.finding import matching
from hdmf_zarr.model import paths
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import parallel_map


def find_samples(folder: Place, pattern: str) -> list[str]:
    """The paths, sorted, of the groups that match a glob pattern."""
    if not isinstance(pattern, str) or not paths.is_safe_key(pattern.rstrip("/")):
        raise ValueError(f"group_pattern must be a glob pattern inside {folder.location}, not {pattern!r:.80}")
    _check_folder(folder)
    if not folder.traits.can_list:
        raise InvalidStoreError(f"{folder.location} cannot be listed, so name its groups in sample_names")
    # Stopping at groups and arrays keeps the search out of the samples and their chunks.
    matches = matching(pattern, folder.folders, lambda name: _node_type(folder, name) is None)
    if names := _groups_among(folder, matches):
        return names
    if not folder.traits.is_local and not any(folder.list("")):
        raise NotFoundError(f"there is nothing at {folder.location}")
    raise InvalidStoreError(f"no Zarr group in {folder.location} matches {pattern!r}")


def named_samples(folder: Place, names: list[str]) -> list[str]:
    """The caller's own choice of groups, checked."""
    if not names or not all(map(paths.is_safe_key, names)):
        raise ValueError(f"sample_names must name groups inside {folder.location}, not {names!r:.120}")
    _check_folder(folder)
    if absent := sorted(set(names) - set(_groups_among(folder, names))):
        raise NotFoundError(f"there is no Zarr group named {absent[0]!r} in {folder.location}")
    return names


def _check_folder(folder: Place) -> None:
    if folder.traits.is_local and not os.path.isdir(folder.location):
        if os.path.exists(folder.location):
            raise InvalidStoreError(f"{folder.location} is a file, not a folder of Zarr groups")
        raise NotFoundError(f"there is no folder at {folder.location}")


def _groups_among(folder: Place, names: list[str]) -> list[str]:
    types = parallel_map(lambda name: _node_type(folder, name), names, folder.traits.jobs)
    return [name for name, node_type in zip(names, types, strict=True) if node_type == "group"]


def _node_type(folder: Place, name: str) -> str | None:
    if (data := folder.read(f"{name}/{paths.METADATA_NAME}")) is None:
        if folder.read(f"{name}/.zgroup") is not None:
            return "group"
        return None if folder.read(f"{name}/.zarray") is None else "array"
    # A document that cannot be read counts as a group: a damaged sample is to be reported, not left out.
    try:
        is_array = b'"array"' in bytes(data) and json.loads(bytes(data))["node_type"] == "array"
    except MALFORMED:
        is_array = False
    return "array" if is_array else "group"
