"""Keeping hdmf from visiting every row of long columns of text and references that are in memory.

What hdmf makes of a row depends only on the text, or on the targets in it. So it is shown one row of each kind, which
it checks and converts as ever, and the other rows follow that example.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hdmf.build import BuildManager, ObjectMapper
from hdmf.container import AbstractContainer, Container, Data

from hdmf_zarr.runtime.gc_pause import gc_paused

_MIN_ROWS = 200
#: Gives a whole column from what hdmf has made of the examples.
_Completion = Callable[[list[Any]], list[Any]]


class _Examples(list[Any]):
    """It has the length of the column, by which hdmf matches the schema's shapes."""

    length: int | None = None

    def __len__(self) -> int:
        return super().__len__() if self.length is None else self.length


@contextmanager
def abridged(root: AbstractContainer, manager: BuildManager) -> Iterator[None]:
    """Let the manager build ``root``. Afterwards the containers are as they were, and the builders have all rows."""
    shown: list[tuple[Data, list[Any], _Examples, _Completion]] = []
    try:
        for column in _new_columns(root, manager):
            rows = column.data
            with gc_paused():
                found = _of_compounds(rows) if isinstance(rows[0], tuple | list) else _of_items(rows)
            if found is not None:
                examples = _Examples(found[0])
                examples.length = len(rows)
                shown.append((column, rows, examples, found[1]))
                column.transform(lambda _, examples=examples: examples)
        yield
    finally:
        for column, rows, examples, complete in shown:
            column.transform(lambda _, rows=rows: rows)
            builder = BuildManager.get_builder(manager, column)
            if builder is not None and builder.data is not None:
                with gc_paused():
                    builder["data"] = rows if builder.data is examples else complete(list(iter(builder.data)))


def _new_columns(container: AbstractContainer, manager: BuildManager) -> Iterator[Data]:
    for child in container.children:
        if not isinstance(child, Data):
            yield from _new_columns(child, manager)
        elif type(child.data) is list and len(child.data) >= _MIN_ROWS and child.container_source is None:
            # A mapper of an extension's own may do more than convert each row.
            is_plain = type(manager.type_map.get_map(child)).build is ObjectMapper.build
            if is_plain and BuildManager.get_builder(manager, child) is None:
                yield child


def _of_items(rows: list[Any]) -> tuple[list[Any], _Completion] | None:
    if type(rows[0]) is str and set(map(type, rows)) == {str}:
        keys: list[Any] = rows
    elif isinstance(rows[0], Container):
        keys = list(map(id, rows))
    else:
        return None
    examples = dict(zip(keys, rows, strict=True))
    return list(examples.values()), lambda built: list(map(dict(zip(examples, built, strict=True)).__getitem__, keys))


def _of_compounds(rows: list[Any]) -> tuple[list[Any], _Completion] | None:
    fields = [number for number, item in enumerate(rows[0]) if isinstance(item, Container)]
    if not fields or set(map(type, rows)) != {type(rows[0])} or set(map(len, rows)) != {len(rows[0])}:
        return None
    columns: list[Any] = list(zip(*rows, strict=True))
    # The types of the other fields count too, so that no target hides among numbers.
    others = (column for number, column in enumerate(columns) if number not in fields)
    if any(issubclass(kind, AbstractContainer) for column in others for kind in set(map(type, column))):
        return None
    keys = list(zip(*(map(id, columns[number]) for number in fields), strict=True))
    examples = dict(zip(keys, rows, strict=True))

    def complete(built: list[Any]) -> list[Any]:
        for number in fields:
            targets = {key: row[number] for key, row in zip(examples, built, strict=True)}
            columns[number] = map(targets.__getitem__, keys)
        return list(zip(*columns, strict=True))

    return list(examples.values()), complete
