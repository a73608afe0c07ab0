"""One sample, in either version of Zarr: its attributes, and its arrays of numbers."""

import hashlib
import json
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.codecs.chain import byte_order
from hdmf_zarr.errors import InvalidStoreError, UnsupportedDataError
from hdmf_zarr.formats.existing import no_store_error
from hdmf_zarr.formats.zarr2.array import Zarr2Array, Zarr2Chunks
from hdmf_zarr.formats.zarr2.array_metadata import parse_metadata
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import Document
from hdmf_zarr.formats.zarr3.catalog import Catalog, read_catalog
from hdmf_zarr.formats.zarr3.documents import CONSOLIDATED, checked, group_document, is_group
from hdmf_zarr.formats.zarr3.journal import COMMIT
from hdmf_zarr.formats.zarr3.snapshot import StoreSnapshot
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import RESERVED, NoValue, decode_attributes
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.json_values import MALFORMED
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.threads import parallel_map
from hdmf_zarr.samples.output import as_numbers
from hdmf_zarr.samples.plain_rows import PlainRows, can_read_rows

_TEXT_AND_RAW_TYPES = re.compile(r"string|bytes|variable_length_bytes|r\d+")


def holds_numbers(document: Document) -> bool:
    """False for text, raw bytes, dates and compounds. A type that is unknown counts, so that reading it is an error."""
    if document.get("zarr_format") == 2:
        dtype = document.get("dtype")
        return not isinstance(dtype, list) and str(dtype).lstrip("<>|=")[:1] not in tuple("OSUVMm")
    name = document.get("data_type")
    if isinstance(name, dict):
        if name.get("configuration"):
            return False
        name = name.get("name")
    return not _TEXT_AND_RAW_TYPES.fullmatch(str(name))


@dataclass
class Field:
    """A source, and what the engines need to know of how it is stored."""

    name: str
    place: Place
    source: ChunkedSource
    #: Gives the key that holds a chunk.
    key_of: Callable[[Shape], str]
    is_sharded: bool
    #: All of a TensorStore spec but the place.
    spec: dict[str, Any]
    #: The same whenever this array is opened with this document, and for no other.
    identity: bytes
    #: Set where a part of a chunk can be read with no check left out.
    plain: PlainRows | None
    #: Whether what another library has just read of its files is still what ``spec`` describes.
    is_newest: Callable[[], bool] = lambda: True

    def __post_init__(self) -> None:
        self.shape, self.dtype, self.chunk_bytes = self.source.shape, self.source.dtype, self.source.chunk_bytes
        self.nbytes = grid.nbytes(self.shape, self.dtype)

    @classmethod
    def of_zarr3(cls, name: str, snapshot: StoreSnapshot, *, is_ours: bool) -> "Field":
        array = StoredArray(snapshot, f"/{name}")
        metadata, document = array.metadata, snapshot.documents[array.path]
        layout = {key: value for key, value in document.items() if key not in ("attributes", "dimension_names")}
        # Where there is a record of the chunks written, only we can tell whether an absent one is damage.
        spec = {"driver": "zarr3", "metadata": layout, "fill_missing_data_reads": metadata.record is None}

        def locate(chunk: Shape) -> tuple[str, int]:
            coords, slot = metadata.locate(chunk)
            return array.key(coords), slot

        plain = None
        # In a store of ours, the record, the root and an amendment's base say which chunk is the right one.
        is_bare = [codec["name"] for codec in metadata.codecs] == ["bytes"] and metadata.record is None
        if is_bare and not is_ours and can_read_rows(snapshot.view, metadata.shape):
            stored = metadata.stored.newbyteorder(byte_order(metadata.codecs))
            plain = PlainRows(snapshot.view, metadata.shape, metadata.chunks, stored, locate, metadata.sharding)
        return cls(
            name,
            snapshot.view,
            array,
            lambda chunk: locate(chunk)[0],
            bool(metadata.sharding),
            spec,
            _identity(snapshot.location, name, document),
            plain,
            snapshot.is_newest,
        )

    @classmethod
    def of_zarr2(cls, name: str, place: Place, document: Document) -> "Field":
        try:
            stored = Zarr2Chunks(place, f"/{name}", parse_metadata(document))
            stored.pipeline.check_installed()
        except ValueError as error:
            raise InvalidStoreError(f"cannot read /{name} in {place.location}: {error}") from error
        spec = {"driver": "zarr", "metadata": {key: value for key, value in document.items() if key != "node_type"}}
        metadata, plain = stored.metadata, None
        if not metadata.codecs and not metadata.is_fortran and can_read_rows(place, metadata.shape):
            plain = PlainRows(place, metadata.shape, metadata.chunks, metadata.stored, lambda at: (stored.key(at), 0))
        identity = _identity(place.location, name, document)
        return cls(name, place, Zarr2Array(stored, metadata.stored), stored.key, False, spec, identity, plain)


def _identity(location: str, name: str, document: Document) -> bytes:
    return hashlib.blake2b(ascii((location, name, document)).encode(), digest_size=16).digest()


_V3_FIRST = (paths.METADATA_NAME, ".zarray", ".zgroup")
_V2_FIRST = (".zarray", ".zgroup", paths.METADATA_NAME)
_CHUNK_KEY = re.compile(r"(c|\d+)([./]\d+)*|\.zattrs")


class SampleGroup:
    """Reads only the documents that it is asked about, and remembers their versions."""

    def __init__(self, place: Place) -> None:
        self.place, self.location = place, place.location
        self._versions: dict[str, Hashable] = {}
        self._nodes: dict[str, Document | None] = {}
        self._file_names = _V3_FIRST
        root = self._node("")
        if root is None or not is_group(root):
            raise InvalidStoreError(f"{self.location} is no longer a Zarr group")
        if root["zarr_format"] == 2:
            self._file_names, root["attributes"] = _V2_FIRST, self._json(".zattrs") or {}
        self._consolidated = root.pop(CONSOLIDATED, None)
        self._is_ours = root["zarr_format"] == 3 and RESERVED in root["attributes"]
        catalog = self._own_catalog() if self._is_ours else Catalog(place, {paths.ROOT: group_document({})})
        self._snapshot = StoreSnapshot(place, catalog)
        self.numbers, self.notes = self._attributes(catalog.documents[paths.ROOT] if self._is_ours else root)

    def is_current(self) -> bool:
        """Whether no document that was read has changed since. Only a local disk can tell."""
        return list(map(self.place.version, self._versions)) == list(self._versions.values())

    @property
    def keeps_to_its_revision(self) -> bool:
        """Whether a read fails by itself if it meets a chunk that was written after the documents were read."""
        return self._is_ours

    def array_names(self) -> list[str]:
        """The paths of all arrays of numbers, sorted."""
        if not self._is_ours:
            self._walk() if self.place.traits.can_list else self._load(self._consolidated_names())
        return sorted(name for name, node in self._nodes.items() if node and not is_group(node) and holds_numbers(node))

    def fields(self, names: list[str]) -> dict[str, Field]:
        """Those of the named arrays that exist."""
        self._load([name for name in names if paths.is_safe_key(name)])
        found: dict[str, Field] = {}
        for name in names:
            document = self._nodes.get(name)
            if document is None or is_group(document):
                continue
            if not holds_numbers(document):
                raise UnsupportedDataError(f"{name!r} in {self.location} does not hold numbers, so it is no field")
            self._snapshot.documents[f"/{name}"] = document
            if document["zarr_format"] == 2:
                found[name] = Field.of_zarr2(name, self.place, document)
            else:
                found[name] = Field.of_zarr3(name, self._snapshot, is_ours=self._is_ours)
        return found

    def _own_catalog(self) -> Catalog:
        """A store that this package wrote knows all its nodes, and may have a commit that is not yet in place."""
        self._watch(COMMIT)
        if (catalog := read_catalog(self.place)) is None:
            raise no_store_error(self.place)
        self._nodes = {path[1:]: document for path, document in catalog.documents.items() if path != paths.ROOT}
        if catalog.place is self.place and self.place.traits.is_local:
            self._versions |= {paths.metadata_key(path): version for path, version in catalog.versions.items()}
        return catalog

    def _attributes(self, root: Document) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """The attributes that are numbers, and the others."""
        try:
            attributes = decode_attributes(root["attributes"])
        except MALFORMED as error:
            raise InvalidStoreError(f"cannot read the attributes of {self.location}: {error}") from error
        numbers, notes = {}, {}
        for name, value in attributes.items():
            if (values := as_numbers(value)) is not None:
                numbers[name] = values
            elif not isinstance(value, NoValue | Reference):
                notes[name] = value.tolist() if isinstance(value, np.ndarray) else value
        return numbers, notes

    def _walk(self) -> None:
        level = [""]
        for _ in range(paths.MAX_DEPTH):
            names = [name for found in parallel_map(self._children, level, self._jobs) for name in found]
            self._load(names)
            # A folder without a document is searched too, because TensorStore writes no groups above its arrays.
            level = [f"{name}/" for name in names if (node := self._nodes[name]) is None or is_group(node)]
            if not level:
                return
        raise InvalidStoreError(f"{self.location} has groups nested more than {paths.MAX_DEPTH} deep")

    def _children(self, prefix: str) -> list[str]:
        self._watch(prefix)
        names = set(self.place.folders(prefix)) - {paths.CONTROL_FOLDER, ".zattrs", ".zmetadata", *_V3_FIRST}
        return [prefix + name for name in names if paths.is_safe_key(name)]

    def _consolidated_names(self) -> list[str]:
        """The copy gives only names. Were it out of date, its documents would give wrong values."""
        match self._consolidated or self._json(".zmetadata"):
            case {"metadata": dict(copy)} if self._consolidated:
                return [name for name in copy if paths.is_safe_key(name)]
            case {"metadata": dict(copy)}:
                names = [key.removesuffix("/.zarray") for key in copy if key.endswith("/.zarray")]
                return [name for name in names if paths.is_safe_key(name)]
        raise InvalidStoreError(f"{self.location} cannot be listed and has no consolidated metadata, so pass fields")

    def _load(self, names: list[str]) -> None:
        new = [] if self._is_ours else [name for name in names if name not in self._nodes]
        for name, node in zip(new, parallel_map(self._node, [f"{name}/" for name in new], self._jobs), strict=True):
            if node is None and self._holds_only_chunks(f"{name}/"):
                raise InvalidStoreError(f"/{name} in {self.location} is damaged: it has chunks, but no metadata")
            self._nodes[name] = node

    def _holds_only_chunks(self, prefix: str) -> bool:
        found = False
        for key, _ in self.place.list(prefix) if self.place.traits.can_list else ():
            if not (found := _CHUNK_KEY.fullmatch(key[len(prefix) :]) is not None):
                break
        return found

    def _node(self, prefix: str) -> Document | None:
        for file_name in self._file_names:
            if (document := self._json(prefix + file_name)) is None:
                continue
            if file_name == ".zgroup":
                return {"zarr_format": 2, "node_type": "group"}
            if file_name == ".zarray":
                return document | {"zarr_format": 2, "node_type": "array"}
            try:
                return checked(document)
            except ValueError as error:
                raise InvalidStoreError(f"cannot read {prefix}{file_name} in {self.location}: {error}") from error
        return None

    def _json(self, key: str) -> Document | None:
        self._watch(key)
        if (data := self.place.read(key)) is None:
            return None
        try:
            if isinstance(document := json.loads(bytes(data)), dict):
                return document
            raise ValueError("it is not a JSON object")
        except (ValueError, RecursionError) as error:
            raise InvalidStoreError(f"cannot read {key} in {self.location}: {error}") from error

    def _watch(self, key: str) -> None:
        if self.place.traits.is_local:
            self._versions.setdefault(key, self.place.version(key))

    @property
    def _jobs(self) -> int:
        return self.place.traits.jobs
