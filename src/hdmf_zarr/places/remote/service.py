"""Requests to a bucket or a web server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hdmf_zarr.errors import NotFoundError
from hdmf_zarr.places.remote import relay
from hdmf_zarr.places.remote.cached import CachedObjects
from hdmf_zarr.places.remote.objects import MISSING, NO_BUCKET, ObjectInfo
from hdmf_zarr.places.remote.options import Connection
from hdmf_zarr.places.remote.retries import RequestError, retrying
from hdmf_zarr.places.remote.transport import transport_for
from hdmf_zarr.places.urls import Url
from hdmf_zarr.runtime.extras import require


class Service:
    """Requests for the keys under one URL, tried again where that may help. Errors name the URL."""

    def __init__(self, url: Url, connection: Connection) -> None:
        self.url, self.connection = url, connection
        self.is_web = connection.service == "http"
        require(*(("urllib3", "certifi") if self.is_web else ("obstore",)), purpose=url)
        #: The version of one object that a bucket's URL names. No keys lie below that.
        self.version = None if self.is_web else url.version
        self.root = "" if self.is_web else url.path
        self.name = f"{url.scheme}://{url.host}"
        self._transport: Any = None
        self.cached = CachedObjects(connection, self.root) if connection.cache else None

    def __reduce__(self) -> Any:
        return Service, (self.url, self.connection)

    def full(self, key: str) -> str:
        return f"{self.root}/{key}".strip("/")

    def call(self, action: str, key: str, name: str, *arguments: Any, can_repeat: bool = True) -> Any:
        def request() -> Any:
            if relay.is_needed() and not self.is_web:
                return relay.call(self.connection, name, *arguments)
            self._transport = self._transport or self._new_transport()
            return self._transport.call(name, *arguments)

        try:
            return retrying(request, self.connection.retries if can_repeat else 0)
        except RequestError as error:
            message = f"cannot {action} {f'{self.url.bare}/{key}'.rstrip('/')}: {error}"
            if error.status == NO_BUCKET and action != "read":
                raise NotFoundError(message) from None
            raise RequestError.of(message, error.status) from None

    def _new_transport(self) -> Any:
        if not self.is_web:
            return transport_for(self.connection)
        from hdmf_zarr.places.remote.web import WebTransport

        return WebTransport(self.connection)

    def forget(self) -> None:
        """Where redirects have led, and which versions were confirmed."""
        self._transport = None
        if self.cached:
            self.cached.forget()

    def get(self, key: str, span: Any, limit: int | None = None) -> tuple[bytes | None, ObjectInfo]:
        return self.cached.get(self._fetch, key, span, limit) if self.cached else self._fetch(key, span, limit)

    def _fetch(self, key: str, span: Any, limit: int | None) -> tuple[bytes | None, ObjectInfo]:
        if self.version is None:
            return self.call("read", key, "get", self.full(key), span, limit)
        if key:
            raise RequestError.of(f"{self.url} is one version of one object", MISSING)
        return self.call("read", key, "get", self.root, span, limit, self.version)

    def head(self, key: str) -> ObjectInfo:
        return self.call("read", key, "head", self.full(key))


@contextmanager
def unless(*statuses: int) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        if error.status not in statuses:
            raise
