"""References, in appended rows, to containers that will only be written later."""

from collections.abc import Callable
from typing import Any

from hdmf_zarr.arrays.lazy import HDMFZarrArray
from hdmf_zarr.model.paths import CONTROL_FOLDER
from hdmf_zarr.model.references import map_references

_PLACEHOLDER = f"/{CONTROL_FOLDER}/unwritten/"


class PendingReferences:
    """Such a row holds a placeholder until ``settle``, and the session refuses to commit before."""

    def __init__(self) -> None:
        self.targets: dict[str, Any] = {}
        self._first_rows: dict[HDMFZarrArray, int] = {}

    def placeholder(self, target: Any, array: HDMFZarrArray, first_row: int) -> str:
        element = f"{_PLACEHOLDER}{id(target)}"
        self.targets[element] = target
        self._first_rows[array] = min(first_row, self._first_rows.get(array, first_row))
        return element

    def obstacle(self) -> str | None:
        if not self.targets:
            return None
        target, array = next(iter(self.targets.values())), next(iter(self._first_rows))
        return f"{array.name} refers to {target.name!r}, which is not in the file; add it and call write()"

    def settle(self, element_of: Callable[[Any], str | None]) -> None:
        """Replace the placeholders of the targets that now have a place."""
        found = {
            placeholder: element for placeholder, target in self.targets.items() if (element := element_of(target))
        }
        for array, first_row in self._first_rows.items() if found else ():
            array[first_row:] = map_references(
                array[first_row:], array.dtype, lambda element: found.get(element, element)
            )
        self.targets = {placeholder: target for placeholder, target in self.targets.items() if placeholder not in found}
        if not self.targets:
            self._first_rows.clear()
