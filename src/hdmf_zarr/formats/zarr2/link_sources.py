"""Which store a link or a reference means. Each release spelled its ``source`` differently.

=======  =========================  ===================================  =======================
release  this store                 a group elsewhere                    a dataset elsewhere
=======  =========================  ===================================  =======================
0.13     ``.``                      relative to the store                relative to the store
0.10     the name that it then had  relative to the store's *parent*     an absolute path
0.5      ``.``                      relative to the store                an absolute path
=======  =========================  ===================================  =======================
"""

import json
import os
import posixpath
import re
import warnings
from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.formats.zarr3.documents import MAX_DOCUMENT_BYTES
from hdmf_zarr.model import paths
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.references import THIS_STORE, Reference
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.places.locations import absolute_source
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_FIELDS = ("path", "source", "object_id", "source_object_id")
_FIELD_TYPES = frozenset({str, type(None)})


class LinkSources:
    def __init__(self, place: Place, object_ids: dict[str, str]) -> None:
        """``object_ids`` has the id of each node of the store that has one, by path."""
        self._location, self._is_local = place.location, place.traits.is_local
        self._object_ids, self._root_id = object_ids, object_ids.get(paths.ROOT)
        self._own_names = {THIS_STORE, os.path.basename(place.location)}
        self._is_from_parent = False
        self._elements: dict[tuple[str | None, ...], str] = {}

    def learn(self, pointers: Iterable[dict[str, Any]], groups: Container[str], arrays: Container[str]) -> None:
        """Find out from the links and reference attributes whether the store had another name when it was written."""
        by_name: dict[str, list[dict[str, Any]]] = {}
        spellings = set()
        for fields in pointers:
            spellings.add(source := _source(fields))
            if _is_bare(source):
                by_name.setdefault(source, []).append(fields)
        for name in by_name.keys() - self._own_names:
            targets = [Reference.from_json(fields).path for fields in by_name[name]]
            if not all(target in groups or target in arrays for target in targets):
                continue
            root_ids = [fields["source_object_id"] for fields in by_name[name] if fields.get("source_object_id")]
            if root_ids or any(target in arrays for target in targets):
                is_own = all(root_id == self._root_id for root_id in root_ids)
            else:
                is_own = self._is_former_name(name)
            self._own_names |= {name} if is_own else set()
        self._is_from_parent = bool(by_name) and THIS_STORE not in spellings

    def _is_former_name(self, name: str) -> bool:
        """For a name that only links to groups use, all of which this store has."""
        sibling = self._at(f"../{name}")
        if self._exists(sibling):
            return self._root_id is not None and _root_id_at(sibling) == self._root_id
        message = f"links in {self._location} name the store {name!r}, which is taken to be its own former name"
        warnings.warn(message, HdmfZarrWarning, stacklevel=2)
        return True

    def reference(self, fields: Any) -> Reference:
        """The source of an external reference is an absolute location."""
        reference, source = Reference.from_json(fields), _source(fields)
        has_our_root = self._root_id is not None and fields.get("source_object_id") == self._root_id
        # An export from Zarr by 0.8 copies every object, and yet leaves its references pointing at the original.
        is_copied = reference.path in self._object_ids and self._object_ids[reference.path] == fields.get("object_id")
        is_own = source in self._own_names or (has_our_root and (is_copied or _is_bare(source)))
        location = self._location if is_own else self._locate(source)
        return replace(reference, source=THIS_STORE if location == self._location else location, region=None)

    def element(self, fields: dict[str, Any]) -> str:
        """A reference as an element of an array. Each distinct one is worked out once."""
        key = tuple(map(fields.get, _FIELDS))
        if not _FIELD_TYPES.issuperset(map(type, key)):
            raise ValueError("it holds a malformed reference")
        if (element := self._elements.get(key)) is None:
            element = self._elements[key] = self.reference(dict(zip(_FIELDS, key, strict=True))).to_element()
        return element

    def _locate(self, source: str) -> str:
        if is_url(source) or source.startswith("file://"):
            return self._at(source)
        if _ABSOLUTE.match(source):
            # A path on the writer's machine. As HDF5 does, look for that name beside this store as well.
            candidates = [self._at(source)]
            if (beside := self._at(f"../{posixpath.basename(source)}")) != self._location:
                candidates = [beside] if is_url(self._location) else [*candidates, beside]
        else:
            candidates = [self._at(source), self._at(f"../{source}")]
            if self._is_from_parent or not source.startswith(".."):
                candidates.reverse()
        return next(filter(self._exists, candidates), candidates[0])

    def _at(self, source: str) -> str:
        return absolute_source(source, self._location)

    def _exists(self, location: str) -> bool:
        return self._is_local and os.path.exists(location)


def check_pointer(fields: Any) -> dict[str, Any]:
    _source(fields)
    return dict(fields)


def _source(fields: dict[str, Any]) -> str:
    source = Reference.from_json(fields).source
    if "\0" in source or len(source) > 4096:
        raise ValueError(f"the source {source!r:.80} is not a path")
    return source if "://" in source else posixpath.normpath(source.replace("\\", "/"))


def _is_bare(source: str) -> bool:
    return "/" not in source and source not in (THIS_STORE, "..")


def _root_id_at(location: str) -> Any:
    try:
        return json.loads(bytes(Folder(location).read(".zattrs", 0, MAX_DOCUMENT_BYTES) or b""))["object_id"]
    except (OSError, *MALFORMED):
        return None
