"""Requests to a bucket or a web server."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from hdmf_zarr.errors import NotFoundError
from hdmf_zarr.places.remote import relay
from hdmf_zarr.places.remote.options import Connection
from hdmf_zarr.places.remote.retries import RequestError, retrying
from hdmf_zarr.places.remote.transport import (
    RANGE_ENCODED,
    RANGE_IGNORED,
    ObjectInfo,
    Transport,
    transport_for,
)
from hdmf_zarr.places.urls import Url

MISSING = 404
PAST_THE_END = 416
_NO_BUCKET = 410
#: After these only the whole object will do. A HEAD would not, since a signed URL allows one method.
NO_RANGE = (RANGE_IGNORED, RANGE_ENCODED, PAST_THE_END)


class Service:
    """Requests for the keys under one URL, tried again where that may help. Errors name the URL."""

    def __init__(self, url: Url, connection: Connection) -> None:
        if find_spec("obstore") is None:
            raise ImportError(f"{url} needs the package obstore, which the extra `remote` installs")
        self.url, self.connection = url, connection
        self.is_web = connection.service == "http"
        self.root = "" if self.is_web else url.path
        self.name = f"{url.scheme}://{url.host}"
        self._transport: Transport | None = None

    def __reduce__(self) -> Any:
        return Service, (self.url, self.connection)

    def full(self, key: str) -> str:
        return f"{self.root}/{key}".strip("/")

    def call(self, action: str, key: str, name: str, *arguments: Any, can_repeat: bool = True) -> Any:
        def request() -> Any:
            if relay.is_needed():
                return relay.call(self.connection, name, *arguments)
            self._transport = self._transport or transport_for(self.connection)
            return self._transport.call(name, *arguments)

        try:
            return retrying(request, self.connection.retries if can_repeat else 0)
        except RequestError as error:
            message = f"cannot {action} {f'{self.url.bare}/{key}'.rstrip('/')}: {error}"
            if error.status == _NO_BUCKET and action != "read":
                raise NotFoundError(message) from None
            raise RequestError.of(message, error.status) from None

    def get(self, key: str, span: Any, limit: int | None = None) -> tuple[bytes | None, ObjectInfo]:
        return self.call("read", key, "get", self.full(key), span, limit)

    def head(self, key: str) -> ObjectInfo:
        return self.call("read", key, "head", self.full(key))


@contextmanager
def unless(*statuses: int) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        if error.status not in statuses:
            raise
