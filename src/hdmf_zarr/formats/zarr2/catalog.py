"""Finding the metadata documents of a Zarr v2 store.

``.zmetadata`` is a copy of them all, but nothing keeps it up to date, and hdmf-zarr 0.10 and older wrote it before the
schemas. So it is relied on only where requests are slow, or where there is no other way to find the nodes.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from hdmf_zarr.errors import InvalidStoreError, StorageError
from hdmf_zarr.formats.zarr3.documents import MAX_DOCUMENT_BYTES
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.model.schema import spec_location
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import parallel_map

GROUP, ARRAY, ATTRIBUTES, CONSOLIDATED = ".zgroup", ".zarray", ".zattrs", ".zmetadata"
_NODE_DOCUMENTS = (GROUP, ARRAY, ATTRIBUTES)

#: One node's documents by name.
Entry = dict[str, dict[str, Any]]


@dataclass
class Zarr2Catalog:
    entries: dict[str, Entry] = field(default_factory=dict)
    skipped: list[tuple[str, str]] = field(default_factory=list)


def read_zarr2_catalog(place: Place, *, use_consolidated: bool = True) -> Zarr2Catalog | None:
    """The entries are in order, each parent before its children. ``None`` where there is no Zarr v2 store."""
    names = [*_NODE_DOCUMENTS, *([CONSOLIDATED] if use_consolidated else [])]
    data = dict(zip(names, _read_all(place, names), strict=True))
    if all(found is None for name, found in data.items() if name != ATTRIBUTES):
        return None
    copy, why_no_copy = _consolidated(data.pop(CONSOLIDATED, None))
    try:
        root = copy.get(paths.ROOT, {}) | _entry(data)
    except ValueError as error:
        raise InvalidStoreError(f"cannot open {place.location}: {error}") from error
    if ARRAY in root or GROUP not in root:
        raise InvalidStoreError(f"{place.location} is a single Zarr array, or is not a Zarr v2 group")
    walker = _Walker(place, copy)
    walker.catalog.entries[paths.ROOT] = root
    is_current = bool(copy) and _without_specs(copy[paths.ROOT]) == _without_specs(root)
    if (place.traits.is_remote and is_current) or not walker.lists(paths.ROOT):
        if not copy:
            raise InvalidStoreError(f"{place.location} cannot be listed, and {why_no_copy}")
        walker.adopt_copy()
    else:
        walker.walk(paths.ROOT)
    walker.catalog.entries = paths.in_order(walker.catalog.entries)
    return walker.catalog


class _Walker:
    def __init__(self, place: Place, copy: dict[str, Entry]) -> None:
        self.catalog, self._place, self._copy = Zarr2Catalog(), place, copy
        self._listings: dict[str, set[str]] = {}
        self._copied_members: dict[str, set[str]] = {}
        for parent, name in map(paths.split, copy.keys() - {paths.ROOT}):
            self._copied_members.setdefault(parent, set()).add(name)

    def lists(self, group: str) -> bool:
        """Whether a listing tells what a group has. A web server without listings seems to have empty folders."""
        if not self._place.traits.can_list:
            return False
        try:
            return bool(self._folders(group)) or not self._place.traits.is_remote
        except StorageError:
            return False

    def _folders(self, group: str) -> set[str]:
        if group not in self._listings:
            names = set(self._place.folders(paths.key_prefix(group))) - {*_NODE_DOCUMENTS, CONSOLIDATED}
            self._listings[group] = set(filter(paths.is_safe_key, names))
        return self._listings[group]

    def adopt_copy(self) -> None:
        entries = self.catalog.entries
        for path in sorted(self._copy.keys() - {paths.ROOT}, key=paths.order):
            if _is_group(entries.get(paths.split(path)[0], {})):
                self._add(path, self._copy[path])
            else:
                self.catalog.skipped.append((path, f"{CONSOLIDATED} has it, but not inside a group"))
        specs = spec_location(entries[paths.ROOT].get(ATTRIBUTES, {}))
        if specs and specs not in entries and paths.is_safe_key(specs[1:]) and paths.split(specs)[0] in entries:
            if self.lists(specs):
                self._add(specs, {GROUP: {}})
                self.walk(specs)
            else:
                reason = f"{CONSOLIDATED} lacks the cached schemas, and the store cannot be listed to find them"
                self.catalog.skipped.append((specs, reason))

    def walk(self, top: str) -> None:
        """Find the nodes a level at a time, from their own documents."""
        level = [top]
        while level:
            parallel_map(self._folders, level, self._place.traits.jobs)
            found = [
                paths.join(group, name)
                for group in level
                for name in sorted(self._folders(group) | self._copied_members.get(group, set()))
            ]
            keys = [paths.key_prefix(path) + name for path in found for name in _NODE_DOCUMENTS]
            data = iter(_read_all(self._place, keys))
            for path in found:
                self._load(path, {name: next(data) for name in _NODE_DOCUMENTS})
            level = [path for path in found if _is_group(self.catalog.entries.get(path, {}))]

    def _load(self, path: str, data: dict[str, Buffer | None]) -> None:
        parent, name = paths.split(path)
        try:
            own = _entry(data)
            if not own and name not in self._folders(parent):
                raise ValueError(f"it is gone, though {CONSOLIDATED} has it; delete that if it was removed on purpose")
        except ValueError as error:
            self.catalog.skipped.append((path, str(error)))
            return
        copied = self._copy.get(path, {})
        is_same_kind = own.keys() - {ATTRIBUTES} <= copied.keys()
        if entry := (copied if is_same_kind else {}) | own:
            self._add(path, entry)

    def _add(self, path: str, entry: Entry) -> None:
        try:
            paths.check_name(*paths.split(path))
            if (GROUP in entry) == (ARRAY in entry):
                raise ValueError(f"it has both or neither of {GROUP} and {ARRAY}")
        except ValueError as error:
            self.catalog.skipped.append((path, str(error)))
        else:
            self.catalog.entries[path] = entry


def _is_group(entry: Entry) -> bool:
    return GROUP in entry


def _without_specs(root: Entry) -> str:
    return repr(sorted(item for item in root.get(ATTRIBUTES, {}).items() if item[0] != SPEC_LOCATION))


def _read_all(place: Place, keys: list[str]) -> list[Buffer | None]:
    if place.traits.is_local:
        return [place.read(key, 0, MAX_DOCUMENT_BYTES + 1) for key in keys]

    def read(key: str) -> Buffer | None:
        try:
            return place.read(key)
        except StorageError:
            # A bucket that may not be listed answers 403 for a missing key, and a root has no .zarray.
            if key != ARRAY:
                raise
            return None

    return parallel_map(read, keys, place.traits.jobs)


def _entry(data: dict[str, Buffer | None]) -> Entry:
    return {name: _parse(name, text) for name, text in data.items() if text is not None}


def _parse(name: str, data: Buffer) -> dict[str, Any]:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise ValueError(f"its {name} is over the limit of 256 MiB")
    try:
        document = json.loads(bytes(data))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its {name} is not JSON ({error})") from None
    if not isinstance(document, dict):
        raise ValueError(f"its {name} is not a JSON object")
    return document


def _consolidated(data: Buffer | None) -> tuple[dict[str, Entry], str]:
    """The entries in ``.zmetadata``, or none and the reason."""
    if data is None:
        return {}, f"it has no {CONSOLIDATED}, or that was not to be used"
    try:
        documents = _parse(CONSOLIDATED, data).get("metadata")
    except ValueError as error:
        return {}, str(error)
    entries: dict[str, Entry] = {}
    for key, document in documents.items() if isinstance(documents, dict) else ():
        path, name = paths.split("/" + key)
        if not paths.is_safe_key(key) or not isinstance(document, dict):
            return {}, f"its {CONSOLIDATED} has the malformed entry {key!r:.200}"
        if name in _NODE_DOCUMENTS:
            entries.setdefault(path, {})[name] = document
    return entries if _is_group(entries.get(paths.ROOT, {})) else {}, f"its {CONSOLIDATED} lacks the root group"
