"""Reading a store in a zip file, by ranges."""

import struct
import zipfile
import zlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from hdmf_zarr.codecs.compression import MAX_CHUNK_BYTES
from hdmf_zarr.errors import DamagedChunkError, InvalidStoreError, NotFoundError, ReadOnlyError, StoreChangedError
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.block_cache import BlockCache, BlockReader
from hdmf_zarr.places.file import REMOTE_CONCURRENCY, File
from hdmf_zarr.places.place import Place, PlaceAddress, Traits
from hdmf_zarr.places.urls import is_url, location_parts

ZIP_SUFFIX = ".zip"
_SIGNATURE = b"PK\x03\x04"
_HEADER = struct.Struct("<4s22xHH")
# A member's own header may have extra fields that the directory lacks.
_HEADER_SLACK = 256
_ROOT_DOCUMENTS = (paths.METADATA_NAME, ".zgroup", ".zarray")


def is_zip(file: File) -> bool:
    return file.size >= _HEADER.size and bytes(file.read(0, len(_SIGNATURE))) == _SIGNATURE


class ZipPlace(Place):
    """The store may be the whole archive, or its one folder. The file opens on first use, and must have ``stamp``."""

    def __init__(
        self,
        location: str,
        open_file: Callable[[str, Any], File | None],
        storage_options: dict[str, Any] | None,
        file: File | None = None,
        stamp: Hashable = None,
    ) -> None:
        self.location, self._open_file, self._options, self._given = location, open_file, storage_options, file
        self._stamp = file.stamp if file else stamp
        is_remote = is_url(location)
        concurrency = REMOTE_CONCURRENCY if is_remote else None
        self.traits = Traits(is_remote=is_remote, is_archive=True, has_stamps=is_remote, concurrency=concurrency)
        self._starts: dict[str, int] = {}
        self._inflated: tuple[str | None, bytes] = None, b""

    def address(self) -> PlaceAddress:
        return "zip", location_parts(self.location), self._options, self._stamp

    @cached_property
    def file(self) -> BlockCache:
        if (file := self._given or self._open_file(self.location, self._options)) is None:
            raise NotFoundError(f"{self.location} does not exist")
        if self._stamp not in (None, file.stamp):
            raise StoreChangedError(f"{self.location} has changed since it was opened")
        self._stamp = file.stamp
        return BlockCache(file)

    @cached_property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        file = self.file
        try:
            with zipfile.ZipFile(BlockReader(file)) as archive:
                named = ((_name_of(info), info) for info in archive.infolist())
                members = {name: info for name, info in named if not name.endswith("/")}
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError, struct.error, OverflowError) as error:
            file.read(max(0, file.size - 1), min(1, file.size))  # zipfile hides a failed request
            raise InvalidStoreError(f"cannot read {self.location}: it is not a whole zip file ({error})") from error
        tops = {name.rpartition("/")[0] for name in members if name.partition("/")[2] in _ROOT_DOCUMENTS}
        prefix = f"{tops.pop()}/" if len(tops) == 1 and not members.keys() & _ROOT_DOCUMENTS else ""
        inside = {name[len(prefix) :]: info for name, info in members.items() if name.startswith(prefix)}
        return {key: info for key, info in inside.items() if paths.is_safe_key(key)}

    def read(self, key: str, start: int = 0, size: int | None = None) -> Buffer | None:
        if (info := self._members.get(key)) is None:
            return None
        if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidStoreError(
                f"cannot read {key} in {self.location}: it is encrypted, or packed by another method than deflate"
            )
        span = range(info.file_size)[start:][:size]
        if info.compress_type == zipfile.ZIP_DEFLATED:
            return self._inflate(key, info)[span.start : span.stop]
        data = self._packed(key, info, span.start, len(span))
        return self._checked(key, info, data) if len(span) == info.file_size else data

    def _packed(self, key: str, info: zipfile.ZipInfo, start: int, size: int) -> Buffer:
        if not 0 <= info.header_offset <= self.file.size - _HEADER.size:
            raise self._damage(key, "it lies outside the file")
        if key not in self._starts:
            # The bytes that are wanted mostly follow at once, and then come with the same request.
            wanted = _HEADER.size + len(info.filename.encode()) + _HEADER_SLACK + (0 if start else size)
            front = self.file.read(info.header_offset, min(wanted, self.file.size - info.header_offset))
            signature, *lengths = _HEADER.unpack_from(front)
            if signature != _SIGNATURE:
                raise self._damage(key, "its header is missing")
            skipped = _HEADER.size + sum(lengths)
            self._starts[key] = info.header_offset + skipped
            if skipped + start + size <= len(front):
                return front[skipped + start : skipped + start + size]
        if self._starts[key] + start + size > self.file.size:
            raise self._damage(key, "it is truncated")
        return self.file.read(self._starts[key] + start, size)

    def _inflate(self, key: str, info: zipfile.ZipInfo) -> bytes:
        """The last one is kept, because a shard is read in parts."""
        known, data = self._inflated
        if known != key:
            if info.file_size > MAX_CHUNK_BYTES:
                raise self._damage(key, "it unpacks to more than 4 GiB")
            try:
                data = zlib.decompressobj(-15).decompress(
                    self._packed(key, info, 0, info.compress_size), info.file_size + 1
                )
            except zlib.error as error:
                raise self._damage(key, str(error)) from error
            self._inflated = key, self._checked(key, info, data)
        return data

    def _checked(self, key: str, info: zipfile.ZipInfo, data: Buffer) -> Buffer:
        if len(data) != info.file_size or zlib.crc32(data) != info.CRC:
            raise self._damage(key, "its checksum is wrong")
        return data

    def _damage(self, key: str, cause: str) -> DamagedChunkError:
        return DamagedChunkError(f"{key} in {self.location} is damaged: {cause}")

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        return ((key, info.file_size) for key, info in self._members.items() if key.startswith(prefix))

    def close(self) -> None:
        if file := vars(self).get("file") or self._given:
            file.close()

    def _refuse(self, *arguments: Any, **options: Any) -> None:
        raise ReadOnlyError(f"cannot change {self.location}: a zipped store is only read; `convert` writes one whole")

    check_writable = write = swap = delete = _refuse  # type: ignore[assignment]


def _name_of(info: zipfile.ZipInfo) -> str:
    """The ``zip`` command stores UTF-8 names without saying so, PowerShell 5 backslashes, and ``tar`` a first dot."""
    name = info.filename
    if not info.flag_bits & 0x800:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").removeprefix("./")
