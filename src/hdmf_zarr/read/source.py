"""An open store or file of any format."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from hdmf_zarr.model.nodes import Tree
from hdmf_zarr.storage.access import Access


class Format(Enum):
    STORE = "Zarr v3"
    LEGACY_STORE = "Zarr v2"
    HDF5 = "HDF5"
    INDEX = "chunk index"
    LINDI = "LINDI"


@dataclass
class Source:
    location: str
    format: Format
    tree: Tree
    access: Access
    close: Callable[[], Any] = lambda: None

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
