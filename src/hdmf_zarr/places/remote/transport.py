"""Single requests through obstore. What goes in and comes out, errors included, is plain and picklable."""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any, NamedTuple

from hdmf_zarr.codecs.compression import BYTE_CODECS, MAX_CHUNK_BYTES
from hdmf_zarr.places.remote import aws, retries
from hdmf_zarr.places.remote.options import Connection
from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.places.urls import scrubbed

PART_BYTES = 1 << 23
#: Stands for a status where a server has answered a range request with the whole object.
RANGE_IGNORED = 200
#: The same where it has sent a range of the object's compressed form.
RANGE_ENCODED = 206
CONDITION_FAILED = 412
#: obstore takes a reply with one of these for an error. Those to a batch of deletions and to the end of an upload
#: in parts quote keys, so such keys have to do without both.
ERROR_WORDS = re.compile("InternalError|SlowDown")
_MAX_TRANSPORTS = 256
# Other words turn up in Content-Encoding too, such as aws-chunked, and leave the bytes as they are.
_CONTENT_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "numcodecs.zlib", "zstd": "zstd", "br": None}
# A region that has to be opted into answers with the last, where the others redirect.
_WRONG_REGION = re.compile("without LOCATION|<Code>(AuthorizationHeaderMalformed|IllegalLocationConstraint)")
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


class ObjectInfo(NamedTuple):
    key: str
    size: int
    etag: str | None
    modified: float
    #: What Google Cloud Storage takes for a condition, in place of the ETag.
    generation: str | None = None

    @property
    def stamp(self) -> tuple[int, str | float]:
        """Differs between two versions of an object."""
        return self.size, self.etag or self.modified


def _entry(meta: Any) -> ObjectInfo:
    return ObjectInfo(meta["path"], meta["size"], meta["e_tag"], meta["last_modified"].timestamp(), meta["version"])


def _decoded(data: bytes, coding: str, limit: int) -> bytes:
    if (codec := _CONTENT_CODECS[coding]) is None:
        raise RequestError.of(f"the server sends it with Content-Encoding {coding}, which is not supported")
    try:
        return bytes(BYTE_CODECS[codec].decode(data, {}, limit))
    except Exception as error:
        raise RequestError.of(f"the reply has Content-Encoding {coding}, and does not unpack ({error})") from None


class Transport:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()
        self._config, self._client = dict(connection.config), dict(connection.client)
        self._stores: dict[tuple[bool, bool], Any] = {}
        self._has_asked_region = False
        self._provider = (
            aws.complete(self._config, self._client, connection.root) if connection.service == "s3" else None
        )
        if connection.service == "http":
            headers = self._client.get("default_headers", {})
            if "accept-encoding" not in map(str.lower, headers):
                # Left unsaid, any compression is allowed, and ranges then count compressed bytes.
                self._client["default_headers"] = {"Accept-Encoding": "identity", **headers}

    def call(self, name: str, *arguments: Any) -> Any:
        try:
            return getattr(self, name)(*arguments)
        except Exception as error:
            if isinstance(error, RequestError) or not _is_from_obstore(error):
                raise
            failure = self._failure(error)
        # Raised out here, so that no traceback shows the library's message, which has the URL's query.
        raise failure

    def get(self, key: str, span: Any, limit: int | None = None) -> tuple[bytes | None, ObjectInfo]:
        """The bytes are ``None`` for an object larger than ``limit``."""
        reply = self._store().get(key, options=None if span is None else {"range": span})
        entry, (start, stop) = _entry(reply.meta), reply.range
        coding = reply.attributes.get("Content-Encoding", "").lower() if self._connection.service == "http" else ""
        codings = [name for name in map(str.strip, coding.split(",")) if name in _CONTENT_CODECS]
        if codings and span is not None:
            raise RequestError.of("the server compresses what it sends", RANGE_ENCODED)
        if limit is not None and entry.size > limit:
            return None, entry
        if len(data := bytes(reply.bytes())) != stop - start:
            raise RequestError.of("the reply was cut short", is_transient=True)
        for name in reversed(codings):
            data = _decoded(data, name, limit or MAX_CHUNK_BYTES)
            entry = entry._replace(size=len(data))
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
        is_unbatched = self._connection.service == "s3" and any(map(ERROR_WORDS.search, keys))
        self._store(is_patient=True, is_unbatched=is_unbatched).delete(keys)

    def first_entries(self, prefix: str, count: int) -> list[ObjectInfo]:
        return [_entry(meta) for meta in next(iter(self._store().list(prefix or None, chunk_size=count)), ())]

    def entries(self, prefix: str) -> list[ObjectInfo]:
        pages = self._store(is_patient=True).list(prefix or None, chunk_size=1000)
        return [_entry(meta) for page in pages for meta in page]

    def children(self, prefix: str) -> tuple[list[str], list[ObjectInfo]]:
        found = self._store(is_patient=True).list_with_delimiter(prefix or None)
        return list(found["common_prefixes"]), [_entry(meta) for meta in found["objects"]]

    def _store(self, *, is_patient: bool = False, is_unbatched: bool = False) -> Any:
        """A patient one waits longer, and itself repeats the single steps of an upload or a listing."""
        with self._lock:
            if (kind := (is_patient, is_unbatched)) not in self._stores:
                self._stores[kind] = self._new_store(*kind)
            return self._stores[kind]

    def _new_store(self, is_patient: bool, is_unbatched: bool) -> Any:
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
