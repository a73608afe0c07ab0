"""The bytes of a zip file of a finished store, as a stream."""

import zipfile
from collections.abc import Iterable, Iterator

from hdmf_zarr.errors import DamagedChunkError
from hdmf_zarr.model import paths
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.place import Place

_PIECE_BYTES = 1 << 23
_PIECE_KEYS = 256
# A larger member is read twice: once for its checksum, which goes before it.
_MAX_HELD_BYTES = 1 << 27
# More than the two headers of a member take without its name, and than the records that end the file.
_RECORD_BYTES = 256


def _member_sizes(place: Place) -> dict[str, int]:
    sizes = {key: size for key, size in place.list("") if not key.startswith(paths.CONTROL_PREFIX)}
    if paths.METADATA_NAME not in sizes:
        raise _changed(place, paths.METADATA_NAME)
    return sizes


def max_zip_bytes(place: Place) -> int:
    sizes = _member_sizes(place)
    return _RECORD_BYTES + sum(size + 2 * len(key.encode()) + _RECORD_BYTES for key, size in sizes.items())


def zip_parts(place: Place) -> Iterator[Buffer]:
    """Chunks are compressed already, so members are not."""
    sizes, records = _member_sizes(place), _Records()
    # Small members go last, the root at the very end, where they come along when the directory is read.
    keys = sorted(sizes, key=lambda key: (key == paths.METADATA_NAME, sizes[key] < 1 << 15, key))
    with zipfile.ZipFile(records, "w") as archive:  # type: ignore[call-overload]
        for group in _groups(keys, sizes):
            for key, data in zip(group, place.read_many(group) if group[1:] else [None], strict=True):
                info = zipfile.ZipInfo(key)
                info.file_size, info.external_attr = sizes[key], 0o100644 << 16
                held = list(_pieces(place, key, sizes[key], data)) if sizes[key] <= _MAX_HELD_BYTES else None
                with archive.open(info, "w") as member:
                    records.is_counting = True
                    for piece in held or _pieces(place, key, sizes[key], data):
                        member.write(piece)
                    records.is_counting = False
                yield from records.drain()
                yield from held or _pieces(place, key, sizes[key], data)
    yield from records.drain()


class _Records:
    """Keeps what zipfile writes around the members, whose own bytes it only counts.

    On a file that cannot seek, zipfile puts a member's size after it, which TensorStore does not read.
    """

    def __init__(self) -> None:
        self.is_counting = False
        self._position = 0
        self._written: dict[int, bytes] = {}

    def write(self, data: Buffer) -> int:
        if not self.is_counting:
            self._written[self._position] = bytes(data)
        self._position += len(data)
        return len(data)

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> int:
        self._position = position
        return position

    def flush(self) -> None:
        pass

    def drain(self) -> Iterable[bytes]:
        written, self._written = self._written, {}
        return written.values()


def _pieces(place: Place, key: str, size: int, data: Buffer | None) -> Iterator[Buffer]:
    for start in range(0, size, _PIECE_BYTES):
        piece = place.read(key, start, _PIECE_BYTES) if data is None else data
        if piece is None or len(piece) != min(_PIECE_BYTES, size - start):
            raise _changed(place, key)
        yield piece


def _changed(place: Place, key: str) -> DamagedChunkError:
    return DamagedChunkError(f"{key} in {place.location} changed while it was being zipped")


def _groups(keys: list[str], sizes: dict[str, int]) -> Iterator[list[str]]:
    """Keys that are fetched together."""
    group: list[str] = []
    total = 0
    for key in keys:
        if group and (total + sizes[key] > _PIECE_BYTES or len(group) >= _PIECE_KEYS):
            yield group
            group, total = [], 0
        group.append(key)
        total += sizes[key]
    if group:
        yield group
