"""References as HDF5 stores them. Each target is looked up once."""

from typing import Any

import h5py
import numpy as np

from hdmf_zarr.model.nodes import Tree, resolve
from hdmf_zarr.model.references import NULL, Reference


class Targets:
    """For a file in which every group and dataset of ``tree`` exists."""

    def __init__(self, file: h5py.File, tree: Tree) -> None:
        self._file, self._tree = file, tree
        self._addresses: dict[str, int] = {NULL: 0}
        self._references: dict[str, Any] = {}

    def address(self, element: str) -> int:
        """An object reference as the integer that it is, which lets a column be written in one go."""
        if element not in self._addresses:
            name = self._name(Reference.from_element(element))
            self._addresses[element] = h5py.h5o.get_info(self._file.id, name).addr
        return self._addresses[element]

    def object_reference(self, element: str) -> Any:
        if element == NULL:
            return h5py.Reference()
        return h5py.h5r.create(self._file.id, self._name(Reference.from_element(element)), h5py.h5r.OBJECT)

    def region_reference(self, element: str) -> Any:
        if element == NULL:
            return h5py.RegionReference()
        if element not in self._references:
            reference = Reference.from_element(element)
            name = self._name(reference)
            space = h5py.h5d.open(self._file.id, name).get_space()
            _select(space, reference.region)
            self._references[element] = h5py.h5r.create(self._file.id, name, h5py.h5r.DATASET_REGION, space)
        return self._references[element]

    def _name(self, reference: Reference) -> bytes:
        found = reference if reference.is_external else resolve(self._tree, reference.path)
        if found is None:
            raise ValueError(f"it refers to {reference.path}, which is not there")
        if found.is_external:
            raise ValueError(f"it refers to {found.path} in {found.source}, and HDF5 cannot refer to another file")
        return found.path.encode()


def _select(space: Any, region: Any) -> None:
    match region:
        case None | {"all": True}:
            space.select_all()
        case {"points": list(points)}:
            space.select_elements(np.array(points, np.uint64))
        case {"blocks": list(blocks)}:
            space.select_none()
            for first, last in blocks:
                lengths = tuple(b - a + 1 for a, b in zip(first, last, strict=True))
                space.select_hyperslab(tuple(first), (1,) * len(first), block=lengths, op=h5py.h5s.SELECT_OR)
        case _:
            raise ValueError(f"it refers to the malformed region {region!r:.60}")
