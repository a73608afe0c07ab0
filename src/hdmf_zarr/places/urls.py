"""URLs, with their credentials kept out of sight."""

import posixpath
import re
from typing import Any
from urllib.parse import unquote

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")
_PARTS = re.compile(r"(?P<scheme>.*?://)(?:(?P<user>[^/\\?#]*)@)?(?P<host>[^/?#]*)(?P<rest>.*)", re.DOTALL)
_WEB = ("http://", "https://")
_AZURE = ("az://", "azure://", "abfs://", "abfss://")
# Any other parameter of a query may be a signature or a token.
_NAMING_PARAMETERS = {
    *("alt", "dl", "download", "file", "filename", "format", "generation", "id", "name", "path", "raw", "ref"),
    *("rev", "revision", "snapshot", "version", "versionid"),
}


class Url(str):
    """The text of a URL without credentials. Only requests use ``user`` and ``query``."""

    #: ``name:password``, as it was given.
    user = ""
    #: The whole query, as it was given.
    query = ""

    @property
    def scheme(self) -> str:
        return self.partition("://")[0]

    @property
    def host(self) -> str:
        return re.split(r"[/?]", self.partition("://")[2])[0]

    @property
    def bare(self) -> str:
        """Without any query."""
        return self.partition("?")[0] if self.query else str(self)

    @property
    def path(self) -> str:
        return self.bare[len(f"{self.scheme}://{self.host}/") :]

    def with_path(self, path: str) -> "Url":
        """Another place on the same host, reached with the same credentials."""
        other = Url(f"{self.scheme}://{self.host}/{path}".rstrip("/") + self[len(self.bare) :])
        other.user, other.query = self.user, self.query
        return other

    def revealed(self) -> str:
        """The URL with its credentials, for a library that takes them in no other way."""
        text = self.bare.replace("://", f"://{self.user}@", 1) if self.user else self.bare
        return f"{text}?{self.query}" if self.query else text


def is_url(location: str) -> bool:
    return _URL.match(location) is not None and not location.lower().startswith("file://")


def parse_url(text: str) -> Url:
    """One spelling per place: no final slash, no dot segments, no credentials."""
    if isinstance(text, Url):
        return text
    if (parts := _PARTS.fullmatch(text)) is None:
        return Url(text.rstrip("/"))
    scheme, user, host, rest, query = parts["scheme"].lower(), parts["user"] or "", parts["host"], parts["rest"], ""
    if scheme.endswith(_AZURE) and user and ":" not in user:
        user, host = "", f"{user}@{host}"  # a container and its account
    if scheme.endswith(_WEB):
        # Clients read a backslash as a slash, and an escaped dot as a dot.
        host, slash, more = host.replace("\\", "/").partition("/")
        rest, _, query = (slash + more + rest).partition("#")[0].partition("?")
        host, rest = host.lower(), re.sub("%2e", ".", re.sub("[\t\r\n]", "", rest), flags=re.I).replace("\\", "/")
    elif scheme.endswith(_AZURE) and "sig=" in rest.partition("?")[2]:
        rest, _, query = rest.partition("?")
    if {".", ".."}.intersection(rest.split("/")):
        rest = posixpath.normpath(rest)
    naming = [item for item in query.split("&") if item.partition("=")[0].lower() in _NAMING_PARAMETERS]
    url = Url(scheme + (host + rest).rstrip("/") + ("?" + "&".join(naming) if naming else ""))
    url.user, url.query = user, query
    return url


def scrubbed(text: str, *secrets: Any) -> str:
    """A library's or a server's words, without queries, passwords, or any text found in ``secrets``."""
    text = re.sub(r"(://)[^/\s]*@", r"\1", re.sub(r"\?[^\s\"')]+", "", text))
    for secret in sorted(_texts(secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def _texts(value: Any) -> set[str]:
    if isinstance(value, dict):
        value = [item for name, item in value.items() if "endpoint" not in str(name) and "region" not in str(name)]
    if isinstance(value, list | tuple):
        return {text for item in value for text in _texts(item)}
    return {text for text in (value, unquote(value)) if len(text) >= 6} if isinstance(value, str) else set()


def location_parts(location: str) -> tuple[str, str, str]:
    """A path or a URL as plain text, with its credentials, for another process to read with."""
    return str(location), getattr(location, "user", ""), getattr(location, "query", "")


def location_from(text: str, user: str, query: str) -> Any:
    if not is_url(text):
        return text
    url = Url(text)
    url.user, url.query = user, query
    return url
