"""A whole Zarr v2 store as a snapshot, with bulk data left in it."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hdmf_zarr.codecs.chain import MissingCodecError
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrWarning, StorageError, UnsafePickleCodecError
from hdmf_zarr.formats.snapshot import Probe, Snapshot
from hdmf_zarr.formats.table import ZARR2
from hdmf_zarr.formats.zarr2.array import Zarr2Chunks, array_node
from hdmf_zarr.formats.zarr2.array_metadata import parse_metadata
from hdmf_zarr.formats.zarr2.attributes import LINKS, STRUCTURAL, attribute_value, pointers_in, restore_unsigned
from hdmf_zarr.formats.zarr2.catalog import ARRAY, ATTRIBUTES, Zarr2Catalog, read_zarr2_catalog
from hdmf_zarr.formats.zarr2.link_sources import LinkSources
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.dtypes import Kind, holds
from hdmf_zarr.model.nodes import ArrayNode, GroupNode, LinkNode, Tree
from hdmf_zarr.model.schema import is_read_on_opening, spec_location
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.display import printable


def open_snapshot(probe: Probe) -> Snapshot | None:
    """An entry that cannot be read is skipped, with a warning."""
    place = probe.place
    if (catalog := read_zarr2_catalog(place, use_consolidated=probe.use_consolidated)) is None:
        return None
    tree = _TreeReader(place, catalog).read()
    for path, reason in catalog.skipped:
        warnings.warn(printable(f"cannot read {path} in {place.location}: {reason}"), HdmfZarrWarning, stacklevel=2)
    return Snapshot(ZARR2, place, probe.access, tree, skipped=catalog.skipped)


class _TreeReader:
    def __init__(self, place: Place, catalog: Zarr2Catalog) -> None:
        self._place, self._entries, self._skipped = place, catalog.entries, catalog.skipped
        self._attributes = {path: entry.get(ATTRIBUTES, {}) for path, entry in catalog.entries.items()}
        ids = {path: attributes.get("object_id") for path, attributes in self._attributes.items()}
        self._link_sources = LinkSources(place, {path: name for path, name in ids.items() if isinstance(name, str)})
        arrays = {path for path, entry in catalog.entries.items() if ARRAY in entry}
        stored_pointers = (fields for attributes in self._attributes.values() for fields in pointers_in(attributes))
        self._link_sources.learn(stored_pointers, catalog.entries.keys() - arrays, arrays)

    def read(self) -> Tree:
        root = GroupNode(self._user_attributes(paths.ROOT))
        specs = spec_location(root.attributes)
        if specs in self._entries:
            root.attributes[SPEC_LOCATION] = specs[1:]
        arrays = self._open_arrays(specs)
        tree: Tree = {}
        for path, entry in self._entries.items():
            if ARRAY not in entry:
                tree[path] = root if path == paths.ROOT else GroupNode(self._user_attributes(path))
                tree |= self._links(path)
            elif path in arrays:
                with self._skipping(path):
                    tree[path] = self._array(arrays[path])
        restore_unsigned(tree)
        return tree

    def _open_arrays(self, specs: str | None) -> dict[str, Zarr2Chunks]:
        arrays = {}
        for path in (path for path, entry in self._entries.items() if ARRAY in entry):
            with self._skipping(path):
                arrays[path] = stored = Zarr2Chunks(self._place, path, parse_metadata(self._entries[path][ARRAY]))
                if specs and paths.is_within(path, specs):
                    stored.is_schema = True
        if self._place.traits.concurrency:
            _prefetch(self._place, arrays.values(), self._attributes)
        return arrays

    def _array(self, stored: Zarr2Chunks) -> ArrayNode:
        node = array_node(stored, self._attributes[stored.path], self._link_sources)
        try:
            stored.pipeline.check_installed()
        except MissingCodecError as error:
            if not node.shape or node.dtype.hasobject:
                raise
            # Left out, bulk data would be replaced by the schema's default. Kept, it is an error to read.
            self._skipped.append((stored.path, str(error)))
        if node.dtype.names and holds(node.dtype, Kind.TEXT):
            # Opening needs the widths of its text, so damage here would keep the whole store from opening.
            deque(node.scan(), maxlen=0)
        node.attributes = self._user_attributes(stored.path)
        return node

    def _user_attributes(self, path: str) -> dict[str, Any]:
        attributes = {}
        for name, value in self._attributes[path].items():
            if name not in STRUCTURAL:
                try:
                    attributes[name] = attribute_value(name, value, path, self._link_sources)
                except ValueError as error:
                    self._skipped.append((path, f"its attribute {name!r:.80} is left out: {error}"))
        return attributes

    def _links(self, group: str) -> Tree:
        links: Tree = {}
        entries = self._attributes[group].get(LINKS, [])
        for fields in entries if isinstance(entries, list) else [entries]:
            name = fields.get("name") if isinstance(fields, dict) else None
            if not isinstance(name, str):
                self._skipped.append((group, f"it has the malformed link {fields!r:.120}"))
            elif (path := paths.join(group, name)) not in self._entries:
                with self._skipping(path):
                    paths.check_name(group, name)
                    links[path] = LinkNode(self._link_sources.reference(fields))
        return links

    @contextmanager
    def _skipping(self, path: str) -> Iterator[None]:
        try:
            yield
        except UnsafePickleCodecError:
            raise
        except (ValueError, DamagedChunkError) as error:
            self._skipped.append((path, str(error)))


_MAX_CHUNK_BYTES = grid.MIB


def _prefetch(place: Place, arrays: Iterable[Zarr2Chunks], attributes: dict[str, dict[str, Any]]) -> None:
    """Fetch in one round trip the small arrays that hdmf will look into. What fails here fails again later."""
    wanted = [stored for stored in arrays if _is_wanted(stored, attributes)]
    with suppress(StorageError):
        for stored, data in zip(wanted, place.read_many([stored.key((0,)) for stored in wanted]), strict=True):
            stored.fetched[0,] = data


def _is_wanted(stored: Zarr2Chunks, attributes: dict[str, dict[str, Any]]) -> bool:
    metadata, (parent, name) = stored.metadata, paths.split(stored.path)
    if len(metadata.shape) != 1 or 0 in metadata.shape:
        return False
    if grid.nbytes(metadata.chunks, metadata.stored) > _MAX_CHUNK_BYTES:
        return False
    return is_read_on_opening(name, metadata.shape, attributes[stored.path], attributes[parent])
