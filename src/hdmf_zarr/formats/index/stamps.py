"""Telling whether a file is still the one that was indexed."""

from dataclasses import asdict, dataclass
from typing import Any

import google_crc32c
import numpy as np

from hdmf_zarr.errors import SourceError
from hdmf_zarr.model.grid import MIB
from hdmf_zarr.places.file import File, read_ranges

#: Files up to these sizes get a checksum of all their bytes.
MAX_SUMMED_LOCAL_BYTES = 256 * MIB
MAX_SUMMED_REMOTE_BYTES = MIB
_BLOCK_BYTES = 4 * MIB
_SAMPLE_COUNT, _SAMPLE_BYTES = 16, 4096
_OTHER_TIME = "its modification time differs"


@dataclass(frozen=True)
class Stamp:
    size: int
    #: The crc32c of blocks spread over the file, and of all of it.
    sample_checksum: int
    checksum: int | None = None
    #: Of a local file: when its content and its inode last changed, in nanoseconds.
    modified: int | None = None
    changed: int | None = None
    #: Of a remote file: its ETag, and the URL that gave it.
    etag: str | None = None
    url: str | None = None
    #: Of a remote file that has no ETag: the time that its server gave, in seconds.
    served: float | None = None

    @classmethod
    def of(cls, file: File, url: str | None) -> "Stamp":
        checksum = _checksum(file) if _is_small(file) else None
        if file.status:
            return cls(file.size, _sample_checksum(file), checksum, file.status.st_mtime_ns, file.status.st_ctime_ns)
        served = None if file.etag else file.modified
        return cls(file.size, _sample_checksum(file), checksum, etag=file.etag, url=url, served=served)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Stamp":
        return cls(**{name: fields[name] for name in cls.__dataclass_fields__ if name in fields})

    def check(self, file: File, url: str | None, index: str, *, is_vouched_for: bool = False) -> None:
        """Raise unless ``file`` is the one stamped. ``is_vouched_for`` says that the caller named this copy."""
        if problem := self.difference(file, url, is_vouched_for=is_vouched_for):
            copy = " or, if it is an exact copy, give its location as index_source (--index-source)"
            raise SourceError(
                f"{file.location} has changed since {index} was made from it: {problem}. "
                f"Index it again{copy if problem == _OTHER_TIME else ''}"
            )

    def difference(
        self, file: File, url: str | None, *, is_vouched_for: bool = False, may_download: bool = False
    ) -> str | None:
        """With ``may_download``, a local file that is now served with another time is read whole, if it was summed."""
        if file.size != self.size:
            return f"it has {file.size} bytes, and had {self.size}"
        if self.etag is not None and file.etag == self.etag and url == self.url:
            return None
        times = (file.status.st_mtime_ns, file.status.st_ctime_ns) if file.status else None
        is_untouched = times == (self.modified, self.changed)
        is_in_doubt = may_download and int(file.modified or -1) != (self.modified or 0) // 10**9
        can_compare = self.checksum is not None and (_is_small(file) or is_in_doubt) and not is_untouched
        if (_checksum(file) != self.checksum) if can_compare else (_sample_checksum(file) != self.sample_checksum):
            return "its content differs"
        if can_compare:
            return None
        if self.etag is not None and file.etag is not None and url == self.url:
            return "its ETag differs"
        if self.served is not None and file.modified not in (None, self.served) and url == self.url:
            return None if is_vouched_for else _OTHER_TIME
        return _OTHER_TIME if times and self.modified not in (None, times[0]) and not is_vouched_for else None


def _is_small(file: File) -> bool:
    return file.size <= (MAX_SUMMED_LOCAL_BYTES if file.status else MAX_SUMMED_REMOTE_BYTES)


def _checksum(file: File) -> int:
    checksum = 0
    for offset in range(0, file.size, _BLOCK_BYTES):
        checksum = google_crc32c.extend(checksum, bytes(file.read(offset, min(_BLOCK_BYTES, file.size - offset))))
    return checksum


def _sample_checksum(file: File) -> int:
    size = min(_SAMPLE_BYTES, file.size)
    offsets = np.array([(file.size - size) * i // (_SAMPLE_COUNT - 1) for i in range(_SAMPLE_COUNT)])
    blocks = read_ranges(file.read, offsets, np.full(_SAMPLE_COUNT, size), gap=0, jobs=file.concurrency)
    return int(google_crc32c.value(b"".join(blocks)))
