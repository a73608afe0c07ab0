"""Locations: one spelling for each path or URL, and how a store names another."""

import os
import posixpath
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit
from urllib.request import url2pathname

from hdmf_zarr.model.references import THIS_STORE, Reference
from hdmf_zarr.places.urls import is_url, parse_url


def canonical(given: str | os.PathLike[str]) -> str:
    """One spelling per place: a URL without credentials or a final slash, or an absolute path with links resolved."""
    location = os.fsdecode(given)
    if is_url(location):
        return parse_url(location)
    if location.lower().startswith("file://"):
        location = url2pathname(urlsplit(location).path)
    return os.path.realpath(os.path.expanduser(location))


def split_location(location: str) -> tuple[str, str]:
    """The folder or prefix that holds a canonical location, and the name in it."""
    if not is_url(location):
        return os.path.split(location)
    url = parse_url(location)
    folder, name = posixpath.split(url.path)
    return url.with_path(folder), name


def join_location(location: str, name: str) -> str:
    if not is_url(location):
        return os.path.join(location, *name.split("/"))
    url = parse_url(location)
    return url.with_path(posixpath.join(url.path, name))


def has_suffix(location: str, *suffixes: str) -> bool:
    return split_location(location)[1].lower().endswith(suffixes)


def absolute_source(source: str, store: str) -> str:
    """The location that a link's ``source`` names. It is relative to the store's root folder itself."""
    if is_url(source):
        return canonical(source)
    if is_url(store) and not source.lower().startswith("file://") and not os.path.isabs(source):
        url = parse_url(store)
        path = posixpath.normpath(posixpath.join("/", url.path, source)) + ("/" if source.endswith("/") else "")
        return canonical(f"{url.scheme}://{url.host}{path}")
    return canonical(source if source.lower().startswith("file://") else os.path.join(store, source))


def relative_source(target: str, store: str) -> str:
    """The inverse of ``absolute_source``: relative where the two can be moved together."""
    if not is_url(target) and not is_url(store):
        with suppress(ValueError):  # there is no way from one of Windows's drives to another
            target = os.path.relpath(target, store)
        return target.replace(os.sep, "/")
    if is_same_host(target, store) and parse_url(target).bare == target:
        return posixpath.relpath(f"/{parse_url(target).path}", f"/{parse_url(store).path}")
    return str(target)


def is_same_host(one: str, other: str) -> bool:
    """Whether two URLs are on one web server or in one bucket. A chain of URLs may end anywhere, so it never is."""
    if not (is_url(one) and is_url(other)):
        return False
    first, second = parse_url(one), parse_url(other)
    is_chain = any("::" in url.scheme + url.path for url in (first, second))
    return bool(first.host) and not is_chain and (first.scheme, first.host) == (second.scheme, second.host)


def contains(outer: str, inner: str) -> bool:
    return inner == outer or inner.startswith((outer.rstrip("/") + "/", outer + os.sep))


def folder_of(location: str) -> str:
    return split_location(location)[0]


def without_credentials(location: str) -> str:
    return parse_url(location).public if is_url(location) else location


def absolute_reference(reference: Reference, location: str) -> Reference:
    """A reference as it is stored at ``location``, with its source spelled in full, as it always is in memory."""
    if not reference.is_external:
        return reference
    source = absolute_source(reference.source, location)
    return replace(reference, source=THIS_STORE if source == location else source)


def stored_reference(reference: Reference, location: str) -> Reference:
    """The inverse of ``absolute_reference``."""
    if not reference.is_external:
        return reference
    return replace(
        reference, source=THIS_STORE if reference.source == location else relative_source(reference.source, location)
    )
