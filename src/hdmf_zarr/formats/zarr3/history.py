"""What an array's document says of its past, so that a reader can tell added rows from changed values.

A ``line`` names a run of revisions in which the array has only grown. If the run began with growth, ``from`` is a
digest of the array before that. An array that was never changed has neither. Both come from content, so equal jobs
store equal bytes.
"""

import hashlib
import json
from typing import Any

from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.documents import ROOT_NOTES, is_group, with_notes
from hdmf_zarr.model.attributes import RESERVED
from hdmf_zarr.model.json_values import dump_json

_PASSING_NOTES = ("chunks", "history", *ROOT_NOTES)


def with_history(document: Document, before: Document, *, has_only_grown: bool) -> Document:
    """The document for a commit that changes the values or the layout of the array ``before``."""
    history = _history(before) if has_only_grown else {}
    if not history:
        history = {"line": _digest(before, document)} | ({"from": _digest(before)} if has_only_grown else {})
    return with_notes(document, history=history)


def is_unchanged(opened: Document, now: Document) -> bool:
    """Whether no commit has touched the array's objects. Its attributes may differ."""
    return _notes(opened) == _notes(now)


def has_only_grown(opened: Document, now: Document) -> bool:
    """Whether all values that the array had are still in it, if perhaps in a wider type or in other chunks."""
    if line := _history(opened).get("line"):
        return bool(_history(now).get("line") == line)
    return _history(now).get("from") == _digest(opened)


def is_same_array(before: Document, now: Document) -> bool:
    """Whether at most its values and attributes have changed. One that was written anew has no history."""
    is_continued = (
        bool(_history(now)) or is_unchanged(before, now) or is_unchanged(without_object_checksums(before), now)
    )
    return is_continued and _same(*(_form(document) | {"attributes": {}} for document in (before, now)))


def differs_only_in_values(before: Document | None, now: Document | None) -> bool:
    """Also true of any node that has not changed at all."""
    if before is None or now is None or before == now:
        return before == now
    return _same(_form(before), _form(now)) and (is_group(now) or is_same_array(before, now))


def first_change(before: dict[str, Document], now: dict[str, Document], *, but_for_values: bool) -> str | None:
    """The path of a node that was added, removed or changed between two revisions."""
    for path in sorted(before.keys() | now.keys()):
        if not differs_only_in_values(before.get(path), now.get(path)):
            return path
        if not (but_for_values or is_unchanged(before[path], now[path])):
            return path
    return None


def with_values_of(document: Document, other: Document) -> Document:
    """An array's document for the objects that ``other`` describes."""
    reserved = other["attributes"].get(RESERVED, {})
    notes = {key: reserved[key] for key in ("chunks", "history") if key in reserved}
    return with_notes(document, **notes) if notes else document


def _form(document: Document) -> Document:
    """Without what any commit may change by itself."""
    attributes = dict(document["attributes"])
    notes = {key: value for key, value in attributes.pop(RESERVED, {}).items() if key not in _PASSING_NOTES}
    return document | {"attributes": attributes, RESERVED: notes, "dimension_names": None}


def _same(left: Document, right: Document) -> bool:
    """NaN differs from itself, and a document that was never saved may hold tuples."""
    return left == right or json.loads(dump_json(left)) == json.loads(dump_json(right))


def without_object_checksums(document: Document) -> Document:
    """The same object if it has none."""
    record = document["attributes"].get(RESERVED, {}).get("chunks")
    if not isinstance(record, dict) or "checksums" not in record:
        return document
    return with_notes(document, chunks={key: record[key] for key in record if key not in ("shape", "checksums")})


def _history(document: Document) -> dict[str, Any]:
    history = _notes(document)[1]
    return history if isinstance(history, dict) else {}


def _notes(document: Document) -> list[Any]:
    reserved = document["attributes"].get(RESERVED, {})
    return [reserved.get("chunks"), reserved.get("history")]


def _digest(*documents: Document) -> str:
    facts = [[document.get("shape"), *_notes(document)] for document in documents]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
