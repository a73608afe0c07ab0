"""Single requests through obstore. What goes in and comes out, errors included, is plain and picklable."""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any, NamedTuple

from hdmf_zarr.storage import aws, retries
from hdmf_zarr.storage.retries import RequestError
from hdmf_zarr.storage.service_options import Connection
from hdmf_zarr.storage.urls import scrubbed

PART_BYTES = 1 << 23
#: Stands for a status where a server has answered a range request with the whole object.
RANGE_IGNORED = 200
_MAX_TRANSPORTS = 256
_TRANSIENT_CODES = {"RequestTimeout", "SlowDown", "OperationAborted", "IncompleteBody"}
_TRANSIENT_WORDS = re.compile("HTTP error: (error sending|request or response body|error decoding)|response body")
_CAUSES = {
    "kind: Timeout|TimedOut": "the request timed out",
    "ConnectionRefused": "the connection was refused",
    "dns error": "the host is unknown",
    "InvalidCertificate": "the server's certificate is not trusted",
    "UnexpectedEof|IncompleteBody": "the reply was cut short",
    "ConnectionReset|IncompleteMessage|BrokenPipe": "the connection was reset",
}


class Entry(NamedTuple):
    key: str
    size: int
    etag: str | None
    modified: float

    @property
    def stamp(self) -> tuple[int, str | float]:
        """Differs between two versions of an object."""
        return self.size, self.etag or self.modified


def _entry(meta: Any) -> Entry:
    return Entry(meta["path"], meta["size"], meta["e_tag"], meta["last_modified"].timestamp())


class Transport:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()
        self._config, self._client = dict(connection.config), dict(connection.client)
        self._stores: dict[bool, Any] = {}
        self._has_asked_region = False
        self._provider = (
            aws.complete(self._config, self._client, connection.root) if connection.service == "s3" else None
        )

    def call(self, name: str, *arguments: Any) -> Any:
        try:
            return getattr(self, name)(*arguments)
        except Exception as error:
            if isinstance(error, RequestError) or not _is_from_obstore(error):
                raise
            failure = self._failure(error)
        # Raised out here, so that no traceback shows the library's message, which has the URL's query.
        raise failure

    def get(self, key: str, span: Any, limit: int | None = None) -> tuple[bytes | None, Entry]:
        """The bytes are ``None`` for an object larger than ``limit``."""
        reply = self._store().get(key, options=None if span is None else {"range": span})
        entry, (start, stop) = _entry(reply.meta), reply.range
        if limit is not None and entry.size > limit:
            return None, entry
        if len(data := bytes(reply.bytes())) != stop - start:
            raise RequestError.of("the reply was cut short", is_transient=True)
        return data, entry

    def head(self, key: str) -> Entry:
        return _entry(self._store().head(key))

    def put(self, key: str, data: bytes) -> None:
        self._store(is_patient=True).put(key, data, use_multipart=False)

    def put_parts(self, key: str, parts: Iterable[bytes]) -> None:
        remaining, failures = iter(parts), []

        def made_elsewhere() -> Iterator[bytes]:
            # obstore cannot be called from inside itself, and making a part may well read from a bucket.
            with ThreadPoolExecutor(1) as maker:
                try:
                    yield from iter(lambda: maker.submit(next, remaining, None).result(), None)
                except BaseException as error:
                    failures.append(error)
                    raise

        try:
            self._store(is_patient=True).put(key, made_elsewhere(), chunk_size=PART_BYTES, max_concurrency=2)
        except Exception:
            if not failures:
                raise
        if failures:
            raise SourceFailure(failures[0])

    def copy(self, source: str, target: str) -> None:
        self._store(is_patient=True).copy(source, target)

    def delete(self, keys: list[str]) -> None:
        self._store(is_patient=True).delete(keys)

    def first_entries(self, prefix: str, count: int) -> list[Entry]:
        return [_entry(meta) for meta in next(iter(self._store().list(prefix or None, chunk_size=count)), ())]

    def entries(self, prefix: str) -> list[Entry]:
        pages = self._store(is_patient=True).list(prefix or None, chunk_size=1000)
        return [_entry(meta) for page in pages for meta in page]

    def children(self, prefix: str) -> tuple[list[str], list[Entry]]:
        found = self._store(is_patient=True).list_with_delimiter(prefix or None)
        return list(found["common_prefixes"]), [_entry(meta) for meta in found["objects"]]

    def _store(self, *, is_patient: bool = False) -> Any:
        """A patient one waits longer, and itself repeats the single steps of an upload or a listing."""
        with self._lock:
            if is_patient not in self._stores:
                self._stores[is_patient] = self._new_store(is_patient)
            return self._stores[is_patient]

    def _new_store(self, is_patient: bool) -> Any:
        from obstore import store

        connection = self._connection
        limits = {"timeout": "1h", "connect_timeout": "10s", "read_timeout": "300s" if is_patient else "30s"}
        delays = {"init_backoff": retries.FIRST_DELAY_SECONDS, "max_backoff": retries.MAX_DELAY_SECONDS}
        settings: dict[str, Any] = {
            "client_options": {"allow_http": True} | limits | self._client,
            "retry_config": {
                "max_retries": connection.retries if is_patient else 0,
                "backoff": {name: timedelta(seconds=delay) for name, delay in delays.items()},
            },
        }
        if connection.service == "http":
            return store.HTTPStore(connection.root, **settings)
        kind: Any = {"s3": store.S3Store, "gcs": store.GCSStore, "azure": store.AzureStore}[connection.service]
        return kind(connection.root, config=self._config, credential_provider=self._provider, **settings)

    def _failure(self, error: Exception) -> RequestError:
        text = str(error)
        summary = text.partition("\n\nDebug source")[0]
        is_spent = re.search(r"after \d+ retries", summary) is not None
        if "without LOCATION" in summary or "AuthorizationHeaderMalformed" in summary:
            return RequestError.of("the bucket is in another region", 301, is_transient=self._find_region())
        if reply := re.search(r"non-2xx status code: (\d+) ?([\w' -]*)", summary):
            # The rest of the reply is left out: S3 echoes the key and the token in it.
            status, code = int(reply[1]), (re.findall(r"<Code>([A-Za-z.]{1,60})</Code>", summary) or [""])[0]
            is_transient = (status >= 500 and status != 501) or status in (408, 429) or code in _TRANSIENT_CODES
            cause = f"the server answered {status} {reply[2]}".strip() + (f" ({code})" if code else "")
            if code in ("NoSuchBucket", "ContainerNotFound"):
                status = 410  # not to be taken for one missing key
            return RequestError.of(cause, status, is_transient=is_transient and not is_spent)
        if re.search("Range request not supported|non-partial response", summary):
            return RequestError.of("the server ignores range requests", RANGE_IGNORED)
        if isinstance(error, FileNotFoundError) and summary.startswith("Object at location"):
            return RequestError.of("there is no such object", 404)
        if "/latest/api/token" in summary or "computeMetadata" in summary or "metadata/identity" in summary:
            return RequestError.of(
                'no credentials were found; for a public bucket, give the storage option {"anon": true}'
            )
        secrets = [
            value for name, value in os.environ.items() if re.match("(AWS|AZURE|GOOGLE)_.*(KEY|TOKEN|SECRET)", name)
        ]
        cause = next((cause for sign, cause in _CAUSES.items() if re.search(sign, text)), "")
        cause = cause or scrubbed(summary, self._connection.config, self._client, secrets)[:300]
        return RequestError.of(cause, is_transient=bool(_TRANSIENT_WORDS.search(summary)) and not is_spent)

    def _find_region(self) -> bool:
        with self._lock:
            may_ask = self._connection.service == "s3" and not self._has_asked_region
            if may_ask and (region := aws.region_of(self._connection.root, self._config.get("endpoint"))):
                self._config["region"], self._has_asked_region = region, True
                self._stores.clear()
            return self._has_asked_region


class SourceFailure(BaseException):
    """Carries what the maker of an upload's parts raised past the handling of the upload's own errors."""


def _is_from_obstore(error: Exception) -> bool:
    is_its_own = re.search("obstore|object_store", type(error).__module__) is not None
    return is_its_own or isinstance(error, OSError | ValueError | RuntimeError)


_transports: dict[str, Transport] = {}


def transport_for(connection: Connection) -> Transport:
    """Shared between storages, so that they share open connections."""
    variables = sorted(item for item in os.environ.items() if item[0].startswith(("AWS_", "AZURE_", "GOOGLE_")))
    identity = repr((vars(connection), variables))
    if (found := _transports.get(identity)) is None:
        if len(_transports) >= _MAX_TRANSPORTS:
            _transports.clear()
        found = _transports.setdefault(identity, Transport(connection))
    return found
