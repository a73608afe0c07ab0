"""The rules of hdmf's tables that a store upholds: a column has as many rows as ``id``, and ends with its index."""

from typing import Any

import numpy as np

from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths


def names_listed(snapshot: Snapshot, group: str, attribute: str) -> list[str] | None:
    """The ``colnames`` or the ``categories`` of a table."""
    names: Any = snapshot.attributes(group).get(attribute) if group in snapshot.paths else None
    return list(map(str, names)) if isinstance(names, list) or np.ndim(names) else None


def is_category(snapshot: Snapshot, group: str) -> bool:
    """Whether a table is one part of an aligned table, and so has to keep in step with it."""
    parent, name = paths.split(group)
    return name in (names_listed(snapshot, parent, "categories") or ())


def uneven_column(snapshot: Snapshot, group: str) -> str | None:
    """How the table at ``group`` is torn, or ``None`` if it is whole or is no table."""

    def length(name: str) -> int | None:
        shape = snapshot.shape(paths.join(group, name))
        return shape[0] if shape else None

    if (rows := length("id")) is None:
        return None
    columns, categories = (names_listed(snapshot, group, name) or [] for name in ("colnames", "categories"))
    for column in [*columns, *(f"{name}/id" for name in categories)]:
        outermost = column
        while length(f"{outermost}_index") is not None and f"{outermost}_index" not in columns:
            outermost += "_index"
        if length(outermost) not in (None, rows):
            return f"the table {group} has {rows} ids, but its column {column!r} has {length(outermost)} rows"
    return None


def ragged_mismatch(snapshot: Snapshot, path: str) -> str | None:
    """How the ragged column at ``path`` and its index disagree, which would cut its last row or pad the next."""
    index = f"{path}_index"
    shape, rows = snapshot.shape(path), snapshot.shape(index) or ()
    if not shape or len(rows) != 1 or "target" not in snapshot.attributes(index):
        return None
    if (ends := snapshot.array(index)).dtype.kind not in "iu":
        return None
    end = ends.item(rows[0] - 1) if rows[0] else 0
    return None if end == shape[0] else f"the ragged column {path} has {shape[0]} values, but its index ends at {end}"
