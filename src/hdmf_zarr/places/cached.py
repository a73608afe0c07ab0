"""What a disk cache holds of one version of one remote object."""

import hashlib
import re
import time
from collections.abc import Iterator

from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.disk_cache import DiskCache

#: No entry crosses a multiple of this, so a read lists few of them and checks little that it does not need.
_REGION_BYTES = 1 << 20
_RANGE_NAME = re.compile(r"([0-9]+)-([0-9]+)")
#: Parameters that say who asks, or until when. Any other may say what is asked for.
_SIGNING = re.compile(
    r"(?<=[?&])(x-amz-[^=&]*|x-goog-[^=&]*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id"
    r"|sig|s[eprtv]|sk[a-z]+|spr|token|access_token)=[^&]*&?",
    re.IGNORECASE,
)


def name_for(*facts: object) -> str:
    """Nothing but such digests and fetched bytes is ever written, so no URL or credential is."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def is_settled(written: float) -> bool:
    """Whether a time of writing tells a version. In whole seconds, a recent one could be that of the next too."""
    return written > 0 and (written % 1 > 0 or written < time.time() - 2)


def unsigned(url: str) -> str:
    """The same for every signature of one URL."""
    return _SIGNING.sub("", url).rstrip("?&")


class CachedVersion:
    """Ranges are kept as they were fetched, so a cache never makes a request larger, and serve any read they cover."""

    def __init__(self, cache: DiskCache, name: str) -> None:
        self._cache, self.name = cache, name

    def held(self, wanted: range) -> tuple[list[Buffer], range, list[Buffer]]:
        """The bytes that it has from the start on, the range that one request must bring, and the bytes after that."""
        before: list[Buffer] = []
        after: list[Buffer] = []
        start, stop = wanted.start, wanted.stop
        while start < stop and (found := self._around(start)):
            before.append(found[1][start - found[0] : stop - found[0]])
            start += len(before[-1])
        while start < stop and (found := self._around(stop - 1)):
            after.append(found[1][max(0, start - found[0]) : stop - found[0]])
            stop -= len(after[-1])
        return before, range(start, stop), after[::-1]

    def keep(self, offset: int, data: Buffer) -> None:
        view, start = memoryview(data), offset
        while start < offset + len(view):
            stop = min(offset + len(view), start - start % _REGION_BYTES + _REGION_BYTES)
            self._cache.put(f"{self._region(start)}/{start}-{stop}", view[start - offset : stop - offset])
            start = stop

    def recall(self, name: str) -> bytes | None:
        return None if (data := self._cache.get(name_for(self.name, name))) is None else bytes(data)

    def remember(self, name: str, data: Buffer) -> None:
        self._cache.put(name_for(self.name, name), data)

    def _region(self, offset: int) -> str:
        return name_for(self.name, offset // _REGION_BYTES)

    def _around(self, offset: int) -> tuple[int, memoryview] | None:
        """The start and the bytes of the longest sound entry that has this byte."""
        region = self._region(offset)
        for start, stop in sorted(self._ranges(region, offset), key=lambda span: span[0] - span[1]):
            if (data := self._cache.get(f"{region}/{start}-{stop}")) is not None and len(data) == stop - start:
                return start, data
        return None

    def _ranges(self, region: str, offset: int) -> Iterator[tuple[int, int]]:
        for span in filter(None, map(_RANGE_NAME.fullmatch, self._cache.names(region))):
            if int(span[1]) <= offset < int(span[2]):
                yield int(span[1]), int(span[2])
