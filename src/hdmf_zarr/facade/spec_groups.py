"""Schemas written to, and read from, any zarr group."""

import json
from typing import Any

import numpy as np
import zarr
from hdmf.spec import SpecReader, SpecWriter
from hdmf.utils import docval

from hdmf_zarr.arguments import argument
from hdmf_zarr.facade.places import get_store_path
from hdmf_zarr.write.specs import spec_text


class ZarrSpecWriter(SpecWriter):
    """Writes each document as one JSON text in a scalar array."""

    @docval(argument("group", zarr.Group, "the group to write into"))
    def __init__(self, **kwargs: Any) -> None:
        self._group = kwargs["group"]

    @staticmethod
    def stringify(spec: Any) -> str:
        return spec_text(spec)

    def write_spec(self, spec: Any, path: str) -> Any:
        text = self.stringify(spec)
        array = self._group.create_array(path, shape=(), dtype=str, overwrite=True)
        array[()] = text
        return array

    def write_namespace(self, namespace: Any, path: str) -> Any:
        return self.write_spec({"namespaces": [namespace]}, path)


class ZarrSpecReader(SpecReader):
    """Reads what ``ZarrSpecWriter`` writes."""

    @docval(argument("group", zarr.Group, "the group to read from"))
    def __init__(self, **kwargs: Any) -> None:
        self._group = kwargs["group"]
        super().__init__(source=f"{get_store_path(self._group.store)}:{self._group.name}")

    def read_spec(self, spec_path: str) -> Any:
        return json.loads(np.asarray(self._group[spec_path][...]).item())

    def read_namespace(self, ns_path: str) -> Any:
        return self.read_spec(ns_path)["namespaces"]
