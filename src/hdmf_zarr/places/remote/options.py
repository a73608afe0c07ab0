"""``storage_options`` as s3fs, gcsfs, adlfs and fsspec's HTTP client spell them, in obstore's words."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlencode

from hdmf_zarr.places.disk_cache import with_cache
from hdmf_zarr.places.remote.retries import RETRIES
from hdmf_zarr.places.urls import Url

SERVICES = {
    **dict.fromkeys(("s3", "s3a"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **dict.fromkeys(("az", "azure", "abfs", "abfss"), "azure"),
    **dict.fromkeys(("http", "https"), "http"),
}


@dataclass(repr=False)
class Connection:
    """How to reach one bucket, or one place on a web server."""

    service: str
    #: The bucket's name, or the URL with its query.
    root: str
    config: dict[str, Any] = field(default_factory=dict)
    client: dict[str, Any] = field(default_factory=dict)
    retries: int = RETRIES
    #: The address of a disk cache.
    cache: dict[str, Any] | None = None
    #: The names of the options that obstore has no word for.
    untranslated: list[str] = field(default_factory=list)


Rule = Callable[[Connection, Any], object]


def _to(name: str) -> Rule:
    return lambda connection, value: connection.config.update({name: value})


def _same(*names: str) -> dict[str, Rule]:
    return {name: _to(name) for name in names}


def _ignored(*names: str) -> dict[str, Rule]:
    return dict.fromkeys(names, lambda connection, value: None)


def _seconds(name: str) -> Rule:
    def rule(connection: Connection, value: Any) -> None:
        if seconds := getattr(value, "sock_read", None) or getattr(value, "total", value):
            connection.client[name] = f"{max(1, round(float(seconds) * 1000))}ms"

    return rule


def _retries(connection: Connection, value: Any) -> None:
    connection.retries = max(0, int(value))


def _verify(connection: Connection, value: Any) -> None:
    if value is False:
        connection.client["allow_invalid_certificates"] = True
    elif value is not True:
        connection.client["root_certificate"] = Path(value).read_text()


def _headers(connection: Connection, value: Any) -> None:
    connection.client.setdefault("default_headers", {}).update(value)


def _basic_auth(connection: Connection, value: Any) -> None:
    _headers(connection, {"Authorization": "Basic " + base64.b64encode(f"{value[0]}:{value[1]}".encode()).decode()})


def _parameters(connection: Connection, value: Any) -> None:
    connection.root += ("&" if "?" in connection.root else "?") + urlencode(value)


def _signature_version(connection: Connection, value: Any) -> None:
    if value != "s3v4":
        if "unsigned" not in repr(value).lower():
            raise ValueError
        connection.config["skip_signature"] = True


def _google_token(connection: Connection, value: Any) -> None:
    if isinstance(value, dict):
        connection.config["service_account_key"] = json.dumps(value)
    elif value == "anon":
        connection.config["skip_signature"] = True
    elif value in ("browser", "cache") or not isinstance(value, str):
        raise ValueError
    elif value not in ("google_default", "cloud"):
        connection.config["application_credentials" if value.endswith(".json") else "bearer_token"] = value


def _connection_string(connection: Connection, value: Any) -> None:
    names = {
        "accountname": "account_name",
        "accountkey": "account_key",
        "sharedaccesssignature": "sas_key",
        "blobendpoint": "endpoint",
        "usedevelopmentstorage": "use_emulator",
    }
    pairs = (part.split("=", 1) for part in value.split(";") if part.strip())
    parts = {name.strip().lower(): part.strip() for name, part in pairs}
    if "endpointsuffix" in parts and "blobendpoint" not in parts:
        host = f"{parts['accountname']}.blob.{parts['endpointsuffix']}"
        _azure_host(connection, host, parts.get("defaultendpointsprotocol", "https").lower())
    connection.config |= {names[name]: part for name, part in parts.items() if name in names}


def _azure_host(connection: Connection, host: str, scheme: str = "https") -> None:
    """obstore speaks only to the blob service, which is beside the one for files (dfs). It knows the public cloud's."""
    account, _, domain = host.partition(".")
    connection.config.setdefault("account_name", account)
    domain = re.sub(r"(^|\.)dfs\.", r"\1blob.", domain.lower(), count=1)
    if domain not in ("", "blob.core.windows.net"):
        connection.config["endpoint"] = f"{scheme}://{account}.{domain}"


_COMMON: dict[str, Rule] = {
    "retries": _retries,
    "timeout": _seconds("read_timeout"),
    "client_options": lambda connection, value: connection.client.update(value),
    # These tune caches that fsspec has and we have not.
    **_ignored("asynchronous", "block_size", "cache_options", "cache_regions", "cache_type", "default_block_size"),
    **_ignored("default_cache_type", "default_fill_cache", "listings_expiry_time", "max_concurrency", "max_paths"),
    **_ignored("skip_instance_cache", "use_listings_cache", "version_aware"),
}
_ANONYMOUS = dict.fromkeys(("anon", "skip_signature"), _to("skip_signature"))
_RULES: dict[str, dict[str, Rule]] = {
    "s3": {
        **_ANONYMOUS,
        **_same("access_key_id", "secret_access_key", "session_token", "endpoint", "region", "profile"),
        **dict.fromkeys(("key", "username", "client_kwargs.aws_access_key_id"), _to("access_key_id")),
        **dict.fromkeys(("secret", "password", "client_kwargs.aws_secret_access_key"), _to("secret_access_key")),
        **dict.fromkeys(("token", "client_kwargs.aws_session_token"), _to("session_token")),
        **dict.fromkeys(("endpoint_url", "client_kwargs.endpoint_url"), _to("endpoint")),
        **dict.fromkeys(("client_kwargs.region_name", "config_kwargs.region_name"), _to("region")),
        **_ignored("use_ssl", "client_kwargs.use_ssl", "config_kwargs.max_pool_connections"),
        **_ignored("config_kwargs.retries.mode", "config_kwargs.tcp_keepalive"),
        "requester_pays": _to("request_payer"),
        "client_kwargs.verify": _verify,
        "config_kwargs.connect_timeout": _seconds("connect_timeout"),
        "config_kwargs.read_timeout": _seconds("read_timeout"),
        "config_kwargs.retries.max_attempts": _retries,
        "config_kwargs.signature_version": _signature_version,
        "config_kwargs.s3.addressing_style": lambda connection, value: connection.config.update(
            virtual_hosted_style_request=value == "virtual"
        ),
        "s3_additional_kwargs.ServerSideEncryption": _to("server_side_encryption"),
        "s3_additional_kwargs.SSEKMSKeyId": _to("sse_kms_key_id"),
    },
    "gcs": {
        **_ANONYMOUS,
        **_same("service_account", "service_account_key"),
        **_ignored("project", "access", "consistency", "cache_timeout", "check_connection"),
        "token": _google_token,
        "endpoint_url": _to("base_url"),
        "requests_timeout": _seconds("read_timeout"),
    },
    "azure": {
        **_ANONYMOUS,
        **_same("account_name", "account_key", "tenant_id", "client_id", "client_secret", "endpoint", "use_emulator"),
        "account_host": _azure_host,
        "sas_token": _to("sas_key"),
        "connection_string": _connection_string,
    },
    "http": {
        **dict.fromkeys(("headers", "client_kwargs.headers"), _headers),
        **dict.fromkeys(("auth", "client_kwargs.auth"), _basic_auth),
        **dict.fromkeys(("ssl", "verify_ssl"), _verify),
        **_ignored("simple_links", "same_scheme", "encoded", "client_kwargs.trust_env"),
        "client_kwargs.timeout": _seconds("read_timeout"),
        "params": _parameters,
    },
}
_GROUPS = {"client_kwargs", "config_kwargs", "config_kwargs.retries", "config_kwargs.s3", "s3_additional_kwargs"}


def connection_for(url: Url, options: dict[str, Any] | None) -> Connection:
    """Options of another service are passed over, since one job may read from a web server and write to a bucket."""
    connection, options = _from_url(url), dict(with_cache(options, None) or {})
    connection.cache = options.pop("cache", None)
    rules = _COMMON | _RULES[connection.service]
    for name, value in _flattened(options):
        if name in rules:
            try:
                rules[name](connection, value)
            except (TypeError, ValueError, LookupError, AttributeError):
                connection.untranslated.append(name)
        elif not any(name in others for others in _RULES.values()):
            connection.untranslated.append(name)
    return connection


def _from_url(url: Url) -> Connection:
    connection = Connection(SERVICES[url.scheme], url.host)
    name, _, password = map(unquote, url.user.partition(":"))
    if connection.service == "http":
        connection.root = url.bare + url.ending + (f"?{url.query}" if url.query else "")
        if url.user:
            _basic_auth(connection, (name, password))
    elif connection.service == "azure":
        connection.root, _, account = url.host.partition("@")
        if account:
            _azure_host(connection, account)
        if "sig=" in url.query:
            signature = [item for item in url.query.split("&") if not item.lower().startswith("versionid=")]
            connection.config["sas_key"] = "&".join(signature)
    elif connection.service == "s3" and url.user:
        connection.config = {"access_key_id": name, "secret_access_key": password}
    return connection


def _flattened(options: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in options.items():
        if f"{prefix}{name}" in _GROUPS and isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", value
