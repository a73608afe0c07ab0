"""Taking over ``HDF5IO.export``, which offers its source no hook.

hdmf would go through every row of each compound, load each array whole, and drop its layout. On the way, it calls
``clear_cache`` and then ``build(export=True)`` on the source's manager, and ``write_builder`` on itself. Those three
are stood in for on the two objects alone, the last two for a single call.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from hdmf.backends.hdf5 import HDF5IO
from hdmf.build import Builder, BuildManager, GroupBuilder
from hdmf.container import AbstractContainer
from hdmf.utils import get_docval

from hdmf_zarr.builders.reading import ROOT_NAME
from hdmf_zarr.export.routes import Export
from hdmf_zarr.export.to_hdf5 import Hdf5Export
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.workarounds import hdmf as workarounds

Pairs = list[tuple[AbstractContainer, Builder]]


class StoreIO(Protocol):
    """What an export needs of the IO that it reads from."""

    manager: BuildManager
    _root: GroupBuilder | None


#: Gives an IO's nodes as they are now, and its root builder.
FileOf = Callable[[Any], tuple[Snapshot | None, GroupBuilder | None]]


def serve_hdf5_exports(io: StoreIO, file_of: FileOf) -> None:
    """Carry out any export to HDF5 of what ``io`` has read. All else that its manager does stays as it is."""
    watcher = vars(io.manager).get("clear_cache")
    if not isinstance(watcher, _Watcher):
        watcher = io.manager.clear_cache = _Watcher(io.manager, io.manager.clear_cache)
    watcher.ios[io] = file_of


class _Watcher:
    """Stands in for one manager's ``clear_cache``. Several IOs may share that manager."""

    def __init__(self, manager: BuildManager, clear_cache: Callable[[], None]) -> None:
        self._manager, self._clear_cache = manager, clear_cache
        self.ios: weakref.WeakKeyDictionary[StoreIO, FileOf] = weakref.WeakKeyDictionary()
        self._disarm: Callable[[], None] = _nothing

    def __reduce__(self) -> Any:
        # A copy of the manager has no IOs to serve.
        return partial, (type(self._manager).clear_cache, self._manager)

    def __call__(self) -> None:
        self._disarm()
        pairs = list(workarounds.containers_of(self._manager))
        self._clear_cache()
        # Without a file that is waiting to be written, this is no export, and nothing is held on to.
        if workarounds.hdf5_ios_in_mode_w():
            self._disarm = workarounds.stand_in_once(self._manager, "build", partial(self._build, pairs))

    def _build(self, pairs: Pairs, build: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._disarm = _nothing
        root = next((builder for container, builder in pairs if arguments and container is arguments[0]), None)
        io = next((io for io in self.ios if root is not None and io._root is root), None)
        destinations = [other for other in workarounds.hdf5_ios_in_mode_w() if other.source == options.get("source")]
        if io is None or len(destinations) != 1 or not options.get("export"):
            return build(*arguments, **options)
        # The export needs to know what was read, and the source goes on as if there had been none.
        for container, builder in pairs:
            self._manager.prebuilt(container, builder)
        destination = destinations[0]
        export = Hdf5Export(Export(io, *self.ios[io](io), destination.source, False), arguments[0], destination)
        workarounds.stand_in_once(destination, "write_builder", partial(_write, export, destination))
        return GroupBuilder(ROOT_NAME, source=options["source"])


def _write(export: Hdf5Export, destination: HDF5IO, write_builder: Callable[..., None], **options: Any) -> None:
    write_builder(**options)  # of the empty root, so hdmf only checks the caller's arguments
    defaults = {item["name"]: item.get("default") for item in get_docval(HDF5IO.write_builder)}
    options = defaults | options
    export.write(options["expandable"], one_by_one=options["exhaust_dci"])
    workarounds.stand_in_once(destination, workarounds.SPEC_CACHING_METHOD, export.cache_schemas)


def _nothing() -> None:
    pass
