"""URLs, with their credentials kept out of sight."""

import posixpath
import re
from typing import Any
from urllib.parse import unquote

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")
_PARTS = re.compile(r"(?P<scheme>.*?://)(?:(?P<user>[^/\\?#]*)@)?(?P<host>[^/?#]*)(?P<rest>.*)", re.DOTALL)
_WEB = ("http://", "https://")
_AZURE = ("az://", "azure://", "abfs://", "abfss://")
_BUCKETS = ("s3://", "s3a://", "gs://", "gcs://", *_AZURE)
#: A query that names one version of an object, as s3fs, gcsfs and adlfs spell it.
_VERSION = re.compile(r"[?&](?:versionid|generation)=([^&]+)", re.IGNORECASE)
#: All the links of an fsspec chain but the last, which is the one that reaches a service.
_LINKS = re.compile(r"(?!https?://).*?::(?=https?://|[a-z][a-z0-9+.-]+://(?!.*::[a-z][a-z0-9+.-]+://))", re.I)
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
    #: The final slash of a web address. It makes no other folder, but may well make another file.
    ending = ""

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

    @property
    def version(self) -> str | None:
        return unquote(found[1]) if (found := _VERSION.search(f"?{self.query}")) else None

    @property
    def public(self) -> str:
        """What to write down, for the same file to be found again."""
        return self.bare + self.ending + self[len(self.bare) :]

    def with_path(self, path: str) -> "Url":
        """Another place on the same host, reached with the same credentials."""
        other = Url(f"{self.scheme}://{self.host}/{path}".rstrip("/") + self[len(self.bare) :])
        other.user, other.query = self.user, self.query
        return other

    def revealed(self) -> str:
        """The URL with its credentials, for a library that takes them in no other way."""
        links, last = split_chain(self.bare + self.ending)
        text = links + (last.replace("://", f"://{self.user}@", 1) if self.user else last)
        return f"{text}?{self.query}" if self.query else text


def is_url(location: str) -> bool:
    return _URL.match(location) is not None and not location.lower().startswith("file://")


def split_chain(text: str) -> tuple[str, str]:
    """The links of a chained URL, such as ``zip://a.zarr::``, and the URL in which they end."""
    links = found[0] if (found := _LINKS.match(text)) else ""
    return links, text[len(links) :]


def parse_url(text: str) -> Url:
    """One spelling per place: no final slash, no dot segments, no credentials."""
    if isinstance(text, Url):
        return text
    links, last = split_chain(text)
    if (parts := _PARTS.fullmatch(last)) is None:
        return Url(text.rstrip("/"))
    scheme, user, host, rest, query = parts["scheme"].lower(), parts["user"] or "", parts["host"], parts["rest"], ""
    if scheme.endswith(_AZURE) and user and ":" not in user:
        user, host = "", f"{user}@{host}"  # a container and its account
    elif scheme in _AZURE and re.search(r"\.(blob|dfs)\.", host) and (box := re.match(r"/([^/?]+)", rest)):
        host, rest = f"{box[1]}@{host}", rest[box.end() :]  # the same, with the account first
    if scheme.endswith(_WEB):
        # Clients read a backslash as a slash, and an escaped dot as a dot.
        host, slash, more = host.replace("\\", "/").partition("/")
        rest, _, query = (slash + more + rest).partition("#")[0].partition("?")
        host, rest = host.lower(), re.sub("%2e", ".", re.sub("[\t\r\n]", "", rest), flags=re.I).replace("\\", "/")
    elif scheme in _BUCKETS and _is_query(scheme, rest[rest.find("?") :]):
        rest, _, query = rest.partition("?")
    ending = "/" if scheme in _WEB and rest.endswith("/") else ""
    if {".", ".."}.intersection(rest.split("/")):
        rest = posixpath.normpath(rest)
    naming = [item for item in query.split("&") if item.partition("=")[0].lower() in _NAMING_PARAMETERS]
    url = Url(links + scheme + (host + rest).rstrip("/") + ("?" + "&".join(naming) if naming else ""))
    url.user, url.query, url.ending = user, query, ending
    return url


def _is_query(scheme: str, text: str) -> bool:
    """As opposed to the end of a key that has a question mark."""
    return bool(_VERSION.fullmatch(text)) or (scheme in _AZURE and "sig=" in text)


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
    return str(getattr(location, "public", location)), getattr(location, "user", ""), getattr(location, "query", "")


def location_from(text: str, user: str, query: str) -> Any:
    if not is_url(text):
        return text
    bare, mark, naming = text.partition("?") if query else (text, "", "")
    ending = "/" if bare.endswith("/") and split_chain(bare)[1].startswith(_WEB) else ""
    url = Url(bare.removesuffix(ending) + mark + naming)
    url.user, url.query, url.ending = user, query, ending
    return url
