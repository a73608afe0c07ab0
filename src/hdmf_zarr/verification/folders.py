"""The stores in a folder, each with the source that a batch made it from."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from hdmf_zarr.errors import SourceError
from hdmf_zarr.formats.archive import converted_name, files_in, is_hdf5, sources_among
from hdmf_zarr.formats.existing import Existing, existing_at
from hdmf_zarr.formats.external_files import file_at, is_same_content, key_of, keys_within, named_files
from hdmf_zarr.formats.finding import Found
from hdmf_zarr.model.nodes import Tree
from hdmf_zarr.places.locations import canonical, contains, join_location
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.places.place import Place
from hdmf_zarr.plan.links import outward_pointers
from hdmf_zarr.verification.faults import Fault


class Pair(NamedTuple):
    """Names in their folders."""

    store: str
    source: str | None = None
    #: What is wrong before either is opened.
    problem: str | None = None
    is_there: bool = True


def pairs_in(folder: Place, against: Place | None) -> list[Pair]:
    """A folder without stores is taken for one of HDF5 files."""
    found = files_in(folder)
    originals = [] if against is None else found if against.location == folder.location else files_in(against)
    if against is not None and against.location != folder.location and contains(folder.location, against.location):
        found = [item for item in found if not contains(against.location, join_location(folder.location, item.name))]
    has_stores = any(not is_hdf5(item) and not item.error for item in found)
    to_hdf5 = not has_stores and any(map(is_hdf5, found)) and any(not is_hdf5(item) for item in originals)
    stores = {item.name: item for item in found if not (is_hdf5(item) and (has_stores or against) and not to_hdf5)}
    if against is None:
        if not stores:
            raise SourceError(f"{folder.location} is not a store, and holds none")
        return [Pair(name, problem=item.error, is_there=not item.error) for name, item in stores.items()]
    sources = sources_among(originals, against.location, folder.location, to_hdf5)
    if not sources:
        raise SourceError(f"{against.location} holds no file to compare {folder.location} with")
    pairs = [_pair(source, stores, against.location, to_hdf5) for source in sources]
    taken = {pair.store for pair in pairs} | {item.name for item in sources if against.location == folder.location}
    lone = (item for name, item in stores.items() if name not in taken)
    pairs += [
        Pair(item.name, None, item.error or f"it has no source in {against.location}", not item.error) for item in lone
    ]
    return sorted(pairs, key=lambda pair: pair.store.split("/"))


def _pair(source: Found, stores: dict[str, Found], folder: str, to_hdf5: bool) -> Pair:
    name, location = converted_name(source.name, to_hdf5), join_location(folder, source.name)
    store = stores.get(name) or stores.get(f"{name}.zip")
    if source.error:
        return Pair(name, None, f"{location} cannot be compared with it: {source.error}", store is not None)
    if store is None:
        return Pair(name, source.name, f"it is missing, so {location} has no conversion", False)
    return Pair(store.name, source.name, store.error, not store.error)


def faults_beside(
    name: str, folder: str, against: str, storage_options: dict[str, Any] | None, tree: Tree
) -> Iterator[Fault]:
    """What a store would lack once the folder of sources is deleted."""
    if folder != against:
        yield from _links_back(name, folder, against, storage_options, tree)
        yield from _external_file_faults(name, folder, against, storage_options, tree)


def _links_back(
    name: str, folder: str, against: str, storage_options: dict[str, Any] | None, tree: Tree
) -> Iterator[Fault]:
    pointers = outward_pointers(tree, canonical(join_location(folder, name)))
    for path, other in dict.fromkeys((path, target.source) for path, target in pointers):
        is_source = contains(against, other) and not (contains(against, folder) and contains(folder, other))
        if is_source and existing_at(open_place(other, storage_options)) is Existing.STORE:
            yield Fault(path, f"it still leads to {other}, which lies among the sources")


def _external_file_faults(
    name: str, folder: str, against: str, storage_options: dict[str, Any] | None, tree: Tree
) -> Iterator[Fault]:
    """The videos and images that lie among the sources, and not as they are among the stores."""

    def faults(key: str, path: str) -> Iterator[Fault]:
        with ExitStack() as cleanup:
            original, copy = (file_at(join_location(each, key), storage_options) for each in (against, folder))
            for opened in filter(None, (original, copy)):
                cleanup.callback(opened.close)
            if original and not copy:
                yield Fault(path, f"the file {key} that it names is in {against}, but not in {folder}")
            elif original and copy and not is_same_content(original, copy, reads_all=True):
                yield Fault(path, f"the file {key} that it names differs from the one in {against}")
        for each in () if original else keys_within(key, name, against, folder, storage_options):
            yield from faults(each, path)

    for file, path in named_files(tree).items():
        if key := key_of(file, name):
            yield from faults(key, path)
