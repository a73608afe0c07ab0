"""The one rule of hdmf's tables that storage has to uphold: every column has as many rows as ``id``."""

from collections.abc import Mapping

from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.model import paths


def _categories(documents: Mapping[str, Document], group: str) -> list[str]:
    names = documents.get(group, {}).get("attributes", {}).get("categories")
    return list(map(str, names)) if isinstance(names, list) else []


def is_category(documents: Mapping[str, Document], group: str) -> bool:
    """Whether a table is one part of an aligned table, and so has to keep in step with it."""
    parent, name = paths.split(group)
    return name in _categories(documents, parent)


def uneven_column(documents: Mapping[str, Document], group: str) -> str | None:
    """How the table at ``group`` is torn, or ``None`` if it is whole or is no table."""

    def length(name: str) -> int | None:
        shape = documents.get(paths.join(group, name), {}).get("shape")
        return shape[0] if shape else None

    columns = (
        documents.get(group, {}).get("attributes", {}).get("colnames", [] if _categories(documents, group) else None)
    )
    if (rows := length("id")) is None or not isinstance(columns, list):
        return None
    for column in [*map(str, columns), *(f"{name}/id" for name in _categories(documents, group))]:
        outermost = column
        while length(f"{outermost}_index") is not None and f"{outermost}_index" not in columns:
            outermost += "_index"
        if length(outermost) not in (None, rows):
            return f"the table {group} has {rows} ids, but its column {column!r} has {length(outermost)} rows"
    return None
