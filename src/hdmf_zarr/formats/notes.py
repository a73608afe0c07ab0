"""What a conversion notes in its result: a store has it in its root's reserved attribute, HDF5 in a comment."""

import json
from contextlib import suppress
from typing import Any

from hdmf_zarr.formats.snapshot import Snapshot

#: The mark of the source and the options, and the paths that were left out.
ORIGIN_KEY, EXCLUDED_KEY = "converted_from", "excluded"


def conversion_notes(mark: str, excluded: list[str]) -> dict[str, Any]:
    return {ORIGIN_KEY: mark} | ({EXCLUDED_KEY: excluded} if excluded else {})


def as_comment(notes: dict[str, Any]) -> str:
    """A comment on the root group is no attribute, so no schema sees it."""
    excluded = f" {EXCLUDED_KEY} {json.dumps(notes[EXCLUDED_KEY])}" if EXCLUDED_KEY in notes else ""
    return f"{ORIGIN_KEY} {notes[ORIGIN_KEY]}{excluded}"


def from_comment(comment: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        match comment.decode().split(" ", 3):
            case [key, mark, *rest] if key == ORIGIN_KEY:
                return conversion_notes(mark, json.loads(rest[-1]) if rest else [])
    return {}


def excluded_from(snapshot: Snapshot) -> list[str]:
    listed = snapshot.notes().get(EXCLUDED_KEY)
    return [path for path in listed if isinstance(path, str) and path.strip("/")] if isinstance(listed, list) else []
