"""An open store or file of any format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from hdmf_zarr.errors import IncompleteConversionError
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.model.nodes import Tree, external_references
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.locations import absolute_source
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url


class Format(Enum):
    STORE = "Zarr v3"
    ZARR2_STORE = "Zarr v2"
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
    #: The keys of a store, as opposed to a file.
    place: Place | None = None
    #: The path of each node that could not be read, and why.
    skipped: list[tuple[str, str]] = field(default_factory=list)

    def check_whole(self) -> None:
        """Refuse to copy a source of which something could not be read."""
        if self.skipped:
            entries = "; ".join(f"{path}: {reason}" for path, reason in self.skipped[:5])
            more = f"; and {len(self.skipped) - 5} more" if len(self.skipped) > 5 else ""
            raise IncompleteConversionError(f"cannot convert {self.location} whole: {entries}{more}")

    def check_references(self) -> None:
        """A local copy of a remote store is trusted, so it must not take over a reference that was not allowed."""
        if not is_url(self.location) or self.format is Format.HDF5:
            return
        for node in self.tree.values():
            for reference in external_references(node):
                self.access.onward(self.location, absolute_source(reference.source, self.location))

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
