"""The lazy array that users get: a ``zarr.Array`` that indexes like an h5py dataset."""

import functools
import math
import operator
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import h5py
import numpy as np
import zarr
from numpy.lib import recfunctions
from zarr.codecs import Crc32cCodec
from zarr.storage import StorePath

from hdmf_zarr.arrays.attributes import NodeAttributes
from hdmf_zarr.arrays.comparisons import Comparable
from hdmf_zarr.arrays.descriptions import DescribedAsHdf5
from hdmf_zarr.arrays.store import SnapshotStore
from hdmf_zarr.arrays.zarr_view import portable, zarr_view
from hdmf_zarr.chunks.cache import CACHE
from hdmf_zarr.chunks.selection import Outer, Selection, parse_selection
from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.codecs.chain import is_native
from hdmf_zarr.compat.codecs import as_numcodecs, compresses, has_numcodecs_twin, in_both_spellings, is_numcodecs
from hdmf_zarr.edit import assignment
from hdmf_zarr.edit.buffer import ArrayBuffer
from hdmf_zarr.edit.editor import Editor
from hdmf_zarr.edit.lending import write_through
from hdmf_zarr.edit.seen import Seen
from hdmf_zarr.errors import InvalidStoreError, ReadOnlyError, StoreChangedError
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from hdmf_zarr.formats.zarr3.snapshot import open_single_array
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.casting import ReferenceEncoder
from hdmf_zarr.model.dtypes import is_null
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import Codec
from hdmf_zarr.pickles import restore
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.workarounds.zarr import ArrayOnDemand, take_async_array


def _as_tuple(selection: Any) -> tuple[Any, ...]:
    return selection if isinstance(selection, tuple) else (selection,)


def _block_key(array: "HDMFZarrArray", selection: Any) -> tuple[slice, ...]:
    block = array.shards or array.chunks
    picks = parse_selection(selection, grid.grid_shape(array.shape, block)).axes
    if not all(isinstance(axis, range) and axis.step == 1 for axis in picks):
        raise IndexError(f"blocks are picked by integers and by slices without a step, not by {selection!r:.60}")
    return tuple(slice(axis.start * n, axis.stop * n) for axis, n in zip(picks, block, strict=True))  # type: ignore[union-attr]


def _selection_methods(kind: str, key_for: Callable[[Any, Any], tuple[Any, ...]]) -> tuple[Any, Any]:
    """zarr's getter and setter for one kind of selection, through our own read and write paths.

    Its own setters read, change and write whole shards without a lock, so threads would undo each other's changes.
    """
    zarrs_getter, wrap = getattr(zarr.Array, f"get_{kind}_selection"), Outer if kind == "orthogonal" else tuple

    @functools.wraps(zarrs_getter)
    def getter(self: "HDMFZarrArray", selection: Any = ..., *arguments: Any, **options: Any) -> Any:
        if arguments or options.get("out") is not None or options.get("fields"):
            return zarrs_getter(self, selection, *arguments, **options)
        values = self[wrap(key_for(self, selection))]
        return values[()] if isinstance(values, np.ndarray) else values

    @functools.wraps(getattr(zarr.Array, f"set_{kind}_selection"))
    def setter(self: "HDMFZarrArray", selection: Any, value: Any, *, fields: Any = None, prototype: Any = None) -> None:
        names = [fields] if isinstance(fields, str) else fields or ()
        key = wrap((*key_for(self, selection), *names))
        if kind == "coordinate" and np.ndim(value) == 1 and len(value) > 1:  # zarr takes the points' values flat
            value = np.reshape(value, parse_selection(key, self.shape).shape)
        self[key] = value

    return getter, setter


class HDMFZarrArray(ArrayOnDemand, Comparable, DescribedAsHdf5):
    """An array of a snapshot. Reads bypass zarr-python; the rest of its API works as usual."""

    def __new__(cls, array: Any = None, dtype: Any = None, *, _async_array: Any = None) -> "HDMFZarrArray":
        from hdmf_zarr.arrays.wrapped_array import WrappedArray, needs_wrapping  # its subclass

        is_wrapped = _async_array is not None or (array is not None and needs_wrapping(array))
        return object.__new__(WrappedArray if is_wrapped else cls)

    def __init__(self, array: Any, dtype: Any = None) -> None:
        """Wrap an array of ours, or a zarr ``Array`` or ``AsyncArray``."""
        stored = stored_array(array)
        assert stored is not None
        self._bind(stored.snapshot, stored._path, stored.source, dtype)

    def _adopt(self) -> None:
        """hdmf-zarr 0.14's class has no state of its own, so programs give it to a zarr array as its ``__class__``."""
        if (array := take_async_array(self)) is not None:
            from hdmf_zarr.arrays.wrapped_array import WrappedArray

            self.__class__ = WrappedArray
            WrappedArray.__init__(self, array)  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> Any:
        self._adopt()
        return object.__getattribute__(self, name)

    @classmethod
    def at(cls, snapshot: Snapshot, path: str, dtype: Any = None) -> "HDMFZarrArray":
        array = object.__new__(cls)
        array._bind(snapshot, path, snapshot.array(path), dtype)
        return array

    def _bind(self, snapshot: Snapshot, path: str, source: ChunkedSource, dtype: Any) -> None:
        self._snapshot, self._path, self.source = snapshot, path, source
        self._cast = None if dtype is None else np.dtype(dtype)
        self._zarr: tuple[Any, Any] = (None, None)
        self._tuples: set[str] = set()
        self._dask_token: str | None = None
        #: For one that is lent. A writer's own arrays leave this to their buffer.
        self._seen = Seen()

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot.holder_of(self.source)

    def _is_lent(self) -> bool:
        return self._snapshot.is_lent

    def _stored(self) -> "HDMFZarrArray | None":
        return self

    @property
    def _stored_form(self) -> ArrayMetadata:
        return zarr_view(self.snapshot).metadata(self._path)

    def _make_async(self) -> Any:
        document = zarr_view(self.snapshot).document(self._path)
        if self._zarr[0] is not document:
            self._zarr = document, zarr.AsyncArray.from_dict(self.store_path, dict(portable(document)))
        return self._zarr[1]

    # What it is

    @property
    def shape(self) -> Shape:
        try:
            return self.source.shape
        except InvalidStoreError:
            # hdmf asks every array for this, and one that cannot be decoded must not stop it.
            if (shape := self.snapshot.shape(self._path)) is None:
                raise
            return shape

    @shape.setter
    def shape(self, value: Shape) -> None:
        self.resize(value)

    @property
    def maxshape(self) -> tuple[None, ...]:
        """Any axis of a Zarr array can grow."""
        return (None,) * self.ndim

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype if self._cast is None else self._cast

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def chunks(self) -> Shape:
        return self._stored_form.chunks

    @property
    def shards(self) -> Shape | None:
        metadata = self._stored_form
        return metadata.object_shape if metadata.sharding else None

    @property
    def fill_value(self) -> Any:
        return self._stored_form.fill.copy()[()]

    fillvalue = fill_value

    @property
    def name(self) -> str:
        return self._path

    @property
    def path(self) -> str:
        return self._path[1:]

    @property
    def basename(self) -> str:
        return paths.split(self._path)[1]

    @property
    def store(self) -> SnapshotStore:
        return SnapshotStore(self.snapshot)

    @property
    def store_path(self) -> StorePath:
        return StorePath(self.store, self.path)

    @property
    def read_only(self) -> bool:
        return not (self.snapshot.is_writable or self.snapshot.is_lent)

    @property
    def attrs(self) -> NodeAttributes:
        return NodeAttributes(self.snapshot, self._path, self._tuples)

    @property
    def compressors(self) -> tuple[Any, ...]:
        """zarr's codec objects, less the checksum that every array of ours ends in."""
        return tuple(codec for codec in super().compressors if not isinstance(codec, Crc32cCodec))

    @property
    def compressor(self) -> Any:  # type: ignore[override]
        """The compressor, as a numcodecs object where there is one like it, or ``None``."""
        found = [codec for codec in self.compressors if is_numcodecs(codec) or compresses(codec.to_dict())]
        if found and not is_numcodecs(found[-1]) and has_numcodecs_twin(spec := found[-1].to_dict()):
            return as_numcodecs(spec)
        return found[-1] if found else None

    def _packing(self) -> list[Codec]:
        codecs = self._stored_form.codecs
        return codecs if is_native(codecs) else codecs[len(self.filters) :]

    @property
    def filters(self) -> tuple[Any, ...]:
        """zarr's codec objects. Those that wrap a numcodecs object pass for that as well."""
        return tuple(map(in_both_spellings, super().filters))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar array has no length")
        return self.shape[0]

    # zarr's class has its own, and has to be the first base for ``__class__`` to be assignable.
    __eq__, __hash__ = Comparable.__eq__, Comparable.__hash__

    def __bool__(self) -> bool:
        return True

    @property
    def _location(self) -> str | None:
        return self._snapshot.location

    def _identity(self) -> tuple[Any, ...]:
        return self._location, self._path, str(self._cast)

    def __repr__(self) -> str:
        try:
            facts = f"shape={self.shape} dtype={self.dtype}"
        except InvalidStoreError:
            facts = "unreadable"
        return f"<HDMFZarrArray {self._location}{self.name} {facts}>"

    def __reduce__(self) -> Any:
        return restore, ("array", self.snapshot.part(self._path), self._path, self._cast)

    def __dask_tokenize__(self) -> str:
        """Dask reuses results for an equal token, and nothing short of the values says that they are unchanged."""
        if self._dask_token is None or not self.read_only:
            self._dask_token = uuid.uuid4().hex
        return self._dask_token

    def __deepcopy__(self, memo: Any) -> "HDMFZarrArray":
        return HDMFZarrArray(self, self._cast)

    def astype(self, dtype: Any) -> "HDMFZarrArray":
        """A lazy view that converts what it reads."""
        return HDMFZarrArray(self, dtype)

    def with_config(self, config: Any) -> Any:
        return zarr.Array(self._async_array).with_config(config)

    # Reading

    def __getitem__(self, key: Any) -> Any:
        source = self.source
        shape = source.shape
        if len(shape) == 1 and isinstance(key, int | np.integer) and self._cast is None and -shape[0] <= key < shape[0]:
            try:
                value = source.item(row := int(key) % shape[0])
                if self._is_lent():
                    self._seen.note_item(row, value, source.dtype, source.chunks)
                return value
            except StoreChangedError:
                pass
        if isinstance(key, tuple) and not key and is_null(source.dtype, shape):
            return h5py.Empty(self.dtype)
        selection = parse_selection(key, shape)
        selection.check_fields(self.dtype, self.name)
        values = self._select(selection)
        if len(selection.fields) == 1:
            values = values[selection.fields[0]].copy()
        elif selection.fields:
            values = recfunctions.repack_fields(values[list(selection.fields)])
        asks_for_array = not shape and (key is ... or (isinstance(key, tuple) and any(item is ... for item in key)))
        return values if values.ndim or asks_for_array else values[()]

    get_basic_selection, set_basic_selection = _selection_methods("basic", lambda _, key: _as_tuple(key))
    get_orthogonal_selection, set_orthogonal_selection = _selection_methods("orthogonal", lambda _, key: _as_tuple(key))
    get_mask_selection, set_mask_selection = _selection_methods("mask", lambda _, key: _as_tuple(key))
    get_block_selection, set_block_selection = _selection_methods("block", _block_key)
    get_coordinate_selection, set_coordinate_selection = _selection_methods(
        "coordinate", lambda _, key: tuple(map(np.atleast_1d, _as_tuple(key)))
    )

    def _select(self, selection: Selection) -> np.ndarray:
        """All from one revision. A writer's array starts again in the newest, if others have assigned to it."""
        while True:
            try:
                values = self.source.select(selection)
                if self._is_lent():
                    self._seen.note(selection, values, self.source.chunks)
                return values if self._cast is None else values.astype(self._cast)
            except StoreChangedError:
                if (newer := self.snapshot.catch_up(self._path)) is None:
                    raise
                self.source = newer

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("reading a lazy array always makes a copy")
        return np.asarray(self._select(Selection.of_region(grid.whole(self.shape))), dtype)

    def __iter__(self) -> Iterator[Any]:
        return (row for block in self.row_blocks() for row in block)

    def row_blocks(self) -> Iterator[np.ndarray]:
        """All rows, a few chunks at a time."""
        length, rows = len(self), self.source.chunks[0]
        row_bytes = max(1, grid.nbytes(self.shape[1:], self.dtype))
        step = min(rows * max(1, (1 << 16) // (rows * row_bytes)), max(1, 128 * grid.MIB // row_bytes))
        if self.ndim == 1 and not self.dtype.hasobject and rows * row_bytes <= CACHE.limit // 4:
            # The cache holds the chunk, and copying all of it out would cost as much as decoding it.
            step = min(step, max(1, (1 << 16) // row_bytes))
        return (self[start : start + step] for start in range(0, length, step))

    def read_direct(self, dest: np.ndarray, source_sel: Any = None, dest_sel: Any = None) -> None:
        dest[... if dest_sel is None else dest_sel] = self[... if source_sel is None else source_sel]

    def asstr(self, *_: Any, **__: Any) -> "HDMFZarrArray":
        """For code written for h5py. Text is read as ``str`` anyway."""
        return self

    # Changing

    def _editable(self) -> ArrayBuffer:
        editor: Editor = self.snapshot.editor()
        if self._cast is not None:
            raise ReadOnlyError(f"cannot change {self.name} through a view of another type")
        return editor.buffer(self._path)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._adopt()
        self.assign(key, value, assignment.path_element)

    def assign(self, key: Any, value: Any, encode_reference: ReferenceEncoder) -> None:
        """Set values. A column of integers widens to hold them; no other number is ever altered to fit."""
        assign = functools.partial(assignment.assign, key=key, value=value, encode_reference=encode_reference)
        if self.snapshot.is_lent and self._cast is None:
            try:
                write_through(self.snapshot, self._path, assign, self._seen)
            finally:  # after a refusal too, so that repeating the change reads the new values
                self.source = self.snapshot.catch_up(self._path) or self.source
        else:
            assign(self._editable())

    def append(self, data: Any, axis: int = 0) -> Shape:
        self._adopt()
        return self.append_rows(data, assignment.path_element, axis)

    def extend(self, data: Any) -> None:
        self.append(data)

    def append_rows(self, data: Any, encode_reference: ReferenceEncoder, axis: int = 0) -> Shape:
        """Grow the array by ``data``. Its type widens where the new values need that."""
        assignment.append(self._editable(), data, encode_reference, axis)
        return self.shape

    def resize(self, new_shape: Any, axis: int | None = None) -> None:
        """As zarr's, or as h5py's with a length and an ``axis``."""
        lengths = list(self.shape)
        if axis is not None:
            lengths[axis] = new_shape
        shape = tuple(map(operator.index, lengths if axis is not None else np.atleast_1d(new_shape)))
        if len(shape) != self.ndim or min(shape, default=0) < 0:
            raise ValueError(f"cannot resize {self.name} from {self.shape} to {shape}")
        self._resize(shape)

    def _resize(self, shape: Shape) -> None:
        self._editable().resize(shape)

    def update_attributes(self, new_attributes: dict[str, Any]) -> "HDMFZarrArray":
        self.attrs.update(new_attributes)
        return self


def stored_array(array: Any) -> HDMFZarrArray | None:
    """Any zarr array as an array of a snapshot, or ``None`` if only zarr-python can read it on its own."""
    if isinstance(array, HDMFZarrArray):
        return array._stored()
    if array.metadata.zarr_format != 3:
        return None
    path, store = paths.normalize(array.path), array.store
    snapshot = store.snapshot if isinstance(store, SnapshotStore) else open_single_array(open_place(store), path)
    return HDMFZarrArray.at(snapshot, path)
