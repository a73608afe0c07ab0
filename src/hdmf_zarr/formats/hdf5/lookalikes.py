"""Thousands of small objects are alike, and comparing their headers is far quicker than h5py describing each.

HDF5 says what a header's message means, the first time that its bytes are seen. Only what differs between two such
messages is read here: a number, a text in a global heap, or where a dataset's values start. All else is left to HDF5.
"""

import struct
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import h5py
import numpy as np

from hdmf_zarr.chunks.file_sources import ContiguousSource
from hdmf_zarr.errors import SourceError
from hdmf_zarr.formats.hdf5.attributes import is_one_text, shared_text
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.hdf5.scout.headers import Message, attribute, attribute_offsets
from hdmf_zarr.formats.hdf5.scout.waves import NOWHERE
from hdmf_zarr.model.grid import MIB
from hdmf_zarr.model.nodes import ArrayNode, GroupNode

_HEADER, _MESSAGE, _SPAN = struct.Struct("<BxH4xI4x"), struct.Struct("<HHB3x"), struct.Struct("<QQ")
_HEAP, _HEAP_OBJECT, _POINTER = struct.Struct("<5s3xQ"), struct.Struct("<H6xQ"), struct.Struct("<IQI")
_CONTIGUOUS = b"\3\1"
#: Padding, and the time of the last change.
_IGNORED = (0, 18)
#: The flags of a message but for "constant" and "never shared".
_ODD_FLAGS = 0xFA
_ASTRAY = (ValueError, LookupError, struct.error, SourceError)


class Header(NamedTuple):
    #: The form of each attribute, which is its name, type and shape, and then its value.
    attributes: list[tuple[bytes, bytes]]
    #: All other messages, without the address of contiguous values.
    form: tuple[tuple[int, bytes], ...]
    address: int


class Lookalikes:
    """What it gives is what HDF5 would, or ``None``.

    It takes only headers of version 1, which pynwb writes, because later ones have a checksum for HDF5 to check.
    """

    def __init__(self, file: Hdf5File) -> None:
        self._raw: Any = file.raw
        is_usual = file.handle.id.get_create_plist().get_sizes() == (8, 8) and not file.handle.userblock_size
        self._is_on = is_usual and file.raw is not None and not file.is_remote
        self._attributes: dict[bytes, tuple[str, Callable[[bytes], Any]] | None] = {}
        self._arrays: dict[Any, ArrayNode] = {}
        #: Where in each heap its objects start.
        self._heaps: dict[int, array[int]] = {}

    def header(self, address: int) -> Header | None:
        try:
            return self._header(address) if self._is_on else None
        except _ASTRAY:
            return None

    def attributes(self, header: Header) -> dict[str, Any] | None:
        found = []
        for form, value in header.attributes:
            if (known := self._attributes.get(form)) is None:
                return None
            try:
                found.append((known[0], known[1](value)))
            except _ASTRAY:
                return None
        return dict(sorted(found)) if len(dict(found)) == len(found) else None

    def node(self, header: Header, path: str) -> GroupNode | ArrayNode | None:
        """Without attributes."""
        if len(header.form) == 1 and header.form[0][0] == Message.SYMBOL_TABLE:
            return GroupNode()
        if header.address == NOWHERE or (model := self._arrays.get(header.form)) is None:
            return None
        source = ContiguousSource(self._raw, header.address, model.shape, model.dtype, path)
        return ArrayNode(model.shape, model.dtype, source, layout=model.layout)

    def learn(self, header: Header, object_id: Any, node: GroupNode | ArrayNode) -> None:
        """From an object that HDF5 has described."""
        match node:
            case ArrayNode(source=ContiguousSource(offset=header.address)):
                self._arrays.setdefault(header.form, node)
        for form, _ in header.attributes:
            if form not in self._attributes:
                name, _ = attribute(form)
                read = self._reader(h5py.h5a.open(object_id, name.encode()), node.attributes[name])
                self._attributes[form] = read and (name, read)

    def _reader(self, opened: Any, value: Any) -> Callable[[bytes], Any] | None:
        file_type = opened.get_type()
        if is_one_text(opened.shape, file_type):
            return self._text
        is_number = isinstance(value, np.integer | np.floating) and opened.shape == ()
        return partial(_number, value.dtype) if is_number and file_type == h5py.h5t.py_create(value.dtype) else None

    def _header(self, address: int) -> Header | None:
        version, left, size = _HEADER.unpack(self._raw.read(address, _HEADER.size))
        attributes, form, values, blocks = [], [], NOWHERE, [(address + _HEADER.size, size)]
        while version == 1 and blocks and 0 < blocks[-1][1] <= MIB and left > 0:
            block, at = self._raw.read(*blocks.pop()), 0
            while at < len(block):
                kind, size, flags = _MESSAGE.unpack_from(block, at)
                at, left = at + _MESSAGE.size + size, left - 1
                body = block[at - size : at]
                if flags & _ODD_FLAGS or at > len(block):
                    return None
                if kind == Message.ATTRIBUTE:
                    attributes.append((body[: (cut := attribute_offsets(body[:8])[3])], body[cut:]))
                elif kind == Message.CONTINUATION:
                    blocks.append(_SPAN.unpack_from(body))
                elif kind == Message.LAYOUT and body.startswith(_CONTIGUOUS):
                    values = _SPAN.unpack_from(body, 2)[0]
                    form.append((kind, body[:2] + body[10:]))
                elif kind == Message.ATTRIBUTE_INFO:  # it may name attributes that lie elsewhere
                    return None
                elif kind not in _IGNORED:
                    form.append((kind, body))
        return None if blocks or left else Header(attributes, tuple(form), values)

    def _text(self, pointer: bytes) -> str | bytes:
        length, heap, number = _POINTER.unpack_from(pointer)
        start = (self._heaps.get(heap) or self._heaps.setdefault(heap, self._starts_in(heap)))[number]
        data = self._raw.read(heap + start, _HEAP_OBJECT.size + min(length, MIB))
        if not start or _HEAP_OBJECT.unpack_from(data) != (number, length) or b"\0" in data[_HEAP_OBJECT.size :]:
            raise ValueError("it is no plain text")
        return shared_text(data[_HEAP_OBJECT.size :])

    def _starts_in(self, heap: int) -> "array[int]":
        signature, size = _HEAP.unpack(self._raw.read(heap, _HEAP.size))
        data = self._raw.read(heap, size) if signature == b"GCOL\1" and size <= MIB else b""
        starts, at = array("I", [0]), _HEAP.size
        # Objects that follow a deleted one are left to HDF5.
        while at + _HEAP_OBJECT.size <= len(data) and (found := _HEAP_OBJECT.unpack_from(data, at))[0] == len(starts):
            if (end := at + _HEAP_OBJECT.size + -(-found[1] // 8) * 8) > len(data):
                break
            starts.append(at)
            at = end
        return starts


def _number(dtype: np.dtype, data: bytes) -> Any:
    return np.frombuffer(data, dtype, 1)[0]
