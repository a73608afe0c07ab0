"""An open store or file of any format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from hdmf_zarr.hdf5.file import Hdf5File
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
    hdf5: Hdf5File | None = None
    #: The path of each node that could not be read, and why.
    skipped: list[tuple[str, str]] = field(default_factory=list)

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
