"""What an array's document says of its past, so that a reader can tell added rows from changed values.

A ``line`` names a run of revisions in which the array has only grown. If the run began with growth, ``from`` is a
digest of the array before that. An array that was never changed has neither. Both come from content, so equal jobs
store equal bytes.
"""

import hashlib
import json
from typing import Any

from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.documents import with_notes
from hdmf_zarr.model.attributes import RESERVED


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
