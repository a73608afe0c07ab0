"""Single requests to a bucket, through obstore. What goes in and comes out, errors included, is plain and picklable."""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

from hdmf_zarr.places.remote import aws, retries
from hdmf_zarr.places.remote.objects import (
    CONDITION_FAILED,
    MISSING,
    NO_BUCKET,
    RANGE_IGNORED,
    RANGE_USELESS,
    ObjectInfo,
)
from hdmf_zarr.places.remote.options import Connection
from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.places.urls import scrubbed

PART_BYTES = 1 << 23
#: obstore takes a reply with one of these for an error. Those to a batch of deletions and to the end of an upload
#: in parts quote keys, so such keys have to do without both.
ERROR_WORDS = re.compile("InternalError|SlowDown")
_MAX_TRANSPORTS = 256
# A region that has to be opted into answers with the last, where the others redirect.
_WRONG_REGION = re.compile("without LOCATION|<Code>(AuthorizationHeaderMalformed|IllegalLocationConstraint)")
_TRANSIENT_WORDS = re.compile("HTTP error: (error sending|request or response body|error decoding)|response body")
#: Why a certificate is not trusted. Asking again cannot help.
_CERTIFICATE_FAULTS = {
    "CaUsedAsEndEntity": "it is marked as that of an authority (CA:TRUE), which a bucket's own must not be",
    "NotValidForName": "it is for another host",
    "Expired": "it has expired",
    "": "no known authority has signed it",
}
_CAUSES = {
    "kind: Timeout|TimedOut": "the request timed out",
    "ConnectionRefused": "the connection was refused",
    "dns error": "the host is unknown",
    "UnexpectedEof|IncompleteBody": "the reply was cut short",
    "ConnectionReset|IncompleteMessage|BrokenPipe": "the connection was reset",
}


def _entry(meta: Any) -> ObjectInfo:
    return ObjectInfo(meta["path"], meta["size"], meta["e_tag"], meta["last_modified"].timestamp(), meta["version"])


class Transport:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()
        self._config, self._client = dict(connection.config), dict(connection.client)
        self._stores: dict[tuple[bool, bool, bool], Any] = {}
        self._has_asked_region = self._lacks_batches = False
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

    def get(
        self, key: str, span: Any, limit: int | None = None, version: str | None = None
    ) -> tuple[bytes | None, ObjectInfo]:
        """The bytes are ``None`` for an object larger than ``limit``."""
        options = {name: value for name, value in (("range", span), ("version", version)) if value is not None}
        reply = self._store().get(key, options=options)
        entry, (start, stop) = _entry(reply.meta), reply.range
        if limit is not None and entry.size > limit:
            return None, entry
        if len(data := bytes(reply.bytes())) != stop - start:
            raise RequestError.of("the reply was cut short", is_transient=True)
        return data, entry

    def head(self, key: str) -> ObjectInfo:
        return _entry(self._store().head(key))

    def put(self, key: str, data: bytes) -> None:
        self._store(is_patient=True).put(key, data, use_multipart=False)

    def put_if(self, key: str, data: bytes, found: ObjectInfo | None) -> None:
        """Put over exactly this version, or for ``None`` only where there is none."""
        version = {"e_tag": found.etag, "version": found.generation} if found else {}
        mode = {name: value for name, value in version.items() if value is not None} if found else "create"
        self._store(is_patient=True).put(key, data, mode=mode, use_multipart=False)

    def put_parts(self, key: str, parts: Iterable[bytes], part_bytes: int) -> None:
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
            self._store(is_patient=True).put(key, made_elsewhere(), chunk_size=part_bytes, max_concurrency=2)
        except Exception:
            if not failures:
                raise
        if failures:
            raise SourceFailure(failures[0])

    def copy(self, source: str, target: str) -> None:
        self._store(is_patient=True).copy(source, target)

    def delete(self, keys: list[str]) -> None:
        if self._connection.service != "s3":
            self._store(is_patient=True).delete(keys)
            return
        is_unbatched = self._lacks_batches or any(map(ERROR_WORDS.search, keys))
        if not is_unbatched:
            try:
                self.call("_delete_batch", keys)
                return
            except RequestError as error:
                # Services without batches refuse them in many ways. Single requests show if there is another cause.
                if error.is_transient or error.status in (0, NO_BUCKET):
                    raise
                self._lacks_batches = True
        self._store(is_patient=True, is_unbatched=True).delete(keys)

    def _delete_batch(self, keys: list[str]) -> None:
        self._store(is_patient=True, repeats=False).delete(keys)  # obstore would repeat a 501

    def first_entries(self, prefix: str, count: int) -> list[ObjectInfo]:
        return [_entry(meta) for meta in next(iter(self._store().list(prefix or None, chunk_size=count)), ())]

    def entries(self, prefix: str) -> list[ObjectInfo]:
        pages = self._store(is_patient=True).list(prefix or None, chunk_size=1000)
        return [_entry(meta) for page in pages for meta in page]

    def children(self, prefix: str) -> tuple[list[str], list[ObjectInfo]]:
        found = self._store(is_patient=True).list_with_delimiter(prefix or None)
        return list(found["common_prefixes"]), [_entry(meta) for meta in found["objects"]]

    def _store(self, *, is_patient: bool = False, is_unbatched: bool = False, repeats: bool = True) -> Any:
        """A patient one waits longer, and itself repeats the single steps of an upload or a listing."""
        with self._lock:
            if (kind := (is_patient, is_unbatched, is_patient and repeats)) not in self._stores:
                self._stores[kind] = self._new_store(*kind)
            return self._stores[kind]

    def _new_store(self, is_patient: bool, is_unbatched: bool, repeats: bool) -> Any:
        from obstore import store

        connection = self._connection
        limits = {"timeout": "1h", "connect_timeout": "10s", "read_timeout": "300s" if is_patient else "30s"}
        delays = {"init_backoff": retries.FIRST_DELAY_SECONDS, "max_backoff": retries.MAX_DELAY_SECONDS}
        settings: dict[str, Any] = {
            "client_options": {"allow_http": True} | limits | self._client,
            "retry_config": {
                "max_retries": connection.retries if repeats else 0,
                "backoff": {name: timedelta(seconds=delay) for name, delay in delays.items()},
            },
        }
        kind: Any = {"s3": store.S3Store, "gcs": store.GCSStore, "azure": store.AzureStore}[connection.service]
        config = self._config | ({"disable_bulk_delete": True} if is_unbatched else {})
        return kind(connection.root, config=config, credential_provider=self._provider, **settings)

    def _failure(self, error: Exception) -> RequestError:
        text = str(error)
        summary = text.partition("\n\nDebug source")[0]
        tries = re.search(r"after (\d+) retries, max_retries: (\d+)", summary)
        is_spent = tries is not None and int(tries[1]) >= int(tries[2])
        if self._connection.service == "s3" and _WRONG_REGION.search(summary):
            return RequestError.of("the bucket is in another region", 301, is_transient=self._find_region())
        if type(error).__name__ in ("PreconditionError", "AlreadyExistsError"):
            return RequestError.of("another writer has changed it", CONDITION_FAILED)
        if "without LOCATION" in summary:
            return RequestError.of("the server redirects, and does not say where to", 301)
        if reply := re.search(r"non-2xx status code: (\d+) ?([\w' -]*)", summary):
            refusal = RequestError.of_reply(int(reply[1]), reply[2], summary)
            refusal.is_transient &= not is_spent
            return refusal
        if "InvalidCertificate" in text:
            fault = next(fault for sign, fault in _CERTIFICATE_FAULTS.items() if sign in text)
            return RequestError.of(f"the server's certificate is not trusted: {fault}")
        if re.search(r"Requested \d+\.\.\d+, got|value for CONTENT_RANGE|Content-Range header", summary):
            return RequestError.of("the server sends another range than was asked for", RANGE_USELESS)
        if re.search("Range request not supported|non-partial response", summary):
            return RequestError.of("the server ignores range requests", RANGE_IGNORED)
        if isinstance(error, FileNotFoundError) and summary.startswith("Object at location"):
            return RequestError.of("there is no such object", MISSING)
        if "/latest/api/token" in summary or "computeMetadata" in summary or "metadata/identity" in summary:
            return RequestError.of(aws.NO_CREDENTIALS)
        secrets = [
            value for name, value in os.environ.items() if re.match("(AWS|AZURE|GOOGLE)_.*(KEY|TOKEN|SECRET)", name)
        ]
        cause = next((cause for sign, cause in _CAUSES.items() if re.search(sign, text)), "")
        cause = cause or scrubbed(summary, self._connection.config, self._client, secrets)[:300]
        return RequestError.of(cause, is_transient=bool(_TRANSIENT_WORDS.search(summary)) and not is_spent)

    def _find_region(self) -> bool:
        with self._lock:
            if not self._has_asked_region and (region := aws.region_of(self._connection.root, self._config)):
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
    identity = repr((vars(connection), variables, connection.service == "s3" and aws.file_versions()))
    if (found := _transports.get(identity)) is None:
        if len(_transports) >= _MAX_TRANSPORTS:
            _transports.clear()
        found = _transports.setdefault(identity, Transport(connection))
    return found
