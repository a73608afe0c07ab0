"""GET requests to web servers, through urllib3: certificates, proxies and redirects.

obstore shows no reply's headers, and sends its own along with any redirect.
"""

import ipaddress
import os
import re
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, timedelta
from email.utils import parsedate_to_datetime
from functools import lru_cache
from http.client import HTTPException
from time import time
from typing import Any
from urllib.parse import quote, unquote, urljoin

import certifi
import urllib3
from urllib3 import BaseHTTPResponse, exceptions
from urllib3.util import parse_url

from hdmf_zarr._version import __version__
from hdmf_zarr.places.remote.options import Connection
from hdmf_zarr.places.remote.retries import RequestError, most_connections
from hdmf_zarr.places.urls import scrubbed

_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_SMALL_BODY_BYTES = 1 << 16
_PORTS = {"http": 80, "https": 443}
_UNIT_SECONDS = {"ms": 1e-3, "mi": 60, "m": 60, "s": 1, "h": 3600, "d": 86400}
# Left unsaid, any compression is allowed, and ranges then count compressed bytes.
_PLAIN_HEADERS = {"accept-encoding": "identity", "accept": "*/*", "user-agent": f"hdmf-zarr/{__version__}"}
#: The first that fits names the cause, and says whether trying again may help.
_CAUSES: list[tuple[Any, str, bool]] = [
    (exceptions.NameResolutionError, "the host is unknown", True),
    (ConnectionRefusedError, "the connection was refused", True),
    (exceptions.NewConnectionError, "the host cannot be reached", True),
    ((exceptions.TimeoutError, TimeoutError), "the request timed out", True),
    ((exceptions.IncompleteRead, exceptions.InvalidChunkLength), "the reply was cut short", True),
    ((ConnectionError, ssl.SSLEOFError, exceptions.ProtocolError), "the connection was reset", True),
    (exceptions.LocationValueError, "the address is not a URL of a web server", False),
]


class WebClient:
    """The caller's headers may all be credentials, so they go to the server that the caller named and no other."""

    def __init__(self, connection: Connection) -> None:
        self._root, self._settings = connection.root, connection.client
        given = {name.lower(): value for name, value in self._settings.get("default_headers", {}).items()}
        agent = {"user-agent": self._settings["user_agent"]} if "user_agent" in self._settings else {}
        self._plain = {name: given.get(name, value) for name, value in (_PLAIN_HEADERS | agent).items()}
        self._headers = self._plain | given
        limits = self._settings.get("connect_timeout", "10s"), self._settings.get("read_timeout", "30s")
        ceiling = _seconds(self._settings.get("timeout", "1h"))
        self._timeout = urllib3.Timeout(ceiling, *map(_seconds, limits))
        self._proxies: dict[tuple[str, str], str | None] = {}

    @contextmanager
    def reported(self) -> Iterator[None]:
        """Turn a failure of the network into a ``RequestError``, with no URL in it."""
        try:
            yield
        except RequestError:
            raise
        except (exceptions.HTTPError, HTTPException, OSError, ValueError) as error:
            raise _failure(error, self._settings) from None

    def get(self, url: str, byte_range: str) -> tuple[BaseHTTPResponse, str]:
        """A reply of status 200 or 206 with its body unread, and the URL at which the redirects ended."""
        for _ in range(_MAX_REDIRECTS + 1):
            reply = self._send(url, byte_range)
            if reply.status in (200, 206):
                return reply, url
            body = reply.read(_SMALL_BODY_BYTES)
            abandon(reply)
            if reply.status not in _REDIRECTS:
                error = RequestError.of_reply(reply.status, reply.reason or "", body.decode(errors="replace"))
                error.wait_seconds = _wait_seconds(reply)
                raise error
            if not (target := reply.headers.get("location")):
                raise RequestError.of("the server redirects, and does not say where to", 301)
            # Headers come decoded as Latin-1, whatever the server meant.
            url = urljoin(url, quote(target.strip(), safe="%/:?#[]@!$&'()*+,;=", encoding="latin-1"))
        raise RequestError.of(f"the server redirects more than {_MAX_REDIRECTS} times", 301)

    def _send(self, url: str, byte_range: str) -> BaseHTTPResponse:
        scheme, host, _ = origin = _origin(url)
        if scheme == "http" and str(self._settings.get("allow_http")).lower() == "false":
            raise RequestError.of("the option allow_http forbids a URL without TLS")
        home = _origin(self._root)
        is_home = origin == home or (home, origin) == (("http", host, 80), ("https", host, 443))
        headers = (self._headers if is_home else self._plain) | ({"range": f"bytes={byte_range}"} if byte_range else {})
        if (scheme, host) not in self._proxies:
            self._proxies[scheme, host] = _proxy_for(scheme, host, self._settings)
        pools = _pools(
            os.getpid(),
            self._proxies[scheme, host],
            _trust(self._settings) if "https:" in (url[:6].lower(), (self._proxies[scheme, host] or "")[:6]) else None,
        )
        options: dict[str, Any] = {"retries": False, "preload_content": False, "decode_content": False}
        return pools.urlopen("GET", url, redirect=False, headers=headers, timeout=self._timeout, **options)


def abandon(reply: BaseHTTPResponse) -> None:
    """Give up the rest of a body, and with it the connection if there is any left."""
    reply.close()
    reply.release_conn()


def timestamp(text: str | None) -> float:
    """Any of HTTP's three forms of a date. 0 if it is none of them."""
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(text or "")
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return 0.0


def _wait_seconds(reply: BaseHTTPResponse) -> float:
    """A date counts by the server's own clock."""
    text = reply.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", text):
        return float(text)
    return max(0.0, timestamp(text) - (timestamp(reply.headers.get("date")) or time()))


@lru_cache(256)
def _origin(url: str) -> tuple[str, str, int]:
    parts = parse_url(url)
    if parts.scheme not in _PORTS or not parts.host:
        raise exceptions.LocationValueError
    return parts.scheme, parts.host, parts.port or _PORTS[parts.scheme]


def _seconds(duration: str | timedelta) -> float:
    """obstore's options spell a duration as ``1500ms`` or ``2m 30s``."""
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if not (terms := re.findall(rf"([0-9.]+) *({'|'.join(_UNIT_SECONDS)})", str(duration))):
        raise RequestError.of(f"{duration!r} is not a duration such as '30s'")
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in terms)


def _proxy_for(scheme: str, host: str, settings: dict[str, Any]) -> str | None:
    # Only the variables: asking macOS for its settings crashes a forked process.
    found = urllib.request.getproxies_environment()
    if "proxy_url" in settings:
        found = {"all": settings["proxy_url"], "no": settings.get("proxy_excludes", "")}
    for network in found.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host.strip("[]")) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    proxy = found.get(scheme) or found.get("all")
    if not proxy or urllib.request.proxy_bypass_environment(host, found):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _trust(settings: dict[str, Any]) -> ssl.SSLContext:
    given = (settings.get(name, "") for name in ("root_certificate", "proxy_ca_certificate"))
    return _context(
        "\n".join(text.decode() if isinstance(text, bytes) else text for text in given).strip(),
        str(settings.get("allow_invalid_certificates")).lower() == "true",
        (os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")),
    )


@lru_cache(16)
def _context(certificates: str, trusts_all: bool, variables: tuple[str | None, ...]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if trusts_all:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    context.load_default_certs()
    if not any(variables):
        context.load_verify_locations(certifi.where())  # some builds of Python see none of the system's
    if certificates:
        context.load_verify_locations(cadata=certificates.encode("ascii", "ignore").decode())
    return context


@lru_cache(16)
def _pools(process: int, proxy: str | None, trust: ssl.SSLContext | None) -> urllib3.PoolManager:
    """Shared by all places of one process, since a forked one must not use its parent's connections."""
    options: dict[str, Any] = {"maxsize": most_connections()}
    if trust:
        options |= {"ssl_context": trust, "cert_reqs": trust.verify_mode}
    if proxy is None:
        return urllib3.PoolManager(**options)
    user = parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=user and unquote(user))
    return urllib3.ProxyManager(proxy, proxy_headers=headers, proxy_ssl_context=trust, **options)


def _failure(error: BaseException, settings: dict[str, Any]) -> RequestError:
    chain = [error]
    for link in chain:  # urllib3 wraps a cause in either of two ways
        causes = (link.__cause__, *link.args)
        chain += [cause for cause in causes if isinstance(cause, BaseException) and cause not in chain]
    for link in chain:
        if isinstance(link, ssl.SSLCertVerificationError):
            return RequestError.of(f"the server's certificate is not trusted: {link.verify_message}")
    where = " (at the proxy)" if isinstance(error, exceptions.ProxyError) else ""
    for kinds, cause, is_transient in _CAUSES:
        if any(isinstance(link, kinds) for link in chain):
            return RequestError.of(cause + where, is_transient=is_transient)
    if isinstance(error, ValueError):  # its message would quote a header
        return RequestError.of("a header or the proxy's address is malformed")
    return RequestError.of(scrubbed(str(chain[-1]), settings)[:300] + where)
