"""What lets a pickle outlive the release that made it."""

import pkgutil
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

#: What each kind of pickle is made again by. A kind keeps its name and its arguments for good.
_MAKERS = {
    "place": "places.opening:place_at",
    "snapshot": "formats.opening:snapshot_at",
    "array": "arrays.lazy_array:HDMFZarrArray.at",
    "group": "arrays.lazy_group:HDMFZarrGroup",
    "attributes": "arrays.attributes:NodeAttributes",
    "store": "arrays.store:SnapshotStore",
    "index store": "indexing.index_store:IndexStore.of",
}


def restore(kind: str, *arguments: Any) -> Any:
    """The one function that the pickles of places, snapshots and nodes name, so that their modules are free to move."""
    return pkgutil.resolve_name(f"hdmf_zarr.{_MAKERS[kind]}")(*arguments)


#: Modules that are gone, and that released pickles name. ``old_pickles.NAMES`` says what each of their names is now.
_FORMER_MODULES = """
    arrays.dataio arrays.group arrays.lazy arrays.node_attributes arrays.store_view arrays.stored facade.reference
    indexing.store read read.formats read.node_array read.tree_session samples.clocks samples.handles
    storage storage.access storage.base storage.byte_ranges storage.catalog storage.files storage.fsspec_files
    storage.journal storage.local storage.remote storage.remote_file storage.service storage.service_options
    storage.transport storage.urls storage.zarr_store storage.zipped
"""


class _FormerModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        # Tools that go through all modules ask for names such as __file__, which must import nothing.
        names = {} if name.startswith("__") else import_module("hdmf_zarr.old_pickles").NAMES
        if (found := names.get(f"{self.__name__.removeprefix('hdmf_zarr.')}.{name}")) is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return found


def register_former_modules() -> None:
    """Unpickling imports by name, and offers no other hook."""
    for name in map("hdmf_zarr.{}".format, _FORMER_MODULES.split()):
        sys.modules.setdefault(name, _FormerModule(name))
