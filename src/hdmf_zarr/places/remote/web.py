"""Ranges of the objects on a web server, in whatever form RFC 9110 lets it send them."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from urllib3 import BaseHTTPResponse

from hdmf_zarr.codecs.compression import BYTE_CODECS, MAX_CHUNK_BYTES
from hdmf_zarr.places.cached import name_for
from hdmf_zarr.places.remote.objects import PAST_THE_END, RANGE_IGNORED, RANGE_USELESS, ObjectInfo, slice_of
from hdmf_zarr.places.remote.options import Connection
from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.places.remote.web_client import WebClient, abandon, timestamp
from hdmf_zarr.runtime.lru import Lru

_REMEMBERED_KEYS = 4096
# Other words turn up in Content-Encoding too, such as aws-chunked, and leave the bytes as they are.
_CONTENT_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "numcodecs.zlib", "zstd": "zstd", "br": None}
_CONTENT_RANGE = re.compile(r"bytes[ =]*([0-9]+)-([0-9]+)/([0-9]+|\*)", re.IGNORECASE)
_UNSENDABLE_KEY = re.compile(r"[\x00-\x1f\x7f]|//|(^|/)\.\.?(/|$)")


class _Piece(NamedTuple):
    start: int
    data: bytes
    #: Of the whole object, if the server tells.
    size: int | None
    version: tuple[str | None, float]


class WebTransport:
    """The requests of one open file or store. It remembers where each key's redirects end, for its later ranges."""

    def __init__(self, connection: Connection) -> None:
        self._client, self._root = WebClient(connection), connection.root
        self._targets: Lru[str] = Lru(_REMEMBERED_KEYS)
        self._sizes: Lru[int] = Lru(_REMEMBERED_KEYS)

    def call(self, name: str, *arguments: Any) -> Any:
        with self._client.reported():
            return getattr(self, name)(*arguments)

    def get(self, key: str, span: Any, limit: int | None = None) -> tuple[bytes | None, ObjectInfo]:
        """As ``Transport.get``."""
        data, entry = self._get(key, span, limit)
        # Two files behind one redirect may well agree in size and time, and so in their ETags.
        target = self._targets.get(key)
        return data, entry._replace(generation=target and name_for(urlsplit(target).path))

    def _get(self, key: str, span: Any, limit: int | None) -> tuple[bytes | None, ObjectInfo]:
        start, stop = slice_of(span).start, slice_of(span).stop
        asked = "" if span is None else str(start) if start < 0 else f"{start}-{'' if stop is None else stop - 1}"
        reply = self._ask(key, asked)
        if not asked and reply.status == 200:
            return _whole(key, reply, limit)
        first = _piece(reply)
        size = self._size(key, first) if first.size is None else first.size
        entry = ObjectInfo(key, size, *first.version)
        if limit is not None and size > limit:
            return None, entry
        return self._completed(key, first, range(size)[start:stop]), entry

    def _completed(self, key: str, first: _Piece, wanted: range) -> bytes:
        """A reply may hold any part of what was asked for, or more."""
        parts: dict[int, bytes] = {}
        gaps = [wanted]
        while gaps:
            if not (gap := gaps.pop()):
                continue
            piece = self._further(key, f"{gap.start}-{gap.stop - 1}", first) if parts else first
            start, stop = max(gap.start, piece.start), min(gap.stop, piece.start + len(piece.data))
            if start >= stop:
                raise RequestError.of("the server sends another range than was asked for", RANGE_USELESS)
            parts[start] = piece.data[start - piece.start : stop - piece.start]
            gaps += [range(stop, gap.stop), range(gap.start, start)]
        return b"".join(parts[start] for start in sorted(parts))

    def _further(self, key: str, asked: str, first: _Piece) -> _Piece:
        piece = _piece(self._ask(key, asked))
        if piece.version != first.version or len({piece.size, first.size} - {None}) > 1:
            raise RequestError.of("it changes while it is being read", is_transient=True)
        return piece

    def _size(self, key: str, first: _Piece) -> int:
        """Where ``Content-Range`` ends in ``/*``, the position of the last byte tells."""
        if (size := self._sizes.get((key, first.version))) is None:
            try:
                last = self._further(key, "-1", first)
                size = last.start + len(last.data)
            except RequestError as error:
                if error.is_transient:
                    raise
                reply = self._ask(key, "")
                abandon(reply)
                if reply.status != 200 or not reply.headers.get("content-length", "").isdecimal():
                    raise RequestError.of("the server does not tell its size", RANGE_USELESS) from None
                size = int(reply.headers["content-length"])
            if any(first.version):
                self._sizes.put((key, first.version), size)
        return size

    def _ask(self, key: str, byte_range: str) -> BaseHTTPResponse:
        """A whole object is always asked for by its own URL, since that is how a reader learns of a new version."""
        if byte_range and (target := self._targets.get(key)):
            try:
                with self._client.reported():
                    return self._follow(key, target, byte_range)
            except RequestError as error:
                if error.status == PAST_THE_END:
                    raise
                # Services refuse a signature that has expired in many ways.
                self._targets.drop(key)
                if error.is_transient and error.status:
                    raise
        self._targets.drop(key)
        return self._follow(key, self._url(key), byte_range)

    def _follow(self, key: str, url: str, byte_range: str) -> BaseHTTPResponse:
        reply, target = self._client.get(url, byte_range)
        if target != url:
            self._targets.put(key, target)
        return reply

    def _url(self, key: str) -> str:
        if _UNSENDABLE_KEY.search(key):
            raise RequestError.of("a key with a control character, an empty name or a name of dots has no URL")
        bare, mark, query = self._root.partition("?")
        return f"{bare.rstrip('/')}/{quote(key)}{mark}{query}" if key else self._root


def _version(reply: BaseHTTPResponse) -> tuple[str | None, float]:
    return reply.headers.get("etag"), timestamp(reply.headers.get("last-modified"))


def _codings(reply: BaseHTTPResponse) -> list[str]:
    names = map(str.strip, reply.headers.get("content-encoding", "").lower().split(","))
    return [name for name in names if name in _CONTENT_CODECS]


def _piece(reply: BaseHTTPResponse) -> _Piece:
    try:
        if reply.status == 200:
            raise RequestError.of("the server ignores range requests", RANGE_IGNORED)
        if _codings(reply):
            raise RequestError.of("the server compresses what it sends", RANGE_USELESS)
        if not (span := _CONTENT_RANGE.fullmatch(reply.headers.get("content-range", "").strip())):
            raise RequestError.of("the server does not say which range it sends", RANGE_USELESS)
        if len(data := reply.read()) != int(span[2]) + 1 - int(span[1]):
            raise RequestError.of("the reply was cut short", is_transient=True)
        return _Piece(int(span[1]), data, None if span[3] == "*" else int(span[3]), _version(reply))
    finally:
        abandon(reply)


def _whole(key: str, reply: BaseHTTPResponse, limit: int | None) -> tuple[bytes | None, ObjectInfo]:
    try:
        length = reply.length_remaining
        if length is None and not reply.chunked:
            raise RequestError.of("the reply has no Content-Length, so it cannot be told whether it is whole")
        if limit is not None and (length or 0) > limit:
            return None, ObjectInfo(key, length or 0, *_version(reply))
        data = reply.read(limit + 1 if limit is not None and length is None else None)
    finally:
        abandon(reply)
    if limit is not None and len(data) > limit:
        return None, ObjectInfo(key, len(data), *_version(reply))
    for coding in reversed(_codings(reply)):
        data = _decoded(data, coding, limit or MAX_CHUNK_BYTES)
    return data, ObjectInfo(key, len(data), *_version(reply))


def _decoded(data: bytes, coding: str, limit: int) -> bytes:
    if (codec := _CONTENT_CODECS[coding]) is None:
        raise RequestError.of(f"the server sends it with Content-Encoding {coding}, which is not supported")
    try:
        return bytes(BYTE_CODECS[codec].decode(data, {}, limit))
    except Exception as error:
        raise RequestError.of(f"the reply has Content-Encoding {coding}, and does not unpack ({error})") from None
